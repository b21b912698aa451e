"""Scanning the rows and cells of an ODS table with regular expressions."""

import re
from collections.abc import Iterator

# calamine matches these prefixes literally too. A table without a name, as in a DDE link, is not a sheet.
TABLE = re.compile(rb"<table:table\s[^<]*?table:name\s*=[^<]*")
COLUMN_REPEAT = re.compile(rb"""table:number-columns-repeated\s*=\s*["'](\d+)["']""")
_ROW = re.compile(rb"<table:table-row(?=[\s/>])([^<>]*+)>")
_CELL_START = re.compile(rb"(?=<table:(?:covered-)?table-cell[\s/>])")
_ROW_REPEAT = re.compile(rb"""table:number-rows-repeated\s*=\s*["'](\d+)["']""")
_VALUE = re.compile(rb"[^>]*?\s(?:office:[\w-]*value|table:formula)")


def iter_rows(xml: bytes, start: int, end: int) -> Iterator[tuple[int, int, bytes, bytes]]:
    """Yield the index, repeat count, attributes and content of each row that has a value."""
    row, match = 0, _ROW.search(xml, start, end)
    while match:
        next_match = _ROW.search(xml, match.end(), end)
        content = xml[match.end() : next_match.start() if next_match else end]
        repeat = _ROW_REPEAT.search(match[1])
        repeat_count = int(repeat[1]) if repeat else 1
        if b"office:" in content or b"table:formula" in content:
            yield row, repeat_count, match[1], content.partition(b"</table:table-row>")[0]
        row, match = row + repeat_count, next_match


def iter_cells(content: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield the column, repeat count and XML of each cell that has a value."""
    column = 0
    for cell in _CELL_START.split(content)[1:]:
        repeat = COLUMN_REPEAT.search(cell)
        repeat_count = int(repeat[1]) if repeat else 1
        if _VALUE.match(cell):
            yield column, repeat_count, cell
        column += repeat_count
