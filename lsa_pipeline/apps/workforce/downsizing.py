"""Selecting the members to transfer out of a group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from lsa_pipeline.apps.workforce.groups import Group, ResolvedGroup, get_performed_tasks
from lsa_pipeline.apps.workforce.requirements import Need, ResolvedNeed
from lsa_pipeline.apps.workforce.subset_selection import compute_sum_cosine, select_subset
from lsa_pipeline.apps.workforce.task_matching import TaskMatch, match_tasks
from lsa_pipeline.apps.workforce.workforce import Workforce
from lsa_pipeline.errors import InputError
from lsa_pipeline.utils.results import create_table_method

MAX_MEMBERS = 50_000


class Transfer(Struct, frozen=True):
    """A person selected for transfer.

    Attributes:
        id: The person's id.
        score: The person's cosine with the target.
        columns: The person's kept columns.
        uncovered: The person's tasks that no remaining member has performed, each matched to the nearest
            task of a remaining member.
    """

    id: str
    score: float
    columns: dict[str, Any]
    uncovered: list[TaskMatch]


class Downsizing(Struct, frozen=True):
    """The transfers out of a group, and their effect.

    Attributes:
        transfers: The people to transfer.
        remaining: The ids of the remaining members who have a record.
        before: The cosine of the group's centroid with the target, before the transfers.
        after: The same cosine after the transfers.
        uncovered: The distinct uncovered tasks of all transfers, in ascending order of score.
        without_record: The ids of the members who have no record. They are never transferred.
        unknown_words: The target's words that contributed to no score.
    """

    transfers: list[Transfer]
    remaining: list[str]
    before: float
    after: float
    uncovered: list[TaskMatch]
    without_record: list[str]
    unknown_words: list[str]

    to_arrow = create_table_method("transfers")


def downsize(
    workforce: Workforce,
    group: Group,
    count: int,
    *,
    keep: Sequence[str] = (),
    target: Need | str | None = None,
) -> Downsizing:
    """Select members to transfer, maximizing the cosine of the remaining members' centroid with a target.

    Args:
        workforce: The indexed people.
        group: The members, at most 50,000.
        count: The number of members to transfer. At least one member must remain.
        keep: The ids of members who must remain.
        target: The required work; a string is its free text. Defaults to the whole group's centroid.

    Returns:
        The transfers, and the tasks that they leave uncovered.

    Raises:
        InputError: If the group, `count` or `target` is invalid, or `keep` has an id outside the group.
        NotFoundError: If a kind, an id or a filter column is unknown.
    """
    members = ResolvedGroup(workforce, group)
    if len(members.rows) > MAX_MEMBERS:
        raise InputError(f"Expected a group of {MAX_MEMBERS:,} members at most, found {len(members.rows):,}.")
    kept_rows = workforce.find_rows(keep)
    is_removable = ~np.isin(members.rows, kept_rows)
    if outside_ids := set(workforce.ids[kept_rows]) - {*members.ids, *members.without_record}:
        raise InputError(f"The id {min(outside_ids)!r} in `keep` is not in the group.")
    if not 1 <= count <= (max_count := min(int(is_removable.sum()), len(members.rows) - 1)):
        raise InputError(
            f"Cannot transfer {count:,} members: {len(members.rows):,} have a record, "
            f"{int((~is_removable).sum()):,} of them are in `keep`, and at least one must remain. "
            + (f"Choose from 1 to {max_count:,}." if max_count else "No member can be transferred.")
        )
    need = None if target is None else ResolvedNeed(workforce, target)
    target_vector = need.embed().astype(np.float64) if need else members.unit_centroid
    is_retained = select_subset(members.vectors, target_vector, count, is_removable)

    transferred_rows, inventory = members.rows[~is_retained], workforce.inventory
    retained_tasks = get_performed_tasks(workforce, members.rows[is_retained])
    records = workforce.records[transferred_rows]
    text_codes = inventory.text_codes[records.indices]
    lost_codes = np.setdiff1d(text_codes, retained_tasks.text_codes).tolist()
    # Several task ids can share a text. Report one that is on a transferred member's record.
    task_rows = dict(zip(text_codes.tolist(), records.indices.tolist(), strict=True))
    lost_tasks = inventory.take(np.array([task_rows[code] for code in lost_codes], int))
    lost_matches = match_tasks(workforce, lost_tasks, retained_tasks, int(is_retained.sum()))
    uncovered = dict(zip(lost_codes, lost_matches, strict=True))
    return Downsizing(
        transfers=[
            Transfer(
                columns.pop("id"),
                score,
                columns,
                [uncovered[code] for code in dict.fromkeys(person_codes.tolist()) if code in uncovered],
            )
            for columns, score, person_codes in zip(
                workforce.get_attributes(workforce.person, transferred_rows),
                (members.vectors[~is_retained] @ target_vector).tolist(),
                np.split(text_codes, records.indptr[1:-1]),
                strict=True,
            )
        ],
        remaining=workforce.ids[members.rows[is_retained]].tolist(),
        before=compute_sum_cosine(members.vectors, target_vector),
        after=compute_sum_cosine(members.vectors[is_retained], target_vector),
        uncovered=sorted(uncovered.values(), key=lambda task: task.score),
        without_record=members.without_record,
        unknown_words=need.unknown_words if need else [],
    )
