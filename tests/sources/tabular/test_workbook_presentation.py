import struct
import zipfile

import openpyxl
import pytest
import xlsxwriter
import xlwt

from lsa_pipeline.sources.parse_cache import clear_parse_cache
from lsa_pipeline.sources.tabular.excel.sheet_packing import WorkbookBudget
from tests.support.sources import read_source, write_workbook
from tests.support.workbooks import SHEET_WRITERS, Cell, SheetSpec, write_archive

LONG_SETTINGS = {"id": "person", "parts": "task", "part_id": "task", "weight": "hours"}
WIDE_SETTINGS = {"id": "person", "parts": "task", "wide": True}


@pytest.fixture(
    params=[(suffix, is_packed) for suffix in SHEET_WRITERS for is_packed in (False, True)], ids=str
)
def write_sheet(request, tmp_path, monkeypatch):
    suffix, is_packed = request.param
    monkeypatch.setattr(WorkbookBudget, "is_sparse", lambda *_: is_packed)
    clear_parse_cache()
    return lambda *arguments, **keywords: SHEET_WRITERS[suffix](
        tmp_path / f"t.{suffix}", SheetSpec(*arguments, **keywords)
    )


@pytest.mark.parametrize("shard_bytes", [5, 10_000])
def test_a_merged_cell_applies_to_all_its_rows(write_sheet, shard_bytes):
    rows = [
        [],
        [None, "id", "text", "course"],
        [None, "a", "Pump", "Fluids"],
        [None, "b", "Bleed", "stale"],
        [None, "c", "Splice"],
    ]
    path = write_sheet(rows, [(2, 3, 3, 3)])
    result = read_source(
        path, shard_bytes, id="id", text="text", keep="course", group_by={"course": "course"}
    )
    assert result.get_column("course") == ["Fluids", "Fluids", None]
    assert [link[1:3] for link in result.links] == [("Fluids", "a"), ("Fluids", "b")]
    assert list(read_source(path, shard_bytes, where={"course": "Fluids"}).texts) == ["a", "b"]


def test_merged_ids_and_weights_apply_to_each_link(write_sheet):
    path = write_sheet(
        [["person", "task", "hours"], ["p", "a", 1.125], [None, "b"]], [(1, 2, 0, 0), (1, 2, 2, 2)]
    )
    assert read_source(path, **LONG_SETTINGS).links == [
        ("thing", "p", "a", 1.125),
        ("thing", "p", "b", 1.125),
    ]


def test_merged_text_is_read_once_and_a_section_title_is_no_record(write_sheet):
    rows = [
        ["id", "title", "details", "note"],
        ["Part one"],
        ["a", "Pump", None, "x"],
        [None, None, None, "y"],
    ]
    result = read_source(
        write_sheet(rows, [(1, 1, 0, 3), (2, 3, 0, 0), (2, 3, 1, 2)]), id="id", text=["title", "details"]
    )
    assert [(row["id"], row["text"]) for row in result.objects] == [("a", "Pump")]
    assert result.dropped == {"row merged across the table": 1, "row merged with the row above": 1}
    assert result.read_count == 3


@pytest.mark.parametrize("id_ranges", [[(1, 2, 0, 0)], []])
def test_a_header_of_two_rows_names_each_column(write_sheet, id_ranges):
    rows = [["Report"], ["person", "2025", None, "2026"], [None, "a", "b", "a", "c"], ["p", 1, 2, 3, 4]]
    path = write_sheet(rows, [(0, 0, 0, 4), *id_ranges, (1, 1, 1, 2), (1, 1, 3, 4)])
    assert [link[2:] for link in read_source(path, **WIDE_SETTINGS).links] == [
        ("2025 a", 1),
        ("b", 2),
        ("2026 a", 3),
        ("c", 4),
    ]


def test_the_lower_header_row_is_not_a_record(write_sheet):
    rows = [["id", "text", "Hours"], [None, None, "min", "max"], ["a", "Pump", 1, 2]]
    result = read_source(write_sheet(rows, [(0, 1, 0, 0), (0, 1, 1, 1), (0, 0, 2, 3)]), id="id", text="text")
    assert (result.texts, result.read_count) == ({"a": "Pump"}, 1)


def test_a_merged_note_beside_the_header_hides_no_record(write_sheet):
    path = write_sheet([["id", "text", "Note"], ["a", "Pump"], ["b", "Weld"]], [(0, 2, 2, 2)])
    assert read_source(path).texts == {"a": "Pump", "b": "Weld"}


def test_numbers_are_read_as_displayed_and_weights_as_stored(write_sheet):
    row = [Cell(42, "00000", "00042"), Cell(1.1, "0.00", "1.10"), Cell(0.214, "0%", "21%")]
    path = write_sheet([["person", "task", "hours"], row])
    assert read_source(path, **LONG_SETTINGS).links == [("thing", "00042", "1.10", 0.214)]
    assert read_source(path, id="person", text="hours").texts == {"00042": "21%"}


@pytest.mark.parametrize("shard_bytes", [3, 10_000])
def test_hidden_rows_and_columns_are_counted_and_not_read(write_sheet, shard_bytes):
    rows = [["person", "a", "b"], ["p", 1, 2], ["q", 3, 4], ["r", 5, 6]]
    path = write_sheet(rows, hidden_rows=[2], hidden_columns=[1])
    result = read_source(path, shard_bytes, **WIDE_SETTINGS)
    assert result.links == [("thing", "p", "b", 2), ("thing", "r", "b", 6)]
    assert (result.dropped, result.omitted, result.read_count) == ({"hidden row": 1}, {"hidden column": 1}, 3)
    assert read_source(path, shard_bytes, text="a").texts == {"t:1": "1", "t:3": "5"}


def test_struck_out_cells_are_counted_and_not_read(write_sheet):
    struck = Cell("Old", is_struck=True)
    path = write_sheet([["id", "text", "note"], ["a", struck, "x"], ["b", "Pump", struck], [struck, "Weld"]])
    result = read_source(path, id="id", text="text", keep="note")
    assert (result.texts, result.get_column("note")) == ({"b": "Pump"}, [None])
    assert (result.dropped, result.omitted) == ({"struck-out row": 2}, {"struck-out text": 1})


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_formula_without_a_result_is_rejected_in_the_columns_that_are_read(tmp_path, suffix):
    spec = SheetSpec([["id", "text", "note"], ["a", "Pump", "=1+1"], ["b", "=A2"]])
    path = SHEET_WRITERS[suffix](tmp_path / f"t.{suffix}", spec)
    result = read_source(path)
    assert result.texts == {"a": "Pump"}
    assert "row 3: column 'text' contains a formula that has no stored result" in result.rejects[0]
    assert len(read_source(path, id="id", text="text", keep="note").rejects) == 2


@pytest.mark.parametrize(("results", "expected"), [((0, 0), []), (("Pump", 0), ["Pump", "0"])])
def test_the_placeholder_results_of_xlsxwriter_are_not_text(tmp_path, results, expected):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "text")
        for row, value in enumerate(results, 1):
            sheet.write_formula(row, 0, "=B1", None, value)
    result = read_source(tmp_path)
    assert (result.get_column("text"), len(result.rejects)) == (expected, 2 - len(expected))


def test_rich_text_keeps_exponents_and_loses_struck_out_runs(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        struck, raised = book.add_format({"font_strikeout": True}), book.add_format({"font_script": 1})
        sheet.write_row(0, 0, ["text", "key"])
        sheet.write_rich_string(1, 0, "Apply ", struck, "20 ", "10", raised, "3", " Pa")
        sheet.write(1, 1, "secret", book.add_format({"num_format": ";;;"}))
    result = read_source(tmp_path, text=["text", "key"])
    assert result.get_column("text") == ["Apply 10^3 Pa"]
    assert result.omitted == {"struck-out text": 1, "hidden text": 1}


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", Data=[["text"], ["Pump"]], Key=[["text"], ["Secret"]])
    book = openpyxl.load_workbook(path)
    book["Key"].sheet_state = "hidden"
    book.save(path)
    result = read_source(path)
    assert (result.get_column("text"), result.omitted) == (["Pump"], {"hidden sheet": 1})
    assert read_source(path, sheet="Key").get_column("text") == ["Secret"]


@pytest.mark.parametrize("part", ["content.xml", "encrypted-package"])
def test_an_encrypted_ods_file_is_reported_as_encrypted(tmp_path, part):
    manifest = f'<manifest:file-entry manifest:full-path="{part}"><manifest:encryption-data/>'
    path = write_archive(tmp_path / "t.ods", {"META-INF/manifest.xml": manifest, part: bytes(range(256))})
    assert read_source(path).rejects == [f"{path}: is encrypted. Save a copy without a password"]


@pytest.mark.parametrize("shard_bytes", [3, 10_000])
def test_comments_and_drawings_of_xlsx_are_counted(tmp_path, shard_bytes):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet, chart = book.add_worksheet(), book.add_chart({"type": "bar"})
        sheet.write_column(0, 0, ["text", "Pump", "Weld"])
        for row in 1, 2:
            sheet.write_comment(row, 0, "secret")
        sheet.insert_textbox(1, 0, "Legend")
        chart.add_series({"values": "=Sheet1!$B$1:$B$2"})
        sheet.insert_chart(1, 2, chart)
        book.add_worksheet().write_comment(0, 0, "in a sheet that is not read")
    result = read_source(tmp_path, shard_bytes)
    assert result.get_column("text") == ["Pump", "Weld"]
    assert result.omitted == {"comment": 2, "text box": 1, "chart": 1}


def test_a_drawing_in_an_ods_cell_is_counted_and_is_not_part_of_its_value(tmp_path):
    path = SHEET_WRITERS["ods"](tmp_path / "t.ods", SheetSpec([["id", "text"], [7, "Pump"]]))
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    image = '<draw:frame><draw:image xlink:href="a.png"/><svg:desc>Logo</svg:desc></draw:frame>'
    box = "<draw:custom-shape><text:p>Legend</text:p><draw:enhanced-geometry/></draw:custom-shape>"
    comment = "<office:annotation><text:p>secret</text:p></office:annotation>"
    xml = parts["content.xml"].replace("<text:p>7</text:p>", f"{comment}<text:p>7</text:p>{image}")
    xml = xml.replace("Pump</text:p>", f"Pump</text:p>{box}")
    result = read_source(write_archive(path, parts | {"content.xml": xml}))
    assert (result.texts, result.omitted) == ({"7": "Pump"}, {"comment": 1, "image": 1, "text box": 1})


def test_an_xls_sheet_continues_after_an_embedded_chart(tmp_path, monkeypatch):
    def pack_record(record_type, payload=b""):
        return struct.pack("<HH", record_type, len(payload)) + payload

    def pack_object(object_type):
        return pack_record(0x5D, struct.pack("<3H20x", 0x15, 0x12, object_type))

    text = pack_record(0x1B6, struct.pack("<10xH6x", 5))
    chart = pack_object(5) + pack_record(0x809, struct.pack("<2H12x", 0x600, 0x20)) + pack_record(0x0A)
    pack_merged_ranges = xlwt.Worksheet._Worksheet__merged_rec
    drawings = chart + pack_object(6) + text + pack_object(0x19) + text
    monkeypatch.setattr(
        xlwt.Worksheet, "_Worksheet__merged_rec", lambda sheet: drawings + pack_merged_ranges(sheet)
    )
    spec = SheetSpec([["id", "text"], ["a", "Pump"], ["b"]], [(1, 2, 1, 1)])
    result = read_source(SHEET_WRITERS["xls"](tmp_path / "t.xls", spec))
    assert result.texts == {"a": "Pump", "b": "Pump"}
    assert result.omitted == {"chart": 1, "text box": 1, "comment": 1}
