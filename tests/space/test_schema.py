import msgspec
import numpy as np
import pytest
from scipy.sparse import csr_array

from lsa_pipeline.errors import InputError, NotFoundError
from lsa_pipeline.space import Schema, open_candidate
from lsa_pipeline.store import Store

SOURCES = [
    {"kind": "staff", "parts": "duty", "weight": "hours"},
    {"kind": "task", "group_by": {"duty": "duty_id"}},
    {"kind": "staff", "parts": "item"},
    {"kind": "item", "answer": "key"},
    {"kind": "reading", "background": True},
]


def create_schema(space, sources, published_kinds=()):
    kinds = dict.fromkeys(published_kinds, space.manifest.kinds["note"])
    return Schema(msgspec.structs.replace(space.manifest, config={"sources": sources}, kinds=kinds), 7)


def test_kinds_have_the_order_of_the_manifest(space):
    published_kinds = ["task", "item", "duty", "staff"]
    schema = create_schema(space, SOURCES, published_kinds)
    assert (list(schema), schema.composed_kinds) == (published_kinds, ["duty", "staff"])


def test_graph_lists_published_kinds_in_declaration_order(space):
    schema = create_schema(space, SOURCES)
    assert list(schema.items()) == [
        ("staff", ("duty", "item")),
        ("task", ()),
        ("duty", ("task",)),
        ("item", ()),
    ]
    assert schema.sort_topologically(["duty"]) == ["task", "duty"]
    assert schema.sort_topologically()[-1] == "staff"
    assert schema.find_leaf_kinds("staff") == ["task", "item"]
    assert schema.is_composed_of("staff", ["task"])
    assert not schema.is_composed_of("duty", ["item"])
    with pytest.raises(NotFoundError, match=r"Version 7 has no kind 'tasks'\. Did you mean 'task'"):
        schema.get_part_kinds("tasks")


def test_roles_are_resolved_by_name_and_then_by_weights(space):
    schema = create_schema(space, SOURCES)
    assert (schema.resolve_person_kind(), schema.exam_item_kinds) == ("staff", ["item"])
    assert create_schema(space, [*SOURCES, {"kind": "Person"}]).resolve_person_kind() == "Person"
    assert [schema.resolve_task_kind(kind) for kind in ("duty", "task")] == ["task", None]
    assert schema.resolve_task_kind("staff", "item") == "item"
    with pytest.raises(InputError, match="--task-kind"):
        schema.resolve_task_kind("staff")


@pytest.mark.parametrize("array_type", [np.array, csr_array])
def test_aggregate_parts_sums_rows_by_link_weight(space, array_type):
    values, expected = space.vectors("note"), np.zeros((len(space.ids("shelf")), 12))
    for link in space.links("shelf").to_pylist():
        expected[space.rows("shelf", [link["owner"]])] += link["weight"] * space.vector("note", link["id"])
    actual = space.aggregate_parts("shelf", {"note": array_type(values)})
    assert csr_array(actual).toarray() == pytest.approx(expected, abs=1e-5)


def test_candidate_reads_a_build_directory_without_the_commit_log(space, store):
    version = Store(store).get_version()
    candidate = open_candidate(version.directory, version.manifest, 9)
    assert (candidate.version, candidate.search("jury")) == (9, space.search("jury"))
