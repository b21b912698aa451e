"""Neighbors as int64 keys, and the bounded min-heaps that collect them.

A *key* has a neighbor's score in its high 32 bits, and its inverted *rank* in its low 32 bits. The rank
identifies the neighbor, so a larger key has a higher score, or an equal score and a smaller rank. Arrays of
keys have shape (row_count, k), descend in each row, and are padded with `NO_NEIGHBOR`.
"""

from collections.abc import Iterable
from typing import Any

import numba
import numpy as np

from lsa_pipeline.utils.jit import as_read_only, compile_inline, compile_kernel

NO_NEIGHBOR = np.iinfo(np.int64).min
_RANK_MASK = 0xFFFFFFFF


def allocate_keys(row_count: int, k: int) -> np.ndarray:
    """Allocate an array of keys without neighbors."""
    return np.full((row_count, k), NO_NEIGHBOR)


def pack_keys(scores: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Pack float32 `scores` and `ranks` into keys."""
    return _to_sortable_bits(scores.view(np.int32)).astype(np.int64) << 32 | (_RANK_MASK - ranks)


def unpack_scores(keys: np.ndarray) -> np.ndarray:
    return _to_sortable_bits((keys >> 32).astype(np.int32)).view(np.float32)


def unpack_ranks(keys: np.ndarray) -> np.ndarray:
    return _RANK_MASK - (keys & _RANK_MASK)


def convert_to_heaps(keys: np.ndarray) -> np.ndarray:
    """Return a copy of `keys` in which each row is a min-heap, as an ascending array is."""
    return np.array(keys[:, ::-1], order="C")


def sort_keys(heaps: np.ndarray) -> np.ndarray:
    """Return a copy of `heaps` in which each row descends."""
    keys = ~heaps  # reverses the order
    keys.sort(axis=1)
    return np.invert(keys, out=keys)


def remap_ranks(keys: np.ndarray, new_ranks: np.ndarray) -> np.ndarray:
    """Replace each rank `r` in `keys` with `new_ranks[r]`. A negative new rank removes the neighbor."""
    ranks = np.where(keys == NO_NEIGHBOR, -1, new_ranks.take(unpack_ranks(keys), mode="clip"))
    return sort_keys(np.where(ranks < 0, NO_NEIGHBOR, keys | _RANK_MASK) - ranks.clip(0))


def merge_keys(keys: np.ndarray, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return `keys`, merged with each batch of row indices and their new keys. A repeated key counts once."""
    heaps = convert_to_heaps(keys)
    for rows, new_keys in batches:
        _push_keys(heaps, as_read_only(rows), as_read_only(new_keys))
    return sort_keys(heaps)


def _to_sortable_bits(bits: Any) -> Any:
    """Map the bits of a float32 to an int32 with the same order. The mapping is its own inverse."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


_to_sortable_bits_inline = numba.njit(inline="always")(_to_sortable_bits)


@compile_inline()
def pack_key(score: np.float32, rank: int) -> int:
    """The scalar form of `pack_keys`, for kernels."""
    return _to_sortable_bits_inline(np.int64(np.float32(score).view(np.int32))) << 32 | (_RANK_MASK - rank)


@compile_inline()
def unpack_score(key: int) -> np.float32:
    """The scalar form of `unpack_scores`, for kernels."""
    return np.int32(_to_sortable_bits_inline(key >> 32)).view(np.float32)


@compile_inline()
def push_key(heaps: np.ndarray, row: int, key: int, may_repeat: bool) -> None:
    """Replace the root of the heap of `row` if `key` is larger, and sift it down."""
    if key <= heaps[row, 0]:
        return
    parent, child, heap_size = 0, 1, heaps.shape[1]
    if may_repeat:
        is_repeated = False
        for index in range(heap_size):
            is_repeated |= heaps[row, index] == key
        if is_repeated:
            return
    while child < heap_size:
        if child + 1 < heap_size:
            child += heaps[row, child + 1] < heaps[row, child]
        if heaps[row, child] >= key:
            break
        heaps[row, parent] = heaps[row, child]
        parent, child = child, 2 * child + 1
    heaps[row, parent] = key


@compile_kernel()
def _push_keys(heaps: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    for index in range(len(rows)):
        push_key(heaps, rows[index], keys[index], True)
