"""Incremental update of an exact neighbor table, when most vectors are unchanged.

After its changed and removed targets are deleted, a row's previous list is exactly its top neighbors among
the unchanged targets, down to the last remaining key. Only a new target above that key can enter the list.
A row with fewer than `top` remaining keys is *stale*, and is searched against all targets.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lsa_pipeline.cache.artifacts import read_table
from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.linalg.top_k.neighbor_keys import NO_NEIGHBOR, remap_ranks
from lsa_pipeline.pipeline.executors.base import Executor, as_argument, as_arguments
from lsa_pipeline.pipeline.progress import Progress
from lsa_pipeline.pipeline.stages.neighbors.exact import (
    NeighborSearchInput,
    NeighborTable,
    compute_exact_table,
    merge_targets,
    search_all_targets,
    write_table,
)
from lsa_pipeline.pipeline.stages.neighbors.vector_partitions import IdIndex, split_rows
from lsa_pipeline.utils.arrays import find_indices
from lsa_pipeline.utils.arrow import arrow_to_numpy


class _UpdatePlan(NamedTuple):
    retained_keys: np.ndarray  # shape (source_count, key_count); each row is padded with its last key
    stale_source_rows: np.ndarray
    new_target_rows: np.ndarray


def update_exact_table(
    entry: CacheEntry,
    executor: Executor,
    search: NeighborSearchInput,
    previous: NeighborTable,
    progress: Progress,
) -> NeighborTable:
    """Compute the result of `compute_exact_table` from `previous`, or call it if that is cheaper."""
    id_indexes = as_argument(search.source_index), as_argument(search.target_index)
    plan = as_argument(
        executor.submit_task(_plan_update, entry.directory, previous, *id_indexes, search.table.top)
    )
    stale_rows, new_rows = executor.run_task(_get_changed_rows, plan)
    pair_fraction = len(stale_rows) / search.sources.row_count + len(new_rows) / search.targets.row_count
    if pair_fraction > (0.5 if search.is_self_join else 1):
        return compute_exact_table(entry, executor, search, progress)

    row_ranges = split_rows(search.sources.row_count, executor.thread_count)
    keys = executor.submit_tasks(_get_retained_keys, [(plan, rows) for rows in row_ranges])
    if len(new_rows):
        new_row_sets = [new_rows[rows] for rows in split_rows(len(new_rows), 1)]
        keys = merge_targets(
            executor, search, search.load_sources(executor, row_ranges), keys, new_row_sets, progress
        )
    stale_row_sets = [stale_rows[rows] for rows in split_rows(len(stale_rows), executor.thread_count)]
    recomputed_keys = search_all_targets(
        executor, search, search.load_sources(executor, stale_row_sets), progress
    )
    calls = [
        (as_argument(partition_keys), rows, stale_rows, as_arguments(recomputed_keys))
        for partition_keys, rows in zip(keys, row_ranges, strict=True)
    ]
    return write_table(entry, executor, search, row_ranges, executor.submit_tasks(_replace_stale_rows, calls))


def _plan_update(
    directory: Directory, previous: NeighborTable, sources: IdIndex, targets: IdIndex, top_k: int
) -> _UpdatePlan:
    previous_signatures = read_table(directory, previous.target_signatures)["signature"]
    # Both arrays are indexed by a target's previous rank, and hold -1 if it was changed or removed.
    target_rows = find_indices(previous_signatures, pa.array(targets.signatures))
    current_ranks = np.where(target_rows < 0, -1, targets.ranks[target_rows])
    is_new_target = targets.ranks >= 0
    is_new_target[target_rows[target_rows >= 0]] = False

    tables = [read_table(directory, partition.keys) for partition in previous.partitions]
    key_count = tables[0]["keys"].type.list_size
    retained_keys = np.full((len(sources.ranks), key_count), NO_NEIGHBOR)
    retained_counts = np.zeros(len(sources.ranks), np.int64)
    source_rows = find_indices(pa.concat_tables(tables)["signature"], pa.array(sources.signatures))
    table_starts = np.cumsum([len(table) for table in tables[:-1]])
    for table, rows in zip(tables, np.split(source_rows, table_starts), strict=True):
        keys = remap_ranks(arrow_to_numpy(table["keys"])[rows >= 0], current_ranks)
        counts = retained_counts[rows[rows >= 0]] = (keys != NO_NEIGHBOR).sum(axis=1)
        retained_keys[rows[rows >= 0]] = np.take_along_axis(
            keys, np.minimum(np.arange(key_count), counts[:, None] - 1), axis=1
        )
    is_stale = (retained_counts < top_k) & (sources.ranks >= 0)
    return _UpdatePlan(retained_keys, np.flatnonzero(is_stale), np.flatnonzero(is_new_target))


def _get_changed_rows(plan: _UpdatePlan) -> tuple[np.ndarray, np.ndarray]:
    return plan.stale_source_rows, plan.new_target_rows


def _get_retained_keys(plan: _UpdatePlan, rows: slice) -> np.ndarray:
    return plan.retained_keys[rows]


def _replace_stale_rows(
    keys: np.ndarray, rows: slice, stale_rows: np.ndarray, recomputed_keys: list[np.ndarray]
) -> np.ndarray:
    """Remove the repeated padding from the `keys` of `rows`, and insert the keys of the stale rows."""
    result = keys.copy()
    result[:, 1:][keys[:, 1:] == keys[:, :-1]] = NO_NEIGHBOR
    is_in_range = (stale_rows >= rows.start) & (stale_rows < rows.stop)
    if is_in_range.any():
        result[stale_rows[is_in_range] - rows.start] = np.concatenate(recomputed_keys)[is_in_range]
    return result
