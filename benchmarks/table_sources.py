"""Compare builds from PostgreSQL and Delta Lake with the build from Parquet, and the memory of reading them.

It starts a temporary PostgreSQL server, which must be on PATH as for the tests.
"""

import os
import sys

import pyarrow.dataset as ds
from adbc_driver_postgresql.dbapi import connect
from deltalake import write_deltalake

from benchmarks.support import read_shards
from benchmarks.support.corpora import write_short_records
from benchmarks.support.harness import reset_directory, time_lsa, time_process, write_config
from tests.support.postgres import find_postgres_directory, start_postgres

DATABASE_VARIABLE = "LSA_BENCHMARK_DATABASE"


def add_arguments(parser):
    parser.add_argument(
        "--rows", type=int, default=1_000_000, help="rows of each build (default: %(default)s)"
    )
    parser.add_argument("--repeats", type=int, default=1, help="builds from each source; the fastest counts")
    parser.add_argument(
        "--read-rows",
        type=int,
        nargs="*",
        default=[],
        help="instead of building, read tables of these sizes, such as 1000000 4000000",
    )


def write_sources(options, server, row_count):
    """Store the same rows in each format, and return the settings of their sources."""
    corpus = write_short_records(options.data, options.scratch, row_count)
    dataset = ds.dataset(sorted(corpus.glob("*.parquet")))
    write_deltalake(delta_path := reset_directory(options.scratch / "delta"), dataset.scanner().to_reader())
    os.environ[DATABASE_VARIABLE] = url = server.create_database()
    with connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("records", dataset.scanner().to_reader())
    server.run_sql(url, "VACUUM ANALYZE; CHECKPOINT")
    return {
        "Parquet": {"path": f"{corpus}/*.parquet"},
        "PostgreSQL": {"database": f"${{{DATABASE_VARIABLE}}}", "query": "SELECT id, text FROM records"},
        "Delta Lake": {"path": str(delta_path)},
    }


def write_source_config(options, settings):
    source = {"kind": "record", "id": "id", "text": "text"} | settings
    return write_config(options.scratch / "table-sources", sources=[source])


def compare_builds(options, sources):
    seconds = {name: [] for name in sources}
    for _ in range(options.repeats):
        for name, settings in sources.items():
            config_path = write_source_config(options, settings)
            timing = time_lsa("build", config_path)
            seconds[name].append(timing.seconds)
            print(f"{name:24}{timing}")
            print(f"{name + ', unchanged':24}{time_lsa('build', config_path)}")
    for name, values in seconds.items():
        print(f"{name}: {min(values) / min(seconds['Parquet']):.2f} times the build from Parquet")


def compare_reading(options, sources):
    for name, settings in sources.items():
        timing = time_process(
            sys.executable, "-m", read_shards.__name__, write_source_config(options, settings)
        )
        print(f"{name:12}{timing.output['rows']:12,} rows {timing}")


def run_benchmark(options):
    if not (program_directory := find_postgres_directory()):
        sys.exit("Expected PostgreSQL with pgvector on PATH.")
    with start_postgres(program_directory, ["fsync=off"]) as server:
        for row_count in options.read_rows:
            compare_reading(options, write_sources(options, server, row_count))
        if not options.read_rows:
            compare_builds(options, write_sources(options, server, options.rows))
