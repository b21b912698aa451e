"""Term weighting of count matrices, and normalization of sparse rows and of their projections."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Weighting = Literal["log-entropy", "tf-idf", "none"]

# A projection whose norm is below this fraction of its row's norm is rounding noise.
RELATIVE_NOISE_THRESHOLD = 1e-5


def compute_global_weights(
    weighting: Weighting,
    document_count: int,
    document_frequencies: np.ndarray,
    term_frequencies: np.ndarray,
    tf_log_tf: np.ndarray,
) -> np.ndarray:
    """Compute each term's global weight: its entropy weight, its smoothed IDF, or 1.

    Args:
        weighting: The weighting scheme.
        document_count: The number of documents in the corpus.
        document_frequencies: The number of documents that contain each term, of shape (term_count,).
        term_frequencies: The sum of tf over the documents, of shape (term_count,).
        tf_log_tf: The sum of tf * log(tf) over the documents, of shape (term_count,).

    Returns:
        float32 weights of shape (term_count,).
    """
    if weighting == "tf-idf":
        return (np.log((1 + document_count) / (1 + document_frequencies)) + 1).astype(np.float32)
    if weighting == "none" or document_count == 1:
        return np.ones(len(document_frequencies), np.float32)
    weights = 1 + (tf_log_tf / term_frequencies - np.log(term_frequencies)) / np.log(document_count)
    return np.where(weights < 1e-6, 0, weights).astype(np.float32)


def compute_local_weights(counts: np.ndarray, weighting: Weighting) -> np.ndarray:
    """Return log(1 + counts) for log-entropy weighting, and otherwise `counts`."""
    return np.log1p(counts) if weighting == "log-entropy" else counts


def apply_weights(
    counts: csr_array, vocabulary_indices: np.ndarray, global_weights: np.ndarray, weighting: Weighting
) -> csr_array:
    """Map `counts` onto the vocabulary and weight them.

    Args:
        counts: Shape (text_count, term_count).
        vocabulary_indices: Each term's index in the vocabulary, or -1, of shape (term_count,).
        global_weights: Shape (vocabulary_size,).
        weighting: The weighting scheme.

    Returns:
        A matrix of shape (text_count, vocabulary_size), L2-normalized by row unless `weighting` is "none".
    """
    indices = vocabulary_indices.clip(0).astype(np.int32, copy=False)[counts.indices]
    term_weights = np.where(vocabulary_indices < 0, np.float32(0), global_weights[vocabulary_indices])
    data = compute_local_weights(counts.data, weighting) * term_weights[counts.indices]
    matrix = type(counts)((data, indices, counts.indptr.copy()), shape=(counts.shape[0], len(global_weights)))
    matrix.eliminate_zeros()
    if weighting != "none":
        matrix.data /= np.repeat(compute_row_norms(matrix), np.diff(matrix.indptr))
    return matrix


def compute_row_norms(matrix: csr_array) -> np.ndarray:
    """Return the L2 norm of each row, as float32."""
    is_nonempty = np.diff(matrix.indptr) > 0
    norms = np.zeros(matrix.shape[0], np.float32)
    norms[is_nonempty] = np.sqrt(np.add.reduceat(np.square(matrix.data), matrix.indptr[:-1][is_nonempty]))
    return norms


def normalize_sparse_rows(matrix: csr_array) -> csr_array:
    """Return a copy with L2-normalized rows. An empty row stays empty."""
    return (matrix * (1 / np.sqrt((matrix * matrix).sum(axis=1)).clip(1e-12))[:, None]).tocsr()


def normalize_projections(projections: np.ndarray, original_norms: np.ndarray) -> np.ndarray:
    """L2-normalize rows in place, and set those that are only rounding noise to zero.

    Args:
        projections: Shape (row_count, dimensions).
        original_norms: The norms of the rows before projection, of shape (row_count,).

    Returns:
        `projections`.
    """
    norms = np.sqrt(np.einsum("ij,ij->i", projections, projections))
    is_significant = norms > RELATIVE_NOISE_THRESHOLD * original_norms
    projections *= np.divide(1, norms, out=np.zeros_like(norms), where=is_significant)[:, None]
    return projections
