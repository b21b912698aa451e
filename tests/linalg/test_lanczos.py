"""The eigensolver and its basis, on matrices whose spectra are known by construction."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.fft import dct, idct
from threadpoolctl import threadpool_limits

from lsa_pipeline.linalg.krylov import LocalKrylovBasis
from lsa_pipeline.linalg.lanczos import BasisCapacityError, GramOperator, compute_leading_eigenpairs

TOLERANCE = 1e-3
SPECTRA = {
    "power law": lambda size: 1 / np.arange(1, size + 1),
    "nearly flat": lambda size: np.linspace(2, 1, size),
    "multiplicity above the block size": lambda size: np.r_[np.full(45, 2.0), np.linspace(1, 0.1, size - 45)],
    "beyond single precision": lambda size: 0.7 ** np.arange(size),
    "rank 7": lambda size: np.r_[np.arange(7.0, 0, -1), np.zeros(size - 7)],
}


@pytest.fixture(autouse=True)
def limit_blas_threads():
    with threadpool_limits(1):
        yield


def solve_locally(operator, count, tolerance, max_basis_bytes):
    def create_basis(max_capacity, dtype):
        capacity = min(max_capacity, max_basis_bytes // (operator.dimension * dtype.itemsize))
        return LocalKrylovBasis(operator.dimension, capacity, dtype, pool, 2)

    with ThreadPoolExecutor(2) as pool:
        return compute_leading_eigenpairs(
            operator, count, tolerance=tolerance, create_basis=create_basis, on_step=lambda: None
        )


def solve_spectrum(spectrum, count, seed=0, max_basis_bytes=10**9):
    """Return a matrix with the eigenvalues `spectrum`, and its computed eigenpairs."""
    size = len(spectrum)
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size))).Q
    matrix = rotation * spectrum @ rotation.T

    def generate_columns(first, column_count, dtype):
        return np.random.default_rng([seed, 1, first]).normal(size=(size, column_count)).astype(dtype)

    operator = GramOperator(size, lambda panel: (matrix @ panel).astype(panel.dtype), generate_columns)
    return matrix, solve_locally(operator, count, TOLERANCE, max_basis_bytes)


def assert_eigenpairs(matrix, result, expected):
    assert result.converged
    np.testing.assert_allclose(result.values, expected, rtol=TOLERANCE)
    vectors = result.vectors[:, : len(expected)].astype(np.float64)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(expected)), atol=1e-4)
    residuals = np.linalg.norm(matrix @ vectors - vectors * result.values, axis=0) / result.values
    assert residuals.max() <= 1.1 * TOLERANCE
    np.testing.assert_allclose(result.residuals, residuals, atol=TOLERANCE / 10)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("size", [60, 333, 900])
@pytest.mark.parametrize("name", SPECTRA)
def test_leading_eigenpairs_equal_the_known_spectrum(name, size, seed):
    spectrum = SPECTRA[name](size)
    assert_eigenpairs(*solve_spectrum(spectrum, 50, seed), spectrum[spectrum > 0][:50])


@pytest.mark.parametrize("size", [1, 2, 31, 33])
def test_a_count_above_the_size_gives_every_eigenpair(size):
    spectrum = SPECTRA["power law"](size)
    assert_eigenpairs(*solve_spectrum(spectrum, 50), spectrum)


def test_restarts_under_a_memory_limit_give_the_same_eigenpairs():
    spectrum = SPECTRA["nearly flat"](900)
    matrix, result = solve_spectrum(spectrum, 20, max_basis_bytes=900 * 4 * 200)
    assert result.step_count * 32 > 200, "the basis never exceeded its capacity of 200 vectors"
    assert_eigenpairs(matrix, result, spectrum[:20])
    with pytest.raises(BasisCapacityError, match="requires a capacity of"):
        solve_spectrum(spectrum, 20, max_basis_bytes=900 * 4 * 40)


@pytest.mark.parametrize("max_basis_size", [350, 2000], ids=["restarts", "no restart"])
@pytest.mark.parametrize("largest", [1, 10, 100])
def test_skipped_reorthogonalization_keeps_the_eigenpairs_exact(monkeypatch, largest, max_basis_size):
    spectrum = np.r_[largest, np.arange(2, 3001) ** -0.4].astype(np.float32)
    starts, orthogonalize_block = [], LocalKrylovBasis.orthogonalize_block

    def record_start(basis, start=0):
        starts.append(start)
        return orthogonalize_block(basis, start)

    monkeypatch.setattr(LocalKrylovBasis, "orthogonalize_block", record_start)
    operator = GramOperator(
        len(spectrum),
        lambda panel: idct(spectrum[:, None] * dct(panel, axis=0), axis=0),
        lambda first, count, dtype: np.random.default_rng(first).normal(size=(3000, count)).astype(dtype),
    )
    result = solve_locally(operator, 100, 0.01, spectrum.nbytes * max_basis_size)
    vectors = result.vectors[:, :100].astype(np.float64)
    residuals = np.linalg.norm(operator.multiply(vectors) - vectors * result.values, axis=0) / result.values
    np.testing.assert_allclose(result.values, spectrum[:100], rtol=1e-3)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(100), atol=1e-4)
    np.testing.assert_allclose(result.residuals, residuals, atol=1e-3)
    if largest == 1 and max_basis_size == 2000:
        assert starts.count(0) < result.step_count


@pytest.mark.parametrize(
    ("largest", "tolerance", "dtype"),
    [(10, 0.01, np.float32), (100, 0.01, np.float32), (500, 0.01, np.float64), (100, 1e-4, np.float64)],
)
def test_true_residuals_meet_the_tolerance_when_one_eigenvalue_dominates(largest, tolerance, dtype):
    spectrum = np.r_[largest, np.arange(2, 3001) ** -0.4].astype(np.float32)
    operator = GramOperator(
        len(spectrum),
        lambda panel: idct(spectrum[:, None] * dct(panel, axis=0, norm="ortho"), axis=0, norm="ortho"),
        lambda first, count, dtype: np.random.default_rng(first).normal(size=(3000, count)).astype(dtype),
    )
    result = solve_locally(operator, 100, tolerance, 10**9)
    vectors = result.vectors[:, :100].astype(np.float64)
    residuals = np.linalg.norm(operator.multiply(vectors) - vectors * result.values, axis=0) / result.values
    assert result.converged
    assert residuals.max() <= tolerance
    assert result.vectors.dtype == dtype


@pytest.mark.parametrize("dtype", [np.dtype(np.float32), np.dtype(np.float64)], ids=str)
@pytest.mark.parametrize(("dimension", "thread_count"), [(50, 1), (50, 3), (4097, 2), (13_001, 3)])
def test_the_basis_stays_orthonormal_and_reconstructs_each_block(dimension, thread_count, dtype):
    random, tolerance = np.random.default_rng(dimension), 300 * np.finfo(dtype).eps
    with ThreadPoolExecutor(thread_count) as pool:
        basis = LocalKrylovBasis(dimension, 40, dtype, pool, thread_count)
        for block_index in range(4):
            block = (random.normal(size=(dimension, 6)) / dimension**0.5).astype(dtype)
            block[:, 5] = block[:, 0]  # rank 5: the dependent column must be dropped
            previous = basis.copy_panel(0)[:, : basis.size]
            basis.set_pending_block(block, 6)
            coefficients, factor = basis.orthogonalize_block(), basis.orthonormalize_block(1.0)
            basis.append_block()
            assert basis.size == 5 * (block_index + 1)
            vectors = basis.copy_panel(0)[:, : basis.size]
            np.testing.assert_allclose(vectors.T @ vectors, np.eye(basis.size), atol=tolerance)
            reconstructed = previous @ coefficients.T + vectors[:, -5:] @ factor.T
            np.testing.assert_allclose(reconstructed, block, atol=tolerance)

        rotation = np.linalg.qr(random.normal(size=(20, 8))).Q.astype(dtype)
        basis.set_pending_block(block, 6)
        basis.compress(rotation)
        basis.append_block()
        vectors = np.c_[vectors @ rotation, block]
        np.testing.assert_allclose(basis.copy_panel(0)[:, :14], vectors, atol=tolerance)
        ritz_vectors = basis.compute_ritz_vectors(rotation[:14], np.zeros((0, 8)), 0.25)
        np.testing.assert_allclose(ritz_vectors[:, :8], vectors @ rotation[:14], atol=tolerance)


@pytest.mark.parametrize("seed", range(12))
def test_a_block_in_the_null_space_is_deflated(seed):
    """The product of such a block is rounding error, most of it along old basis vectors."""
    random = np.random.default_rng(seed)
    rows = random.random((rank := random.integers(100, 140), 186)) < 0.03
    rows = rows[random.integers(rank, size=5 * rank)].astype(float)[:, :rank].T
    rows = rows[random.permutation(np.arange(186) % rank)]
    matrix = rows @ rows.T

    def generate_columns(first, column_count, dtype):
        return np.random.default_rng([seed, first]).normal(size=(186, column_count)).astype(dtype)

    result = solve_locally(
        GramOperator(186, lambda panel: rows @ (rows.T @ panel), generate_columns), 186, TOLERANCE, 10**9
    )
    assert_eigenpairs(matrix, result, np.linalg.eigvalsh(matrix)[::-1][: np.linalg.matrix_rank(rows)])
