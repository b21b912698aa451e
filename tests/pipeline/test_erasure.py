"""An erasure removes the requested objects permanently, and changes nothing else."""

import json
import re
import shlex
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from lsa_pipeline import open_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.cli.main import main
from lsa_pipeline.errors import GateError, InputError, NotFoundError, StoreError
from lsa_pipeline.pipeline.erasure.runner import load_current_config
from lsa_pipeline.store.store import Store
from lsa_pipeline.store.transaction import Transaction
from tests.support.synthetic_corpus import generate_topical_texts, read_terms

TASK = {"kind": "task", "path": "tasks.csv"}
PERSON = {
    "kind": "person",
    "path": "records.csv",
    "id": "id",
    "parts": "task",
    "part_id": "task",
    "weight": "hours",
}
STAFF = {"sources": [TASK, PERSON], "dimensions": 6, "min_documents": 1}
TASKS = generate_topical_texts(12)
# Each task but the last has several people, and only p0 has the last.
RECORDS = [
    (f"p{person}", list(TASKS)[(person + offset) % 11], offset + 1)
    for person in range(20)
    for offset in range(3)
] + [("p0", list(TASKS)[11], 5)]
RESUME_SECTIONS = {
    "alice": [
        "Repairs jet engines and pumps.",
        "Diagnosed with qqasthma.",
        "Lives in qqtown, near the depot.",
    ],
    "bob": ["Repairs truck engines.", "Drives trucks to the depot."],
    "carol": ["Treats wounded patients.", "Moves patients and pumps."],
}
PASSAGE = {"kind": "passage", "path": "cv"}
DOCUMENT_LAYOUTS = {
    "passages": ([PASSAGE], "passage"),
    "groups": (
        [PASSAGE | {"group_by": {"resume": "$file", "section": "$chapter", "set": "$folder"}}],
        "resume",
    ),
    "whole": ([{"kind": "resume", "path": "cv", "id": "$file"}], "resume"),
    "two kinds": ([PASSAGE, {"kind": "resume", "path": "cv/*.*", "id": "$file"}], "resume"),
}


def write_staff(project, records=RECORDS):
    project.write_documents(TASKS, "tasks.csv")
    project.write_csv("records.csv", "id,task,hours", records)


def write_resume(project, name, sections):
    path = project.directory / "cv" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"## Part {index}\n\n{text}\n\n" for index, text in enumerate(sections)))
    return path


def write_resumes(project):
    for name, sections in RESUME_SECTIONS.items():
        write_resume(project, f"{name}.md", [*sections, "References are available."])


def read_contents(store):
    """Return every object and link of the current version, with rounded weights."""
    space, contents = open_space(store), {}
    for kind, files in space.manifest.kinds.items():
        for row in space.objects(kind).to_pylist():
            parts = space.parts(kind, row["id"]).to_pylist() if files.parts else []
            contents[kind, row["id"]] = row, [part | {"weight": round(part["weight"], 9)} for part in parts]
    return contents


def read_store_files(project):
    return {
        path: path.read_bytes() for path in project.store.rglob("*") if path.is_file() and path.name != "salt"
    }


def run_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("source_state", ["rolled back", "changed", "deleted"])
def test_erasure_publishes_no_other_change(project, source_state):
    write_staff(project)
    project.run_build(**STAFF)
    expected = read_contents(project.store)
    del expected["person", "p0"]
    write_staff(project, [record for record in RECORDS if record[0] != "p7"])
    if source_state == "rolled back":
        project.run_build(**STAFF)
        Store(project.store).rollback(1)
    elif source_state == "deleted":
        (project.directory / "records.csv").unlink()

    result = erase_objects(load_current_config(str(project.store)), "person", "p0")

    assert read_contents(project.store) == expected
    assert result.erased == {"person": 1}
    assert [version.number for version in Store(project.store).list_versions()] == [result.rebuilt.version]


def test_rollback_holds_across_erasures(project):
    write_staff(project)
    project.run_build(**STAFF)
    write_staff(project, RECORDS[:-4])
    project.run_build(**STAFF)
    Store(project.store).rollback(1)
    for id in "p1", "p2":
        erase_objects(project.make_config(**STAFF), "person", id)
        assert project.run_build(**STAFF).outcome == "unchanged"
    write_staff(project, [*RECORDS, ("new", "d0-0", 1)])
    assert set(project.build_and_open(**STAFF).ids("person")) == {"new", *(f"p{n}" for n in range(20))} - {
        "p1",
        "p2",
    }


def test_erasure_gives_the_vectors_of_a_build_without_the_object(project, other_project):
    settings = STAFF | {"sources": [TASK, PERSON, {"kind": "note", "path": "notes.csv", "background": True}]}
    for target, records in (
        (project, RECORDS),
        (other_project, [record for record in RECORDS if record[0] != "p3"]),
    ):
        write_staff(target, records)
        target.write_documents(generate_topical_texts(30, seed=4), "notes.csv")
        target.run_build(**settings)
    erase_objects(project.make_config(**settings), "person", "p3")
    actual, expected = open_space(project.store), open_space(other_project.store)
    assert actual.ids("person") == expected.ids("person")
    assert np.abs(actual.vectors("person") - expected.vectors("person")).max() < 1e-4


def test_changed_background_is_refused_and_the_advice_works(project):
    settings = STAFF | {"sources": [TASK, PERSON, {"kind": "note", "path": "notes*.csv", "background": True}]}
    write_staff(project)
    project.write_documents(generate_topical_texts(60, seed=4), "notes.csv")
    project.write_documents(generate_topical_texts(2, seed=5), "notes2.csv")
    project.run_build(**settings)
    (project.directory / "notes2.csv").unlink()
    with pytest.raises(InputError, match=r"(?s)notes2.csv changed.*lsa build --force.*Nothing was erased"):
        erase_objects(project.make_config(**settings), "person", "p3")
    assert not Store(project.store).list_tombstones()
    project.run_build({"force": True}, **settings)
    assert erase_objects(project.make_config(**settings), "person", "p3").deleted_versions == [1, 2]


def test_failed_gate_stores_no_tombstone(project):
    write_staff(project)
    project.run_build(**STAFF)
    gates = {"expect": [{"kind": "person", "id": "p1", "near": "absent"}]}
    with pytest.raises(GateError, match="Nothing was erased"):
        erase_objects(project.make_config(**STAFF, gates=gates), "person", "p3")
    assert not Store(project.store).list_tombstones()
    assert project.run_build(**STAFF).outcome == "unchanged"


@pytest.mark.parametrize("layout", DOCUMENT_LAYOUTS)
@pytest.mark.parametrize("change", ["none", "edited", "moved", "namesake", "renamed and edited", "resplit"])
def test_erased_document_loses_its_passages_and_stays_out(project, layout, change):
    sources, kind = DOCUMENT_LAYOUTS[layout]
    if layout == "whole" and change == "renamed and edited":
        change = "renamed"  # one text with no passages cannot be recognized after both changes
    write_resumes(project)
    project.run_build(sources=sources, min_documents=1)
    expected = {key: value for key, value in read_contents(project.store).items() if "alice" not in key[1]}

    erase_objects(project.make_config(sources=sources, min_documents=1), kind, "alice")

    actual = read_contents(project.store)
    assert actual.keys() == expected.keys()
    assert all(actual[key] == expected[key] for key in expected if key[0] != "set")
    assert not re.search(b"qqasthma|qqtown|alice", project.read_stored_bytes())

    path = project.directory / "cv/alice.md"
    if "renamed" in change or change == "moved":
        path.unlink()
    name = "old/alice.md" if change == "moved" else "zyx.md" if "renamed" in change else "alice.md"
    sections = [*RESUME_SECTIONS["alice"], "References are available."]
    if change == "edited":
        sections = ["Now has qqasthma."]
    elif change in ("namesake", "renamed and edited") and layout != "two kinds":
        sections += ["Still has qqasthma."]
    write_resume(project, name, sections)
    if change == "namesake":
        write_resume(project, "alice.txt", ["Another person, who repairs engines."])
    if change == "resplit":
        sources = [source | {"passage_chars": 40} for source in sources]
    space = project.build_and_open({"force": True, "override_gates": True}, sources=sources, min_documents=1)
    assert not re.search(b"qqasthma|qqtown", project.read_stored_bytes())
    texts = " ".join(
        text for name in space.manifest.kinds for text in space.objects(name)["text"].to_pylist()
    )
    assert "References are available" in texts
    assert ("Another person" in texts) == (change == "namesake")


def test_rollback_holds_across_the_erasure_of_a_document(project):
    write_resumes(project)
    project.run_build(sources=[PASSAGE])
    write_resume(project, "dave.md", ["Repairs pumps."])
    project.run_build(sources=[PASSAGE])
    Store(project.store).rollback(1)
    erase_objects(project.make_config(sources=[PASSAGE]), "passage", "alice")
    assert project.run_build(sources=[PASSAGE]).outcome == "unchanged"


def test_erased_passage_stays_out_when_its_file_is_renamed(project):
    write_resumes(project)
    rows = project.build_and_open(sources=[PASSAGE]).objects("passage").to_pylist()
    (id,) = (row["id"] for row in rows if "qqasthma" in row["text"])
    assert erase_objects(project.make_config(sources=[PASSAGE]), "passage", id).erased == {"passage": 1}
    (project.directory / "cv/alice.md").rename(project.directory / "cv/zyx.md")
    assert len(project.build_and_open(sources=[PASSAGE]).ids("passage")) == len(rows) - 1
    assert b"qqasthma" not in project.read_stored_bytes()


def test_versions_that_hold_a_document_under_an_earlier_name_are_deleted(project):
    write_resumes(project)
    project.run_build(sources=[PASSAGE])
    (project.directory / "cv/alice.md").rename(project.directory / "cv/zyx.md")
    project.run_build(sources=[PASSAGE])
    assert erase_objects(project.make_config(sources=[PASSAGE]), "passage", "zyx").deleted_versions == [1, 2]


def test_identical_copy_of_an_erased_document_stays(project):
    write_resumes(project)
    shutil.copy(project.directory / "cv/bob.md", project.directory / "cv/twin.md")
    project.run_build(sources=[PASSAGE])
    erase_objects(project.make_config(sources=[PASSAGE]), "passage", "bob")
    for space in open_space(project.store), project.build_and_open({"force": True}, sources=[PASSAGE]):
        assert space.objects("passage")["document"].to_pylist().count("twin") == 3


def test_private_parts_are_erased_and_shared_parts_stay(project):
    write_staff(project)
    project.write_documents({"n0": "w1 qqasthma", "n1": "w2", "n2": "w3", "joint": "w4"}, "notes.csv")
    links = [("p0", "n0"), ("p1", "n1"), ("p2", "n2"), ("p0", "joint"), ("p1", "joint")]
    project.write_csv("links.csv", "id,note", links)
    note_sources = [
        {"kind": "note", "path": "notes.csv"},
        {"kind": "person", "path": "links.csv", "id": "id", "parts": "note", "part_id": "note"},
    ]
    settings = STAFF | {"sources": [TASK, PERSON, *note_sources]}
    project.run_build(**settings)
    assert erase_objects(project.make_config(**settings), "person", "p0").erased == {"person": 1, "note": 1}
    for space in open_space(project.store), project.build_and_open({"force": True}, **settings):
        assert (space.ids("note"), space.ids("task")) == (["n1", "n2", "joint"], list(TASKS))
    assert b"qqasthma" not in project.read_stored_bytes()


def test_erased_group_loses_members_with_row_number_ids_when_rows_move(project):
    rows = [(f"test{index % 3}", text) for index, text in enumerate(generate_topical_texts(30).values())]
    settings = {"sources": [{"kind": "item", "path": "items.csv", "group_by": {"test": "test"}}]}
    project.write_csv("items.csv", "test,text", rows)
    project.run_build(**settings)
    assert erase_objects(project.make_config(**settings), "test", "test0").erased == {"item": 10, "test": 1}
    project.write_csv("items.csv", "test,text", [("test0", "w1 qqlater"), *rows])
    texts = project.build_and_open(**settings).objects("item")["text"].to_pylist()
    assert texts == [text for test, text in rows if test != "test0"]


def test_erased_member_text_does_not_affect_another_group(project):
    rows = [(f"u{index % 5}", text) for index, text in enumerate(generate_topical_texts(30).values())]
    settings = {"sources": [{"kind": "note", "path": "notes.csv", "group_by": {"person": "person"}}]}
    project.write_csv("notes.csv", "person,text", rows)
    project.run_build(**settings)
    erase_objects(project.make_config(**settings), "person", "u3")
    project.write_csv("notes.csv", "person,text", [*rows, ("u77", rows[3][1])])
    assert set(project.build_and_open(**settings).ids("person")) == {"u0", "u1", "u2", "u4", "u77"}


def test_emptied_group_stays_while_it_is_a_part(project):
    project.write_csv(
        "tasks.csv", "id,text,job", [(id, TASKS[id], "solo" if id == "d0-0" else id[-1]) for id in TASKS]
    )
    project.write_csv("records.csv", "id,job", [("p0", "solo"), ("p1", "1"), ("p2", "2")])
    person = {"kind": "person", "path": "records.csv", "id": "id", "parts": "job", "part_id": "job"}
    settings = STAFF | {"sources": [TASK | {"group_by": {"job": "job"}}, person]}
    project.run_build(**settings)
    assert erase_objects(project.make_config(**settings), "task", "d0-0").erased == {"task": 1}
    assert project.build_and_open({"force": True}, **settings).parts("person", "p0")["id"].to_pylist() == [
        "solo"
    ]


def test_task_stays_although_an_older_version_shared_none(project):
    write_staff(project, [(f"p{index}", id, 1) for index, id in enumerate(reversed(TASKS))])
    project.run_build(**STAFF)
    write_staff(project)
    project.run_build(**STAFF)
    assert erase_objects(project.make_config(**STAFF), "person", "p0").erased == {"person": 1}


@pytest.mark.parametrize("layout", DOCUMENT_LAYOUTS)
def test_namesake_of_an_erased_document_can_be_erased(project, layout):
    sources, kind = DOCUMENT_LAYOUTS[layout]
    write_resumes(project)
    (project.directory / "cv/alice.html").write_text(
        "<h2>A</h2><p>Has qqgout.</p><h2>B</h2><p>Repairs pumps.</p>"
    )
    project.run_build(sources=sources, min_documents=1)
    for name in "alice.md", "alice.html":
        erase_objects(project.make_config(sources=sources, min_documents=1), kind, name)
    project.run_build({"force": True}, sources=sources, min_documents=1)
    assert not re.search(b"qqasthma|qqgout", project.read_stored_bytes())


def test_whole_document_stays_out_when_renamed_and_saved_again(project):
    sources, kind = DOCUMENT_LAYOUTS["whole"]
    write_resumes(project)
    project.run_build(sources=sources, min_documents=1)
    erase_objects(project.make_config(sources=sources, min_documents=1), kind, "alice")
    path = (project.directory / "cv/alice.md").rename(project.directory / "cv/zyx.md")
    path.write_text(path.read_text() + "\n")
    assert project.build_and_open(sources=sources, min_documents=1).ids(kind) == ["bob", "carol"]


def test_next_build_passes_the_gates_after_a_whole_source_is_erased(project):
    write_resumes(project)
    (project.directory / "cv/alice.md").rename(project.directory / "alice.md")
    sources = [PASSAGE, {"kind": "passage", "path": "alice.md"}]
    project.run_build(sources=sources)
    erase_objects(project.make_config(sources=sources), "passage", "alice")
    write_resume(project, "dave.md", ["Repairs pumps."])
    assert project.run_build(sources=sources).outcome == "published"


def test_owner_of_an_erased_part_stays(project):
    write_staff(project, [*RECORDS, ("specialist", "d0-0", 1)])
    project.run_build(**STAFF)
    assert erase_objects(project.make_config(**STAFF), "task", "d0-0").erased == {"task": 1}
    for space in open_space(project.store), project.build_and_open({"force": True}, **STAFF):
        assert "specialist" in space.ids("person")
        assert not len(space.parts("person", "specialist"))


@pytest.mark.parametrize("has_built_since", [False, True])
def test_erasure_clears_the_cache_directory_of_a_moved_store(project, has_built_since):
    write_staff(project, [*RECORDS, ("zzgonezz", "d0-0", 1)])
    project.run_build(**STAFF)
    moved = project.store.rename(project.directory / "space-moved")
    if has_built_since:
        project.run_build({"force": True}, **STAFF, store="space-moved")
        Store(moved).delete_versions([1])
    assert not erase_objects(load_current_config(str(moved)), "person", "zzgonezz").uncleared_work_directories
    assert b"zzgonezz" not in project.read_stored_bytes()


def test_cache_directory_of_a_copied_store_is_named_and_left(project):
    write_staff(project)
    project.run_build(**STAFF)
    copy = shutil.copytree(project.store, project.directory / "copy")
    result = erase_objects(load_current_config(str(copy)), "person", "p1")
    assert result.uncleared_work_directories == [f"{project.store}.work"]
    assert list(project.directory.glob("space.work/count-*"))


@pytest.mark.parametrize(
    ("name", "content"), [("ids.txt", "\ufeffp3\r\n\r\n p4 \r\n"), ("ids.csv", "Name;ID\nx;p3\ny;p4\n")]
)
def test_many_ids_take_one_rebuild(project, name, content):
    write_staff(project)
    project.run_build(**STAFF)
    (project.directory / name).write_text(content)
    files = read_store_files(project)
    refused = run_cli("erase", project.store, "person", "p1", "typo", "--ids", project.directory / name)
    assert (refused.exit_code, "'typo'" in refused.output, read_store_files(project)) == (1, True, files)
    result = run_cli(
        "erase", project.store, "person", "p1", "p2", "--ids", project.directory / name, "--json"
    )
    assert json.loads(result.stdout)["erased"] == {"person": 4}
    space = open_space(project.store)
    assert (space.version, len(space.ids("person"))) == (2, 16)


def test_advice_for_row_number_ids_removes_the_record(project):
    texts = [[text] for text in ["w1 qqasthma", *generate_topical_texts(30).values()]]
    settings = {"sources": [{"kind": "doc", "path": "docs.csv"}]}
    project.write_csv("docs.csv", "text", texts)
    project.run_build(**settings)
    advice = run_cli("erase", project.store, "doc", "docs:1").output
    project.write_csv("docs.csv", "text", texts[1:])
    project.run_build(**settings)
    assert run_cli(*shlex.split(re.search(r"`lsa (gc .*?)`", advice)[1])).exit_code == 0
    assert b"qqasthma" not in project.read_stored_bytes()


def test_interrupted_erasure_is_finished_by_the_next_update_and_erasure(project, monkeypatch):
    write_staff(project)
    first = project.build_and_open(**STAFF)

    def fail_publication(*_):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(Transaction, "publish_erasure", fail_publication)
        with pytest.raises(StoreError, match="recorded but not finished"):
            erase_objects(project.make_config(**STAFF), "person", "p1")
    updated = project.build_and_open({"update": True}, **STAFF)
    assert ("p1" in updated.ids("person"), updated.basis_id == first.basis_id) == (False, False)
    assert erase_objects(project.make_config(**STAFF), "person", "p2").deleted_versions == [1, 2]


def test_version_published_during_an_erasure_is_not_reverted(project, monkeypatch):
    write_staff(project)
    project.run_build(**STAFF)
    add_erased = Store.add_tombstones

    def publish_concurrently(store, *digests):
        if store.get_version().number == 1:
            write_staff(project, [*RECORDS, ("new", "d0-0", 1)])
            project.run_build(**STAFF)
        return add_erased(store, *digests)

    monkeypatch.setattr(Store, "add_tombstones", publish_concurrently)
    assert erase_objects(project.make_config(**STAFF), "person", "p1").deleted_versions == [1, 2]
    assert {"new", "p1"} & set(open_space(project.store).ids("person")) == {"new"}


def test_erasure_before_the_first_build_publishes_nothing(project):
    write_staff(project)
    assert erase_objects(project.make_config(**STAFF), "person", "p1", unpublished=True).rebuilt is None
    assert "p1" not in project.build_and_open(**STAFF).ids("person")


def test_an_erased_person_leaves_no_trace_and_stays_out(project):
    texts = generate_topical_texts(60)
    project.write_documents(texts)
    people = [(f"p{n % 9}", id) for n, id in enumerate(texts)]
    person = {"kind": "person", "path": "records.csv", "id": "id", "parts": "doc", "part_id": "doc"}
    team = {"kind": "team", "path": "teams.csv", "id": "id", "parts": "person", "part_id": "person"}
    sources = [{"kind": "doc", "path": "docs.csv"}, person, {"kind": "person", "path": "resumes.csv"}, team]
    settings = {
        "sources": sources,
        "dimensions": 8,
        "min_documents": 1,
        "tables": [{"from": "person", "to": "person"}],
    }
    project.write_csv("records.csv", "id,doc", people)
    project.write_csv("teams.csv", "id,person", [("t", "p1")])
    project.write_documents({"p1": "w1"}, "resumes.csv")
    project.run_build(**settings)
    project.write_csv("records.csv", "id,doc", [*people, ("zzgonezz", "d0-1")])
    project.write_csv("teams.csv", "id,person", [("t", "p1"), ("t", "zzgonezz")])
    project.write_documents({"p1": "w1", "zzgonezz": "w2 qqprivateqq"}, "resumes.csv")
    project.run_build(**settings)
    store = Store(project.store)
    store.tag("audit")

    with pytest.raises(InputError, match="audit"):
        erase_objects(project.make_config(**settings), "person", "zzgonezz")
    with pytest.raises(NotFoundError, match="zzgonez"):
        erase_objects(project.make_config(**settings), "person", "zzgonez")
    assert open_space(project.store).version == 2
    store.untag("audit")
    assert erase_objects(project.make_config(**settings), "person", "zzgonezz").deleted_versions == [2]

    assert [version.number for version in store.list_versions()] == [1, 3]
    assert not any(trace in project.read_stored_bytes() for trace in (b"zzgonezz", b"qqprivateqq"))
    project.write_documents(texts | {"new": "w1 w2"})
    space = project.build_and_open(**settings)
    assert "zzgonezz" not in space.ids("person")
    assert "qqprivateqq" not in read_terms(project.store)["term"].to_pylist()
    assert space.parts("team", "t")["id"].to_pylist() == ["p1"]
    assert space.manifest.sources[1].dropped == {"erased": 1}


def test_erasing_from_a_wide_table_counts_rows_and_clears_rejects_and_old_cache_directories(project):
    project.write_documents(generate_topical_texts(30))
    project.write_csv(
        "wide.csv",
        "id,d0-0,d0-1,d0-2",
        [("a", 1, 2, 3), ("zzgonezz", 1, 2, 3), ("b", 1, "zzillzz", 0), ("c", 0, 1, 1)],
    )
    wide = {
        "kind": "person",
        "path": "wide.csv",
        "id": "id",
        "parts": "doc",
        "wide": True,
        "max_rejects": 0.5,
    }
    sources = [{"kind": "doc", "path": "docs.csv"}, wide]
    project.run_build(sources=sources)
    result = erase_objects(project.make_config(sources=sources, work="space-work"), "person", "zzgonezz")
    assert result.erased == {"person": 1}
    assert not any(trace in project.read_stored_bytes() for trace in (b"zzgonezz", b"zzillzz"))
    rebuilt = project.run_build({"force": True}, sources=sources)
    assert rebuilt.manifest.sources[1].dropped == {"erased": 1, "rejected": 1}
    assert not any(trace in project.read_stored_bytes() for trace in (b"zzgonezz", b"zzillzz"))


def test_refused_erasure_stores_no_tombstone(project):
    project.write_csv("docs.csv", "text", [[text] for text in generate_topical_texts(30).values()])
    project.write_documents({"only": "w1"}, "notes.csv")
    sources = [{"kind": "doc", "path": "docs.csv"}, {"kind": "note", "path": "notes.csv"}]
    first = project.build_and_open(sources=sources).ids("doc")[0]
    gates = {"expect": [{"kind": "note", "id": "only", "to": "doc", "near": first}]}
    for kind, id, gate_settings, message in [
        ("doc", first, {}, "row numbers"),
        ("note", "only", {}, "every note"),
        ("note", "only", gates, "expect"),
    ]:
        with pytest.raises(InputError, match=message):
            erase_objects(project.make_config(sources=sources, gates=gate_settings), kind, id)
    assert not Store(project.store).list_tombstones()
