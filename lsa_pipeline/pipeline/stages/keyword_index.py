"""Build one block of the keyword index. Blocks are independent, so the driver never merges them."""

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.pipeline.blocks import CountMatrix
from lsa_pipeline.store.keyword_block import KeywordBlock, compute_dimension_weights, hash_terms
from lsa_pipeline.text.weighting import compute_row_norms

# Short texts overstate retained energy, so each row is weighted by term_count / (term_count + 20).
_LENGTH_SMOOTHING_TERM_COUNT = 20
_CHUNK_ROW_COUNT = 1024  # so that temporary arrays stay in the CPU cache


def build_keyword_block(
    counts: CountMatrix, vectors: np.ndarray, retained_energy: np.ndarray
) -> KeywordBlock:
    """Return the postings of `counts`, with the statistics that score fusion needs.

    `vectors` has shape (row_count, dimensions). `retained_energy` has shape (row_count,): the fraction of
    each weighted row's squared norm that its projection keeps.
    """
    matrix = counts.matrix
    hashes = hash_terms(counts.terms.to_pylist())
    order = np.argsort(hashes)
    hash_ranks = np.empty(len(order), np.int32)
    hash_ranks[order] = np.arange(len(order))
    byte_counts = matrix.data.clip(max=255).astype(np.uint8)
    values = byte_counts if np.array_equal(byte_counts, matrix.data) else matrix.data
    postings = csr_array((values, hash_ranks.take(matrix.indices), matrix.indptr), matrix.shape).tocsc()
    postings.eliminate_zeros()
    log_counts = csr_array((np.log1p(matrix.data), matrix.indices, matrix.indptr), matrix.shape)

    scales, moments = _compute_vector_statistics(vectors)
    term_counts = np.diff(matrix.indptr)
    return KeywordBlock(
        term_hashes=hashes[order],
        posting_offsets=postings.indptr.astype(np.int32, copy=False),
        rows=postings.indices.astype(np.uint16 if len(vectors) <= 1 << 16 else np.uint32),
        counts=postings.data,
        lengths=matrix.sum(axis=1),
        norms=compute_row_norms(log_counts),
        scales=scales,
        moments=moments,
        retained_energy=np.array(
            [np.sum(retained_energy * term_counts / (term_counts + _LENGTH_SMOOTHING_TERM_COUNT))]
        ),
    )


def _compute_vector_statistics(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fields `scales` and `moments` of a `KeywordBlock`."""
    weights = compute_dimension_weights(vectors.shape[1])
    scales, sums = np.zeros(len(vectors), np.float32), np.zeros((2, len(weights)))
    for start in range(0, len(vectors), _CHUNK_ROW_COUNT):
        chunk, chunk_scales = (array[start : start + _CHUNK_ROW_COUNT] for array in (vectors, scales))
        squares = np.square(chunk)
        squared_norms = np.einsum("ij,j->i", squares, weights**2)
        np.divide(1, np.sqrt(squared_norms), where=squared_norms > 0, out=chunk_scales)
        sums += chunk_scales @ chunk, chunk_scales**2 @ squares
    return scales, (sums * [weights, weights**2]).astype(np.float32).ravel()
