"""Selecting a workbook's sheet, and reading its rows."""

import re
from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow.compute as pc

from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.sources import limits
from lsa_pipeline.sources.input_files import FileStatus
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.parse_cache import parse_file_cached
from lsa_pipeline.sources.shards import RecordSpan, RowBatch, TableLayout, partition_by_size
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.tabular.column_mapping import (
    OPTION_NAME,
    find_header,
    infer_value_formats,
    is_sample_required,
    list_required_columns,
    map_columns,
)
from lsa_pipeline.sources.tabular.excel.merged_cells import LEFT, find_header_end, resolve_header_rows
from lsa_pipeline.sources.tabular.excel.presentation import MARKER_PATTERN
from lsa_pipeline.sources.tabular.excel.row_reader import compute_nonblank_mask, read_rows
from lsa_pipeline.sources.tabular.excel.sheets import Sheet, parse_workbook
from lsa_pipeline.sources.tabular.text_columns import is_empty
from lsa_pipeline.text.normalization import normalize_name
from lsa_pipeline.utils.arrow import arrow_to_numpy


def _read_sheets(file: FileStatus) -> list[Sheet]:
    return parse_file_cached(file, "workbook", parse_workbook).sheets


def _get_first_rows(sheet: Sheet) -> list[list[str]]:
    values_by_id = {
        id(column): [
            re.sub(MARKER_PATTERN, "", text).strip()
            for text in column[: 2 * limits.MAX_HEADER_ROWS].to_pylist()
        ]
        for column in sheet.get_distinct_columns()
    }
    rows = zip(*(values_by_id[id(column)] for column in sheet.columns), strict=True)
    return resolve_header_rows(list(map(list, rows)), sheet.merged_ranges)


def _find_header(source: Source, sheet: Sheet) -> tuple[list[str], int, int]:
    """Like `find_header`, for a header of any height. A hidden column has a name only if `source` uses it."""
    rows = _get_first_rows(sheet)
    header, first_data_index, match_count = find_header(source, rows)
    if source.columns or not rows:
        return header, first_data_index, match_count
    # A cell that is merged downward in another column may be a note beside the data.
    required_names = set(map(normalize_name, list_required_columns(source)))
    required_indices = [index for index, name in enumerate(header) if normalize_name(name) in required_names]
    ranges = sheet.merged_ranges[np.isin(sheet.merged_ranges[:, LEFT], required_indices)]
    last_index = min(find_header_end(ranges, first_data_index - 1), len(rows) - 1)
    header = [lower_name or name for name, lower_name in zip(header, rows[last_index], strict=True)]
    requested_names = set(map(normalize_name, (*source.named_columns, *source.ignore)))
    for index in np.flatnonzero(sheet.is_column_hidden).tolist():
        name = normalize_name(header[index])
        if name not in requested_names and not (source.answer and OPTION_NAME.fullmatch(name)):
            header[index] = ""
    return header, last_index + 1, match_count


def _select_sheet(source: Source, sheets: list[Sheet]) -> Sheet:
    """Return the sheet that `source` names, or else the visible sheet with the most required columns."""
    if source.sheet:
        for sheet in sheets:
            if normalize_name(sheet.name) == normalize_name(source.sheet):
                return sheet
        raise InputError(
            f"no sheet {source.sheet!r}. {suggest_name(source.sheet, [sheet.name for sheet in sheets])}"
        )
    candidates = [sheet for sheet in sheets if sheet.columns and not sheet.is_hidden]
    if not candidates:
        hidden_names = [repr(sheet.name) for sheet in sheets if sheet.columns]
        advice = f"has only hidden sheets ({', '.join(hidden_names)}). Choose one with `sheet`"
        raise UnreadableFileError(advice if hidden_names else "is empty")
    match_counts = [_find_header(source, sheet)[2] for sheet in candidates]
    full_matches = [
        sheet
        for sheet, count in zip(candidates, match_counts, strict=True)
        if count == len(list_required_columns(source)) and len(sheet.columns) >= len(source.columns)
    ]
    if len(full_matches) > 1:
        names = ", ".join(repr(sheet.name) for sheet in full_matches)
        raise InputError(
            f"the sheets {names} all have these columns. Choose one with `sheet`, in a source each."
        )
    return full_matches[0] if full_matches else candidates[match_counts.index(max(match_counts))]


def split_file(file: FileStatus, source: Source, shard_bytes: int) -> list[RecordSpan]:
    sheet = _select_sheet(source, _read_sheets(file))
    header, first_data_index, _ = _find_header(source, sheet)
    if len(header) > len(sheet.columns):
        raise InputError(f"`columns` names {len(header)} columns, but the sheet has {len(sheet.columns)}.")
    layout = replace(map_columns(source, header), sheet=sheet.name)
    if is_sample_required(source):
        sample_span = RecordSpan("", 0, first_data_index, first_data_index + limits.SAMPLE_ROW_COUNT)
        sample = read_rows(sheet, file.path, source, sample_span, replace(layout, number_columns=()))
        layout = infer_value_formats(source, layout, sample.columns)
    sizes = np.zeros(len(sheet.row_numbers[first_data_index:]), np.int64)
    for index in layout.columns.values():
        sizes += arrow_to_numpy(pc.binary_length(sheet.columns[index][first_data_index:]))
    record_numbers = np.append(1, 1 + np.cumsum(compute_nonblank_mask(sheet, first_data_index, None)))
    return [
        RecordSpan(
            f"{file.fingerprint} {stop - start}",
            int(sizes[start:stop].sum()),
            start=first_data_index + start,
            stop=first_data_index + stop,
            first_row_number=int(sheet.row_numbers[0]) + first_data_index + start,
            first_record_number=int(record_numbers[start]),
            layout=layout,
        )
        for start, stop in partition_by_size(sizes, shard_bytes)
    ]


def read_span(file: FileStatus, source: Source, span: RecordSpan, layout: TableLayout) -> RowBatch:
    sheets = _read_sheets(file)
    sheet = next(sheet for sheet in sheets if sheet.name == layout.sheet)
    batch = read_rows(sheet, file.path, source, span, layout)
    if span.start != _find_header(source, sheet)[1]:
        return batch
    unread_columns = set(np.flatnonzero(sheet.is_column_hidden).tolist()) - set(layout.columns.values())
    omitted = {
        "hidden sheet": sum(other.is_hidden and other is not sheet for other in sheets if other.columns),
        "hidden column": sum(not is_empty(sheet.columns[index]).all() for index in unread_columns),
    }
    return replace(batch, omitted=dict(Counter(batch.omitted) + Counter(omitted) + sheet.omitted))


def read_first_rows(file: FileStatus) -> list[list[str]]:
    """Return the visible cells in the first rows of the longest visible sheet, for inferring settings."""
    sheets = [sheet for sheet in _read_sheets(file) if sheet.columns and not sheet.is_hidden]
    if not sheets:
        return []
    sheet = max(sheets, key=lambda sheet: len(sheet.row_numbers))
    rows = compress(_get_first_rows(sheet), ~sheet.is_row_hidden)
    return [list(compress(row, ~sheet.is_column_hidden)) for row in rows]
