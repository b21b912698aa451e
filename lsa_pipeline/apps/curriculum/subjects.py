"""Deciding which sections of a course are on the subject of a job.

One task and one passage are too short to decide that. So a whole job is compared with each passage, the
scores are averaged over the passage's section and chapter, and other jobs give the null distribution.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from lsa_pipeline.apps.curriculum.content import TextUnit, collect_texts
from lsa_pipeline.apps.curriculum.similarity import (
    PairwiseScorer,
    TextVectors,
    build_membership,
)
from lsa_pipeline.space import Space

_SECTION_RADIUS, CHAPTER_RADIUS = 3, 60  # passages on each side, within one document
# Minimum z-scores. A section is tested more strictly because a course has many more of them.
_MIN_SECTION_Z, _MIN_CHAPTER_Z = 3.5, 1.7
_MIN_CHAPTER_SECTION_Z = -0.3  # for a section of a chapter that is on the subject
_MAX_REFERENCE_JOBS, _MAX_REFERENCE_TEXTS = 300, 10_000
# The null distribution that is assumed without other jobs, in units of `Thresholds.related`, and the number
# of jobs that this prior counts as.
_PRIOR_MEDIAN, _PRIOR_DEVIATION, _PRIOR_JOB_COUNT = 0.2, 0.1, 5
# Where most jobs are on one subject they are no null distribution, so its parameters are capped at this
# multiple of the prior's.
_MAX_PRIOR_FACTOR = 2
_MAD_TO_DEVIATION = 1.4826


def sample_reference_jobs(space: Space, kind: str) -> dict[TextUnit, list[str]]:
    """Return `collect_texts` of a random sample of the objects of `kind`, which is fixed for each space."""
    rng, ids = np.random.default_rng(0), sorted(space.ids(kind))
    owners_by_text = collect_texts(
        space, kind, [ids[row] for row in rng.permutation(len(ids))[:_MAX_REFERENCE_JOBS]]
    )
    units = list(owners_by_text)
    rows = np.sort(rng.permutation(len(units))[:_MAX_REFERENCE_TEXTS])
    return {units[row]: owners_by_text[units[row]] for row in rows}


def build_owner_membership(owner_lists: Sequence[Sequence[str]]) -> tuple[list[str], csr_array]:
    """Return the distinct owners, and a matrix of shape (owner_count, len(owner_lists)) with 1 for a part."""
    rows = {owner: row for row, owner in enumerate(dict.fromkeys(id for ids in owner_lists for id in ids))}
    return list(rows), build_membership(
        [[rows[id] for id in ids] for ids in owner_lists], len(rows)
    ).T.tocsr()


def find_on_subject_passages(
    jobs: TextVectors, reference_jobs: TextVectors, passages: TextVectors, groups: list[str], related: float
) -> csr_array:
    """Return a matrix of shape (len(jobs), len(passages)), with 1 where a passage is on a job's subject.

    Args:
        jobs: The centroids of the jobs to test.
        reference_jobs: The centroids of a sample of all jobs.
        passages: The passages, in document order.
        groups: Each passage's document. Scores are averaged only within a run of equal values.
        related: `Thresholds.related` of the passages.
    """
    reference_scores = PairwiseScorer(reference_jobs, passages).score_rows()
    radii = _SECTION_RADIUS, CHAPTER_RADIUS
    nulls = [_estimate_null(average_neighbors(reference_scores, groups, radius), related) for radius in radii]
    blocks = []
    for _, scores in PairwiseScorer(jobs, passages).iter_blocks():
        section_z, chapter_z = (
            (average_neighbors(scores, groups, radius) - median) / deviation
            for radius, (median, deviation) in zip(radii, nulls, strict=True)
        )
        is_on_subject = (section_z >= _MIN_SECTION_Z) | (
            (chapter_z >= _MIN_CHAPTER_Z) & (section_z >= _MIN_CHAPTER_SECTION_Z)
        )
        blocks.append(csr_array(is_on_subject, dtype=np.float32))
    return vstack(blocks, format="csr")


def average_neighbors(scores: np.ndarray, groups: list[str], radius: int) -> np.ndarray:
    """Return the moving average along each row of `scores`, within the runs of equal `groups`."""
    labels, indices = np.array(groups, object), np.arange(len(groups))
    runs = np.cumsum([False, *(labels[1:] != labels[:-1])])
    starts = np.maximum(indices - radius, runs.searchsorted(runs))
    ends = np.minimum(indices + radius + 1, runs.searchsorted(runs, "right"))
    sums = np.pad(scores.cumsum(axis=1, dtype=float), ((0, 0), (1, 0)))
    return (sums[:, ends] - sums[:, starts]) / (ends - starts)


def _estimate_null(scores: np.ndarray, related: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a robust location and scale of each column of `scores`, shrunk toward the prior."""
    median = np.median(scores, axis=0)
    deviation = _MAD_TO_DEVIATION * np.median(abs(scores - median), axis=0)
    weight = (len(scores) - 1) / (len(scores) - 1 + _PRIOR_JOB_COUNT)

    def shrink(values: np.ndarray, prior: float) -> np.ndarray:
        return np.minimum(weight * values + (1 - weight) * prior, _MAX_PRIOR_FACTOR * prior)

    return shrink(median, _PRIOR_MEDIAN * related), shrink(deviation, _PRIOR_DEVIATION * related)
