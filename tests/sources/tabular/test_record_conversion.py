import json

import pytest
from pydantic import ValidationError

from lsa_pipeline.sources.spec import Source
from tests.support.sources import read_source, write_file, write_workbook

LONG_SETTINGS = {"id": "person", "parts": "task", "part_id": "task", "weight": "hours"}


def read_weights(tmp_path, values, separator=";", **settings):
    rows = "".join(f'p{separator}t{separator}"{value}"\n' for value in values)
    result = read_source(
        write_file(tmp_path / "r.csv", f"person{separator}task{separator}hours\n{rows}"),
        **LONG_SETTINGS,
        **settings,
    )
    return [link[3] for link in result.links], [reject.split(": ", 1)[1] for reject in result.rejects]


def test_weights_are_parsed_in_several_notations(tmp_path):
    cells = ["12,5", "1.234,5", "1\xa0234,5", "1.234", "2e3", "25%", "1:30", "１２"]
    assert read_weights(tmp_path, cells) == ([12.5, 1234.5, 1234.5, 1234, 2000, 0.25, 1.5, 12], [])
    assert read_weights(tmp_path, ["1.234", "0.5", "1,234"], ",") == ([1.234, 0.5, 1234], [])


def test_an_ambiguous_weight_is_rejected_unless_decimal_is_set(tmp_path):
    assert "may be 1.234 or 1234" in read_weights(tmp_path, ["1,234", "3"])[1][0]
    assert read_weights(tmp_path, ["1,234", "3"], decimal=",") == ([1.234, 3], [])


@pytest.mark.parametrize("value", ["-1", "NaN", "inf", "1e999", "", "about 3", "1,2,3"])
def test_bad_weights_are_rejected(tmp_path, value):
    values, [reason] = read_weights(tmp_path, ["2", value])
    assert values == [2]
    assert "weight" in reason


def test_wide_form_gives_the_links_of_long_form(tmp_path):
    wide = write_file(tmp_path / "w.csv", "person,name,T1,T2\np1,Ann,2,\np2,Bo,x,3\np3,Cy,0,\nTotal,,3,3\n")
    long = write_file(tmp_path / "l.csv", "person,task,hours\np1,T1,2\np2,T1,1\np2,T2,3\n")
    result = read_source(wide, id="person", parts="task", wide=True, ignore="name")
    assert result.links == read_source(long, **LONG_SETTINGS).links
    assert (result.read_count, result.dropped) == (4, {"no parts": 1, "row of totals": 1})


def test_a_person_has_parts_text_and_attributes(tmp_path):
    path = write_file(
        tmp_path / "r.csv", "person,task,hours,notes,score\np1,T1,2,Flew,90\np2,,,Drove,80\np3,T1,1,,\n"
    )
    result = read_source(path, **LONG_SETTINGS, text="notes")
    assert (result.texts, [link[1] for link in result.links]) == ({"p1": "Flew", "p2": "Drove"}, ["p1", "p3"])
    attributes = read_source(path, id="person", keep="score")
    assert (attributes.get_column("text"), attributes.get_column("score")) == ([None] * 3, ["90", "80", None])


def test_a_document_is_one_object_if_its_id_is_the_file(tmp_path):
    write_file(tmp_path / "p1.txt", "Flew.\n\n" * 400)
    assert read_source(tmp_path, id="$file").texts == {"p1": "\n".join(["Flew."] * 400)}


def read_exam(tmp_path, keys, **settings):
    rows = "".join(f"Q,red,A,blue,{key}\n" for key in keys)
    result = read_source(
        write_file(tmp_path / "e.csv", "q,A,B,C,key\n" + rows), 30, text="q", answer="key", **settings
    )
    return [text.split("\n")[1] for text in result.get_column("text")], result.rejects


@pytest.mark.parametrize("keys", [["A", "b", "(C)"], [1, 2, 3], [0, 1, 2], ["Red", "A", "blue"]])
def test_each_form_of_answer_finds_the_option(tmp_path, keys):
    assert read_exam(tmp_path, keys) == (["red", "A", "blue"], [])


def test_numbers_that_may_count_from_zero_or_one_are_refused(tmp_path):
    values, rejects = read_exam(tmp_path, [1, 2])
    assert (values, len(rejects)) == ([], 2)
    assert "`answer_as`" in rejects[0]
    assert read_exam(tmp_path, [1, 2], answer_as="number") == (["red", "A"], [])
    assert "row 3: the answer 'E' names none" in read_exam(tmp_path, ["C", "E"])[1][0]


def test_options_are_read_from_a_list_column(tmp_path):
    items = [{"q": "Q", "choices": ["red", "blue"], "key": key} for key in (0, 1)]
    result = read_source(write_file(tmp_path / "e.json", json.dumps(items)), text="q", answer="key")
    assert result.get_column("text") == ["Q\nred", "Q\nblue"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weight": "hours"}, "needs `parts`"),
        ({"parts": "task", "id": "a"}, "needs `part_id`"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"text": "a", "keep": "ID"}, "cannot be named"),
        ({"group_by": {"test": "$fiel"}}, r"Did you mean '\$file'"),
    ],
)
def test_inconsistent_settings_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        Source(kind="thing", path="a", **settings)


def test_numeric_cells_ignore_the_decimal_mark_of_text_cells(tmp_path):
    rows = [["person", "task", "hours"], ["p", "a", 1.234], ["p", "b", "2.000"], ["p", "c", "1,5"]]
    write_workbook(tmp_path / "r.xlsx", Data=[*rows, ["Total", "", 9]])
    write_file(tmp_path / "r.json", json.dumps([dict(zip(rows[0], row, strict=True)) for row in rows[1:]]))
    assert [link[3] for link in read_source(tmp_path, **LONG_SETTINGS).links] == [1.234, 2000, 1.5] * 2
