import pytest

from lsa_pipeline.apps.tables import read_columns
from lsa_pipeline.errors import InputError


@pytest.mark.parametrize(
    "content",
    [
        b"name,mark\n007,-1.5\nb,\n\nc,2.125\n",
        b"\xef\xbb\xbf Name ;MARK\r\n007;-1,5\r\nb;\r\n;\r\nc;2,125\r\n",
        "name\tmark\n007\t−1.5\nb\t\n\nc\t2.125\n".encode(),
    ],
)
def test_columns_are_read_in_several_dialects(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    table = read_columns(tmp_path / "t.csv", ["name"], optional=["mark", "absent"], numbers=["mark"])
    expected = {"name": ["007", "b", "c"], "mark": [-1.5, None, 2.125], "_row": [2, 3, 5]}
    assert table.drop_columns("_file").to_pydict() == expected


def test_the_error_names_a_malformed_row(tmp_path):
    (tmp_path / "t.csv").write_text("name,mark\na,1\nb,2,3\nc,4\n")
    with pytest.raises(InputError, match=r"t\.csv, row 3: expected 2 cells"):
        read_columns(tmp_path / "t.csv", ["name", "mark"])


def test_a_row_of_totals_is_rejected(tmp_path):
    (tmp_path / "t.csv").write_text("name,mark\na,1\nb,2\nTotal,3\n")
    with pytest.raises(InputError, match="row 4: is a row of totals"):
        read_columns(tmp_path / "t.csv", ["name", "mark"], numbers=["mark"])
    (tmp_path / "t.csv").write_text("name,mark\na,1\nb,2\ntotal,5\n")
    assert len(read_columns(tmp_path / "t.csv", ["name", "mark"], numbers=["mark"])) == 3
