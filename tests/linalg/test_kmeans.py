"""The search for the nearest centroids, and their grouping."""

import numpy as np
import pytest

from lsa_pipeline.linalg import kmeans

pytestmark = pytest.mark.kernels


def generate_unit_vectors(count, seed, topic_count=60):
    topics = np.random.default_rng(0).standard_normal((topic_count, 24))
    vectors = (
        topics[np.arange(count) % topic_count] + np.random.default_rng(seed).standard_normal((count, 24)) / 2
    )
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize("centroid_count", [3, 2500, 6000])
def test_a_search_finds_the_nearest_centroids_with_and_without_cells(centroid_count):
    centroids, vectors = generate_unit_vectors(centroid_count, 1), generate_unit_vectors(300, 2)
    index = kmeans.build_index(centroids)
    assert bool(len(index.cell_centroids)) == (centroid_count > kmeans.MAX_FLAT_CENTROID_COUNT)
    actual = kmeans.find_nearest_centroids(index, kmeans.to_operand(vectors), 5)
    expected = np.argsort(-(vectors.astype(float) @ centroids.T), axis=1)[:, :5]
    assert np.mean(actual[:, :centroid_count] == expected) > 0.99
    assert np.all(actual[:, centroid_count:] == -1)


def test_centroids_are_normalized_sums_without_empty_clusters():
    vectors = [np.float32([[1, 0], [0, 1]]), np.float32([[0, -1]])]
    centroids, counts = kmeans.compute_centroids(vectors, [np.array([0, 0]), np.array([2])], 3)
    np.testing.assert_allclose(centroids, [[0.5**0.5, 0.5**0.5], [0, -1]], atol=1e-7)
    assert counts.tolist() == [2, 1]


def test_groups_have_equal_weights_and_keep_topics_together():
    weights = np.random.default_rng(0).integers(1, 9, 1200)
    groups = kmeans.partition_centroids(generate_unit_vectors(1200, 1), weights, 5)
    np.testing.assert_allclose(np.bincount(groups, weights), weights.sum() / 5, rtol=0.02)
    assert np.mean(groups[:-60] == groups[60:]) > 0.8  # by chance 0.2


def test_a_cluster_of_opposite_vectors_keeps_a_unit_centroid():
    vectors = np.array([[0, 1], [0, -1]], np.float32)
    centroids, counts = kmeans.compute_centroids([vectors], [np.zeros(2, int)], 2)
    assert np.linalg.norm(centroids, axis=1).tolist() == [1]
    assert counts.tolist() == [2]
