"""Limit checks and packing of sparse sheets for XLSX, XLSM and XLSB. See `sheet_packing`."""

import re
from collections import Counter

import numpy as np
from lxml import etree

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.limits import check_count
from lsa_pipeline.sources.office_archive import OfficeArchive, get_relationships_name
from lsa_pipeline.sources.tabular.excel import xlsb_packing, xlsx_presentation
from lsa_pipeline.sources.tabular.excel.presentation import COMMENT, CellFormat, SheetPresentation
from lsa_pipeline.sources.tabular.excel.sheet_packing import CellCoordinates, PackedWorkbook, WorkbookBudget
from lsa_pipeline.sources.tabular.excel.xlsx_markup import (
    PREFIX,
    REFERENCE,
    format_column_name,
    iter_rows_and_cells,
    parse_column_name,
    parse_tag_attributes,
)

_PREFIXED_CELL = re.compile(rb":c[\s/>]")
_SHARED_STRING = re.compile(rb"<si[\s/>]")
_PREFIXED_SHARED_STRING = re.compile(rb"<" + PREFIX + rb"si[\s/>]")
_SHARED_STRING_INDEX = re.compile(
    rb"""t\s*=\s*["']s["'][^<>]*+>\s*+(?:<%bf\b[^<]*+(?:</[^<]*+)?)?<%bv\b[^<>]*+>\s*(\d+)"""
    % (PREFIX, PREFIX)
)
_UNIQUE_COUNT = re.compile(rb"""uniqueCount\s*=\s*["'](\d+)""")
_RELATIONSHIP_TAG = re.compile(rb"Relationship\s[^<>]*+")
_OMITTED_PART_TYPE = re.compile(rb"""relationships/(comments|drawing)["']""")
_RECALCULATION_FLAG = re.compile(rb"""fullCalcOnLoad\s*=\s*["'][1t]""")


def _parse_part(xml: bytes, name: str = "") -> etree._Element:
    """Parse a part other than a sheet or the shared strings."""
    description = "XML tags and attributes in its styles or sheet list"
    check_count(description, xml.count(b"<") + xml.count(b"="), limits.MAX_WORKBOOK_METADATA_NODES, name)
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False, recover=True))
    return etree.Element("empty") if root is None else root


def _parse_attributes(xml: bytes, element_name: str) -> list[dict[str, str]]:
    """Return the attributes, by local name, of each element `element_name` in a small part."""
    elements = _parse_part(xml).iter(f"{{*}}{element_name}")
    return [{re.split("[}:]", key)[-1]: value for key, value in element.items()} for element in elements]


def _read_relationships(archive: OfficeArchive, part: str) -> list[dict[str, str]]:
    """Return the relationships of `part`, with each Target resolved to a part name."""
    if (name := get_relationships_name(part)) not in archive.names:
        return []
    archive.check_decompressed_size([name], limits.MAX_WORKBOOK_BYTES)
    relationships = _parse_attributes(archive.read_part(name), "Relationship")
    for relationship in relationships:
        target = relationship.get("Target", "")
        relationship["Target"] = archive.resolve_target(part, target) or archive.resolve_target("", target)
    return relationships


def pack_workbook(archive: OfficeArchive) -> PackedWorkbook:
    roots = [
        relationship["Target"]
        for relationship in _read_relationships(archive, "")
        if relationship.get("Type", "").endswith("/officeDocument")
    ]
    workbook_part = next(
        (name for name in (*roots, "xl/workbook.bin") if name in archive.names), "xl/workbook.xml"
    )
    is_binary = workbook_part.endswith(".bin")
    archive.check_decompressed_size([workbook_part], limits.MAX_WORKBOOK_BYTES)
    targets = {
        relationship.get("Id"): relationship["Target"]
        for relationship in _read_relationships(archive, workbook_part)
    }
    workbook = archive.read_part(workbook_part)
    if is_binary:
        sheet_ids = xlsb_packing.list_sheet_ids(workbook)
    else:
        sheet_ids = [sheet["id"] for sheet in _parse_attributes(workbook, "sheet")]
    sheets = {index: targets[key] for index, key in enumerate(sheet_ids) if targets.get(key) in archive.names}
    strings, styles = (
        [name for name in archive.names if re.fullmatch(rf"(?:.*/)?{stem}\d*\.(?:xml|bin)", name)]
        for stem in ("sharedstrings", "styles")
    )
    stored_bytes = archive.check_decompressed_size(
        [*sheets.values(), *strings, *styles], limits.MAX_WORKBOOK_BYTES
    )
    omitted_by_part = _count_omissions(archive, set(sheets.values()))
    budget = WorkbookBudget(stored_bytes, len(sheets))
    formats: dict[int, CellFormat] = {}
    for name in styles:
        data = archive.read_part(name)
        formats |= (
            xlsb_packing.parse_styles(data)
            if is_binary
            else xlsx_presentation.parse_styles(_parse_part(data, name))
        )
    string_parts = {name: archive.read_part(name) for name in strings}
    measure_strings = xlsb_packing.measure_strings if is_binary else _measure_strings
    string_sizes = measure_strings(b"".join(string_parts.values()), stored_bytes)
    replacements, coordinates, presentations = {}, {}, {}
    for name, data in string_parts.items():
        if not is_binary and (marked := xlsx_presentation.mark_text_runs(data)) is not data:
            replacements[name] = marked
    is_recalculated_on_load = bool(_RECALCULATION_FLAG.search(workbook))
    for index, name in sheets.items():
        data = archive.read_part(name)
        if is_binary:
            content, presentations[index], packed = xlsb_packing.pack_sheet(
                data, string_sizes, formats, budget
            )
        else:
            content, presentations[index], packed = _pack_sheet(
                data, string_sizes, formats, budget, is_recalculated_on_load
            )
        presentations[index].omitted = omitted_by_part[name]
        if content is not data:
            replacements[name] = content
        if packed:
            coordinates[index] = packed
    return PackedWorkbook(archive.replace_parts(replacements), coordinates, presentations)


def _count_omissions(archive: OfficeArchive, sheet_names: set[str]) -> dict[str, Counter[str]]:
    """Return the number of comments and drawings, by reason, of each of the parts `sheet_names`."""
    list_names = {name: get_relationships_name(name) for name in sheet_names}
    archive.check_decompressed_size(archive.names & list_names.values(), limits.MAX_WORKBOOK_BYTES)
    # A sheet has a relationship for each hyperlink, which may be too many to parse into a tree.
    parts = [
        (sheet_name, match[1].decode(), name)
        for sheet_name, list_name in list_names.items()
        if list_name in archive.names
        for tag in _RELATIONSHIP_TAG.finditer(archive.read_part(list_name))
        if (match := _OMITTED_PART_TYPE.search(tag[0]))
        and (name := archive.resolve_target(sheet_name, parse_tag_attributes(tag[0])[b"Target"].decode()))
    ]
    archive.check_decompressed_size([name for _, _, name in parts], limits.MAX_WORKBOOK_BYTES)
    omitted = {name: Counter[str]() for name in sheet_names}
    for sheet_name, type_name, name in parts:
        if type_name == "drawing":
            omitted[sheet_name] += xlsx_presentation.count_drawings(archive.read_part(name))
        else:
            module = xlsb_packing if name.endswith(".bin") else xlsx_presentation
            omitted[sheet_name][COMMENT] += module.count_comments(archive.read_part(name))
    return omitted


def _measure_strings(xml: bytes, stored_bytes: int) -> np.ndarray:
    """Return the size in bytes of each shared string, including its markup."""
    # calamine reserves memory for the declared count.
    declared = _UNIQUE_COUNT.search(xml, 0, 10_000)
    count = max(xml.count(b"si>") // 2 + xml.count(b"si/>"), int(declared[1]) if declared else 0)
    check_count("shared strings", count, limits.MAX_WORKBOOK_CELLS.compute_limit(stored_bytes))
    pattern = _PREFIXED_SHARED_STRING if b":si" in xml else _SHARED_STRING  # the second is much faster
    starts = np.fromiter(map(re.Match.start, pattern.finditer(xml)), np.int64)
    return np.diff(starts, append=len(xml))


def build_range_pattern(maximum: int) -> bytes:
    """Return a regular expression for the integers from 0 to `maximum`."""
    digits = str(maximum)
    options = [rf"\d{{1,{len(digits) - 1}}}+"] if maximum > 9 else []
    for index, digit in enumerate(digits):
        if digit != "0":
            options.append(rf"{digits[:index]}[0-{int(digit) - 1}]\d{{{len(digits) - index - 1}}}")
    return "|".join([*options, digits]).encode()


def _pack_sheet(
    xml: bytes,
    string_sizes: np.ndarray,
    formats: dict[int, CellFormat],
    budget: WorkbookBudget,
    is_recalculated_on_load: bool,
) -> tuple[bytes, SheetPresentation, CellCoordinates | None]:
    """Return no coordinates if the sheet is dense. The `dimension` element may be wrong, so is ignored."""
    last_reference = REFERENCE.match(xml, xml.rfind(b'<c r="') + 2)
    row_count = int(last_reference[2] or 0) if last_reference else 0
    # An empty match is a cell below `row_count` or without a leading reference.
    letters = re.findall(rb'<c(?: r="([A-Z]{1,3}+)(?:%b)"|[\s/>])' % build_range_pattern(row_count), xml)
    prefixed_count = (sum(1 for _ in _PREFIXED_CELL.finditer(xml)) + 1) // 2  # start and end tags
    cell_count, column_names = len(letters) + prefixed_count, set(letters)
    del letters
    budget.add_usage(cell_count)
    if cell_count * int(string_sizes.max(initial=0)) > budget.max_sheet_text_bytes // 2:
        indices = np.fromiter(map(int, _SHARED_STRING_INDEX.findall(xml)), np.int64)
        budget.add_usage(text_bytes=int(string_sizes[indices[indices < len(string_sizes)]].sum()))
    is_canonical = not prefixed_count and b"" not in column_names
    presentation = xlsx_presentation.read_presentation(xml, formats, is_canonical)
    xml = xlsx_presentation.mark_missing_results(xml, is_canonical, is_recalculated_on_load)
    xml = xlsx_presentation.mark_text_runs(xml)
    if is_canonical:
        column_count = max(map(parse_column_name, column_names), default=0) + 1
        if not budget.is_sparse(cell_count, row_count, column_count):
            return xml, presentation, None
    coordinates = CellCoordinates()
    return _rewrite_references(xml, coordinates), presentation, coordinates


def _rewrite_references(xml: bytes, coordinates: CellCoordinates) -> bytes:
    output, copied_bytes = bytearray(), 0
    for match, row, column in iter_rows_and_cells(xml):
        if column is None:
            continue
        tag, attributes = match.groups()
        output += xml[copied_bytes : match.start()]
        copied_bytes = match.end()
        if attributes.endswith(b"/"):  # formatted, without a value
            continue
        packed_row, packed_column = coordinates.add_cell(row, column)
        attributes = REFERENCE.sub(b"", attributes, 1)
        output += b'<%b r="%b%d"%b>' % (tag, format_column_name(packed_column), packed_row + 1, attributes)
    return bytes(output + xml[copied_bytes:])
