"""Tables in memory: pandas, Polars, Arrow, and any other object that exports an Arrow stream."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from lsa_pipeline.errors import InputError
from lsa_pipeline.utils.results import convert_values


@runtime_checkable
class ArrowStream(Protocol):
    """An object that implements the Arrow PyCapsule interface for streams."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


@dataclass(frozen=True, eq=False)
class MemoryTable:
    """An Arrow table whose string form has no content, so that a message can name it like a path."""

    table: pa.Table = field(repr=False)

    def __str__(self) -> str:
        return "The table"


type TableInput = str | os.PathLike[str] | ArrowStream | MemoryTable


def resolve_table(path: TableInput) -> str | os.PathLike[str] | MemoryTable:
    """Return a path unchanged, and convert a table so that it can be read repeatedly and named in messages.

    Args:
        path: A path, or a pandas, Polars or Arrow table.

    Returns:
        A value that `read_columns` accepts.

    Raises:
        InputError: `path` is neither a path nor a table.
    """
    return path if isinstance(path, str | os.PathLike) else convert_table(path)


def convert_table(data: object) -> MemoryTable:
    """Convert `data`, without a copy where its library allows. Raises InputError if it is not a table."""
    if isinstance(data, MemoryTable):
        return data
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return MemoryTable(_convert_pandas_frame(data))
    message = f"Expected a pandas, Polars or Arrow table, found a value of type {type(data).__name__}."
    if not isinstance(data, ArrowStream):
        raise InputError(message)
    try:
        return MemoryTable(pa.RecordBatchReader.from_stream(data).read_all())
    except pa.ArrowException as error:  # a single column exports a stream too
        raise InputError(f"{message} {error}") from error


def _convert_pandas_frame(frame: Any) -> pa.Table:
    """Convert each column separately, since pandas allows mixed types. A named index becomes columns."""
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [*((name, frame.index.get_level_values(name)) for name in index_names), *frame.items()]
    return pa.table(
        [_convert_pandas_column(column) for _, column in columns], [str(name) for name, _ in columns]
    )


def _convert_pandas_column(column: Any) -> pa.Array:
    # Arrow would convert an integer among dates to a date.
    if sys.modules["pandas"].api.types.infer_dtype(column) != "mixed-integer":
        with suppress(pa.ArrowException, OverflowError):
            array = pa.array(column, from_pandas=True)
            value_type = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
            # Periods and intervals are stored as numbers that only pandas can interpret.
            if not getattr(value_type, "extension_name", "").startswith("pandas."):
                return array
    values = [None if is_missing else value for value, is_missing in zip(column, column.isna(), strict=True)]
    return convert_values(values, str)
