"""The units of reading, and the partitioning of rows and files into them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from lsa_pipeline.filesystem import Directory
from lsa_pipeline.sources.formats import DOCUMENT_READERS
from lsa_pipeline.sources.input_files import FileStatus
from lsa_pipeline.sources.records import Reject
from lsa_pipeline.sources.spec import Source


@dataclass(frozen=True)
class TableLayout:
    """What planning inferred from the first rows of a table, so that all its shards are read consistently."""

    # The index in the file of each column to read, by the source's spelling of its name.
    columns: dict[str, int] = field(default_factory=dict)
    header: tuple[str, ...] = ()
    id_columns: tuple[str, ...] = ()
    option_columns: tuple[str, ...] = ()
    part_columns: tuple[str, ...] = ()  # of a wide table
    number_columns: tuple[str, ...] = ()  # those that are parsed as numbers, such as weights
    answer_forms: tuple[str, ...] = ()
    decimal_marks: str | None = None
    kept_types: tuple[pa.DataType, ...] | None = None  # None if all are strings
    delimiter: str = ""
    is_quoted: bool = False
    has_initial_space: bool = False  # a space follows each delimiter
    keep_empty: bool = False  # a line of "" is a row: pandas writes it for an empty cell of the only column
    sheet: str = ""

    def is_point_decimal(self, column: pa.Array) -> bool:
        """Whether 2.000 in `column` means two. In a file delimited by semicolons it may mean 2,000."""
        if column.type != pa.string():
            return True
        return self.decimal_marks == "." or (self.decimal_marks is None and self.delimiter != ";")


class SpooledChunk(NamedTuple):
    """Rows of a query or of a table in memory, as an Arrow file: `name` in `directory`, or else `data`."""

    label: str  # follows the source's path in messages, if the chunk's rows are numbered from 1
    directory: Directory | None = None
    name: str = ""
    data: pa.Buffer | None = None


class RecordSpan(NamedTuple):
    """A range of consecutive records in one file."""

    digest: str  # of its content
    text_bytes: int
    start: int = 0  # a byte offset or a row index, depending on the format
    stop: int | None = None
    first_row_number: int = 1  # as a spreadsheet shows it, counting title rows and blank rows
    first_record_number: int = 1  # counting records only
    layout: TableLayout | None = None  # None for a document or an unreadable file
    error: tuple[str, str] | None = None  # the reason and location, if the file is unreadable
    chunk: SpooledChunk | None = None


class FileSplit(NamedTuple):
    """The part of one file that a shard reads.

    Attributes:
        file: The file's path, size and fingerprint.
        format: The name of its format, such as "csv".
        name: The value of `$file`.
        directory_name: The value of `$folder`.
        span: The range of its records.
    """

    file: FileStatus
    format: str
    name: str
    directory_name: str
    span: RecordSpan

    @property
    def is_document(self) -> bool:
        """Whether the file is a document, as opposed to a table."""
        return self.format in DOCUMENT_READERS


@dataclass(frozen=True)
class Shard:
    """A unit of work for `read_shard`: a part of a large file, or several small files. It can be pickled.

    Attributes:
        source: The settings with which the files are read.
        source_index: The index of `source` among the planned sources.
        text_bytes: The estimated size of its text.
        fingerprint: A hash of everything that determines its records.
        splits: The parts of files that it reads.
        kept_schema: The schema of the kept columns, which is equal in all shards of `source`.
    """

    source: Source
    source_index: int
    text_bytes: int
    fingerprint: str
    splits: tuple[FileSplit, ...] = field(repr=False)
    kept_schema: pa.Schema = field(repr=False)


@dataclass(frozen=True)
class RowBatch:
    """The rows that a reader returns for one span."""

    columns: dict[str, pa.Array]  # by the keys of `TableLayout.columns`
    row_numbers: np.ndarray  # as a spreadsheet shows them
    record_numbers: np.ndarray  # counting records only
    rejects: list[Reject] = field(default_factory=list)
    omitted: dict[str, int] = field(default_factory=dict)  # as in ShardRecords
    dropped: dict[str, int] = field(default_factory=dict)  # the records that the reader left out, by reason


def compute_partition_size(total_size: int, max_size: int) -> int:
    """Return the size of near-equal partitions. It is quantized, so a few added rows move no boundary."""
    step = max(1, max_size // 16)
    partition_count = max(1, -(-total_size // max_size))
    return max(1, -(-total_size // (partition_count * step))) * step


def partition_by_size(sizes: np.ndarray, max_size: int) -> list[tuple[int, int]]:
    """Return the start and stop of near-equal ranges of `sizes` that each sum to about `max_size` at most."""
    total_size = int(sizes.sum())
    if total_size <= max_size:
        return [(0, len(sizes))]
    midpoints = np.cumsum(sizes) - sizes / 2
    boundaries = np.flatnonzero(np.diff(midpoints // compute_partition_size(total_size, max_size))) + 1
    return list(pairwise([0, *boundaries.tolist(), len(sizes)]))


def split_items(
    file: FileStatus, sizes: np.ndarray, layout: TableLayout, shard_bytes: int
) -> list[RecordSpan]:
    """Split a file that is parsed whole into spans of its items, given their `sizes`."""
    return [
        RecordSpan(
            f"{file.fingerprint} {stop}",
            int(sizes[start:stop].sum()),
            start,
            stop,
            start + 1,
            start + 1,
            layout,
        )
        for start, stop in partition_by_size(sizes, shard_bytes)
    ]


def batch_small_files(splits: Sequence[FileSplit], max_bytes: int) -> list[Sequence[FileSplit]]:
    """Group consecutive files into batches of at most `max_bytes`.

    Hashes of the file names select the boundaries, so that adding a file changes few batches.
    """
    offsets = np.cumsum([0, *(split.span.text_bytes for split in splits)])
    hashes = np.array([xxh3_64_intdigest(split.name.encode()) for split in splits], np.uint64)

    def split_range(start: int, stop: int) -> list[Sequence[FileSplit]]:
        size = offsets[stop] - offsets[start]
        if size <= max_bytes or stop - start == 1:
            return [splits[start:stop]]
        window = np.searchsorted(offsets, [offsets[start] + size * 0.35, offsets[start] + size * 0.65])
        low, high = np.clip(window, start + 1, stop - 1)
        boundary = int(low + hashes[low : high + 1].argmin())
        return split_range(start, boundary) + split_range(boundary, stop)

    return split_range(0, len(splits)) if splits else []
