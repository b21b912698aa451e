"""The factors of Okapi BM25, shared by search and by the evaluation's baseline.

A document's score is the sum over the query's terms of `idf * count / (count + length_norm)`.
"""

import numpy as np

_K1, _B = 1.5, 0.75  # the conventional settings


def compute_idf(document_frequencies: np.ndarray, document_count: int) -> np.ndarray:
    """Return each term's inverse document frequency, in Lucene's variant, which is always positive."""
    return np.log((document_count + 1) / (document_frequencies + 0.5))


def compute_length_norms(document_lengths: np.ndarray) -> np.ndarray:
    """Return, for each document, the term count at which its score for a term is half saturated."""
    mean_length = max(float(document_lengths.mean(dtype=np.float64)), 1e-30)
    return _K1 * (1 - _B + _B * document_lengths / mean_length)
