"""The memory-mapped vectors of one kind, and their dot products with queries."""

from collections.abc import Iterator
from itertools import count, pairwise
from typing import TYPE_CHECKING

import numpy as np

from lsa_pipeline.space.options import ReaderOptions
from lsa_pipeline.utils.concurrency import locked_cached_property

if TYPE_CHECKING:
    from lsa_pipeline.linalg.top_k.quantized_index import QuantizedIndex

_MAX_BATCH_SCORE_BYTES = 256_000_000
_MAX_BATCH_SIZE = 256  # larger batches of queries are no faster
_EXACT_CHUNK_ROWS = 4096


class VectorIndex:
    """Unit or zero vectors, stored as consecutive blocks of shape (block_rows, dimensions).

    Attributes:
        batch_size: The number of queries to score together.
        tolerance: The largest error of a float32 dot product of unit vectors.
        should_quantize_batches: Whether the int8 index is faster for batches too. A batch reads the vectors
            once for all its queries, so this requires a larger kind than for single queries.
    """

    def __init__(self, blocks: list[np.ndarray], options: ReaderOptions) -> None:
        self._blocks, self._options, self._scan_counter = blocks, options, count()
        self._block_offsets = np.cumsum([0, *map(len, blocks)])
        self.row_count, self.dimensions = int(self._block_offsets[-1]), blocks[0].shape[1]
        self.batch_size = min(_MAX_BATCH_SIZE, max(1, _MAX_BATCH_SCORE_BYTES // (4 * self.row_count)))
        self.tolerance = float((self.dimensions + 8) * np.finfo(np.float32).eps)
        self.should_quantize_batches = self.row_count * self.dimensions >= 2 * options.min_quantized_entries

    @locked_cached_property
    def matrix(self) -> np.ndarray:
        """All vectors as one read-only array."""
        matrix = self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)
        matrix.flags.writeable = False
        return matrix

    @locked_cached_property
    def quantized_index(self) -> QuantizedIndex | None:
        """The int8 index, or None for a small kind. Creating it loads Numba."""
        if self.row_count * self.dimensions < self._options.min_quantized_entries:
            return None
        from lsa_pipeline.linalg.top_k.quantized_index import QuantizedIndex

        return QuantizedIndex(self._blocks)

    @locked_cached_property
    def zero_rows(self) -> np.ndarray:
        """The rows of the zero vectors, ascending."""
        candidate_rows = np.flatnonzero(np.concatenate([block[:, 0] == 0 for block in self._blocks]))
        return candidate_rows[~self.take(candidate_rows).any(axis=1)]

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of the vectors at `rows`, which must be ascending."""
        if len(self._blocks) == 1 or not len(rows):
            return self._blocks[0].take(rows, 0)
        spans = pairwise(rows.searchsorted(self._block_offsets).tolist())
        blocks = zip(self._blocks, self._block_offsets.tolist(), spans, strict=False)
        return np.concatenate(
            [block.take(rows[start:end] - offset, 0) for block, offset, (start, end) in blocks if start < end]
        )

    def compute_exact_products(self, rows: np.ndarray, query: np.ndarray) -> np.ndarray:
        """Return the float64 dot products at `rows`. BLAS is avoided: it rounds equal rows differently."""
        query, starts = query.astype(np.float64), range(0, max(1, len(rows)), _EXACT_CHUNK_ROWS)
        return np.concatenate(
            [(self.take(rows[start : start + _EXACT_CHUNK_ROWS]) * query).sum(axis=1) for start in starts]
        )

    def compute_products(self, queries: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the float32 dot products, of shape (query_count, row_count)."""
        out = np.empty((len(queries), self.row_count), np.float32) if out is None else out
        for block, (start, end) in zip(self._blocks, pairwise(self._block_offsets.tolist()), strict=True):
            np.matmul(queries, block.T, out=out[:, start:end])
        return out

    def compute_upper_bounds(self, queries: np.ndarray) -> Iterator[np.ndarray]:
        """Yield, for each query, bounds of shape (row_count,) with `product <= bound + tolerance`.

        The caller may modify each array. Its buffer is reused, so it is valid only until the next one.
        """
        is_warm = len(queries) == 1 and next(self._scan_counter) >= self._options.scans_before_quantizing
        if is_warm and self.quantized_index:
            yield self.quantized_index.compute_upper_bounds(queries[0])
            return
        buffer = np.empty((min(self.batch_size, len(queries)), self.row_count), np.float32)
        for start in range(0, len(queries), self.batch_size):
            batch = queries[start : start + self.batch_size]
            yield from self.compute_products(batch, buffer[: len(batch)])
