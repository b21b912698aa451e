"""Randomized block Lanczos: the leading eigenpairs of a Gram matrix G, given only products with G.

Each step multiplies the newest block of the Krylov basis Q by G, and orthonormalizes the product against
the basis. This maintains the Lanczos relation

    G Q = Q T + P B.T E.T

where T = Q.T G Q is the projected matrix, P is the pending block, B is the off-diagonal block, and E selects
the newest block of Q. By Rayleigh-Ritz, an eigenpair (theta, s) of T gives the Ritz pair (theta, Q s), whose
residual norm is |B.T E.T s|. When Q reaches its capacity, a thick restart keeps the leading Ritz vectors.

Reorthogonalization against the whole basis is the dominant cost, and only every second step needs it. The
loss of orthogonality W[j] = Q.T Q[j] of block j obeys the three-term recurrence

    W[j + 1] B[j].T = T W[j] - W[j] T[j, j] - W[j - 1] B[j - 1] + rounding error

whose first two terms grow exponentially. They vanish if block j was reorthogonalized, so block j + 1 only
inherits the loss of block j - 1. That loss is measured, and a step reorthogonalizes if it is too large.
After a restart, every step does.

References:
    Golub and Underwood (1977), "The Block Lanczos Method for Computing Eigenvalues".
    Simon (1984), "The Lanczos Algorithm with Partial Reorthogonalization".
    Wu and Simon (2000), "Thick-Restart Lanczos Method for Large Symmetric Eigenvalue Problems".
    Musco and Musco (2015), "Randomized Block Krylov Methods for Stronger and Faster Approximate Singular
    Value Decomposition".
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from lsa_pipeline.linalg.krylov import KrylovBasis
from lsa_pipeline.linalg.simd import SIMD_WIDTH

MAX_STEPS = 1000
_MAX_FLOAT64_ONLY_DIMENSION = 500  # up to this dimension, float64 has no significant cost
_MIN_FLOAT32_EIGENVALUE_RATIO = 1e-4  # relative to the largest eigenvalue; smaller ones require float64
# The part of a true residual that its estimate misses in float32, relative to the largest eigenvalue. It is
# about 50 machine epsilons when one eigenvalue dominates.
_FLOAT32_RESIDUAL_ERROR = 6e-6
_MIN_NONZERO_EIGENVALUE_RATIO = 1e-11  # smaller eigenvalues count as zero
_MAX_SINGLE_THREAD_BASIS_SIZE = 2000  # above this, Rayleigh-Ritz takes seconds and gains from BLAS threads
_MAX_ORTHOGONALITY_LOSS_PER_TOLERANCE = 0.02  # keeps the true residuals close to their estimates
# A convergence check costs as much as two steps, so it is scheduled only when it is likely to pass.
_FIRST_CHECK_VECTORS_PER_EIGENPAIR = 3.2
_LOG_RESIDUAL_DECAY_PER_STEP = 0.45
# Text that is unconnected to the leading topics has true coordinates of zero, so its computed coordinates
# are pure error. Normalized to unit length, they would give false neighbors.
_MAX_RELATIVE_ROW_ERROR = 0.25


class BasisCapacityError(MemoryError):
    """The capacity of the Krylov basis is too small, even with restarts."""

    def __init__(self, required_bytes: int) -> None:
        super().__init__(f"The Krylov basis requires a capacity of {required_bytes} bytes.")
        self.required_bytes = required_bytes


@dataclass(frozen=True)
class GramOperator[Panel]:
    """A symmetric positive semidefinite matrix G, as a linear operator.

    Attributes:
        dimension: G has shape (dimension, dimension).
        multiply: Computes `G @ panel`.
        generate_random_block: Given (start, count, dtype), returns `count` columns, from index `start`,
            of a seeded random matrix with `dimension` rows.
    """

    dimension: int
    multiply: Callable[[Panel], Panel]
    generate_random_block: Callable[[int, int, np.dtype], Panel]


@dataclass(frozen=True)
class Eigenpairs[Panel]:
    """The final Ritz pairs. There are fewer than requested if G has a lower rank."""

    values: np.ndarray  # shape (count,), descending
    vectors: Panel  # shape (dimension, padded count)
    residuals: np.ndarray  # shape (count,): |G v - value * v| / value
    converged: bool
    step_count: int


def compute_block_size(eigenpair_count: int) -> int:
    """Compute the number of vectors in a Lanczos block."""
    return SIMD_WIDTH * max(1, round(eigenpair_count / 400))


def estimate_step_count(eigenpair_count: int) -> int:
    """Estimate the number of Lanczos steps to convergence."""
    basis_size = _FIRST_CHECK_VECTORS_PER_EIGENPAIR * eigenpair_count
    return math.ceil(basis_size / compute_block_size(eigenpair_count)) + 5


def compute_leading_eigenpairs[Panel](
    operator: GramOperator[Panel],
    eigenpair_count: int,
    *,
    tolerance: float,
    create_basis: Callable[[int, np.dtype], KrylovBasis[Panel]],
    on_step: Callable[[], None],
    enable_blas_threads: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Eigenpairs[Panel]:
    """Compute the largest eigenvalues and their eigenvectors, in float32 if that can reach `tolerance`.

    Args:
        operator: The Gram matrix.
        eigenpair_count: The number of eigenpairs requested.
        tolerance: The iteration stops when no relative residual exceeds this, or after `MAX_STEPS`.
        create_basis: Given the largest useful capacity and the dtype, returns an empty basis. A lower
            capacity causes restarts.
        on_step: Called after each Lanczos step.
        enable_blas_threads: Returns a context that lifts the limit on BLAS threads, for a large Rayleigh-Ritz
            problem.

    Raises:
        BasisCapacityError: The basis's capacity is too small even with restarts.
    """
    dimension, eigenpair_count = operator.dimension, min(eigenpair_count, operator.dimension)

    def run_lanczos(dtype: np.dtype) -> Eigenpairs[Panel]:
        basis = create_basis(min(4 * (dimension + SIMD_WIDTH), 8 * eigenpair_count + 1024), dtype)
        return _BlockLanczos(operator, basis, eigenpair_count, tolerance, enable_blas_threads).run(on_step)

    if dimension > _MAX_FLOAT64_ONLY_DIMENSION:
        result = run_lanczos(np.dtype(np.float32))
        min_ratio = max(_MIN_FLOAT32_EIGENVALUE_RATIO, math.sqrt(2) * _FLOAT32_RESIDUAL_ERROR / tolerance)
        if len(result.values) == eigenpair_count and result.values[-1] > min_ratio * result.values[0]:
            return result
        del result  # frees its vectors before the float64 basis is allocated
    return run_lanczos(np.dtype(np.float64))


def _compute_max_row_norm(matrix: np.ndarray) -> float:
    return float(np.linalg.norm(matrix, axis=1).max())


def _compute_spectral_norm(matrix: np.ndarray) -> float:
    """Compute the largest singular value of a matrix with few rows."""
    return math.sqrt(np.linalg.eigvalsh(matrix @ matrix.T)[-1])


@dataclass
class _BlockLanczos[Panel]:
    """The state of the iteration in one precision."""

    operator: GramOperator[Panel]
    basis: KrylovBasis[Panel]
    eigenpair_count: int
    tolerance: float
    enable_blas_threads: Callable[[], AbstractContextManager[object]]

    def __post_init__(self) -> None:
        self.projected_matrix = np.zeros((0, 0))  # T; only the lower triangle is stored
        self.off_diagonal_block = np.zeros((0, 0))  # B, of shape (newest block's size, pending_count)
        # In exact arithmetic, the next product is orthogonal to the basis vectors before this index.
        self.recurrence_start = 0
        self.random_vector_count = self.step_count = 0
        self.operator_norm = 0.0  # a lower bound of |G|
        # |W[j - 1] B[j - 1]| for the next step. Infinite if that step must reorthogonalize.
        self.inherited_loss = math.inf
        self.has_restarted = False  # the bound on the loss does not hold for the coupling of Ritz vectors

    def run(self, on_step: Callable[[], None]) -> Eigenpairs[Panel]:
        """Expand the basis by Lanczos steps, test the Ritz pairs, and restart when the basis is full."""
        basis, eigenpair_count = self.basis, self.eigenpair_count
        min_eigenvalue_ratio = (
            _MIN_NONZERO_EIGENVALUE_RATIO if basis.dtype == np.float64 else _FLOAT32_RESIDUAL_ERROR
        )
        block_start, next_check_step = basis.size, estimate_step_count(eigenpair_count)
        self._append_random_block(compute_block_size(eigenpair_count))
        while True:
            self._run_lanczos_step(block_start)
            on_step()
            is_check_due = self.step_count >= next_check_step
            is_full = basis.size + 2 * basis.pending_count > basis.capacity
            if basis.pending_count and not is_full and not is_check_due:
                block_start = basis.size
                basis.append_block()
                continue

            ritz_values, ritz_coefficients = self._compute_ritz_pairs()
            newest_block_rows = ritz_coefficients[len(ritz_coefficients) - len(self.off_diagonal_block) :]
            residual_coefficients = self.off_diagonal_block.T @ newest_block_rows[:, :eigenpair_count]
            residual_norms = np.linalg.norm(residual_coefficients, axis=0)
            min_eigenvalue = ritz_values[0] * min_eigenvalue_ratio
            # Rounding errors of up to `min_eigenvalue` add to the estimated norms in quadrature.
            squared_limits = (self.tolerance * ritz_values[:eigenpair_count]) ** 2 - min_eigenvalue**2
            allowed_norms = np.maximum(np.sqrt(squared_limits.clip(0)), min_eigenvalue)
            max_residual_ratio = (residual_norms / allowed_norms).max()
            meets_tolerance = bool(max_residual_ratio <= 1) and (not basis.pending_count or is_check_due)
            rank = min(eigenpair_count, int((ritz_values > min_eigenvalue).sum()))
            values = ritz_values[:rank]
            may_miss_eigenvalues = meets_tolerance and self._may_miss_repeated_eigenvalues(values)
            converged = meets_tolerance and not may_miss_eigenvalues
            if converged or self.step_count >= MAX_STEPS:
                vectors = basis.compute_ritz_vectors(
                    np.ascontiguousarray(ritz_coefficients[:, :rank]),
                    residual_coefficients[:, :rank] / values,
                    _MAX_RELATIVE_ROW_ERROR,
                )
                return Eigenpairs(values, vectors, residual_norms[:rank] / values, converged, self.step_count)

            new_random_count = self.random_vector_count if may_miss_eigenvalues else 0
            if basis.size + 2 * (basis.pending_count + new_random_count) > basis.capacity:
                self._apply_thick_restart(
                    ritz_values, ritz_coefficients, basis.pending_count + new_random_count
                )
            block_start = basis.size
            basis.append_block()
            if may_miss_eigenvalues:
                self._append_random_block(new_random_count)
                next_check_step = self.step_count + 8
            elif is_check_due:
                remaining_steps = math.log(max_residual_ratio) / _LOG_RESIDUAL_DECAY_PER_STEP
                next_check_step = self.step_count + max(2, round(remaining_steps))

    def _run_lanczos_step(self, block_start: int) -> None:
        """Multiply the basis vectors from `block_start` by G, extend T, and compute the pending block."""
        basis = self.basis
        self.step_count += 1
        if block_start == basis.size:  # the basis already spans an invariant subspace
            self.off_diagonal_block = np.zeros((0, 0))
            return
        basis.set_pending_block(
            self.operator.multiply(basis.copy_panel(block_start)), basis.size - block_start
        )
        start, coefficients = self.recurrence_start, np.zeros((basis.pending_count, basis.size))
        coefficients[:, start:] = basis.orthogonalize_block(start)  # three-term recurrence
        self.operator_norm = max(self.operator_norm, _compute_spectral_norm(coefficients[:, start:]))
        if self._can_skip_reorthogonalization(self.off_diagonal_block):  # the previous B predicts this one
            factor = basis.orthonormalize_block(_compute_max_row_norm(coefficients))
            if not self._can_skip_reorthogonalization(factor):
                basis.orthogonalize_block()
                factor = factor @ basis.orthonormalize_block(1.0)
            self.inherited_loss = math.inf
        else:
            coefficients += basis.orthogonalize_block()
            # The product of null vectors is rounding error, so the older blocks' coefficients can dominate.
            factor = basis.orthonormalize_block(_compute_max_row_norm(coefficients))
            # The coefficients of the older blocks are T W[j].
            self.inherited_loss = math.inf
            if start and factor.size:
                loss = _compute_spectral_norm(coefficients[:, :start]) / self.operator_norm
                self.inherited_loss = loss * _compute_spectral_norm(factor)
        if basis.size > len(self.projected_matrix):
            self.projected_matrix = np.pad(
                self.projected_matrix, (0, basis.size - len(self.projected_matrix))
            )
        self.projected_matrix[block_start:] = coefficients
        self.off_diagonal_block, self.recurrence_start = factor, block_start

    def _can_skip_reorthogonalization(self, off_diagonal_block: np.ndarray) -> bool:
        """Check that the recurrence alone leaves the block with the given factor B orthogonal enough."""
        if self.has_restarted or not off_diagonal_block.size:
            return False
        epsilon = float(np.finfo(self.basis.dtype).eps)
        max_loss = min(math.sqrt(epsilon), _MAX_ORTHOGONALITY_LOSS_PER_TOLERANCE * self.tolerance)
        error_norm = self.inherited_loss + epsilon * self.operator_norm
        return bool(error_norm <= max_loss * np.linalg.norm(off_diagonal_block, -2))

    def _compute_ritz_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the eigenvalues of T, descending, and its eigenvectors as columns (Rayleigh-Ritz)."""
        is_large = len(self.projected_matrix) > _MAX_SINGLE_THREAD_BASIS_SIZE
        with self.enable_blas_threads() if is_large else nullcontext():
            ritz_values, ritz_coefficients = eigh(
                self.projected_matrix.astype(self.basis.dtype), driver="evd", check_finite=False
            )
        return ritz_values[::-1].astype(np.float64), ritz_coefficients[:, ::-1]

    def _may_miss_repeated_eigenvalues(self, ritz_values: np.ndarray) -> bool:
        """Check whether a Ritz value is repeated `random_vector_count` times, within the tolerance.

        A block Krylov subspace cannot reveal a multiplicity above the number of its starting vectors.
        """
        if self.basis.size >= self.operator.dimension:
            return False
        if len(ritz_values) == self.eigenpair_count:  # more copies of the last value would change nothing
            ritz_values = ritz_values[ritz_values > ritz_values[-1] * (1 + self.tolerance / 20)]
        shifted_values = ritz_values[self.random_vector_count - 1 :]
        return bool((shifted_values >= ritz_values[: len(shifted_values)] * (1 - self.tolerance)).any())

    def _append_random_block(self, vector_count: int) -> None:
        """Orthonormalize `vector_count` random starting vectors, and append them to the basis."""
        basis, vector_count = self.basis, min(vector_count, self.operator.dimension)
        self._check_capacity(basis.size + 2 * vector_count)
        block = self.operator.generate_random_block(self.random_vector_count, vector_count, basis.dtype)
        self.random_vector_count += vector_count
        self.inherited_loss = math.inf
        basis.set_pending_block(block, vector_count)
        reference_norm = basis.compute_max_norm()
        basis.orthogonalize_block()
        basis.orthonormalize_block(reference_norm)
        basis.append_block()

    def _apply_thick_restart(
        self, ritz_values: np.ndarray, ritz_coefficients: np.ndarray, block_size: int
    ) -> None:
        """Compress the basis to its leading Ritz vectors, in which T is diagonal."""
        min_size = min(self.basis.size, self.eigenpair_count + SIMD_WIDTH)
        self._check_capacity(min_size + 3 * block_size)
        new_size = min(self.basis.size, min_size + (self.basis.capacity - min_size - 3 * block_size) // 3)
        self.basis.compress(np.ascontiguousarray(ritz_coefficients[:, :new_size]))
        self.projected_matrix, self.recurrence_start = np.diag(ritz_values[:new_size]), 0
        self.has_restarted = True

    def _check_capacity(self, vector_count: int) -> None:
        if vector_count > self.basis.capacity:
            raise BasisCapacityError(vector_count * self.operator.dimension * self.basis.dtype.itemsize)
