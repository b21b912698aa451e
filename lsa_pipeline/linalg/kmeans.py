"""Spherical k-means, and the search for the nearest centroids of unit vectors."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.linalg.top_k.cluster_join import CLUSTER_DTYPE, NO_CLUSTER, join_clusters
from lsa_pipeline.linalg.top_k.neighbor_keys import NO_NEIGHBOR, allocate_keys, sort_keys, unpack_ranks
from lsa_pipeline.linalg.top_k.tile_join import JoinOperand, VectorPartition

MAX_FLAT_CENTROID_COUNT = 3000  # above this, a search first selects cells of centroids
_CELL_SIZE = 48  # centroids
_MIN_CELL_PROBE_COUNT = 20
_CELL_ITERATION_COUNT = 4
_BISECTION_ITERATION_COUNT = 8


class CentroidIndex(NamedTuple):
    """Centroids, grouped into cells so that a search need not score them all."""

    centroids: np.ndarray  # float32 unit vectors, shape (cluster_count, dimensions)
    cell_centroids: np.ndarray  # shape (cell_count, dimensions); no rows if there is only one cell
    cells: np.ndarray  # shape (cluster_count,): each centroid's cell


def build_index(centroids: np.ndarray) -> CentroidIndex:
    """Index `centroids`, by clustering them if there are many."""
    if len(centroids) <= MAX_FLAT_CENTROID_COUNT:
        return CentroidIndex(centroids, centroids[:0], np.zeros(len(centroids), CLUSTER_DTYPE))
    cell_centroids, operand = np.ascontiguousarray(centroids[::_CELL_SIZE]), to_operand(centroids)
    for _ in range(_CELL_ITERATION_COUNT):
        cells = find_nearest_centroids(build_index(cell_centroids), operand, 1)[:, 0]
        cell_centroids = compute_centroids([centroids], [cells], len(cell_centroids))[0]
    cells = find_nearest_centroids(build_index(cell_centroids), operand, 1)[:, 0]
    return CentroidIndex(centroids, cell_centroids, cells)


def find_nearest_centroid_keys(index: CentroidIndex, operand: JoinOperand, count: int) -> np.ndarray:
    """Return each row's `count` nearest centroids, as keys whose ranks are the centroids' indices."""
    if len(index.cell_centroids):
        cell_count = max(_MIN_CELL_PROBE_COUNT, count // 2)
        cells = find_nearest_centroids(build_index(index.cell_centroids), operand, cell_count)
    else:
        cells = np.zeros((len(operand.ranks), 1), CLUSTER_DTYPE)
    operand = operand.with_heaps(allocate_keys(len(operand.ranks), count))
    join_clusters(operand, cells, to_operand(index.centroids), index.cells, exclude_self=False)
    return sort_keys(operand.heaps)


def find_nearest_centroids(index: CentroidIndex, operand: JoinOperand, count: int) -> np.ndarray:
    """Return each row's `count` nearest centroids, padded with `NO_CLUSTER`. A zero vector has none."""
    return unpack_clusters(find_nearest_centroid_keys(index, operand, count))


def unpack_clusters(keys: np.ndarray) -> np.ndarray:
    return np.where(keys == NO_NEIGHBOR, NO_CLUSTER, unpack_ranks(keys)).astype(CLUSTER_DTYPE)


def compute_centroids(
    vectors: list[np.ndarray], labels: list[np.ndarray], cluster_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the normalized sum and the count of each non-empty cluster's rows, over several matrices."""
    sums, counts = np.zeros((cluster_count, vectors[0].shape[1]), np.float32), np.zeros(cluster_count, int)
    for matrix, matrix_labels in zip(vectors, labels, strict=True):
        clusters, indices, sizes = np.unique(matrix_labels, return_inverse=True, return_counts=True)
        membership = np.ones(len(matrix), np.float32), (indices, np.arange(len(matrix)))
        sums[clusters] += csr_array(membership, shape=(len(clusters), len(matrix))) @ matrix
        counts[clusters] += sizes
    sums = sums[counts > 0]
    sums[np.linalg.norm(sums, axis=1) < 1e-6, 0] = 1  # any direction is optimal for vectors that cancel
    return sums / np.linalg.norm(sums, axis=1, keepdims=True), counts[counts > 0]


def partition_centroids(centroids: np.ndarray, weights: np.ndarray, group_count: int) -> np.ndarray:
    """Return each centroid's group, by recursive bisection into nearby centroids of equal total weight."""
    groups = np.zeros(len(centroids), np.int64)
    if group_count == 1 or len(centroids) < 2:
        return groups
    first_count, centered = group_count // 2, centroids - centroids.mean(axis=0)
    direction = centered[np.einsum("ij,ij->i", centered, centered).argmax()]
    for _ in range(_BISECTION_ITERATION_COUNT):  # 2-means, with the boundary at a quantile of the weights
        order = np.argsort(centered @ direction, kind="stable")
        midpoints = weights[order].cumsum() - weights[order] / 2
        boundary = np.searchsorted(midpoints, weights.sum() * first_count / group_count).clip(
            1, len(order) - 1
        )
        first, second = order[:boundary], order[boundary:]
        direction = centered[second].mean(axis=0) - centered[first].mean(axis=0)
    groups[first] = partition_centroids(centroids[first], weights[first], first_count)
    groups[second] = first_count + partition_centroids(
        centroids[second], weights[second], group_count - first_count
    )
    return groups


def to_operand(vectors: np.ndarray) -> JoinOperand:
    """Quantize unit vectors for a search, with their indices as ranks."""
    return JoinOperand.from_partition(VectorPartition(vectors, np.arange(len(vectors))), is_exact=False)
