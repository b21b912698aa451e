"""The kernel of every neighbor table: a filter-and-refine join of tiles, without a score matrix.

A *tile* pairs a list of rows with a list of columns. Its cosines are estimated from int8 codes. A pair whose
estimate, plus an error margin, exceeds its row's or its column's current k-th score is rescored in float64,
so that scores are exact and equal vectors tie wherever they are stored. It is then pushed to both heaps.
"""

from typing import Any, NamedTuple, Self

import numba
import numpy as np
from llvmlite import ir

from lsa_pipeline.linalg.simd import (
    FLOAT32,
    INT32,
    SIMD_WIDTH,
    count_trailing_zeros,
    emit_array_pointer,
    emit_broadcast,
    emit_load,
    intrinsic,
    prefetch,
)
from lsa_pipeline.linalg.top_k.int8_product import (
    BLOCK_ROWS,
    PackedColumns,
    QuantizedVectors,
    allocate_columns,
    multiply_block,
    pack_column,
    quantize_vectors,
)
from lsa_pipeline.linalg.top_k.neighbor_keys import (
    NO_NEIGHBOR,
    allocate_keys,
    convert_to_heaps,
    pack_key,
    push_key,
    unpack_score,
    unpack_scores,
)
from lsa_pipeline.linalg.top_k.rescoring import clip_cosine, compute_exact_dot
from lsa_pipeline.utils.jit import as_read_only, compile_inline, compile_kernel

MAX_TILE_COLUMNS = 64 * SIMD_WIDTH  # a wider tile is split
_STRIP_ROWS = 4 * BLOCK_ROWS  # their codes and a column panel fit in the L1 cache
# Rounding moves a vector along any one direction with a standard deviation of 0.29 scales. Two such margins
# are thus 2.7 standard deviations of an estimate's error, and a ninth of the bound at 300 dimensions.
_PROBABLE_ERROR_IN_SCALES = 0.55
_MAX_BISECTION_STEPS = 10


class VectorPartition(NamedTuple):
    """Some of the vectors of one kind."""

    vectors: np.ndarray  # float32, shape (row_count, dimensions)
    ranks: np.ndarray  # int64, shape (row_count,): distinct within the kind, or -1 for a zero vector


class JoinOperand(NamedTuple):
    """One side of a join: vectors, and the heaps of their neighbors, which the join modifies."""

    vectors: np.ndarray
    ranks: np.ndarray
    quantized: QuantizedVectors
    heaps: np.ndarray  # shape (row_count, k); k is 0 if these rows need no neighbors
    thresholds: np.ndarray  # float32: the score that a candidate must exceed
    is_exact: bool

    @classmethod
    def from_partition(cls, partition: VectorPartition, *, is_exact: bool) -> Self:
        """Quantize `partition`. The operand collects no neighbors until `with_heaps` is called.

        Unless `is_exact`, the filter's margin is a probable error instead of a bound. It passes far fewer
        false positives, and misses 0.4% of the pairs that barely exceed a threshold.
        """
        quantized = quantize_vectors(partition.vectors)
        if not is_exact:
            quantized = quantized._replace(error_bounds=quantized.scales * _PROBABLE_ERROR_IN_SCALES)
        vectors, ranks = as_read_only(partition.vectors), as_read_only(partition.ranks)
        return cls(
            vectors,
            ranks,
            quantized,
            allocate_keys(len(ranks), 0),
            np.full(len(ranks), np.inf, "f4"),
            is_exact,
        )

    def with_heaps(self, keys: np.ndarray | None) -> Self:
        """Return an operand of the same vectors whose heaps start from `keys`, or that has none."""
        keys = allocate_keys(len(self.ranks), 0) if keys is None else keys
        thresholds = np.full(len(keys), np.inf, np.float32)
        if keys.shape[1]:
            thresholds[:] = np.where(keys[:, -1] == NO_NEIGHBOR, -np.inf, unpack_scores(keys[:, -1]))
        return self._replace(heaps=convert_to_heaps(keys), thresholds=thresholds)


class _TileBuffers(NamedTuple):
    columns: PackedColumns
    column_margins: np.ndarray  # -inf for padding and for a zero vector
    column_thresholds: np.ndarray
    strip_rows: np.ndarray  # shape (_STRIP_ROWS,)
    estimates: np.ndarray  # shape (_STRIP_ROWS, column capacity)


def join_tiles(
    left: JoinOperand,
    rows: np.ndarray,
    right: JoinOperand,
    columns: np.ndarray,
    tiles: np.ndarray,
    *,
    exclude_self: bool,
    may_repeat: bool = False,
) -> None:
    """Offer both vectors of each pair in `tiles` to each other's heaps.

    Args:
        left: The operand of the rows.
        rows: Indices into `left`.
        right: The operand of the columns. It may be `left`.
        columns: Indices into `right`.
        tiles: Shape (tile_count, 4): the start and stop in `rows`, and the start and stop in `columns`.
        exclude_self: Whether vectors of equal rank are the same object, and thus not neighbors.
        may_repeat: Whether a heap may be offered a neighbor that it already has.
    """
    width = min(MAX_TILE_COLUMNS, int((tiles[:, 3] - tiles[:, 2]).max(initial=1)))
    capacity = -(-width // SIMD_WIDTH) * SIMD_WIDTH
    buffers = _TileBuffers(
        allocate_columns(capacity, left.quantized.codes.shape[1]),
        np.empty(capacity, np.float32),
        np.empty(capacity, np.float32),
        np.empty(_STRIP_ROWS, np.intp),
        np.empty((_STRIP_ROWS, capacity + SIMD_WIDTH // 2), np.float32),  # the padding avoids cache aliasing
    )
    rows, columns, tiles = (np.ascontiguousarray(indices, np.intp) for indices in (rows, columns, tiles))
    _join_tiles(left, rows, right, columns, tiles, buffers, exclude_self, may_repeat)


@intrinsic
def _find_candidates(
    _: Any, estimates: Any, offset: Any, row_margin: Any, row_threshold: Any, buffers: Any, column: Any
) -> Any:
    """Return a bit for each of `SIMD_WIDTH` columns: `estimate + both margins > min(both thresholds)`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def emit_lanes(array_type: Any, array: Any, start: Any) -> Any:
            pointer = emit_array_pointer(context, builder, array_type, array, start)
            return emit_load(builder, pointer, 0, ir.VectorType(FLOAT32, SIMD_WIDTH))

        margins, thresholds = (
            emit_lanes(buffers[field], builder.extract_value(arguments[4], field), arguments[5])
            for field in (1, 2)
        )
        margin, threshold = (emit_broadcast(builder, scalar, SIMD_WIDTH) for scalar in arguments[2:4])
        bounds = builder.fadd(emit_lanes(estimates, *arguments[:2]), builder.fadd(margin, margins))
        minimums = builder.select(builder.fcmp_ordered("<", thresholds, threshold), thresholds, threshold)
        bits = builder.bitcast(builder.fcmp_ordered(">", bounds, minimums), INT32)
        return builder.zext(bits, ir.IntType(64))

    return numba.int64(estimates, numba.intp, numba.float32, numba.float32, buffers, numba.intp), codegen


@compile_inline()
def _find_initial_threshold(
    estimates: np.ndarray, row: int, margins: np.ndarray, width: int, min_count: int, is_exact: bool
) -> np.float32:
    """Bisect for a value that `min_count` estimates of `row` exceed, by their `margins` if `is_exact`.

    Returns -inf if there are too few columns.
    """
    margin_factor = np.float32(1 if is_exact else 1e-9)  # keeps infinite margins
    low, high, result = np.float32(-1), np.float32(1), np.float32(-np.inf)
    for _ in range(_MAX_BISECTION_STEPS if width >= min_count else 0):
        middle, count = (low + high) * np.float32(0.5), np.int32(0)
        for column in range(width):
            is_above = estimates[row, column] - margin_factor * abs(margins[column]) > middle
            count = np.int32(count + np.int32(is_above))
        if count < min_count:
            high = middle
        else:
            low = result = middle
            if count <= min_count + 2:
                break
    return result


@compile_inline(fastmath={"reassoc", "contract"})
def _compute_float32_dot(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> np.float32:
    total = np.float32(0)
    for dimension in range(left.shape[1]):
        total += left[left_row, dimension] * right[right_row, dimension]
    return total


@compile_inline()
def _offer_neighbor(operand: JoinOperand, row: int, score: np.float32, rank: int, may_repeat: bool) -> None:
    push_key(operand.heaps, row, pack_key(score, rank), may_repeat)
    if operand.heaps[row, 0] != NO_NEIGHBOR:
        operand.thresholds[row] = max(operand.thresholds[row], unpack_score(operand.heaps[row, 0]))


@compile_kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def _join_tiles(
    left: JoinOperand,
    rows: np.ndarray,
    right: JoinOperand,
    columns: np.ndarray,
    tiles: np.ndarray,
    buffers: _TileBuffers,
    exclude_self: bool,
    may_repeat: bool,
) -> None:
    capacity, pair_count = len(buffers.column_margins), left.quantized.codes.shape[1]
    # The maximum rounding error of a float32 dot product of unit vectors.
    rounding_margin = np.float32((left.vectors.shape[1] + 4) * 2.0**-24)
    for tile in range(len(tiles)):
        row_stop, column_stop = tiles[tile, 1], tiles[tile, 3]
        for column_start in range(tiles[tile, 2], column_stop, capacity):
            width = min(capacity, column_stop - column_start)
            panel_count = -(-width // SIMD_WIDTH)
            for offset in range(panel_count * SIMD_WIDTH):
                buffers.column_margins[offset], buffers.column_thresholds[offset] = -np.inf, np.inf
                column = columns[min(column_start + offset, column_stop - 1)]
                if offset < width and right.ranks[column] >= 0:
                    pack_column(right.quantized, column, buffers.columns, offset)
                    buffers.column_margins[offset] = right.quantized.error_bounds[column]
                    buffers.column_thresholds[offset] = right.thresholds[column]

            for row_start in range(tiles[tile, 0], row_stop, _STRIP_ROWS):
                height = min(_STRIP_ROWS, row_stop - row_start)
                for offset in range(_STRIP_ROWS):
                    buffers.strip_rows[offset] = rows[min(row_start + offset, row_stop - 1)]
                for panel in range(panel_count):
                    for offset in range(0, height, BLOCK_ROWS):
                        multiply_block(
                            left.quantized,
                            buffers.strip_rows,
                            offset,
                            buffers.columns,
                            panel,
                            buffers.estimates,
                        )

                for strip_row in range(height):
                    next_row = rows[min(row_start + _STRIP_ROWS + strip_row, row_stop - 1)]
                    for pair in range(0, pair_count, SIMD_WIDTH):
                        prefetch(left.quantized.codes, next_row * pair_count + pair)
                    row = buffers.strip_rows[strip_row]
                    rank, margin = left.ranks[row], left.quantized.error_bounds[row]
                    if rank < 0:
                        continue
                    if left.thresholds[row] == -np.inf:  # avoids most insertions into an empty heap
                        left.thresholds[row] = (
                            _find_initial_threshold(
                                buffers.estimates,
                                strip_row,
                                buffers.column_margins,
                                panel_count * SIMD_WIDTH,
                                left.heaps.shape[1] + exclude_self,
                                left.is_exact,
                            )
                            - margin
                        )
                    for first_offset in range(0, width, SIMD_WIDTH):
                        bits = _find_candidates(
                            buffers.estimates,
                            strip_row * buffers.estimates.shape[1] + first_offset,
                            margin,
                            left.thresholds[row],
                            buffers,
                            first_offset,
                        )
                        while bits:
                            offset = first_offset + count_trailing_zeros(bits)
                            bits &= bits - 1
                            column = columns[column_start + offset]
                            if exclude_self and right.ranks[column] == rank:
                                continue
                            threshold = min(left.thresholds[row], buffers.column_thresholds[offset])
                            if buffers.estimates[strip_row, offset] < threshold and (
                                _compute_float32_dot(left.vectors, row, right.vectors, column)
                                < threshold - rounding_margin
                            ):
                                continue
                            score = clip_cosine(compute_exact_dot(left.vectors, row, right.vectors, column))
                            if left.heaps.shape[1]:  # an initial threshold may exceed the score
                                _offer_neighbor(left, row, score, right.ranks[column], may_repeat)
                            if score >= buffers.column_thresholds[offset]:
                                _offer_neighbor(right, column, score, rank, may_repeat)
                                buffers.column_thresholds[offset] = right.thresholds[column]
