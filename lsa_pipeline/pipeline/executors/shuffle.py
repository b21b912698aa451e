"""A shuffle through storage: rows from many tasks are regrouped into partitions.

A map task writes one file, with a segment for each partition, and a reduce task reads its segment of every
file. There is thus one task for each input and one for each partition, no worker holds more than its current
task's rows, and a lost worker loses no data. One round has at most `MAX_FAN_OUT` outputs. More partitions
take more rounds, as in a radix sort, so that the number of segments is linear in the input as well.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from lsa_pipeline.cache.artifacts import read_table
from lsa_pipeline.cache.temporary_files import TemporaryFiles
from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.pipeline.string_hashing import hash_strings
from lsa_pipeline.utils.arrow import arrow_to_numpy, deserialize_ipc, measure_ipc, numpy_to_arrow, write_ipc

MAX_PARTITION_ROWS = 1_000_000
MAX_FAN_OUT = 256
MAX_BATCH_BYTES = 64_000_000  # the input of one task that `Partition.split_batches` plans
_SEGMENT_ALIGNMENT = 64
_PARTITION_COLUMN = "\0partition"  # present between rounds; NUL avoids a clash with a user's column

type RoutedTable = tuple[pa.Table, np.ndarray]  # a table, and the partition index of each of its rows
type _Segment = tuple[str, int, int]  # a file's name, and the start and stop of an Arrow IPC file within it


class Partition(Struct, frozen=True):
    """The location of one partition's rows. Pass it to a task, which calls `read_tables`."""

    directory: Directory
    segments: list[_Segment]

    def read_tables(self) -> list[pa.Table]:
        """Read the rows, in their original order. Adjacent tables with equal schemas are concatenated.

        Raises:
            StoreError: A file is missing.
        """
        try:
            buffers = self.directory.read_ranges(self.segments)
        except FileNotFoundError as error:
            raise StoreError(f"A shuffle file in {self.directory.url} is missing: {error}") from None
        runs = groupby(map(deserialize_ipc, buffers), lambda table: (table.schema, table.schema.metadata))
        return [pa.concat_tables(tables) for _, tables in runs]

    def split_batches(self) -> list[Partition]:
        """Split the segments into consecutive batches of about `MAX_BATCH_BYTES`, for a skewed partition."""
        batches: list[Partition] = []
        batch_bytes = 0
        for name, start, stop in self.segments:
            if not batches or batch_bytes + stop - start > MAX_BATCH_BYTES:
                batches.append(Partition(self.directory, []))
                batch_bytes = 0
            batches[-1].segments.append((name, start, stop))
            batch_bytes += stop - start
        return batches


class Shuffler(TemporaryFiles):
    """A context manager that runs shuffles on `executor`. Their partitions can be read until it exits."""

    def __init__(self, executor: Executor, cache_directory: Directory) -> None:
        super().__init__(cache_directory)
        self._executor = executor

    def partition_rows[*Ts](
        self, route_rows: Callable[[*Ts], RoutedTable], calls: Iterable[tuple[*Ts]], partition_count: int
    ) -> list[Partition]:
        """Run `route_rows(*arguments)` on the workers for each tuple in `calls`, and regroup the rows.

        Args:
            route_rows: Returns a table, and an index below `partition_count` for each row. It must be
                deterministic. The tables of different calls may have different schemas.
            calls: The argument tuples, as for `Executor.submit_tasks`.
            partition_count: The number of partitions to return. A partition without rows has no segments.
        """
        stride = 1  # the number of final partitions in one output of the current round
        while stride * MAX_FAN_OUT < partition_count:
            stride *= MAX_FAN_OUT
        outputs = self._run_round(_route_table, [(route_rows, *arguments) for arguments in calls], stride)
        while stride > 1:
            stride //= MAX_FAN_OUT
            batches = [(batch,) for output in outputs.values() for batch in output.split_batches()]
            outputs = self._run_round(_route_batch, batches, stride)
        return [outputs.get(index, Partition(self.directory, [])) for index in range(partition_count)]

    def partition_by_key(
        self, files: Sequence[StoredFile], key: str, partition_count: int
    ) -> list[Partition]:
        """Partition the cached Arrow tables in `files` by the hash of their string column `key`."""
        if partition_count == 1:
            return [Partition(self.directory, [(file.path, 0, file.size) for file in files])]
        calls = [(self.directory, file, key, partition_count) for file in files]
        return self.partition_rows(_route_file, calls, partition_count)

    def _run_round(
        self, route_tables: Callable[..., list[RoutedTable]], calls: Sequence[tuple[object, ...]], stride: int
    ) -> dict[int, Partition]:
        """Run a map task for each of `calls`. Return the non-empty outputs by `partition index // stride`."""
        names = self.allocate_names(len(calls))
        write_calls: list[Any] = [
            (self.directory, name, stride, route_tables, *arguments)
            for name, arguments in zip(names, calls, strict=True)
        ]
        layouts = self._executor.run_tasks(_write_segments, write_calls)
        segments: dict[int, list[_Segment]] = defaultdict(list)
        for name, layout in zip(names, layouts, strict=True):
            for output, start, stop in layout.tolist():
                segments[output].append((name, start, stop))
        return {output: Partition(self.directory, segments[output]) for output in sorted(segments)}


def compute_partition_count(row_count: int, max_rows: int | None = None) -> int:
    """Compute how many partitions of `max_rows` (by default `MAX_PARTITION_ROWS`) hold `row_count` rows."""
    return max(1, -(-row_count // (max_rows or MAX_PARTITION_ROWS)))


def route_by_key(table: pa.Table, key: str, partition_count: int) -> RoutedTable:
    """Assign each row to a partition by the hash of the string column `key`."""
    return table, hash_strings(table[key]) % np.uint64(partition_count)


def group_rows(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each distinct non-negative integer in `labels`, ascending, with the indices where it occurs."""
    # NumPy's stable sort is a radix sort for integers of up to 16 bits.
    order = np.argsort(labels.astype(np.min_scalar_type(labels.max(initial=0))), kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []:
        yield int(labels[rows[0]]), rows


def _route_file(directory: Directory, file: StoredFile, key: str, partition_count: int) -> RoutedTable:
    return route_by_key(read_table(directory, file), key, partition_count)


def _route_table[*Ts](route_rows: Callable[[*Ts], RoutedTable], *arguments: *Ts) -> list[RoutedTable]:
    return [route_rows(*arguments)]


def _route_batch(batch: Partition) -> list[RoutedTable]:
    return [
        (table.drop_columns([_PARTITION_COLUMN]), arrow_to_numpy(table[_PARTITION_COLUMN]))
        for table in batch.read_tables()
    ]


def _write_segments(
    directory: Directory,
    name: str,
    stride: int,
    route_tables: Callable[..., list[RoutedTable]],
    *arguments: object,
) -> np.ndarray:
    """Write the routed rows to the file `name`. Return the output, start and stop of each segment."""
    segments: list[pa.Table] = []
    layout, offset = [], 0
    for table, partitions in route_tables(*arguments):
        if stride > 1:
            table = table.append_column(_PARTITION_COLUMN, numpy_to_arrow(partitions.astype(np.int32)))
        table = table.combine_chunks()  # `take` would concatenate the chunks for each output
        for output, rows in group_rows(partitions // stride):
            is_range = rows[-1] - rows[0] == len(rows) - 1
            segments.append(table.slice(rows[0], len(rows)) if is_range else table.take(numpy_to_arrow(rows)))
            size = measure_ipc(segments[-1])
            layout.append((output, offset, offset + size))
            offset += size + -size % _SEGMENT_ALIGNMENT
    data = np.zeros(offset, np.uint8)
    for segment, (_, start, stop) in zip(segments, layout, strict=True):
        write_ipc(segment, pa.FixedSizeBufferWriter(pa.py_buffer(data[start:stop])))
    if layout:
        directory.write(name, pa.py_buffer(data))
    return np.array(layout, np.int64)
