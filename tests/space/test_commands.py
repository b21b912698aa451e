import csv
import io
import json

import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner

from lsa_pipeline.cli.main import main
from lsa_pipeline.errors import InputError
from lsa_pipeline.utils.spreadsheets import serialize_csv, serialize_xlsx


def run_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_search_and_similar_print_the_reader_results(store, space):
    result = run_cli(
        "search", store, "jury zebra", "--kind", "note", "--where", "grade=3", "--top", 3, "--json"
    )
    hits = space.search("jury zebra", "note", 3, {"grade": "3"})
    assert [(hit["id"], hit["score"]) for hit in json.loads(result.stdout)] == [
        (hit.id, hit.score) for hit in hits
    ]
    assert "Unknown words: zebra" in result.stderr
    printed = json.loads(run_cli("similar", store, "shelf", "law 0", "--to", "note", "--json").stdout)
    assert [hit["id"] for hit in printed] == [hit.id for hit in space.similar("shelf", "law 0", "note")]


def test_empty_result_prints_its_reason(store):
    result = run_cli("search", store, "zebra", "--json")
    assert (result.exit_code, json.loads(result.stdout)) == (0, [])
    assert "None of the query's words is known" in result.stderr


def test_query_file_is_answered_in_order(store, tmp_path):
    (tmp_path / "queries.csv").write_text("id,need\n1,Okonkwo\n2,zebra\n3,ZX-9931Q\n")
    arguments = ["--queries", tmp_path / "queries.csv", "--text", "need", "--kind", "note"]
    rows = csv.DictReader(io.StringIO(run_cli("search", store, *arguments, "--csv").stdout))
    assert [(row["query"], row["id"]) for row in rows] == [("Okonkwo", "name"), ("ZX-9931Q", "code")]


def test_output_escapes_formulas_and_control_characters(store, tmp_path):
    arguments = ["search", store, "sum a1", "--kind", "note"]
    assert "=SUM(A1)" in run_cli(*arguments).stdout
    assert "\x1b" not in CliRunner().invoke(main, list(map(str, arguments)), color=True).stdout
    assert next(csv.DictReader(io.StringIO(run_cli(*arguments, "--csv").stdout)))["snippet"].startswith(
        "'=SUM"
    )
    assert run_cli(*arguments, "-o", tmp_path / "hits.xlsx").exit_code == 0
    cell = openpyxl.load_workbook(tmp_path / "hits.xlsx").active["F2"]
    assert (cell.data_type, cell.value[:8]) == ("s", "=SUM(A1)")


def test_spreadsheets_keep_numbers_and_reject_oversized_cells():
    row = [np.float32(-0.5), "-5", "@x", None, float("nan"), ["+a", "b"]]
    assert serialize_csv(["=a"], [row]) == b"'=a\r\n-0.5,'-5,'@x,,,'+a; b\r\n"
    cells = openpyxl.load_workbook(io.BytesIO(serialize_xlsx(["a"], [row]))).active[2]
    assert [cell.value for cell in cells] == [-0.5, "-5", "@x", None, None, "+a; b"]
    with pytest.raises(InputError, match="Row 2 does not fit"):
        serialize_xlsx(["a"], [["x" * 40_000]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either TEXT"),
        (["a", "-o", "hits.txt"], ".csv or .xlsx"),
        (["a", "--version", "9"], "no version 9"),
    ],
)
def test_invalid_options_fail(store, arguments, message):
    result = run_cli("search", store, *arguments)
    assert result.exit_code != 0
    assert message in result.stderr
