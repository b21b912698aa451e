"""Top-k tables of unit vectors with faiss and pynndescent, each tuned to a recall and timed in memory."""

import itertools
import time

import faiss
import numpy as np
import pynndescent

TOP = 20
_SAMPLE_SIZE = 2000
_TIMING_QUERY_COUNT = 10_000


class RecallSample:
    """Random rows, and their exact k-th scores. A neighbor that ties with the k-th counts as correct."""

    def __init__(self, vectors, seed):
        self.vectors = vectors
        self.rows = np.random.default_rng(seed).choice(len(vectors), _SAMPLE_SIZE, replace=False)
        self.kth_scores = faiss.knn(vectors[self.rows], vectors, TOP + 1, faiss.METRIC_INNER_PRODUCT)[0][
            :, -1:
        ]

    def measure(self, neighbors):
        """Return the recall of `neighbors`, which has one row for each of `rows`, and may list that row."""
        scores = np.einsum("ij,ikj->ik", self.vectors[self.rows], self.vectors[neighbors])
        is_correct = (scores >= self.kth_scores - 1e-6) & (neighbors >= 0) & (neighbors != self.rows[:, None])
        return is_correct.sum(axis=1).clip(max=TOP).mean() / TOP


def _find_parameter(index, name, sample, recall, value):
    """Raise the search parameter `name` from `value` until `sample` reaches `recall`, or to 256."""
    while True:
        faiss.ParameterSpace().set_index_parameter(index, name, value)
        if value >= 256 or sample.measure(index.search(sample.vectors[sample.rows], TOP + 1)[1]) >= recall:
            return value
        value += 1 + value // 12


def _time_search(index, vectors):
    start_time = time.perf_counter()
    neighbors = index.search(vectors, TOP + 1)[1]
    return time.perf_counter() - start_time, neighbors


def run_fast_scan(vectors, sample, recall):
    """IVF with 4-bit fast scan and refinement. Each setting is timed on a part, and the fastest in full."""
    root, dimensions, best = len(vectors) ** 0.5, vectors.shape[1], (np.inf,)
    codecs = f"PQ{dimensions // 2}x4fs", f"PQ{dimensions // 2}x4fsr", f"PQ{dimensions // 4}x4fs"
    for list_count, codec in itertools.product((int(root), int(2.5 * root)), codecs):
        start_time = time.perf_counter()
        index = faiss.index_factory(
            dimensions, name := f"IVF{list_count},{codec},RFlat", faiss.METRIC_INNER_PRODUCT
        )
        inverted = faiss.downcast_index(index.base_index)
        inverted.cp.niter = inverted.pq.cp.niter = 5
        inverted.cp.min_points_per_centroid = 1
        index.train(vectors[:: max(1, len(vectors) // (25 * list_count))])
        index.add(vectors)
        build_seconds = time.perf_counter() - start_time
        for index.k_factor in 2, 4, 8:
            probe_count = _find_parameter(index, "nprobe", sample, recall, 4)
            if probe_count < 256:
                seconds = _time_search(index, vectors[:: len(vectors) // _TIMING_QUERY_COUNT].copy())[0]
                estimate = build_seconds + seconds * len(vectors) / _TIMING_QUERY_COUNT
                if estimate < best[0]:
                    best = estimate, build_seconds, index, name, index.k_factor, probe_count
    _, build_seconds, index, name, index.k_factor, probe_count = best
    faiss.ParameterSpace().set_index_parameter(index, "nprobe", probe_count)
    seconds, neighbors = _time_search(index, vectors)
    return (
        f"faiss {name}, nprobe {probe_count}, k_factor {index.k_factor:g}",
        build_seconds + seconds,
        neighbors,
    )


def run_hnsw(vectors, sample, recall):
    """HNSW on 8-bit codes, which builds faster than on floats."""
    start_time = time.perf_counter()
    index = faiss.index_factory(vectors.shape[1], name := "HNSW16,SQ8", faiss.METRIC_INNER_PRODUCT)
    index.train(vectors[::10])
    index.add(vectors)
    build_seconds = time.perf_counter() - start_time
    search_depth = _find_parameter(index, "efSearch", sample, recall, 8)
    seconds, neighbors = _time_search(index, vectors)
    return f"faiss {name}, efSearch {search_depth}", build_seconds + seconds, neighbors


def run_descent(vectors, sample, recall):
    """NN-descent, without its compile time, with the fewest neighbors and trees that reach `recall`."""
    pynndescent.NNDescent(vectors[:5000].copy(), "dot", n_neighbors=TOP + 1)
    for neighbor_count, tree_count in (TOP + 1, 4), (TOP + 4, 8), (TOP + 10, 8), (2 * TOP, 12):
        start_time, copy = time.perf_counter(), vectors.copy()
        graph = pynndescent.NNDescent(
            copy, "dot", n_neighbors=neighbor_count, n_trees=tree_count, low_memory=False, random_state=None
        ).neighbor_graph
        seconds, neighbors = time.perf_counter() - start_time, graph[0][:, : TOP + 1]
        if sample.measure(neighbors[sample.rows]) >= recall:
            break
    return f"pynndescent, {neighbor_count} neighbors, {tree_count} trees", seconds, neighbors


PEERS = {"fast-scan": run_fast_scan, "hnsw": run_hnsw, "descent": run_descent}
