"""Limit checks and packing of sparse sheets for XLS, as specified in [MS-XLS]. See `sheet_packing`."""

import struct
from collections.abc import Iterator

import numpy as np

from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.tabular.excel.compound_file import locate_stream, split_blocks
from lsa_pipeline.sources.tabular.excel.presentation import (
    CHART,
    COMMENT,
    IMAGE,
    TEXT_BOX,
    CellFormat,
    SheetPresentation,
    resolve_styles,
)
from lsa_pipeline.sources.tabular.excel.sheet_packing import (
    PACKED_WIDTH,
    CellCoordinates,
    PackedWorkbook,
    WorkbookBudget,
)

_END, _PASSWORD, _CONTINUE, _SHEET, _STRING_TABLE, _DIMENSIONS = 0x0A, 0x2F, 0x3C, 0x85, 0xFC, 0x200
_FORMULA, _NUMBER_RUN, _SHARED_STRING_CELL = 0x06, 0xBD, 0xFD
_VALUE_CELLS = frozenset([_FORMULA, _NUMBER_RUN, 0xD6, _SHARED_STRING_CELL, 0x203, 0x204, 0x205, 0x27E])
_FONT, _STYLE, _NUMBER_FORMAT, _CALCULATION_ENGINE_ID = 0x31, 0xE0, 0x41E, 0x1C1
_COLUMNS, _MERGED_RANGES, _ROW = 0x7D, 0xE5, 0x208
_BEGIN, _OBJECT, _OBJECT_TEXT = 0x809, 0x5D, 0x1B6
_REASONS_BY_OBJECT_TYPE = {5: CHART, 8: IMAGE, 0x19: COMMENT}
_BIFF8 = b"\x00\x06"  # the version of Excel 97 and later
_EMPTY_RESULT, _MISSING_RESULT = b"\3\0\0\0\0\0\xff\xff", b"\2\0\x2b\0\0\0\xff\xff"
_UINT16_PAIR = struct.Struct("<HH")


def _iter_records(stream: bytearray, offset: int) -> Iterator[tuple[int, int, int]]:
    """Yield the type, payload offset and payload size of each record of the substream at `offset`."""
    read_header, last_offset = _UINT16_PAIR.unpack_from, len(stream) - 4
    start, is_in_chart = offset, False
    while offset <= last_offset:
        record_type, size = read_header(stream, offset)
        # An embedded chart is a nested substream, and the sheet's merged ranges follow it.
        if record_type == _END:
            if not is_in_chart:
                return
            is_in_chart = False
        elif record_type == _BEGIN:
            is_in_chart = offset > start
        yield record_type, offset + 4, size
        offset += 4 + size


def pack_workbook(data: bytes) -> PackedWorkbook:
    blocks = split_blocks(data)
    block_indices = locate_stream(blocks, ("workbook", "book"))
    stream = bytearray(blocks[block_indices].tobytes())
    sheet_offsets: list[int] = []
    string_records: list[bytearray] = []
    in_string_table = is_calculated = False
    for record_type, offset, size in _iter_records(stream, 0):
        in_string_table = record_type == _STRING_TABLE or (in_string_table and record_type == _CONTINUE)
        if in_string_table:
            string_records.append(stream[offset : offset + size])
        elif record_type == _SHEET:
            sheet_offsets += struct.unpack_from("<I", stream, offset)
        elif record_type == _CALCULATION_ENGINE_ID:
            is_calculated = True
        elif record_type == _PASSWORD:
            raise UnreadableFileError("is encrypted. Save a copy without a password")
    if len(set(sheet_offsets)) < len(sheet_offsets):
        raise ValueError("two sheets have the same offset")
    budget, string_sizes = WorkbookBudget(len(stream), len(sheet_offsets)), _measure_strings(string_records)
    formats, coordinates, presentations = _parse_styles(stream), {}, {}
    for index, offset in enumerate(sheet_offsets):
        is_sparse = _check_sheet(stream, offset, string_sizes, budget)
        presentations[index] = _read_presentation(stream, offset, formats, is_calculated)
        if is_sparse:
            coordinates[index] = _pack_sheet(stream, offset)
    blocks[block_indices] = np.frombuffer(stream, np.uint8).reshape(len(block_indices), -1)
    return PackedWorkbook(blocks.tobytes(), coordinates, presentations)


def _parse_styles(stream: bytearray) -> dict[int, CellFormat]:
    styles, number_formats, struck_fonts = [], {}, list[bool]()
    for record_type, offset, size in _iter_records(stream, 0):
        if record_type == _FONT:
            # The font index 4 is never used.
            struck_fonts += [bool(stream[offset + 2] & 8)] * (2 if len(struck_fonts) == 4 else 1)
        elif record_type == _STYLE:
            styles.append(_UINT16_PAIR.unpack_from(stream, offset))
        elif record_type == _NUMBER_FORMAT:
            is_biff8 = stream[4:6] == _BIFF8
            encoding = "utf-16-le" if is_biff8 and stream[offset + 4] & 1 else "latin-1"
            code = stream[offset + (5 if is_biff8 else 3) : offset + size].decode(encoding, "replace")
            number_formats[_UINT16_PAIR.unpack_from(stream, offset)[0]] = code
    return resolve_styles(styles, number_formats, struck_fonts)


def _read_presentation(
    stream: bytearray, start: int, formats: dict[int, CellFormat], is_calculated: bool
) -> SheetPresentation:
    """Also mark the missing results in `stream`: a library that cannot calculate stores empty strings."""
    presentation, object_reason = SheetPresentation(), None
    read_cell = struct.Struct("<3H").unpack_from
    for record_type, offset, size in _iter_records(stream, start):
        if record_type in _VALUE_CELLS:
            for index in range(size // 6 - 1 if record_type == _NUMBER_RUN else 1):
                row, column, _ = read_cell(stream, offset)
                if cell_format := formats.get(read_cell(stream, offset + 6 * index)[2]):
                    presentation.formatted_cells[cell_format].extend((row, column + index))
            if record_type == _FORMULA and not is_calculated and stream.startswith(_EMPTY_RESULT, offset + 6):
                stream[offset + 6 : offset + 14] = _MISSING_RESULT
        elif record_type == _ROW:
            row, flags = struct.unpack_from("<H10xB", stream, offset)
            if flags & 0x20:  # fDyZero
                presentation.hidden_rows.extend((row, row))
        elif record_type == _COLUMNS:
            first, last, width, flags = struct.unpack_from("<3H2xB", stream, offset)
            if flags & 1 or not width:
                presentation.hidden_columns.extend((first, last))
        elif record_type == _OBJECT and (object_reason := _REASONS_BY_OBJECT_TYPE.get(stream[offset + 4])):
            presentation.omitted[object_reason] += 1
        elif record_type == _OBJECT_TEXT and not object_reason:  # it follows its object
            presentation.omitted[TEXT_BOX] += any(stream[offset + 10 : offset + 12])  # the text's length
        elif record_type == _MERGED_RANGES:
            presentation.merged_ranges.extend(struct.unpack_from(f"<{size // 8 * 4}H", stream, offset + 2))
    return presentation


def _measure_strings(records: list[bytearray]) -> list[int]:
    """Return the length in characters of each shared string, which may continue in the next record."""
    data, sizes, offset = b"".join(records), [], 8
    record_ends = iter(np.cumsum(list(map(len, records))).tolist())
    record_end = 0
    while offset + 3 <= len(data):
        char_count, flags = struct.unpack_from("<HB", data, offset)
        sizes.append(char_count)
        offset, trailer_bytes = offset + 3, 0
        if flags & 8:
            trailer_bytes, offset = 4 * int.from_bytes(data[offset : offset + 2], "little"), offset + 2
        if flags & 4:
            trailer_bytes, offset = (
                trailer_bytes + int.from_bytes(data[offset : offset + 4], "little"),
                offset + 4,
            )
        while offset + (char_count << (flags & 1)) > record_end and record_end < len(data):
            if record_end >= offset:  # each continuation starts with its own flags
                char_count -= (record_end - offset) >> (flags & 1)
                flags, offset = data[record_end], record_end + 1
            record_end = next(record_ends)
        offset += (char_count << (flags & 1)) + trailer_bytes
    return sizes


def _check_sheet(stream: bytearray, start: int, string_sizes: list[int], budget: WorkbookBudget) -> bool:
    """Add the sheet to `budget`, clear its declared dimensions, and return whether it is sparse."""
    cell_count = max_row = max_column = text_bytes = 0
    read_cell = struct.Struct("<HH2xI").unpack_from
    for record_type, offset, size in _iter_records(stream, start):
        if record_type in _VALUE_CELLS:
            row, column, value = read_cell(stream, offset)
            cell_count += 1
            if record_type == _NUMBER_RUN:
                cell_count, column = cell_count + size // 6 - 2, column + size // 6 - 2
            elif record_type == _SHARED_STRING_CELL and value < len(string_sizes):
                text_bytes += string_sizes[value]
            if row > max_row:
                max_row = row
            if column > max_column:
                max_column = column
        elif record_type == _DIMENSIONS:  # calamine reserves memory for them
            stream[offset : offset + size] = bytes(size)
    budget.add_usage(cell_count, text_bytes)
    return budget.is_sparse(cell_count, max_row + 1, max_column + 1)


def _pack_sheet(stream: bytearray, start: int) -> CellCoordinates:
    coordinates = CellCoordinates()
    for record_type, offset, size in _iter_records(stream, start):
        if record_type not in _VALUE_CELLS:
            continue
        row, column = _UINT16_PAIR.unpack_from(stream, offset)
        count = size // 6 - 1 if record_type == _NUMBER_RUN else 1
        if not 0 < count <= PACKED_WIDTH:
            raise ValueError(f"a record contains {count} cells")
        while len(coordinates.rows) % PACKED_WIDTH + count > PACKED_WIDTH:
            coordinates.add_cell(row, column)  # stays empty: a run of numbers cannot span two rows
        positions = [coordinates.add_cell(row, column + index) for index in range(count)]
        _UINT16_PAIR.pack_into(stream, offset, *positions[0])
        if record_type == _NUMBER_RUN:
            struct.pack_into("<H", stream, offset + size - 2, positions[-1][1])
    return coordinates
