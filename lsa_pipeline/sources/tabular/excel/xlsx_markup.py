"""Scanning the XML of an XLSX sheet with regular expressions, which is much faster than parsing it."""

import re
from collections.abc import Iterator
from functools import cache

PREFIX = rb"(?:[\w.-]++:)?"
ATTRIBUTES = rb"""(?=[\s/>])((?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+)>"""
REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d*)["']""")
_ROW_OR_CELL = re.compile(rb"<(" + PREFIX + rb"(?:row|c))" + ATTRIBUTES)
_ATTRIBUTE = re.compile(rb"""\s([\w:.-]++)\s*+=\s*+["']([^"']*+)""")


@cache
def parse_column_name(name: bytes) -> int:
    """Return the zero-based index of a column such as b"AB"."""
    if not 1 <= len(name) <= 3:
        raise ValueError(f"the column name {name[:10]!r} is invalid")
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(name.upper()))) - 1


@cache
def format_column_name(index: int) -> bytes:
    quotient, remainder = divmod(index, 26)
    return (format_column_name(quotient - 1) if quotient else b"") + bytes([65 + remainder])


def parse_tag_attributes(tag: bytes) -> dict[bytes, bytes]:
    return dict(_ATTRIBUTE.findall(tag))


def iter_rows_and_cells(xml: bytes) -> Iterator[tuple[re.Match[bytes], int, int | None]]:
    """Yield each start tag (its name and attributes), row index and column index, which is None for a row."""
    row = column = -1
    for match in _ROW_OR_CELL.finditer(xml):
        reference = REFERENCE.search(match[2])
        if match[1].endswith(b"row"):
            row, column = int(reference[2]) - 1 if reference else row + 1, -1
            yield match, row, None
        else:
            column = parse_column_name(reference[1]) if reference else column + 1
            yield match, int(reference[2]) - 1 if reference else row, column
