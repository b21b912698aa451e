"""Exact top-k selection. Upper bounds select candidates, which are ordered by exact score and then by id."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from lsa_pipeline.errors import InputError
from lsa_pipeline.linalg.order_statistics import find_kth_largest, find_kth_largest_lower_bound
from lsa_pipeline.space.storage.kind_reader import KindReader

ExcludedRows = np.ndarray | None  # a boolean mask or an array of row indices

# The range of batches for which the int8 index is faster than BLAS.
_MIN_QUANTIZED_BATCH_SIZE, _MAX_QUANTIZED_TOP = 32, 100


@dataclass(frozen=True, slots=True)
class Hit:
    """One result of a search.

    Attributes:
        kind: The object's kind.
        id: The object's id.
        score: Its score under the requested ranking; higher is better.
    """

    kind: str
    id: str
    score: float


def validate_top(top: int) -> None:
    """Check a requested number of results.

    Raises:
        InputError: `top` is less than 1.
    """
    if top < 1:
        raise InputError(f"Expected `top` to be 1 or more, found {top}.")


def select_top_k(
    kind: KindReader,
    upper_bounds: np.ndarray,
    *,
    tolerance: float,
    score_rows: Callable[[np.ndarray], np.ndarray],
    top: int,
    excluded_rows: ExcludedRows,
) -> list[Hit]:
    """Return the `top` objects with the highest exact score, `score_rows(rows)`. Ties are ordered by id.

    `upper_bounds` has shape (object_count,), satisfies `exact_score <= upper_bound + tolerance`, and is
    modified. Rows whose bound is `-inf` are excluded, as are `excluded_rows`.
    """
    if excluded_rows is not None:
        upper_bounds[excluded_rows] = -np.inf
    threshold = find_kth_largest_lower_bound(upper_bounds, top) - 2 * tolerance
    while True:
        (rows,) = (upper_bounds > threshold).nonzero()
        scores = score_rows(rows).astype(np.float32)
        kth_score = find_kth_largest(scores, top)
        if kth_score - tolerance >= threshold:
            break
        threshold = kth_score - tolerance
    is_selected = scores >= kth_score
    ids = kind.get_ids(rows[is_selected].tolist())
    ranked = sorted(zip((-scores[is_selected]).tolist(), ids, strict=True))[:top]
    return [Hit(kind.name, id, -negated_score) for negated_score, id in ranked]


def find_nearest(
    kind: KindReader, queries: np.ndarray, top: int, excluded_rows: ExcludedRows
) -> Iterator[list[Hit]]:
    """Yield the top cosines of each unit row of `queries`, scored and ordered as in the published tables."""
    is_suitable_batch = len(queries) >= _MIN_QUANTIZED_BATCH_SIZE and top <= _MAX_QUANTIZED_TOP
    if not (is_suitable_batch and kind.vectors.should_quantize_batches and kind.vectors.quantized_index):
        yield from _scan_nearest(kind, queries, top, excluded_rows)
        return
    is_allowed = np.ones(kind.object_count, bool)
    is_allowed[kind.zero_vector_rows] = False
    if excluded_rows is not None:
        is_allowed[excluded_rows] = False
    # The extra result reveals a tie at the last rank, which only a full scan can break by id.
    scores, rows = kind.vectors.quantized_index.search_top_k(queries, top + 1, is_allowed)
    final_mask = ((scores[:, -2] > scores[:, -1]) | np.isinf(scores[:, -1])) & queries.any(axis=1)
    rescanned, ids = _scan_nearest(kind, queries[~final_mask], top, excluded_rows), kind.ids
    results = zip(final_mask.tolist(), (-scores).tolist(), rows.tolist(), strict=True)
    for is_final, negated_scores, result_rows in results:
        if is_final:
            ranked = sorted(zip(negated_scores[:top], map(ids.__getitem__, result_rows), strict=False))
            yield [
                Hit(kind.name, id, -negated_score) for negated_score, id in ranked if negated_score != np.inf
            ]
        else:
            yield next(rescanned)


def _scan_nearest(
    kind: KindReader, queries: np.ndarray, top: int, excluded_rows: ExcludedRows
) -> Iterator[list[Hit]]:
    def compute_cosines(query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(kind.vectors.compute_exact_products(rows, query), -1), 1)

    select = partial(
        select_top_k, kind, tolerance=kind.vectors.tolerance, top=top, excluded_rows=excluded_rows
    )
    for query, upper_bounds in zip(queries, kind.vectors.compute_upper_bounds(queries), strict=True):
        upper_bounds[kind.zero_vector_rows] = -np.inf
        yield select(upper_bounds, score_rows=partial(compute_cosines, query)) if query.any() else []
