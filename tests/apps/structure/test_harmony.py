"""Spreading activation and its permutation test, on known answers and simulated cohorts."""

import math

import numpy as np
import pytest
from scipy.spatial.distance import squareform
from scipy.stats import binom

from lsa_pipeline import LsaError, harmony
from lsa_pipeline.apps.structure import harmonies
from lsa_pipeline.apps.structure.significance import run_permutation_test
from tests.support.simulated_learners import simulate_links

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    ("links", "expected"),
    [((1, 1, 1), 1), ((-1, -1, 1), 1), ((-1, -1, -1), 0), ((1, 1, -1), 0), ((0, 0, 0), 0)],
)
def test_triads_have_the_known_harmony(links, expected):
    for shift in range(3):
        for diagonal in 0, 1:
            result = harmony(squareform(np.roll(links, shift)) + diagonal * np.eye(3))
            assert (result.harmony, result.cycles, result.settled) == (expected, 2, True)


def test_harmony_matches_a_manual_calculation():
    # The runs from a, b and c start at (1, 1, -.5), (1, 1, 1) and (-.5, 1, 1). In the first, c gains
    # (-.5 + 1) / 1.5 a cycle: -.17, .16, .49, .82, 1, 1. All end at 1: 2 is satisfied, 0.5 violated.
    result = harmony([[0, 1, -0.5], [1, 0, 1], [-0.5, 1, 0]])
    assert (result.harmony, result.cycles) == (pytest.approx((2 - 1) / (2 + 1)), 7)


@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (6, 6), (1, 11), (5, 8), (12, 0), (30, 30)])
def test_two_consistent_clusters_have_harmony_one(sizes):
    rng = np.random.default_rng(0)
    clusters = rng.permutation(np.repeat([1, -1], sizes))
    signs = squareform(np.outer(clusters, clusters), checks=False)
    uneven = signs * rng.uniform(0.01, 1, (20, len(signs)))
    sparse = uneven * (rng.random(uneven.shape) < 0.15)
    result = harmonies([signs, *uneven, *sparse[sparse.any(axis=1)]])
    assert (result.harmony == 1).all()
    assert result.settled.all()


@pytest.mark.parametrize("term_count", [4, 7, 12])
def test_results_are_independent_of_term_order_and_batch(term_count):
    rng = np.random.default_rng(term_count)
    shape = 700, math.comb(term_count, 2)
    # Coarse ratings produce exact ties, which rounding error would break by term order.
    links = np.concatenate(
        [rng.choice([-1, 1], shape), rng.integers(-3, 4, shape) / 3, rng.uniform(-1, 1, shape)]
    )
    order = rng.permutation(term_count)
    permuted = links[:, squareform(squareform(np.arange(shape[1]))[np.ix_(order, order)])]
    result, permuted_result = harmonies(links), harmonies(permuted[::-1])
    assert np.array_equal(result.harmony, permuted_result.harmony[::-1])
    assert np.array_equal(result.cycles, permuted_result.cycles[::-1])
    assert (np.abs(result.harmony) <= 1).all()
    for row in range(0, len(links), 299):
        assert harmony(squareform(links[row])) == result.get_row(row)
    assert np.array_equal(run_permutation_test(links[::100], 19), run_permutation_test(permuted[::100], 19))


def test_noise_decreases_harmony_and_increases_cycles():
    batches = [harmonies(simulate_links(300, 12, noise)) for noise in (0, 0.4, 0.6, 0.8, 1, 1.5, 3)]
    assert (np.diff([batch.harmony.mean() for batch in batches]) < 0).all()
    assert (np.diff([batch.cycles.mean() for batch in batches]) > 0).all()


def test_null_harmony_decreases_with_term_count():
    means = [
        run_permutation_test(simulate_links(30, term_count, 3), 19)[1].mean()
        for term_count in (4, 6, 8, 12, 20)
    ]
    assert (np.diff(means) < 0).all()


def test_permutation_test_has_the_nominal_false_positive_rate():
    learners = simulate_links(1500, 8, 0.6)
    significant_count = (
        run_permutation_test(np.random.default_rng(1).permuted(learners, axis=1), 39)[0] <= 0.05
    ).sum()
    assert binom.ppf(0.005, 1500, 0.05) <= significant_count <= binom.ppf(0.995, 1500, 0.05)
    assert (run_permutation_test(learners[:100], 39)[0] <= 0.05).mean() > 0.95
    assert run_permutation_test(np.ones((1, 28)))[0] == 1


def test_non_convergence_is_reported():
    links = [[0, 1, -0.5], [1, 0, 1], [-0.5, 1, 0]]
    assert (harmony(links, most_cycles=6).settled, harmony(links, most_cycles=6).cycles) == (False, 6)
    assert harmony(links, most_cycles=7).settled


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ([[0, 1], [-1, 0]], "symmetric matrix, found both 1 and -1 between terms 1 and 2"),
        (squareform([0, 0, 2]), "found 2 between terms 2 and 3"),
        (squareform([0, np.nan, 1]), "found nan between terms 1 and 3"),
        ([1, 1, 1], "square matrix"),
        ([[0, 1], [1]], "rows of numbers"),
        (np.zeros((201, 201)), "may have 200 terms"),
    ],
)
def test_harmony_rejects_invalid_links(links, message):
    with pytest.raises(LsaError, match=message):
        harmony(links)
