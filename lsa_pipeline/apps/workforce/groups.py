"""A group's task profile, its gaps against a target, and the people who would fill them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from lsa_pipeline.apps.workforce.array_operations import select_top_rows
from lsa_pipeline.apps.workforce.matching import compute_eligible_mask, unpack_hits
from lsa_pipeline.apps.workforce.requirements import Need, ResolvedNeed
from lsa_pipeline.apps.workforce.task_list import TaskList
from lsa_pipeline.apps.workforce.task_matching import (
    Match,
    TaskMatch,
    build_person_matches,
    build_work_matches,
    compute_coverage,
    match_tasks,
)
from lsa_pipeline.apps.workforce.workforce import Workforce
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Where, validate_top
from lsa_pipeline.utils.results import create_table_method


@dataclass(frozen=True)
class Group:
    """The union of the listed people and those who match a filter.

    Attributes:
        ids: Person ids.
        where: A filter on the people's kept columns.
    """

    ids: Sequence[str] = ()
    where: Where | None = None


class GroupTask(Struct, frozen=True):
    """A task that a group performs.

    Attributes:
        id: The task's id, or None for free text.
        text: The task's text.
        people: The number of members who perform it.
        share: The fraction of the group's time spent on it.
    """

    id: str | None
    text: str
    people: int
    share: float


class Profile(Struct, frozen=True):
    """The work that a group performs.

    Attributes:
        members: The ids of the members who have a record.
        without_record: The ids of the other members, who are excluded from all statistics.
        cohesion: The members' mean cosine with the group's centroid.
        tasks: The group's tasks, in descending order of time share.
        nearest: The best matches of each work kind that is composed of tasks.
    """

    members: list[str]
    without_record: list[str]
    cohesion: float
    tasks: list[GroupTask]
    nearest: dict[str, list[Match]]

    to_arrow = create_table_method("tasks")


class TaskCoverage(Struct, frozen=True):
    """A group's coverage of one required task.

    Attributes:
        task: The task, matched to the nearest task of any member.
        people: The number of members who have performed it or a similar task.
    """

    task: TaskMatch
    people: int


class Gaps(Struct, frozen=True):
    """A group's coverage of a target.

    Attributes:
        score: The cosine of the group's centroid with the target.
        tasks: The target's tasks, in ascending order of `TaskCoverage.people`.
        fillers: Candidates from outside the group, each matched to the uncovered tasks.
        without_record: The ids of the members who have no record.
        unknown_words: The target's words that contributed to no score.
    """

    score: float
    tasks: list[TaskCoverage]
    fillers: list[Match]
    without_record: list[str]
    unknown_words: list[str]

    to_arrow = create_table_method("tasks")


class ResolvedGroup:
    """The rows and vectors of a group's members who have records. Raises InputError if there are none."""

    def __init__(self, workforce: Workforce, group: Group) -> None:
        is_member = workforce.space.mask(workforce.person, group.where) & bool(group.where)
        is_member[workforce.find_rows(group.ids)] = True
        self.rows = np.flatnonzero(is_member & workforce.has_record)
        self.ids: list[str] = workforce.ids[self.rows].tolist()
        self.without_record: list[str] = workforce.ids[is_member & ~workforce.has_record].tolist()
        if not self.ids:
            raise InputError(
                "No member of the group has a record."
                if self.without_record
                else "The group is empty. Specify member ids, or a filter that matches at least one person."
            )
        self.vectors = workforce.space.vectors(workforce.person)[self.rows]
        self.centroid = self.vectors.mean(axis=0, dtype=np.float64)
        self.unit_centroid = self.centroid / max(float(np.linalg.norm(self.centroid)), 1e-30)


def get_performed_tasks(workforce: Workforce, rows: np.ndarray) -> TaskList:
    """Return the union of the tasks of the people at `rows`."""
    return workforce.inventory.take(np.unique(workforce.records[rows].indices))


def profile(workforce: Workforce, group: Group, *, top: int = 10) -> Profile:
    """Summarize the work that a group performs.

    Args:
        workforce: The indexed people.
        group: The members.
        top: The maximum number of matches for each work kind, such as duties and occupations.

    Returns:
        All tasks of the group, and the work most similar to its centroid.

    Raises:
        InputError: If no member has a record.
        NotFoundError: If an id or a filter column is unknown.
    """
    members, space, inventory = ResolvedGroup(workforce, group), workforce.space, workforce.inventory
    records, performed = workforce.records[members.rows], get_performed_tasks(workforce, members.rows)
    shares, member_counts = records.mean(axis=0), np.bincount(records.indices)
    order = np.argsort(-shares, kind="stable")[: len(performed)]
    columns = inventory.ids[order], inventory.texts[order], member_counts[order], shares[order]
    hits_by_kind = {
        kind: space.nearest(members.unit_centroid, kind, top)[0]
        for kind in workforce.work_kinds
        if kind != workforce.task
    }
    return Profile(
        members=members.ids,
        without_record=members.without_record,
        cohesion=float(members.centroid @ members.unit_centroid),
        tasks=list(map(GroupTask, *(column.tolist() for column in columns), strict=True)),
        nearest={
            kind: build_work_matches(
                workforce, kind, *unpack_hits(space, kind, hits), performed, len(members.rows)
            )
            for kind, hits in hits_by_kind.items()
        },
    )


def gaps(
    workforce: Workforce, group: Group, target: Need | str, *, top: int = 10, where: Where | None = None
) -> Gaps:
    """Measure how a group covers each task of a target, and rank outside candidates for the rest.

    Args:
        workforce: The indexed people.
        group: The members.
        target: The required work; a string is its free text.
        top: The maximum number of outside candidates.
        where: A filter on the outside candidates' kept columns.

    Returns:
        The coverage of each task, and the candidates in descending order of the number of gaps they fill.

    Raises:
        InputError: If no member has a record, or `target` is empty, too long or has no known word.
        NotFoundError: If a kind, an id or a filter column is unknown.
    """
    validate_top(top)
    members, need = ResolvedGroup(workforce, group), ResolvedNeed(workforce, target)
    score = float(members.unit_centroid @ need.embed())
    member_count, performed = len(members.rows), get_performed_tasks(workforce, members.rows)
    coverage = compute_coverage(workforce, need.tasks, member_count)
    member_counts = coverage[:, members.rows].sum(axis=1)
    task_matches = match_tasks(workforce, need.tasks, performed, member_count)
    tasks = sorted(
        map(TaskCoverage, task_matches, member_counts.tolist(), strict=True),
        key=lambda entry: (entry.people, entry.task.score),
    )
    fillers, gap_indices = [], np.flatnonzero(member_counts == 0)
    if len(gap_indices):
        uncovered = need.tasks.take(gap_indices)
        scores = workforce.space.scores("\n".join(uncovered.texts), workforce.person)
        filled_counts = coverage[gap_indices].sum(axis=0) * compute_eligible_mask(workforce, where)
        # Similarity only breaks ties between people who fill the same number of gaps.
        rows = select_top_rows(np.where(filled_counts > 0, filled_counts + scores.clip(0, 1) / 2, 0), top)
        fillers = build_person_matches(workforce, uncovered, rows, scores[rows])
    return Gaps(score, tasks, fillers, members.without_record, need.unknown_words)
