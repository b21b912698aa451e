"""Recall: the exact neighbors of two samples, tuning of the probes on one, and measurement on the other."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.linalg.top_k import all_pairs
from lsa_pipeline.linalg.top_k.cluster_join import MAX_CLUSTER_COUNT, NO_CLUSTER
from lsa_pipeline.linalg.top_k.neighbor_keys import (
    NO_NEIGHBOR,
    allocate_keys,
    sort_keys,
    unpack_ranks,
    unpack_scores,
)
from lsa_pipeline.linalg.top_k.tile_join import VectorPartition
from lsa_pipeline.pipeline.executors.base import as_argument, as_arguments
from lsa_pipeline.pipeline.stages.neighbors.approximate.blocks import VectorBlock
from lsa_pipeline.pipeline.stages.neighbors.approximate.clustering import Clustering, train_clustering
from lsa_pipeline.pipeline.stages.neighbors.approximate.join_input import JoinInput

SAMPLE_SIZE = 500  # source rows in the tuning sample, and in the disjoint validation sample
CLUSTER_SIZE = 400  # rows; smaller clusters save pairs, but cost as much more in scores of centroids
_PROBE_DEPTHS = (12, 36, 108)  # the most clusters that one row probes, in the order in which they are tried
_MAX_TUNING_NEIGHBORS = 20  # of each sampled row
_MARGIN_STANDARD_ERRORS = 2  # either sample can misestimate the recall
_SCORE_TOLERANCE = 1e-6


class ProbeRule(Struct, frozen=True):
    """Each source probes those of its `depth` nearest clusters whose priority is at most `max_priority`."""

    clustering: StoredFile
    cluster_size: int  # the intended mean
    key_count: int
    depth: int
    max_priority: float = float(np.finfo(np.float32).max)  # JSON has no infinity


class ExactSample(NamedTuple):
    """Ascending source rows, and the keys of their exact neighbors."""

    rows: np.ndarray
    keys: np.ndarray


def search_samples(join: JoinInput, sample_count: int) -> list[ExactSample]:
    """Find the exact neighbors of disjoint samples. The first sample is the same for any `sample_count`."""
    row_count = join.sources.row_count
    drawn_rows = np.random.default_rng(0).choice(row_count, min(row_count, 2 * SAMPLE_SIZE), replace=False)
    row_sets = [np.sort(drawn_rows[index::2]) for index in range(sample_count)]
    rows = np.sort(np.concatenate(row_sets))
    keys = search_exactly(join, rows, join.table.top)
    return [ExactSample(row_set, keys[np.searchsorted(rows, row_set)]) for row_set in row_sets]


def search_exactly(join: JoinInput, rows: np.ndarray, key_count: int) -> np.ndarray:
    """Return the best `key_count` keys of a few ascending source `rows`, among all targets."""
    executor = join.executor
    pieces = executor.submit_tasks(VectorBlock.load_partition, _select_block_rows(join.source_blocks, rows))
    queries = as_argument(executor.submit_task(_concatenate_partitions, as_arguments(pieces)))
    calls = [(queries, block, key_count, join.is_self_join) for block in join.target_blocks]
    keys = executor.submit_tasks(_search_block, calls)
    return executor.run_task(_merge_block_keys, as_arguments(keys))


def tune_probe_rule(join: JoinInput, sample: ExactSample) -> ProbeRule:
    """Train a clustering, and find the fewest probes with which `sample` reaches the table's recall.

    The join is not run: a neighbor is found exactly if one of the pair probes the other's cluster. If no
    depth suffices, the clusters are enlarged, until at worst every row probes all of them.
    """
    stride = -(-join.table.top // _MAX_TUNING_NEIGHBORS)
    keys = sample.keys[:, stride // 2 :: stride]  # centered, because nearer neighbors are easier to find
    source_indices, columns = np.nonzero(keys != NO_NEIGHBOR)
    target_rows, target_indices = np.unique(unpack_ranks(keys[source_indices, columns]), return_inverse=True)
    row_count = join.targets.row_count
    cluster_size = max(CLUSTER_SIZE, join.key_count, -(-row_count // MAX_CLUSTER_COUNT))
    while True:
        cluster_count = max(1, row_count // cluster_size)
        clustering = train_clustering(join.entry, join.executor, join.target_blocks, cluster_count)
        for depth in _PROBE_DEPTHS:
            rule = ProbeRule(clustering, cluster_size, join.key_count, depth)
            if not len(target_rows):
                return rule
            sources = _rank_probes(join, rule, join.source_blocks, sample.rows)[:, source_indices]
            targets = _rank_probes(join, rule, join.target_blocks, target_rows)[:, target_indices]
            priorities = _find_probe_priorities(sources, targets)
            if join.is_self_join:
                priorities = np.minimum(priorities, _find_probe_priorities(targets, sources))
            max_priority = _find_priority_limit(priorities, source_indices, join.table.recall)
            if max_priority < np.inf or cluster_count <= depth:
                return structs.replace(rule, max_priority=min(max_priority, rule.max_priority))
        cluster_size *= 4


def measure_recall(sample: ExactSample, keys: np.ndarray) -> float:
    """Return the recall of the sample's approximate `keys`. A tie with the last exact neighbor is correct."""
    kth_keys, keys = sample.keys[:, -1:], keys[:, : sample.keys.shape[1]]
    is_correct = (keys != NO_NEIGHBOR) & (
        (kth_keys == NO_NEIGHBOR) | (unpack_scores(keys) >= unpack_scores(kth_keys) - _SCORE_TOLERANCE)
    )
    expected_count = (sample.keys != NO_NEIGHBOR).sum()
    return float(is_correct.sum() / expected_count) if expected_count else 1.0


def _select_block_rows(blocks: list[VectorBlock], rows: np.ndarray) -> list[tuple[VectorBlock, np.ndarray]]:
    return [(block, block_rows) for block in blocks if len(block_rows := block.select_rows(rows))]


def _concatenate_partitions(partitions: list[VectorPartition]) -> VectorPartition:
    return VectorPartition(*map(np.concatenate, zip(*partitions, strict=True)))


def _search_block(queries: VectorPartition, block: VectorBlock, top_k: int, exclude_self: bool) -> np.ndarray:
    keys = allocate_keys(len(queries.ranks), top_k)
    return all_pairs.update_source_top_k(queries, keys, block.load_partition(block.rows), exclude_self)


def _merge_block_keys(block_keys: list[np.ndarray]) -> np.ndarray:
    merged = block_keys[0]
    for keys in block_keys[1:]:
        merged = sort_keys(np.hstack([merged, keys]))[:, : keys.shape[1]]
    return merged


def _rank_probes(join: JoinInput, rule: ProbeRule, blocks: list[VectorBlock], rows: np.ndarray) -> np.ndarray:
    """Return the clusters and priorities of the ascending `rows`, stacked to shape (2, row_count, depth)."""
    calls = [(join.entry.directory, rule, *call) for call in _select_block_rows(blocks, rows)]
    return np.concatenate(join.executor.run_tasks(_rank_block_probes, calls), axis=1)


def _rank_block_probes(
    directory: Directory, rule: ProbeRule, block: VectorBlock, rows: np.ndarray
) -> np.ndarray:
    clustering = Clustering.read(directory, rule.clustering)
    return np.stack(clustering.rank_probes(block.load_operand(rows), rule.depth, rule.key_count))


def _find_probe_priorities(probing: np.ndarray, probed: np.ndarray) -> np.ndarray:
    """Return the priority at which each row of `probing` probes the cluster of that row of `probed`."""
    (clusters, priorities), labels = probing, probed[0][:, :1]
    return np.where((clusters == labels) & (labels != NO_CLUSTER), priorities, np.inf).min(axis=1)


def _find_priority_limit(priorities: np.ndarray, source_indices: np.ndarray, recall: float) -> float:
    """Return the quantile of the pairs' `priorities` that exceeds `recall` by a margin for sampling error."""
    is_found = priorities <= np.quantile(priorities, recall, method="higher")
    pair_counts = np.bincount(source_indices)
    row_recalls = np.bincount(source_indices, is_found)[pair_counts > 0] / pair_counts[pair_counts > 0]
    margin = _MARGIN_STANDARD_ERRORS * row_recalls.std() / len(row_recalls) ** 0.5
    return float(np.quantile(priorities, min(1, recall + margin), method="higher"))
