"""The SVD stage, against published values and dense decompositions."""

import re

import dask.array as da
import numpy as np
import pytest
from dask_ml.decomposition import TruncatedSVD

from lsa_pipeline.errors import ConfigError, InputError
from lsa_pipeline.store import Store
from lsa_pipeline.utils.arrow import deserialize_ipc, get_vector_matrix
from tests.support.synthetic_corpus import compute_cosines, compute_dense_matrix, generate_topical_texts


def test_deerwesters_nine_titles_give_the_published_values(project, shared_data):
    page = (shared_data / "deerwester-1990.md").read_text()
    project.write_documents(dict(re.findall(r"^- ([cm]\d): (.*)$", page, re.M)))
    space = project.build_and_open(weighting="none")

    published = np.array(re.search(r"\*\*([\d. ]+)\*\*", page)[1].split(), float)
    assert space.singular_values == pytest.approx(published, abs=0.0051)
    version = Store(project.store).get_version()
    stored = deserialize_ipc(version.read(version.manifest.basis.term_vectors))
    rows = [line.strip("| ").split(" | ") for line in page.splitlines() if re.match(r"\| \w+ \| \d \|", line)]
    assert len(rows) == len(stored) == 12
    terms = stored["term"].to_pylist()
    order = [
        next(index for index, term in enumerate(terms) if row[0].lower().startswith(term)) for row in rows
    ]
    left, published_rows = get_vector_matrix(stored)[order], np.array([row[1:] for row in rows], float)
    assert left[:, :2] == pytest.approx(published_rows[:, 9:], abs=0.0051)
    # At full rank a document's vector is its row of D S, scaled by the length of its counts.
    right = (
        space.vectors("doc") * np.linalg.norm(published_rows[:, :9], axis=0)[:, None] / space.singular_values
    )
    for column in 0, 1:
        line = re.search(rf"D{column + 1}: ([-\d. ]+)", page)[1]
        assert right[:, column] == pytest.approx(np.array(line.split(), float), abs=0.0051)


@pytest.mark.parametrize("weighting", ["log-entropy", "tf-idf", "none"])
@pytest.mark.parametrize(("text_count", "word_count"), [(300, 900), (900, 300)])
def test_singular_values_match_a_dense_svd(project, weighting, text_count, word_count):
    texts = generate_topical_texts(text_count, word_count)
    project.write_documents(texts)
    space = project.build_and_open(weighting=weighting, dimensions=20)
    matrix = compute_dense_matrix(texts.values(), weighting)
    expected = np.linalg.svd(matrix, compute_uv=False)[:20]
    assert space.singular_values == pytest.approx(expected, rel=1e-3)
    assert space.manifest.basis.variance_explained == pytest.approx(
        (expected**2).sum() / (matrix**2).sum(), rel=1e-3
    )
    assert max(space.manifest.basis.residuals) <= 0.01


def test_cosines_match_dask_ml(project):
    texts = dict(sorted(generate_topical_texts(600, 240).items()))
    project.write_documents(texts)
    expected = (
        TruncatedSVD(12)
        .fit_transform(da.from_array(compute_dense_matrix(texts.values()), (300, -1)))
        .compute()
    )
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert np.abs(compute_cosines(project.build_and_open(dimensions=12)) - expected @ expected.T).max() < 1e-3


@pytest.mark.parametrize(("distinct_count", "copy_count"), [(2, 2), (5, 40), (45, 3), (70, 4)])
def test_dimensions_are_lowered_to_the_rank(project, distinct_count, copy_count):
    texts = [
        " ".join(f"w{index}x{word} w{word}" for word in range(10 + index)) for index in range(distinct_count)
    ] * copy_count
    project.write_documents(texts)
    space = project.build_and_open(weighting="tf-idf")
    expected = np.linalg.svd(compute_dense_matrix(texts, "tf-idf"), compute_uv=False)
    assert space.singular_values == pytest.approx(expected[:distinct_count], rel=1e-3)
    assert any(f"lowered from 300 to {distinct_count}" in notice for notice in space.manifest.notices)


@pytest.mark.parametrize("topical_count", [0, 2200])
def test_multiplicity_above_the_block_size_is_found(project, topical_count):
    disjoint_texts = [f"a{index} b{index}" for index in range(90)] * 30
    topical_texts = list(generate_topical_texts(topical_count, 3000).values())
    project.write_documents(disjoint_texts + topical_texts)
    space = project.build_and_open(dimensions=100, weighting="tf-idf")
    assert np.isclose(space.singular_values, 30**0.5, rtol=1e-3).sum() == 90


def test_small_singular_values_stay_accurate_beside_one_very_long_text(project):
    texts = [*generate_topical_texts(2100, 2400).values(), "w1 w2 " * 40_000]
    project.write_documents(texts)
    matrix = compute_dense_matrix(texts, "none")
    expected = np.sqrt(np.linalg.eigvalsh(matrix @ matrix.T)[:-21:-1])
    assert project.build_and_open(weighting="none", dimensions=20).singular_values == pytest.approx(
        expected, rel=1e-3
    )


def test_low_driver_memory_causes_restarts_and_insufficient_memory_raises(project, other_project):
    texts = generate_topical_texts(2500, 2400)
    project.write_documents(texts)
    other_project.write_documents(texts)
    unrestarted = project.build_and_open(dimensions=40)
    restarted = other_project.build_and_open(dimensions=40, driver_memory="5.5MB")
    assert restarted.manifest.basis.term_vectors.checksum != unrestarted.manifest.basis.term_vectors.checksum
    assert restarted.singular_values == pytest.approx(unrestarted.singular_values, rel=1e-3)
    with pytest.raises(ConfigError, match=r"driver_memory=4\.0 MB .* Increase driver_memory.* dimensions=41"):
        other_project.build_and_open(dimensions=41, driver_memory="4MB")


@pytest.mark.parametrize(("text_count", "word_count"), [(300, 200), (2500, 2400), (2200, 9000)])
def test_unconnected_text_has_a_zero_vector_and_no_neighbors(project, text_count, word_count):
    project.write_documents(
        generate_topical_texts(text_count, word_count) | {"x": "lone pair", "y": "lone pair", "z": "unheard"}
    )
    space = project.build_and_open(dimensions=10, tables=[{"from": "doc", "to": "doc"}])
    assert not space.vectors("doc")[-3:].any()
    assert not space.embed(["lone pair"]).any()
    assert space.similar("doc", "x") == []
    assert not {"x", "y", "z"} & set(space.table("doc", "doc")["target"].to_pylist())
    assert space.manifest.kinds["doc"].without_direction == 3


def test_one_text_gives_a_one_dimensional_space(project):
    project.write_documents(["alpha beta"])
    space = project.build_and_open(min_documents=1, tables=[{"from": "doc", "to": "doc"}])
    assert space.vectors("doc").tolist() == [[1.0]]
    assert len(space.table("doc", "doc")) == 0


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["alpha beta"] * 3, "spread evenly"),
        (["alpha", "beta"], "min_documents"),
        (["the"], "No term"),
    ],
)
def test_a_corpus_without_structure_is_rejected(project, texts, message):
    project.write_documents(texts)
    with pytest.raises(InputError, match=message):
        project.run_build()


@pytest.mark.parametrize("text_count", [33, 70, 140, 270, 700])
def test_disjoint_texts_give_unit_singular_values(project, text_count):
    project.write_documents([f"a{index} b{index}" for index in range(text_count)])
    assert project.build_and_open(min_documents=1).singular_values == pytest.approx(
        np.ones(min(text_count, 300)), rel=1e-5
    )
