"""The styles, merged ranges, hidden rows and columns, and formula results of XLSX. See `presentation`."""

import re
from collections import Counter
from collections.abc import Iterator

from lxml import etree

from lsa_pipeline.sources.tabular.excel.presentation import (
    CHART,
    IMAGE,
    MISSING_RESULT,
    STRUCK_MARKER,
    TEXT_BOX,
    CellFormat,
    SheetPresentation,
    resolve_styles,
)
from lsa_pipeline.sources.tabular.excel.xlsx_markup import (
    ATTRIBUTES,
    PREFIX,
    iter_rows_and_cells,
    parse_column_name,
    parse_tag_attributes,
)

_TRUE, _FALSE = (b"1", b"true"), ("0", "false")
_MAX_STYLES_IN_PATTERN = 50
_MERGED_RANGE = re.compile(rb"""mergeCell\s[^<>]*?ref\s*=\s*["']\$?(\w+?)\$?(\d+):\$?(\w+?)\$?(\d+)["']""")
_HIDDEN_ROW_HINT = re.compile(rb"""h(?:idden\s*=\s*["'][1t]|t\s*=\s*["']0["'])""")
_FORMULA_HINT = re.compile(rb"<f[\s/>]")
_FORMULA_CELL = re.compile(
    rb"<(%(prefix)b)c%(attributes)b\s*+<%(prefix)bf\b[^<>]*+>(?:(?<=/>)|[^<]*+</[^<>]*+>)\s*+"
    rb"(<%(prefix)bv\b[^<>]*+>(?:(?<=/>)|([^<]*+)</[^<>]*+>))?\s*+</%(prefix)bc>"
    % {b"prefix": PREFIX, b"attributes": ATTRIBUTES}
)
_CELL_TYPE = re.compile(rb"""\st\s*=\s*["'](\w*)["']""")
_RUN = re.compile(
    rb"<%(prefix)brPr>((?:<(?!/?%(prefix)brPr>)[^<]*+)*+)</%(prefix)brPr>\s*+<%(prefix)bt\b[^<>]*+(?<!/)>([^<]*+)"
    % {b"prefix": PREFIX}
)
_STRIKE = re.compile(rb"""strike\b(?!\s+val\s*=\s*["'][0f])""")
_COMMENT = re.compile(rb"<" + PREFIX + rb"comment\s")
# Each anchor of a drawing is counted once, by the first of these that it contains.
_ANCHOR_END = re.compile(rb"</" + PREFIX + rb"(?:twoCell|oneCell|absolute)Anchor>")
_ANCHOR_CONTENTS = {
    reason: re.compile(rb"<" + PREFIX + pattern)
    for reason, pattern in [(CHART, rb"chart\s"), (TEXT_BOX, rb"t>"), (IMAGE, rb"pic[\s>]")]
}


def count_comments(xml: bytes) -> int:
    return sum(1 for _ in _COMMENT.finditer(xml))


def count_drawings(xml: bytes) -> Counter[str]:
    reasons = (
        next((reason for reason, pattern in _ANCHOR_CONTENTS.items() if pattern.search(anchor)), None)
        for anchor in _ANCHOR_END.split(xml)
    )
    return Counter(filter(None, reasons))


def parse_styles(root: etree._Element) -> dict[int, CellFormat]:
    return resolve_styles(
        [(int(xf.get("fontId", 0)), int(xf.get("numFmtId", 0))) for xf in root.iterfind("{*}cellXfs/{*}xf")],
        {
            int(element.get("numFmtId", 0)): element.get("formatCode", "")
            for element in root.iterfind("{*}numFmts/{*}numFmt")
        },
        [
            any(strike.get("val") not in _FALSE for strike in font.iterfind("{*}strike"))
            for font in root.iterfind("{*}fonts/{*}font")
        ],
    )


def _iter_tags(xml: bytes, name: bytes, end: int) -> Iterator[dict[bytes, bytes]]:
    for match in re.compile(b"<" + PREFIX + name + ATTRIBUTES).finditer(xml, 0, end):
        yield parse_tag_attributes(match[1])


def _is_hidden(attributes: dict[bytes, bytes], size_name: bytes) -> bool:
    return attributes.get(b"hidden") in _TRUE or float(attributes.get(size_name) or 1) == 0


def read_presentation(xml: bytes, formats: dict[int, CellFormat], is_canonical: bool) -> SheetPresentation:
    """`is_canonical` states that each cell starts with its reference, and that no tag has a prefix."""
    presentation = SheetPresentation()
    for left, top, right, bottom in _MERGED_RANGE.findall(xml, xml.rfind(b"sheetData>")):
        presentation.merged_ranges.extend(
            (int(top) - 1, int(bottom) - 1, parse_column_name(left), parse_column_name(right))
        )
    data_start = xml.find(b"sheetData")
    for attributes in _iter_tags(xml, b"col", data_start):
        if _is_hidden(attributes, b"width"):
            presentation.hidden_columns.extend((int(attributes[b"min"]) - 1, int(attributes[b"max"]) - 1))
    if is_canonical and not _HIDDEN_ROW_HINT.search(xml, data_start):
        if formats:
            styles = b"|".join(b"%d" % index for index in formats)
            pattern = rb"""<c r="([A-Z]++)(\d++)"[^<>]*?\ss\s*=\s*["'](%b)["'][^<>/]*+>"""
            for match in re.finditer(
                pattern % (rb"\d++" if len(formats) > _MAX_STYLES_IN_PATTERN else styles), xml
            ):
                if cell_format := formats.get(int(match[3])):
                    presentation.formatted_cells[cell_format].extend(
                        (int(match[2]) - 1, parse_column_name(match[1]))
                    )
        return presentation
    for match, row, column in iter_rows_and_cells(xml):
        if column is None:
            if _is_hidden(parse_tag_attributes(match[2]), b"ht"):
                presentation.hidden_rows.extend((row, row))
        elif formats and (cell_format := formats.get(int(parse_tag_attributes(match[2]).get(b"s", 0)))):
            presentation.formatted_cells[cell_format].extend((row, column))
    return presentation


def mark_missing_results(xml: bytes, is_canonical: bool, is_recalculated_on_load: bool) -> bytes:
    """Store MISSING_RESULT in each formula cell that has no result. Returns `xml` itself if there is none."""
    if is_canonical and not _FORMULA_HINT.search(xml):
        return xml
    # XlsxWriter stores 0 as every formula's result, and asks the application to recalculate the workbook.
    has_placeholders = is_recalculated_on_load and all(
        match[4] in (None, b"", b"0") for match in _FORMULA_CELL.finditer(xml)
    )

    def replace_cell(match: re.Match[bytes]) -> bytes:
        prefix, attributes, value_element, value = match.groups()
        cell_type = _CELL_TYPE.search(attributes)
        is_stored = value or (value_element and cell_type and cell_type[1] == b"str")
        if is_stored and not (has_placeholders and value):
            return match[0]
        content = b"<%bv>%b</%bv>" % (prefix, MISSING_RESULT.encode(), prefix)
        return b'<%bc%b t="str">%b</%bc>' % (prefix, _CELL_TYPE.sub(b"", attributes), content, prefix)

    marked = _FORMULA_CELL.sub(replace_cell, xml)
    return xml if marked == xml else marked


def mark_text_runs(xml: bytes) -> bytes:
    """Replace the struck-out runs of rich text with STRUCK_MARKER, and put ^ before a raised number."""
    if b"strike" not in xml and b"superscript" not in xml:
        return xml

    def replace_run(match: re.Match[bytes]) -> bytes:
        properties, text = match.groups()
        head = xml[match.start() : match.start(2)]
        if _STRIKE.search(properties) and text.strip():
            return head + b" " * text[:1].isspace() + STRUCK_MARKER.encode() + b" " * text[-1:].isspace()
        is_exponent = b"superscript" in properties and text.decode().lstrip("-−")[:1].isdigit()
        return head + b"^" * is_exponent + text

    return _RUN.sub(replace_run, xml)
