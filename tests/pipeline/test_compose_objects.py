"""Composition of objects from parts, own text and attributes, and the validation of their records."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsa_pipeline import open_space
from lsa_pipeline.errors import InputError
from lsa_pipeline.pipeline.executors import shuffle
from lsa_pipeline.pipeline.stages import partial_sums
from tests.support.synthetic_corpus import compute_dense_matrix, generate_topical_texts, read_terms

TASKS = generate_topical_texts(60)
A, B, C = list(TASKS)[:3]
DOC = {"kind": "doc", "path": "docs.csv"}
PERSON = {
    "kind": "person",
    "path": "records.csv",
    "id": "id",
    "parts": "doc",
    "part_id": "doc",
    "weight": "time",
}


@pytest.fixture(params=["broadcast join", "shuffle join"])
def task_project(request, project, monkeypatch):
    if request.param == "shuffle join":
        monkeypatch.setattr(partial_sums, "MAX_BROADCAST_BLOCKS", 0)
        monkeypatch.setattr(shuffle, "MAX_PARTITION_ROWS", 25)
        monkeypatch.setattr(shuffle, "MAX_FAN_OUT", 2)
        monkeypatch.setattr(shuffle, "MAX_BATCH_BYTES", 1)
    project.write_documents(TASKS)
    return project


def get_vector(space, kind, id):
    return space.vectors(kind)[space.ids(kind).index(id)]


def test_weights_are_rescaled_and_repeated_rows_add(task_project):
    rows = [("hours", A, 3), ("hours", B, 1), ("minutes", A, 100), ("minutes", B, 60), ("minutes", A, 80)]
    rows += [("minutes", C, 0), ("even", A, 7), ("even", B, 7), ("idle", A, 0)]
    task_project.write_csv("records.csv", "id,doc,time", rows)
    space = task_project.build_and_open(sources=[DOC, PERSON], dimensions=10)
    for id in "hours", "minutes":
        assert space.parts("person", id).to_pydict() == {"id": [A, B], "weight": pytest.approx([1.5, 0.5])}
    assert get_vector(space, "person", "hours") == pytest.approx(
        get_vector(space, "person", "minutes"), abs=1e-6
    )
    assert get_vector(space, "person", "even") == pytest.approx(
        space.embed([f"{TASKS[A]} {TASKS[B]}"])[0], abs=1e-5
    )
    assert not get_vector(space, "person", "idle").any()


def test_parts_text_attributes_and_groups_are_joined(task_project):
    task_project.write_csv(
        "records.csv", "id,doc,time,unit", [("p1", A, 1, "x"), ("p1", B, 1, ""), ("p2", C, 1, "y")]
    )
    task_project.write_csv("resumes.csv", "id,text", [("p1", "w5 w6"), ("p3", "w7")])
    task_project.write_csv("scores.csv", "id,score", [("p3", "007"), ("p1", "9")])
    task_project.write_csv("teams.csv", "id,person", [("t", "p1"), ("t", "p3")])
    sources = [
        {"kind": "team", "path": "teams.csv", "id": "id", "parts": "person", "part_id": "person"},
        PERSON | {"keep": "unit"},
        {"kind": "person", "path": "resumes.csv"},
        {"kind": "person", "path": "scores.csv", "id": "id", "keep": "score"},
        DOC,
    ]
    space = task_project.build_and_open(sources=sources, dimensions=10)
    assert space.objects("person").to_pylist() == [
        {"id": "p1", "text": "w5 w6", "unit": "x", "score": "9"},
        {"id": "p2", "text": "", "unit": "y", "score": None},
        {"id": "p3", "text": "w7", "unit": None, "score": "007"},
    ]
    first = f"{TASKS[A]} {TASKS[B]} w5 w6"
    assert np.abs(space.vectors("person") - space.embed([first, TASKS[C], "w7"])).max() < 1e-5
    assert np.abs(space.vectors("team") - space.embed([f"{first} w7"])).max() < 1e-5


def test_sources_of_one_kind_may_keep_different_columns(task_project):
    pq.write_table(
        pa.table({"id": ["p"], "text": ["w1"], "year": [1990], "size": [2]}),
        task_project.directory / "a.parquet",
    )
    task_project.write_csv("b.csv", "id,text,year", [("c", "w2", "unknown")])
    source = {"kind": "doc", "id": "id", "text": "text"}
    sources = [
        DOC,
        source | {"path": "a.parquet", "keep": ["year", "size"]},
        source | {"path": "b.csv", "keep": "year"},
    ]
    objects = task_project.build_and_open(sources=sources, dimensions=5).objects("doc")
    assert objects.select(["year", "size"]).to_pydict() == {
        "year": [None] * 60 + ["1990", "unknown"],
        "size": [None] * 60 + [2, None],
    }


def test_composed_objects_do_not_count_towards_min_documents(project):
    project.write_documents({"a": "common once", "b": "common common other", "c": "other"})
    project.write_csv("records.csv", "id,doc,time", [("p", "a", 1), ("q", "a", 1)])
    project.build_and_open(sources=[DOC, PERSON])
    assert set(read_terms(project.store)["term"].to_pylist()) == {"common"}


def test_background_text_and_other_columns_are_never_published(project):
    project.write_csv("docs.csv", "id,text,salary", [(id, text, "zzsalaryzz") for id, text in TASKS.items()])
    project.write_documents({"zzidzz": "w1 wider zzsecretzz", "b": "w2 wider"}, "reading.csv")
    space = project.build_and_open(
        sources=[DOC, {"kind": "reading", "path": "reading.csv", "background": True}]
    )
    assert space.kinds == ["doc"]
    assert space.embed(["wider"]).any()
    assert b"zzsalaryzz" not in project.read_stored_bytes()
    assert b"zzsecretzz" in project.read_stored_bytes("space.work/**/*")
    assert not any(word in project.read_stored_bytes("space/**/*") for word in (b"zzsecretzz", b"zzidzz"))


@pytest.mark.parametrize(
    ("name", "header", "rows", "message"),
    [
        (
            "docs.csv",
            "id,text",
            [*TASKS.items(), (A, "w1")],
            rf"docs.csv, row 62: duplicate doc id '{A}'.*row 2",
        ),
        ("docs.csv", "id,text", [], "docs.csv"),
        ("docs.csv", "id,txet", [(A, "w1")], "txet"),
        (
            "records.csv",
            "id,doc,time,unit",
            [("p", A, 1, ""), ("p", "gone", 1, "")],
            "records.csv, row 3: .*'gone'",
        ),
        ("records.csv", "id,doc,time,unit", [("p", A, -1, "")], "records.csv, row 2"),
        ("records.csv", "id,doc,time,unit", [("p", A, 1, ""), ("p", B, "lots", "")], "records.csv, row 3"),
        (
            "records.csv",
            "id,doc,time,unit",
            [("p", A, 1, "x"), ("p", B, 1, "y")],
            "row 3: .*another 'unit'.*row 2",
        ),
    ],
)
def test_bad_input_is_named_and_leaves_the_current_version(task_project, name, header, rows, message):
    settings = {"sources": [DOC, PERSON | {"keep": "unit"}], "dimensions": 5}
    task_project.write_csv("records.csv", "id,doc,time,unit", [("p", A, 1, "x")])
    task_project.run_build(**settings)
    published = task_project.read_stored_bytes("space/builds/**/*")
    task_project.write_csv(name, header, rows)
    with pytest.raises(InputError, match=message):
        task_project.run_build(**settings)
    assert open_space(task_project.store).version == 1
    assert task_project.read_stored_bytes("space/builds/**/*") == published


def test_allowed_rejects_are_written_to_a_file_and_counted(project):
    project.write_documents(TASKS | {"blank": " "})
    project.write_csv(
        "records.csv",
        "id,doc,time",
        [("p", A, 1), ("p", "retired", 9), ("p", B, "?"), ("p", C, 1), ("q", A, 1)],
    )
    space = project.build_and_open(sources=[DOC, PERSON | {"max_rejects": 0.4}], dimensions=5)
    docs, people = space.manifest.sources
    assert (docs.read, docs.kept, sum(docs.dropped.values())) == (61, 60, 1)
    assert (people.read, people.kept, people.dropped) == (5, 3, {"rejected": 2})
    assert space.parts("person", "p").to_pydict() == {"id": [A, C], "weight": [1, 1]}
    assert "retired" in (project.directory / "space.work" / "lsa-rejects.csv").read_text()
    with pytest.raises(InputError, match="max_rejects"):
        project.run_build(sources=[DOC, PERSON | {"max_rejects": 0.3}], dimensions=5)


def test_weights_are_those_of_the_matrix_with_its_composed_rows(project):
    texts = {"a": "x1 x1 x2", "b": "x2 x3", "c": "x1 x3 x3"}
    project.write_documents(texts)
    project.write_csv("records.csv", "id,doc,time", [("p", "a", 1), ("p", "b", 1)])
    project.write_documents({"p": "x2"}, "resumes.csv")
    space = project.build_and_open(
        sources=[DOC, PERSON, {"kind": "person", "path": "resumes.csv"}], balance=False
    )
    matrix = compute_dense_matrix([*texts.values(), "x1 x1 x2 x2 x3 x2"])
    assert space.singular_values == pytest.approx(np.linalg.svd(matrix, compute_uv=False), rel=1e-5)


def test_text_repeated_on_each_row_of_parts_counts_once(task_project):
    rows = [("p", A, 1, "w5 w6"), ("p", B, 1, "w5 w6"), ("p", C, 1, "")]
    settings = {"sources": [DOC, PERSON | {"text": "note"}], "dimensions": 10, "shard_size": 100}
    task_project.write_csv("records.csv", "id,doc,time,note", rows)
    space = task_project.build_and_open(**settings)
    assert (
        np.abs(space.vectors("person") - space.embed([f"{TASKS[A]} {TASKS[B]} {TASKS[C]} w5 w6"])).max()
        < 1e-5
    )
    task_project.write_csv("records.csv", "id,doc,time,note", [*rows, ("p", A, 1, "w7")])
    with pytest.raises(InputError, match="row 5: person 'p' has another 'text'"):
        task_project.run_build(**settings)


def test_attributes_alone_make_no_object(task_project):
    task_project.write_csv("records.csv", "id,doc,time,status", [("p", A, 1, "in"), ("left", B, 1, "out")])
    task_project.write_csv("pay.csv", "id,_source", [("left", "zzsecretzz"), ("p", "x")])
    attributes = {"kind": "person", "path": "pay.csv", "id": "id", "keep": "_source"}
    space = task_project.build_and_open(
        sources=[DOC, PERSON | {"where": {"status": "in"}}, attributes], dimensions=5
    )
    assert space.objects("person").to_pylist() == [{"id": "p", "text": "", "_source": "x"}]
    assert space.manifest.sources[2].dropped == {"no such person": 1}


def test_extreme_weights_empty_partitions_and_repeated_names(task_project, monkeypatch):
    monkeypatch.setattr("lsa_pipeline.pipeline.stages.compose_objects.MAX_LINKS_PER_BLOCK", 1)
    rows = [
        (id, task, weight, f"name{id}") for id, weight in [("p", "1e308"), ("q", "1e-320")] for task in (A, B)
    ]
    task_project.write_csv("records.csv", "id,doc,time,name", rows)
    tables = [{"from": "person", "to": "person"}]
    space = task_project.build_and_open(sources=[DOC, PERSON | {"text": "name"}], dimensions=5, tables=tables)
    assert np.abs(space.vectors("person") - space.embed([f"{TASKS[A]} {TASKS[B]}"])).max() < 1e-5
    assert "namep" not in read_terms(task_project.store)["term"].to_pylist()
