"""Top-k selection, and row operations on the arrays of a CSR matrix without the overhead of SciPy."""

import numpy as np

from lsa_pipeline.linalg.order_statistics import find_kth_largest, find_kth_largest_lower_bound

MIN_SCORE = 1e-6  # a lower score is zero or rounding noise
_MAX_DIRECT_SELECTION_RATIO = 500


def select_top_rows(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` highest scores of at least `MIN_SCORE`, in descending order."""
    if len(scores) > _MAX_DIRECT_SELECTION_RATIO * count:
        (indices,) = (scores >= max(find_kth_largest_lower_bound(scores, count), MIN_SCORE)).nonzero()
    else:
        # Partitioning is several times slower on the many equal scores of 0, so they are removed first.
        (indices,) = (scores >= MIN_SCORE).nonzero()
        candidate_scores = scores[indices]
        indices = indices[candidate_scores >= find_kth_largest(candidate_scores, count)]
    return indices[(-scores[indices]).argsort(kind="stable")[:count]]


def find_entries(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the stored entries of `rows`, concatenated, and their number in each row."""
    starts = offsets[rows]
    counts = offsets[rows + 1] - starts
    entries = (starts - counts.cumsum() + counts).repeat(counts)
    return entries + np.arange(len(entries)), counts


def reduce_row_maxima(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the maximum of each row of non-negative `values`; 0 for an empty row."""
    maxima = np.maximum.reduceat(np.append(values, values.dtype.type(0)), offsets[:-1])
    maxima *= offsets[1:] > offsets[:-1]
    return maxima
