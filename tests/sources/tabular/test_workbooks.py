import pytest

from lsa_pipeline.apps.tables import read_columns
from tests.support.sources import read_source, write_workbook
from tests.support.workbooks import SHEET_WRITERS, SheetSpec

ROWS = [["person", "task", "hours"], ["007", "Café", 1.125], [8823, "1E5", 2000]]


@pytest.mark.parametrize("suffix", ["xls", "ods", "xlsb"])
def test_xls_ods_and_xlsb_are_read(tmp_path, suffix):
    SHEET_WRITERS[suffix](tmp_path / f"t.{suffix}", SheetSpec(ROWS))
    result = read_source(tmp_path, id="person", parts="task", part_id="task", weight="hours")
    assert result.links == [("thing", "007", "Café", 1.125), ("thing", "8823", "1E5", 2000)]


def test_read_shard_and_read_columns_parse_numbers_equally(tmp_path):
    rows = [["person", "task", "hours"], ["a", "t", "2.000"], ["b", "t", "12,5"]]
    path = write_workbook(tmp_path / "t.xlsx", Data=rows)
    links = read_source(path, id="person", parts="task", part_id="task", weight="hours").links
    assert [link[3] for link in links] == [2000, 12.5]
    assert read_columns(path, ["hours"], numbers=["hours"])["hours"].to_pylist() == [2000, 12.5]
    path = write_workbook(tmp_path / "t.xlsx", Data=[*rows, ["c", "t", -1.125], ["d", "t", 1.125]])
    stored = read_columns(path, ["hours"], numbers=["hours"], decimal=",")
    assert stored["hours"].to_pylist() == [2000, 12.5, -1.125, 1.125]


def test_boolean_cells_are_distinct_from_numbers(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", Data=[["text"], [1], [True], [0], [False]])
    assert read_source(path).get_column("text") == ["1", "TRUE", "0", "FALSE"]
