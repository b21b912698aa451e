"""Block Lanczos with the basis in slices, on matrices whose spectra are known by construction."""

from contextlib import closing

import numpy as np
import pytest
from scipy.fft import dct, idct

from lsa_pipeline.cache.temporary_files import TemporaryFiles
from lsa_pipeline.filesystem import open_directory
from lsa_pipeline.linalg.lanczos import GramOperator, compute_leading_eigenpairs
from lsa_pipeline.pipeline import distributed_basis
from lsa_pipeline.pipeline.distributed_matrix import PanelParts
from lsa_pipeline.pipeline.executors.thread_pool import ThreadExecutor

DIMENSION, COUNT, TOLERANCE = 601, 50, 1e-3


@pytest.mark.parametrize(
    ("spectrum", "capacity"),
    [
        pytest.param(1 / np.arange(1, DIMENSION + 1), 2000, id="power law"),
        pytest.param(np.linspace(2, 1, DIMENSION), 220, id="restarts"),
        pytest.param(np.r_[np.full(45, 2.0), np.linspace(1, 0.1, DIMENSION - 45)], 2000, id="multiplicity"),
        pytest.param(0.7 ** np.arange(DIMENSION), 2000, id="beyond single precision"),
        pytest.param(np.r_[np.arange(7.0, 0, -1), np.zeros(DIMENSION - 7)], 2000, id="rank 7"),
    ],
)
def test_leading_eigenpairs_equal_the_known_spectrum(tmp_path, monkeypatch, spectrum, capacity):
    monkeypatch.setattr(distributed_basis, "MAX_SLICE_LENGTH", 110)

    def multiply(panel):
        return idct(spectrum[:, None] * dct(panel, axis=0), axis=0).astype(panel.dtype)

    def generate_block(start, count, dtype):
        block = np.random.default_rng(start).normal(size=(DIMENSION, count)).astype(dtype)
        return PanelParts([block], np.concatenate)

    with closing(ThreadExecutor(2)) as executor, TemporaryFiles(open_directory(tmp_path)) as files:
        operator = GramOperator(
            DIMENSION,
            lambda panel: PanelParts([multiply(panel.gather_panel(executor))], np.concatenate),
            generate_block,
        )
        result = compute_leading_eigenpairs(
            operator,
            COUNT,
            tolerance=TOLERANCE,
            create_basis=lambda _, dtype: distributed_basis.DistributedKrylovBasis(
                DIMENSION, capacity, dtype, executor, files
            ),
            on_step=lambda: None,
        )
        expected = spectrum[spectrum > 0][:COUNT]
        vectors = result.vectors.gather_panel(executor)[:, : len(expected)].astype(np.float64)
    assert result.converged
    assert capacity == 2000 or result.step_count * 32 > capacity
    np.testing.assert_allclose(result.values, expected, rtol=TOLERANCE)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(expected)), atol=1e-4)
    residuals = np.linalg.norm(multiply(vectors) - vectors * result.values, axis=0) / result.values
    assert residuals.max() <= 1.1 * TOLERANCE
    assert list(tmp_path.iterdir()) == []
