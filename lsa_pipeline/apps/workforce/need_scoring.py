"""The score of every person for a need, from their best tasks and from the owners of all their tasks."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsa_pipeline.apps.workforce.array_operations import find_entries, select_top_rows
from lsa_pipeline.apps.workforce.task_list import IDENTICAL_TEXT_SCORE, UNKNOWN_TEXT, TaskList

if TYPE_CHECKING:
    from lsa_pipeline.apps.workforce.workforce import Workforce

_BEST_TASK_WEIGHT = 0.08  # task similarities vary several times more than the owners' scores
_RECORD_WEIGHT = 0.03
_SHARED_TASK_BONUS = 0.3  # having done the very task is stronger evidence than any description
_MAX_BLOCK_SIZE, _MAX_BLOCK_ELEMENTS = 64, 20_000_000
_POOL_SIZE, _POOL_SIZE_PER_TASK = 100, 10


class NeedScores(NamedTuple):
    """The scores of the people at `rows`. `owner_scores` has one value for each task owner instead."""

    rows: np.ndarray
    scores: np.ndarray
    context_scores: np.ndarray
    shared_counts: np.ndarray
    covered_counts: np.ndarray  # of shared and similar tasks
    owner_scores: np.ndarray
    required: TaskList

    def take(self, indices: np.ndarray) -> NeedScores:
        """Return the scores of a subset of the people."""
        names = "rows", "scores", "context_scores", "shared_counts", "covered_counts"
        return self._replace(**{name: getattr(self, name)[indices] for name in names})


def score_need(workforce: Workforce, required: TaskList, owner_scores: np.ndarray) -> NeedScores:
    """Score all people for the `required` tasks, given `TaskOwners.score_owners` of the need's text."""
    context_scores = workforce.owners.score_people(owner_scores)
    scores = (1 - _BEST_TASK_WEIGHT) * context_scores
    shared_counts, covered_counts = np.zeros((2, len(scores)), np.uint16)
    records = workforce.records_by_task
    block_size = max(1, min(_MAX_BLOCK_SIZE, _MAX_BLOCK_ELEMENTS // len(scores)))
    for start in range(0, len(required), block_size):
        block = required.take(np.arange(start, min(start + block_size, len(required))))
        task_rows = _select_candidate_tasks(workforce, block, owner_scores)
        similarities = workforce.compute_similarity(workforce.inventory.take(task_rows), block)
        rows, best = find_best_similarities(workforce, task_rows, similarities)
        is_shared = best == IDENTICAL_TEXT_SCORE
        scores[rows] += (_BEST_TASK_WEIGHT * best + _SHARED_TASK_BONUS * is_shared).sum(axis=0) / len(
            required
        )
        # People with the same best tasks are ordered by the time that they spend on relevant ones.
        entries, counts = find_entries(records.indptr, task_rows)
        relevances = (_RECORD_WEIGHT / len(required) * np.square(similarities).sum(axis=1)).repeat(counts)
        np.add.at(scores, records.indices[entries], (records.data[entries] * relevances).astype(np.float32))
        shared_counts[rows] += is_shared.sum(axis=0, dtype=np.uint16)
        covered_counts[rows] += (best >= workforce.similar_at).sum(axis=0, dtype=np.uint16)
    return NeedScores(
        workforce.rows, scores, context_scores, shared_counts, covered_counts, owner_scores, required
    )


def find_best_similarities(
    workforce: Workforce, task_rows: np.ndarray, similarities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the people who have one of `task_rows`, and their best similarities among those.

    `similarities` has shape (len(task_rows), required_count), and the result (required_count, len(rows)).
    """
    records = workforce.records_by_task
    entries, counts = find_entries(records.indptr, task_rows)
    holder_rows, indices_by_row = records.indices[entries], np.zeros(workforce.person_count, np.intp)
    is_holder = np.zeros(workforce.person_count, bool)
    is_holder[holder_rows] = True
    (person_rows,) = is_holder.nonzero()
    indices_by_row[person_rows] = np.arange(len(person_rows))
    best, holder_indices = (
        np.zeros((similarities.shape[1], len(person_rows)), np.float32),
        indices_by_row[holder_rows],
    )
    for task_best, task_similarities in zip(best, similarities.T, strict=True):
        np.maximum.at(task_best, holder_indices, task_similarities.repeat(counts))
    return person_rows, best


def _select_candidate_tasks(workforce: Workforce, required: TaskList, owner_scores: np.ndarray) -> np.ndarray:
    """Return the inventory rows that are worth scoring exactly. They do not depend on any filter."""
    size = _POOL_SIZE + _POOL_SIZE_PER_TASK * len(required)
    estimates = workforce.terms.score_postings(workforce.terms.postings, required.term_ids)
    if len(estimates) <= 4 * size:
        return np.arange(len(estimates))
    estimates /= max(float(estimates.max()), 1e-9)
    task_rows, relative_scores = workforce.owners.score_tasks(owner_scores)
    estimates[task_rows] += relative_scores
    if (required.text_codes != UNKNOWN_TEXT).any():
        is_identical = np.isin(workforce.inventory.text_codes, required.text_codes, kind="table")
        estimates[is_identical] = np.inf
        size += int(is_identical.sum())
    return select_top_rows(estimates, size)
