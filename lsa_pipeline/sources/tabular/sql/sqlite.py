"""The SQLite driver. ADBC's is not used, because it fails on a column whose values have several types."""

import os
import sqlite3
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa

from lsa_pipeline.errors import InputError, StoreError
from lsa_pipeline.sources.tabular.sql.base import format_subquery

_BATCH_ROWS = 2048
_LOCK_TIMEOUT_SECONDS = 60
_ARROW_TYPES = {
    frozenset({"integer"}): pa.int64(),
    frozenset({"real"}): pa.float64(),
    frozenset({"blob"}): pa.binary(),
    frozenset({"integer", "real"}): pa.float64(),  # a NUMERIC column stores 2.0 as an integer
    frozenset({"large"}): pa.int64(),
    frozenset({"integer", "large"}): pa.int64(),
}
# A `large` integer is one that a float64 may not represent.
_TYPE_OF = "iif(typeof({0}) = 'integer' AND {0} NOT BETWEEN -9e15 AND 9e15, 'large', typeof({0}))"


class _Transaction:
    snapshot = "sqlite"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("PRAGMA query_only = ON")
        connection.execute("BEGIN")

    def list_tables(self) -> list[tuple[str, ...]]:
        query = "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        return sorted(self._connection.execute(query))

    def list_columns(self, query: str) -> list[str]:
        return [
            column[0]
            for column in self._connection.execute(f"SELECT * FROM {format_subquery(query, 0)}").description
        ]

    def read_rows(
        self, query: str, indices: Sequence[int], row_limit: int | None
    ) -> Generator[pa.RecordBatch]:
        aliases = ", ".join(f"c{index}" for index in range(len(self.list_columns(query))))
        prefix = f"WITH lsa_source({aliases}) AS {format_subquery(query, row_limit)} SELECT"
        # A value has a type, but a column has none, so a first pass collects the types in each column.
        aggregates = ", ".join(f"group_concat(DISTINCT {_TYPE_OF.format(f'c{index}')})" for index in indices)
        type_lists = self._connection.execute(f"{prefix} {aggregates} FROM lsa_source").fetchone()
        types = [
            _ARROW_TYPES.get(frozenset((names or "").split(",")) - {"null"}, pa.string())
            for names in type_lists
        ]
        schema = pa.schema(
            [(f"c{index}", data_type) for index, data_type in zip(indices, types, strict=True)]
        )
        columns = ", ".join(
            f"CAST({field.name} AS TEXT)" if field.type == pa.string() else field.name for field in schema
        )
        cursor = self._connection.execute(f"{prefix} {columns} FROM lsa_source")
        yield pa.RecordBatch.from_pylist([], schema)
        while rows := cursor.fetchmany(_BATCH_ROWS):
            yield pa.record_batch(list(zip(*rows, strict=True)), schema=schema)


@contextmanager
def begin_transaction(path: str) -> Iterator[_Transaction]:
    """Open the file read-only. Raises StoreError if it stays locked, and InputError for any other failure."""
    if not os.path.isfile(path):
        raise InputError(f"The SQLite database {path} does not exist.")
    try:
        url = f"{Path(path).as_uri()}?mode=ro"
        with closing(
            sqlite3.connect(url, timeout=_LOCK_TIMEOUT_SECONDS, uri=True, autocommit=True)
        ) as connection:
            yield _Transaction(connection)
    except sqlite3.Error as error:
        is_locked = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
        # The message of a decoding error goes on to quote the value.
        reason = str(error).partition(" with text '")[0]
        raise (StoreError if is_locked else InputError)(f"Cannot read {path}: {reason}.") from None
