"""Each setting invalidates the cache entries that depend on it, and no others."""

import importlib

import numpy as np
import pytest

from lsa_pipeline.config import BASIS_SETTING_NAMES
from tests.support.synthetic_corpus import generate_topical_texts, read_table_rows

TEXTS = {
    id: f"{text} the hot dogs" * (1 + id.endswith("0")) for id, text in generate_topical_texts(60).items()
}
DOC = {"kind": "doc", "path": "docs.csv"}
PERSON = {"kind": "person", "path": "links.csv", "id": "id", "parts": "doc", "part_id": "doc"}
SETTINGS = {"sources": [DOC, PERSON], "dimensions": 8, "tables": [{"from": "doc", "to": "doc", "top": 3}]}
STAGES = ["count", "compose", "vocabulary", "svd", "table"]
# Each setting's new value, and the first stage that depends on it.
CHANGES = {
    "sources": ([DOC, PERSON | {"weight": "hours"}], "count"),
    "language": ("none", "count"),
    "stop_words": (["w1"], "count"),
    "phrases": (["hot dogs"], "count"),
    "detect_phrases": (True, "count"),
    "min_documents": (3, "vocabulary"),
    "max_terms": (50, "vocabulary"),
    "weighting": ("tf-idf", "vocabulary"),
    "balance": (False, "svd"),
    "dimensions": (7, "svd"),
    "tolerance": (0.02, "svd"),
    "seed": (1, "svd"),
    "tables": ([{"from": "doc", "to": "doc", "top": 4}], "table"),
    "gates": ({"max_shrink": 0.5}, None),
    "max_drift": ({"folded_in": 0.5}, None),
    "driver_memory": ("1GB", None),
}


def build_and_list_keys(project, **changes):
    project.write_documents(TEXTS)
    project.write_csv("links.csv", "id,doc,hours", [(index % 7, id, index) for index, id in enumerate(TEXTS)])
    space = project.build_and_open({"force": True, "override_gates": True}, **SETTINGS | changes)
    return space, {path.name for path in project.directory.glob("space.work/*-*")}


def list_stages(keys):
    return [stage for stage in STAGES if any(key.startswith(f"{stage}-") for key in keys)]


def test_every_basis_setting_has_a_case():
    assert CHANGES.keys() >= BASIS_SETTING_NAMES


@pytest.mark.parametrize("name", CHANGES)
def test_changed_setting_recomputes_its_stages_and_matches_a_fresh_build(project, other_project, name):
    value, first_stage = CHANGES[name]
    _, old_keys = build_and_list_keys(project)
    actual, new_keys = build_and_list_keys(project, **{name: value})
    expected, _ = build_and_list_keys(other_project, **{name: value})

    expected_stages = STAGES[STAGES.index(first_stage) :] if first_stage else []
    recomputed_stages = list_stages(new_keys - old_keys)
    if name in ("tolerance", "seed"):  # these may leave so small a matrix's vectors, and its table, unchanged
        expected_stages, recomputed_stages = expected_stages[:1], recomputed_stages[:1]
    assert recomputed_stages == expected_stages
    assert np.array_equal(actual.vectors("person"), expected.vectors("person"))
    assert read_table_rows(actual, "doc", "doc") == read_table_rows(expected, "doc", "doc")


@pytest.mark.parametrize(
    ("module_name", "stage"),
    [
        ("count_terms", "count"),
        ("compose_objects", "compose"),
        ("select_vocabulary", "vocabulary"),
        ("compute_svd", "svd"),
        ("neighbors.stage", "table"),
    ],
)
def test_stage_version_invalidates_that_stage_and_no_earlier_one(project, monkeypatch, module_name, stage):
    _, old_keys = build_and_list_keys(project)
    module = importlib.import_module(f"lsa_pipeline.pipeline.stages.{module_name}")
    monkeypatch.setattr(module, "STAGE_VERSION", module.STAGE_VERSION + 1)
    _, new_keys = build_and_list_keys(project)
    assert list_stages(new_keys - old_keys)[0] == stage
