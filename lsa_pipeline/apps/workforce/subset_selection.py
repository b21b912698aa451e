"""Selecting the subset of vectors whose sum has the highest cosine with a target.

The method is greedy backward elimination, followed by swap-based local search with random restarts.
"""

import numpy as np

_MAX_SWAP_CANDIDATES = 128  # rows to remove, and rows to restore, whose swaps one iteration evaluates
_MAX_ITERATIONS = 2000  # of elimination or of local search, from one initial subset
# Small groups have poor local optima, and restarts are cheap for them.
_MAX_RESTARTS, _RESTART_ROW_BUDGET = 40, 2000


def select_subset(
    vectors: np.ndarray, target: np.ndarray, removal_count: int, is_removable: np.ndarray
) -> np.ndarray:
    """Return a mask of the rows to retain after removing `removal_count` of the removable rows.

    `target` and the rows of `vectors` must have unit norm.
    """
    search, rng = _SubsetSearch(vectors, target, is_removable), np.random.default_rng(0)
    initial_masks = [search.remove_greedily(removal_count)]
    for _ in range(min(_MAX_RESTARTS, _RESTART_ROW_BUDGET // len(vectors))):
        removed_rows = rng.choice(np.flatnonzero(is_removable), removal_count, replace=False)
        initial_masks.append(np.isin(np.arange(len(vectors)), removed_rows, invert=True))
    local_optima = map(search.run_local_search, initial_masks)
    return max(local_optima, key=lambda is_retained: compute_sum_cosine(vectors[is_retained], target))


def compute_sum_cosine(vectors: np.ndarray, target: np.ndarray) -> float:
    """Return the cosine of the sum of `vectors` with the unit vector `target`."""
    total = vectors.sum(axis=0, dtype=np.float64)
    return float(np.clip(_compute_cosines(total @ target, total @ total), -1, 1))


class _SubsetSearch:
    def __init__(self, vectors: np.ndarray, target: np.ndarray, is_removable: np.ndarray) -> None:
        self._vectors, self._target, self._is_removable = vectors.astype(np.float64), target, is_removable
        self._projections, self._squared_norms = self._vectors @ target, np.square(self._vectors).sum(axis=1)

    def remove_greedily(self, removal_count: int) -> np.ndarray:
        """Repeatedly remove the rows whose removal gives the highest cosine. Return the retained mask."""
        is_retained, total = np.ones(len(self._vectors), bool), self._vectors.sum(axis=0)
        batch_size = -(-removal_count // _MAX_ITERATIONS)
        for removed_count in range(0, removal_count, batch_size):
            cosines = _compute_cosines(*self._evaluate_toggles(total, is_retained))
            row_count = min(batch_size, removal_count - removed_count)
            rows = _select_largest(cosines, is_retained & self._is_removable, row_count)
            is_retained[rows] = False
            total -= self._vectors[rows].sum(axis=0)
        return is_retained

    def run_local_search(self, is_retained: np.ndarray) -> np.ndarray:
        """Apply the best swap to `is_retained`, in place, until no swap improves the cosine."""
        total = is_retained @ self._vectors
        for _ in range(_MAX_ITERATIONS):
            projections, squared_norms = self._evaluate_toggles(total, is_retained)
            cosines = _compute_cosines(projections, squared_norms)
            removals = _select_largest(cosines, is_retained & self._is_removable, _MAX_SWAP_CANDIDATES)
            additions = _select_largest(cosines, ~is_retained, _MAX_SWAP_CANDIDATES)
            current_projection, current_squared_norm = total @ self._target, total @ total
            swap_cosines = _compute_cosines(
                projections[removals, None] + projections[additions] - current_projection,
                squared_norms[removals, None]
                + squared_norms[additions]
                - current_squared_norm
                - 2 * self._vectors[removals] @ self._vectors[additions].T,
            )
            if (
                swap_cosines.max(initial=-1)
                <= _compute_cosines(current_projection, current_squared_norm) + 1e-9
            ):
                break
            removal, addition = np.unravel_index(swap_cosines.argmax(), swap_cosines.shape)
            is_retained[removals[removal]], is_retained[additions[addition]] = False, True
            total += self._vectors[additions[addition]] - self._vectors[removals[removal]]
        return is_retained

    def _evaluate_toggles(self, total: np.ndarray, is_retained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum's projection on the target and its squared norm, after toggling each row alone."""
        signs = np.where(is_retained, -1.0, 1.0)
        squared_norms = total @ total + 2 * signs * (self._vectors @ total) + self._squared_norms
        return total @ self._target + signs * self._projections, squared_norms


def _compute_cosines(projections: np.ndarray, squared_norms: np.ndarray) -> np.ndarray:
    return projections / np.sqrt(np.maximum(squared_norms, 1e-12))


def _select_largest(values: np.ndarray, mask: np.ndarray, count: int) -> np.ndarray:
    """Return the rows of the `count` largest values within `mask`, unordered."""
    (rows,) = mask.nonzero()
    return rows if len(rows) <= count else rows[np.argpartition(-values[rows], count - 1)[:count]]
