"""GIFT and Aiken. The items are made up."""

import gzip

import pytest

from lsa_pipeline.sources import read_columns
from tests.support.sources import read_source, write_file

AIKEN = (
    "Which fluid\nstops a car?\nA. Fuel\nB. Brake fluid\nANSWER: B\n\n"
    "Which are tools?\nA) Saw\nB) Oil\nC) Awl\nAnswer: a, c\n"
)
GIFT = (
    "// made up\n$CATEGORY: $course$/top/Cars\n\n"
    "::q1:: Which fluid stops a car? {~Fuel =Brake fluid#Yes}\n\nOil floats.{T}\n"
)


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ("Tools? {~%50%Saw ~%-100%Oil ~%50%Awl}", "Tools?\nSaw\nAwl"),
        ("Best? {~%50%Awl =Saw ~Oil}", "Best?\nSaw"),
        ("Oil sinks.{FALSE#No.#Yes.####It is light.}", "Oil sinks.\nFalse"),
        ("A {~nail =bolt} has a thread.", "A _____ has a thread.\nbolt"),
        ("Turns nuts?{=wrench =Wrench =spanner =%50%pliers =%0%*#No}", "Turns nuts?\nwrench\nspanner"),
        ("Match.{\n=saw -> wood\n=file -> steel\n= -> oil\n}", "Match.\nsaw: wood\nfile: steel"),
        ("Volts?{#12:0.5}", "Volts?\n12"),
        ("Volts?{#\n=11..13#Yes\n=%50%10:2\n}", "Volts?\n11 to 13"),
        ("Explain.{####Any answer}", "Explain."),
        (r"::a\:b::Is \{x\} \= 1\#?{=x \= 1 ~x \~ 2}", "Is {x} = 1#?\nx = 1"),
        ("Law?{\n=V = IR#since I = V/R\n~V = I\n}", "Law?\nV = IR"),
        ("[html]<p>Oil &amp; <b>gas</b>?</p>{=<p>Fuels</p>~[plain]a<b}", "Oil & gas?\nFuels"),
        ("If x<y and y<z, is x<z?{T}", "If x<y and y<z, is x<z?\nTrue"),
        ('<p title="a<b">Is x<y?</p>{=x<y ~y<x}<br>', "Is x<y?\nx<y"),
        ("[markdown]Is **oil** a fuel?{T}", "Is oil a fuel?\nTrue"),
    ],
)
def test_each_gift_item_type_gives_its_correct_answers(tmp_path, item, expected):
    result = read_source(write_file(tmp_path / "b.gift", item))
    assert (result.texts, result.rejects) == ({"b:1": expected}, [])


@pytest.mark.parametrize("content", [AIKEN, GIFT], ids=["aiken", "gift"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_text_file_is_recognized_as_a_bank(tmp_path, content, newline, encoding):
    path = write_file(tmp_path / "b.txt.gz", gzip.compress(content.replace("\n", newline).encode(encoding)))
    last_text = "Which are tools?\nSaw\nAwl" if content == AIKEN else "Oil floats.\nTrue"
    expected = {"b:1": "Which fluid stops a car?\nBrake fluid", "b:2": last_text}
    assert read_source(path, 10, encoding=encoding).texts == expected


def test_aiken_questions_may_quote_long_passages(tmp_path):
    path = write_file(tmp_path / "b.txt", AIKEN.replace("Which", "Brakes get hot. " * 200 + "Which"))
    assert list(read_source(path).texts) == ["b:1", "b:2"]


def test_a_manual_with_review_questions_stays_a_document(tmp_path):
    prose = "Brakes turn motion into heat.\n\n" * 20
    for name, content in {"a": prose + AIKEN, "b": prose + GIFT, "c": "int main() {}\n"}.items():
        write_file(tmp_path / f"{name}.txt", content)
    assert set(read_source(tmp_path).get_column("document")) == {"a", "b", "c"}


@pytest.mark.parametrize(
    "text",
    ["We study $A^{T}$.", r"The field \mathbb{F} is finite.", 'Call print(f"{t}").', "Sets {a} and {T}."],
)
def test_text_with_the_braces_of_tex_or_code_stays_a_document(tmp_path, text):
    assert read_source(write_file(tmp_path / "a.txt", text)).texts == {"a": text}


def test_a_bank_has_columns_like_a_table(tmp_path):
    path = write_file(tmp_path / "b.txt", GIFT + "\n::intro::Read this first.\n")
    result = read_source(path, text="question", keep="name", group_by={"test": "category"})
    assert (result.get_column("name"), result.links[0]) == (["q1", None], ("test", "Cars", "b:1", 1))
    assert (result.dropped, result.omitted, result.read_count) == (
        {"text without a question": 1},
        {"feedback": 1},
        3,
    )
    table = read_columns(write_file(tmp_path / "a.txt", AIKEN), ["question"], answer="answer")
    assert (table["answer"].to_pylist(), table["A"].to_pylist()) == (
        ["Brake fluid", "Saw\nAwl"],
        ["Fuel", "Saw"],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GIFT + "\nOpen? {=a ~b\n", "line 8: expected one pair of braces"),
        (GIFT + "\nOne{T}\nTwo{F}\n", "line 8: expected one pair of braces"),
        (GIFT + "\nNone? {~a ~b}\n", "line 8: no answer is marked as correct"),
        (AIKEN + "Q?\nA. x\nB. y\nANSWER: D\n", "line 12: the answer 'D' names none of the options (A, B)"),
        (AIKEN + "Q?\nA. x\nB. y\n", "line 12: the item has no line such as `ANSWER: B`"),
        (
            AIKEN + "Q?\nA. x\nB. y\n\nR?\nA. v\nB. w\nANSWER: A\n",
            "line 12: the option 'A. v' is out of sequence",
        ),
    ],
)
def test_a_malformed_item_is_rejected_with_its_line(tmp_path, content, message):
    result = read_source(write_file(tmp_path / "b.txt", content))
    assert (len(result.objects), len(result.rejects)) == (2, 1)
    assert message in result.rejects[0]
