"""The interface of a SQL driver."""

import re
from collections.abc import Generator, Sequence
from typing import Protocol

import pyarrow as pa

# A quoted string or name is matched first, so that a `--` in it is not taken for a comment.
_TERMINATOR = re.compile(
    r"""('[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/)|;(?=(?:[\s;]|--[^\n]*+|/\*(?>.*?\*/))*+\Z)""", re.DOTALL
)


class ReadTransaction(Protocol):
    """A read-only transaction, in which all queries see the same snapshot.

    Attributes:
        snapshot: The database's identifier of that snapshot.
    """

    snapshot: str

    def list_tables(self) -> list[tuple[str, ...]]:
        """Return the qualified name of each table that the user can read, without those of the system."""

    def list_columns(self, query: str) -> list[str]:
        """Return the names of the columns of `query`."""

    def read_rows(
        self, query: str, indices: Sequence[int], row_limit: int | None
    ) -> Generator[pa.RecordBatch]:
        """Yield one batch or more, all with the same schema, of the columns `indices` of `query`."""


def format_subquery(query: str, row_limit: int | None = None) -> str:
    """Return `query` in parentheses, without its final semicolon, and with at most `row_limit` rows."""
    subquery = f"(\n{_TERMINATOR.sub(lambda match: match[1] or '', query)}\n)"
    return subquery if row_limit is None else f"(SELECT * FROM {subquery} AS limited LIMIT {row_limit})"
