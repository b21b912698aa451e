import pickle
from dataclasses import asdict, dataclass
from typing import Any, Literal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from lsa_pipeline.utils.results import ResultList, create_table_method


@dataclass(frozen=True)
class Passage:
    id: str
    page: int | None


class Finding(Struct, frozen=True):
    id: str
    status: Literal["new", "old"]
    nearest: Passage | None
    sources: list[Passage]
    origin: tuple[str, int] | None
    columns: dict[str, Any]


class Report(Struct, frozen=True):
    missing: list[Passage]
    taught: list[Passage]

    to_arrow = create_table_method("missing", "taught", label="finding")


FINDINGS = [
    Finding("a", "new", Passage("p", 3), [Passage("q", None)], ("answer", 2), {"unit": 7, "status": "x"}),
    Finding("b", "old", None, [], None, {"unit": "HQ"}),
]


def test_nested_fields_and_kept_columns_become_columns():
    assert ResultList(FINDINGS, Finding).to_arrow().to_pydict() == {
        "id": ["a", "b"],
        "status": ["new", "old"],
        "nearest_id": ["p", None],
        "nearest_page": [3, None],
        "sources": [[{"id": "q", "page": None}], []],
        "origin_0": ["answer", None],
        "origin_1": [2, None],
        "unit": ["7", "HQ"],
        "columns_status": ["x", None],
    }


def test_empty_result_has_the_same_column_types():
    schema = ResultList(FINDINGS, Finding).to_arrow().drop_columns(["unit", "columns_status"]).schema
    assert ResultList([], Finding).to_arrow().schema == schema


def test_table_method_concatenates_and_labels_fields():
    table = Report([Passage("p", 1)], [Passage("q", None)]).to_arrow()
    assert table.to_pydict() == {"finding": ["missing", "taught"], "id": ["p", "q"], "page": [1, None]}


def test_pandas_polars_and_parquet_accept_the_table():
    table = pickle.loads(pickle.dumps(ResultList(FINDINGS, Finding))).to_arrow()
    pq.write_table(table, sink := pa.BufferOutputStream())
    assert pq.read_table(sink.getvalue()).to_pylist() == table.to_pylist()
    assert pl.DataFrame(table).to_dicts() == table.to_pylist()
    assert table.to_pandas()["id"].tolist() == ["a", "b"]


def test_a_dataclass_with_a_result_list_converts_to_a_dict():
    @dataclass
    class Result:
        passages: list[Passage]

    assert asdict(Result(ResultList([Passage("p", 1)], Passage))) == {"passages": [{"id": "p", "page": 1}]}
