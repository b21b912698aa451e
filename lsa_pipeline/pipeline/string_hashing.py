"""Platform-independent string hashes, for partitioning, sampling and seeding."""

import numpy as np
import pyarrow as pa

from lsa_pipeline.utils.arrow import get_string_buffers
from lsa_pipeline.utils.jit import as_read_only, compile_kernel

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment: 2 ** 64 divided by the golden ratio


def hash_strings(strings: pa.Array | pa.ChunkedArray, salt: int = 0) -> np.ndarray:
    """Compute a uint64 hash of each string."""
    if isinstance(strings, pa.ChunkedArray):
        strings = strings.cast(pa.large_string()).combine_chunks()
    states = np.full(len(strings), salt, np.uint64)
    update_hashes(*get_string_buffers(strings), states)
    return mix_bits(states)


def hash_vectors(vectors: np.ndarray) -> np.ndarray:
    """Compute a uint64 hash of all bits of each row of the float32 matrix `vectors`."""
    multipliers = mix_bits(np.arange(vectors.shape[1], dtype=np.uint64)) | 1
    sums = np.empty(len(vectors), np.uint64)
    _sum_products(as_read_only(vectors.view(np.uint32)), multipliers, sums)
    return mix_bits(sums)


def compute_signatures(ids: pa.Array | pa.ChunkedArray, vector_hashes: np.ndarray) -> np.ndarray:
    """Compute a uint64 hash of each id together with its entry of `hash_vectors`."""
    return mix_bits(hash_strings(ids) + vector_hashes)


def mix_bits(values: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's finalizer to uint64 `values`. Every output bit depends on every input bit."""
    values = values + _GOLDEN_GAMMA
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)


@compile_kernel()
def update_hashes(data: np.ndarray, offsets: np.ndarray, states: np.ndarray) -> None:
    """Update each `states[row]` in place with `data[offsets[row] : offsets[row + 1]]`."""
    for row in range(len(states)):
        state = states[row]
        for index in range(offsets[row], offsets[row + 1]):
            state = (state ^ (state >> np.uint64(29)) ^ data[index]) * _GOLDEN_GAMMA
        states[row] = state


@compile_kernel()
def _sum_products(values: np.ndarray, multipliers: np.ndarray, sums: np.ndarray) -> None:
    """Compute a multilinear hash of each row, which unlike a chained one is vectorized."""
    for row in range(len(values)):
        total = np.uint64(0)
        for column in range(values.shape[1]):
            total += np.uint64(values[row, column]) * multipliers[column]
        sums[row] = total
