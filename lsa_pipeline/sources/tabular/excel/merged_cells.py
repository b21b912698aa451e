"""Merged ranges: a range is one cell, whose value is stored at its top left and applies to all of it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.utils.arrow import numpy_to_arrow

# The columns of an array of ranges, which has shape (range_count, 4) and is sorted by TOP. Ends are included.
TOP, BOTTOM, LEFT, RIGHT = range(4)


def select_ranges(ranges: np.ndarray, column_index: int) -> np.ndarray:
    return ranges[(ranges[:, LEFT] <= column_index) & (column_index <= ranges[:, RIGHT])]


def find_covering_ranges(ranges: np.ndarray, row_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of the covered `row_indices`, and the range of each. `ranges` share no row."""
    if not len(ranges):
        return np.zeros(len(row_indices), bool), ranges
    indices = np.searchsorted(ranges[:, TOP], row_indices, side="right") - 1
    is_covered = (indices >= 0) & (row_indices <= ranges[indices, BOTTOM])
    return is_covered, ranges[indices[is_covered]]


def get_range_values(ranges: np.ndarray, columns: Sequence[pa.Array]) -> pa.Array:
    """Return the value of each of one or more `ranges`."""
    order = np.argsort(ranges[:, LEFT], kind="stable")
    column_indices, starts = np.unique(ranges[order, LEFT], return_index=True)
    values = [
        columns[index].take(numpy_to_arrow(row_indices))
        for index, row_indices in zip(column_indices, np.split(ranges[order, TOP], starts[1:]), strict=True)
    ]
    return pc.take(pa.concat_arrays(values), numpy_to_arrow(np.argsort(order)))


def resolve_header_rows(rows: list[list[str]], ranges: np.ndarray) -> list[list[str]]:
    """Return each of a sheet's first `rows` as the column names that it would give as the last header row.

    A cell that is merged downward names its column in each row. Under a cell that is merged across, a
    repeated name gets that cell's text as a prefix, and an empty cell takes the name above it.
    """
    parents: list[dict[int, str]] = [{} for _ in rows]
    for top, bottom, left, right in ranges[ranges[:, TOP] < len(rows)].tolist():
        value = rows[top][left]
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = [value] + [""] * (right - left)
        if value and right > left and bottom + 1 < len(rows):
            parents[bottom + 1] |= dict.fromkeys(range(left, right + 1), value)
    for index, (row, parent_names) in enumerate(zip(rows, parents, strict=True)):
        name_counts = Counter(row)
        if sum(bool(row[column]) for column in parent_names) < 2:
            continue
        for column, name in enumerate(row):
            if column not in parent_names:
                row[column] = name or rows[index - 1][column]
            elif name and name_counts[name] > 1:
                row[column] = f"{parent_names[column]} {name}"
    return rows


def find_header_end(ranges: np.ndarray, row_index: int) -> int:
    """Return the index of the last row of the header that includes the row `row_index`."""
    return int(ranges[ranges[:, TOP] <= row_index, BOTTOM].max(initial=row_index))
