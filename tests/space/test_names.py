"""Objects are found by id, title or name, and filters ignore letter case."""

import pytest

from lsa_pipeline import open_space
from lsa_pipeline.errors import NotFoundError
from lsa_pipeline.space.storage import name_index
from tests.support.project import Project

TASKS = [
    ("T1", "J1", "Dress wounds and splint bones."),
    ("T2", "J1", "Dress burns and give oxygen."),
    ("T3", "J2", "Train paramedics to dress wounds."),
    ("T4", "J2", "Train paramedics to give oxygen."),
    ("T5", "J3", "Bake bread in ovens."),
    ("T6", "J3", "Roast meat in ovens."),
]
JOBS = [("J1", "Paramedics"), ("J2", "Instructors"), ("J3", "Ship's Cooks")]
PEOPLE = [
    ("P01", "T1", "Zoë Cook", "J1", "Alpha", "$1,200.50"),
    ("P02", "T3", "Sam Lee", "J2", "ALPHA ", "(12)"),
    ("P03", "T5", "Sam Lee", "J3", "Bravo", "50%"),
    *((f"P{number}", "T6", f"Extra {number}", "J3", "Bravo", "") for number in range(10, 30)),
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("names"))
    project.write_csv("tasks.csv", "id,job,text", TASKS)
    project.write_csv("jobs.csv", "id,Title", JOBS)
    project.write_csv("people.csv", "id,task,name,job_id,unit,pay", PEOPLE)
    people = {"kind": "person", "path": "people.csv", "id": "id"}
    project.run_build(
        sources=[
            {"kind": "task", "path": "tasks.csv", "group_by": {"job": "job"}},
            {"kind": "job", "path": "jobs.csv", "id": "id", "keep": ["Title"]},
            people | {"parts": "task", "part_id": "task"},
            people | {"keep": ["name", "job_id", "unit", "pay"]},
        ]
    )
    return project.store


@pytest.fixture
def space(store):
    return open_space(store)


@pytest.mark.parametrize("ranking", ["blended", "keyword"])
@pytest.mark.parametrize(
    ("query", "expected_id"), [(" paramedics", "J1"), ("p03", "P03"), ("ZOË COOK", "P01")]
)
def test_id_title_or_name_ranks_first(space, query, expected_id, ranking):
    hits = space.search(query, ranking=ranking)
    assert (hits[0].id, hits.unknown_words) == (expected_id, [])
    assert space.ids(hits[0].kind)[space.scores(query, hits[0].kind, ranking).argmax()] == expected_id


def test_named_object_must_pass_the_filter(space):
    assert space.search("P03", where={"unit": "Alpha"}) == []


def test_words_of_a_title_are_searched_but_not_those_of_a_personal_name(space):
    hits = space.search("cook", ["job", "person"])
    assert ([hit.id for hit in hits], hits.unknown_words) == (["J3"], [])


@pytest.mark.parametrize("max_dict_size", [0, 1000])
def test_name_is_accepted_for_an_id(space, monkeypatch, max_dict_size):
    monkeypatch.setattr(name_index, "_MAX_DICT_SIZE", max_dict_size)
    assert {space.resolve_id("person", name) for name in ["P01", "p01", "zoë cook"] * 10} == {"P01"}
    assert space.similar("job", "paramedics") == space.similar("job", "J1")


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("person", "Sam Lee", "ambiguous: 2 objects .* 'P02', 'P03'"),
        ("job", "Paramedic", r"Did you mean 'Paramedics' \(J1\)\?$"),
        ("job", "cooks", r"Did you mean \"Ship's Cooks\" \(J3\)\?$"),
        ("person", "xylophone", "No id, title or name is close"),
    ],
)
def test_near_miss_gets_a_suggestion(space, kind, name, message):
    with pytest.raises(NotFoundError, match=message):
        space.record(kind, name)


@pytest.mark.parametrize(
    ("where", "expected_ids"),
    [
        ({"UNIT": "alpha"}, {"P01", "P02"}),
        ({"job_id": ["paramedics", "j2"]}, {"P01", "P02"}),
        ({"pay": {"min": 1200}}, {"P01"}),
        ({"pay": {"max": 0.5}}, {"P02", "P03"}),
    ],
)
def test_filter_ignores_case_and_number_formats(space, where, expected_ids):
    mask = space.mask("person", where)
    assert {id for id, is_match in zip(space.ids("person"), mask, strict=True) if is_match} == expected_ids
