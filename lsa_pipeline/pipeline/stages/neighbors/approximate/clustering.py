"""Training of the centroids, and the rule that selects a row's probes."""

from typing import NamedTuple, Self

import numpy as np

from lsa_pipeline.cache.artifacts import read_table
from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.linalg import kmeans
from lsa_pipeline.linalg.top_k.cluster_join import NO_CLUSTER
from lsa_pipeline.linalg.top_k.neighbor_keys import unpack_scores
from lsa_pipeline.linalg.top_k.tile_join import JoinOperand
from lsa_pipeline.pipeline.executors.base import Executor, as_argument, as_arguments
from lsa_pipeline.pipeline.stages.neighbors.approximate.blocks import VectorBlock
from lsa_pipeline.utils.arrow import arrow_to_numpy, pack_ragged_arrays, unpack_ragged_arrays

_TRAINING_ROWS_PER_CLUSTER = 20
_ITERATION_COUNT = 3
_MIN_SQUARED_DISTANCE = 1e-6  # above the rounding error of a float32 cosine


class Clustering(NamedTuple):
    """The clusters of a table's target kind."""

    centroid_index: kmeans.CentroidIndex
    sizes: np.ndarray  # shape (cluster_count,): a low estimate of each cluster's row count

    @classmethod
    def read(cls, directory: Directory, file: StoredFile) -> Self:
        arrays = unpack_ragged_arrays(read_table(directory, file))
        centroids, cell_centroids, cells, sizes = map(arrow_to_numpy, arrays.values())
        width = len(centroids) // len(sizes)
        return cls(
            kmeans.CentroidIndex(centroids.reshape(-1, width), cell_centroids.reshape(-1, width), cells),
            sizes,
        )

    def rank_probes(self, operand: JoinOperand, depth: int, key_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's `depth` nearest clusters, and their priorities. Both have one row for each.

        A row probes the clusters whose priority is at most a tuned limit. The priority is the cluster's
        position times the logarithm of its distance relative to the nearest centroid's, so a row near a
        boundary probes more. That saves up to a quarter of the pairs over an equal count for all rows.
        The priority is 0 until the clusters hold three times `key_count` rows, and infinite for padding.
        """
        keys = kmeans.find_nearest_centroid_keys(self.centroid_index, operand, depth)
        clusters = kmeans.unpack_clusters(keys)
        is_padding = clusters == NO_CLUSTER
        scores = np.where(is_padding, 0, unpack_scores(keys))
        log_distances = np.log(np.maximum(2 - 2 * scores, _MIN_SQUARED_DISTANCE))
        priorities = (log_distances - log_distances[:, :1]) * np.arange(1, depth + 1, dtype=np.float32)
        sizes = self.sizes[clusters]
        priorities[sizes.cumsum(axis=1) - sizes < 3 * key_count] = 0
        priorities[is_padding] = np.inf
        return clusters, priorities


def train_clustering(
    entry: CacheEntry, executor: Executor, blocks: list[VectorBlock], cluster_count: int
) -> StoredFile:
    """Run spherical k-means on a sample of `blocks`, and write a `Clustering` of at most `cluster_count`."""
    sample_rate = min(1, cluster_count * _TRAINING_ROWS_PER_CLUSTER / blocks[-1].stop)
    samples = executor.submit_tasks(_sample_vectors, [(block, sample_rate) for block in blocks])
    index = executor.submit_task(_select_initial_centroids, as_arguments(samples), cluster_count)
    for iteration in range(_ITERATION_COUNT):
        labels = executor.submit_tasks(
            _label_sample, [(as_argument(index), as_argument(sample)) for sample in samples]
        )
        arguments = as_argument(index), as_arguments(samples), as_arguments(labels)
        if iteration < _ITERATION_COUNT - 1:
            index = executor.submit_task(_update_centroids, *arguments)
    return executor.run_task(_write_clustering, entry, *arguments, sample_rate)


def _sample_vectors(block: VectorBlock, sample_rate: float) -> np.ndarray:
    rows = block.rows[np.random.default_rng(block.start).random(len(block.rows)) < sample_rate]
    partition = block.load_partition(rows)
    return partition.vectors[partition.ranks >= 0]


def _select_initial_centroids(samples: list[np.ndarray], cluster_count: int) -> kmeans.CentroidIndex:
    stride = max(1, -(-sum(map(len, samples)) // cluster_count))
    offsets = np.cumsum([0, *map(len, samples[:-1])])
    return kmeans.build_index(
        np.concatenate(
            [sample[-offset % stride :: stride] for sample, offset in zip(samples, offsets, strict=True)]
        )
    )


def _label_sample(index: kmeans.CentroidIndex, sample: np.ndarray) -> np.ndarray:
    return kmeans.find_nearest_centroids(index, kmeans.to_operand(sample), 1)[:, 0]


def _update_centroids(
    index: kmeans.CentroidIndex, samples: list[np.ndarray], labels: list[np.ndarray]
) -> kmeans.CentroidIndex:
    return kmeans.build_index(kmeans.compute_centroids(samples, labels, len(index.centroids))[0])


def _write_clustering(
    entry: CacheEntry,
    index: kmeans.CentroidIndex,
    samples: list[np.ndarray],
    labels: list[np.ndarray],
    sample_rate: float,
) -> StoredFile:
    centroids, sample_counts = kmeans.compute_centroids(samples, labels, len(index.centroids))
    if not len(centroids):  # the sample has only zero vectors
        centroids, sample_counts = np.eye(1, centroids.shape[1], dtype=np.float32), np.ones(1)
    # A centroid's first sampled row is no evidence of others, since it may be what started the cluster.
    sizes = ((sample_counts - 1) / sample_rate).astype(np.float32)
    arrays = {**kmeans.build_index(centroids)._asdict(), "sizes": sizes}
    return entry.write_table(pack_ragged_arrays({name: array.ravel() for name, array in arrays.items()}))
