"""The assignment of each row to the clusters that it probes, and to the cluster that has it as a member."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.linalg.top_k.cluster_join import CLUSTER_DTYPE, NO_CLUSTER
from lsa_pipeline.pipeline.stages.neighbors.approximate.blocks import (
    IdFiles,
    VectorBlock,
    read_column,
    write_columns,
)
from lsa_pipeline.pipeline.stages.neighbors.approximate.clustering import Clustering
from lsa_pipeline.pipeline.stages.neighbors.approximate.join_input import JoinInput, Roles
from lsa_pipeline.pipeline.stages.neighbors.approximate.recall import ProbeRule

# The limit on a cluster's members, relative to the intended size. Nearly equal vectors can reach it.
MAX_RELATIVE_CLUSTER_SIZE = 16


class BlockState(Struct, frozen=True):
    """The stored state of one block."""

    id_files: IdFiles
    assignment: StoredFile  # columns probes and label


class AssignedBlock(NamedTuple):
    """A block, as the tasks of a join receive it."""

    block: VectorBlock
    roles: Roles
    directory: Directory
    state: BlockState

    def read_probes(self) -> np.ndarray:
        """Return the probed clusters, of shape (row_count, depth), padded with `NO_CLUSTER`."""
        probes = read_column(self.directory, [self.state.assignment], "probes")
        return probes if self.roles.is_source else np.full_like(probes, NO_CLUSTER)

    def read_labels(self, member_rates: np.ndarray | None = None) -> np.ndarray:
        """Return each row's cluster if it is a member, and otherwise `NO_CLUSTER`.

        With `member_rates`, each cluster keeps only that pseudorandom fraction of its members.
        """
        labels = read_column(self.directory, [self.state.assignment], "label")
        if member_rates is not None:
            signatures = read_column(self.directory, [self.state.id_files.hashes], "signature")
            labels[signatures / 2.0**64 > member_rates[labels]] = NO_CLUSTER
        return labels


class ClusterCounts(NamedTuple):
    """Statistics of the clusters. Each has shape (cluster_count,)."""

    member_counts: np.ndarray
    member_rates: np.ndarray  # the fraction of its rows that a cluster keeps as members
    first_probe_counts: np.ndarray  # sources whose nearest cluster it is
    other_probe_counts: np.ndarray


class AssignedInput(NamedTuple):
    """Both kinds of a table, with their clusters."""

    rule: ProbeRule
    sources: list[AssignedBlock]
    targets: list[AssignedBlock]
    counts: ClusterCounts


def compute_probes(
    directory: Directory, rule: ProbeRule, roles: Roles, block: VectorBlock, rows: np.ndarray
) -> np.ndarray:
    """Return the probes of `rows`, of shape (row_count, depth). A mere target gets its nearest cluster."""
    clusters, priorities = Clustering.read(directory, rule.clustering).rank_probes(
        block.load_operand(rows), rule.depth if roles.is_source else 1, rule.key_count
    )
    return np.where(priorities <= rule.max_priority, clusters, CLUSTER_DTYPE(NO_CLUSTER))


def assign_block(
    entry: CacheEntry,
    rule: ProbeRule,
    roles: Roles,
    block: VectorBlock,
    id_files: IdFiles,
    probes: np.ndarray | None = None,
) -> AssignedBlock:
    """Store the `probes` of `block`, by default computed, and make each target a member of its first.

    Of equal vectors only `key_count + 1` become members. No row needs more, and they would make the join
    quadratic.
    """
    if probes is None:
        probes = compute_probes(entry.directory, rule, roles, block, block.rows)
    labels = np.full(len(probes), NO_CLUSTER, CLUSTER_DTYPE)
    if roles.is_target:
        hashes, copy_count = (
            read_column(entry.directory, [id_files.hashes], "vector_hash"),
            rule.key_count + 1,
        )
        order, labels[:] = np.argsort(hashes, kind="stable"), probes[:, 0]
        labels[order[copy_count:][hashes[order[copy_count:]] == hashes[order[:-copy_count]]]] = NO_CLUSTER
    state = BlockState(id_files, write_columns(entry, probes=probes, label=labels))
    return AssignedBlock(block, roles, entry.directory, state)


def count_clusters(join: JoinInput, rule: ProbeRule, kinds: list[list[AssignedBlock]]) -> AssignedInput:
    """Complete the assigned blocks of `join.kinds` with the statistics of their clusters."""
    counts = join.executor.run_task(_count_clusters, rule, [block for blocks in kinds for block in blocks])
    return AssignedInput(rule, kinds[0], kinds[-1], counts)


def _count_clusters(rule: ProbeRule, blocks: list[AssignedBlock]) -> ClusterCounts:
    cluster_count = len(Clustering.read(blocks[0].directory, rule.clustering).sizes)
    counts = np.zeros((3, cluster_count), np.int64)
    for block in blocks:
        probes = block.read_probes()
        for totals, clusters in zip(counts, (block.read_labels(), probes[:, 0], probes[:, 1:]), strict=True):
            totals += np.bincount(clusters[clusters != NO_CLUSTER], minlength=cluster_count)
    max_size = MAX_RELATIVE_CLUSTER_SIZE * rule.cluster_size
    return ClusterCounts(counts[0].clip(max=max_size), max_size / counts[0].clip(max_size), *counts[1:])
