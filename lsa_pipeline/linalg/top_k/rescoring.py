"""Exact rescoring of a candidate pair. Tables and queries share it, so that their scores are equal."""

import numpy as np

from lsa_pipeline.utils.jit import compile_inline


@compile_inline(fastmath={"reassoc", "contract"})
def compute_exact_dot(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> float:
    """Compute `left[left_row] @ right[right_row]` in float64, for float32 matrices of equal width."""
    total = 0.0
    for dimension in range(left.shape[1]):
        total += np.float64(left[left_row, dimension]) * np.float64(right[right_row, dimension])
    return total


@compile_inline()
def clip_cosine(dot_product: float) -> np.float32:
    """Clip the dot product of two unit vectors to [-1, 1], and round it to float32."""
    return np.float32(min(1.0, max(-1.0, dot_product)))
