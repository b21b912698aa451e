"""Factorization, hashing and index lookups on Arrow and NumPy arrays."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_digest

from lsa_pipeline.utils.arrow import combine_chunks, get_string_buffers

TEXT_HASH_TYPE = pa.binary(16)


def factorize_values(column: pa.ChunkedArray | pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct values in order of first occurrence, and each row's index among them."""
    encoded = pc.dictionary_encode(combine_chunks(column))
    return encoded.dictionary, encoded.indices.to_numpy()


def find_indices(values: pa.ChunkedArray | pa.Array, value_set: pa.Array) -> np.ndarray:
    """Return the index of each of `values` in `value_set`, or -1 if it is absent."""
    return pc.index_in(values, value_set=value_set).fill_null(-1).to_numpy()


def find_first_indices(codes: np.ndarray, code_count: int) -> np.ndarray:
    """Return the first index in `codes` of each code below `code_count`, or `len(codes)` if it is absent."""
    first_indices = np.full(code_count, len(codes))
    np.minimum.at(first_indices, codes, np.arange(len(codes)))
    return first_indices


def hash_texts(texts: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Return the XXH3-128 hash of each text's UTF-8 bytes, as `TEXT_HASH_TYPE`."""
    data, offsets = get_string_buffers(combine_chunks(texts))
    view = data.data
    digests = b"".join([xxh3_128_digest(view[start:stop]) for start, stop in pairwise(offsets.tolist())])
    return pa.Array.from_buffers(TEXT_HASH_TYPE, len(texts), [None, pa.py_buffer(digests)])


def get_hash_prefixes(hashes: pa.Array) -> np.ndarray:
    """Return the first eight bytes of each result of `hash_texts`, as int64."""
    return np.frombuffer(hashes.buffers()[1], "<i8")[2 * hashes.offset :: 2][: len(hashes)]
