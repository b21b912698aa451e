"""Exact neighbor tables: the schedule of the partition pairs that `linalg.top_k.all_pairs` joins."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec import Struct

from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.config import NeighborTableConfig
from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.linalg.top_k import all_pairs
from lsa_pipeline.linalg.top_k.neighbor_keys import NO_NEIGHBOR, allocate_keys, unpack_ranks, unpack_scores
from lsa_pipeline.linalg.top_k.tile_join import VectorPartition
from lsa_pipeline.pipeline.executors.base import Executor, Future, as_argument, as_arguments
from lsa_pipeline.pipeline.progress import Progress
from lsa_pipeline.pipeline.stages.neighbors.table_files import (
    PartitionFiles,
    compute_key_count,
    write_published_table,
)
from lsa_pipeline.pipeline.stages.neighbors.vector_partitions import (
    IdIndex,
    VectorFiles,
    load_partition,
    split_rows,
)
from lsa_pipeline.utils.arrow import numpy_to_arrow


class NeighborTable(Struct, frozen=True):
    """The cached result for one table."""

    partitions: list[PartitionFiles]
    target_signatures: StoredFile  # column signature, ordered by id rank


@dataclass(frozen=True)
class NeighborSearchInput:
    """The settings of a table, and the vectors of its source and target kinds."""

    table: NeighborTableConfig
    sources: VectorFiles
    targets: VectorFiles
    source_index: Future[IdIndex]
    target_index: Future[IdIndex]

    @property
    def is_self_join(self) -> bool:
        return self.table.source == self.table.target

    @property
    def key_count(self) -> int:
        return compute_key_count(self.table.top)

    def load_sources(
        self, executor: Executor, row_sets: Sequence[slice | np.ndarray]
    ) -> list[Future[VectorPartition]]:
        """Load one partition of source vectors for each of `row_sets`."""
        return executor.submit_tasks(
            load_partition, [(self.sources, as_argument(self.source_index), rows) for rows in row_sets]
        )


def compute_exact_table(
    entry: CacheEntry, executor: Executor, search: NeighborSearchInput, progress: Progress
) -> NeighborTable:
    """Compare all pairs, and write the table to `entry`. A self-join scores each pair only once."""
    row_ranges = split_rows(
        search.sources.row_count, executor.thread_count * (2 if search.is_self_join else 1)
    )
    partitions = search.load_sources(executor, row_ranges)
    if not search.is_self_join:
        keys = search_all_targets(executor, search, partitions, progress)
        return write_table(entry, executor, search, row_ranges, keys)

    progress.add_tasks(len(partitions) * (len(partitions) + 1) // 2)
    keys = executor.submit_tasks(
        all_pairs.find_top_k_within,
        [(as_argument(partition), search.key_count) for partition in partitions],
        progress=progress,
    )
    for pairs in _schedule_round_robin(len(partitions)):
        calls = [
            (
                as_argument(partitions[i]),
                as_argument(keys[i]),
                as_argument(partitions[j]),
                as_argument(keys[j]),
                True,
            )
            for i, j in pairs
        ]
        results = executor.submit_tasks(all_pairs.update_top_k_symmetric, calls, progress=progress)
        for (i, j), result in zip(pairs, as_arguments(results), strict=True):
            keys[i], keys[j] = (executor.submit_task(operator.itemgetter(side), result) for side in (0, 1))
    return write_table(entry, executor, search, row_ranges, keys)


def _schedule_round_robin(count: int) -> Iterator[list[tuple[int, int]]]:
    """Yield the rounds of a round-robin schedule (the circle method) for `count` partitions.

    Each pair occurs once, and no partition occurs twice in a round, so no arrays of keys need merging.
    """
    circle = list(range(count + count % 2))  # for an odd count, the index `count` is a placeholder
    for _ in range(len(circle) - 1):
        pairs = zip(circle[: len(circle) // 2], reversed(circle), strict=False)
        yield [pair for pair in pairs if count not in pair]
        circle.insert(1, circle.pop())


def search_all_targets(
    executor: Executor,
    search: NeighborSearchInput,
    partitions: list[Future[VectorPartition]],
    progress: Progress,
) -> list[Future[np.ndarray]]:
    """Compute the keys of each source partition's neighbors among all targets."""
    keys = executor.submit_tasks(
        _allocate_partition_keys, [(as_argument(partition), search.key_count) for partition in partitions]
    )
    return merge_targets(
        executor, search, partitions, keys, split_rows(search.targets.row_count, 1), progress
    )


def _allocate_partition_keys(partition: VectorPartition, key_count: int) -> np.ndarray:
    return allocate_keys(len(partition.ranks), key_count)


def merge_targets(
    executor: Executor,
    search: NeighborSearchInput,
    partitions: list[Future[VectorPartition]],
    keys: list[Future[np.ndarray]],
    target_row_sets: Sequence[slice | np.ndarray],
    progress: Progress,
) -> list[Future[np.ndarray]]:
    """Merge the targets in `target_row_sets`, one set at a time, into the `keys` of each source partition."""
    progress.add_tasks(len(partitions) * len(target_row_sets))
    for rows in target_row_sets if partitions else ():
        targets = executor.submit_task(load_partition, search.targets, as_argument(search.target_index), rows)
        calls = [
            (as_argument(partition), as_argument(partition_keys), as_argument(targets), search.is_self_join)
            for partition, partition_keys in zip(partitions, keys, strict=True)
        ]
        keys = executor.submit_tasks(all_pairs.update_source_top_k, calls, progress=progress)
    return keys


def write_table(
    entry: CacheEntry,
    executor: Executor,
    search: NeighborSearchInput,
    row_ranges: list[slice],
    keys: list[Future[np.ndarray]],
) -> NeighborTable:
    """Write the `keys` of the source rows in each of `row_ranges` to `entry`."""
    sources, targets = as_argument(search.source_index), as_argument(search.target_index)
    calls = [
        (entry, sources, targets, rows, as_argument(partition_keys), search.table.top)
        for rows, partition_keys in zip(row_ranges, keys, strict=True)
    ]
    return NeighborTable(
        executor.run_tasks(_write_partition, calls),
        executor.run_task(_write_signatures, entry, targets),
    )


def _write_partition(
    entry: CacheEntry, sources: IdIndex, targets: IdIndex, rows: slice, keys: np.ndarray, top_k: int
) -> PartitionFiles:
    row_offsets, columns = np.nonzero(keys[:, :top_k] != NO_NEIGHBOR)
    top_keys = keys[row_offsets, columns]
    target_rows = targets.rows_by_rank[unpack_ranks(top_keys)]
    return PartitionFiles(
        write_published_table(
            entry, sources.ids[rows], row_offsets, targets.ids, target_rows, columns, unpack_scores(top_keys)
        ),
        entry.write_table(pa.table({"signature": sources.signatures[rows], "keys": numpy_to_arrow(keys)})),
    )


def _write_signatures(entry: CacheEntry, targets: IdIndex) -> StoredFile:
    return entry.write_table(pa.table({"signature": targets.signatures[targets.rows_by_rank]}))
