"""The k-th largest value of an array: exact, or bounded from below."""

import numpy as np

_GROUP_SIZE = 32


def find_kth_largest(values: np.ndarray, k: int) -> float:
    """Return the `k`-th largest of `values`, or `-inf` if there are fewer than `k`."""
    return float(np.partition(values, -k)[-k]) if k <= len(values) else -np.inf


def find_kth_largest_lower_bound(values: np.ndarray, k: int) -> float:
    """Return a tight lower bound on `find_kth_largest(values, k)`, several times faster.

    The maxima of disjoint groups are a subset of `values`, so their `k`-th largest is no greater.
    """
    if len(values) > 8 * _GROUP_SIZE * k:
        values = values[: len(values) // _GROUP_SIZE * _GROUP_SIZE].reshape(_GROUP_SIZE, -1).max(axis=0)
    return find_kth_largest(values, k)
