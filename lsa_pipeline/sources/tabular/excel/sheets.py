"""Parsing a workbook into sheets of string columns, with calamine."""

import datetime
import io
import math
import struct
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    CellErrorType,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.limits import UnreadableFileError, check_count
from lsa_pipeline.sources.office_archive import (
    ARCHIVE_ERRORS,
    COMPOUND_FILE_SIGNATURE,
    OfficeArchive,
    check_not_encrypted,
)
from lsa_pipeline.sources.tabular.excel import ods_packing, xls_packing, xlsx_packing
from lsa_pipeline.sources.tabular.excel.number_formats import format_general, format_number, format_text
from lsa_pipeline.sources.tabular.excel.presentation import (
    HIDDEN_MARKER,
    MISSING_RESULT,
    STRUCK_MARKER,
    CellFormat,
    SheetPresentation,
)
from lsa_pipeline.sources.tabular.excel.sheet_packing import PACKED_WIDTH, CellCoordinates, PackedWorkbook
from lsa_pipeline.sources.tabular.number_parsing import disambiguate_decimal
from lsa_pipeline.sources.tabular.text_columns import is_empty
from lsa_pipeline.utils.arrow import arrow_to_numpy, numpy_to_arrow, to_string_array, to_string_scalar

# Maps rows and columns of a spreadsheet to indices in a list of cells. An index outside the list is no cell.
type _Locator = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Sheet:
    name: str
    is_hidden: bool
    row_numbers: np.ndarray  # as the spreadsheet shows them; a sparse sheet omits its empty rows
    first_column: int = 0  # the position of `columns[0]` in the spreadsheet
    columns: list[pa.Array] = field(default_factory=list)  # of the displayed strings
    errors: dict[tuple[int, int], str] = field(default_factory=dict)  # such as #N/A, by row and column index
    # By index, the stored values of the columns that have fractions or formats; see `disambiguate_decimal`.
    number_columns: dict[int, pa.Array] = field(default_factory=dict)
    merged_ranges: np.ndarray = field(
        default_factory=lambda: np.zeros((0, 4), np.int64)
    )  # see `merged_cells`
    is_row_hidden: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    is_column_hidden: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    omitted: Counter[str] = field(default_factory=Counter)  # the comments and drawings, by reason

    def get_distinct_columns(self) -> list[pa.Array]:
        """Return each array once. The empty columns of a sparse sheet are the same object."""
        return list({id(column): column for column in self.columns}.values())


class _FormattedCell(NamedTuple):
    text: str
    value: float  # the stored number


class Workbook(NamedTuple):
    sheets: list[Sheet]
    nbytes: int


def parse_workbook(data: bytes) -> Workbook:
    """Parse all worksheets. Raises UnreadableFileError if `data` is damaged, encrypted or over a limit."""
    sheets, empty_count = [], 0
    try:
        packed = _pack_sparse_sheets(data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(packed.data))
        for index, metadata in enumerate(workbook.sheets_metadata):
            if metadata.typ != SheetTypeEnum.WorkSheet:
                continue
            cells = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            is_hidden, presentation = (
                metadata.visible != SheetVisibleEnum.Visible,
                packed.presentations.get(index, SheetPresentation()),
            )
            if (coordinates := packed.coordinates.get(index)) is None:
                rows = cells.to_python(preserve_errors=True)
                sheet = _create_sheet(metadata.name, is_hidden, cells.start or (0, 0), rows, presentation)
            else:
                rows = cells.to_python(skip_empty_area=False, preserve_errors=True)
                values = [*chain.from_iterable(row + [""] * (PACKED_WIDTH - len(row)) for row in rows), ""]
                del cells, rows
                _apply_formats(values, presentation, _create_packed_locator(coordinates))
                sheet, empty_count = _unpack_sheet(metadata.name, is_hidden, values, coordinates, empty_count)
            sheets.append(_add_layout(sheet, presentation))
    except (CalamineError, *ARCHIVE_ERRORS, struct.error, etree.XMLSyntaxError) as error:
        raise UnreadableFileError(
            f"is damaged or is not a workbook ({error})" if data else "is empty"
        ) from error
    return Workbook(sheets, sum(column.nbytes for sheet in sheets for column in sheet.get_distinct_columns()))


def _pack_sparse_sheets(data: bytes) -> PackedWorkbook:
    check_not_encrypted(data)
    if data.startswith(COMPOUND_FILE_SIGNATURE):
        return xls_packing.pack_workbook(data)
    archive = OfficeArchive(data)
    return (ods_packing if ods_packing.is_open_document(archive) else xlsx_packing).pack_workbook(archive)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return format_general(cell)
    if isinstance(cell, _FormattedCell):
        return cell.text
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, CellError):
        return MISSING_RESULT if cell.type == CellErrorType.GettingData else cell.value
    return str(cell)


def _format_stored_value(cell: Any) -> str:
    value = cell.value if type(cell) is _FormattedCell else cell
    if type(value) is not float:
        return _format_cell(value)
    text = format_general(value)
    return disambiguate_decimal(text) if text[-4:-3] == "." else text  # only three decimals are ambiguous


def _apply_format(cell: Any, cell_format: CellFormat) -> Any:
    if cell_format.is_struck:
        return STRUCK_MARKER
    if type(cell) in (int, float) and math.isfinite(cell):
        text = cell_format.text or format_number(float(cell), cell_format.number_format)
        return _FormattedCell(text or (HIDDEN_MARKER if cell else ""), cell)
    if type(cell) is str and cell != MISSING_RESULT:
        return format_text(cell, cell_format.number_format) or HIDDEN_MARKER
    return cell


def _apply_formats(cells: list[Any], presentation: SheetPresentation, locate: _Locator) -> None:
    """Replace each formatted value in `cells`."""
    formats, positions = presentation.formatted_cells.keys(), presentation.formatted_cells.values()
    indices = iter(locate(*np.frombuffer(b"".join(positions), np.int64).reshape(-1, 2).T).tolist())
    for cell_format, format_positions in zip(formats, positions, strict=True):
        for index in islice(indices, len(format_positions) // 2):
            if 0 <= index < len(cells) and cells[index] != "" and type(cells[index]) is not CellError:
                cells[index] = _apply_format(cells[index], cell_format)


def _create_packed_locator(coordinates: CellCoordinates) -> _Locator:
    def locate(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if not len(rows) or not coordinates.rows:
            return np.full(len(rows), -1)
        keys, requested_keys = np.asarray(coordinates.rows) << 16 | coordinates.columns, rows << 16 | columns
        order = np.argsort(keys, kind="stable")
        indices = order[np.searchsorted(keys[order], requested_keys, side="right") - 1]
        return np.where(keys[indices] == requested_keys, indices, -1)

    return locate


def _append_column(sheet: Sheet, cells: Sequence[Any]) -> None:
    column_index, types = len(sheet.columns), set(map(type, cells))
    if CellError in types:
        sheet.errors.update(
            {(row, column_index): cell.value for row, cell in enumerate(cells) if type(cell) is CellError}
        )
    texts = [cell if type(cell) is str else _format_cell(cell) for cell in cells]
    sheet.columns.append(pc.utf8_trim_whitespace(to_string_array(texts)))
    is_missing = arrow_to_numpy(pc.equal(sheet.columns[-1], to_string_scalar(MISSING_RESULT)))
    sheet.errors.update({(row, column_index): MISSING_RESULT for row in np.flatnonzero(is_missing).tolist()})
    if _FormattedCell in types or (float in types and "." in "".join(texts)):
        sheet.number_columns[column_index] = to_string_array(list(map(_format_stored_value, cells)))


def _create_sheet(
    name: str,
    is_hidden: bool,
    start: tuple[int, int],
    rows: Sequence[Sequence[Any]],
    presentation: SheetPresentation,
) -> Sheet:
    """Return the sheet that has `rows`, from the row and column `start` on."""
    sheet = Sheet(name, is_hidden, start[0] + 1 + np.arange(len(rows)), start[1])
    # Unlike zip(*rows), this allocates no iterator for each row, which would trigger garbage collection.
    cells, column_count = list(chain.from_iterable(rows)), len(rows[0]) if rows else 0

    def locate(row_positions: np.ndarray, column_positions: np.ndarray) -> np.ndarray:
        column_indices = column_positions - start[1]
        is_inside = (column_indices >= 0) & (column_indices < column_count)
        return np.where(is_inside, (row_positions - start[0]) * column_count + column_indices, -1)

    _apply_formats(cells, presentation, locate)
    for column_index in range(column_count):
        _append_column(sheet, cells[column_index::column_count])
    return sheet


def _find_index_ranges(positions: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Convert inclusive `ranges` of shape (n, 2) to inclusive ranges of indices in the sorted `positions`."""
    return np.column_stack(
        [np.searchsorted(positions, ranges[:, 0]), np.searchsorted(positions, ranges[:, 1], side="right") - 1]
    )


def _compute_range_mask(positions: np.ndarray, ranges: array[int]) -> np.ndarray:
    firsts, lasts = _find_index_ranges(positions, np.reshape(ranges, (-1, 2))).T
    size = len(positions) + 1
    return np.cumsum(np.bincount(firsts, minlength=size) - np.bincount(lasts + 1, minlength=size))[:-1] > 0


def _add_layout(sheet: Sheet, presentation: SheetPresentation) -> Sheet:
    """Return `sheet` with the merged ranges, hidden rows and columns, and omissions of `presentation`."""
    rows, columns = sheet.row_numbers - 1, sheet.first_column + np.arange(len(sheet.columns))
    ranges = np.unique(np.reshape(presentation.merged_ranges, (-1, 4)), axis=0)
    # The other ranges have no value.
    ranges = ranges[np.isin(ranges[:, 0], rows) & np.isin(ranges[:, 2], columns)]
    ranges = np.hstack([_find_index_ranges(rows, ranges[:, :2]), _find_index_ranges(columns, ranges[:, 2:])])
    sizes = ranges[:, 1::2] - ranges[:, ::2] + 1
    if (sizes < 1).any() or sizes.prod(axis=1).sum() > 2 * len(rows) * len(columns):
        raise ValueError(f"the merged ranges of sheet {sheet.name!r} overlap or are invalid")
    return replace(
        sheet,
        merged_ranges=ranges,
        is_row_hidden=_compute_range_mask(rows, presentation.hidden_rows),
        is_column_hidden=_compute_range_mask(columns, presentation.hidden_columns),
        omitted=presentation.omitted,
    )


def _unpack_sheet(
    name: str, is_hidden: bool, values: list[Any], coordinates: CellCoordinates, prior_empty_count: int
) -> tuple[Sheet, int]:
    """Return the sheet that has `values` at `coordinates`, and the running count of empty cells."""
    packed = Sheet(name, is_hidden, np.arange(0))
    _append_column(packed, values)
    texts, numbers = packed.columns[0], packed.number_columns.get(0)
    indices = np.flatnonzero(~is_empty(texts))
    rows, columns = np.asarray(coordinates.rows)[indices], np.asarray(coordinates.columns)[indices]
    row_numbers, row_indices = np.unique(rows + 1, return_inverse=True)
    sheet = Sheet(name, is_hidden, row_numbers)
    if not len(indices):
        return sheet, prior_empty_count
    sheet = replace(sheet, first_column=int(columns.min()))
    columns -= sheet.first_column
    order = np.argsort(columns, kind="stable")
    column_indices, starts = np.unique(columns[order], return_index=True)
    empty_count = prior_empty_count + len(row_numbers) * len(column_indices) - len(indices)
    description = "empty cells in the rows and columns that contain a value"
    check_count(description, empty_count, limits.MAX_WORKBOOK_EMPTY_CELLS, f"sheet {name}")
    # The last packed cell is empty. All empty columns share one array.
    empty_indices = np.full(len(row_numbers), len(values) - 1)
    sheet.columns.extend([texts.take(numpy_to_arrow(empty_indices))] * (int(column_indices[-1]) + 1))
    for column_index, members in zip(column_indices.tolist(), np.split(order, starts[1:]), strict=True):
        source_indices, member_indices = empty_indices.copy(), numpy_to_arrow(indices[members])
        source_indices[row_indices[members]] = indices[members]
        sheet.columns[column_index] = texts.take(numpy_to_arrow(source_indices))
        if numbers is not None and not numbers.take(member_indices).equals(texts.take(member_indices)):
            sheet.number_columns[column_index] = numbers.take(numpy_to_arrow(source_indices))
    for (index, _), error in packed.errors.items():
        if error.strip():
            member = np.searchsorted(indices, index)
            sheet.errors[int(row_indices[member]), int(columns[member])] = error
    return sheet, empty_count
