"""Every formula that combines keyword, latent and encoder scores."""

from collections.abc import Iterator

import numpy as np

from lsa_pipeline.space.search.hybrid_scorer import EncoderScore, HybridScorer
from lsa_pipeline.space.search.query_parser import Query
from lsa_pipeline.space.search.relevance_feedback import apply_feedback
from lsa_pipeline.space.storage.inverted_index import NO_MATCHES, SparseScores
from lsa_pipeline.space.storage.kind_reader import KindReader
from lsa_pipeline.text.bm25 import compute_idf

ENCODER_WEIGHT = 0.5
"""The encoder's weight in a fused score. The latent and keyword scores share the remainder."""

# The (keyword, latent, encoder) weights in a search of composed kinds only, without and with an encoder.
_COMPOSED_WEIGHTS, _COMPOSED_ENCODER_WEIGHTS = (0.83, 0.17, 0.0), (0.5, 0.05, 0.45)
_BALANCED_QUERY_WEIGHT = 0.65
_SOLE_ENCODER_WEIGHT = 0.8  # for a query without a known word, so that its scores have the usual scale

_MIN_LATENT_SHARE, _MAX_LATENT_SHARE, _MAX_COMPOSED_LATENT_SHARE = 0.05, 0.7, 0.5


def interpolate_scores(first: np.ndarray, second: np.ndarray, first_weight: float) -> np.ndarray:
    """Interpolate linearly between two arrays of scores on the same scale.

    Args:
        first: Scores of any shape.
        second: Scores of the same shape.
        first_weight: A weight in [0, 1].

    Returns:
        `first_weight * first + (1 - first_weight) * second`.
    """
    return first_weight * first + (1 - first_weight) * second


def fuse_encoder_scores(scores: np.ndarray, encoder_scores: np.ndarray) -> np.ndarray:
    """Interpolate between scores and the encoder's, which get `ENCODER_WEIGHT`.

    Args:
        scores: Latent or keyword scores of any shape.
        encoder_scores: The result of `Space.sentence_likeness`, of the same shape.

    Returns:
        The fused scores.
    """
    return interpolate_scores(encoder_scores, scores, ENCODER_WEIGHT)


def sum_standardized_scores(*score_matrices: np.ndarray) -> np.ndarray:
    """Sum scores on different scales, after converting each row to z-scores.

    Args:
        *score_matrices: Each has shape (query_count, candidate_count).

    Returns:
        Shape (query_count, candidate_count). A constant row contributes 0.
    """
    z_scores = [
        (scores - scores.mean(axis=1, keepdims=True)) / scores.std(axis=1, keepdims=True).clip(1e-12)
        for scores in score_matrices
    ]
    return np.sum(z_scores, axis=0)


def create_similarity_scorers(
    source: KindReader, rows: np.ndarray, target: KindReader
) -> Iterator[HybridScorer]:
    """Yield, for each of `rows` in `source`, a scorer of `target` that fuses two cosines of stored vectors.

    The latent cosine uses the dimension weights, as search does. The encoder's cosine is centered near the
    mean of `target`, which discounts what all its objects have in common. No model is loaded.
    """
    embeddings, weights = target.embeddings, target.statistics.dimension_weights
    for row in rows[:, None]:
        [vector], [embedding] = source.vectors.take(row), source.embeddings.take(row)
        latent_query, encoder_score = None, None
        if vector.any():
            latent_query = (1 - ENCODER_WEIGHT) * vector * weights**2 / np.linalg.norm(vector * weights)
        if embedding.any():
            centered = embedding - embeddings.center
            centered *= ENCODER_WEIGHT / np.linalg.norm(centered)
            offset = float(centered @ embeddings.center)
            encoder_score = EncoderScore(centered, offset, embeddings.inverse_centered_norms)
        yield HybridScorer(target, NO_MATCHES, 0, latent_query, encoder_score)


def create_query_scorers(
    query: Query, kinds: list[KindReader], matches: list[SparseScores]
) -> list[HybridScorer]:
    """Return each kind's scorer for the `blended` ranking, after one round of pseudo-relevance feedback.

    Each type of score is weighted inversely to its standard deviation over the objects. Kinds searched
    together share the deviations and the weights, so that their scores are comparable.
    """
    if query.vector is None and query.embedding is None:
        return list(map(HybridScorer, kinds, matches, strict=True))
    if all(kind.is_composed for kind in kinds):
        return [_create_composed_scorer(query, *arguments) for arguments in zip(kinds, matches, strict=True)]
    dimension_weights = kinds[0].statistics.dimension_weights
    latent_share = sum(map(_compute_latent_share, kinds)) / len(kinds)
    variances = sum(kind.statistics.variances for kind in kinds)
    keyword_deviation = sum(map(_compute_keyword_variance, kinds, matches, strict=True)) ** 0.5

    def create_scorers(
        latent_query: np.ndarray | None, embedding: np.ndarray | None, offset: float
    ) -> list[HybridScorer]:
        latent_deviation = latent_weight = encoder_weight = 0.0
        if latent_query is not None:
            latent_deviation = float(np.square(latent_query) @ variances) ** 0.5
            latent_weight = _compute_weight(latent_share, latent_deviation, keyword_deviation)
        if embedding is not None:
            encoder_deviation = sum(kind.embeddings.compute_variance(embedding) for kind in kinds) ** 0.5
            lexical_deviation = latent_weight * latent_deviation + (1 - latent_weight) * keyword_deviation
            encoder_weight = _compute_weight(ENCODER_WEIGHT, encoder_deviation, lexical_deviation)
            embedding = (encoder_weight * embedding).astype(np.float32)
        if latent_query is not None:
            latent_query = (1 - encoder_weight) * latent_weight * latent_query * dimension_weights
        return [
            HybridScorer(
                kind,
                kind_matches,
                keyword_weight=(1 - encoder_weight) * (1 - latent_weight),
                latent_query=None if latent_query is None else latent_query.astype(np.float32),
                encoder=None
                if embedding is None
                else EncoderScore(embedding, encoder_weight * offset, kind.embeddings.nonzero_indicator),
            )
            for kind, kind_matches in zip(kinds, matches, strict=True)
        ]

    latent_query = _normalize(None if query.vector is None else query.vector * dimension_weights)
    scale = 1 / (1 - query.baseline_cosine)  # as in `Space.sentence_likeness`
    embedding = None if query.embedding is None else scale * query.embedding
    scorers = create_scorers(latent_query, embedding, scale - 1)
    if not keyword_deviation:
        return scorers
    latent_query, embedding = apply_feedback(scorers, latent_query, embedding, scale)
    return create_scorers(_normalize(latent_query), embedding, (scale - 1) / 2)


def _create_composed_scorer(query: Query, kind: KindReader, matches: SparseScores) -> HybridScorer:
    """Return a scorer with fixed weights, so that scores are comparable between queries.

    Dividing by the standard deviation would let one rare keyword outweigh the rest. There is no feedback,
    since an object's parts already supply alternative wordings, and it would pull queries to broad objects.
    """
    has_encoder = query.embedding is not None
    keyword_weight, latent_weight, encoder_weight = (
        _COMPOSED_ENCODER_WEIGHTS if has_encoder else _COMPOSED_WEIGHTS
    )
    if query.vector is None and not len(matches.rows):
        encoder_weight = _SOLE_ENCODER_WEIGHT
    latent_query = encoder_score = None
    if query.vector is not None:
        weights = kind.statistics.dimension_weights
        weighted = query.vector * weights
        if not kind.label_index:
            weighted = _balance_terms(query, weighted, kind)
        latent_query = (latent_weight / np.linalg.norm(weighted) * weighted * weights).astype(np.float32)
    if query.embedding is not None:
        embedding, offset = kind.whitened_embeddings.transform_query(query.embedding)
        encoder_score = EncoderScore(
            encoder_weight * embedding, encoder_weight * offset, kind.whitened_embeddings.inverse_norms
        )
    return HybridScorer(kind, matches, keyword_weight, latent_query, encoder_score)


def _balance_terms(query: Query, vector: np.ndarray, kind: KindReader) -> np.ndarray:
    """Move the latent `vector` of `query` towards the idf-weighted sum of its terms' unit vectors.

    Frequent terms have the longest vectors, so they pull a query to broad objects, unless titles and
    descriptions counteract that.
    """
    postings = kind.inverted_index.get_postings(query.terms)
    idf = compute_idf(np.array([len(postings[term].rows) for term in query.terms]), kind.object_count)
    vectors = query.term_vectors.take(query.columns, 0)
    weights = idf * (query.columns >= 0) / np.linalg.norm(vectors, axis=1).clip(1e-12)
    balanced = weights @ vectors * kind.statistics.dimension_weights
    balanced *= np.linalg.norm(vector) / max(float(np.linalg.norm(balanced)), 1e-30)
    return interpolate_scores(balanced, vector, _BALANCED_QUERY_WEIGHT)


def _compute_latent_share(kind: KindReader) -> float:
    """Return the latent score's target share: low if the SVD retains little energy or the texts are short.

    The limit is lower for a composed object, whose parts already contribute alternative wordings.
    """
    max_share = _MAX_COMPOSED_LATENT_SHARE if kind.is_composed else _MAX_LATENT_SHARE
    return min(max(6 * kind.statistics.retained_energy**2, _MIN_LATENT_SHARE), max_share)


def _compute_weight(share: float, deviation: float, other_deviation: float) -> float:
    """Return `w` such that `w * deviation : (1 - w) * other_deviation` equals `share : 1 - share`."""
    weight, other_weight = share * other_deviation, (1 - share) * deviation
    return weight / (weight + other_weight) if weight and other_weight else share if other_deviation else 1.0


def _compute_keyword_variance(kind: KindReader, matches: SparseScores) -> float:
    """Return the variance over all objects, floored so that equal matches still count."""
    scores = matches.scores.astype(np.float64)
    mean_square = float(np.einsum("i,i", scores, scores)) / kind.object_count
    return max(mean_square - (float(scores.sum()) / kind.object_count) ** 2, 1e-3 * mean_square)


def _normalize(vector: np.ndarray | None) -> np.ndarray | None:
    return None if vector is None else vector / max(float(vector @ vector) ** 0.5, 1e-30)
