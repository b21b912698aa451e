"""Exact k-nearest-neighbor joins of partitions of unit vectors: block nested loops over `tile_join`.

Arrays of keys are described in `neighbor_keys`. A tie is broken by the neighbors' ranks.
"""

import numpy as np

from lsa_pipeline.linalg.top_k.neighbor_keys import allocate_keys, sort_keys
from lsa_pipeline.linalg.top_k.tile_join import JoinOperand, VectorPartition, join_tiles

TILE_SIZE = 768  # the codes of this many columns fit in the L2 cache


def find_top_k_within(partition: VectorPartition, k: int) -> np.ndarray:
    """Return the keys of each row's `k` nearest other rows in `partition`."""
    row_count = len(partition.ranks)
    operand = JoinOperand.from_partition(partition, is_exact=True).with_heaps(allocate_keys(row_count, k))
    indices, (starts, stops) = np.arange(row_count), _split_columns(row_count)
    # A diagonal tile contains each pair twice, so its columns collect no neighbors.
    diagonal_tiles = np.column_stack([starts, stops, starts, stops])
    join_tiles(operand, indices, operand.with_heaps(None), indices, diagonal_tiles, exclude_self=True)
    lower_tiles = np.column_stack([stops, np.full_like(stops, row_count), starts, stops])
    join_tiles(operand, indices, operand, indices, lower_tiles, exclude_self=True)
    return sort_keys(operand.heaps)


def update_top_k_symmetric(
    left: VectorPartition,
    left_keys: np.ndarray,
    right: VectorPartition,
    right_keys: np.ndarray,
    exclude_self: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Merge each partition's rows into the other's keys, from one product. Return both updated arrays.

    With `exclude_self`, rows of equal rank are the same object, and are not neighbors.
    """
    left_operand = JoinOperand.from_partition(left, is_exact=True).with_heaps(left_keys)
    right_operand = JoinOperand.from_partition(right, is_exact=True).with_heaps(right_keys)
    rows, columns = np.arange(len(left_keys)), np.arange(len(right_keys))
    starts, stops = _split_columns(len(columns))
    tiles = np.column_stack([np.zeros_like(starts), np.full_like(starts, len(rows)), starts, stops])
    join_tiles(left_operand, rows, right_operand, columns, tiles, exclude_self=exclude_self)
    return sort_keys(left_operand.heaps), sort_keys(right_operand.heaps)


def update_source_top_k(
    sources: VectorPartition, keys: np.ndarray, targets: VectorPartition, exclude_self: bool
) -> np.ndarray:
    """Return the `keys` of `sources`, merged with the rows of `targets`."""
    target_keys = allocate_keys(len(targets.ranks), 0)
    return update_top_k_symmetric(sources, keys, targets, target_keys, exclude_self)[0]


def _split_columns(column_count: int) -> tuple[np.ndarray, np.ndarray]:
    starts = np.arange(0, column_count, TILE_SIZE)
    return starts, np.minimum(starts + TILE_SIZE, column_count)
