"""Aligned vectors stay comparable across versions, and a frame ends when they cannot."""

import json
from datetime import timedelta

import numpy as np
import pyarrow.parquet as pq
import pytest
from fastapi.testclient import TestClient
from scipy.stats import ortho_group

from lsa_pipeline import open_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.errors import InputError, StoreError
from lsa_pipeline.filesystem import LocalDirectory
from lsa_pipeline.linalg.procrustes import fit_rotation
from lsa_pipeline.pipeline.stages import align_vectors, list_changes
from lsa_pipeline.store import Store
from lsa_pipeline.web.app import create_app
from lsa_pipeline.web.guard import Access, bearer
from tests.support.nightly_corpus import DIMENSIONS, compute_mean_cosine, generate_texts
from tests.support.topic_corpus import run_cli_json

QUERIES = ["w0x1 w0x2 w3x5", "w5x7", "w1x1 w2x2 w7x3"]


def build_night(project, night, options=None, **settings):
    project.write_documents(generate_texts(night))
    return project.build_and_open(options, **{"dimensions": DIMENSIONS} | settings)


def test_fit_recovers_a_known_rotation_from_objects_or_from_terms():
    rng = np.random.default_rng(0)
    expected = ortho_group.rvs(12, random_state=0)
    objects, terms = rng.normal(size=(200, 12)), rng.normal(size=(50, 12))
    objects /= np.linalg.norm(objects, axis=1, keepdims=True)
    for count in 200, 3, 0:
        rotation, cosines, term_cosine = fit_rotation(
            objects[:count], objects[:count] @ expected, terms, terms @ expected
        )
        np.testing.assert_allclose(rotation, expected, atol=1e-9)
        np.testing.assert_allclose([*cosines, term_cosine], 1)


def test_rebuilds_keep_aligned_vectors_and_all_cosines(project):
    first = previous = build_night(project, 0)
    assert (first.frame_id, first.manifest.frame.fit) == (first.basis_id, None)
    for night in 1, 2, 3:
        space = build_night(project, night)
        assert space.basis_id != previous.basis_id
        assert space.frame_id == first.frame_id
        assert compute_mean_cosine(space, previous, aligned=False) < 0.9
        measured, fit = compute_mean_cosine(space, previous), space.manifest.frame.fit
        assert measured > 0.99
        assert (fit.base_version, fit.mean_cosine) == (previous.version, pytest.approx(measured, abs=0.003))
        assert space.manifest.frame.rotation_count == night
        previous = space
    assert compute_mean_cosine(space, first) > 0.99
    vectors, aligned = space.vectors("doc"), space.vectors("doc", aligned=True)
    assert aligned.dtype == np.float32
    np.testing.assert_allclose(aligned @ aligned.T, vectors @ vectors.T, atol=2e-6)
    np.testing.assert_allclose(space.embed(generate_texts(3).values(), aligned=True), aligned, atol=1e-5)
    assert np.vecdot(space.embed(QUERIES, aligned=True), first.embed(QUERIES, aligned=True)).min() > 0.98
    assert space.nearest(first.vector("doc", "d200", aligned=True), "doc", 1, aligned=True)[0][0].id == "d200"
    with pytest.raises(InputError, match="truncated to 4 of 8"):
        space.truncate(4).load().embed("w0x1", aligned=True)


def test_frame_survives_update_rollback_collection_and_erasure(project):
    first = build_night(project, 0)
    first.load()
    rebuilt = build_night(project, 1)
    updated = build_night(project, 2, {"update": True})
    assert updated.basis_id == rebuilt.basis_id
    assert compute_mean_cosine(updated, rebuilt) == pytest.approx(1, abs=1e-6)
    assert build_night(project, 3, dimensions=5).frame_id != first.frame_id
    store = Store(project.store)
    store.rollback(3)
    store.collect_garbage(keep=1, grace=timedelta(), delete=True)
    spaces = [open_space(project.store).load(), build_night(project, 4).load()]
    erase_objects(project.make_config(dimensions=DIMENSIONS), "doc", "d100")
    spaces += [open_space(project.store).load(), build_night(project, 5)]
    for space in spaces:
        assert space.frame_id == first.frame_id
        assert compute_mean_cosine(space, first) > 0.98


def test_frame_returns_to_its_start_with_the_corpus(project):
    """With more dimensions than topics, each build retains other directions, so a plain chain drifts."""

    nights = [*range(0, 21, 3), 0, 1, 0]
    spaces = [build_night(project, night, dimensions=20).load() for night in nights]
    assert len({space.frame_id for space in spaces}) == 1
    assert compute_mean_cosine(spaces[0], spaces[-1]) > 0.9999


def test_erasure_deletes_the_reference_terms_of_retained_versions(project):
    def list_reference_files():
        return list(project.store.glob("builds/*/reference-terms.arrow"))

    first = build_night(project, 0).load()
    project.write_documents({id: text for id, text in generate_texts(1).items() if id != "d100"})
    project.run_build(dimensions=DIMENSIONS)
    project.write_documents({id: text for id, text in generate_texts(2).items() if id != "d100"})
    project.run_build({"update": True}, dimensions=DIMENSIONS)
    assert len(list_reference_files()) == 2
    assert erase_objects(project.make_config(dimensions=DIMENSIONS), "doc", "d100").deleted_versions == [1]
    assert list_reference_files() == []
    Store(project.store).rollback(2)  # this verifies the version's files
    assert compute_mean_cosine(build_night(project, 3), first) > 0.99
    assert len(list_reference_files()) == 1


def test_no_reference_terms_are_stored_if_ids_are_row_numbers(project):
    """Such a record is erased by a build and a collection, which must leave nothing of the old basis."""
    for night in 0, 1:
        space = build_night(project, night, sources=[{"kind": "doc", "path": "docs.csv", "text": "text"}])
    assert space.manifest.frame.rotation
    assert not list(project.store.glob("builds/*/reference-terms.arrow"))


@pytest.mark.parametrize("change", ["dimensions", "vocabulary", "topics"])
def test_new_frame_starts_when_no_rotation_fits(project, change):
    first = build_night(project, 0)
    texts = generate_texts(0)
    if change == "vocabulary":  # the same structure, so only the terms reveal it; three objects stay
        texts = {
            id: text if id in ("d0", "d1", "d2") else text.replace("w", "v") for id, text in texts.items()
        }
    elif change == "topics":  # the same ids and words
        words = np.random.default_rng(0).permutation(" ".join(texts.values()).split()).reshape(len(texts), -1)
        texts = dict(zip(texts, map(" ".join, words), strict=True))
    project.write_documents(texts)
    dimensions = DIMENSIONS - (change == "dimensions")
    space = project.build_and_open({"override_gates": True}, dimensions=dimensions)
    assert first.frame_id != space.frame_id == space.basis_id
    assert np.array_equal(space.vectors("doc", aligned=True), space.vectors("doc"))
    assert f"start the new frame {space.frame_id}" in space.manifest.notices[-1]


def test_terms_continue_the_frame_when_every_id_changes(project):
    first = build_night(project, 0)
    project.write_documents({f"new-{id}": text for id, text in generate_texts(1).items()})
    space = project.build_and_open({"override_gates": True}, dimensions=DIMENSIONS)
    assert (space.frame_id, space.manifest.frame.fit.objects) == (first.frame_id, 0)
    assert np.vecdot(space.embed(QUERIES, aligned=True), first.embed(QUERIES, aligned=True)).min() > 0.98


def test_sample_and_files_read_are_bounded(project, monkeypatch):
    first = build_night(project, 0, shard_size=2000)
    monkeypatch.setattr(list_changes, "MIN_SAMPLE_SIZE", 40)
    monkeypatch.setattr(list_changes, "SAMPLE_SIZE_PER_DIMENSION", 0)
    monkeypatch.setattr(list_changes, "MAX_SAMPLED_BLOCKS", 4)
    read_anchors, paths = align_vectors._read_anchors, []
    monkeypatch.setattr(
        align_vectors, "_read_anchors", lambda *call: paths.append(call[1].path) or read_anchors(*call)
    )
    space = build_night(project, 1, shard_size=2000)
    assert len(space.manifest.kinds["doc"].vectors) > 12 >= len(paths) >= 8
    assert 20 < space.manifest.frame.fit.objects < 60
    assert compute_mean_cosine(space, first) > 0.99


@pytest.mark.parametrize(
    "name",
    [
        "manifest.json",
        "rotation.arrow",
        "reference-terms.arrow",
        "term-vectors.arrow",
        "vectors/doc/part-00000.arrow",
    ],
)
@pytest.mark.parametrize("damaged_range", [(0, 1), (0.6, 0.9)])
def test_frame_survives_a_damaged_previous_version(project, name, damaged_range):
    first = build_night(project, 0)
    build_night(project, 1)
    directory = Store(project.store).get_version().directory
    data = np.array(directory.read(name), np.uint8)
    data[slice(*(int(fraction * len(data)) for fraction in damaged_range))] = 0xFF
    directory.write(name, data.tobytes())
    space = build_night(project, 2, {"override_gates": True})
    assert space.frame_id == first.frame_id
    assert compute_mean_cosine(space, first) > 0.98


def test_unavailable_storage_fails_the_build_and_starts_no_frame(project, monkeypatch):
    build_night(project, 0)
    previous_url, read = Store(project.store).get_version().directory.url, LocalDirectory.read

    def fail_for_term_vectors(directory, name):
        if (directory.url, name) == (previous_url, "term-vectors.arrow"):
            raise StoreError("Cannot read") from TimeoutError()
        return read(directory, name)

    monkeypatch.setattr(LocalDirectory, "read", fail_for_term_vectors)
    with pytest.raises(StoreError, match="Cannot read"):
        build_night(project, 1)


def test_http_and_exports_offer_aligned_vectors_and_name_their_frame(project, tmp_path):
    build_night(project, 0)
    space = build_night(project, 1)
    aligned = space.vectors("doc", aligned=True)
    app = create_app(str(project.store), Access([bearer("token")]))
    with TestClient(app, headers={"Authorization": "Bearer token"}) as client:
        for response in (
            client.post("/api/embed", json={"texts": QUERIES, "aligned": True}).json(),
            client.post("/api/embed?aligned=true", json={"texts": QUERIES}).json(),
        ):
            assert (response["frame"], response["aligned"]) == (space.frame_id, True)
            np.testing.assert_allclose(response["vectors"], space.embed(QUERIES, aligned=True), atol=1e-6)
        for flag, expected in ("true", aligned), ("false", space.vectors("doc")):
            response = client.get(f"/api/objects/doc/d0?aligned={flag}").json()
            np.testing.assert_allclose(response["vector"], expected[0], atol=1e-6)
        assert client.get("/api/versions").json()["frame"] == space.frame_id

    def run_export(name, format):
        return run_cli_json(
            "export", project.store, tmp_path / name, "--format", format, "--kind=doc", "--aligned"
        )

    expected = {
        "version": 2,
        "basis_id": space.basis_id,
        "frame_id": space.frame_id,
        "aligned": True,
        "kind": "doc",
    }
    run_export("out.npz", "numpy")
    with np.load(tmp_path / "out.npz") as saved:
        assert {key: saved[key].item() for key in expected} == expected
        assert np.array_equal(saved["vectors"], aligned)
    run_export("out.parquet", "parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    metadata = {key.decode(): value.decode() for key, value in table.schema.metadata.items()}
    assert metadata == expected | {"version": "2", "aligned": "true"}
    assert np.array_equal(table["vector"].to_pylist(), aligned)
    for name, format in ("out.txt", "word2vec"), ("out", "projector"):
        with open(run_export(name, format)["metadata_file"]) as file:
            assert json.load(file) == expected
    assert np.array_equal(np.loadtxt(tmp_path / "out/vectors.tsv", np.float32), aligned)
