"""Limit checks and packing of sparse sheets for ODS. See `sheet_packing`."""

import re

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.office_archive import OfficeArchive
from lsa_pipeline.sources.tabular.excel import ods_presentation
from lsa_pipeline.sources.tabular.excel.ods_drawings import remove_drawings
from lsa_pipeline.sources.tabular.excel.ods_markup import COLUMN_REPEAT, TABLE, iter_cells, iter_rows
from lsa_pipeline.sources.tabular.excel.sheet_packing import CellCoordinates, PackedWorkbook, WorkbookBudget

_SPACE_COUNT = re.compile(rb"""text:c\s*=\s*["'](\d+)""")
_MANIFEST = "meta-inf/manifest.xml"


def is_open_document(archive: OfficeArchive) -> bool:
    """LibreOffice 24.8 and later encrypt the whole file as the one part `encrypted-package`."""
    return "content.xml" in archive.names or "encrypted-package" in archive.names


def pack_workbook(archive: OfficeArchive) -> PackedWorkbook:
    names = [name for name in ("content.xml", _MANIFEST) if name in archive.names]
    stored_bytes = archive.check_decompressed_size(names, limits.MAX_WORKBOOK_BYTES)
    if _MANIFEST in names and b"encryption-data" in archive.read_part(_MANIFEST):
        raise UnreadableFileError("is encrypted. Save a copy without a password")
    original_xml = archive.read_part("content.xml")
    struck_styles = ods_presentation.find_struck_styles(original_xml)
    xml, omitted_by_sheet = remove_drawings(original_xml)
    xml = ods_presentation.mark_content(xml, struck_styles)
    tables = list(TABLE.finditer(xml))
    budget = WorkbookBudget(stored_bytes, len(tables))
    fragments, copied_bytes, coordinates, presentations = [], 0, {}, {}
    for index, table in enumerate(tables):
        start, stop = table.end(), tables[index + 1].start() if index + 1 < len(tables) else len(xml)
        end = xml.find(b"</table:table>", start, stop)
        end = stop if end < 0 else end
        is_sparse = _check_table(xml, start, end, budget)
        presentations[index] = ods_presentation.read_presentation(xml, start, end, struck_styles)
        presentations[index].omitted = omitted_by_sheet[index]
        if is_sparse:
            packed_rows, coordinates[index] = _pack_table(xml, start, end)
            fragments += [xml[copied_bytes:start], packed_rows]
            copied_bytes = end
    xml = b"".join([*fragments, xml[copied_bytes:]]) if fragments else xml
    replacements = {} if xml == original_xml else {"content.xml": xml}
    return PackedWorkbook(archive.replace_parts(replacements), coordinates, presentations)


def _count_spaces(xml: bytes) -> int:
    return sum(map(int, _SPACE_COUNT.findall(xml))) if b"text:c" in xml else 0


def _check_table(xml: bytes, start: int, end: int, budget: WorkbookBudget) -> bool:
    """Add the table to `budget`, with its repeats expanded, and return whether it is sparse."""
    cell_count = row_count = column_count = text_bytes = 0
    for row, repeat_count, _, content in iter_rows(xml, start, end):
        # Most rows end in one repeated empty cell and repeat no other.
        last_value = max(content.rfind(b"office:"), content.rfind(b"table:formula"))
        head = content[: content.find(b">", last_value)]
        if b"columns-repeated" in head:
            cells = list(iter_cells(content))
            width = cells[-1][0] + cells[-1][1] if cells else 0
            value_count = sum(count for _, count, _ in cells)
            size = sum(count * (len(cell) + _count_spaces(cell)) for _, count, cell in cells)
        else:
            width = value_count = head.count(b"<table:table-cell") + head.count(b"<table:covered-table-cell")
            size = len(content) + _count_spaces(content)
        cell_count += repeat_count * value_count
        text_bytes += repeat_count * size
        row_count, column_count = row + repeat_count, max(column_count, width)
    budget.add_usage(cell_count, text_bytes)
    return budget.is_sparse(cell_count, row_count, column_count)


def _pack_table(xml: bytes, start: int, end: int) -> tuple[bytes, CellCoordinates]:
    output, coordinates = bytearray(b"<table:table-row>"), CellCoordinates()
    for first_row, row_count, _, content in iter_rows(xml, start, end):
        for first_column, column_count, cell in iter_cells(content):
            single_cell = COLUMN_REPEAT.sub(b"", cell)
            for index in range(row_count * column_count):
                row, column = divmod(index, column_count)
                packed_row, packed_column = coordinates.add_cell(first_row + row, first_column + column)
                if packed_row and not packed_column:
                    output += b"</table:table-row><table:table-row>"
                output += single_cell
    return bytes(output + b"</table:table-row>"), coordinates
