"""Ranking people by how little they have to learn for new work."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import Struct

from lsa_pipeline.apps.workforce.array_operations import select_top_rows
from lsa_pipeline.apps.workforce.matching import compute_eligible_mask
from lsa_pipeline.apps.workforce.need_scoring import find_best_similarities
from lsa_pipeline.apps.workforce.requirements import Need, ResolvedNeed, require_nonzero
from lsa_pipeline.apps.workforce.task_matching import TaskMatch, iter_blocks, match_records
from lsa_pipeline.apps.workforce.workforce import Workforce
from lsa_pipeline.space import Where, validate_top
from lsa_pipeline.utils.results import create_table_method

# A missing task counts for less if the person has done something close to it, or works in a related field.
_NEAR_TASK_CREDIT, _BACKGROUND_CREDIT = 0.2, 0.3
_MIN_NEAR_SIMILARITY = 0.5  # as a fraction of `similar_at`; a lower similarity earns no credit


class Trainee(Struct, frozen=True):
    """A candidate for training.

    Attributes:
        id: The person's id.
        remaining: The part of the work that they still have to learn, from 0 to 1.
        columns: The person's kept columns.
        to_learn: The missing tasks, least familiar first, each with the nearest task on the record.
        known: The shared and similar tasks.
    """

    id: str
    remaining: float
    columns: dict[str, Any]
    to_learn: list[TaskMatch]
    known: list[TaskMatch]


class Retraining(Struct, frozen=True):
    """The candidates for training.

    Attributes:
        people: The candidates, in ascending order of `remaining`.
        unknown_words: The need's words that contributed to no score.
    """

    people: list[Trainee]
    unknown_words: list[str]

    to_arrow = create_table_method("people")


def retrain(
    workforce: Workforce,
    need: Need | str,
    *,
    top: int = 10,
    where: Where | None = None,
    exclude: Iterable[str] = (),
) -> Retraining:
    """Rank people by how much of the required work they still have to learn, such as for a new system.

    A shared or similar task counts as 0. A missing one counts as 1, less up to 0.2 for a near task on the
    record and up to 0.3 for a related background. People with no related experience are omitted.

    Args:
        workforce: The indexed people.
        need: The required work; a string is its free text.
        top: The maximum number of people.
        where: A filter on the candidates' kept columns.
        exclude: The ids of people to omit.

    Returns:
        The people, each with the tasks to learn.

    Raises:
        InputError: If `need` is empty, too long or has no known word, or `top` is below 1.
        NotFoundError: If a kind, an id or a filter column is unknown.
    """
    validate_top(top)
    resolved_need, owners = ResolvedNeed(workforce, need), workforce.owners
    required, threshold = resolved_need.tasks, workforce.similar_at
    owner_scores = require_nonzero(next(owners.score_owners([resolved_need.text])))
    backgrounds = owners.score_people(owner_scores) / max(owner_scores.max(), workforce.calibration.min_score)
    missing_costs = 1 - _BACKGROUND_CREDIT * backgrounds
    costs = missing_costs * len(required)
    for indices in iter_blocks(len(required), max(workforce.person_count, len(workforce.inventory))):
        tasks = required.take(indices)
        similarities = workforce.compute_similarity(workforce.inventory, tasks)
        task_rows = np.flatnonzero((similarities > _MIN_NEAR_SIMILARITY * threshold).any(axis=1))
        rows, best = find_best_similarities(workforce, task_rows, similarities[task_rows])
        nearness = ((best / threshold - _MIN_NEAR_SIMILARITY) / (1 - _MIN_NEAR_SIMILARITY)).clip(0)
        costs[rows] -= np.where(best >= threshold, missing_costs[rows], _NEAR_TASK_CREDIT * nearness).sum(
            axis=0
        )
    remaining = (costs / max(1, len(required))).clip(0, 1).round(5)
    # The background breaks ties between people who have nothing to learn.
    readiness = 1 - remaining + 1e-5 * backgrounds
    rows = select_top_rows(readiness * compute_eligible_mask(workforce, where, exclude), top)
    people = [
        Trainee(
            columns.pop("id"),
            float(remaining[row]),
            columns,
            to_learn=sorted(
                (task for task in tasks if task.status == "missing"), key=lambda task: task.score
            ),
            known=[task for task in tasks if task.status != "missing"],
        )
        for row, columns, tasks in zip(
            rows,
            workforce.get_attributes(workforce.person, rows),
            match_records(workforce, required, rows),
            strict=True,
        )
    ]
    return Retraining(people, resolved_need.unknown_words)
