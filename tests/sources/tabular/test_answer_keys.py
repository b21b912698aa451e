import json

import pytest

from lsa_pipeline.errors import InputError
from tests.support.sources import read_source, write_file


def read_items(tmp_path, content, name="e.csv"):
    result = read_source(write_file(tmp_path / name, content), text="q", answer="key")
    return [text.split("\n")[1:] for text in result.get_column("text")], result.rejects


@pytest.mark.parametrize(
    "key",
    [
        "A,C",
        "c; a",
        "AC",
        "A C",
        "A and C",
        "(a), (c)",
        "A|C",
        "A/C",
        "['A', 'C']",
        "1,3",
        "[0, 2]",
        "Red; blue",
    ],
)
def test_a_key_selects_several_options(tmp_path, key):
    assert read_items(tmp_path, f'q,A,B,C,key\nQ,red,green,blue,"{key}"\n') == ([["red", "blue"]], [])


def test_a_key_can_be_a_list(tmp_path):
    items = [{"q": "Q", "choices": ["red", "green", "blue"], "key": key} for key in ([0, 2], [1])]
    assert read_items(tmp_path, json.dumps(items), "e.json") == ([["red", "blue"], ["green"]], [])


def test_the_text_of_an_option_is_not_split(tmp_path):
    assert read_items(tmp_path, 'q,A,B,C,key\nQ,7,8,"1,2","1,2"\n') == ([["1,2"]], [])


@pytest.mark.parametrize(
    ("key", "message"),
    [("A,E", "names none"), ("cab", "names none"), ("A,C", "empty option"), ("TRUE", "names none")],
)
def test_a_partly_invalid_key_is_rejected(tmp_path, key, message):
    _, [reject] = read_items(tmp_path, f'q,A,B,C,key\nQ,red,green,,"{key}"\nQ,red,green,,B\n')
    assert message in reject


@pytest.mark.parametrize(
    "content",
    [
        "q,key\nQ,TRUE\nQ,false\n",
        "q,topic,key\nQ,oil,T\nQ,oil,F\n",
        "q,A,B,key\nQ,True,False,T\nQ,True,False,B\n",
        "q,A,B,C,D,E,F,key\nQ,,,,,,,TRUE\nQ,,,,,,,F\nQ,1,2,3,4,5,False,F\n",
    ],
)
def test_true_or_false_items_need_no_options(tmp_path, content):
    answers, rejects = read_items(tmp_path, content)
    assert (answers[:2], rejects) == ([["True"], ["False"]], [])


def test_other_items_need_options(tmp_path):
    with pytest.raises(InputError, match="Name them with `options`"):
        read_items(tmp_path, "q,key\nQ,B\n")
