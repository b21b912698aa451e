"""Matching each required task to the nearest performed task: the evidence behind a score."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from scipy.sparse import csr_array, vstack

from lsa_pipeline.apps.workforce.need_scoring import NeedScores
from lsa_pipeline.apps.workforce.strength import (
    Strength,
    assess_pair,
    explain_strengths,
)
from lsa_pipeline.apps.workforce.task_list import IDENTICAL_TEXT_SCORE, TaskList
from lsa_pipeline.apps.workforce.workforce import Workforce
from lsa_pipeline.utils.results import ResultList, create_table_method

TaskStatus = Literal["shared", "similar", "missing"]

_STATUSES_BY_LEVEL = np.array(["missing", "similar", "shared"], object)
_MAX_BLOCK_ELEMENTS = 4_000_000


class TaskMatch(Struct, frozen=True, gc=False):
    """A required task and the nearest performed task.

    Attributes:
        id: The required task's id, or None for free text.
        text: The required task's text.
        status: "shared" for identical text, "similar" for a score of at least `Workforce.similar_at`, and
            otherwise "missing".
        score: The similarity of the two tasks, at most 1.
        nearest_id: The performed task's id, or None for free text.
        nearest_text: The performed task's text.
    """

    id: str | None
    text: str
    status: TaskStatus
    score: float
    nearest_id: str | None
    nearest_text: str


class Match(Struct, frozen=True):
    """A person or a unit of work that matches a query.

    Attributes:
        kind: The object's kind.
        id: The object's id.
        score: The text similarity, multiplied by `merit`.
        columns: The object's kept columns.
        tasks: One entry for each required task; empty if no evidence was requested.
        merit: The factor from ratings and test scores.
        strength: Whether the match is "strong", "possible" or "none"; None if it cannot be assessed. It does
            not depend on `merit`.
        reason: One sentence that explains `strength`, in the results for a need.
    """

    kind: str
    id: str
    score: float
    columns: dict[str, Any]
    tasks: list[TaskMatch]
    merit: float = 1.0
    strength: Strength | None = None
    reason: str | None = None

    to_arrow = create_table_method("tasks")

    def having(self, status: TaskStatus) -> ResultList[TaskMatch]:
        """Return the entries of `tasks` whose status is `status`."""
        return ResultList([task for task in self.tasks if task.status == status], TaskMatch)


def build_person_matches(
    workforce: Workforce, required: TaskList | None, rows: np.ndarray, scores: np.ndarray
) -> list[Match]:
    """Match the `required` tasks to the record of each person at `rows`. All must have records.

    `scores` has the shape of `rows`.
    """
    return [
        Match(
            workforce.person,
            columns.pop("id"),
            score,
            columns,
            tasks,
            strength=_assess_match(workforce, score, tasks),
        )
        for columns, score, tasks in zip(
            workforce.get_attributes(workforce.person, rows),
            scores.tolist(),
            match_records(workforce, required, rows) if required else ([] for _ in rows),
            strict=True,
        )
    ]


def build_need_matches(
    workforce: Workforce,
    required: TaskList | None,
    scores: NeedScores,
    merit_factors: np.ndarray | None = None,
) -> list[Match]:
    """Return the matches of the people in `scores`, each of whom has one of `merit_factors`."""
    rows = scores.rows
    factors = np.ones(len(rows)) if merit_factors is None else merit_factors
    return [
        Match(workforce.person, columns.pop("id"), score * factor, columns, tasks, factor, strength, reason)
        for columns, score, tasks, factor, (strength, reason) in zip(
            workforce.get_attributes(workforce.person, rows),
            scores.scores.tolist(),
            match_records(workforce, required, rows) if required else ([] for _ in rows),
            factors.tolist(),
            explain_strengths(workforce, scores),
            strict=True,
        )
    ]


def build_work_matches(
    workforce: Workforce,
    kind: str,
    rows: np.ndarray,
    scores: np.ndarray,
    performed: TaskList | None,
    member_count: int = 1,
) -> list[Match]:
    """Match the tasks of each object at `rows` to the `performed` tasks. `scores` has the shape of `rows`."""
    matches = []
    for columns, score in zip(workforce.get_attributes(kind, rows), scores.tolist(), strict=True):
        id = columns.pop("id")
        tasks = (
            match_tasks(workforce, workforce.get_tasks(kind, id), performed, member_count)
            if performed
            else []
        )
        matches.append(
            Match(kind, id, score, columns, tasks, strength=_assess_match(workforce, score, tasks))
        )
    return matches


def _assess_match(workforce: Workforce, score: float, tasks: list[TaskMatch]) -> Strength | None:
    # A free text lists too little of what a person has done for its coverage to be a measure.
    if not tasks or tasks[0].nearest_id is None:
        return None
    return assess_pair(workforce, score, [task.status for task in tasks])


def match_tasks(
    workforce: Workforce, required: TaskList, performed: TaskList, member_count: int = 1
) -> list[TaskMatch]:
    """Match each `required` task to the nearest of the tasks that `member_count` people have `performed`."""
    task_matches, threshold = [], workforce.get_similarity_threshold(member_count)
    for block in map(required.take, iter_blocks(len(required), len(performed))):
        scores = workforce.compute_similarity(performed, block)
        nearest_rows, best_scores = scores.argmax(axis=0, keepdims=True), scores.max(axis=0, keepdims=True)
        task_matches += _build_task_matches(block, performed, nearest_rows, best_scores, threshold)[0]
    return task_matches


def compute_coverage(workforce: Workforce, required: TaskList, member_count: int = 1) -> csr_array:
    """Return a (len(required), person_count) mask of who has performed each task or a similar one."""
    inventory, threshold = workforce.inventory, workforce.get_similarity_threshold(member_count)
    is_similar = [csr_array((0, len(inventory)), dtype=bool)]
    for block in map(required.take, iter_blocks(len(required), len(inventory))):
        is_similar.append(csr_array((workforce.compute_similarity(inventory, block) >= threshold).T))
    return (vstack(is_similar, format="csr") @ workforce.records_by_task.T).astype(bool)


def match_records(workforce: Workforce, required: TaskList, rows: np.ndarray) -> Iterator[list[TaskMatch]]:
    """Yield, for each person at `rows`, the match of each `required` task on their record."""
    records, inventory = workforce.records, workforce.inventory
    first_entries, last_entries = records.indptr[rows, None], records.indptr[rows + 1, None] - 1
    offsets = np.arange((last_entries - first_entries).max(initial=0) + 1)
    for block in iter_blocks(len(rows), len(offsets) * max(required.vectors.shape)):
        # Short records are padded with their last task, so that one matrix product serves the whole block.
        task_rows = records.indices[np.minimum(first_entries[block] + offsets, last_entries[block])]
        distinct_rows = np.unique(task_rows)
        scores = workforce.compute_similarity(inventory.take(distinct_rows), required)
        scores = scores.take(distinct_rows.searchsorted(task_rows), 0)
        nearest_rows = task_rows[np.arange(len(task_rows))[:, None], scores.argmax(axis=1)]
        yield from _build_task_matches(
            required, inventory, nearest_rows, scores.max(axis=1), workforce.similar_at
        )


def iter_blocks(row_count: int, row_width: int) -> Iterator[np.ndarray]:
    """Yield the indices of consecutive blocks of rows, each of bounded size."""
    block_size = max(1, _MAX_BLOCK_ELEMENTS // max(1, row_width))
    return (np.arange(start, min(start + block_size, row_count)) for start in range(0, row_count, block_size))


def _build_task_matches(
    required: TaskList, performed: TaskList, nearest_rows: np.ndarray, scores: np.ndarray, threshold: float
) -> list[list[TaskMatch]]:
    """Return one list for each row of `nearest_rows` and `scores`, which have shape (n, len(required))."""
    levels = (scores >= threshold).view(np.int8) + (scores == IDENTICAL_TEXT_SCORE)
    fields = _STATUSES_BY_LEVEL[levels], scores, performed.ids[nearest_rows], performed.texts[nearest_rows]
    ids, texts = required.ids.tolist(), required.texts.tolist()
    return [
        list(map(TaskMatch, ids, texts, *row_fields, strict=True))
        for row_fields in zip(*(field.tolist() for field in fields), strict=True)
    ]
