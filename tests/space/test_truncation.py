import numpy as np
import pytest

from lsa_pipeline import open_space
from lsa_pipeline.errors import InputError, NotFoundError
from tests.space import notes_corpus

DIMENSIONS = 4
QUERIES = ["turbine valve", "bake bread in the oven", "fuel pump jury jury"]


@pytest.fixture(scope="module")
def truncated(space):
    return space.truncate(DIMENSIONS)


@pytest.fixture(scope="module")
def smaller_build(build_store, notes):
    return open_space(build_store(**notes_corpus.create_settings(notes, dimensions=DIMENSIONS)))


@pytest.mark.parametrize("kind", ["note", "shelf"])
@pytest.mark.parametrize(("ranking", "tolerance"), [("keyword", 1e-6), ("cosine", 0.01), ("blended", 0.03)])
def test_scores_equal_those_of_a_smaller_build(truncated, smaller_build, kind, ranking, tolerance):
    """The blended ranking has a wider tolerance, since its latent weight is an estimate."""
    rows = smaller_build.rows(kind, truncated.ids(kind))
    for query in QUERIES:
        expected = smaller_build.scores(query, kind, ranking)[rows]
        assert truncated.scores(query, kind, ranking) == pytest.approx(expected, abs=tolerance)
        top_score = truncated.search(query, kind, ranking=ranking)[0].score
        assert top_score == pytest.approx(expected.max(), abs=tolerance)


def test_every_vector_has_the_truncated_dimensions(space, truncated):
    vectors = truncated.embed(QUERIES)
    prefixes = space.embed(QUERIES)[:, :DIMENSIONS]
    assert vectors == pytest.approx(prefixes / np.linalg.norm(prefixes, axis=1, keepdims=True), abs=1e-5)
    assert truncated.project(truncated.weighted(QUERIES)) == pytest.approx(vectors, abs=1e-6)
    assert truncated.embed_known(QUERIES[:1]) == pytest.approx(vectors[:1], abs=1e-6)
    assert truncated.compare(QUERIES, QUERIES) == pytest.approx(vectors @ vectors.T, abs=1e-6)
    cosines = truncated.vectors("note") @ truncated.vector("shelf", "law 0")
    assert truncated.similar("shelf", "law 0", "note")[0].score == pytest.approx(cosines.max(), abs=1e-6)
    assert truncated.term_vectors.shape[1] == len(truncated.singular_values) == DIMENSIONS


def test_truncated_space_has_its_own_basis_and_no_tables(space, truncated):
    assert truncated.basis_id != space.basis_id == space.truncate(12).basis_id
    with pytest.raises(NotFoundError, match="truncated to 4 dimensions"):
        truncated.table("note", "note")


@pytest.mark.parametrize("dimensions", [0, DIMENSIONS + 1])
def test_out_of_range_dimensions_are_rejected(truncated, dimensions):
    with pytest.raises(InputError, match=f"from 1 to 4 dimensions.*dimensions={dimensions}"):
        truncated.truncate(dimensions)
