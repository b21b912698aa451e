"""The built-in gates, and the candidate that every gate receives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.cache.artifacts import read_table
from lsa_pipeline.config import Expectation, Gates
from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.pipeline.gates.published_counts import count_published
from lsa_pipeline.pipeline.gates.shrinkage import ShrinkGates
from lsa_pipeline.pipeline.string_hashing import hash_strings
from lsa_pipeline.store import Version
from lsa_pipeline.store.manifest import GateResult, Manifest
from lsa_pipeline.utils.arrow import get_vector_matrix

_SAMPLE_SIZE = 1000  # objects of each kind, among which neighbors are compared
_MIN_SAMPLE_SIZE = 100  # in a smaller sample, too many neighbors coincide by chance
_NEIGHBOR_COUNT = 10


@dataclass(frozen=True)
class Candidate:
    """A version that is staged in `directory` but not published. Gates may compare it with `previous`."""

    directory: Directory
    manifest: Manifest
    previous: Version | None


type Gate = Callable[[Candidate], list[GateResult]]


def check_gates(
    executor: Executor, candidate: Candidate, settings: Gates, non_finite_count: int
) -> Iterator[GateResult]:
    """Yield the result of each built-in gate. The gates' names are stored in manifests."""
    basis = candidate.manifest.basis
    detail = f"{non_finite_count:,} vectors hold a value that is not finite"
    yield GateResult("finite vectors", not non_finite_count, detail)
    detail = f"the largest residual is {max(basis.residuals):.2g} after {basis.steps} steps"
    yield GateResult("converged SVD", basis.converged, detail)
    if previous := candidate.previous:
        try:
            yield from _compare_versions(executor, candidate, previous, settings)
        except (StoreError, pa.ArrowInvalid) as error:
            # Reported as a failed gate, so that --override-gates can replace a damaged version.
            yield GateResult(f"comparison with version {previous.number}", False, str(error))
    for expectation in settings.expect:
        yield _check_expectation(executor, candidate, expectation)


def _compare_versions(
    executor: Executor, candidate: Candidate, previous: Version, settings: Gates
) -> Iterator[GateResult]:
    if settings.max_shrink < 1:
        before = count_published(executor, previous.directory, previous.manifest)
        after = count_published(executor, candidate.directory, candidate.manifest)
        yield from ShrinkGates(before, after, previous.number, settings.max_shrink).check_all()
    for kind in previous.manifest.kinds:
        if kind in candidate.manifest.kinds and settings.min_neighbours_kept:
            yield from _check_neighbor_overlap(
                executor, candidate, previous, kind, settings.min_neighbours_kept
            )


def _check_neighbor_overlap(
    executor: Executor, candidate: Candidate, previous: Version, kind: str, min_overlap: float
) -> Iterator[GateResult]:
    """Compare each object's nearest neighbors in the two versions, within a common sample of `kind`."""
    old, new = previous.manifest.kinds[kind], candidate.manifest.kinds[kind]
    fraction = _SAMPLE_SIZE / max(old.count, new.count)
    old_hashes, old_vectors = _sample_vectors(executor, previous.directory, old.vectors, fraction)
    new_hashes, new_vectors = _sample_vectors(executor, candidate.directory, new.vectors, fraction)
    _, old_rows, new_rows = np.intersect1d(old_hashes, new_hashes, return_indices=True)
    if len(old_rows) >= _MIN_SAMPLE_SIZE:
        before, after = (
            _compute_neighbor_mask(old_vectors[old_rows]),
            _compute_neighbor_mask(new_vectors[new_rows]),
        )
        neighbor_counts = np.maximum(before.sum(axis=1), after.sum(axis=1)).clip(1)
        overlap = float(np.mean((before & after).sum(axis=1) / neighbor_counts))
        detail = (
            f"{overlap:.0%} as in version {previous.number} among {len(old_rows):,} sampled; "
            f"{min_overlap:.0%} needed"
        )
        yield GateResult(f"neighbours of {kind}", overlap >= min_overlap, detail)


def _compute_neighbor_mask(vectors: np.ndarray) -> np.ndarray:
    """Return a square mask of each row's nearest other rows, with all that tie for the last rank."""
    scores = vectors @ vectors.T
    np.fill_diagonal(scores, -np.inf)
    return scores >= np.partition(scores, -_NEIGHBOR_COUNT, axis=1)[:, [-_NEIGHBOR_COUNT]] - 1e-4


def _sample_vectors(
    executor: Executor, directory: Directory, files: list[StoredFile], fraction: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return id hashes and non-zero vectors. Sampling by hash selects the same objects in every version."""
    samples = executor.run_tasks(_sample_file, [(directory, file, fraction) for file in files])
    hashes, vectors = zip(*samples, strict=True)
    return np.concatenate(hashes), np.concatenate(vectors)


def _sample_file(directory: Directory, file: StoredFile, fraction: float) -> tuple[np.ndarray, np.ndarray]:
    table = read_table(directory, file)
    hashes = hash_strings(table["id"])
    rows = np.flatnonzero(hashes <= fraction * 2.0**64)
    vectors = get_vector_matrix(table)[rows]
    is_nonzero = vectors.any(axis=1)
    return hashes[rows[is_nonzero]], vectors[is_nonzero]


def format_expectation_name(expectation: Expectation) -> str:
    """Return the name of an expectation's gate, which quotes two ids."""
    target_kind = expectation.to or expectation.kind
    return f"{target_kind} {expectation.near} is near {expectation.kind} {expectation.id}"


def _check_expectation(executor: Executor, candidate: Candidate, expectation: Expectation) -> GateResult:
    """Check that the object `near` is among the `within` nearest neighbors of the object `id`."""
    kinds, target_kind = candidate.manifest.kinds, expectation.to or expectation.kind
    name = format_expectation_name(expectation)
    vectors = []
    for kind, id in (expectation.kind, expectation.id), (target_kind, expectation.near):
        calls = [(candidate.directory, file, id) for file in kinds[kind].vectors]
        matches = np.concatenate(executor.run_tasks(_find_vectors, calls))
        if not matches.any():
            return GateResult(name, False, f"there is no {kind} {id!r} with a non-zero vector")
        vectors.append(matches[0])
    query, score = vectors[0], float(vectors[0] @ vectors[1])
    excluded_ids = (
        [expectation.near, expectation.id] if target_kind == expectation.kind else [expectation.near]
    )
    rank_calls = [
        (candidate.directory, file, query, score, excluded_ids) for file in kinds[target_kind].vectors
    ]
    rank = 1 + sum(executor.run_tasks(_count_higher_scores, rank_calls))
    detail = f"it is neighbour {rank:,}, and should be within {expectation.within:,}"
    return GateResult(name, rank <= expectation.within, detail)


def _find_vectors(directory: Directory, file: StoredFile, id: str) -> np.ndarray:
    table = read_table(directory, file)
    return get_vector_matrix(table)[pc.equal(table["id"], id).to_numpy()]


def _count_higher_scores(
    directory: Directory, file: StoredFile, query: np.ndarray, score: float, excluded_ids: list[str]
) -> int:
    table = read_table(directory, file)
    vectors = get_vector_matrix(table)
    is_eligible = ~pc.is_in(table["id"], pa.array(excluded_ids)).to_numpy() & vectors.any(axis=1)
    return int((is_eligible & (vectors @ query > score + 1e-6)).sum())
