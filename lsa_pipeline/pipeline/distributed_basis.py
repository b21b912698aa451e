"""A Krylov basis whose coordinates are split into slices, which the workers hold and orthogonalize.

The driver receives only inner products, which the workers have already summed over the slices. Each finished
block is written to storage, so a lost worker costs at most one Lanczos step, and a slice can move to a worker
that joins. The slices do not depend on the workers, and neither does the order of any sum over them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched, pairwise
from typing import Any, NamedTuple

import numpy as np

from lsa_pipeline.cache.temporary_files import TemporaryFiles
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.linalg.krylov import KrylovBasis, compute_gram, zero_inaccurate_rows
from lsa_pipeline.linalg.sparse_matmul import allocate_panel
from lsa_pipeline.pipeline.distributed_matrix import PanelParts
from lsa_pipeline.pipeline.executors.base import Executor, Future, as_argument
from lsa_pipeline.pipeline.executors.collectives import assign_workers, submit_reduction

MAX_SLICE_LENGTH = 16_384  # coordinates; about 80 MB of the basis at 300 dimensions

type _Slices = list[Future[np.ndarray]]  # some vectors as rows: for each slice, shape (count, slice length)


class _StoredBlock(NamedTuple):
    """Consecutive basis vectors, from index `start`."""

    start: int
    file_names: list[str]  # of each slice
    slices: _Slices


class DistributedKrylovBasis(KrylovBasis[PanelParts]):
    """A `KrylovBasis` on the workers of `executor`. Its results can be read until `files` exits."""

    def __init__(
        self, dimension: int, capacity: int, dtype: np.dtype, executor: Executor, files: TemporaryFiles
    ) -> None:
        super().__init__(dimension, capacity, dtype)
        self._executor, self._files = executor, files
        slice_count = -(-dimension // MAX_SLICE_LENGTH)
        self._ranges = list(pairwise(index * dimension // slice_count for index in range(slice_count + 1)))
        self._workers = assign_workers([""] * slice_count, executor.list_workers())
        self._blocks: list[_StoredBlock] = []
        self._pending: _Slices = []

    def copy_panel(self, start: int) -> PanelParts:
        self._rebalance_slices()
        parts = [part for blocks in self._list_blocks(start) for part in blocks]
        return PanelParts(parts, partial(_assemble_panel, len(parts) // len(self._ranges)))

    def set_pending_block(self, panel: PanelParts, count: int) -> None:
        self.pending_count, root = count, self._workers[0]
        whole = as_argument(panel.submit_panel(self._executor, root))
        calls = [(whole, start, stop, count) for start, stop in self._ranges]
        # These run where the panel is, so that each other worker fetches only its own slices.
        self._pending = self._executor.submit_tasks(_copy_slice, calls, workers=[root] * len(calls))

    def orthogonalize_block(self, start: int = 0) -> np.ndarray:
        if start == self.size:
            return np.zeros((self.pending_count, 0), self.dtype)
        blocks = self._list_blocks(start)
        coefficients = self._submit_sum(self._map_slices(_compute_coefficients, self._pending, blocks))
        self._pending = self._map_slices(_subtract_projection, self._pending, blocks, shared=[coefficients])
        return self._executor.gather_results([coefficients])[0]

    def append_block(self) -> None:
        if self.pending_count:
            self._blocks.append(self._store_block(self.size, self._pending))
        super().append_block()

    def compress(self, coefficients: np.ndarray) -> None:
        def combine(future: Future[np.ndarray]) -> _StoredBlock:
            return self._store_block(
                0, self._map_slices(_combine_blocks, self._list_blocks(0), shared=[future])
            )

        self._blocks = [self._executor.run_with_broadcast(coefficients, combine)]
        self.size = coefficients.shape[1]

    def compute_ritz_vectors(
        self, ritz_coefficients: np.ndarray, error_coefficients: np.ndarray, max_relative_error: float
    ) -> PanelParts:
        def combine(future: Future[np.ndarray]) -> _StoredBlock:
            shared = [future, error_coefficients, max_relative_error]
            vectors = self._map_slices(
                _compute_ritz_slice, self._pending, self._list_blocks(0), shared=shared
            )
            return self._store_block(0, vectors)

        vectors = self._executor.run_with_broadcast(ritz_coefficients, combine)
        return PanelParts(vectors.slices, partial(_assemble_panel, 1))

    def _compute_pending_gram(self) -> np.ndarray:
        gram = self._submit_sum(self._map_slices(compute_gram, self._pending))
        return self._executor.gather_results([gram])[0]

    def _transform_pending_block(self, transform: np.ndarray) -> None:
        self._pending = self._map_slices(_transform_slice, self._pending, shared=[transform])

    def _list_blocks(self, start: int) -> list[list[Future[np.ndarray]]]:
        """Return, for each slice, its blocks from the vector `start`, which is the first of a block."""
        blocks = [block for block in self._blocks if block.start >= start]
        return [[block.slices[index] for block in blocks] for index in range(len(self._ranges))]

    def _map_slices[R](
        self, task: Callable[..., R], *arguments: Sequence[Any], shared: Sequence[Any] = ()
    ) -> list[Future[R]]:
        """Run `task` on each slice's worker, with that slice's element of `arguments`, and then `shared`."""
        calls = [(*values, *shared) for values in zip(*arguments, strict=True)]
        return self._executor.submit_tasks(task, calls, workers=self._workers)

    def _submit_sum(self, addends: list[Future[np.ndarray]]) -> Future[np.ndarray]:
        return submit_reduction(self._executor, _sum_arrays, addends, self._workers)

    def _store_block(self, start: int, slices: _Slices) -> _StoredBlock:
        """Write `slices`, and return futures that depend only on the files."""
        names, directory = self._files.allocate_names(len(slices)), self._files.directory
        self._executor.gather_results(self._map_slices(_write_slice, slices, names, shared=[directory]))
        return _StoredBlock(start, names, self._submit_reads(list(enumerate(names))))

    def _submit_reads(self, files: list[tuple[int, str]]) -> _Slices:
        """Load each (slice index, file name) on the worker of that slice."""
        lengths = [stop - start for start, stop in self._ranges]
        calls = [(self._files.directory, name, self.dtype, lengths[index]) for index, name in files]
        return self._executor.submit_tasks(
            _read_slice, calls, workers=[self._workers[index] for index, _ in files]
        )

    def _rebalance_slices(self) -> None:
        """Balance the slices over the current workers. One that moves is loaded again from storage."""
        previous, self._workers = self._workers, assign_workers(self._workers, self._executor.list_workers())
        moved = [index for index, worker in enumerate(self._workers) if worker != previous[index]]
        for block in self._blocks if moved else []:
            loaded = self._submit_reads([(index, block.file_names[index]) for index in moved])
            for index, future in zip(moved, loaded, strict=True):
                block.slices[index] = future


def _assemble_panel(blocks_per_slice: int, parts: list[np.ndarray]) -> np.ndarray:
    """Transpose `parts`, which are ordered by slice and then by block, into one panel."""
    dimension = sum(part.shape[1] for part in parts[::blocks_per_slice])
    count = sum(map(len, parts[:blocks_per_slice]))
    panel, start = allocate_panel(dimension, count, parts[0].dtype), 0
    for blocks in batched(parts, blocks_per_slice, strict=True):
        stop = start + blocks[0].shape[1]
        np.concatenate(blocks, out=panel[start:stop, :count].T)
        start = stop
    return panel


def _copy_slice(panel: np.ndarray, start: int, stop: int, count: int) -> np.ndarray:
    return panel[start:stop, :count].T.copy()


def _compute_coefficients(pending: np.ndarray, blocks: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([pending @ block.T for block in blocks], axis=1)


def _subtract_projection(
    pending: np.ndarray, blocks: list[np.ndarray], coefficients: np.ndarray
) -> np.ndarray:
    return pending - _combine_blocks(blocks, coefficients.T)


def _combine_blocks(blocks: list[np.ndarray], coefficients: np.ndarray) -> np.ndarray:
    """Compute `coefficients.T @ np.concatenate(blocks)`, without that copy."""
    result, start = np.zeros((coefficients.shape[1], blocks[0].shape[1]), blocks[0].dtype), 0
    for block in blocks:
        result += coefficients[start : start + len(block)].T @ block
        start += len(block)
    return result


def _compute_ritz_slice(
    pending: np.ndarray,
    blocks: list[np.ndarray],
    ritz_coefficients: np.ndarray,
    error_coefficients: np.ndarray,
    max_relative_error: float,
) -> np.ndarray:
    vectors = _combine_blocks(blocks, ritz_coefficients)
    zero_inaccurate_rows(
        vectors.T, pending[: len(error_coefficients)], error_coefficients, max_relative_error
    )
    return vectors


def _transform_slice(pending: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return transform @ pending


def _sum_arrays(arrays: list[np.ndarray]) -> np.ndarray:
    return np.sum(arrays, axis=0)


def _write_slice(vectors: np.ndarray, name: str, directory: Directory) -> None:
    directory.write(name, vectors.tobytes())


def _read_slice(directory: Directory, name: str, dtype: np.dtype, length: int) -> np.ndarray:
    return np.frombuffer(directory.read(name), dtype).reshape(-1, length)
