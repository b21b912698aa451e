"""Harmony of a network after spreading activation converges. docs/structure.md defines the update rule."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from lsa_pipeline.errors import InputError

MAX_TERMS = 200
MAX_CYCLES = 200

_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Harmony:
    """The result of spreading activation on one network.

    Attributes:
        harmony: Consistency of the links in the final state, from -1 to 1.
        cycles: Number of cycles run; the limit if the network did not converge.
        settled: Whether the network converged.
    """

    harmony: float
    cycles: int
    settled: bool


@dataclass(frozen=True)
class HarmonyBatch:
    """The fields of `Harmony` as arrays of shape (network_count,)."""

    harmony: np.ndarray
    cycles: np.ndarray
    settled: np.ndarray

    def get_row(self, row: int) -> Harmony:
        """Return the result of the network at index `row`."""
        return Harmony(float(self.harmony[row]), int(self.cycles[row]), bool(self.settled[row]))

    def to_arrow(self) -> pa.Table:
        """Return a table with one row for each network."""
        return pa.table(vars(self))


def harmony(links: ArrayLike, *, most_cycles: int = MAX_CYCLES) -> Harmony:
    """Run spreading activation on one network, and compute its harmony.

    Args:
        links: Symmetric matrix of shape (term_count, term_count), with weights from -1 to 1 and from 2 to
            200 terms. The diagonal is ignored.
        most_cycles: Maximum number of cycles, at least 2.

    Returns:
        The harmony, the number of cycles and whether the network converged.

    Raises:
        InputError: If an argument violates these conditions.
    """
    matrix = _to_float_array(links)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or len(matrix) < 2:
        raise InputError(
            f"Expected links to be a square matrix of 2 terms or more, found shape {matrix.shape}."
        )
    rows, columns = np.triu_indices(len(matrix), 1)
    upper, lower = matrix[rows, columns], matrix[columns, rows]
    for index in np.flatnonzero(~np.isclose(upper, lower, 0, _TOLERANCE, equal_nan=True))[:1]:
        raise InputError(
            f"Expected links to be a symmetric matrix, found both {upper[index]:g} and {lower[index]:g} "
            f"between terms {rows[index] + 1} and {columns[index] + 1}."
        )
    return harmonies([(upper + lower) / 2], most_cycles=most_cycles).get_row(0)


def harmonies(links: ArrayLike, *, most_cycles: int = MAX_CYCLES) -> HarmonyBatch:
    """Run spreading activation on many networks of the same size, and compute their harmonies.

    Args:
        links: Weights from -1 to 1, of shape (network_count, pair_count), with the pairs of 2 to 200 terms
            in the order of `numpy.triu_indices`.
        most_cycles: Maximum number of cycles, at least 2.

    Returns:
        Each network's harmony, its number of cycles and whether it converged.

    Raises:
        InputError: If an argument violates these conditions.
    """
    links = _to_float_array(links)
    term_count = (1 + math.isqrt(1 + 8 * links.shape[1])) // 2 if links.ndim == 2 else 0
    if term_count < 2 or math.comb(term_count, 2) != links.shape[1]:
        raise InputError(f"Expected links of shape (network_count, pair_count), found shape {links.shape}.")
    if term_count > MAX_TERMS:
        raise InputError(f"A network may have {MAX_TERMS} terms, but links has {term_count:,}.")
    if most_cycles < 2:
        raise InputError(f"Expected most_cycles of at least 2, found {most_cycles}.")
    max_magnitudes = np.maximum(links.max(axis=1), -links.min(axis=1))
    for row in np.flatnonzero(~(max_magnitudes <= 1 + _TOLERANCE))[:1]:
        pair_index = np.abs(links[row]).argmax()
        first, second = (indices[pair_index] + 1 for indices in np.triu_indices(term_count, 1))
        raise InputError(
            f"Expected links from -1 to 1, found {links[row, pair_index]:g} "
            f"between terms {first} and {second}" + (f" of network {row + 1}." if len(links) > 1 else ".")
        )
    # Numba is slow to import.
    from lsa_pipeline.apps.structure.activation_kernel import run_spreading_activation

    divisors = np.where(max_magnitudes, max_magnitudes, 1)
    return HarmonyBatch(*run_spreading_activation(links, divisors, term_count, most_cycles))


def _to_float_array(links: ArrayLike) -> np.ndarray:
    try:
        return np.require(links, np.float64, ["C", "W", "E"])
    except TypeError, ValueError:
        raise InputError("Expected links to be rows of numbers, all of the same length.") from None
