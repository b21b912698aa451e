import csv
from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

from lsa_pipeline import grade, open_space
from lsa_pipeline.apps.grading import Conflict
from lsa_pipeline.apps.grading.quantities import find_quantities
from lsa_pipeline.encoders import ENGLISH_MODEL
from lsa_pipeline.encoders.inference import INFERENCE_MODEL, load_inference_model
from lsa_pipeline.errors import InputError, NotFoundError
from tests.support.topic_corpus import run_cli_json, write_csv

CASES = [
    block.splitlines()
    for block in Path(__file__).with_name("conflict_cases.txt").read_text().split("\n\n")[1:]
]
REFERENCE = "The doctor puts the bandage 2 to 4 inches above the wound. Tighten it, and do not loosen it."


@pytest.fixture(scope="module")
def inference_model():
    try:
        load_inference_model(INFERENCE_MODEL)
    except NotFoundError as error:
        pytest.skip(f"the model hub cannot be reached: {error}")
    return INFERENCE_MODEL


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0][:30])
def test_only_contradictions_are_flagged(topic_space, case):
    reference, *answers = case
    grades = grade(topic_space, [answer[2:] for answer in answers], [reference])
    flagged = [answer for answer, result in zip(answers, grades, strict=True) if "conflict" in result.flags]
    assert flagged == [answer for answer in answers if answer.startswith("-")]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("2 to 4", "12 to 14", Conflict("number", "12 to 14 inches", "2 to 4 inches")),
        ("inches", "feet", Conflict("number", "2 to 4 feet", "2 to 4 inches")),
        ("above", "below", Conflict("opposite", "below", "above")),
        ("Tighten", "Never tighten", Conflict("negation", "Never tighten it", "Tighten it")),
    ],
)
def test_conflict_names_the_words_and_loses_its_score(topic_space, old, new, expected):
    answers = [REFERENCE.replace(old, new), "Bandage it tight, 5-10 cm above the wound."]
    wrong, right = grade(topic_space, answers, [REFERENCE])
    assert (wrong.conflicts, right.conflicts) == ([expected], [])
    assert wrong.score <= 0.3 < right.score


@pytest.mark.parametrize(
    ("reference", "answer"),
    [
        ("1,000 psi", "1000 psi"),
        ("1,000 psi", "one thousand psi"),
        ("3/4", "0.75"),
        ("2.5 mm", "2,50 millimetres"),
        ("1 1/2 hours", "90 minutes"),
        ("-40 degrees", "minus forty degrees"),
        ("3e8 m/s", "300 million metres per second"),
    ],
)
def test_equal_numbers_score_equally(topic_space, reference, answer):
    [result] = grade(topic_space, [answer], [reference])
    assert (result.score, result.flags) == (pytest.approx(1, abs=1e-3), [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("two hundred and five", [(205, 205)]),
        ("between 2 and 4 cm, 5-10 cm", [(2, 4), (5, 10)]),
        ("10 degrees below zero", [(-10, -10)]),
        ("3 × 10^8 and 0,125", [(3e8, 3e8), (0.125, 0.125)]),
        ("1. Check the F-16 and H2O, version 1.2.3, one by one", []),
    ],
)
def test_quantities_are_parsed(text, expected):
    assert [(mention.quantity.first, mention.quantity.last) for mention in find_quantities(text)] == expected


def test_exchange_between_clauses_names_both_clauses(topic_space):
    answer = "Glucagon lowers blood sugar, insulin raises it."
    references = ["Insulin lowers blood sugar, glucagon raises it.", answer]
    [result] = grade(topic_space, [answer], references[:1])
    assert result.conflicts == [
        Conflict("roles", *(text.replace(",", " …").removesuffix(".") for text in (answer, references[0])))
    ]
    assert grade(topic_space, [answer], references)[0].conflicts == []


def test_any_close_reference_supports_an_answer(topic_space):
    answers, references = ["It has 4 brakes.", "It has 6 brakes."], ["It has 2 brakes.", "It has 4 brakes."]
    assert [bool(result.conflicts) for result in grade(topic_space, answers, references)] == [False, True]


def test_command_reports_conflicts_of_the_inference_model(topic_store, tmp_path, inference_model):
    reference = "The doctor puts a bandage on the wound."
    rows = [
        [reference, answer]
        for answer in ("The doctor ignores the wound.", "A physician dresses the wound.", "")
    ]
    path = write_csv(tmp_path / "answers.csv", "reference answer", rows)
    by_rules, by_model = (
        run_cli_json("grade", topic_store, path, *options)["answers"]
        for options in ([], ["--inference-model", inference_model])
    )
    assert [row["flags"] for row in by_rules] == [[], [], ["empty"]]
    assert [row["flags"] for row in by_model] == [["conflict"], [], ["empty"]]
    assert by_model[0]["conflicts"] == [f'inference: "{rows[0][1]}" against "{reference}"']
    assert by_model[0]["score"] < 0.3 < by_model[1]["score"]


def test_inference_model_compares_long_texts_by_sentences(topic_space, inference_model):
    context = "The driver checks the brakes and the fuel. " * 10
    answer, reference = "The doctor ignores the wound.", "The doctor puts a bandage on the wound."
    [result] = grade(topic_space, [context + answer], [context + reference], inference_model=inference_model)
    assert result.conflicts == [Conflict("inference", answer, reference)]


def test_sentence_encoder_is_rejected_as_an_inference_model(topic_space, english):
    with pytest.raises(InputError, match="Expected an inference model"):
        grade(topic_space, ["oven"], ["oven"], inference_model=ENGLISH_MODEL)


def test_correct_answers_of_beetle_outscore_contradictory_ones(general_store, shared_data):
    space, answers = open_space(general_store), {}
    with open(shared_data / "essays/beetle.csv", encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["label"] in ("correct", "contradictory"):
                answers.setdefault(row["reference_answer"], []).append(row)
    is_correct = [row["label"] == "correct" for rows in answers.values() for row in rows]
    grades = [
        result
        for reference, rows in answers.items()
        for result in grade(space, [row["student_answer"] for row in rows], [reference])
    ]
    assert roc_auc_score(is_correct, [result.score for result in grades]) >= 0.72
    flagged = [bool(result.conflicts) for result, correct in zip(grades, is_correct, strict=True) if correct]
    assert sum(flagged) <= 0.05 * len(flagged)
