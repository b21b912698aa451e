"""Keyword baselines. They use the space's terms and weights, so they differ from it only by the SVD."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from lsa_pipeline.space import Space
from lsa_pipeline.text.bm25 import compute_idf, compute_length_norms
from lsa_pipeline.text.weighting import apply_weights, normalize_sparse_rows
from lsa_pipeline.utils.arrow import arrow_to_numpy

# For each baseline, query rows and document rows, whose dot products are the scores.
Baselines = dict[str, tuple[csr_array, csr_array]]


def build_text_baselines(space: Space, queries: Sequence[str], documents: Sequence[str]) -> Baselines:
    """Return the baselines that score `queries` against the texts `documents`."""
    counts = space.count_terms([*queries, *documents])
    return _build_baselines(space, counts.terms, counts.matrix[: len(queries)], counts.matrix[len(queries) :])


def build_object_baselines(
    space: Space, queries: Sequence[str] | tuple[str, np.ndarray], kind: str
) -> Baselines:
    """Return the baselines that score `queries`, either texts or a kind and rows of it, against `kind`.

    The term counts of a composed object include the weighted counts of its parts.
    """
    query_texts, query_kinds = ([], [queries[0]]) if isinstance(queries, tuple) else (list(queries), [])
    kinds = space.schema.sort_topologically(map(space.schema.validate_kind, [*query_kinds, kind]))
    texts = [text or "" for name in kinds for text in space.objects(name)["text"].to_pylist()]
    counts, end = space.count_terms([*query_texts, *texts]), len(query_texts)
    matrices: dict[str, csr_array] = {}
    for name in kinds:
        start, end = end, end + space.schema.object_counts[name]
        matrices[name] = counts.matrix[start:end]
        if part_counts := {part_kind: matrices[part_kind] for part_kind in space.schema[name]}:
            matrices[name] += space.aggregate_parts(name, part_counts)
    query_counts = (
        matrices[queries[0]][queries[1]] if isinstance(queries, tuple) else counts.matrix[: len(queries)]
    )
    return _build_baselines(space, counts.terms, query_counts, matrices[kind])


def score_pair_baselines(space: Space, texts: Sequence[str], others: Sequence[str]) -> dict[str, np.ndarray]:
    """Return each baseline's scores of `texts[i]` against `others[i]`."""
    rows = {text: row for row, text in enumerate(dict.fromkeys([*texts, *others]))}
    text_rows, other_rows = ([rows[text] for text in side] for side in (texts, others))
    return {
        name: (queries[text_rows] * documents[other_rows]).sum(axis=1)
        for name, (queries, documents) in build_text_baselines(space, list(rows), list(rows)).items()
    }


def _build_baselines(space: Space, terms: list[str], queries: csr_array, documents: csr_array) -> Baselines:
    vocabulary_weights, term_rows = arrow_to_numpy(space.terms["weight"]), space.term_rows(terms)
    weights = np.where(term_rows < 0, vocabulary_weights.max(), vocabulary_weights[term_rows])
    counts, split = vstack([queries, documents], format="csr"), queries.shape[0]
    weighted = apply_weights(counts, np.arange(len(terms)), weights, space.manifest.basis.weighting)
    weighted, binary = normalize_sparse_rows(weighted), normalize_sparse_rows(counts.sign())

    query_weights = csr_array(queries * compute_idf(documents.sign().sum(axis=0), documents.shape[0]))
    # Dividing by a query's maximum possible score preserves its ranking, and makes pairs comparable.
    query_weights = csr_array(query_weights * (1 / query_weights.sum(axis=1).clip(1e-12))[:, None])
    saturated, length_norms = documents.astype(np.float64), compute_length_norms(documents.sum(axis=1))
    saturated.data /= saturated.data + np.repeat(length_norms, np.diff(saturated.indptr))
    return {
        "word overlap": (binary[:split], binary[split:]),
        "unreduced cosine": (weighted[:split], weighted[split:]),
        "BM25": (query_weights, saturated),
    }
