import numpy as np
import pytest

from lsa_pipeline import grade, open_space
from lsa_pipeline.apps.grading.features import FeatureGroups
from lsa_pipeline.apps.grading.regression import predict_marks
from lsa_pipeline.errors import InputError
from tests.support.topic_corpus import TOPICS, generate_text, run_cli, run_cli_json, write_csv

REFERENCE = "The doctor puts a bandage on the wound, and the driver checks the brakes and the fuel."


def compute_scores(*arguments, **keywords):
    return np.array([result.score for result in grade(*arguments, **keywords)])


def test_score_increases_with_reference_coverage(topic_space):
    answers = [REFERENCE, "A doctor puts a bandage on a wound.", "A physician.", "Flour in an oven.", " ?"]
    whole, half, synonym, wrong, empty = grade(topic_space, answers, references=[REFERENCE])
    assert whole.score == pytest.approx(1, abs=1e-5)
    assert whole.score > half.score > synonym.score > wrong.score > empty.score == 0
    assert (whole.missed, half.missed) == ([], ["and the driver checks the brakes and the fuel."])
    assert set(half.missed_words) == {"driver", "checks", "brakes", "fuel"}
    assert (half.flags, wrong.flags, empty.flags) == ([], ["off-topic"], ["empty"])


def test_score_uses_the_closest_reference(topic_space):
    grades = grade(topic_space, ["butter and sugar", "no", "yes"], ["the clutch", "Butter and sugar.", "No."])
    assert [result.reference for result in grades[:2]] == [1, 2]
    assert [result.score for result in grades] == pytest.approx([1, 1, 0], abs=1e-3)


def test_copies_and_keyword_stuffing_are_flagged(topic_space):
    original = "First of all the nurses take the pulse of the patients in the ward of the hospital"
    answers = [
        REFERENCE.replace("fuel", "axle"),
        original,
        original + " today",
        "doctor bandage wound driver brakes fuel nurses engine",
        "the wound and the brakes " * 6,
        "A bandage is what the physician uses for a wound; brakes and fuel are for a driver to check.",
    ]
    grades = grade(topic_space, answers, [REFERENCE])
    assert [result.copy_of for result in grades] == [
        ("reference", 0),
        ("answer", 2),
        ("answer", 1),
        *[None] * 3,
    ]
    assert [result.flags for result in grades] == [["near-copy"]] * 3 + [["keyword-stuffed"]] * 2 + [[]]


def generate_essays(count, seed):
    """Generate essays of 100 to 600 words whose marks increase with length, vocabulary and content."""
    rng, essays = np.random.default_rng(seed), []
    rare_words = [f"term{letter}{other}x" for letter in "bcdfghjklm" for other in "bcdfghjklmnpqrtv"]
    for length, variety, content in rng.random((count, 3)):
        words = [*rng.choice(rare_words, int(5 + 80 * variety), replace=False), *TOPICS["medicine"] * 4]
        words += TOPICS["cars"][: int(12 * content)] * 2
        text = " ".join(generate_text(rng, words, 7).capitalize() for _ in range(int(7 + 36 * length)))
        essays.append((text, round(2 + 4 * length + 3 * variety + 3 * content + rng.normal(0, 0.4))))
    return essays


def test_essay_marks_depend_on_length_vocabulary_and_content(topic_space):
    marked, (texts, marks) = generate_essays(150, 0), zip(*generate_essays(80, 1), strict=True)
    grades = grade(topic_space, texts, marked=marked)
    predicted = np.array([result.score for result in grades])
    r = np.corrcoef(predicted, marks)[0, 1]
    assert r > 0.88 > 0.8 > np.corrcoef(list(map(len, texts)), marks)[0, 1]
    assert np.abs(predicted - marks).mean() < 0.8
    assert grades.agreement.r == pytest.approx(r, abs=0.05)
    assert np.mean([bool(result.flags) for result in grades]) < 0.03

    short = min(texts, key=len)
    off_topic_text = generate_text(
        np.random.default_rng(0), TOPICS["cooking"] + [f"w{n}" for n in range(99)], 300
    )
    unpadded, padded, off_topic, empty = grade(
        topic_space, [short, " ".join([short] * 5), off_topic_text, ""], marked=marked
    )
    assert unpadded.score == pytest.approx(
        predicted[texts.index(short)], abs=1e-3
    )  # independent of the batch
    assert padded.score < unpadded.score + 0.5
    assert "keyword-stuffed" in padded.flags
    assert "off-topic" in off_topic.flags
    assert off_topic.score == empty.score == 0 < min(mark for _, mark in marked)


def test_agreement_is_at_chance_level_for_shuffled_marks(topic_space):
    texts, marks = zip(*generate_essays(30, 2), strict=True)
    shuffled = (np.random.default_rng(seed).permutation(marks) for seed in range(12))
    agreements = [
        grade(topic_space, [], marked=zip(texts, order, strict=True)).agreement for order in shuffled
    ]
    assert np.mean([agreement.r for agreement in agreements]) < 0.1
    assert (
        np.mean([agreement.mean_error / agreement.mean_error_of_guessing for agreement in agreements]) > 0.97
    )


def test_leave_one_out_prediction_matches_a_held_out_prediction():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 3))
    marks = rows @ [1, 2, 3] + rng.normal(size=200)
    marks[-1] += 4  # a model trained on this mark would fit it, through the row's one-hot feature
    features = FeatureGroups([np.eye(200)], [rows], [rows[:, :1]])
    assert predict_marks(features, marks)[-1] == pytest.approx(
        predict_marks(features, marks[:-1])[-1], abs=0.05
    )


def test_scores_are_on_the_scale_of_the_marks(topic_space):
    marked = [("the engine and the fuel", 3), ("fuel in the engine", 3), ("the oven", 1), ("some flour", 1)]
    answers = ["an engine needs fuel", "flour in the oven"]
    scores = compute_scores(topic_space, answers, marked=marked)
    assert 3 >= scores[0] > 2.5 > 2 > scores[1] >= 1
    assert compute_scores(
        topic_space, answers, marked=[(text, 50 * mark - 7) for text, mark in marked]
    ) == pytest.approx(50 * scores - 7)
    assert compute_scores(topic_space, answers, marked=[("oven", 4), ("", 4)]).tolist() == [0, 4]
    assert np.diff(compute_scores(topic_space, answers, marked=marked[1:3])) < 0


GOOD_ANSWERS = [
    f"the engine and the {word}" for word in ("fuel", "axle", "clutch", "brakes", "driver", "fuel")
]


@pytest.mark.parametrize("marks", [[5] * 6, [4, 5] * 3])
def test_examples_at_the_top_of_the_scale_give_no_confident_mark(topic_space, marks):
    answers = ["", "flour in the oven", "the engine and the fuel"]
    empty, off_topic, good = grade(topic_space, answers, marked=zip(GOOD_ANSWERS, marks, strict=True))
    assert (empty.score, empty.flags, off_topic.score, off_topic.flags) == (0, ["empty"], 0, ["off-topic"])
    assert (good.scale, good.flags) == ("marks", ["uncertain"])


def test_answer_far_better_than_every_example_is_uncertain(topic_space):
    marked = zip(
        ["the doctor", "a wound", "fuel", "the oven", "flour", "sugar"], [1, 1, 1, 0, 0, 0], strict=True
    )
    best, typical = grade(topic_space, [REFERENCE, "the doctor"], [REFERENCE], marked)
    assert ("uncertain" in best.flags, typical.flags) == (True, [])


def test_conflict_loses_its_mark(topic_space):
    marked = [(text, 5) for text in GOOD_ANSWERS] + [("the oven", 0), ("some flour", 0)]
    answers = ["The engine needs fuel.", "The engine does not need fuel."]
    right, wrong = grade(topic_space, answers, ["The engine needs fuel."], marked)
    assert right.score > 4 > 2 > wrong.score
    assert wrong.flags == ["conflict"]


def test_one_stray_mark_does_not_refuse_a_file_with_references(topic_store, tmp_path):
    rows = [["the oven", "an oven", "5"], ["the oven", "the oven", ""], ["the oven", "the axle", ""]]
    path = write_csv(tmp_path / "answers.csv", "reference answer mark", rows)
    answers = run_cli_json("grade", topic_store, path)["answers"]
    assert [(row["scale"], row["score"] > 0.9) for row in answers] == [
        ("similarity", high) for high in (1, 1, 0)
    ]


def test_misspelled_word_counts_but_another_word_does_not(topic_space):
    scores = compute_scores(topic_space, ["bandage", "bandge", "bandgae", "banddage", "bondage"], ["bandage"])
    assert scores == pytest.approx([1, 1, 1, 1, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Expected a reference"),
        ({"marked": [("oven", 1)]}, "two marked examples"),
        ({"marked": [("oven", 1), ("axle", float("nan"))]}, "example 2"),
        ({"marked": [("oven", "good"), ("axle", 1)]}, "a text and a number"),
        ({"references": ["oven", "..."]}, "Reference 2 has no words"),
        ({"references": [None]}, "Expected text"),
        ({"references": ["oven " * 30_000]}, "characters long"),
        ({"marked": [("oven", 1)] * 4001}, "4,000 marked"),
    ],
)
def test_grade_rejects_invalid_input(topic_space, arguments, message):
    with pytest.raises(InputError, match=message):
        grade(topic_space, ["oven"], **arguments)


def test_real_text_on_another_subject_is_flagged_off_topic(general_store):
    space = open_space(general_store)
    marked = [(space.record("passage", f"Anemia#{number}")["text"], 1 + number % 3) for number in range(1, 9)]
    answers = [space.record("passage", id)["text"] for id in ("Anemia#0", "Aircraft_carrier#3")]
    assert [result.flags for result in grade(space, answers, marked=marked)] == [[], ["off-topic"]]


def test_grade_command_handles_several_questions(topic_store, tmp_path):
    rows = [
        ["ann", "1", "the oven", "an oven", ""],
        ["bob", "2", "", "the engine and the fuel", "10"],
        ["cat", "1", "", "the axle", ""],
        ["dan", "2", "", "sugar", "2,5"],
        ["eve", "2", "", "fuel for the engine", ""],
    ]
    path = write_csv(tmp_path / "answers.csv", "ID Question Reference Response Mark", rows)
    output = run_cli_json("grade", topic_store, path, "--answer", "Response")
    ann, cat, eve = output["answers"]
    assert [ann["id"], cat["id"], eve["id"]] == ["ann", "cat", "eve"]
    assert eve["score"] > 6 > 1 >= ann["score"] > 0.9 > cat["score"]
    assert (ann["scale"], eve["scale"]) == ("similarity", "marks")
    assert output["agreement"]["2"]["examples"] == 2
    assert "no column 'answer'" in run_cli("grade", topic_store, path).stderr


@pytest.mark.parametrize("column", ["question", "reference"])
def test_partially_filled_question_column_is_rejected(topic_store, tmp_path, column):
    rows = [["oven", "flour", 5], ["", "axle", 0], ["", "dough", ""], ["fuel", "axle", 5], ["", "flour", 0]]
    result = run_cli("grade", topic_store, write_csv(tmp_path / "answers.csv", f"{column} answer mark", rows))
    assert result.exit_code == 1
    assert f"row 3: the {column} is empty" in result.stderr


def test_empty_question_column_groups_by_reference(topic_store, tmp_path):
    rows = [["", "the oven", "the axle"], ["", "the axle", "the axle"]]
    path = write_csv(tmp_path / "answers.csv", "question reference answer", rows)
    wrong, right = run_cli_json("grade", topic_store, path)["answers"]
    assert wrong["score"] < 0.5 < right["score"]
