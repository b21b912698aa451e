import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources import RejectsError, read_columns
from tests.support.sources import read_source

COLUMNS = {
    "id": [1, 2, 3],
    "text": ["Clean", None, "Weld"],
    "unit": ["A", "B", None],
    "tags": [["x", "y"], [], ["z"]],
}


@pytest.mark.parametrize(
    "create_table",
    [
        pa.table,
        pa.record_batch,
        lambda columns: pa.table(columns).to_reader(1),
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).set_index("id").astype({"unit": "category"}),
        lambda columns: pl.DataFrame(columns, schema_overrides={"unit": pl.Categorical}),
    ],
)
def test_each_library_gives_the_same_records(create_table):
    result = read_source(
        None, data=create_table(COLUMNS), id="id", text=["text", "tags"], keep=["unit", "tags"]
    )
    assert result.texts == {"1": "Clean\nx\ny", "3": "Weld\nz"}
    assert (result.get_column("unit"), result.get_column("tags")) == (["A", None], [["x", "y"], ["z"]])
    assert result.dropped == {"empty text": 1}
    table = read_columns(create_table(COLUMNS), ["Text"], optional=["id", "other"], numbers=["id"])
    assert table.select(["Text", "id"]).to_pydict() == {"Text": ["Clean", "", "Weld"], "id": [1, 2, 3]}


def test_pandas_columns_may_mix_types_and_lack_values():
    frame = pd.DataFrame({"id": [7, "x", 9], 0: ["Clean", 12, float("nan")], "unused": [object()] * 3})
    assert read_source(None, data=frame, id="id", text="0").texts == {"7": "Clean", "x": "12"}


def test_errors_name_the_row_and_do_not_print_the_table():
    with pytest.raises(RejectsError, match=r"^<data>/table, row 2: the score"):
        read_columns(pd.DataFrame({"score": ["1", "many"]}), ["score"], numbers=["score"])
    with pytest.raises(InputError, match=r"^The table has no rows\.$"):
        read_columns(pl.DataFrame({"score": []}), ["score"])
    with pytest.raises(InputError, match="found a value of type Series"):
        read_columns(pl.Series([1]), ["score"])


def test_pandas_types_are_read_as_they_are_displayed():
    frame = pd.DataFrame(
        {
            "text": [["Weld", None, "Cook"], ["Clean"]],
            "month": pd.period_range("2026-01", periods=2, freq="M"),
            "band": pd.cut([1, 7], [0, 5, 10]),
            "since": [datetime.date(2026, 5, 1), 5],
            "level": pd.Series([1.5, None], dtype="float16"),
        }
    )
    result = read_source(None, data=frame, text=["text", "level"], keep=["month", "band", "since"])
    assert [text.split() for text in result.texts.values()] == [["Weld", "Cook", "1.5"], ["Clean"]]
    assert [result.get_column(name) for name in ("month", "band", "since")] == [
        ["2026-01", "2026-02"],
        ["(0, 5]", "(5, 10]"],
        ["2026-05-01", "5"],
    ]


def test_a_duration_is_a_weight_in_hours_and_a_timestamp_matches_its_date():
    frame = pd.DataFrame(
        {
            "id": "p",
            "task": ["a", "b", "c"],
            "time": pd.to_timedelta([90, 1500, 1], "min"),
            "day": pd.to_datetime(["2026-05-01 00:00", "2026-05-02 08:30", "2026-05-01 08:30"]),
        }
    )
    where = {"day": ["2026-05-01", "2026-05-02 08:30:00"]}
    result = read_source(None, data=frame, id="id", parts="task", part_id="task", weight="time", where=where)
    assert result.links == [("thing", "p", "a", 1.5), ("thing", "p", "b", 25)]


def test_nested_polars_columns_are_kept():
    columns = {
        "unit": [{"name": "A"}] * 2,
        "photo": [b"\xff"] * 2,
        "tags": [["x"], []],
        "grid": [[["y"]]] * 2,
    }
    frame = pl.DataFrame(
        columns | {"text": ["Weld", None]}, schema_overrides={"tags": pl.List(pl.Categorical)}
    )
    [row] = read_source(None, data=frame, text=["text", "tags"], keep=list(columns)).objects
    assert {name: row[name] for name in columns} == {name: values[0] for name, values in columns.items()}
    assert row["text"] == "Weld\nx"
