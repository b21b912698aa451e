"""Time `harmonies` against a NumPy loop, and measure harmony on noisy, random and shuffled ratings."""

import time

import numpy as np
from scipy.spatial.distance import squareform

from lsa_pipeline.apps.structure import harmonies
from lsa_pipeline.apps.structure.activation_kernel import ACTIVATION_SCALE, CONVERGENCE_TOLERANCE, LINK_SCALE
from lsa_pipeline.apps.structure.significance import run_permutation_test
from lsa_pipeline.apps.structure.spreading_activation import MAX_CYCLES
from tests.support.simulated_learners import simulate_links

TERM_COUNT = 12


def compute_reference_harmony(links):
    """Return (harmony, cycles) for one respondent's matrix, by the documented rule and in-place NumPy."""
    weights = np.rint(links / np.abs(links).max() * LINK_SCALE)
    magnitudes = np.abs(weights)
    strength = np.maximum(magnitudes.sum(axis=0), 1)
    state = np.rint(weights * ACTIVATION_SCALE / LINK_SCALE)
    state.flat[:: len(state) + 1] = ACTIVATION_SCALE
    cycles, change = 1, np.inf
    while change > CONVERGENCE_TOLERANCE and cycles < MAX_CYCLES:
        next_state = state.dot(weights)
        next_state /= strength
        np.rint(next_state, out=next_state)
        next_state += state
        np.minimum(
            np.maximum(next_state, -ACTIVATION_SCALE, out=next_state), ACTIVATION_SCALE, out=next_state
        )
        state -= next_state
        cycles, change, state = cycles + 1, np.abs(state, out=state).max(), next_state
    activation_magnitudes = np.abs(state)
    net, total = (
        np.vdot(state.dot(weights), state),
        np.vdot(activation_magnitudes.dot(magnitudes), activation_magnitudes),
    )
    return (3 * net - total) / (3 * total - net), cycles


def compare_speed(name, links):
    matrices, best_seconds = list(map(squareform, links)), {}
    runs = {"loop": lambda: list(map(compute_reference_harmony, matrices)), "batch": lambda: harmonies(links)}
    results = {}
    for _ in range(5):
        for method, run in runs.items():
            start_time = time.perf_counter()
            results[method] = run()
            best_seconds[method] = min(best_seconds.get(method, np.inf), time.perf_counter() - start_time)
    batch, loop_seconds, batch_seconds = results["batch"], best_seconds["loop"], best_seconds["batch"]
    np.testing.assert_allclose(results["loop"], np.column_stack([batch.harmony, batch.cycles]), atol=1e-12)
    print(
        f"{len(links):,} respondents, {name}: loop {loop_seconds:.3f} s, batch {batch_seconds:.4f} s, "
        f"{loop_seconds / batch_seconds:.0f} times as fast, with the same scores"
    )


def measure_score_distribution(rng):
    for noise in 0, 0.4, 0.6, 0.8, 1, 1.5, 3:
        scores = harmonies(simulate_links(2000, TERM_COUNT, noise))
        print(f"noise {noise}: harmony {scores.harmony.mean():.2f}, cycles {scores.cycles.mean():.1f}")
    for term_count in 4, 6, 8, 12, 20, 30:
        scores = harmonies(rng.integers(-3, 4, (2000, term_count * (term_count - 1) // 2)) / 3)
        print(
            f"{term_count} terms at random: harmony {scores.harmony.mean():.2f}, "
            f"{scores.settled.mean():.2%} converge"
        )
    p_values, _ = run_permutation_test(rng.permuted(simulate_links(4000, TERM_COUNT, 0.8), axis=1))
    for rate in 0.05, 0.01:
        print(f"{len(p_values):,} shuffled respondents: {(p_values <= rate).mean():.2%} pass at {rate:.0%}")


def add_arguments(parser):
    parser.add_argument("--respondents", type=int, default=10_000)


def run_benchmark(options):
    count, rng = options.respondents, np.random.default_rng(0)
    compare_speed("noise from 0 to 1.5", simulate_links(count, TERM_COUNT, rng.uniform(0, 1.5, count)))
    compare_speed("noise 0.4", simulate_links(count, TERM_COUNT, 0.4))
    measure_score_distribution(rng)
