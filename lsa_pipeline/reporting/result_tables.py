"""The tabular form of a result, shared by the command line's files and the web pages' downloads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from lsa_pipeline.utils.results import convert_rows

if TYPE_CHECKING:
    from lsa_pipeline.space import Evidence


class ResultTable(NamedTuple):
    """Column names, and rows with one cell for each column."""

    header: list[str]
    rows: Sequence[Sequence[object]]

    def select_columns(self, names: Sequence[str]) -> ResultTable:
        """Return a table with only the columns in `names`, in that order."""
        indices = [self.header.index(name) for name in names]
        return ResultTable(list(names), [[row[index] for index in indices] for row in self.rows])

    def to_arrow(self) -> pa.Table:
        """Return the rows as an Arrow table. A kept column whose name is taken gets the prefix `columns_`."""
        names = [
            f"columns_{name}" if name in self.header[:index] else name
            for index, name in enumerate(self.header)
        ]
        return convert_rows(self.rows, **dict.fromkeys(names, Any))


def tabulate_attributes(results: Iterable[object], *names: str) -> ResultTable:
    """Return a table with one row for each result and one column for each attribute in `names`."""
    return ResultTable(list(names), [[getattr(result, name) for name in names] for result in results])


def tabulate_hits(hits: Iterable[Evidence]) -> ResultTable:
    """Return one row for each search hit."""
    return tabulate_attributes(hits, "score", "kind", "id", "matched", "related", "snippet", "source")
