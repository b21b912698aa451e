"""The evaluation of a weighted sum of keyword, latent and encoder scores. `score_fusion` sets the weights."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lsa_pipeline.space.search.top_k import ExcludedRows, Hit, select_top_k
from lsa_pipeline.space.storage.inverted_index import SparseScores
from lsa_pipeline.space.storage.kind_reader import KindReader
from lsa_pipeline.space.storage.vector_index import VectorIndex

_SUMMATION_TOLERANCE = 16 * float(np.finfo(np.float32).eps)


class EncoderScore(NamedTuple):
    """The encoder's term of a hybrid score: `scales * (embeddings @ query - offset)`."""

    query: np.ndarray
    offset: float
    scales: np.ndarray


class HybridScorer(NamedTuple):
    """Scores in one kind: `keyword_weight * matches + inverse_norms * (vectors @ latent_query) + encoder`."""

    kind: KindReader
    matches: SparseScores
    keyword_weight: float = 1.0
    latent_query: np.ndarray | None = None  # includes the latent weight and the squared dimension weights
    encoder: EncoderScore | None = None
    named_rows: Sequence[int] = ()  # the objects whose id, title or name is the query; they rank first

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the exact scores of `rows`, which must be ascending."""
        scores = self.keyword_weight * self.matches.get_scores(rows)
        if self.latent_query is not None:
            products = self.kind.vectors.compute_exact_products(rows, self.latent_query)
            scores = scores + products * self.kind.statistics.inverse_norms[rows]
        scores = self.add_encoder_scores(scores, rows)
        if self.named_rows:
            scores = np.where(np.isin(rows, self.named_rows), _promote_scores(scores), scores)
        return scores

    def add_encoder_scores(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return `scores` plus the exact encoder term of `rows`, if there is one."""
        if not self.encoder:
            return scores
        products = self.kind.embeddings.compute_exact_products(rows, self.encoder.query)
        return scores + (products - self.encoder.offset) * self.encoder.scales[rows]

    def combine_products(
        self, latent_products: np.ndarray | None, encoder_products: np.ndarray | None, fill_value: float
    ) -> np.ndarray:
        """Return all scores from the dot products with both queries, or upper bounds from upper bounds.

        The arguments are overwritten. An object to which no term applies gets `fill_value`.
        """
        if not self.encoder or encoder_products is None:
            scores = self._combine_lexical(latent_products, fill_value)
        else:
            scores = encoder_products
            scores -= self.encoder.offset
            scores *= self.encoder.scales
            scores += self._combine_lexical(latent_products, 0)
            # Every object with a keyword or a latent score has an embedding too.
            scores[self.kind.embeddings.zero_rows] = fill_value
        if rows := list(self.named_rows):
            scores[rows] = _promote_scores(np.nan_to_num(scores[rows], neginf=0))
        return scores

    def _combine_lexical(self, products: np.ndarray | None, fill_value: float) -> np.ndarray:
        """Return the sum of the keyword and latent terms."""
        rows, keyword_scores = self.matches
        if products is None:
            products = np.full(self.kind.object_count, fill_value, np.float32)
            products[rows] = self.keyword_weight * keyword_scores
            return products
        products *= self.kind.statistics.inverse_norms
        np.add.at(products, rows, self.keyword_weight * keyword_scores)
        if len(zero_rows := self.kind.zero_vector_rows):
            products[zero_rows[self.matches.get_scores(zero_rows) == 0]] = fill_value
        return products

    @property
    def tolerance(self) -> float:
        """The largest amount by which `score_rows` can exceed `combine_products`."""
        kind, tolerance = self.kind, _SUMMATION_TOLERANCE
        if self.latent_query is not None:
            # `inverse_norms` amplifies rounding errors by at most 1 / the smallest dimension weight.
            query_norm = float(self.latent_query @ self.latent_query) ** 0.5
            tolerance += kind.vectors.tolerance * query_norm / float(kind.statistics.dimension_weights[-1])
        if self.encoder:
            gain = float(self.encoder.scales.max() * np.linalg.norm(self.encoder.query))
            tolerance += kind.embeddings.tolerance * gain
        return tolerance


def _promote_scores(scores: np.ndarray) -> np.ndarray:
    """Map `scores` to about 1, preserving their order."""
    return 0.99 + 0.01 * scores


def find_top_hits(
    scorers: Sequence[HybridScorer], top: int, excluded_rows: ExcludedRows
) -> Iterator[list[Hit]]:
    """Yield the `top` hits of each scorer. All must have the same kind."""
    all_bounds = _scan_kind(scorers, VectorIndex.compute_upper_bounds, -np.inf)
    for scorer, upper_bounds in zip(scorers, all_bounds, strict=True):
        yield select_top_k(
            scorer.kind,
            upper_bounds,
            tolerance=scorer.tolerance,
            score_rows=scorer.score_rows,
            top=top,
            excluded_rows=excluded_rows,
        )


def score_all_objects(scorers: Sequence[HybridScorer]) -> Iterator[np.ndarray]:
    """Yield each scorer's scores, with 0 where no term applies. All must have the same kind."""
    return _scan_kind(scorers, VectorIndex.compute_products, 0)


def _scan_kind(
    scorers: Sequence[HybridScorer],
    scan: Callable[[VectorIndex, np.ndarray], Iterable[np.ndarray]],
    fill_value: float,
) -> Iterator[np.ndarray]:
    kind = scorers[0].kind
    latent_queries = [scorer.latent_query for scorer in scorers]
    encoder_queries = [scorer.encoder.query if scorer.encoder else None for scorer in scorers]
    latent = scan_optional_queries(lambda queries: scan(kind.vectors, queries), latent_queries)
    encoded = scan_optional_queries(lambda queries: scan(kind.embeddings, queries), encoder_queries)
    for scorer, latent_products, encoder_products in zip(scorers, latent, encoded, strict=True):
        yield scorer.combine_products(latent_products, encoder_products, fill_value)


def scan_optional_queries(
    scan: Callable[[np.ndarray], Iterable[np.ndarray]], queries: list[np.ndarray | None]
) -> Iterator[np.ndarray | None]:
    """Call `scan` once, on all `queries` that are not None, and yield its row or None for each query."""
    present_queries = [query for query in queries if query is not None]
    results = iter(scan(np.array(present_queries)) if present_queries else ())
    return (None if query is None else next(results) for query in queries)
