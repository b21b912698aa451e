"""The filter-and-refine kernel for a batch of queries. An int16 product is twice as fast as float32."""

import numba
import numpy as np

from lsa_pipeline.linalg.top_k.int16_intrinsics import (
    BLOCK_ROWS,
    LANE_COUNT,
    compute_candidate_bits,
    multiply_block,
)
from lsa_pipeline.linalg.top_k.rescoring import clip_cosine, compute_exact_dot
from lsa_pipeline.utils.jit import compile_kernel

_TILE_ROWS = 32  # a tile of int16 codes stays in the L1 cache


@compile_kernel(fastmath={"reassoc", "contract"})
def update_top_k(
    vectors: np.ndarray,
    first_row: int,
    codes: np.ndarray,
    scales: np.ndarray,
    errors: np.ndarray,
    allowed_mask: np.ndarray,
    queries: np.ndarray,
    query_panels: np.ndarray,
    query_parameters: np.ndarray,
    top_scores: np.ndarray,
    top_rows: np.ndarray,
) -> None:
    """Merge one block of an index into each query's top k, in place.

    Args:
        vectors: The block: float32, shape (block_row_count, dimensions).
        first_row: The index of the block's first row in the next four arrays.
        codes: int8, shape (row_count, padded dimensions).
        scales: The quantization scales, shape (row_count,).
        errors: The norms of the quantization errors, shape (row_count,).
        allowed_mask: The rows that may be returned, shape (row_count,).
        queries: float32, shape (query_count, dimensions).
        query_panels: The queries' codes: int16, shape (panel_count, pair_count, LANE_COUNT, 2).
        query_parameters: The queries' scales, norms and errors, shape (3, panel_count * LANE_COUNT).
        top_scores: Exact cosines, descending, shape (query_count, k).
        top_rows: The row of each of `top_scores`.
    """
    query_scales, query_norms, query_errors = query_parameters[0], query_parameters[1], query_parameters[2]
    width = codes.shape[1]
    tile, sums = np.zeros((_TILE_ROWS, width), np.int16), np.zeros((_TILE_ROWS, LANE_COUNT), np.int32)
    thresholds = np.full(len(query_panels) * LANE_COUNT, np.inf, np.float32)
    thresholds[: len(queries)] = top_scores[:, -1] - query_errors[: len(queries)]
    flat_tile, row_blocks = tile.reshape(-1), tile.reshape(-1, BLOCK_ROWS, width)
    block_sums = sums.reshape(-1, BLOCK_ROWS, LANE_COUNT)
    for tile_start in range(0, len(vectors), _TILE_ROWS):
        tile_row_count = min(_TILE_ROWS, len(vectors) - tile_start)
        flat_codes = codes[first_row + tile_start : first_row + tile_start + tile_row_count].reshape(-1)
        for i in range(len(flat_codes)):  # widens int8 to int16
            flat_tile[i] = flat_codes[i]
        for panel in range(len(query_panels)):
            for block in range(len(row_blocks)):
                multiply_block(row_blocks[block], query_panels[panel], block_sums[block])
            for tile_row in range(tile_row_count):
                row, first_query = first_row + tile_start + tile_row, panel * LANE_COUNT
                candidate_bits = compute_candidate_bits(
                    sums[tile_row],
                    query_scales,
                    query_norms,
                    thresholds,
                    first_query,
                    scales[row],
                    errors[row],
                )
                for lane in range(LANE_COUNT if candidate_bits and allowed_mask[row] else 0):
                    if candidate_bits >> lane & 1:
                        query = first_query + lane
                        score = clip_cosine(compute_exact_dot(vectors, tile_start + tile_row, queries, query))
                        _insert_sorted(top_scores[query], top_rows[query], score, row)
                        thresholds[query] = top_scores[query, -1] - query_errors[query]


@numba.njit(inline="always")
def _insert_sorted(scores: np.ndarray, rows: np.ndarray, score: np.float32, row: int) -> None:
    """Insert `score` into the descending `scores` if it exceeds the last, which is dropped."""
    index = len(scores) - 1
    if score > scores[index]:
        while index and score > scores[index - 1]:
            scores[index], rows[index] = scores[index - 1], rows[index - 1]
            index -= 1
        scores[index], rows[index] = score, row
