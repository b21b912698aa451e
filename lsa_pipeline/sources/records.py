"""The results of reading a shard."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from lsa_pipeline.errors import InputError

# The origin of each row, for error messages. These columns are never published.
FILE_COLUMN = "_file"  # string, or dictionary of strings: the file's path
ROW_COLUMN = "_row"  # int64: the row, line or passage number, from 1

_MAX_REJECTS_SHOWN = 20


@dataclass(frozen=True)
class Reject:
    """A file or row that cannot be used.

    Attributes:
        file: The file's path.
        location: Such as "row 12" or "page 3"; empty for a whole file.
        reason: What is wrong.
    """

    file: str
    location: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}{', ' if self.location else ''}{self.location}: {self.reason}"


class RejectsError(InputError):
    """Rows or files cannot be used.

    Attributes:
        rejects: All of them. The message lists the first 20.
    """

    def __init__(self, rejects: Sequence[Reject]) -> None:
        super().__init__(rejects)
        self.rejects = rejects

    def __str__(self) -> str:
        return "\n".join(map(str, self.rejects[:_MAX_REJECTS_SHOWN]))


@dataclass(frozen=True)
class Links:
    """Rows that link composed objects to their parts.

    Attributes:
        kind: The kind of the composed objects.
        part_kind: The kind of the parts.
        table: The columns `id` and `part_id` (string), `weight` (float64, finite and non-negative), the
            kept columns, FILE_COLUMN and ROW_COLUMN.
    """

    kind: str
    part_kind: str
    table: pa.Table


@dataclass(frozen=True)
class ShardRecords:
    """The content of a shard.

    Attributes:
        objects: The columns `id` and `text` (string), the kept columns, FILE_COLUMN and ROW_COLUMN. `text`
            is null only in a source that has only attributes. None for a source of parts without text.
        links: One entry for the source's `parts`, or for each kind in its `group_by`.
        read_count: The number of accepted, dropped and rejected records together.
        dropped: The number of dropped records by reason, such as "empty text".
        rejects: The malformed rows and unreadable files.
        omitted: The number of pieces of content that were not read, by reason, such as "hidden text". They
            are not records, so `read_count` excludes them.
    """

    objects: pa.Table | None
    links: list[Links]
    read_count: int
    dropped: dict[str, int] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)
    omitted: dict[str, int] = field(default_factory=dict)


def format_row_location(table: pa.Table, index: int) -> str:
    """Format the origin of a row as the prefix of an error message.

    Args:
        table: A table with FILE_COLUMN and ROW_COLUMN, such as a result of `read_columns`.
        index: The row's index in `table`.

    Returns:
        Text such as "tasks.csv, row 12".
    """
    return f"{table[FILE_COLUMN][index]}, row {table[ROW_COLUMN][index]}"
