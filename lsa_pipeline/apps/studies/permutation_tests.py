"""Permutation tests of whether pairs within groups are more similar than pairs between groups.

Pairs share objects, so they are not independent, and a t-test would overstate their significance.
These tests permute the objects and keep the structure of the pairs fixed.
"""

from dataclasses import dataclass

import numpy as np

from lsa_pipeline.errors import InputError
from lsa_pipeline.reporting.plots import Figure, plot_lines

MAX_PAIRS = 100_000

_PERMUTATION_COUNT = 999
_OVERSAMPLING_FACTOR = 20  # duplicate and disallowed pairs are dropped after sampling
_TOLERANCE = 1e-6
_BIN_EDGES = np.linspace(-0.2, 1, 25)


@dataclass(frozen=True)
class Contrast:
    """The similarity of pairs within groups, compared with that of pairs between groups.

    Attributes:
        within_pairs: The number of within-group pairs.
        between_pairs: The number of between-group pairs.
        within: The mean cosine of the within-group pairs.
        between: The mean cosine of the between-group pairs.
        superiority: The probability that a within-group pair is more similar than a between-group pair.
        p: The one-sided permutation p-value of `within - between`.
        within_shares: The normalized histogram of within-group cosines, in bins of 0.05 from -0.2.
        between_shares: The same for between-group cosines.
    """

    within_pairs: int
    between_pairs: int
    within: float
    between: float
    superiority: float
    p: float
    within_shares: list[float]
    between_shares: list[float]

    def plot_histograms(self, group_name: str, title: str) -> Figure:
        """Plot both histograms. `group_name`, such as "occupation", appears in the legend."""
        lines = {f"same {group_name}": self.within_shares, f"different {group_name}": self.between_shares}
        bin_centers = ((_BIN_EDGES[1:] + _BIN_EDGES[:-1]) / 2).tolist()
        return plot_lines(bin_centers, lines, {}, x_label="cosine", y_label="share of pairs", title=title)


def create_rng(seed: int) -> np.random.Generator:
    """Return a random number generator. Raises InputError if `seed` is negative."""
    if seed < 0:
        raise InputError(f"Expected a seed of 0 or more, found {seed}.")
    return np.random.default_rng(seed)


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Adjust `p_values` for multiple comparisons by the Holm-Bonferroni method."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1)


def run_one_vs_rest_test(
    vectors: np.ndarray, group_size: int, permutation_count: int, rng: np.random.Generator
) -> float:
    """Return the p-value of the first `group_size` rows being more similar to each other than to the rest."""
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, 0)
    # Row 0 is the observed membership, and the other rows are its permutations.
    membership = np.tile(np.arange(len(vectors)) < group_size, (1 + permutation_count, 1)).astype(np.float32)
    rng.permuted(membership[1:], axis=1, out=membership[1:])
    sums = membership @ cosines
    within_sums = (sums * membership).sum(axis=1, dtype=np.float64)
    between_sums = sums.sum(axis=1, dtype=np.float64) - within_sums
    within_count, between_count = group_size * (group_size - 1), group_size * (len(vectors) - group_size)
    differences = within_sums / within_count - between_sums / between_count
    return _compute_p_value(differences[0], differences[1:])


def compare_groups(
    vectors: np.ndarray,
    groups: np.ndarray,
    pair_count: int,
    rng: np.random.Generator,
    group_name: str,
    is_allowed: np.ndarray | None = None,
) -> Contrast:
    """Compare up to `pair_count` distinct pairs of rows, half within `groups` and half between them.

    `groups` has one label for each row of `vectors`. `group_name` appears in error messages. `is_allowed`
    is a square mask of the pairs that may be sampled.
    """
    if not 2 <= pair_count <= MAX_PAIRS:
        raise InputError(f"Expected `pairs` from 2 to {MAX_PAIRS:,}, found {pair_count:,}.")
    within_pairs, between_pairs = _sample_pairs(groups, pair_count, rng, is_allowed)
    if not len(within_pairs) or not len(between_pairs):
        relation = "a different" if len(within_pairs) else "the same"
        raise InputError(f"Found no pair to compare that has {relation} {group_name}.")
    left_rows, right_rows = np.concatenate([within_pairs, between_pairs]).T
    # Preallocated, because allocating these buffers for each permutation costs more than the arithmetic.
    left_vectors, right_vectors = np.empty((2, len(left_rows), vectors.shape[1]), vectors.dtype)

    def compute_cosines(permutation: np.ndarray) -> list[np.ndarray]:
        vectors.take(permutation[left_rows], 0, left_vectors, "clip")
        vectors.take(permutation[right_rows], 0, right_vectors, "clip")
        return np.split(np.vecdot(left_vectors, right_vectors), [len(within_pairs)])

    within, between = compute_cosines(np.arange(len(groups)))
    null_cosines = (compute_cosines(rng.permutation(len(groups))) for _ in range(_PERMUTATION_COUNT))
    null_differences = np.array([first.mean() - second.mean() for first, second in null_cosines])
    sorted_between = np.sort(between)
    midranks = (
        sorted_between.searchsorted(within, "left") + sorted_between.searchsorted(within, "right")
    ) / 2
    return Contrast(
        within_pairs=len(within),
        between_pairs=len(between),
        within=float(within.mean()),
        between=float(between.mean()),
        superiority=float(midranks.mean() / len(between)),
        p=_compute_p_value(within.mean() - between.mean(), null_differences),
        within_shares=_compute_histogram(within),
        between_shares=_compute_histogram(between),
    )


def _sample_pairs(
    groups: np.ndarray, pair_count: int, rng: np.random.Generator, is_allowed: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return within-group and between-group row pairs, each of shape (at most pair_count // 2, 2)."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rows_by_group, group_starts = np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes
    rows = rng.integers(len(codes), size=_OVERSAMPLING_FACTOR * pair_count)
    same_group_rows = rows_by_group[group_starts[codes[rows]] + rng.integers(sizes[codes[rows]])]
    random_rows = rng.integers(len(codes), size=len(rows))

    def select_pairs(partner_rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
        mask = mask if is_allowed is None else mask & is_allowed[rows, partner_rows]
        pairs = np.sort(np.column_stack([rows, partner_rows])[mask], axis=1)
        return pairs[np.sort(np.unique(pairs @ [len(codes), 1], return_index=True)[1])[: pair_count // 2]]

    return (
        select_pairs(same_group_rows, same_group_rows != rows),
        select_pairs(random_rows, codes[random_rows] != codes[rows]),
    )


def _compute_p_value(observed: float, null_values: np.ndarray) -> float:
    return float((1 + np.count_nonzero(null_values >= observed - _TOLERANCE)) / (1 + len(null_values)))


def _compute_histogram(cosines: np.ndarray) -> list[float]:
    counts, _ = np.histogram(cosines.astype(float).clip(_BIN_EDGES[0], _BIN_EDGES[-1]), _BIN_EDGES)
    return (counts / len(cosines)).tolist()
