"""The sameness of two objects of one kind, which makes them candidates for merging."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.apps.curriculum.content import TextUnit, collect_texts
from lsa_pipeline.apps.curriculum.descriptions import split_descriptions
from lsa_pipeline.apps.curriculum.similarity import fuse_with_encoder, vectorize_texts
from lsa_pipeline.apps.curriculum.subjects import build_owner_membership, sample_reference_jobs
from lsa_pipeline.space import Space

MERGE_THRESHOLD = 0.75  # of `Pair.sameness`

# Objects whose own parts are dissimilar reach a high ratio with a few common parts. So the ratio is capped at
# the cosine of their centroids, divided by this.
_FULL_CENTROID_COSINE = 0.8
_SHINGLE_WORD_COUNT = 3
_MAX_SPECIFIC_OWNER_COUNT = 3  # wording that more objects share is weighted down as boilerplate


def compute_sameness(space: Space, kind: str, id_pairs: list[tuple[str, str]]) -> list[float | None]:
    """Return each pair's mean cosine between parts, divided by the geometric mean of that within each object.

    The parts of a long description are its tasks. The value is None if an object has fewer than two similar
    parts. Latent cosines are not used, because the SVD fits each object and so separates near-duplicates.
    """
    if not id_pairs:
        return []
    ids = [id for id_pair in id_pairs for id in id_pair]
    owners_by_part = split_descriptions(space, collect_texts(space, kind, ids))
    if not owners_by_part:
        return [None] * len(id_pairs)
    owners, membership = build_owner_membership(list(owners_by_part.values()))
    weights = csr_array(
        membership * _compute_specificity(list(owners_by_part), sample_reference_jobs(space, kind))
    )
    [vectors] = vectorize_texts(space, list(owners_by_part))
    owner_rows = {owner: row for row, owner in enumerate(owners)}
    rows, other_rows = np.array([[owner_rows.get(id, -1) for id in id_pair] for id_pair in id_pairs]).T
    sameness = _compute_cosine_ratios(vectors.terms, weights, rows, other_rows)
    if space.encoder:
        ratios = _compute_cosine_ratios(vectors.embeddings, weights, rows, other_rows)
        # All cosines of an encoder are positive, so this ratio is squared to have the keyword ratio's range.
        sameness = fuse_with_encoder(sameness, np.where(np.isnan(ratios), sameness, ratios.clip(0) ** 2))
    sameness[(rows < 0) | (other_rows < 0)] = np.nan
    return [None if np.isnan(value) else float(value) for value in sameness]


def _compute_cosine_ratios(
    vectors: np.ndarray | csr_array, weights: csr_array, rows: np.ndarray, other_rows: np.ndarray
) -> np.ndarray:
    """Return the sameness, at most 1 or else NaN, of the pairs of rows of `weights`: (object, part)."""
    sums, totals, squared_weights = weights @ vectors, weights.sum(axis=1), weights.power(2)
    squared_norms, products = (sums * sums).sum(axis=1), (sums[rows] * sums[other_rows]).sum(axis=1)
    off_diagonal_sums = squared_norms - squared_weights @ (vectors * vectors).sum(axis=1)
    cohesion = off_diagonal_sums / (totals**2 - squared_weights.sum(axis=1)).clip(1e-12)
    cohesion = np.where((cohesion > 1e-5) & (np.diff(weights.indptr) > 1), cohesion, np.nan)
    cross_means = products / (totals[rows] * totals[other_rows])
    ratios = np.minimum(cross_means / np.sqrt(cohesion[rows] * cohesion[other_rows]), 1)
    centroid_cosines = products / np.sqrt(squared_norms[rows] * squared_norms[other_rows]).clip(1e-12)
    return np.minimum(ratios, centroid_cosines / _FULL_CENTROID_COSINE)


def _compute_specificity(
    parts: Sequence[TextUnit], reference_owners: dict[TextUnit, list[str]]
) -> np.ndarray:
    """Return a weight in (0, 1] for each part, lower if many objects share its wording."""
    shingle_lists = [list(_iter_shingles(part.text)) for part in parts]
    owners_by_shingle = {shingle: set[str]() for shingles in shingle_lists for shingle in shingles}
    for unit, owners in reference_owners.items():
        for shingle in owners_by_shingle.keys() & _iter_shingles(unit.text):
            owners_by_shingle[shingle].update(owners)
    owner_counts = [np.median([len(owners_by_shingle[key]) for key in keys] or [0]) for keys in shingle_lists]
    return (_MAX_SPECIFIC_OWNER_COUNT / np.maximum(owner_counts, _MAX_SPECIFIC_OWNER_COUNT)) ** 2


def _iter_shingles(text: str) -> Iterator[tuple[str, ...]]:
    words = text.casefold().replace(",", " ").replace(".", " ").split()
    return zip(*(words[offset:] for offset in range(min(_SHINGLE_WORD_COUNT, len(words)))), strict=False)
