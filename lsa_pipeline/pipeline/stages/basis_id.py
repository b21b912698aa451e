"""Compute `basis_id`, which tells readers whether the vectors of two versions are comparable.

The id covers what determines the basis: the count matrix over the vocabulary, and the settings. It covers
neither the package version, nor the division into files, shards and workers, nor the term vectors' bytes.

The input does not fully determine an SVD, though. Rounding decides a vector's sign if its largest positive
and negative entries tie, and decides its direction if singular values are equal. So the id also covers a
SimHash (Charikar, 2002) of the term vectors: the signs of random projections, which are insensitive to
rounding but change with the vectors' orientation.
"""

from collections import Counter

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.cache.stage_cache import compute_fingerprint
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.pipeline.blocks import Block, TermIndex, read_counts, read_ids
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.executors.base import Future, as_argument
from lsa_pipeline.pipeline.stages.compose_objects import Corpus
from lsa_pipeline.pipeline.string_hashing import hash_strings, mix_bits

# The last bits of a composed count depend on the order of addition. This leaves 12 significant bits.
_IGNORED_COUNT_BITS = 12
_PROJECTION_COUNT = 32
# Singular values closer than this fraction of the largest are equal within float32's rounding error.
_MIN_RELATIVE_GAP = 1e-6


def compute_basis_id(
    context: StageContext,
    corpus: Corpus,
    terms: Future[TermIndex],
    term_vectors: Future[np.ndarray],
    singular_values: list[float],
) -> str:
    """Return the id, 16 hexadecimal digits, of the basis that was computed from `corpus`."""
    executor, blocks = context.executor, corpus.matrix_blocks
    calls = [(context.cache.directory, block, as_argument(terms)) for block in blocks]
    sums_by_kind = Counter[str]()
    for block, block_hash in zip(blocks, executor.run_tasks(_hash_rows, calls), strict=True):
        sums_by_kind[block.kind] += block_hash
    return compute_fingerprint(
        {kind: total % 2**64 for kind, total in sums_by_kind.items()},
        context.config.get_basis_settings(),
        corpus.analyzer_settings,
        executor.run_task(hash_orientation, as_argument(term_vectors), singular_values),
    )[:16]


def hash_orientation(term_vectors: np.ndarray, singular_values: list[float]) -> list[bool]:
    """Return the SimHash of `term_vectors`, which has shape (term_count, len(singular_values)).

    One bit determines the sign of a dimension. A dimension that may also be rotated, because its singular
    value is not separated from the adjacent ones, gets more. The last one's successor is unknown.
    """
    is_tied_with_next = np.append(-np.diff(singular_values) < _MIN_RELATIVE_GAP * singular_values[0], True)
    may_rotate = is_tied_with_next | np.append(False, is_tied_with_next[:-1])
    # Unlike Generator, RandomState gives the same stream in every release of NumPy.
    random_bytes = np.random.RandomState(0).bytes(2 * _PROJECTION_COUNT * len(term_vectors))
    directions = np.frombuffer(random_bytes, "<i2").reshape(_PROJECTION_COUNT, -1).astype(np.float32)
    projections = np.append(directions[0] @ term_vectors, directions[1:] @ term_vectors[:, may_rotate])
    return (projections > 0).tolist()


def _hash_rows(cache_directory: Directory, block: Block, terms: TermIndex) -> int:
    """Sum a hash of each row's id and counts modulo 2**64, which makes the order of rows irrelevant."""
    block_terms, counts = read_counts(cache_directory, block)
    term_hashes = hash_strings(block_terms) * (terms.find_columns(block_terms) >= 0)
    count_bits = (counts.data.view(np.uint32) >> _IGNORED_COUNT_BITS).astype(np.uint64)
    row_hashes = csr_array((count_bits, counts.indices, counts.indptr), counts.shape) @ term_hashes
    return int(mix_bits(row_hashes ^ hash_strings(read_ids(cache_directory, block))).sum())
