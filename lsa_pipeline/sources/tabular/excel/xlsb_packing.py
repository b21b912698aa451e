"""The binary parts of an XLSB workbook, as specified in [MS-XLSB]. See `sheet_packing`."""

import struct
from collections.abc import Iterator

import numpy as np

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.limits import check_count
from lsa_pipeline.sources.tabular.excel.presentation import CellFormat, SheetPresentation, resolve_styles
from lsa_pipeline.sources.tabular.excel.sheet_packing import CellCoordinates, WorkbookBudget

_ROW, _SHARED_STRING_CELL, _SHARED_STRING, _SHEET, _STRING_TABLE = 0, 7, 19, 156, 159
_BEGIN_SHEET_DATA, _END_SHEET_DATA = 145, 146
_FONT, _NUMBER_FORMAT, _STYLE, _COLUMNS, _MERGED_RANGE, _BEGIN_CELL_STYLES = 43, 44, 47, 60, 176, 617
_BEGIN_COMMENT = 635
_VALUE_CELLS = frozenset([*range(2, 12), 62])
_read_uint32 = struct.Struct("<I").unpack_from


def _iter_records(data: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Yield the type, start offset, payload offset and end offset of each record."""
    end, length = 0, len(data)
    while end < length:
        start, record_type, offset = end, data[end], end + 1
        if record_type > 127:
            record_type, offset = record_type & 127 | data[offset] << 7, offset + 1
        size, shift = data[offset] & 127, 0
        while data[offset] > 127 and shift < 21:
            offset, shift = offset + 1, shift + 7
            size |= (data[offset] & 127) << shift
        end = offset + 1 + size
        if end > length:
            raise ValueError(f"the record at offset {start} is truncated")
        yield record_type, start, offset + 1, end


def list_sheet_ids(data: bytes) -> list[str]:
    """Return the relationship id of each sheet in the workbook part."""
    offsets = [payload + 12 for record_type, _, payload, _ in _iter_records(data) if record_type == _SHEET]
    lengths = [_read_uint32(data, offset - 4)[0] for offset in offsets]
    return [
        data[offset : offset + 2 * length].decode("utf-16-le")
        for offset, length in zip(offsets, lengths, strict=True)
        if length != 0xFFFFFFFF
    ]


def count_comments(data: bytes) -> int:
    return sum(record_type == _BEGIN_COMMENT for record_type, *_ in _iter_records(data))


def measure_strings(data: bytes, stored_bytes: int) -> np.ndarray:
    """Return the length in characters of each shared string."""
    sizes, limit = [], limits.MAX_WORKBOOK_CELLS.compute_limit(stored_bytes)
    for record_type, _, payload, end in _iter_records(data):
        if record_type == _STRING_TABLE:
            check_count("shared strings", _read_uint32(data, payload + 4)[0], limit)
        elif record_type == _SHARED_STRING:
            sizes.append((end - payload) // 2)
    return np.array(sizes, np.int64)


def parse_styles(data: bytes) -> dict[int, CellFormat]:
    styles: list[tuple[int, int]] = []
    number_formats, struck_fonts = {}, []
    for record_type, _, payload, end in _iter_records(data):
        if record_type == _FONT:
            struck_fonts.append(bool(data[payload + 2] & 8))
        elif record_type == _NUMBER_FORMAT:
            format_id = int.from_bytes(data[payload : payload + 2], "little")
            number_formats[format_id] = data[payload + 6 : end].decode("utf-16-le")
        elif record_type == _BEGIN_CELL_STYLES:  # the preceding records were named styles
            styles.clear()
        elif record_type == _STYLE:
            format_id, font_index = struct.unpack_from("<2xHH", data, payload)
            styles.append((font_index, format_id))
            check_count("styles", len(styles), limits.MAX_WORKBOOK_METADATA_NODES)
    return resolve_styles(styles, number_formats, struck_fonts)


def pack_sheet(
    data: bytes, string_sizes: np.ndarray, formats: dict[int, CellFormat], budget: WorkbookBudget
) -> tuple[bytes, SheetPresentation, CellCoordinates | None]:
    """Return the packed sheet and its cells' coordinates, or `data` and no coordinates if it is dense."""
    string_indices, row, max_row, max_column, cell_count = [], 0, 0, 0, 0
    presentation = SheetPresentation()
    for record_type, _, payload, _ in _iter_records(data):
        if record_type in _VALUE_CELLS:
            cell_count += 1
            if (column := _read_uint32(data, payload)[0]) > max_column:
                max_column = column
            if formats and (cell_format := formats.get(_read_uint32(data, payload + 4)[0] & 0xFFFFFF)):
                presentation.formatted_cells[cell_format].extend((row, column))
            if record_type == _SHARED_STRING_CELL:
                string_indices.append(_read_uint32(data, payload + 8)[0])
        elif record_type == _ROW:
            row = _read_uint32(data, payload)[0]
            max_row = max(max_row, row)
            if data[payload + 11] & 0x10:  # fDyZero
                presentation.hidden_rows.extend((row, row))
        elif record_type == _COLUMNS:
            first, last, width, flags = struct.unpack_from("<III4xB", data, payload)
            if flags & 1 or not width:
                presentation.hidden_columns.extend((first, last))
        elif record_type == _MERGED_RANGE:
            presentation.merged_ranges.extend(struct.unpack_from("<4I", data, payload))
    budget.add_usage(cell_count, int(string_sizes[np.array(string_indices, np.int64)].sum()))
    if not budget.is_sparse(cell_count, max_row + 1, max_column + 1):
        return data, presentation, None
    output, coordinates, in_sheet_data = bytearray(), CellCoordinates(), False
    for record_type, start, payload, end in _iter_records(data):
        in_sheet_data &= record_type != _END_SHEET_DATA
        if not in_sheet_data:
            output += data[start:end]
            in_sheet_data = record_type == _BEGIN_SHEET_DATA
        elif record_type == _ROW:
            row = _read_uint32(data, payload)[0]
        elif record_type in _VALUE_CELLS:
            packed_row, packed_column = coordinates.add_cell(row, _read_uint32(data, payload)[0])
            if not packed_column:
                output += struct.pack("<BBI13x", _ROW, 17, packed_row)
            output += data[start:payload] + struct.pack("<I", packed_column) + data[payload + 4 : end]
    return bytes(output), presentation, coordinates
