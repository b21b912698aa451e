"""A database session. Values reach the server only as parameters or COPY data, and names only quoted."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from lsa_pipeline.utils.arrow import arrow_to_numpy

if TYPE_CHECKING:
    from adbc_driver_manager.dbapi import Connection

MAX_IDENTIFIER_BYTES = 63  # PostgreSQL silently truncates a longer name


def quote_identifier(*names: str) -> str:
    """Return the SQL for a name, or for a qualified name such as a schema's table."""
    return ".".join('"{}"'.format(name.replace('"', '""')) for name in names)


class Session:
    """Runs statements on a connection in autocommit mode."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def execute(self, statement: str, *parameters: object) -> int:
        """Run `statement`, whose parameters are $1, $2 and so on. Return the number of affected rows."""
        with self._connection.cursor() as cursor:
            if parameters:
                cursor.executemany(statement, [parameters])
                return cursor.rowcount
            cursor.adbc_statement.set_sql_query(statement)
            return cursor.adbc_statement.execute_update()

    def fetch_rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(query, parameters or None)
            return cursor.fetchall()

    def fetch_integers(self, query: str) -> np.ndarray:
        """Return the only column of `query`, which has the type bigint and no nulls."""
        with self._connection.cursor() as cursor:
            cursor.execute(query)
            return arrow_to_numpy(cursor.fetch_arrow_table().column(0))

    def append_rows(self, temporary_table: str, rows: pa.Table) -> None:
        """Append `rows` to a temporary table with COPY."""
        if len(rows):
            with self._connection.cursor() as cursor:
                cursor.adbc_ingest(temporary_table, rows, "append", temporary=True)

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Commit if the block succeeds. After an error, closing the connection rolls back."""
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        yield
        self.execute("COMMIT")
