"""Measure the latency and throughput of the HTTP API on loopback, also while versions change."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from urllib.parse import urlencode, urlsplit

import numpy as np

from benchmarks.queries import build_query_store, sample_queries
from benchmarks.support.harness import copy_with_second_version, reset_directory, start_service


def send_requests(server, paths, deadline):
    """Request `paths` in a loop until `deadline`, and return (seconds, version) for each response."""
    connection, results = http.client.HTTPConnection(urlsplit(server["url"]).netloc), []
    for path in cycle(paths):
        if (start_time := time.perf_counter()) > deadline:
            return results
        connection.request("GET", path, headers={"Authorization": f"Bearer {server['token']}"})
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"GET {path} returned status {response.status}: {response.read()!r}")
        version = json.load(response)["version"]
        results.append((time.perf_counter() - start_time, version))


def run_load_test(label, server, paths, client_count, seconds, on_each_second=None):
    deadline = time.perf_counter() + seconds
    with ThreadPoolExecutor(client_count) as pool:
        futures = [
            pool.submit(send_requests, server, paths[client::client_count], deadline)
            for client in range(client_count)
        ]
        while on_each_second and time.perf_counter() < deadline:
            on_each_second()
            time.sleep(1)
        latencies, versions = zip(*(result for future in futures for result in future.result()), strict=True)
    median_ms, p99_ms = np.percentile(latencies, [50, 99]) * 1e3
    print(
        f"{label:28}{client_count:2} clients {len(latencies) / seconds:6.0f} requests/s, "
        f"median {median_ms:5.1f} ms, p99 {p99_ms:6.1f} ms; {len(set(versions))} versions"
    )


def add_arguments(parser):
    parser.add_argument("corpus", nargs="?", default="general", help="`general`, or a number of passages")
    parser.add_argument("--seconds", type=float, default=4, help="the duration of each load test")


def run_benchmark(options):
    # A rollback needs two versions.
    store = copy_with_second_version(
        build_query_store(options, options.corpus), reset_directory(options.scratch / "service") / "space"
    )
    queries, seconds = sample_queries(options.data), options.seconds
    paths, evidence_paths = (
        [f"/api/search?{urlencode({'text': text, 'explain': explain})}" for text in queries]
        for explain in (False, True)
    )
    with start_service(store.url, LSA_TOKEN="") as server:
        send_requests(server, evidence_paths, time.perf_counter() + 2)  # warm-up
        for client_count in 1, 8:
            run_load_test("health", server, ["/health"] * client_count, client_count, 1)
            run_load_test("search", server, paths, client_count, seconds)
            run_load_test("search with evidence", server, evidence_paths, client_count, seconds)
        run_load_test("search, versions changing", server, paths, 8, 2 * seconds, lambda: store.rollback(1))
