import re
import struct
import zipfile

import openpyxl
import pytest
import xlsxwriter
import xlwt

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.parse_cache import clear_parse_cache
from lsa_pipeline.sources.tabular.excel import sheet_packing
from lsa_pipeline.sources.tabular.excel.xlsx_packing import build_range_pattern
from tests.support.sources import read_source
from tests.support.workbooks import pack_xlsb_record, pack_xlsb_text, write_archive

TABLE = {(0, 0): "id", (0, 1): "text", (1, 0): "a", (1, 1): "repair engines", (2, 0): 7, (2, 1): 1.5}
EXPECTED_TEXTS = {"a": "repair engines", "7": "1.5"}


def edit_part(path, name, pattern, replacement):
    with zipfile.ZipFile(path) as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    parts[name], match_count = re.subn(pattern, replacement, parts[name])
    assert match_count
    return write_archive(path, parts)


def write_xlsx(path, cells):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Data")
        for (row, column), value in cells.items():
            sheet.write(row, column, value)
    return path


def write_xlsm(path, cells):
    book = openpyxl.Workbook()
    for (row, column), value in cells.items():
        book.active.cell(row + 1, column + 1, value)
    book.save(path)
    return path


def write_xls(path, cells):
    book = xlwt.Workbook()
    book.add_sheet("Empty")
    sheet = book.add_sheet("Data")
    for (row, column), value in cells.items():
        sheet.write(row, column, value)
    book.save(path)
    return path


def write_ods_rows(path, rows):
    parts = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "META-INF/manifest.xml": "<m/>"}
    return write_archive(
        path, parts | {"content.xml": f'<table:table table:name="Data">{rows}</table:table>'}
    )


def format_ods_cell(value, repeat_count=1):
    value_type = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
    repeat = f'table:number-columns-repeated="{repeat_count}" ' if repeat_count > 1 else ""
    attributes = f"{repeat}office:value-type={value_type}"
    return f"<table:table-cell {attributes}><text:p>{value}</text:p></table:table-cell>"


def write_ods(path, cells):
    xml, last_row, last_column = "<table:table-row>", 0, -1
    for (row, column), value in sorted(cells.items()):
        if row > last_row:
            xml, last_column = xml + "</table:table-row>", -1
            if gap := row - last_row - 1:
                xml += f'<table:table-row table:number-rows-repeated="{gap}">'
                xml += "<table:table-cell/></table:table-row>"
            xml += "<table:table-row>"
        if gap := column - last_column - 1:
            xml += f'<table:table-cell table:number-columns-repeated="{gap}"/>'
        xml, last_row, last_column = xml + format_ods_cell(value), row, column
    return write_ods_rows(path, xml + "</table:table-row>")


def write_xlsb(path, cells):
    sheet = pack_xlsb_record(148, struct.pack("<4I", 0, 1_048_575, 0, 16_383)) + pack_xlsb_record(145)
    for (row, column), value in sorted(cells.items()):
        record_type, payload = (
            (6, pack_xlsb_text(value)) if isinstance(value, str) else (5, struct.pack("<d", value))
        )
        sheet += pack_xlsb_record(0, struct.pack("<I13x", row))
        sheet += pack_xlsb_record(record_type, struct.pack("<II", column, 0) + payload)
    book = pack_xlsb_record(156, struct.pack("<II", 0, 1) + pack_xlsb_text("r1") + pack_xlsb_text("Data"))
    links = '<Relationships><Relationship Id="r1" Target="worksheets/sheet1.bin"/></Relationships>'
    parts = {
        "xl/workbook.bin": book + pack_xlsb_record(144) + pack_xlsb_record(132),
        "xl/_rels/workbook.bin.rels": links,
    }
    return write_archive(path, parts | {"xl/worksheets/sheet1.bin": sheet + pack_xlsb_record(146)})


WRITERS = {"xlsx": write_xlsx, "xlsm": write_xlsm, "xlsb": write_xlsb, "xls": write_xls, "ods": write_ods}


def get_last_cell(suffix):
    return (65_535, 255) if suffix == "xls" else (1_048_575, 16_383)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("value", [" ", "note"])
@pytest.mark.parametrize("direction", ["row", "column", "both"])
def test_a_distant_cell_changes_no_record(tmp_path, suffix, value, direction):
    row, column = get_last_cell(suffix)
    position = {"row": (row, 25), "column": (1, column), "both": (row, column)}[direction]
    result = read_source(WRITERS[suffix](tmp_path / f"t.{suffix}", TABLE | {position: value}))
    assert (result.texts, result.rejects) == (EXPECTED_TEXTS, [])


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_record_in_the_last_row_is_read(tmp_path, suffix):
    row, column = get_last_cell(suffix)
    cells = {
        (0, 0): "id",
        (0, column): "text",
        (1, 0): "a",
        (1, column): "x",
        (row, 0): "z",
        (row, column): "y",
    }
    assert read_source(WRITERS[suffix](tmp_path / f"t.{suffix}", cells)).texts == {"a": "x", "z": "y"}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_packed_sheet_gives_the_same_records_as_a_dense_one(tmp_path, suffix, monkeypatch):
    cells = {(2, 1): "id"} | {(2, column): f"task {column}" for column in range(2, 9)}
    for row in range(4, 600, 3):
        cells |= {(row, 1): f"p{row}"} | {(row, column): row + column / 8 for column in range(2 + row % 5, 9)}
    path = WRITERS[suffix](tmp_path / f"t.{suffix}", cells)
    settings = {"id": "id", "parts": "task", "wide": True}
    expected = read_source(path, **settings)
    clear_parse_cache()
    monkeypatch.setattr(sheet_packing.WorkbookBudget, "is_sparse", lambda *_: True)
    assert expected.links[0] == ("thing", "p4", "task 6", 4.75)
    assert read_source(path, **settings) == expected
    assert sorted(read_source(path, 2000, **settings).links) == sorted(expected.links)


def test_a_reject_in_a_sparse_sheet_has_its_original_row_number(tmp_path):
    cells = TABLE | {(899_999, 0): "b", (899_999, 1): "#N/A", (1_048_575, 16_383): " "}
    [reject] = read_source(write_xlsm(tmp_path / "t.xlsx", cells)).rejects
    assert "row 900000: column 'text' contains #N/A" in reject


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (rb'<dimension ref="[^"]*"', b'<dimension ref="A1:B2"'),
        (rb'<c r="[A-Z]\d+"', b"<c"),
        (rb'<c r="(\w+)"', rb"<c s='0' r='\1'"),
        (rb"<(/?)(?=\w)", rb"<\1x:"),
    ],
)
def test_a_distant_cell_is_found_in_other_serializations(tmp_path, pattern, replacement):
    path = write_xlsx(tmp_path / "t.xlsx", TABLE | {(1_048_575, 16_383): "note"})
    assert (
        read_source(edit_part(path, "xl/worksheets/sheet2.xml", pattern, replacement)).texts == EXPECTED_TEXTS
    )


def test_an_overstated_dimension_is_ignored(tmp_path):
    path = write_xlsx(tmp_path / "t.xlsx", TABLE)
    assert (
        read_source(edit_part(path, "xl/worksheets/sheet2.xml", b"A1:B3", b"A1:XFD1048576")).texts
        == EXPECTED_TEXTS
    )


@pytest.mark.parametrize("maximum", [0, 9, 10, 105, 990])
def test_the_range_pattern_matches_exactly_its_range(maximum):
    pattern = re.compile(build_range_pattern(maximum))
    assert [n for n in range(2000) if pattern.fullmatch(b"%d" % n)] == list(range(maximum + 1))


def test_a_diagonal_of_cells_is_refused(tmp_path):
    [reject] = read_source(write_xlsx(tmp_path / "t.xlsx", {(n, n): 1 for n in range(10_000)})).rejects
    assert re.search(r"t\.xlsx.*sheet Data.*99,990,000 empty cells.*limit of 50,000,000", reject)


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
def test_a_long_shared_string_in_many_cells_is_refused(tmp_path, suffix):
    cells = {(0, 0): "é" * 9000, (0, 1): "я" * 9000} | {(row, 0): "x" * 32_000 for row in range(1, 10_001)}
    [reject] = read_source(WRITERS[suffix](tmp_path / f"t.{suffix}", cells)).rejects
    assert re.search(r"320,\d{3},\d{3} bytes of text in its cells, over the limit of 100,000,000", reject)


def test_one_long_shared_string_among_many_cells_is_read(tmp_path):
    cells = {(row, 0): "text" for row in range(10_000)} | {(1, 0): "x" * 32_000}
    assert len(read_source(write_xlsx(tmp_path / "t.xlsx", cells)).objects) == 9999


def test_an_overstated_shared_string_count_is_refused(tmp_path):
    path = write_xlsx(tmp_path / "t.xlsx", TABLE)
    edit_part(path, "xl/sharedStrings.xml", rb'uniqueCount="\d+"', b'uniqueCount="4000000000"')
    assert "4,000,000,000 shared strings, over the limit of 2,000,000" in read_source(path).rejects[0]


def test_oversized_shared_strings_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", limits.ScaledLimit(1_000_000, 100))
    path = edit_part(
        write_xlsx(tmp_path / "t.xlsx", TABLE), "xl/sharedStrings.xml", b"repair", b"x" * 2_000_000
    )
    assert re.search(
        r"sharedStrings.xml: the decompressed size, 2,0.*limit of 1,000,000", read_source(path).rejects[0]
    )


@pytest.mark.parametrize(
    ("repeat_count", "cell", "expected"),
    [
        (1_000_000, format_ods_cell(1, 1000), "1,000,000,000 cells, over the limit of 2,000,000"),
        (
            1,
            format_ods_cell('<text:s text:c="2000000000"/>'),
            "text in its cells, over the limit of 100,000,000",
        ),
    ],
)
def test_ods_repeats_count_toward_the_limits(tmp_path, repeat_count, cell, expected):
    rows = f'<table:table-row table:number-rows-repeated="{repeat_count}">{cell}</table:table-row>'
    assert expected in read_source(write_ods_rows(tmp_path / "t.ods", rows)).rejects[0]


def test_millions_of_styles_are_refused(tmp_path):
    path = write_xlsx(tmp_path / "t.xlsx", TABLE)
    edit_part(path, "xl/styles.xml", b"</cellXfs>", b"<xf/>" * 3_000_000 + b"</cellXfs>")
    assert re.search(
        r"xl/styles.xml: .* 3,000,\d+ XML tags.*limit of 3,000,000", read_source(path).rejects[0]
    )
