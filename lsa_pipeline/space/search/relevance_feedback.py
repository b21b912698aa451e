"""Pseudo-relevance feedback (Rocchio): move a query towards its best keyword matches."""

from typing import NamedTuple

import numpy as np

from lsa_pipeline.linalg.order_statistics import find_kth_largest, find_kth_largest_lower_bound
from lsa_pipeline.space.search.hybrid_scorer import HybridScorer

_POOL_SIZE = 40  # the number of best keyword matches from which the feedback objects are selected
_MAX_TIED_POOL_SIZE = 8 * _POOL_SIZE
_RANK_WEIGHTS = 1 / np.arange(1, 6) / np.sum(1 / np.arange(1, 6))  # of the five feedback objects
_LATENT_FEEDBACK_WEIGHT = 3  # relative to the query; for embeddings, the two have equal weight


class _CandidatePool(NamedTuple):
    rows: np.ndarray
    vectors: np.ndarray  # multiplied by their inverse norms
    scores: np.ndarray


def apply_feedback(
    scorers: list[HybridScorer],
    latent_query: np.ndarray | None,
    query_embedding: np.ndarray | None,
    embedding_scale: float,
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return both queries, updated with the candidates that `scorers` (one for each kind) rank highest.

    `latent_query` includes the dimension weights, and is returned without normalization. `query_embedding`
    includes the factor `embedding_scale`.
    """
    pools = list(map(_select_candidates, scorers))
    feedback_indices = np.argsort(-np.concatenate([pool.scores for pool in pools]))[: len(_RANK_WEIGHTS)]
    weights = _RANK_WEIGHTS[: len(feedback_indices)]
    if latent_query is not None:
        centroid = weights @ np.concatenate([pool.vectors for pool in pools])[feedback_indices]
        dimension_weights = scorers[0].kind.statistics.dimension_weights
        latent_query = latent_query + _LATENT_FEEDBACK_WEIGHT * centroid * dimension_weights
    if query_embedding is not None:
        indexes = [scorer.kind.embeddings for scorer in scorers]
        centered = [index.take(pool.rows) - index.mean for index, pool in zip(indexes, pools, strict=True)]
        centroid = embedding_scale * weights @ np.concatenate(centered)[feedback_indices]
        query_embedding = (query_embedding + centroid) / 2
    return latent_query, query_embedding


def _select_candidates(scorer: HybridScorer) -> _CandidatePool:
    """Score the best keyword matches. Ties are kept or dropped together, so that row order has no effect."""
    kind, matches = scorer.kind, scorer.matches
    (indices,) = (matches.scores >= find_kth_largest_lower_bound(matches.scores, _POOL_SIZE)).nonzero()
    scores = matches.scores[indices]
    threshold = find_kth_largest(scores, _POOL_SIZE)
    keep_mask = scores >= threshold
    indices = indices[keep_mask if np.count_nonzero(keep_mask) <= _MAX_TIED_POOL_SIZE else scores > threshold]
    rows = matches.rows[indices]
    vectors, scores = kind.vectors.take(rows), scorer.keyword_weight * matches.scores[indices]
    vectors *= kind.statistics.inverse_norms[rows, None]
    if scorer.latent_query is not None:
        scores += vectors @ scorer.latent_query
    return _CandidatePool(rows, vectors, scorer.add_encoder_scores(scores, rows))
