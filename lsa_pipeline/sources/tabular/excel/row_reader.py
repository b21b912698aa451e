"""Reading a range of a sheet's rows as the sheet shows them."""

from collections import Counter
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.sources.records import Reject
from lsa_pipeline.sources.shards import RecordSpan, RowBatch, TableLayout
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.tabular.excel.merged_cells import (
    LEFT,
    RIGHT,
    TOP,
    find_covering_ranges,
    get_range_values,
    select_ranges,
)
from lsa_pipeline.sources.tabular.excel.presentation import (
    HIDDEN_MARKER,
    MARKER_PATTERN,
    MISSING_RESULT,
    STRUCK_MARKER,
)
from lsa_pipeline.sources.tabular.excel.sheets import Sheet
from lsa_pipeline.sources.tabular.text_columns import is_empty
from lsa_pipeline.utils.arrow import arrow_to_numpy, numpy_to_arrow, to_string_scalar

_REASON_BY_MARKER = {STRUCK_MARKER: "struck-out text", HIDDEN_MARKER: "hidden text"}
_MISSING_RESULT_REASON = (
    "a formula that has no stored result. Open the workbook in a spreadsheet application, and save it"
)


class _Column(NamedTuple):
    texts: pa.Array
    errors: dict[int, str]  # by index in `texts`
    is_continued: np.ndarray  # the mask of the cells whose merged range also covers the visible row above


def compute_nonblank_mask(sheet: Sheet, start: int, stop: int | None) -> np.ndarray:
    return ~np.logical_and.reduce([is_empty(column[start:stop]) for column in sheet.get_distinct_columns()])


def _read_column(
    sheet: Sheet, columns: list[pa.Array], index: int, row_indices: np.ndarray, previous_index: int
) -> _Column:
    """Read `columns[index]`, where a range that also covers the column `previous_index` is empty."""
    start = int(row_indices[0]) if len(row_indices) else 0
    texts = columns[index][start : start + len(row_indices)]
    is_covered, ranges = find_covering_ranges(select_ranges(sheet.merged_ranges, index), row_indices)
    origins = np.column_stack([row_indices, np.full(len(row_indices), index)])
    is_continued = np.zeros(len(row_indices), bool)
    if len(ranges):
        is_repeated = numpy_to_arrow(ranges[:, LEFT] <= previous_index)
        values = pc.if_else(is_repeated, to_string_scalar(""), get_range_values(ranges, columns))
        texts = pc.replace_with_mask(texts, numpy_to_arrow(is_covered), values)
        origins[is_covered] = ranges[:, [TOP, LEFT]]
        visible_counts = np.cumsum(np.append(0, ~sheet.is_row_hidden))
        is_continued[is_covered] = visible_counts[row_indices[is_covered]] > visible_counts[ranges[:, TOP]]
    candidates = np.flatnonzero(arrow_to_numpy(pc.starts_with(texts, "#"))).tolist() if sheet.errors else []
    errors = {row: error for row in candidates if (error := sheet.errors.get(tuple(origins[row])))}
    return _Column(texts, errors, is_continued)


def _read_columns(
    sheet: Sheet, source: Source, layout: TableLayout, row_indices: np.ndarray
) -> dict[str, _Column]:
    stored_columns = [sheet.number_columns.get(index, column) for index, column in enumerate(sheet.columns)]
    # Text that is merged across several text columns is read once.
    text_indices = {layout.columns[name] for name in source.text_columns if name not in layout.number_columns}
    return {
        name: _read_column(
            sheet,
            stored_columns if name in layout.number_columns else sheet.columns,
            index,
            row_indices,
            max((other for other in text_indices if other < index and index in text_indices), default=-1),
        )
        for name, index in layout.columns.items()
    }


def _compute_banner_mask(sheet: Sheet, layout: TableLayout, row_indices: np.ndarray) -> np.ndarray:
    """Return the mask of the rows that are one cell across the whole table, such as a section's title."""
    first_index, *other_indices = [index for index, name in enumerate(layout.header) if name]
    ranges = select_ranges(sheet.merged_ranges, first_index)
    last_index = other_indices[-1] if other_indices else len(sheet.columns)
    return find_covering_ranges(ranges[ranges[:, RIGHT] >= last_index], row_indices)[0]


def _compute_struck_mask(columns: dict[str, _Column], names: list[str]) -> np.ndarray:
    """Return the mask of the rows in which the columns `names` have struck-out text and nothing else."""
    texts = [columns[name].texts for name in names if name in columns]
    is_struck = [arrow_to_numpy(pc.equal(column, to_string_scalar(STRUCK_MARKER))) for column in texts]
    is_void = [mask | is_empty(column) for mask, column in zip(is_struck, texts, strict=True)]
    return np.logical_or.reduce(is_struck) & np.logical_and.reduce(is_void) if texts else np.array(False)


def read_rows(sheet: Sheet, path: str, source: Source, span: RecordSpan, layout: TableLayout) -> RowBatch:
    """Read the rows of `span`, and count those that are not records. Manifests store the drop reasons."""
    is_valid = compute_nonblank_mask(sheet, span.start, span.stop)
    row_indices = span.start + np.arange(len(is_valid))
    row_numbers = sheet.row_numbers[row_indices]
    # Dropped rows are numbered too, so that hiding a row does not change the ids of later rows.
    record_numbers = span.first_record_number - 1 + np.cumsum(is_valid)
    columns = _read_columns(sheet, source, layout, row_indices)
    key_columns = [
        list(layout.id_columns),
        list(source.part_id),
        [] if source.parts else list(source.text_columns),
    ]
    masks_by_reason = {
        "hidden row": sheet.is_row_hidden[row_indices],
        "row merged across the table": _compute_banner_mask(sheet, layout, row_indices),
        "row merged with the row above": np.logical_or.reduce(
            [column.is_continued for column in columns.values()]
        )
        & np.logical_and.reduce(
            [column.is_continued | is_empty(column.texts) for column in columns.values()]
        ),
        "struck-out row": reduce(
            np.logical_or, (_compute_struck_mask(columns, names) for names in key_columns)
        ),
    }
    dropped = Counter[str]()
    for reason, mask in masks_by_reason.items():
        dropped[reason] = int(np.count_nonzero(mask & is_valid))
        is_valid &= ~mask

    # An error value in a column that is only kept is published as the sheet shows it.
    checked_names = {
        *layout.id_columns,
        *source.text_columns,
        *source.part_id,
        *layout.option_columns,
        *source.group_by.values(),
    }
    rejects = []
    for name, column in columns.items():
        for index, error in column.errors.items():
            if is_valid[index] and (name in checked_names or error == MISSING_RESULT):
                is_valid[index] = False
                reason = (
                    f"column {name!r} contains {_MISSING_RESULT_REASON if error == MISSING_RESULT else error}"
                )
                rejects.append(Reject(path, f"row {row_numbers[index]}", reason))

    texts, omitted = {}, Counter[str]()
    for name, column in columns.items():
        texts[name] = column.texts.filter(numpy_to_arrow(is_valid))
        if pc.match_substring_regex(texts[name], MARKER_PATTERN).true_count:
            for marker, reason in _REASON_BY_MARKER.items():
                omitted[reason] += pc.match_substring(texts[name], marker).true_count
            texts[name] = pc.utf8_trim_whitespace(
                pc.replace_substring_regex(
                    texts[name], f"(^| )(?:{MARKER_PATTERN} ?)+|{MARKER_PATTERN}", r"\1"
                )
            )
    return RowBatch(
        texts,
        row_numbers[is_valid],
        record_numbers[is_valid],
        rejects,
        omitted=dict(+omitted),
        dropped=dict(+dropped),
    )
