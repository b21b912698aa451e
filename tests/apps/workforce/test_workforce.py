"""Matching, groups, downsizing and staffing, on fictional records with known answers."""

import csv
import io
import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner

from lsa_pipeline import open_space
from lsa_pipeline.apps import workforce as app
from lsa_pipeline.apps.workforce import Group, Merit, Need, Role, Workforce
from lsa_pipeline.apps.workforce.assignment import Candidates, assign_people
from lsa_pipeline.cli.main import main
from lsa_pipeline.errors import InputError, NotFoundError

EXAMPLES = Path(__file__).parents[3] / "examples"
JET_TASKS, MEDICAL_TASKS = ["T101", "T102", "T103", "T104"], ["T401", "T402", "T403", "T404"]
RECORDS = {
    "ann": dict(zip(JET_TASKS, [4, 3, 2, 1], strict=True)),
    "twin": dict(zip(JET_TASKS, [40, 30, 20, 10], strict=True)),
    "bob": {"T101": 1, "COPY": 1, "REWORDED": 1},
    "cy": dict.fromkeys(MEDICAL_TASKS, 1),
    "=1+1": dict.fromkeys(MEDICAL_TASKS[:3], 1),
    "both": dict.fromkeys(JET_TASKS + MEDICAL_TASKS, 1),
    "net": dict.fromkeys(["T601", "T602", "T603"], 1),
}
ROSTER = [
    ["name", "unit", "rating"],
    ["ann", "A", 1],
    ["twin", "A", 5],
    ["bob", "A", ""],
    ["new", "A", 3],
    ["cy", "B", 3],
    ["=1+1", "@B", 3],
    ["both", "B", 3],
    ["net", "C", 3],
    ["recruit", "C", 3],
]


def write_rows(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return str(path)


def run_people_command(*arguments):
    return CliRunner().invoke(main, ["people", *map(str, arguments)])


def get_ids(items):
    return [item.id for item in items]


@pytest.fixture(scope="module")
def store(build_store, tmp_path_factory):
    """No kind has its conventional name."""
    directory = tmp_path_factory.mktemp("squadron")
    tasks = list(csv.reader((EXAMPLES / "tasks.csv").read_text().splitlines()))
    tasks += [
        ["COPY", "crew-chief", "Remove and install aircraft engines with a hoist."],
        ["REWORDED", "crew-chief", "Replace the fuel filters, fuel lines and fuel pumps of a jet engine."],
    ]
    rows = [[name, *entry] for name, record in RECORDS.items() for entry in record.items()]
    rows.append(["new", "T101", 0])
    tasks, records = (
        write_rows(directory / "t.csv", tasks),
        write_rows(directory / "r.csv", [["name", "task_id", "h"], *rows]),
    )
    parts = {"parts": "job step", "part_id": "task_id"}
    sources = [
        {"kind": "job step", "path": tasks, "id": "task_id", "text": "task"},
        {"kind": "trade", "path": tasks, "id": "occupation_id", **parts},
        {"kind": "airman", "path": records, "id": "name", "weight": "h", **parts},
        {
            "kind": "airman",
            "path": write_rows(directory / "p.csv", ROSTER),
            "id": "name",
            "keep": ["unit", "rating"],
        },
        {
            "kind": "item",
            "path": f"{EXAMPLES}/exams/*.csv",
            "text": "question",
            "answer": "key",
            "group_by": {"exam": "$file"},
        },
    ]
    return build_store(sources=sources, dimensions=20)


@pytest.fixture(scope="module")
def workforce(store):
    return Workforce(open_space(store))


@pytest.fixture(scope="module")
def example_workforce(example_store):
    return Workforce(open_space(example_store))


def test_kinds_are_inferred_from_schema(workforce):
    assert (workforce.person, workforce.task, workforce.work_kinds) == (
        "airman",
        "job step",
        ["job step", "trade"],
    )
    assert [(entry.id, entry.share) for entry in workforce.record("twin")] == list(
        zip(JET_TASKS, map(pytest.approx, [0.4, 0.3, 0.2, 0.1]), strict=True)
    )


def test_replace_matches_tasks_to_each_record(workforce):
    result = {match.id: match for match in app.replace(workforce, "ann")}
    assert (next(iter(result)), result["twin"].score) == ("twin", pytest.approx(1))
    assert not {"ann", "new"} & result.keys()
    assert [(task.id, task.status) for task in result["bob"].tasks] == list(
        zip(JET_TASKS, ["shared", "shared", "similar", "missing"], strict=True)
    )
    assert [task.nearest_id for task in result["bob"].tasks[:3]] == ["T101", "COPY", "REWORDED"]
    assert get_ids(result["cy"].having("missing")) == JET_TASKS
    assert get_ids(app.replace(workforce, "ann", where={"unit": "B"})) == ["both", "cy"]


def test_match_ranks_in_both_directions(workforce):
    trades = app.match(workforce, "airman", "cy", "trade", top=None)
    assert (len(trades), trades[0].id) == (8, "medic")
    assert get_ids(trades[0].having("shared")) == MEDICAL_TASKS
    people = {match.id: match for match in app.match(workforce, "trade", "medic", "airman", top=3)}
    assert people.keys() == {"cy", "=1+1", "both"}
    assert people["cy"].score == trades[0].score
    assert get_ids(people["cy"].having("missing")) == get_ids(trades[0].having("missing")) != []
    resume = "SKILLS\n- Bandaged wounds and burns\n- Treated patients for shock"
    assert get_ids(app.match_text(workforce, resume, "trade", top=1).matches) == ["medic"]


def test_find_accepts_tasks_text_and_objects(workforce):
    text = "Bandage burns and wounds on zebras."
    assert set(get_ids(app.find(workforce, Need(tasks=["T104", "T103"]), top=2).matches)) == {"ann", "twin"}
    assert set(get_ids(app.find(workforce, text, top=2).matches)) == {"cy", "=1+1"}
    result = app.find(workforce, Need(text, ["T104"]))
    assert (result.matches[0].id, result.unknown_words) == ("both", ["zebras"])
    assert get_ids(result.matches[0].tasks) == ["T104", None]
    assert [task.nearest_id for task in result.matches[0].tasks] == ["T104", "T403"]
    filtered = app.find(workforce, Need(like=[("trade", "medic")]), where={"unit": "B"}, exclude=["cy"])
    assert get_ids(filtered.matches) == ["both"]


def test_excluded_people_do_not_count_toward_top(workforce):
    all_matches = app.find(workforce, Need(tasks=JET_TASKS)).matches
    [third] = app.find(workforce, Need(tasks=JET_TASKS), top=1, exclude=get_ids(all_matches[:2])).matches
    assert (third.id, third.score) == (all_matches[2].id, all_matches[2].score)
    staffing = app.staff(workforce, [Role("jets", Need(tasks=JET_TASKS), 2)], exclude="ann")
    assert "twin" in get_ids(staffing.roles[0].people)
    assert "ann" not in get_ids(staffing.roles[0].people)


def test_people_without_tasks_do_not_count_toward_top(store):
    workforce = Workforce(open_space(store))
    second = app.replace(workforce, "ann")[1].id
    workforce.has_record[workforce.find_rows("twin")] = False
    assert get_ids(app.replace(workforce, "ann", top=1)) == [second]


def test_role_without_statements_stays_unfilled(workforce):
    staffing = app.staff(workforce, [Role("dash", "-"), Role("jets", Need(tasks=JET_TASKS))])
    assert [role.unfilled for role in staffing.roles] == [1, 0]


def test_merit_applies_ratings_and_relevant_tests(workforce):
    def get_merit_factors(merit):
        result = app.find(workforce, Need(tasks=JET_TASKS), merit=merit).matches
        assert [match.score for match in result] == sorted((match.score for match in result), reverse=True)
        return {match.id: match.merit for match in result}

    rating_factors = get_merit_factors(Merit("rating"))
    assert next(iter(rating_factors)) == "twin"
    assert [rating_factors[name] for name in ("twin", "bob", "ann")] == pytest.approx([1.2, 1, 0.8])
    tests = {"maintenance": {"ann": 90, "twin": 40}, "medical": {"ann": 10, "twin": 100}}
    test_factors = get_merit_factors(Merit(tests=tests, test_kind="exam"))
    assert test_factors["ann"] > 1.05 > test_factors["bob"] == 1 > test_factors["twin"]


def test_group_profile_and_gaps(workforce):
    unit = Group(where={"unit": "A"})
    result = app.profile(workforce, unit)
    assert (set(result.members), result.without_record) == ({"ann", "twin", "bob"}, ["new"])
    first = result.tasks[0]
    assert (first.id, first.people, first.share) == ("T101", 3, pytest.approx((0.4 + 0.4 + 1 / 3) / 3))
    assert result.nearest["trade"][0].id == "jet-mechanic"

    gaps = app.gaps(workforce, unit, Need(tasks=["T102", "T104", "T403", "T404"]))
    assert {coverage.task.id: coverage.people for coverage in gaps.tasks} == {
        "T102": 3,
        "T104": 2,
        "T403": 0,
        "T404": 0,
    }
    assert get_ids(gaps.fillers) == ["cy", "both", "=1+1"]
    assert get_ids(gaps.fillers[2].having("missing")) == ["T404"]


def test_downsize_respects_keep_and_reports_uncovered_tasks(workforce):
    group = Group(["ann", "twin", "bob", "cy", "net"])
    redundant = app.downsize(workforce, Group(["ann", "twin", "cy", "net"]), 1, keep=["ann"])
    assert (get_ids(redundant.transfers), redundant.uncovered) == (["twin"], [])
    result = app.downsize(workforce, group, 3, keep=["bob"], target="Bandage wounds and stop bleeding.")
    assert set(result.remaining) == {"bob", "cy"}
    assert result.after > result.before
    uncovered_statuses = {task.id: task.status for task in result.uncovered}
    assert uncovered_statuses == {"T103": "similar"} | dict.fromkeys(
        ["T104", "T601", "T602", "T603"], "missing"
    )
    assert {transfer.id: len(transfer.uncovered) for transfer in result.transfers} == {
        "ann": 2,
        "twin": 2,
        "net": 3,
    }


@pytest.mark.parametrize("seed", range(20))
def test_downsize_is_within_one_percent_of_optimum(example_workforce, seed):
    rng, space = np.random.default_rng(seed), example_workforce.space
    members = rng.choice(space.ids("person"), 14, replace=False).tolist()
    count, keep = int(rng.integers(2, 12)), members[: seed % 3]
    tasks = rng.choice(example_workforce.inventory.ids, 5, replace=False).tolist()
    vectors = space.vectors("person")[space.rows("person", members)]
    target = (
        space.embed(" ".join(space.record("task", id)["text"] for id in tasks))[0]
        if seed % 2
        else vectors.sum(0)
    )
    sums = vectors.sum(0) - vectors[list(combinations(range(len(keep), 14), count))].sum(1)
    cosines = sums @ target / np.linalg.norm(sums, axis=1) / np.linalg.norm(target)
    result = app.downsize(
        example_workforce, Group(members), count, keep=keep, target=Need(tasks=tasks) if seed % 2 else None
    )
    assert 0.99 * cosines.max() <= result.after <= cosines.max() + 1e-5
    assert len(result.transfers) == count
    assert set(keep) <= set(result.remaining)


def solve_by_brute_force(scores, posts):
    """Return the maximal (filled posts, total score). `scores` is (roles, people); 0 means unsuitable."""
    choices = np.array(list(product(range(len(posts) + 1), repeat=scores.shape[1])))
    gains = np.vstack([scores, np.zeros(scores.shape[1])])[choices, np.arange(scores.shape[1])]
    is_feasible = np.all([(choices == role).sum(1) <= size for role, size in enumerate(posts)], axis=0)
    return max(zip((gains[is_feasible] > 0).sum(1).tolist(), gains[is_feasible].sum(1).tolist(), strict=True))


def test_assignment_equals_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(150):
        # The roles' scores are correlated, so they compete for the same people.
        scores = (rng.random((3, 7)) + 2 * rng.random(7)) * (rng.random((3, 7)) < rng.random())
        posts, orders = (
            rng.integers(1, 4, 3),
            [np.argsort(-row)[: np.count_nonzero(row)] for row in scores],
        )
        assignments = assign_people(
            [
                Candidates(order, row[order], size)
                for order, row, size in zip(orders, scores, posts, strict=True)
            ]
        )
        assigned_rows = np.concatenate(assignments).tolist()
        assert len(set(assigned_rows)) == len(assigned_rows)
        total = sum(row[people].sum() for row, people in zip(scores, assignments, strict=True))
        assert (len(assigned_rows), total) == pytest.approx(solve_by_brute_force(scores, posts))


@pytest.mark.parametrize("posts", [(1, 1, 1), (2, 3, 1), (4, 2, 2), (1, 3, 3)])
def test_staffing_equals_brute_force(workforce, posts):
    needs = [Need(tasks=JET_TASKS), Need(tasks=MEDICAL_TASKS), Need(tasks=["T104", "T404"])]
    scores = np.zeros((3, len(RECORDS)))
    for row, need in zip(scores, needs, strict=True):
        for match in app.find(workforce, need).matches:
            row[list(RECORDS).index(match.id)] = match.score * (
                len(match.having("missing")) <= 0.75 * len(match.tasks)
            )
    result = app.staff(
        workforce, [Role(*role) for role in zip("abc", needs, posts, strict=True)], min_likeness=0
    )
    assert (sum(posts) - result.unfilled, result.total) == pytest.approx(solve_by_brute_force(scores, posts))


def test_staff_reports_unfilled_posts_and_assigns_pinned_people(workforce, store, tmp_path):
    rows = [
        ["Role", "Description", "Headcount", "Tasks", "Where", "Pinned"],
        ["medic", "", 4, "T401; T402", "", ""],
        ["engines", "Inspect jet engine turbine blades for cracks.", 1, "", "unit=A", "bob"],
    ]
    roles = write_rows(tmp_path / "roles.csv", rows)
    medic, engines = app.staff(workforce, app.read_roles(roles)).roles
    assert (set(get_ids(medic.people)), medic.unfilled, medic.alternates) == ({"cy", "=1+1", "both"}, 1, [])
    assert (get_ids(engines.people), set(get_ids(engines.alternates))) == (["bob"], {"ann", "twin"})
    result = run_people_command("staff", store, roles, "--csv", "--brief")
    placements = [row["place"] for row in csv.DictReader(io.StringIO(result.stdout))]
    assert placements == [*["assigned"] * 3, "unfilled", "assigned", "alternate", "alternate"]
    assert "medic: 1 of 4 posts unfilled" in result.stderr


def test_staff_assigns_no_unsuitable_people(workforce):
    roles = [Role("baker", "Bake croissants."), Role("engines", Need(tasks=JET_TASKS), 7)]
    baker, engines = app.staff(workforce, roles, min_coverage=0).roles
    assert (baker.people, baker.unfilled, baker.unknown_words) == ([], 1, ["bake", "croissants"])
    assert (set(get_ids(engines.people)), engines.unfilled) == ({"ann", "twin", "bob", "both"}, 3)


def test_records_can_be_free_text_or_nested_kinds(build_store, tmp_path):
    tasks = {"path": str(EXAMPLES / "tasks.csv")}
    resumes = [
        ["id", "text"],
        ["a", "Changed aircraft tires.\nTowed aircraft."],
        ["b", "Bandaged wounds. Gave oxygen."],
    ]
    posts = [["id", "duty", "years"], ["a", "medic", 3], ["a", "nurse", 1], ["b", "crew-chief", 1]]
    sources = [
        {**tasks, "kind": "task", "id": "task_id", "text": "task", "group_by": {"duty": "occupation_id"}},
        {"kind": "applicant", "path": write_rows(tmp_path / "resumes.csv", resumes)},
        {
            "kind": "staff",
            "path": write_rows(tmp_path / "posts.csv", posts),
            "id": "id",
            "parts": "duty",
            "part_id": "duty",
        },
    ]
    space = open_space(build_store(sources=sources, dimensions=20))
    with pytest.raises(InputError, match="--person-kind"):
        Workforce(space)
    applicants = Workforce(space, "applicant")
    best = app.find(applicants, Need(like=[("task", "T403")])).matches[0]
    assert (best.id, best.tasks[0].nearest_text) == ("b", "Bandaged wounds.")
    assert get_ids(app.match(applicants, "applicant", "a", "duty", top=1)) == ["crew-chief"]
    record = Workforce(space, "staff").record("a")
    assert (len(record), record[0].share) == (20, pytest.approx(0.05))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["replace", "anne"], "Did you mean 'ann'?"),
        (["replace", "recruit"], "People who have no record are not in the space"),
        (["replace", "new"], "'new' has no record"),
        (["replace", "ann", "--person-kind", "airmen"], "Did you mean 'airman'?"),
        (["replace", "ann", "--task-kind", "trade"], "is not made of 'trade'"),
        (["match", "airman", "ann", "--to", "trades"], "Did you mean 'trade'?"),
        (["match", "trade", "medic", "--to", "trade"], "Expected 'airman' as one of"),
        (["find"], "The need is empty"),
        (["find", "--text", "  "], "The need is empty"),
        (["find", "--text", "the zebras"], "None of the words"),
        (["find", "--text", "x " * 60_000], "100,000 characters at most"),
        (["find", "--task", "T1010"], "Did you mean 'T1"),
        (["find", "--task", "T101", "--where", "units=A"], "Did you mean 'unit'?"),
        (["find", "--task", "T101", "--rating", "unit"], "Expected numbers in the column 'unit'"),
        (["profile"], "The group is empty"),
        (["profile", "--member", "new"], "No member of the group has a record"),
        (["downsize", "--group", "unit=A", "--transfer", "3"], "Choose from 1 to 2"),
        (["downsize", "--group", "unit=A", "--transfer", "1", "--keep", "cy"], "is not in the group"),
    ],
)
def test_invalid_arguments_print_error_message(store, arguments, message):
    result = run_people_command(arguments[0], store, *arguments[1:], "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["b", "Fix engines.", 0], "row 3: Expected a headcount"),
        (["b", "Fix engines.", 1.5], "row 3: Expected a headcount"),
        (["b", "Fix engines.", ""], "row 3: Expected a headcount"),
        (["b", "Fix engines.", "two"], "row 3"),
        (["b", "Fix engines.", 9], "only 8 people"),
        (["a", "Fix engines.", 1], "a unique, non-empty name"),
        (["b", "", 1], "The role 'b': The need is empty"),
    ],
)
def test_invalid_role_error_identifies_role(workforce, tmp_path, row, message):
    roles = write_rows(
        tmp_path / "roles.csv", [["role", "description", "headcount"], ["a", "Fix engines.", 1], row]
    )
    with pytest.raises(InputError, match=message):
        app.staff(workforce, app.read_roles(roles))


def test_read_test_scores_skips_blanks_and_rejects_duplicates(workforce, tmp_path):
    rows = [["person", "test", "score"], ["ann", "medicine", 3], ["bob", "medicine", ""]]
    tests = app.read_test_scores(write_rows(tmp_path / "s.csv", rows))
    assert tests == {"medicine": {"ann": 3}}
    with pytest.raises(NotFoundError, match="Did you mean 'medical'"):
        app.find(workforce, "Fix engines.", merit=Merit(tests=tests, test_kind="exam"))
    with pytest.raises(InputError, match="row 4"):
        app.read_test_scores(write_rows(tmp_path / "s.csv", [*rows, rows[1]]))


@pytest.mark.parametrize(
    "arguments",
    [
        ["match", "trade", "medic"],
        ["replace", "cy"],
        ["find", "--task", "T401"],
        ["gaps", "--member", "ann", "--task", "T401", "--where", "unit=@B"],
        ["downsize", "--member", "ann", "--member", "=1+1", "--keep", "ann", "--transfer", "1"],
    ],
)
def test_output_formats_escape_formulas(store, tmp_path, arguments):
    command = [arguments[0], store, *arguments[1:]]
    assert "=1+1" in run_people_command(*command).stdout
    assert '"=1+1"' in json.dumps(
        json.loads(run_people_command(*command, "--json", "-o", tmp_path / "out.xlsx").stdout)
    )
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
    header, *rows = csv.reader(io.StringIO(run_people_command(*command, "--csv").stdout))
    assert {len(row) for row in rows} == {len(header)}
    assert any("'=1+1" in row for row in rows)
