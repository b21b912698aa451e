"""The displayed numbers, merged ranges, hidden rows and columns, and formulas of ODS. See `presentation`."""

import html
import re
from bisect import bisect_right
from itertools import product

from lsa_pipeline.sources.tabular.excel.ods_markup import iter_cells, iter_rows
from lsa_pipeline.sources.tabular.excel.presentation import (
    HIDDEN_MARKER,
    MISSING_RESULT,
    STRUCK_MARKER,
    CellFormat,
    SheetPresentation,
)
from lsa_pipeline.sources.tabular.excel.xlsx_markup import parse_tag_attributes

_COLUMN = re.compile(rb"<table:table-column(?=[\s/>])[^<>]*+>")
_HIDDEN = re.compile(rb"""table:visibility\s*=\s*["'](?:collapse|filter)""")
_STYLE = re.compile(rb"<style:style(\s[^<>]*+)>((?:<(?!/?style:style\b)[^<]*+|\s++)*+)")
_STRUCK = re.compile(rb"""text-line-through-(?:style|type)\s*=\s*["'](?!none)""")
_RAISED = re.compile(rb"""text-position\s*=\s*["'](?:super|[1-9])""")
_SPAN = re.compile(rb"<text:span(\s[^<>]*+)>((?:[^<]++|<text:s\b[^<>]*+>)*+)(?=</text:span>)")
_FORMULA_TAG = re.compile(rb"<table:table-cell(\s[^<>]*?table:formula\s*=(?:[^<>\"]++|\"[^\"<]*+\")*+)>")
_STORED_VALUE = re.compile(rb"""\soffice:(?:[\w-]*value\s*=|value-type\s*=\s*["']string)""")
_VALUE_TYPE = re.compile(rb"""\soffice:value-type\s*=\s*["']\w*["']""")
_PARAGRAPH = re.compile(rb".*?<text:p\b[^<>]*+>(.*)", re.DOTALL)
_NUMBER_TYPES = (b"float", b"percentage", b"currency")
_ROW_HINT = re.compile(rb"""-spanned|value-type\s*=\s*["'][fpc]""")


def _find_styles(xml: bytes, pattern: re.Pattern[bytes]) -> set[bytes]:
    """Return the names of the automatic styles whose properties match `pattern`."""
    return {
        parse_tag_attributes(attributes).get(b"style:name", b"")
        for attributes, properties in _STYLE.findall(xml, 0, max(0, xml.find(b"</office:automatic-styles>")))
        if pattern.search(properties)
    }


def find_struck_styles(xml: bytes) -> set[bytes]:
    return _find_styles(xml, _STRUCK)


def mark_content(xml: bytes, struck_styles: set[bytes]) -> bytes:
    """Mark struck-out spans and formulas without a stored result, and put ^ before a raised number."""
    raised_styles = _find_styles(xml, _RAISED)

    def replace_span(match: re.Match[bytes]) -> bytes:
        style, text = parse_tag_attributes(match[1]).get(b"text:style-name"), match[2]
        if style in struck_styles and text.strip():
            text = b" " * text[:1].isspace() + STRUCK_MARKER.encode() + b" " * text[-1:].isspace()
        elif style in raised_styles and text.decode().lstrip("-−")[:1].isdigit():
            text = b"^" + text
        return b"<text:span%b>%b" % (match[1], text)

    def replace_formula(match: re.Match[bytes]) -> bytes:
        # LibreOffice stores an empty string result as a paragraph without a value type.
        if _STORED_VALUE.search(match[1]) or xml.startswith(b"<text:p", match.end()):
            return match[0]
        value = b'office:value-type="string" office:string-value="%b"' % MISSING_RESULT.encode()
        return b"<table:table-cell %b%b>" % (value, _VALUE_TYPE.sub(b"", match[1]))

    if b"table:formula" in xml:
        xml = _FORMULA_TAG.sub(replace_formula, xml)
    return _SPAN.sub(replace_span, xml) if struck_styles or raised_styles else xml


def _get_displayed_number(cell: bytes, attributes: dict[bytes, bytes]) -> str:
    """Return the text that the application stored for a number, or "" if the value itself is to be read."""
    if attributes.get(b"office:value-type") not in _NUMBER_TYPES or not (match := _PARAGRAPH.match(cell)):
        return ""
    text = html.unescape(re.sub(r"<[^<>]*>", "", match[1].decode().replace("<text:s", " <"))).strip()
    value = attributes.get(b"office:value", b"").decode()
    # The general format shows a long number in scientific notation, and a narrow column shows ###.
    if text == value or text.startswith("###") or ("E+" in text and len(value) > 11):
        return ""
    return text or HIDDEN_MARKER


def read_presentation(xml: bytes, start: int, end: int, struck_styles: set[bytes]) -> SheetPresentation:
    presentation, column_ends, column_styles = SheetPresentation(), [0], [b""]
    for tag in _COLUMN.findall(xml, start, end):
        attributes = parse_tag_attributes(tag)
        column_ends.append(column_ends[-1] + int(attributes.get(b"table:number-columns-repeated", 1)))
        column_styles.append(attributes.get(b"table:default-cell-style-name", b""))
        if _HIDDEN.search(tag):
            presentation.hidden_columns.extend((column_ends[-2], column_ends[-1] - 1))
    column_styles.append(b"")
    for row, row_count, row_attributes, content in iter_rows(xml, start, end):
        if _HIDDEN.search(row_attributes):
            presentation.hidden_rows.extend((row, row + row_count - 1))
        if not struck_styles and not _ROW_HINT.search(content):
            continue
        for column, column_count, cell in iter_cells(content):
            attributes = parse_tag_attributes(cell[: cell.find(b"<", 1)])
            height, width = (
                int(attributes.get(b"table:number-%b-spanned" % name, 1)) for name in (b"rows", b"columns")
            )
            if height * width > 1:
                presentation.merged_ranges.extend((row, row + height - 1, column, column + width - 1))
            style = attributes.get(b"table:style-name", column_styles[bisect_right(column_ends, column)])
            is_struck = style in struck_styles
            if (text := _get_displayed_number(cell, attributes)) or is_struck:
                cells = presentation.formatted_cells[CellFormat(is_struck=is_struck, text=text)]
                for position in product(range(row, row + row_count), range(column, column + column_count)):
                    cells.extend(position)
    return presentation
