"""The join of two large kinds. Nearby clusters form a *group*, whose members one task holds.

The first round joins each source with the group of its nearest cluster, where most of its neighbors are. The
second sends it to the other groups that it probes, with its k-th key, so that few pairs are rescored there.
A round handles its groups in *waves*, to limit the size of the temporary files.
"""

from collections.abc import Iterator
from itertools import batched, pairwise, starmap
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lsa_pipeline.linalg.kmeans import partition_centroids
from lsa_pipeline.linalg.top_k.cluster_join import NO_CLUSTER
from lsa_pipeline.pipeline.executors.shuffle import Partition, RoutedTable, Shuffler
from lsa_pipeline.pipeline.stages.neighbors.approximate.assignment import AssignedBlock, AssignedInput
from lsa_pipeline.pipeline.stages.neighbors.approximate.blocks import TASK_COUNT_MULTIPLE, to_table
from lsa_pipeline.pipeline.stages.neighbors.approximate.clustering import Clustering
from lsa_pipeline.pipeline.stages.neighbors.approximate.join_input import EdgeLayout, JoinInput
from lsa_pipeline.pipeline.stages.neighbors.approximate.records import (
    KnownNeighbors,
    Records,
    join_records,
)
from lsa_pipeline.pipeline.stages.neighbors.vector_partitions import VectorFiles, split_rows
from lsa_pipeline.utils.arrow import arrow_to_numpy

MAX_GROUP_ROWS = 131_072
MIN_WAVE_ROWS = 2_000_000
_MAX_WAVE_FRACTION = (
    0.75  # of both kinds' rows. Each wave reads the vectors again, so their number is bounded
)
_BATCHES_PER_TASK = 3  # of the sources that are sent to one group
_NO_GROUP = -1
# Up to this size of a kind, each task reads its rows from the vector files, which costs less than a shuffle.
MAX_ROWS_WITHOUT_VECTORS = 8 * MAX_GROUP_ROWS


class _Wave(NamedTuple):
    """Consecutive groups of one round."""

    is_first_round: bool
    groups: range
    cluster_groups: np.ndarray  # each cluster's group, and `_NO_GROUP` at the index `NO_CLUSTER`
    member_rates: np.ndarray
    key_count: int
    has_vectors: bool  # whether the shuffle carries the vectors, or only the rows from which to read them


def join_by_shuffle(
    join: JoinInput, assigned: AssignedInput, edge_shuffler: Shuffler
) -> list[KnownNeighbors]:
    """Return the neighbors of each source block. They can be read until `edge_shuffler` exits."""
    neighbors = [KnownNeighbors() for _ in assigned.sources]
    cluster_groups = join.executor.run_task(_group_clusters, assigned)
    for is_first_round in (True, False)[: 1 + bool(cluster_groups.any())]:
        # Fixed for the round, so that the result does not depend on the waves.
        blocks = list(zip(assigned.sources, neighbors, strict=True))
        blocks += [] if join.is_self_join else [(block, KnownNeighbors()) for block in assigned.targets]
        waves = list(_plan_waves(join, assigned, cluster_groups, is_first_round))
        join.progress.add_tasks(len(waves))
        for wave in waves:
            with Shuffler(join.executor, join.entry.directory) as shuffler:
                route_calls = [(wave, *block) for block in blocks]
                partitions = shuffler.partition_rows(_route_block, route_calls, 2 * len(wave.groups))
                calls = [
                    (
                        join.edge_layout,
                        join.sources,
                        join.targets,
                        members,
                        batch,
                        is_first_round and index == 0,
                    )
                    for members, visitors in batched(partitions, 2, strict=True)
                    if members.segments
                    for index, batch in enumerate(_split_visitors(visitors))
                ]
                edges = edge_shuffler.partition_rows(_join_group, calls, len(neighbors))
            neighbors = list(map(KnownNeighbors.add_edges, neighbors, edges, strict=True))
            join.progress.complete_task()
    return neighbors


def _group_clusters(assigned: AssignedInput) -> np.ndarray:
    sizes = assigned.counts.member_counts
    clustering = Clustering.read(assigned.targets[0].directory, assigned.rule.clustering)
    group_count = len(split_rows(int(sizes.sum()), TASK_COUNT_MULTIPLE, MAX_GROUP_ROWS))
    return partition_centroids(clustering.centroid_index.centroids, sizes, max(1, group_count))


def _plan_waves(
    join: JoinInput, assigned: AssignedInput, cluster_groups: np.ndarray, is_first_round: bool
) -> Iterator[_Wave]:
    counts, row_count = assigned.counts, join.sources.row_count + join.targets.row_count
    if is_first_round:  # in a self-join, a member is also the source that probes its cluster first
        combine = np.maximum if join.is_self_join else np.add
        max_counts = combine(counts.member_counts, counts.first_probe_counts)
    else:
        max_counts = counts.member_counts + counts.other_probe_counts
    max_rows = np.bincount(cluster_groups, max_counts).cumsum()
    wave_indices = max_rows // max(MIN_WAVE_ROWS, _MAX_WAVE_FRACTION * row_count)
    starts = [*np.unique(wave_indices, return_index=True)[1].tolist(), len(wave_indices)]
    has_vectors = max(join.sources.row_count, join.targets.row_count) > MAX_ROWS_WITHOUT_VECTORS
    for groups in starmap(range, pairwise(starts)):
        yield _Wave(
            is_first_round,
            groups,
            np.append(cluster_groups, _NO_GROUP),
            counts.member_rates,
            join.key_count,
            has_vectors,
        )


def _split_visitors(visitors: Partition) -> list[Partition]:
    """Split a group's visitors among tasks, because sources can be concentrated in one group."""
    return [
        Partition(visitors.directory, [segment for batch in batches for segment in batch.segments])
        for batches in batched(visitors.split_batches() or [visitors], _BATCHES_PER_TASK, strict=False)
    ]


def _route_block(wave: _Wave, assigned: AssignedBlock, neighbors: KnownNeighbors) -> RoutedTable:
    """Route the members of each group of `wave` to an even partition, and its visitors to the next.

    A *visitor* is a source that probes a group in which it is not a member.
    """
    labels, probes = assigned.read_labels(wave.member_rates), assigned.read_probes()
    visited = wave.cluster_groups[probes]
    if wave.is_first_round:
        visited = np.where(labels == NO_CLUSTER, visited[:, 0], _NO_GROUP)[:, None]
    else:
        visited[visited == visited[:, :1]] = _NO_GROUP
    groups = np.column_stack([wave.cluster_groups[labels], visited])
    indices, columns = np.nonzero((groups >= wave.groups.start) & (groups < wave.groups.stop))
    partitions = 2 * (groups[indices, columns] - wave.groups.start) + (columns > 0)
    partitions, indices = np.divmod(np.unique(partitions * len(labels) + indices), len(labels))
    is_visitor, rows = partitions % 2 == 1, assigned.block.start + indices
    table = to_table(
        rows=rows,
        labels=np.where(is_visitor, NO_CLUSTER, labels[indices]),
        probes=np.where((is_visitor | wave.is_first_round)[:, None], probes[indices], NO_CLUSTER),
        min_keys=neighbors.load_min_keys(assigned.block, wave.key_count)[indices],
        **({"vectors": assigned.block.load_vectors(rows)} if wave.has_vectors else {}),
    )
    return table, partitions


def _join_group(
    layout: EdgeLayout,
    sources: VectorFiles,
    targets: VectorFiles,
    members: Partition,
    visitors: Partition,
    join_members: bool,
) -> RoutedTable:
    (member_table,) = members.read_tables()
    streamed = (
        _load_records(table.slice(start, MAX_GROUP_ROWS), sources)
        for table in visitors.read_tables()
        for start in range(0, len(table), MAX_GROUP_ROWS)
    )
    return join_records(layout, _load_records(member_table, targets), streamed, join_resident=join_members)


def _load_records(table: pa.Table, source: VectorFiles) -> Records:
    arrays = {name: arrow_to_numpy(table[name]) for name in table.column_names}
    if "vectors" not in arrays:
        arrays["vectors"] = source.load_vectors(arrays["rows"])
    return Records(**arrays)
