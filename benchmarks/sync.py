"""Time `lsa sync` to a temporary PostgreSQL server: at first, and after a few texts have changed."""

import sys

import numpy as np

from benchmarks.support.harness import time_lsa
from benchmarks.support.nightly import NightlyCorpus, add_corpus_arguments
from lsa_pipeline import open_space
from tests.support.postgres import find_postgres_directory, start_postgres

# With the default of 64 MB, the first sync would build its index on disk, which would flatter the others.
SERVER_SETTINGS = ["maintenance_work_mem=1GB", "shared_buffers=512MB"]
QUERY_COUNT = 20


def add_arguments(parser):
    add_corpus_arguments(parser)


def count_equal_rankings(server, url, store):
    """Count the queries whose exact top 10 in the database is that of `ranking="cosine"`, except for ties."""
    space, equal_count = open_space(store), 0
    texts = space.objects("passage")["text"]
    for row in range(0, len(texts), len(texts) // QUERY_COUNT)[:QUERY_COUNT]:
        query = texts[row].as_py()[:80]
        vector = space.embed(query, aligned=True)[0].tolist()
        statement = f"SELECT id FROM lsa.objects_passage ORDER BY vector <=> '{vector}' LIMIT 10"
        rows = space.rows("passage", server.run_sql(url, f"SET enable_indexscan = off; {statement}").split())
        expected_scores = [hit.score for hit in space.search(query, ranking="cosine")]
        scores = space.scores(query, "passage", "cosine")[rows]
        equal_count += bool(np.allclose(scores, expected_scores, rtol=0, atol=1e-6))
    return equal_count


def run_benchmark(options):
    program_directory = find_postgres_directory() or sys.exit("No PostgreSQL with pgvector is on PATH.")
    corpus = NightlyCorpus(options, "sync", night_count=2)
    corpus.build_version()
    with start_postgres(program_directory, SERVER_SETTINGS) as server:
        url, durations = server.create_database(), []

        def time_sync(label, *arguments):
            timing = time_lsa("sync", corpus.store, *arguments, LSA_SYNC_URL=url)
            durations.append(timing.seconds)
            counts = ", ".join(
                f"{table['written']:,} of {table['rows']:,}" for table in timing.output["tables"]
            )
            equal_count = count_equal_rankings(server, url, corpus.store)
            print(
                f"{label:28}{timing.seconds:6.2f} s {timing.seconds / durations[0]:5.0%} "
                f"{timing.peak_mb:5.0f} MB  wrote {counts}; top 10 equal in {equal_count} of {QUERY_COUNT}"
            )

        time_sync("first")
        time_sync("unchanged")
        corpus.change_texts()
        corpus.build_version(update=True)
        time_sync("1% update")
        corpus.change_texts()
        corpus.build_version()
        time_sync("rebuild, --tolerance 0.15", "--tolerance", 0.15)
        time_sync("rebuild")
