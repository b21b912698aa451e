"""An orthonormal Krylov basis that grows by blocks, and its implementation on the threads of one process.

A new block is orthogonalized against the basis by block classical Gram-Schmidt, and then orthonormalized
by the eigendecomposition of its Gram matrix, which also deflates linearly dependent vectors. The latter is
SVQB without column scaling: Stathopoulos and Wu (2002), "A Block Orthogonalization Procedure with Constant
Synchronization Requirements".
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from itertools import pairwise

import numpy as np

from lsa_pipeline.linalg.sparse_matmul import allocate_panel

_CHUNK_SIZE = 4096  # coordinates per operation, so that temporary arrays stay in the cache


class KrylovBasis[Panel](ABC):
    """`size` orthonormal vectors, followed by a pending block of `pending_count` vectors.

    Each vector has `dimension` coordinates, and `size + pending_count` must not exceed `capacity`. `Panel`
    represents a panel of such vectors. An index `start` must be that of a block's first vector.
    """

    def __init__(self, dimension: int, capacity: int, dtype: np.dtype) -> None:
        self.dimension, self.capacity, self.dtype = dimension, capacity, dtype
        self.size = self.pending_count = 0

    @abstractmethod
    def copy_panel(self, start: int) -> Panel:
        """Copy the basis vectors from index `start` into a panel of shape (dimension, padded count)."""

    @abstractmethod
    def set_pending_block(self, panel: Panel, count: int) -> None:
        """Replace the pending block by the first `count` columns of `panel`."""

    @abstractmethod
    def orthogonalize_block(self, start: int = 0) -> np.ndarray:
        """Subtract from the pending block its projection on the basis vectors from index `start`.

        Returns:
            The Gram-Schmidt coefficients, of shape (pending_count, size - start).
        """

    def orthonormalize_block(self, reference_norm: float) -> np.ndarray:
        """Orthonormalize the orthogonalized pending block.

        Directions that are rounding error relative to `reference_norm` are deflated (dropped).

        Returns:
            The factor C, of shape (old pending_count, new pending_count), such that
            `old_block = C @ new_block` with the vectors as rows.
        """
        factor, singular_values = self._apply_svqb(30 * np.finfo(self.dtype).eps * reference_norm)
        if self.pending_count and singular_values[0] < 1e-2 * reference_norm:
            # Normalizing a short vector amplified its rounding errors, so reorthogonalize.
            self.orthogonalize_block()
            factor = factor @ self._apply_svqb(0.5)[0]
        return factor

    def compute_max_norm(self) -> float:
        """Compute the largest norm of a pending vector."""
        return float(np.sqrt(self._compute_pending_gram().diagonal().max()))

    def append_block(self) -> None:
        """Make the pending block part of the basis."""
        self.size, self.pending_count = self.size + self.pending_count, 0

    @abstractmethod
    def compress(self, coefficients: np.ndarray) -> None:
        """Replace the basis Q by `Q @ coefficients`, of shape (size, new size). Keep the pending block."""

    @abstractmethod
    def compute_ritz_vectors(
        self, ritz_coefficients: np.ndarray, error_coefficients: np.ndarray, max_relative_error: float
    ) -> Panel:
        """Compute `Q @ ritz_coefficients` for the basis Q, with zeros in the rows that are inaccurate.

        This consumes the basis, so it must be the last operation.

        Args:
            ritz_coefficients: Shape (size, count).
            error_coefficients: Shape (pending_count, count). Each column combines the pending vectors
                into the estimated error of one Ritz vector.
            max_relative_error: A row is set to zero if the norm of its error exceeds this fraction of
                its own norm.

        Returns:
            A panel of shape (dimension, padded count).
        """

    @abstractmethod
    def _compute_pending_gram(self) -> np.ndarray:
        """Compute the inner products of the pending vectors, in float64."""

    @abstractmethod
    def _transform_pending_block(self, transform: np.ndarray) -> None:
        """Replace the pending vectors by `transform @ vectors`. The caller updates `pending_count`."""

    def _apply_svqb(self, min_singular_value: float) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormalize the pending block. Return its factor C and kept singular values, ascending."""
        eigenvalues, eigenvectors = np.linalg.eigh(self._compute_pending_gram())
        keep_mask = eigenvalues > max(min_singular_value**2, 1e-14 * eigenvalues.max(initial=0))
        singular_values, eigenvectors = np.sqrt(eigenvalues[keep_mask]), eigenvectors[:, keep_mask]
        self._transform_pending_block((eigenvectors / singular_values).T.astype(self.dtype))
        self.pending_count = len(singular_values)
        return eigenvectors * singular_values, singular_values


class LocalKrylovBasis(KrylovBasis[np.ndarray]):
    """A basis in this process's memory, with its dense algebra divided among the threads of `pool`.

    The caller must limit BLAS to one thread. BLAS threads busy-wait after each product, and would take
    the cores from the sparse product that follows.
    """

    def __init__(
        self, dimension: int, capacity: int, dtype: np.dtype, pool: Executor, thread_count: int
    ) -> None:
        super().__init__(dimension, capacity, dtype)
        self._vectors = np.empty((capacity, dimension), dtype)  # pages are committed as rows are written
        chunk_count = -(-dimension // _CHUNK_SIZE // thread_count) * thread_count
        boundaries = np.linspace(0, dimension, chunk_count + 1 if dimension > _CHUNK_SIZE else 2)
        chunks = [slice(*pair) for pair in pairwise(boundaries.astype(int))]
        self._chunks_by_thread = [chunks[thread::thread_count] for thread in range(thread_count)][
            : len(chunks)
        ]
        self._pool = pool

    def copy_panel(self, start: int) -> np.ndarray:
        panel = allocate_panel(self.dimension, self.size - start, self.dtype)
        vectors = self._vectors[start : self.size]
        self._map_chunks(lambda chunk: np.copyto(panel[chunk, : len(vectors)], vectors[:, chunk].T))
        return panel

    def set_pending_block(self, panel: np.ndarray, count: int) -> None:
        self.pending_count = count
        self._map_chunks(lambda chunk: np.copyto(self._pending_block[:, chunk], panel[chunk, :count].T))

    def orthogonalize_block(self, start: int = 0) -> np.ndarray:
        block, basis = self._pending_block, self._vectors[start : self.size]
        coefficients = np.sum(self._map_chunks(lambda chunk: block[:, chunk] @ basis[:, chunk].T), axis=0)
        self._map_chunks(
            lambda chunk: np.subtract(block[:, chunk], coefficients @ basis[:, chunk], out=block[:, chunk])
        )
        return coefficients

    def compress(self, coefficients: np.ndarray) -> None:
        basis, block = self._vectors[: self.size], self._pending_block.copy()
        self.size = coefficients.shape[1]
        self._map_chunks(lambda chunk: np.copyto(basis[: self.size, chunk], coefficients.T @ basis[:, chunk]))
        self._pending_block[:] = block

    def compute_ritz_vectors(
        self, ritz_coefficients: np.ndarray, error_coefficients: np.ndarray, max_relative_error: float
    ) -> np.ndarray:
        count = ritz_coefficients.shape[1]

        def replace_chunk(chunk: slice) -> None:
            vectors = ritz_coefficients.T @ self._vectors[: self.size, chunk]
            zero_inaccurate_rows(
                vectors.T, self._pending_block[:, chunk], error_coefficients, max_relative_error
            )
            self._vectors[:count, chunk] = vectors

        self._map_chunks(replace_chunk)
        # Shrinking in place frees the basis before the panel is allocated. No view of it outlives a method.
        self._vectors.resize((count, self.dimension), refcheck=False)
        self.capacity, self.size, self.pending_count = count, count, 0
        return self.copy_panel(0)

    @property
    def _pending_block(self) -> np.ndarray:
        return self._vectors[self.size : self.size + self.pending_count]

    def _map_chunks[T](self, function: Callable[[slice], T]) -> list[T]:
        """Call `function` on every chunk of coordinates in parallel. The order of results is fixed."""
        batches = self._pool.map(lambda chunks: list(map(function, chunks)), self._chunks_by_thread)
        return [result for batch in batches for result in batch]

    def _compute_pending_gram(self) -> np.ndarray:
        return np.sum(self._map_chunks(lambda chunk: compute_gram(self._pending_block[:, chunk])), axis=0)

    def _transform_pending_block(self, transform: np.ndarray) -> None:
        block = self._pending_block
        self._map_chunks(lambda chunk: np.copyto(block[: len(transform), chunk], transform @ block[:, chunk]))


def compute_gram(vectors: np.ndarray) -> np.ndarray:
    """Compute the inner products of the rows of `vectors`, in float64."""
    vectors = vectors.astype(np.float64)
    return vectors @ vectors.T


def zero_inaccurate_rows(
    rows: np.ndarray, pending: np.ndarray, error_coefficients: np.ndarray, max_relative_error: float
) -> None:
    """Apply the test of `KrylovBasis.compute_ritz_vectors` in place, to some coordinates.

    `rows` has shape (length, count), and `pending` has shape (pending_count, length).
    """
    error_gram = (error_coefficients @ error_coefficients.T).astype(rows.dtype)
    squared_errors = np.einsum("ij,ij->j", error_gram @ pending, pending)
    rows[squared_errors > max_relative_error**2 * np.einsum("ij,ij->i", rows, rows)] = 0
