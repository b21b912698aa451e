"""The compiled sparse products against SciPy's."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from lsa_pipeline.linalg import sparse_matmul
from lsa_pipeline.linalg.simd import CACHE_LINE_BYTES, SIMD_WIDTH

pytestmark = pytest.mark.kernels

# `multiply_dense` overlaps its last two vectors at a width above SIMD_WIDTH that is not a multiple of it.
WIDTHS = [
    1,
    SIMD_WIDTH - 1,
    SIMD_WIDTH,
    SIMD_WIDTH + 1,
    2 * SIMD_WIDTH - 1,
    2 * SIMD_WIDTH,
    3 * SIMD_WIDTH + 7,
]


def generate_matrices(random, dtype):
    """Yield random matrices, including some without entries, with empty rows, and with one row or column."""
    for shape in (1, 1), (1, 40), (40, 1), *random.integers(2, 120, (8, 2)):
        for density in 0, 0.03, 0.5, 1:
            yield csr_array((random.normal(size=shape) * (random.random(shape) < density)).astype(dtype))


def assert_close(actual, expected, dtype):
    assert actual.dtype == dtype
    tolerance = 50 * np.finfo(dtype).eps * max(1, np.abs(expected).max())
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", WIDTHS)
def test_products_match_scipy(width, dtype):
    random = np.random.default_rng(width)
    for matrix in generate_matrices(random, dtype):
        exact = matrix.astype(np.float64)
        left, right = (random.normal(size=(size, width)).astype(dtype) for size in matrix.shape)
        for layout in right, np.asfortranarray(right), np.repeat(right, 2, axis=1)[:, ::2]:
            assert_close(sparse_matmul.multiply_dense(matrix, layout), exact @ right, dtype)
        for panel, expected in [
            (sparse_matmul.multiply_transposed(matrix, left), exact.T @ left),
            (sparse_matmul.multiply_gram(matrix, right), exact.T @ (exact @ right)),
        ]:
            assert_close(panel[:, :width], expected, dtype)
            assert not panel[:, width:].any()


@pytest.mark.parametrize("width", WIDTHS)
def test_a_panel_is_padded_aligned_and_not_copied_again(width):
    panel = sparse_matmul.as_panel(np.ones((3, width), np.float32))
    assert (panel.shape[1] % SIMD_WIDTH, panel.ctypes.data % CACHE_LINE_BYTES, panel.sum()) == (
        0,
        0,
        3 * width,
    )
    assert sparse_matmul.as_panel(panel) is panel


@pytest.mark.parametrize(
    "multiply", [sparse_matmul.multiply_dense, sparse_matmul.multiply_transposed, sparse_matmul.multiply_gram]
)
def test_mismatched_shapes_are_rejected(multiply):
    with pytest.raises(ValueError, match="5 rows"):
        multiply(csr_array(np.ones((3, 4))), np.ones((5, SIMD_WIDTH)))
