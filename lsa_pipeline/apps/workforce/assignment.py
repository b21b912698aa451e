"""Optimal assignment of people to posts, without a dense matrix of all posts and all people."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Candidates(NamedTuple):
    """The people who are suitable for one role, in descending order of score."""

    rows: np.ndarray
    scores: np.ndarray  # positive
    post_count: int


def assign_people(roles: Sequence[Candidates]) -> list[np.ndarray]:
    """Return each role's assigned rows, best first. Maximizes the filled posts, and then the total score.

    The problem is solved on a prefix of each candidate list. If a prefix contains an unassigned person, no
    later candidate can improve the solution. Otherwise the prefix is doubled and the problem solved again.
    """
    prefix_lengths = np.array([role.post_count + 1 for role in roles])
    while True:
        prefixes = [
            Candidates(role.rows[:length], role.scores[:length], role.post_count)
            for role, length in zip(roles, prefix_lengths, strict=True)
        ]
        assignments = _solve_assignment(prefixes)
        assigned_rows = np.concatenate(assignments)
        is_exhausted = [
            len(prefix.rows) < len(role.rows) and np.isin(prefix.rows, assigned_rows).all()
            for role, prefix in zip(roles, prefixes, strict=True)
        ]
        if not any(is_exhausted):
            return assignments
        prefix_lengths[np.array(is_exhausted)] *= 2


def _solve_assignment(roles: Sequence[Candidates]) -> list[np.ndarray]:
    from scipy.optimize import linear_sum_assignment  # slow to import, and only staffing needs it

    person_rows = np.unique(np.concatenate([role.rows for role in roles]))
    post_roles = np.repeat(np.arange(len(roles)), [role.post_count for role in roles])
    # The bonus for filling one more post exceeds any difference in total score.
    fill_bonus = 1 + len(post_roles) * max(float(role.scores.max(initial=0)) for role in roles)
    gains = np.zeros((len(roles), len(person_rows)))
    for role_gains, role in zip(gains, roles, strict=True):
        role_gains[person_rows.searchsorted(role.rows)] = fill_bonus + role.scores.astype(np.float64)
    posts, columns = linear_sum_assignment(gains[post_roles], maximize=True)
    return [
        role.rows[np.isin(role.rows, person_rows[columns[post_roles[posts] == role_index]])]
        for role_index, role in enumerate(roles)
    ]
