"""The int8 estimates of cosines and their error bounds, against float64 cosines."""

import numba
import numpy as np
import pytest

from lsa_pipeline.linalg.simd import SIMD_WIDTH
from lsa_pipeline.linalg.top_k import int8_product
from lsa_pipeline.linalg.top_k.int8_product import BLOCK_ROWS, multiply_block, pack_column

pytestmark = pytest.mark.kernels


@pytest.fixture(scope="module", params=["native", "portable"])
def estimate_cosines(request):
    """Compile the product for this processor, and as it is emitted for one without AVX2."""

    @numba.njit
    def multiply(quantized, rows, columns, estimates):
        for column in range(len(rows)):
            pack_column(quantized, rows[column], columns, column)
        for panel in range(len(rows) // SIMD_WIDTH):
            for row in range(0, len(rows), BLOCK_ROWS):
                multiply_block(quantized, rows, row, columns, panel, estimates)

    def estimate(quantized):
        count = len(quantized.scales)
        estimates = np.empty((count, count), np.float32)
        columns = int8_product.allocate_columns(count, quantized.codes.shape[1])
        multiply(quantized, np.arange(count), columns, estimates)
        return estimates

    with pytest.MonkeyPatch.context() as patch:
        if request.param == "portable":
            patch.setattr(int8_product, "has_avx2", lambda: False)
        yield estimate


@pytest.mark.parametrize("dimensions", [1, 2, 3, 50, 301, 4096])
def test_error_bounds_are_valid_and_tight(estimate_cosines, dimensions):
    random = np.random.default_rng(dimensions)
    samples = [random.standard_normal((15, dimensions)) ** power for power in (1, 3, 9)]
    two_hot = np.eye(1, dimensions) + np.eye(1, dimensions, 1)
    vectors = np.concatenate([*samples, np.ones((1, dimensions)), np.eye(1, dimensions), two_hot])
    vectors = np.concatenate([vectors, -vectors])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    quantized = int8_product.quantize_vectors(vectors.astype(np.float32))
    errors = np.abs(estimate_cosines(quantized) - vectors @ vectors.T)
    bounds = quantized.error_bounds[:, None] + quantized.error_bounds
    assert np.all(errors < bounds)
    assert np.median(bounds) < 0.02 + dimensions**0.5 / 200
