"""The roles of a mission: their definition, file format and validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lsa_pipeline import sources
from lsa_pipeline.apps.workforce.requirements import Need
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Where, parse_where

MAX_POSTS = 2000


@dataclass(frozen=True)
class Role:
    """A role to staff.

    Attributes:
        name: A name that is unique within the mission.
        need: The required work; a string is its free text.
        headcount: The number of posts.
        where: A filter on the candidates' kept columns.
        pinned: The ids of people who are assigned regardless of score, such as a selected alternate.
    """

    name: str
    need: Need | str
    headcount: int = 1
    where: Where | None = None
    pinned: Sequence[str] = ()


def read_roles(path: sources.TableInput, **settings: Any) -> list[Role]:
    """Read roles from a table.

    Args:
        path: A table with the columns `role`, `description` and `headcount`. The optional columns `tasks`,
            `where` and `pinned` hold semicolon-separated lists.
        **settings: Options of `read_columns`, such as `encoding` and `sheet`.

    Returns:
        One role for each row.

    Raises:
        InputError: If the table is invalid. The message names the row.
    """
    path, list_columns = sources.resolve_table(path), ["tasks", "where", "pinned"]
    table = sources.read_columns(
        path, ["role", "description", "headcount"], optional=list_columns, numbers=["headcount"], **settings
    )
    roles = []
    for index, row in enumerate(table.to_pylist()):
        tasks, where, pinned = (
            [*filter(None, map(str.strip, (row.get(name) or "").split(";")))] for name in list_columns
        )
        try:
            headcount = _parse_headcount(row["headcount"])
            roles.append(
                Role(row["role"], Need(row["description"], tasks), headcount, parse_where(where), pinned)
            )
        except InputError as error:
            raise InputError(f"{sources.format_row_location(table, index)}: {error}") from None
    return roles


def validate_roles(roles: Sequence[Role], person_count: int) -> None:
    """Raise InputError if there are no roles, or their names, headcounts or pinned ids are invalid."""
    if not roles:
        raise InputError("The mission has no roles.")
    names, pinned_ids = set[str](), set[str]()
    for role in roles:
        if not role.name.strip() or role.name in names:
            raise InputError(f"Expected each role to have a unique, non-empty name, found {role.name!r}.")
        names.add(role.name)
        if _parse_headcount(role.headcount) > person_count:
            raise InputError(
                f"The role {role.name!r} has a headcount of {role.headcount:,}, "
                f"but there are only {person_count:,} people."
            )
        if (pinned_count := len(set(role.pinned))) > role.headcount:
            raise InputError(
                f"The role {role.name!r} has {pinned_count:,} people pinned, "
                f"but a headcount of {role.headcount:,}."
            )
        if duplicate_ids := pinned_ids.intersection(role.pinned):
            raise InputError(f"{min(duplicate_ids)!r} is pinned to two roles.")
        pinned_ids.update(role.pinned)
    if (post_count := sum(role.headcount for role in roles)) > MAX_POSTS:
        raise InputError(f"Expected {MAX_POSTS:,} posts at most, found {post_count:,}. Split the mission.")


def _parse_headcount(value: float | None) -> int:
    if value is None or not value >= 1 or value % 1:
        actual = "none" if value is None else f"{value:g}"
        raise InputError(f"Expected a headcount that is an integer of 1 or more, found {actual}.")
    return int(value)
