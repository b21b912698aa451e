"""Incremental update of an approximate table, with the clusters and the probe rule of the previous one.

An unchanged row keeps its probes, and its neighbors that are unchanged. A *dirty* row is joined again: a new
target, or a source with fewer than `top` neighbors left.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from lsa_pipeline.cache.artifacts import read_file
from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.linalg.top_k.cluster_join import NO_CLUSTER
from lsa_pipeline.linalg.top_k.neighbor_keys import NO_NEIGHBOR, allocate_keys, remap_ranks
from lsa_pipeline.pipeline.executors.base import as_argument
from lsa_pipeline.pipeline.executors.shuffle import Shuffler
from lsa_pipeline.pipeline.stages.neighbors.approximate import broadcast_join
from lsa_pipeline.pipeline.stages.neighbors.approximate.assignment import (
    AssignedBlock,
    BlockState,
    assign_block,
    compute_probes,
    count_clusters,
)
from lsa_pipeline.pipeline.stages.neighbors.approximate.blocks import (
    IdFiles,
    VectorBlock,
    read_column,
    write_columns,
)
from lsa_pipeline.pipeline.stages.neighbors.approximate.join_input import JoinInput, Roles
from lsa_pipeline.pipeline.stages.neighbors.approximate.output import (
    ApproximateTable,
    complete_table,
    measure_block_recall,
    write_blocks,
)
from lsa_pipeline.pipeline.stages.neighbors.approximate.recall import ProbeRule, search_samples
from lsa_pipeline.pipeline.stages.neighbors.approximate.records import KnownNeighbors
from lsa_pipeline.pipeline.stages.neighbors.vector_partitions import take_rows
from lsa_pipeline.utils.arrays import find_indices
from lsa_pipeline.utils.arrow import numpy_to_arrow

_MAX_DIRTY_FRACTION = 0.2  # of a kind; above it, a new table takes less time
_MAX_RECALL_LOSS = 0.01  # below the configured recall; a sample can underestimate it by this much


class _RowMatches(NamedTuple):
    """The rows with equal signatures in two versions of a kind. Both arrays have -1 for no match."""

    previous_rows: np.ndarray  # indexed by current row
    current_rows: np.ndarray  # indexed by previous row


class _CarriedBlock(NamedTuple):
    assigned: AssignedBlock
    neighbors: KnownNeighbors
    dirty_indices: np.ndarray


def update_approximate_table(
    join: JoinInput, id_files: list[list[IdFiles]], previous: ApproximateTable
) -> ApproximateTable | None:
    """Patch `previous`. Returns None if too many rows have changed, or the clusters no longer fit."""
    executor, entry = join.executor, join.entry
    rule = executor.run_task(_copy_rule, entry, previous.rule)
    matches = [
        as_argument(executor.submit_task(_match_rows, entry.directory, states, kind_ids))
        for states, kind_ids in zip(previous.kinds, id_files, strict=True)
    ]
    key_files, kinds = [partition.keys for partition in previous.partitions], []
    for (roles, blocks), kind_ids, states, kind_matches in zip(
        join.kinds, id_files, previous.kinds, matches, strict=True
    ):
        history = states, key_files, kind_matches, matches[-1], join.table.top
        calls = [(entry, rule, roles, *call, *history) for call in zip(blocks, kind_ids, strict=True)]
        kinds.append(executor.run_tasks(_carry_block, calls, progress=join.progress))
        max_dirty_count = min(broadcast_join.MAX_BROADCAST_ROWS, _MAX_DIRTY_FRACTION * blocks[-1].stop)
        if sum(len(block.dirty_indices) for block in kinds[-1]) > max_dirty_count:
            return None

    assigned = count_clusters(join, rule, [[block.assigned for block in blocks] for blocks in kinds])
    neighbors = [block.neighbors for block in kinds[0]]
    with Shuffler(executor, entry.directory) as shuffler:
        for carried, other_blocks in zip(kinds, reversed(kinds), strict=True):
            if dirty := [(block[:2], block.dirty_indices) for block in carried if len(block.dirty_indices)]:
                streamed = [block[:2] for block in other_blocks]
                edges = broadcast_join.join_by_broadcast(
                    join, assigned.counts.member_rates, dirty, streamed, shuffler
                )
                neighbors = list(map(KnownNeighbors.add_edges, neighbors, edges, strict=True))
        (validation_sample,) = search_samples(join, 1)
        written = write_blocks(join, assigned, neighbors, validation_sample)
    if measure_block_recall(written, validation_sample) < join.table.recall - _MAX_RECALL_LOSS:
        return None
    return complete_table(join, assigned, written, validation_sample)


def _copy_rule(entry: CacheEntry, rule: ProbeRule) -> ProbeRule:
    """Copy the clustering into `entry`, which outlives the previous table's."""
    return msgspec.structs.replace(
        rule, clustering=entry.write_bytes(read_file(entry.directory, rule.clustering))
    )


def _match_rows(directory: Directory, previous: list[BlockState], current: list[IdFiles]) -> _RowMatches:
    previous_signatures, signatures = (
        numpy_to_arrow(read_column(directory, [files.hashes for files in kind_ids], "signature"))
        for kind_ids in ([state.id_files for state in previous], current)
    )
    previous_rows = find_indices(signatures, previous_signatures)
    current_rows = np.full(len(previous_signatures), -1, np.int32)
    current_rows[previous_rows[previous_rows >= 0]] = np.flatnonzero(previous_rows >= 0)
    return _RowMatches(previous_rows, current_rows)


def _carry_block(
    entry: CacheEntry,
    rule: ProbeRule,
    roles: Roles,
    block: VectorBlock,
    id_files: IdFiles,
    previous_states: list[BlockState],
    previous_keys: list[StoredFile],
    matches: _RowMatches,
    target_matches: _RowMatches,
    top_k: int,
) -> _CarriedBlock:
    """Assign `block`, with the previous probes and keys of its unchanged rows."""
    previous_rows = matches.previous_rows[block.start : block.stop]
    is_new, assignments = previous_rows < 0, [state.assignment for state in previous_states]
    probes = take_rows(entry.directory, assignments, "probes", previous_rows.clip(0))
    probes[is_new] = compute_probes(entry.directory, rule, roles, block, block.rows[is_new])
    assigned = assign_block(entry, rule, roles, block, id_files, probes)
    was_member = ~is_new & (
        take_rows(entry.directory, assignments, "label", previous_rows.clip(0)) != NO_CLUSTER
    )
    is_dirty, neighbors = (assigned.read_labels() != NO_CLUSTER) & ~was_member, KnownNeighbors()
    if roles.is_source:
        keys = allocate_keys(len(is_new), rule.key_count)
        keys[~is_new] = remap_ranks(
            take_rows(entry.directory, previous_keys, "keys", previous_rows[~is_new]),
            target_matches.current_rows,
        )
        counts = (keys != NO_NEIGHBOR).sum(axis=1)
        # Below a row's last key, unchanged targets may be missing, so a new one there would be misplaced.
        min_keys = np.where(counts < top_k, NO_NEIGHBOR, keys[np.arange(len(keys)), counts - 1])
        is_dirty |= (counts < top_k) & (probes[:, 0] != NO_CLUSTER)
        neighbors = KnownNeighbors(write_columns(entry, keys=keys, min_key=min_keys))
    return _CarriedBlock(assigned, neighbors, np.flatnonzero(is_dirty))
