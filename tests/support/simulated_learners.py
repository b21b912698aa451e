"""Simulated respondents of the cognitive structure test."""

import numpy as np


def simulate_links(
    respondent_count: int, term_count: int, noise: float | np.ndarray, seed: int = 0
) -> np.ndarray:
    """Return links of shape (respondent_count, pair_count) for two opposed clusters of terms.

    Gaussian noise with standard deviation `noise` is added, and the result is rounded to a 7-point scale.
    """
    clusters = np.where(np.arange(term_count) < term_count / 2, 1, -1)
    true_links = np.outer(clusters, clusters)[np.triu_indices(term_count, 1)]
    errors = np.reshape(noise, (-1, 1)) * np.random.default_rng(seed).normal(
        size=(respondent_count, len(true_links))
    )
    return np.rint(3 * (true_links + errors).clip(-1, 1)) / 3
