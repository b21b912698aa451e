"""Descriptions, duplicates, boilerplate, topics and encoders in course comparisons, on made-up texts."""

import csv

import numpy as np
import pytest

from lsa_pipeline import open_space
from lsa_pipeline.apps.curriculum import coverage, overlap, repeats, repetition
from lsa_pipeline.apps.curriculum.content import TextUnit, is_reference_matter
from lsa_pipeline.apps.curriculum.descriptions import split_description
from lsa_pipeline.apps.curriculum.duplicates import normalize_text
from lsa_pipeline.apps.training import Syllabus
from lsa_pipeline.apps.training.topics import extract_topics
from tests.support.topic_corpus import run_cli, run_cli_json

DESCRIPTION = """ENGINE SPECIALIST
1. Summary. Keeps the engines of the fleet in service, and advises the commander on all related matters.
2. Duties and Responsibilities:
2.1. Inspects jet engine turbine blades for cracks. Bakes bread and decorates wedding cakes.
3. Specialty Qualifications:
3.1. Education. For entry into this specialty, a high school diploma with courses in physics is desirable.
"""


@pytest.fixture
def build_space_with(example_store, build_store, tmp_path):
    """Return a function that builds the example's sources and one more, from CSV rows."""

    def build(rows, **source):
        with (path := tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        sources = open_space(example_store).manifest.config["sources"]
        return build_store(
            sources=[*sources, {"path": str(path), "id": "id", "text": "text", **source}], dimensions=20
        )

    return build


def test_task_whose_subject_is_never_mentioned_is_untaught(example_store):
    arguments = "chapter", "occupation", "--id", "networks", "--to-id", "security-analyst"
    result = run_cli_json("courses", "gaps", example_store, *arguments)
    task_ids = {
        name: [match["item"]["id"] for match in result[name]] for name in ("untaught", "uncertain", "taught")
    }
    assert task_ids["untaught"] == ["T708"]  # encryption
    assert "T705" in task_ids["taught"]  # isolating infected computers
    assert task_ids["uncertain"]


def test_exam_item_without_passage_matches_none(example_store):
    output = run_cli(
        "courses", "gaps", example_store, "chapter", "test", "--id", "first-aid", "--to-id", "cyber", "--csv"
    )
    rows = [
        row for row in csv.DictReader(output.stdout.splitlines(keepends=True)) if row["finding"] != "unneeded"
    ]
    assert {(row["finding"], row["matches"]) for row in rows} == {("untaught", "none")}


def test_long_description_is_split_into_its_duties(build_space_with):
    space = open_space(build_space_with([["id", "text"], ["engines", DESCRIPTION]], kind="specialty"))
    result = coverage(space, "chapter", "specialty", ["maintenance"])
    assert [match.item.text for match in result.untaught] == ["Bakes bread and decorates wedding cakes."]
    assert [match.item.text for match in result.taught] == ["Inspects jet engine turbine blades for cracks."]
    assert not result.uncertain


@pytest.mark.parametrize(
    "heading", ["3. ★Specialty Qualifications:", "3. Qualifications.", "## Requirements"]
)
def test_qualifications_are_not_tasks(example_store, heading):
    text = DESCRIPTION.replace("3. Specialty Qualifications:", heading)
    units = split_description(open_space(example_store), TextUnit("occupation", "mechanic", text, ""))
    assert [unit.text.split()[0] for unit in units] == ["Inspects", "Bakes"]


@pytest.mark.parametrize("heading", ["", "Key Responsibilities:\n"])
@pytest.mark.parametrize(
    "line",
    [
        "Perform other duties.",
        "Other duties:",
        "Trains the new staff in all of their\nduties.",
        "* Gather user requirements",
    ],
)
def test_task_that_ends_like_heading_drops_no_other_task(example_store, heading, line):
    parts = "pump", "valve", "seal", "filter", "hose", "gauge"
    tasks = [f"Inspect each {part} for cracks and leaks before every flight." for part in parts]
    text = heading + "\n".join([*tasks[:3], line, *tasks[3:]])
    units = split_description(open_space(example_store), TextUnit("occupation", "mechanic", text, ""))
    assert [task for task in tasks if not any(task in unit.text for unit in units)] == []


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("Tables > Adding a column", False),
        ("Drawing > Figures", False),
        ("First aid kit > Contents", False),
        ("Contents", True),
        ("Manual > Table of Contents", True),
        ("Manual > List of Figures and Tables", True),
        ("Appendix B: Acronyms and Abbreviations", True),
    ],
)
def test_reference_matter_is_recognized_by_heading(heading, expected):
    assert is_reference_matter(TextUnit("passage", "1", "", "", "manual", heading)) == expected


def test_repeats_of_one_exam_reports_only_duplicates(example_store):
    notes = run_cli("courses", "repeats", example_store, "test", "--id", "cyber").stderr
    assert notes.splitlines() == ["Groups of duplicates within one test: 0."]


@pytest.mark.parametrize(
    ("text", "other", "is_duplicate"),
    [
        ("What is a  fuse?", "what is a fuse", True),
        ("Compute 2.5 + 1", "Compute 25 + 1", False),
        ("Compute 3 - 1", "Compute 3 + 1", False),
        ("The genotype is Aa", "The genotype is AA", False),
    ],
)
def test_duplicates_ignore_only_formatting(text, other, is_duplicate):
    assert (normalize_text(text) == normalize_text(other)) == is_duplicate


def test_duplicates_within_one_exam_are_found_above_pair_limit(build_space_with, monkeypatch):
    texts = ["Which valve leaks?", "Which valve leaks", "Which valve never leaks?", "Which valve leaks?"]
    rows = [["id", "text", "quiz"], *zip("abcd", texts, "1112", strict=True)]
    store = build_space_with(rows, kind="question", group_by={"quiz": "quiz"})
    [group] = run_cli_json("courses", "repeats", store, "quiz", "--id", "1")["duplicates"]
    assert [text["id"] for text in group["texts"]] == ["a", "b"]
    monkeypatch.setattr(repetition, "MAX_PAIRS", 4)
    result = repeats(open_space(store), "quiz")
    assert (result.threshold, len(result.duplicates)) == (1, 1)
    assert {frozenset([pair.passage.id, pair.other.id]) for pair in result.passages} == {
        frozenset("ad"),
        frozenset("bd"),
    }


@pytest.mark.parametrize("is_split", [True, False])
def test_shared_boilerplate_is_no_reason_to_merge(build_space_with, is_split):
    boilerplate = [
        "Plans and prepares for each mission and briefs the mission crew before departure.",
        "Supervises the training of the crew and ensures that the crew is ready for the mission.",
        "Develops mission plans and policies and advises the commander on crew readiness.",
    ]
    subjects = [
        "rotor",
        "malware",
        "bakery",
        "violin",
        "glacier",
        "sonar",
        "orchard",
        "ledger",
        "kiln",
        "rotor",
    ]
    duties = {
        str(index): [
            *boilerplate,
            f"Inspects {name} parts daily.",
            f"Repairs {name} faults.",
            f"Tests {name} output.",
        ]
        for index, name in enumerate(subjects)
    }
    if is_split:
        rows = [
            [f"{id}-{index}", text, id] for id, texts in duties.items() for index, text in enumerate(texts)
        ]
        store = build_space_with([["id", "text", "role"], *rows], kind="line", group_by={"role": "role"})
    else:
        store = build_space_with(
            [["id", "text"], *([id, " ".join(texts)] for id, texts in duties.items())], kind="role"
        )
    pairs = overlap(open_space(store), "role", top=45).pairs
    assert [(pair.id, pair.other_id) for pair in pairs if pair.merge] == [("0", "9")]


def test_missing_sameness_is_explained(example_store):
    assert "unknown: too few parts" in run_cli("courses", "overlap", example_store, "task", "--csv").stdout


@pytest.mark.parametrize(
    ("statement", "queries"),
    [
        (
            "They splint fractures, and treat shock and burns.",
            ["splint fractures", "treat shock", "treat burns"],
        ),
        ("They test, charge and store lithium batteries.", ["test, charge and store lithium batteries"]),
        ("Replace 1,000 seals (large and small).", ["Replace 1,000 seals (large and small)"]),
        ("A drone with a camera and a radio.", ["A drone", "a camera", "a radio"]),
    ],
)
def test_statement_is_split_into_topics(statement, queries):
    assert [topic.query for topic in extract_topics([statement])] == queries


def test_resume_heading_marks_no_passage_as_known(build_space_with):
    resume = (
        "Accounts and Passwords\nI reconciled invoices for a bakery.\n\nServers\nI trained twelve waiters."
    )
    space = open_space(build_space_with([["id", "text"], ["new", resume]], kind="person"))
    document = Syllabus(space, "Reset passwords of user accounts, and back up servers.").for_person("new")
    assert document.lessons
    assert not document.known


def test_scores_use_encoder(example_store, build_store):
    sources = open_space(example_store).manifest.config["sources"]
    store = build_store(sources=sources, encoder="sentence-transformers/all-MiniLM-L6-v2")
    space, lexical_space = open_space(store), open_space(store, encoder="none")
    match = coverage(space, "chapter", "occupation", ["first-aid"], ["medic"]).taught[-1]
    texts = [match.item.text], [match.nearest.text]
    lexical_score = (space.compare(*texts, "cosine") + 3 * space.compare(*texts, "keyword")) / 4
    expected = 0.65 * lexical_score + 0.35 * space.sentence_likeness(*map(space.encode, texts))
    assert match.score == pytest.approx(expected.item(), abs=1e-3)
    assert not np.allclose(overlap(space, "occupation").scores, overlap(lexical_space, "occupation").scores)
    assert Syllabus(space, "Stop severe bleeding.").for_person("P001").lessons
