"""A flat index with int8 scalar quantization, which gives an upper bound on each dot product.

A scan is limited by memory bandwidth, so reading a quarter of the bytes is much faster than float32.
By the Cauchy-Schwarz inequality, quantizing one operand changes a dot product by at most the norm of its
error times the norm of the other operand. So for a unit row x and a query q, quantized to x' and q':

    x . q  <=  x' . q'  +  |x - x'| |q'|  +  |q - q'|
"""

import numpy as np

from lsa_pipeline.linalg.top_k.batch_top_k import update_top_k
from lsa_pipeline.linalg.top_k.int16_intrinsics import LANE_COUNT, compute_integer_dot
from lsa_pipeline.utils.concurrency import get_thread_count, map_in_threads
from lsa_pipeline.utils.jit import compile_kernel

_ROUNDING_MARGIN = 1e-5  # covers the floating-point error of the bound itself
_MAX_BATCH_SIZE = 512  # queries that fit in one thread's cache
_DIMENSION_ALIGNMENT = 2 * LANE_COUNT  # each row's codes are padded to a multiple of this
_MAX_QUERY_CODE = 4095  # 4,095 * 127 * 4,096 dimensions fits in int32
_MIN_BYTES_PER_THREAD = 16_000_000  # a smaller scan does not amortize waking a thread


class QuantizedIndex:
    """Unit vectors and their int8 codes.

    Args:
        blocks: float32 arrays of shape (block_row_count, dimensions). Rows are numbered across blocks.
    """

    def __init__(self, blocks: list[np.ndarray]) -> None:
        self._blocks, self._block_starts = blocks, np.cumsum([0, *map(len, blocks)]).tolist()
        row_count, dimensions = self._block_starts[-1], blocks[0].shape[1]
        self._codes = np.zeros(
            (row_count, -(-dimensions // _DIMENSION_ALIGNMENT) * _DIMENSION_ALIGNMENT), np.int8
        )
        self._scales, self._errors = np.zeros((2, row_count), np.float32)

        def quantize_block(index: int) -> None:
            rows = slice(*self._block_starts[index : index + 2])
            _quantize_rows(blocks[index], self._codes[rows], self._scales[rows], self._errors[rows])

        map_in_threads(quantize_block, range(len(blocks)))
        range_size = -(-row_count // min(get_thread_count(), 1 + self._codes.nbytes // _MIN_BYTES_PER_THREAD))
        self._row_ranges = [slice(start, start + range_size) for start in range(0, row_count, range_size)]
        self.compute_upper_bounds(np.zeros(dimensions, np.float32))  # loads the kernel before the first query

    def compute_upper_bounds(self, query: np.ndarray) -> np.ndarray:
        """Bound each row's dot product with `query`, of shape (dimensions,). Return shape (row_count,)."""
        bounds = np.empty(len(self._codes), np.float32)
        query_codes, parameters = _quantize_queries(query[None], 1, self._codes.shape[1])
        map_in_threads(
            lambda rows: _fill_upper_bounds(
                self._codes[rows],
                self._scales[rows],
                self._errors[rows],
                query_codes[0],
                parameters,
                bounds[rows],
            ),
            self._row_ranges,
        )
        return bounds

    def search_top_k(
        self, queries: np.ndarray, top_k: int, allowed_mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the rows with the highest exact cosines for each query.

        Args:
            queries: float32 unit vectors, shape (query_count, dimensions).
            top_k: The number of results for each query.
            allowed_mask: The rows that may be returned, shape (row_count,).

        Returns:
            The scores, descending, and their rows; both have shape (query_count, top_k). If fewer rows
            are allowed, the remaining scores are `-inf`.
        """
        scores = np.full((len(queries), top_k), -np.inf, np.float32)
        rows = np.zeros((len(queries), top_k), np.int64)
        batch_size = min(_MAX_BATCH_SIZE, LANE_COUNT * -(-len(queries) // (LANE_COUNT * get_thread_count())))
        pair_count = -(-queries.shape[1] // 2)

        def search_batch(start: int) -> None:
            batch = slice(start, start + batch_size)
            padded_count = LANE_COUNT * -(-len(queries[batch]) // LANE_COUNT)
            query_codes, parameters = _quantize_queries(queries[batch], padded_count, 2 * pair_count)
            panels = np.ascontiguousarray(
                query_codes.reshape(-1, LANE_COUNT, pair_count, 2).transpose(0, 2, 1, 3)
            )
            for block, first_row in zip(self._blocks, self._block_starts, strict=False):
                index_arguments = block, first_row, self._codes, self._scales, self._errors, allowed_mask
                update_top_k(*index_arguments, queries[batch], panels, parameters, scores[batch], rows[batch])

        map_in_threads(search_batch, range(0, len(queries), batch_size))
        return scores, rows


@compile_kernel(fastmath=True)
def _quantize_rows(vectors: np.ndarray, codes: np.ndarray, scales: np.ndarray, errors: np.ndarray) -> None:
    """Store each row's int8 codes, its scale, and the norm of its quantization error."""
    for row in range(len(vectors)):
        max_magnitude, squared_error = np.float32(1e-20), np.float32(0)
        for i in range(vectors.shape[1]):
            max_magnitude = max(max_magnitude, abs(vectors[row, i]))
        scale = max_magnitude / np.float32(127)
        for i in range(vectors.shape[1]):
            code = np.rint(vectors[row, i] / scale)
            codes[row, i] = np.int8(code)
            squared_error += (vectors[row, i] - code * scale) ** 2
        scales[row], errors[row] = scale, np.sqrt(squared_error)


@compile_kernel()
def _quantize_queries(queries: np.ndarray, padded_count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return int16 codes of shape (padded_count, width), and parameters of shape (3, padded_count).

    The rows of the parameters are the scales, the norms of the quantized queries, and the errors' norms.
    """
    codes, parameters = np.zeros((padded_count, width), np.int16), np.zeros((3, padded_count), np.float32)
    for index, query in enumerate(queries):
        scale, squared_norm, squared_error = max(np.abs(query).max(), 1e-20) / _MAX_QUERY_CODE, 0.0, 0.0
        for i in range(len(query)):
            codes[index, i] = np.rint(query[i] / scale)
            squared_norm += (codes[index, i] * scale) ** 2
            squared_error += (codes[index, i] * scale - query[i]) ** 2
        parameters[0, index], parameters[1, index] = scale, squared_norm**0.5
        parameters[2, index] = squared_error**0.5 + _ROUNDING_MARGIN
    return codes, parameters


@compile_kernel()
def _fill_upper_bounds(
    codes: np.ndarray,
    scales: np.ndarray,
    errors: np.ndarray,
    query_codes: np.ndarray,
    query_parameters: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Store the upper bound of the module docstring for each row of `codes` and one query."""
    query_scale, query_norm, query_error = (
        query_parameters[0, 0],
        query_parameters[1, 0],
        query_parameters[2, 0],
    )
    for row in range(len(codes)):
        integer_dot = np.float32(compute_integer_dot(codes[row], query_codes))
        bounds[row] = integer_dot * query_scale * scales[row] + errors[row] * query_norm + query_error
