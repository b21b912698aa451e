"""The gates of `max_shrink`: incomplete input fails, and ordinary or deliberate changes pass."""

import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from lsa_pipeline.config.models import Gates
from lsa_pipeline.errors import GateError
from lsa_pipeline.pipeline.executors.thread_pool import ThreadExecutor
from lsa_pipeline.pipeline.gates import checks
from lsa_pipeline.pipeline.gates.shrinkage import get_allowed_loss
from lsa_pipeline.store.store import Store
from tests.support.synthetic_corpus import generate_topical_texts

TEXTS = list(generate_topical_texts(400).values())
HEADERS = {
    "tasks.csv": "id,text",
    "extra.csv": "id,text",
    "reading.csv": "id,text",
    "records.csv": "person,task,hours,note",
    "people.csv": "person,years,unit",
}
SOURCES = {
    "tasks.csv": {"kind": "task"},
    "extra.csv": {"kind": "task"},
    "reading.csv": {"kind": "reading", "background": True},
    "records.csv": {"kind": "person", "id": "person", "parts": "task", "part_id": "task"}
    | {"weight": "hours", "text": "note"},
    "people.csv": {"kind": "person", "id": "person", "keep": ["years", "unit"]},
}


def make_rows(person_count=100):
    """Each person has four links. Tasks from T100 on have none."""
    return {
        "tasks.csv": [[f"T{index}", TEXTS[index]] for index in range(200)],
        "extra.csv": [[f"X{index}", TEXTS[200 + index]] for index in range(10)],
        "reading.csv": [[f"R{index}", TEXTS[300 + index]] for index in range(100)],
        "records.csv": [
            [f"P{index}", f"T{(index + 12 * link) % 100}", 1 + link, TEXTS[index]]
            for index in range(person_count)
            for link in range(4)
        ],
        "people.csv": [[f"P{index}", index, "unit"] for index in range(person_count)],
    }


def set_column(rows, index, value, start):
    return rows[:start] + [[*row[:index], value, *row[index + 1 :]] for row in rows[start:]]


def run_build(project, rows, sources=SOURCES, options=None, **gate_settings):
    for name, header in HEADERS.items():
        project.write_csv(name, header, rows[name])
    return project.run_build(
        options,
        sources=[{"path": name} | source for name, source in sources.items()],
        dimensions=12,
        gates=gate_settings,
    )


INCOMPLETE_INPUTS = {
    "truncated": ("tasks.csv", lambda rows: rows[:114], "size of task: 124 .* has 210.* requires 189"),
    "blank texts": (
        "tasks.csv",
        lambda rows: set_column(rows, 1, "", 120),
        r"dropped records of .*task, tasks.csv\): 80 of 200 \(empty text: 80\).* has 0 of 200",
    ),
    "added records are blank": (
        "tasks.csv",
        lambda rows: rows + [[f"N{index}", ""] for index in range(50)],
        "dropped records of .*tasks.csv.* 50 of 250.* allows 25",
    ),
    "second source empty": ("extra.csv", lambda rows: [], r"sources\[1\] \(task, extra.csv\): 0 .* has 10"),
    "second source truncated": ("extra.csv", lambda rows: rows[:5], "extra.csv.: 5 .* has 10"),
    "background truncated": ("reading.csv", lambda rows: rows[:57], "reading.csv.: 57 .* has 100"),
    "links missing": ("records.csv", lambda rows: rows[::2], "links from person to task: 200 .* has 400"),
    "zero weights": (
        "records.csv",
        lambda rows: set_column(rows, 2, 0, 340),
        "links from person to task: 340 .* has 400",
    ),
    "own texts blank": (
        "records.csv",
        lambda rows: set_column(rows, 3, "", 240),
        "column 'text' of person: 60 .* has 100",
    ),
    "attributes empty": ("people.csv", lambda rows: [], "column 'years' of person: 0 .* has 100"),
    "column partly blank": (
        "people.csv",
        lambda rows: set_column(rows, 2, " ", 85),
        "column 'unit' of person: 85 .* has 100",
    ),
}


@pytest.mark.parametrize("update", [False, True], ids=["build", "update"])
@pytest.mark.parametrize(
    ("name", "change_rows", "expected"), INCOMPLETE_INPUTS.values(), ids=INCOMPLETE_INPUTS.keys()
)
def test_incomplete_input_fails_unless_max_shrink_is_1(project, name, change_rows, expected, update):
    rows, options = make_rows(), {"update": update, "never_rebuild": update}
    run_build(project, rows)
    rows[name] = change_rows(rows[name])
    with pytest.raises(GateError, match=expected) as failure:
        run_build(project, rows, options=options)
    assert all("gates.max_shrink 0.1" in line for line in str(failure.value).splitlines()[1:-1])
    assert run_build(project, rows, options=options, max_shrink=1).version == 2


def test_ordinary_churn_passes(project):
    rows = make_rows()
    run_build(project, rows)
    rows["records.csv"] = rows["records.csv"][12:]
    rows["tasks.csv"] = set_column(rows["tasks.csv"], 1, "", 195)
    rows["people.csv"] = set_column(rows["people.csv"], 1, "", 97)
    rows["extra.csv"].pop()
    assert run_build(project, rows).version == 2


def test_a_small_kind_may_lose_one_object_of_five_but_not_two(project):
    rows = make_rows(5)
    rows["records.csv"] = [
        [f"P{index}", f"T{link}", 1, ""] for index in range(5) for link in range(30 + 2 * index)
    ]
    run_build(project, rows)
    with pytest.raises(GateError, match=r"size of person: 3 .* has 5"):
        run_build(project, rows | {"records.csv": [row for row in rows["records.csv"] if row[0] < "P3"]})
    rows["records.csv"] = [row for row in rows["records.csv"] if row[0] != "P4"]
    assert run_build(project, rows).version == 2


@pytest.mark.parametrize(
    ("count", "max_shrink", "expected"),
    [(2, 0.1, 1), (5, 0.1, 1), (9, 0.1, 3), (24, 0.1, 5), (200, 0.1, 20), (5, 0, 0), (100, 0.29, 29)],
)
def test_allowed_loss(count, max_shrink, expected):
    assert get_allowed_loss(count, max_shrink) == expected


def test_truncating_repeated_rows_fails_although_every_link_remains(project):
    rows = make_rows()
    rows["records.csv"] *= 2
    run_build(project, rows)
    with pytest.raises(GateError, match=r"records.csv.: 456 .* has 800"):
        run_build(project, rows | {"records.csv": rows["records.csv"][:456]})


def test_links_are_counted_for_each_part_kind(project):
    rows = make_rows()
    project.write_csv("attended.csv", "person,course,hours", [[f"P{index}", "X0", 1] for index in range(20)])
    attended = {"kind": "person", "id": "person", "parts": "course", "part_id": "course", "weight": "hours"}
    sources = SOURCES | {"extra.csv": {"kind": "course"}, "attended.csv": attended}
    run_build(project, rows, sources)
    project.write_csv("attended.csv", "person,course,hours", [[f"P{index}", "X0", 0] for index in range(20)])
    with pytest.raises(GateError, match=r"links from person to course: 0 .* has 20"):
        run_build(project, rows, sources)


@pytest.mark.parametrize(("value", "blank"), [(1, None), (1.5, math.nan), (["a"], []), ({"a": 1}, None)])
def test_blank_values_of_typed_columns_are_counted(project, value, blank):
    def build_with(values):
        table = pa.table({"id": list(map(str, range(100))), "text": TEXTS[:100], "extra": values})
        pq.write_table(table, project.directory / "docs.parquet")
        source = {"kind": "doc", "path": "docs.parquet", "id": "id", "text": "text", "keep": "extra"}
        project.run_build(sources=[source], dimensions=12)

    build_with([value] * 100)
    with pytest.raises(GateError, match=r"column 'extra' of doc: 60 .* has 100"):
        build_with([value] * 60 + [blank] * 40)


def test_removing_sources_and_columns_from_the_configuration_passes(project):
    rows = make_rows()
    rows["tasks.csv"], rows["extra.csv"] = rows["tasks.csv"][:100], rows["tasks.csv"][100:]
    run_build(project, rows)
    sources = dict(reversed(SOURCES.items()))
    sources["people.csv"] = sources["people.csv"] | {"keep": ["unit"]}
    assert run_build(project, rows, sources).version == 2
    for version, name in enumerate(["extra.csv", "reading.csv", "people.csv"], 3):
        del sources[name]
        assert run_build(project, rows, sources).version == version


def test_a_source_is_compared_after_its_path_changes(project):
    rows = make_rows()
    run_build(project, rows)
    project.write_csv("reading-2.csv", "id,text", rows["reading.csv"][:57])
    sources = SOURCES | {"reading.csv": SOURCES["reading.csv"] | {"path": "reading-2.csv"}}
    with pytest.raises(GateError, match=r"reading-2.csv.: 57 .* has 100"):
        run_build(project, rows, sources)


def test_more_records_outside_the_where_filter_pass(project):
    rows = make_rows()
    sources = SOURCES | {"people.csv": SOURCES["people.csv"] | {"where": {"unit": "unit"}}}
    run_build(project, rows, sources)
    rows["people.csv"] += [[f"Q{index}", 1, "other"] for index in range(100)]
    assert run_build(project, rows, sources).version == 2


def test_a_damaged_objects_file_fails_the_comparison(project):
    rows = make_rows()
    run_build(project, rows)
    (path,) = project.store.glob("builds/*/objects/person/*.parquet")
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * (len(data) - 12) + data[-8:])
    with pytest.raises(GateError, match=r"comparison with version 1: .* is damaged"):
        run_build(project, make_rows(101))


def check_manifests(previous, previous_statistics, current, current_statistics):
    """Return the names of the gates that fail if the versions have the given source statistics."""
    previous.manifest = replace(previous.manifest, sources=previous_statistics)
    manifest = replace(current.manifest, sources=current_statistics)
    executor = ThreadExecutor(1)
    try:
        results = checks.check_gates(
            executor, checks.Candidate(current.directory, manifest, previous), Gates(), 0
        )
        return [result.name for result in results if not result.passed]
    finally:
        executor.close()


def test_erased_records_never_count(project):
    run_build(project, make_rows(100))
    run_build(project, make_rows(70), max_shrink=1)
    store = Store(str(project.store))
    complete, purged = store.get_version(1).manifest.sources, store.get_version(2).manifest.sources
    erased = [
        replace(new, read=old.read, dropped={"erased": old.kept - new.kept})
        for old, new in zip(complete, purged, strict=True)
    ]
    current = store.get_version(2)
    assert check_manifests(store.get_version(1), complete, current, purged)
    # The previous version still holds the erased objects.
    assert not check_manifests(store.get_version(1), complete, current, erased)
    # The previous version was published by the erasure, with its predecessor's statistics.
    assert not check_manifests(store.get_version(2), complete, current, erased)
    assert not check_manifests(store.get_version(2), complete, current, purged)
    # The erased records are deleted from the sources later.
    assert not check_manifests(store.get_version(2), erased, current, purged)


def test_erased_records_hide_no_truncation(project):
    for person_count in 100, 70, 50:
        run_build(project, make_rows(person_count), max_shrink=1)
    store = Store(str(project.store))
    complete, current = store.get_version(1).manifest.sources, store.get_version(3)
    statistics = current.manifest.sources[:3] + [
        replace(totals, read=totals.read + count, dropped={"erased": count})
        for totals, count in zip(current.manifest.sources[3:], [120, 30], strict=True)
    ]
    failed = check_manifests(store.get_version(2), complete, current, statistics)
    assert {"size of person", "links from person to task"} <= set(failed)
