"""Time the queries and commands that match people to work, beside a NumPy scan and `lsa similar`."""

import random
import statistics

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.support.harness import LSA, run_silently, time_call
from benchmarks.support.onet import build_people_store, get_onet_directory
from lsa_pipeline import open_space
from lsa_pipeline.apps.workforce import Need, Workforce, find, replace, retrain
from lsa_pipeline.utils.spreadsheets import serialize_csv
from tests.support.workforce_cases import load_emerging_tasks

QUERY_COUNT, WARM_UP_COUNT, TOP_K, GROUP_SIZE = 60, 5, 10, 2000


def measure_median_ms(function, queries):
    return 1000 * statistics.median([time_call(function, query) for query in queries][WARM_UP_COUNT:])


def measure_query_ms(store, function, queries, evidence):
    """Open the space again, so that no cache holds the result of an earlier query."""
    workforce = Workforce(open_space(store))
    return measure_median_ms(lambda query: function(workforce, query, evidence=evidence), queries)


def measure_scan_ms(vectors, rows):
    def scan_vectors(row):
        scores = vectors @ vectors[row]
        best = np.argpartition(scores, -TOP_K)[-TOP_K:]
        return best[np.argsort(-scores[best])]

    # Stalled BLAS threads can slow the scan many times, so the faster of two thread counts is reported.
    with threadpool_limits(1):
        single_thread_ms = measure_median_ms(scan_vectors, rows)
    return min(single_thread_ms, measure_median_ms(scan_vectors, rows))


def time_queries(store, workforce, rows, texts):
    ids = workforce.ids[rows].tolist()
    needs = [Need(tasks=[entry.id for entry in workforce.record(id)[:3]]) for id in ids]
    print(f"  {'NumPy scan':22} {measure_scan_ms(np.array(workforce.space.vectors('person')), rows):6.2f} ms")
    for name, function, queries in (
        ("replace", replace, ids),
        ("find, by text", find, texts),
        ("find, by three tasks", find, needs),
    ):
        with_evidence, without_evidence = (
            measure_query_ms(store, function, queries, evidence) for evidence in (True, False)
        )
        print(f"  {name:22} {with_evidence:6.2f} ms; without evidence {without_evidence:.2f} ms")
    print(
        f"  {'retrain, by text':22} {measure_median_ms(lambda text: retrain(workforce, text), texts):6.2f} ms"
    )


def time_commands(store, workforce, rows, rng):
    def write_table(name, header, table_rows):
        (path := store.parent / f"{name}.csv").write_bytes(serialize_csv(header, table_rows))
        return path

    def time_command(*arguments):
        return time_call(run_silently, LSA, *arguments, "--json")

    codes = rng.sample(workforce.space.ids("occupation"), 200)
    roles = [[code, "\n".join(workforce.get_tasks("occupation", code).texts[:4])] for code in codes]
    members = [[id] for id in rng.sample(workforce.space.ids("person"), GROUP_SIZE)]
    header = ["role", "description", "headcount"]
    few_roles_path = write_table("40-roles", header, [[*role, 5] for role in roles[:40]])
    many_roles_path = write_table("200-roles", header, [[*role, 1] for role in roles])
    group_path = write_table("group", ["id"], members)
    seconds = min(time_command("similar", store, "person", id) for id in workforce.ids[rows[:3]])
    print(f"  {'lsa similar':22} {seconds:6.2f} s")
    for name, *arguments in (
        ("staff 40 roles of 5", "staff", store, few_roles_path),
        ("staff 200 roles of 1", "staff", store, many_roles_path),
        ("downsize 2,000 by 500", "downsize", store, "--members", group_path, "--transfer", 500),
    ):
        print(f"  {name:22} {time_command('people', *arguments):6.2f} s")


def add_arguments(parser):
    parser.add_argument(
        "--people", type=int, nargs="+", default=[9000, 300_000], help=f"each at least {GROUP_SIZE}"
    )


def run_benchmark(options):
    texts = [case.text for case in load_emerging_tasks(get_onet_directory(options.data))][:QUERY_COUNT]
    for person_count in options.people:
        store, rng = build_people_store(options, person_count), random.Random(0)
        workforce, rows = Workforce(open_space(store)), rng.sample(range(person_count), QUERY_COUNT)
        print(f"{person_count:,} people")
        time_queries(store, workforce, rows, texts)
        time_commands(store, workforce, rows, rng)
