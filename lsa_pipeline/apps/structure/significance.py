"""Permutation test of whether a respondent's harmony exceeds that of their own ratings in random order."""

import numpy as np
import xxhash

from lsa_pipeline.apps.structure.spreading_activation import MAX_CYCLES, harmonies
from lsa_pipeline.errors import InputError

DEFAULT_PERMUTATION_COUNT = 199

_LINKS_PER_BATCH = 4_000_000


def run_permutation_test(
    links: np.ndarray,
    permutation_count: int = DEFAULT_PERMUTATION_COUNT,
    seed: int = 0,
    max_cycles: int = MAX_CYCLES,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the p-value of each network's harmony, and the mean harmony of its permutations.

    `links` has shape (network_count, pair_count). Both results have shape (network_count,).
    """
    if permutation_count < 1:
        raise InputError(f"Expected permutation_count of at least 1, found {permutation_count}.")
    observed = harmonies(links, most_cycles=max_cycles).harmony
    batch_size = max(1, _LINKS_PER_BATCH // (permutation_count * links.shape[1]))
    p_values, null_means = np.empty((2, len(links)))
    for start in range(0, len(links), batch_size):
        batch = slice(start, start + batch_size)
        permuted = np.concatenate(
            [_sample_permutations(row, permutation_count, seed) for row in links[batch]]
        )
        null_harmonies = harmonies(permuted, most_cycles=max_cycles).harmony.reshape(-1, permutation_count)
        # Counting the observation as a permutation, and ties as exceedances, bounds the type I error rate.
        p_values[batch] = (1 + (null_harmonies >= observed[batch, None]).sum(axis=1)) / (
            1 + permutation_count
        )
        null_means[batch] = null_harmonies.mean(axis=1)
    return p_values, null_means


def _sample_permutations(links: np.ndarray, permutation_count: int, seed: int) -> np.ndarray:
    """Permute `links`, seeding by their sorted values so that term order and other rows have no effect."""
    sorted_links = np.sort(links)
    rng = np.random.default_rng([seed, xxhash.xxh64_intdigest(np.rint(sorted_links * 1e6).astype("<i4"))])
    return rng.permuted(np.tile(sorted_links, (permutation_count, 1)), axis=1)
