"""The layout of a block's keyword index, which builds write and readers memory-map.

See `docs/store-format.md`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from lsa_pipeline.utils.arrow import deserialize_ipc, pack_ragged_arrays, serialize_ipc, unpack_ragged_arrays

# The stored name of each field of `KeywordBlock`, in order.
_COLUMN_NAMES = ("hashes", "starts", "rows", "counts", "lengths", "norms", "scales", "moments", "trust")


class KeywordBlock(NamedTuple):
    """An inverted index over every term of a block, in the vocabulary or not, and statistics for search."""

    # The postings, in compressed sparse row layout with one row for each term.
    term_hashes: np.ndarray  # of the terms, ascending
    posting_offsets: np.ndarray  # of each term's postings in `rows` and `counts`, then the posting count
    rows: np.ndarray  # the object's index within the block; ascending for each term
    counts: np.ndarray  # the term frequency
    # One value for each object.
    lengths: np.ndarray  # the sum of its term frequencies
    norms: np.ndarray  # the L2 norm of its row of log(1 + count)
    scales: np.ndarray  # 1 / the norm of its vector after `compute_dimension_weights`, or 0
    # Sums over the objects.
    moments: np.ndarray  # of the weighted unit vectors, then of their squares: (2 * dimensions,)
    retained_energy: np.ndarray  # the energy of their rows that the latent space retains: (1,)

    def to_bytes(self) -> pa.Buffer:
        return serialize_ipc(pack_ragged_arrays(dict(zip(_COLUMN_NAMES, self, strict=True))))

    @classmethod
    def from_bytes(cls, data: pa.Buffer) -> KeywordBlock:
        arrays = unpack_ragged_arrays(deserialize_ipc(data))
        return cls(*(np.from_dlpack(arrays[name]) for name in _COLUMN_NAMES))


def hash_terms(terms: Sequence[str]) -> np.ndarray:
    """Return the XXH3-64 hash of each term, as uint64."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, terms)), np.uint64, len(terms))


def compute_dimension_weights(dimensions: int) -> np.ndarray:
    """Return the weight of each latent dimension in search, of shape (dimensions,).

    The weights decay because the leading dimensions represent topics, while keywords supply the detail.
    The formula is part of the store format: the stored `scales` and `moments` depend on it.
    """
    return (1 + np.arange(dimensions, dtype=np.float32) / 30) ** -0.5
