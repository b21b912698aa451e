"""`basis_id` changes if and only if the basis does."""

import numpy as np
import pytest

from lsa_pipeline.pipeline import stage_runner
from lsa_pipeline.pipeline.executors.thread_pool import ThreadExecutor
from lsa_pipeline.pipeline.stages import compute_svd
from lsa_pipeline.pipeline.stages.basis_id import hash_orientation
from lsa_pipeline.utils import arrow
from tests.support.synthetic_corpus import generate_topical_texts

TEXTS = generate_topical_texts(700, 900)
LINKS = [(f"p{index % 9}", id, 1 + index % 7 / 3) for index, id in enumerate(TEXTS)]
PERSON = {"kind": "person", "id": "id", "parts": "doc", "part_id": "doc", "weight": "hours"}
SOURCES = [{"kind": "doc", "path": "docs.csv"}, PERSON | {"path": "links.csv"}]


def build_space_from(project, texts=TEXTS, links=LINKS, **settings):
    project.write_documents(texts)
    project.write_csv("links.csv", "id,doc,hours", links)
    return project.build_and_open(**{"sources": SOURCES, "dimensions": 20} | settings)


def assert_interchangeable(first, second):
    assert first.basis_id == second.basis_id
    texts = list(TEXTS.values())
    assert np.abs(first.embed(texts) - second.embed(texts)).max() < 1e-3


def test_package_version_changes_neither_the_id_nor_the_input_fingerprint(
    project, other_project, monkeypatch
):
    first = build_space_from(project)
    monkeypatch.setattr("lsa_pipeline.__version__", "99.0")
    monkeypatch.setattr("lsa_pipeline.pipeline.stages.check_candidate.__version__", "99.0")
    second = build_space_from(other_project)
    assert second.manifest.package_version == "99.0"
    assert_interchangeable(first, second)
    assert build_space_from(project).version == 1


@pytest.mark.parametrize(("thread_count", "shard_size"), [(3, "16MB"), (1, "5KB"), (5, "9KB")])
def test_threads_and_shards_do_not_change_the_id(
    project, other_project, monkeypatch, thread_count, shard_size
):
    monkeypatch.setattr(stage_runner, "ThreadExecutor", lambda: ThreadExecutor(1))
    first = build_space_from(project)
    monkeypatch.setattr(stage_runner, "ThreadExecutor", lambda: ThreadExecutor(thread_count))
    second = build_space_from(other_project, shard_size=shard_size)
    assert first.manifest.basis.term_vectors.checksum != second.manifest.basis.term_vectors.checksum
    assert_interchangeable(first, second)


@pytest.mark.parametrize(
    "change",
    [
        {"texts": dict(reversed(TEXTS.items())), "links": LINKS[::-1]},
        {"texts": TEXTS | {"d0-0": f"{TEXTS['d0-0']} hapax"}},
        {"links": [(person, id, 60 * hours) for person, id, hours in LINKS]},
        {"tables": [{"from": "doc", "to": "doc"}]},
    ],
    ids=["row order", "word outside the vocabulary", "unit of the weights", "tables"],
)
def test_change_that_leaves_the_matrix_keeps_the_id(project, other_project, change):
    assert_interchangeable(build_space_from(project), build_space_from(other_project, **change))


@pytest.mark.parametrize(
    "change",
    [
        {"texts": TEXTS | {"d0-0": f"{TEXTS['d0-0']} w1"}},
        {"links": [("p0", "d0-0", 1.5), *LINKS[1:]]},
        {"dimensions": 19},
        {"weighting": "tf-idf"},
        {"balance": False},
        {"seed": 1},
        {"phrases": ["zz yy"]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_change_of_a_count_or_a_basis_setting_changes_the_id(project, other_project, change):
    assert build_space_from(project).basis_id != build_space_from(other_project, **change).basis_id


def test_flipped_sign_changes_the_id(project, other_project, monkeypatch):
    first, to_vector_column = build_space_from(project), arrow.to_vector_column
    signs = np.where(np.arange(20) == 7, -1, 1).astype(np.float32)
    monkeypatch.setattr(compute_svd, "to_vector_column", lambda vectors: to_vector_column(vectors * signs))
    second = build_space_from(other_project)
    assert np.array_equal(first.vectors("doc") * signs, second.vectors("doc"))
    assert first.basis_id != second.basis_id


def test_orientation_hash_ignores_rounding_and_detects_rotation_between_equal_singular_values():
    random = np.random.default_rng(0)
    vectors, singular_values = np.linalg.qr(random.normal(size=(200, 5)))[0], [5, 4, 4, 2, 1]
    expected = hash_orientation(vectors, singular_values)
    assert hash_orientation(vectors + random.normal(0, 1e-7, vectors.shape), singular_values) == expected
    for angle in np.linspace(0.2, 6, 30):
        rotated = vectors.copy()
        rotated[:, 1:3] @= np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        assert hash_orientation(rotated, singular_values) != expected
