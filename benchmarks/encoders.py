"""Compare search, related objects, text similarity and grading with and without a sentence encoder.

The stores stay in the scratch directory, so only the first run encodes.
"""

import math
import re
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.support.harness import print_scores
from benchmarks.support.onet import create_occupation_sources, load_new_task_queries
from lsa_pipeline import build_space, open_space
from lsa_pipeline.apps.evaluation import Evaluation, load_test
from lsa_pipeline.encoders import ENGLISH_MODEL
from tests.support.evaluation_data import write_lee_ratings, write_mohler_marks
from tests.support.retrieval_data import (
    compute_mean_average_precision,
    group_pairs,
    load_classic_collections,
    load_short_record_collections,
    read_onet_rows,
)

MAX_QUERIES, TOP_K = 1000, 10


def build_encoded_store(directory, encoder, sources):
    directory.mkdir(parents=True, exist_ok=True)
    build_space({"encoder": encoder, "sources": sources}, directory / "space")
    return directory / "space"


def build_text_store(directory, encoder, texts, *extra_sources):
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / "texts.parquet"
    pq.write_table(pa.table({"id": list(texts), "text": list(texts.values())}), path)
    return build_encoded_store(directory, encoder, [{"kind": "record", "path": str(path)}, *extra_sources])


def measure_search(store, kind, queries):
    """Return the mean average precision of each method."""
    space, space_without_encoder = open_space(store), open_space(store, encoder="none")
    queries = queries[:: math.ceil(len(queries) / MAX_QUERIES)]
    texts, ids = [text for text, _ in queries], space.ids(kind)
    score_rows = {
        "blended": space.scores_many(texts, kind),
        "without": space_without_encoder.scores_many(texts, kind),
        "alone": iter(space.encode(texts) @ space.sentence_vectors(kind).T),
    }
    return {
        method: compute_mean_average_precision(lambda _, rows=rows: next(rows), ids, queries)
        for method, rows in score_rows.items()
    }


def measure_neighbors(store, kind, related_ids):
    """Return each method's precision at TOP_K, where `related_ids` maps an id to its relevant neighbors."""
    space = open_space(store)
    ids, embeddings = np.array(space.ids(kind)), space.sentence_vectors(kind)
    similarities = embeddings @ embeddings.T
    np.fill_diagonal(similarities, -np.inf)
    methods = {
        "blended": lambda id: [hit.id for hit in space.similar(kind, id, ranking="blended")],
        "without": lambda id: [hit.id for hit in space.similar(kind, id)],
        "alone": dict(zip(ids, ids[np.argsort(-similarities)[:, :TOP_K]], strict=True)).get,
    }
    query_ids = [id for id in space.ids(kind) if related_ids.get(id)]
    return {
        method: np.mean([len(related_ids[id].intersection(find_neighbors(id))) / TOP_K for id in query_ids])
        for method, find_neighbors in methods.items()
    }


def evaluate_retrieval(directory, encoder, data_directory):
    esco_labels, _, _, technology_skills = load_short_record_collections(data_directory)
    collections = [*islice(load_classic_collections(data_directory), 3), esco_labels, technology_skills]
    scores = {}
    for title, texts, queries in collections:
        store = build_text_store(directory / re.sub(r"\W+", "-", title), encoder, texts)
        scores[title] = measure_search(store, "record", queries)
        print_scores(f"{title}, MAP", scores[title])
    means = {method: (score + scores["Cranfield"][method]) / 2 for method, score in scores["MED"].items()}
    print_scores("Mean of MED and Cranfield", means)


def evaluate_occupations(directory, encoder, data_directory):
    store = build_encoded_store(directory / "onet", encoder, create_occupation_sources(data_directory))
    related_ids = group_pairs(
        (row[0], row[2]) for row in read_onet_rows(data_directory, "Related Occupations")
    )
    print_scores("O*NET related occupations, P@10", measure_neighbors(store, "occupation", related_ids))
    queries = load_new_task_queries(data_directory)
    print_scores("O*NET new tasks to occupations, MRR", measure_search(store, "occupation", queries))


def evaluate_ratings(directory, encoder, data_directory):
    """Use a space in which `general` is background text, which is not encoded."""
    path = f"{data_directory}/general/*.parquet"
    background = {"kind": "reading", "path": path, "id": "id", "text": "text", "background": True}
    store = build_text_store(directory / "general", encoder, {"1": "An answer to a question."}, background)
    spaces = {"blended": open_space(store), "without": open_space(store, encoder="none")}
    for title, test_name, path in [
        ("Lee", "similarity", write_lee_ratings(data_directory, directory)),
        ("Mohler by reference", "grading", write_mohler_marks(data_directory, directory, references=True)),
        ("Mohler by examples", "grading", write_mohler_marks(data_directory, directory, references=False)),
    ]:
        test = load_test(Evaluation(test=test_name, path=str(path)))
        print_scores(
            f"{title}, r",
            {method: test.compute_metrics(space, "default")["Pearson r"] for method, space in spaces.items()},
        )


PARTS = {"retrieval": evaluate_retrieval, "occupations": evaluate_occupations, "ratings": evaluate_ratings}


def add_arguments(parser):
    parser.add_argument("--encoder", default=ENGLISH_MODEL)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))


def run_benchmark(options):
    directory = options.scratch / "encoders" / options.encoder.rpartition("/")[2]
    for name in options.only:
        PARTS[name](directory, options.encoder, options.data)
