"""How a table's metadata or directory names map the columns and rows of a Parquet file to the table's."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

ICEBERG_METADATA_NAME = re.compile(
    r"(?:[\da-f-]{36}|v(?P<hadoop_number>\d+)|(?P<number>\d+)-.+)(?:\.gz)?\.metadata\.json(?:\.gz)?"
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class TableColumn(NamedTuple):
    """A column of a table's current schema. A file may predate the column, its name or its type."""

    name: str
    type: pa.DataType
    stored_names: tuple[str, ...]  # its names in the files; empty if no file has it
    field_id: int | None = None  # takes precedence in a file that has field ids


class TableFile(NamedTuple):
    """What the snapshot of a Delta or Iceberg table records about one of its data files."""

    columns: tuple[TableColumn, ...]
    constants: tuple[tuple[str, Any], ...]  # the partition values and defaults of the columns that it lacks
    deleted_rows: bytes  # a bitmap, which may be shorter than the file

    def get_live_mask(self, start: int, stop: int) -> np.ndarray:
        """Return which of the rows `start` to `stop` are not deleted."""
        bitmap = np.frombuffer(self.deleted_rows[start // 8 : -(-stop // 8)] or b"\0", np.uint8)
        return np.unpackbits(bitmap, count=stop - start + start % 8)[start % 8 :] == 0


class TableSnapshot(NamedTuple):
    """The live data files of a table."""

    id: str  # such as "delta:3"
    files: Mapping[str, TableFile]  # by path


class ResolvedColumn(NamedTuple):
    """A column as one file provides it."""

    name: str
    type: pa.DataType
    stored_name: str | None  # None if every row has the value `constant`
    constant: Any = None


def resolve_columns(table_file: TableFile, schema: pa.Schema) -> list[ResolvedColumn]:
    """Locate the table's columns in a data file that has `schema`."""
    field_ids = ((field.metadata or {}).get(b"PARQUET:field_id") for field in schema)
    names_by_id = {int(id): name for id, name in zip(field_ids, schema.names, strict=True) if id}
    constants, names_by_casefold = (
        dict(table_file.constants),
        {name.casefold(): name for name in schema.names},
    )

    def find_stored_name(column: TableColumn) -> str | None:
        if names_by_id and column.field_id is not None:
            return names_by_id.get(column.field_id)
        names = (
            name if name in schema.names else names_by_casefold.get(name.casefold())
            for name in column.stored_names
        )
        return next(filter(None, names), None)

    return [
        ResolvedColumn(column.name, column.type, find_stored_name(column), constants.get(column.name))
        for column in table_file.columns
    ]


def parse_partition_values(path: str) -> dict[str, str | None]:
    """Return the values of the Hive-style `NAME=VALUE` directories directly above the file `path`.

    They stay strings, since a directory name does not tell the code 007 from the number 7.
    """
    values: dict[str, str | None] = {}
    for segment in reversed(path.split("/")[:-1]):
        name, _, value = segment.partition("=")
        if not name or name == segment:
            break
        values.setdefault(unquote(name), None if value == _HIVE_NULL else unquote(value))
    return dict(reversed(values.items()))
