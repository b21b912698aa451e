"""Products of a CSR matrix and a dense matrix (SpMM), `SIMD_WIDTH` columns at a time.

A *panel* is a C-contiguous dense matrix that starts on a cache line, and whose columns are padded with
zeros to a multiple of `SIMD_WIDTH`.
"""

import numba
import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.linalg.simd import CACHE_LINE_BYTES, SIMD_WIDTH, add_scaled, allocate_accumulator, prefetch
from lsa_pipeline.utils.jit import as_read_only, compile_kernel

_PREFETCH_DISTANCE = np.uint64(32)  # in nonzeros: enough for a rare term's row to arrive from memory
# A wide panel is gathered for this many nonzeros at a time, so that each of its rows is read sequentially.
_WIDE_GROUP_SIZE = np.uint64(8)


def allocate_panel(row_count: int, column_count: int, dtype: np.dtype) -> np.ndarray:
    """Allocate a panel of zeros, with `column_count` rounded up to a multiple of `SIMD_WIDTH`."""
    width = -(-column_count // SIMD_WIDTH) * SIMD_WIDTH
    buffer = np.zeros(row_count * width * dtype.itemsize + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[start : start + len(buffer) - CACHE_LINE_BYTES].view(dtype).reshape(row_count, width)


def as_panel(dense: np.ndarray) -> np.ndarray:
    """Return `dense` if it is already a panel, and otherwise a padded and aligned copy."""
    if dense.shape[1] % SIMD_WIDTH == 0 and dense.flags.carray and dense.ctypes.data % CACHE_LINE_BYTES == 0:
        return dense
    panel = allocate_panel(len(dense), dense.shape[1], dense.dtype)
    panel[:, : dense.shape[1]] = dense
    return panel


def multiply_dense(matrix: csr_array, dense: np.ndarray) -> np.ndarray:
    """Compute `matrix @ dense`: shapes (m, n) and (n, k) give (m, k), without padding.

    A C-contiguous `dense` is not copied if k >= `SIMD_WIDTH`.
    """
    width = dense.shape[1]
    dense = as_panel(dense) if width < SIMD_WIDTH else np.ascontiguousarray(dense)
    result = np.empty((matrix.shape[0], dense.shape[1]), dense.dtype)
    return np.ascontiguousarray(_multiply(matrix, dense, result, gather=True, scatter=False)[:, :width])


def multiply_transposed(matrix: csr_array, panel: np.ndarray) -> np.ndarray:
    """Compute `matrix.T @ panel`: shapes (m, n) and (m, k) give a panel of shape (n, padded k)."""
    result = allocate_panel(matrix.shape[1], panel.shape[1], panel.dtype)
    return _multiply(matrix, as_panel(panel), result, gather=False, scatter=True)


def multiply_gram(matrix: csr_array, panel: np.ndarray) -> np.ndarray:
    """Compute `matrix.T @ (matrix @ panel)` in one pass over `matrix`.

    Shapes (m, n) and (n, k) give a panel of shape (n, padded k).
    """
    result = allocate_panel(matrix.shape[1], panel.shape[1], panel.dtype)
    return _multiply(matrix, as_panel(panel), result, gather=True, scatter=True)


def _multiply(
    matrix: csr_array, panel: np.ndarray, result: np.ndarray, *, gather: bool, scatter: bool
) -> np.ndarray:
    if len(panel) != (expected := matrix.shape[1 if gather else 0]):
        raise ValueError(
            f"panel has {len(panel)} rows, but a matrix of shape {matrix.shape} requires {expected}."
        )
    indptr, indices, values = map(as_read_only, (matrix.indptr, matrix.indices, matrix.data))
    row_sums = allocate_panel(1, panel.shape[1], panel.dtype)[0]
    _multiply_csr(indptr, indices, values, as_read_only(panel), row_sums, result, gather, scatter)
    return result


@compile_kernel()
def _multiply_csr(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    panel: np.ndarray,
    row_sums: np.ndarray,
    result: np.ndarray,
    gather: bool,
    scatter: bool,
) -> None:
    """Pass each sparse row through `row_sums`, a buffer of zeros that is as long as a padded panel row.

    With `gather`, the sums are `matrix[row] @ panel`, and otherwise `panel[row]`. With `scatter`, their
    outer product with `matrix[row]` is added to `result`; otherwise they are stored in `result[row]`.
    """
    width, last_entry = panel.shape[1], np.uint64(len(indices) - 1)
    is_wide = width > SIMD_WIDTH
    group_size = _WIDE_GROUP_SIZE if is_wide else np.uint64(len(indices))
    gather_distance = _WIDE_GROUP_SIZE if is_wide else _PREFETCH_DISTANCE
    accumulator = numba.carray(allocate_accumulator(result), SIMD_WIDTH)
    for row in range(len(indptr) - 1):
        row_start, row_stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        group_start = row_start if gather else row_stop
        while group_start < row_stop:
            group_stop = min(group_start + group_size, row_stop)
            for offset in range(0, width, SIMD_WIDTH):
                column = min(offset, width - SIMD_WIDTH)
                for lane in range(SIMD_WIDTH):
                    accumulator[lane] = row_sums[np.uint64(offset + lane)]
                for entry in range(group_start, group_stop):
                    prefetch(panel, indices[min(entry + gather_distance, last_entry)] * width + column)
                    add_scaled(accumulator, 0, values[entry], panel, indices[entry] * width + column)
                for lane in range(SIMD_WIDTH):
                    row_sums[np.uint64(offset + lane)] = accumulator[lane]
            group_start = group_stop
        for offset in range(0, width, SIMD_WIDTH):
            # The last two vectors overlap only in `multiply_dense`, which overwrites instead of adding.
            column = min(offset, width - SIMD_WIDTH)
            for lane in range(SIMD_WIDTH):
                accumulator[lane] = row_sums[np.uint64(offset + lane)]
            for lane in range(SIMD_WIDTH):
                row_sums[np.uint64(offset + lane)] = 0
            if not gather:
                add_scaled(accumulator, 0, 1, panel, row * width + column)
            if scatter:
                for entry in range(row_start, row_stop):
                    prefetch(result, indices[min(entry + _PREFETCH_DISTANCE, last_entry)] * width + column)
                    add_scaled(result, indices[entry] * width + column, values[entry], accumulator, 0)
            else:
                for lane in range(SIMD_WIDTH):
                    result[row, np.uint64(column + lane)] = accumulator[lane]
