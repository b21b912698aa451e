"""Match strengths, open posts, evidence by clause and retraining, on the made-up example and on resumes."""

import csv
import io
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from lsa_pipeline import open_space
from lsa_pipeline.apps import workforce as app
from lsa_pipeline.apps.workforce import Group, Need, Role, Workforce
from lsa_pipeline.cli.main import main
from lsa_pipeline.errors import InputError
from tests.support.project import Project

HEADER = "\n555-010-0199 | someone@example.org\n\nEXPERIENCE\n"
FOOTER = "\nReferences available upon request."
RESUMES = {
    "Ana Ruiz": "- Repaired diesel engines and truck brakes.\n- Changed truck tires and engine oil.",
    "Bo Chen": "- Serviced truck engines.\n- Repaired brakes, tires and gearboxes.",
    "Cy Okoro": "- Dressed the wounds of patients.\n- Gave patients their medication.",
    "Di Novak": "- Cared for patients in a clinic.\n- Recorded wounds and medication.",
    "Ed Berg": "- Ordered supplies for the warehouse.\n- Counted warehouse stock.",
    "Flo Diaz": "- Shipped stock and supplies.\n- Ordered pallets.",
}
DRONE = """The new system is a small drone.
Configure its radio network and update the software.
Diagnose network outages. Pack parachutes."""


@pytest.fixture(scope="module")
def workforce(example_store):
    return Workforce(open_space(example_store))


def build_applicants(directory, **settings):
    project = Project(directory)
    rows = [
        (f"R{index}", name, name + HEADER + text + FOOTER)
        for index, (name, text) in enumerate(RESUMES.items())
    ]
    project.write_csv("resumes.csv", "id,name,text", rows)
    sources = [{"kind": "person", "path": "resumes.csv", "id": "id", "text": "text", "keep": ["name"]}]
    return Workforce(project.build_and_open(sources=sources, **settings))


@pytest.fixture(scope="module")
def applicants(tmp_path_factory):
    return build_applicants(tmp_path_factory.mktemp("resumes"))


def get_occupations(people):
    return {person.columns["occupation_id"] for person in people}


def test_only_the_right_occupation_is_a_plausible_match(workforce):
    matches = app.find(workforce, "Repair diesel trucks and replace their brakes", top=20).matches
    assert get_occupations(match for match in matches if match.strength != "none") == {"vehicle-mechanic"}
    assert (matches[0].strength, matches[-1].strength) == ("strong", "none")
    assert "Vehicle mechanic" in matches[0].reason


def test_title_of_an_occupation_finds_its_people(workforce):
    assert get_occupations(app.find(workforce, "We need a crew chief.", top=3).matches) == {"crew-chief"}


def test_post_without_a_plausible_person_stays_open(workforce):
    roles = [Role("pilot", "Fly a helicopter to move supplies.")]
    [pilot] = app.staff(workforce, roles).roles
    assert (pilot.people, pilot.alternates, pilot.unfilled) == ([], [], 1)
    assert [match.strength for match in pilot.nearest] == ["none"] * 3
    assert pilot.reason == "Nobody who is available is a plausible match."
    assert app.staff(workforce, roles, min_strength="none").roles[0].people == pilot.nearest[:1]
    with pytest.raises(InputError, match="min_strength"):
        app.staff(workforce, roles, min_strength="weak")


def test_open_post_names_the_filtered_people_and_their_occupation(workforce):
    role = Role("fitter", "Repair diesel trucks.", where={"occupation_id": "Field Medic"})
    [fitter] = app.staff(workforce, [role]).roles
    assert (fitter.unfilled, get_occupations(fitter.nearest)) == (1, {"medic"})
    assert "fail a filter" in fitter.reason
    assert "Vehicle mechanic" in fitter.reason


def test_compound_sentence_is_matched_by_clause(workforce):
    result = app.find(workforce, "Inspect jet engines and repair oil leaks.", where={"id": "P001"})
    assert [(task.text, task.status, task.nearest_id) for task in result.matches[0].tasks] == [
        ("Inspect jet engines", "similar", "T101"),
        ("repair oil leaks.", "similar", "T107"),
    ]


def test_same_topic_without_shared_words_is_not_similar(workforce):
    group = Group(where={"occupation_id": ["medic", "nurse"]})
    coverage = app.gaps(workforce, group, "Perform minor heart transplants. Bandage burns.").tasks
    assert [(entry.task.status, entry.people > 0) for entry in coverage] == [
        ("missing", False),
        ("similar", True),
    ]


def test_resumes_fill_only_the_posts_that_they_suit(applicants):
    needs = ["Repair truck engines.", "Give medication to patients.", "Fly a helicopter to move supplies."]
    roles = app.staff(applicants, [Role(need, need) for need in needs]).roles
    mechanics, nurses, pilots = ({person.id for person in role.people} for role in roles)
    assert (len(mechanics & {"R0", "R1"}), len(nurses & {"R2", "R3"}), pilots) == (1, 1, set())
    assert [entry.text for entry in applicants.record("ed berg")] == [
        "Ordered supplies for the warehouse.",
        "Counted warehouse stock.",
    ]


def test_encoder_does_not_fill_posts_with_unrelated_resumes(tmp_path, english):
    applicants = build_applicants(tmp_path, encoder=english.name)
    needs = [
        "Mend broken vehicles and their engines.",
        "Manage the inventory of a depot.",
        "Fly a helicopter to move supplies.",
        "Drive a bus.",
    ]
    roles = app.staff(applicants, [Role(need, need) for need in needs]).roles
    assert [role.unfilled for role in roles] == [0, 0, 1, 1]
    assert roles[0].people[0].id in ("R0", "R1")
    assert roles[1].people[0].id in ("R4", "R5")


def test_shared_verb_counts_for_less_than_a_shared_object(workforce):
    performed = workforce.terms.encode_texts(["Replace tires.", "Adjust brakes.", "Replace brakes."])
    required = workforce.terms.encode_texts(["Replace brakes.", "Replace."])
    verb_only, object_only, complete = workforce.terms.compute_containment(performed, required)
    assert verb_only[0] == pytest.approx((1 - object_only[0]) / 2)
    assert (complete[0], verb_only[1]) == pytest.approx((1, 1))


def test_names_are_accepted_for_pinned_and_kept_people(applicants):
    [role] = app.staff(applicants, [Role("cook", "Repair trucks.", pinned=["Flo Diaz"])]).roles
    assert [(person.id, person.strength) for person in role.people] == [("R5", "none")]
    with pytest.raises(InputError, match="'R5' is pinned to two roles"):
        app.staff(applicants, [Role("a", "Ship.", pinned=["Flo Diaz"]), Role("b", "Ship.", pinned=["R5"])])
    assert app.downsize(applicants, Group(["Ana Ruiz", "R2"]), 1, keep=["Cy Okoro"]).remaining == ["R2"]


def test_retrain_ranks_people_by_what_they_lack(workforce):
    tasks = [entry.id for entry in workforce.record("P001")[:3]]
    people = app.retrain(workforce, Need(tasks=tasks), top=1000).people
    assert [person.remaining for person in people] == sorted(person.remaining for person in people)
    assert {(person.remaining == 0, not person.to_learn) for person in people} == {
        (True, True),
        (False, False),
    }
    assert "P001" in [person.id for person in people if not person.to_learn]
    assert "P001" not in [
        person.id for person in app.retrain(workforce, Need(tasks=tasks), exclude=["P001"]).people
    ]

    result = app.retrain(workforce, DRONE, top=2)
    assert get_occupations(result.people[:1]) == {"network-technician"}
    assert result.people[0].to_learn[0].text == "Pack parachutes."
    assert len(result.people[0].to_learn + result.people[0].known) == 4
    assert result.to_arrow().num_rows == 2


def test_retrain_command_takes_a_text_or_a_document(example_store, tmp_path):
    def run_command(*arguments):
        return CliRunner().invoke(main, ["people", "retrain", str(example_store), *map(str, arguments)])

    (path := tmp_path / "drone.txt").write_text(DRONE)
    results = [
        json.loads(run_command(*need, "--json").stdout) for need in ([path], [DRONE], ["--file", path])
    ]
    assert len({tuple(person["id"] for person in result["people"]) for result in results}) == 1
    assert "missing  Pack parachutes." in run_command(path).stdout
    assert "Pack parachutes." in [
        row["task"] for row in csv.DictReader(io.StringIO(run_command(path, "--csv").stdout))
    ]
    assert "absent.txt" in run_command(tmp_path / "absent.txt").stderr


def test_first_query_does_not_import_pandas(example_store):
    """That import would take longer than the query."""
    script = (
        "import sys; from lsa_pipeline import open_space; from lsa_pipeline.apps import workforce as app\n"
        "space = open_space(sys.argv[1]); app.find(app.Workforce(space), 'Repair jet engines.')\n"
        "space.count_terms([f'part{number}' for number in range(30_000)]); print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, example_store], text=True) == "False\n"
