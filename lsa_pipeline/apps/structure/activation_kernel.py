"""Numba kernels that run spreading activation on many networks at once, one in each SIMD lane.

Weights and activations are fixed-point integers stored as floats, so every sum is exact. Otherwise rounding
error, which depends on the order of the terms, would decide which fixed point a balanced network reaches.

A network has one *run* for each term, which starts with that term fully active. The shapes are:

    weights             (padded_term_count, padded_term_count, lane_count)
    activations         (padded_term_count runs, padded_term_count, lane_count)
    weight_norms        (term_count, lane_count): the L1 norm of each term's weights
    net_inputs          (term_count, lane_count)
    max_changes         (lane_count,)
"""

import numpy as np

from lsa_pipeline.utils.concurrency import get_thread_count, map_in_threads
from lsa_pipeline.utils.jit import compile_kernel

LINK_SCALE = 2520  # the fixed-point value of a link of 1; divisible by 1 to 10, so common scales are exact
ACTIVATION_SCALE = 100  # the fixed-point value of an activation of 1
CONVERGENCE_TOLERANCE = 10  # the largest fixed-point change in activation at convergence

_MAX_LANE_COUNT = 96
_MIN_NETWORKS_PER_THREAD = 2000
_UNROLL_FACTOR = 6  # links summed in one pass over the lanes; terms are zero-padded to a multiple of it


def run_spreading_activation(
    links: np.ndarray, max_magnitudes: np.ndarray, term_count: int, max_cycles: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each network's harmony, its cycle count and whether it converged.

    `links` has shape (network_count, pair_count). Each row is divided by its item of `max_magnitudes`.
    """
    exact_dtype = np.float32 if term_count * LINK_SCALE * ACTIVATION_SCALE < 2**24 else np.float64
    harmonies, cycle_counts, converged = (
        np.zeros(len(links), dtype) for dtype in (np.float64, np.int64, np.bool_)
    )
    padded_count = term_count + -term_count % _UNROLL_FACTOR
    chunk_size = max(_MIN_NETWORKS_PER_THREAD, -(-len(links) // get_thread_count()))

    def run_chunk(start: int) -> None:
        chunk = slice(start, start + chunk_size)
        lane_count = min(_MAX_LANE_COUNT, len(links[chunk]))
        weights, activations = np.zeros((2, padded_count, padded_count, lane_count), exact_dtype)
        outputs = harmonies[chunk], cycle_counts[chunk], converged[chunk]
        _run_networks(
            links[chunk], max_magnitudes[chunk], max_cycles, term_count, weights, activations, *outputs
        )

    map_in_threads(run_chunk, range(0, len(links), chunk_size))
    return harmonies, cycle_counts, converged


@compile_kernel(error_model="numpy")
def _run_networks(
    links: np.ndarray,
    max_magnitudes: np.ndarray,
    max_cycles: int,
    term_count: int,
    weights: np.ndarray,
    activations: np.ndarray,
    harmonies: np.ndarray,
    cycle_counts: np.ndarray,
    converged: np.ndarray,
) -> None:
    """Fill `harmonies`, `cycle_counts` and `converged`. A lane loads the next network when its own stops."""
    lane_count, dtype = activations.shape[2], activations.dtype
    scratch = np.zeros((term_count, term_count + -term_count % 16), np.int16)
    weight_norms, max_changes = np.ones((term_count, lane_count), dtype), np.zeros(lane_count, dtype)
    net_inputs = np.zeros((term_count, lane_count), dtype)
    lane_rows, next_row, finished_count = np.full(lane_count, -1), 0, 0
    while finished_count < len(links):
        for lane in range(lane_count):
            max_changes[lane] = 0
            if lane_rows[lane] < 0 and next_row < len(links):
                _load_network(
                    links[next_row], max_magnitudes[next_row], lane, weights, activations, weight_norms
                )
                lane_rows[lane], cycle_counts[next_row] = next_row, 1
                next_row += 1
        for run in range(term_count):
            _update_activations(weights, weight_norms, activations[run], net_inputs, max_changes)
        for lane in range(lane_count):
            row = lane_rows[lane]
            if row >= 0:
                cycle_counts[row] += 1
                converged[row] = max_changes[lane] <= CONVERGENCE_TOLERANCE
                if converged[row] or cycle_counts[row] == max_cycles:
                    harmonies[row] = _compute_harmony(lane, weights, activations, scratch)
                    lane_rows[lane] = -1
                    finished_count += 1


# Fused multiply-add cannot change the result, since products and sums are exact.
@compile_kernel(error_model="numpy", fastmath={"contract", "nnan", "nsz"})
def _update_activations(
    weights: np.ndarray,
    weight_norms: np.ndarray,
    run_activations: np.ndarray,
    net_inputs: np.ndarray,
    max_changes: np.ndarray,
) -> None:
    """Run one synchronous cycle: add to each activation the weighted mean of the others, then clip it."""
    (term_count, lane_count), limit = net_inputs.shape, np.float32(ACTIVATION_SCALE)
    for i in range(term_count):
        for j in range(0, len(run_activations), _UNROLL_FACTOR):
            for lane in range(lane_count):
                total = net_inputs[i, lane]
                for offset in range(_UNROLL_FACTOR):
                    total += weights[i, j + offset, lane] * run_activations[j + offset, lane]
                net_inputs[i, lane] = total
    for i in range(term_count):
        for lane in range(lane_count):
            previous = run_activations[i, lane]
            updated = min(max(previous + np.rint(net_inputs[i, lane] / weight_norms[i, lane]), -limit), limit)
            run_activations[i, lane] = updated
            net_inputs[i, lane] = 0
            max_changes[lane] = max(max_changes[lane], abs(updated - previous))


@compile_kernel(error_model="numpy")
def _load_network(
    links: np.ndarray,
    max_magnitude: float,
    lane: int,
    weights: np.ndarray,
    activations: np.ndarray,
    weight_norms: np.ndarray,
) -> None:
    """Set `lane` to cycle 1: in run i, term i has activation 1 and term j has the link between i and j."""
    term_count, pair_index = len(weight_norms), 0
    for i in range(term_count):
        activations[i, i, lane] = ACTIVATION_SCALE
        for j in range(i + 1, term_count):
            weight = np.rint(links[pair_index] / max_magnitude * LINK_SCALE)
            weights[i, j, lane] = weights[j, i, lane] = weight
            activations[i, j, lane] = activations[j, i, lane] = np.rint(
                weight * ACTIVATION_SCALE / LINK_SCALE
            )
            pair_index += 1
        norm = 0.0
        for j in range(term_count):
            norm += abs(weights[i, j, lane])
        weight_norms[i, lane] = max(norm, 1.0)


@compile_kernel(error_model="numpy")
def _compute_harmony(lane: int, weights: np.ndarray, activations: np.ndarray, scratch: np.ndarray) -> float:
    """Return the harmony of the network in `lane`, in which a violated constraint counts twice.

    `scratch` receives the lane's activations as (term, run), zero-padded to the SIMD width.
    """
    term_count, signed_total, absolute_total = len(scratch), 0.0, 0.0
    for i in range(term_count):
        for run in range(term_count):
            scratch[i, run] = activations[run, i, lane]
        for j in range(i):
            signed_sum, absolute_sum = np.int32(0), np.int32(0)
            for run in range(scratch.shape[1]):
                product = np.int32(scratch[i, run] * scratch[j, run])
                signed_sum, absolute_sum = (
                    np.int32(signed_sum + product),
                    np.int32(absolute_sum + abs(product)),
                )
            weight = np.float64(weights[i, j, lane])
            signed_total += weight * signed_sum
            absolute_total += abs(weight) * absolute_sum
    satisfied, violated = absolute_total + signed_total, absolute_total - signed_total
    return (satisfied - 2 * violated) / max(satisfied + 2 * violated, 1.0)
