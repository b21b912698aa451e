"""The assignment of people to the roles of a mission."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
from msgspec import Struct

from lsa_pipeline.apps.tabulation import tabulate_staffing
from lsa_pipeline.apps.workforce.array_operations import MIN_SCORE, select_top_rows
from lsa_pipeline.apps.workforce.assignment import Candidates, assign_people
from lsa_pipeline.apps.workforce.matching import compute_eligible_mask
from lsa_pipeline.apps.workforce.merit import Merit, MeritRanks
from lsa_pipeline.apps.workforce.need_scoring import NeedScores, score_need
from lsa_pipeline.apps.workforce.requirements import ResolvedNeed
from lsa_pipeline.apps.workforce.roles import Role, validate_roles
from lsa_pipeline.apps.workforce.strength import STRENGTHS, Strength, assess_people
from lsa_pipeline.apps.workforce.task_matching import Match, build_need_matches, compute_coverage
from lsa_pipeline.apps.workforce.workforce import Workforce
from lsa_pipeline.errors import InputError, LsaError
from lsa_pipeline.space import Where
from lsa_pipeline.text.arguments import to_text_list

_NEAREST_COUNT = 3


class RoleAssignment(Struct, frozen=True):
    """The people assigned to one role.

    Attributes:
        role: The role's name.
        headcount: The number of posts.
        people: The assigned people. Each person's gaps are their tasks with the status "missing".
        alternates: Suitable people who are assigned to no role.
        suitable: The number of people who are suitable for the role.
        unfilled: The number of unfilled posts.
        unknown_words: The need's words that contributed to no score.
        reason: Why posts are unfilled; None if none is.
        nearest: If posts are unfilled, the best people who pass the filters but are not suitable.
    """

    role: str
    headcount: int
    people: list[Match]
    alternates: list[Match]
    suitable: int
    unfilled: int
    unknown_words: list[str]
    reason: str | None = None
    nearest: list[Match] = []


class Staffing(Struct, frozen=True):
    """The assignment of a whole mission.

    Attributes:
        roles: One assignment for each role, in input order.
        unfilled: The total number of unfilled posts.
        total: The sum of the assigned people's scores.
    """

    roles: list[RoleAssignment]
    unfilled: int
    total: float

    def to_arrow(self) -> pa.Table:
        """Return a table with one row for each assigned person, unfilled post and alternate."""
        return tabulate_staffing(self, brief=True).to_arrow()


def staff(
    workforce: Workforce,
    roles: Sequence[Role],
    *,
    where: Where | None = None,
    exclude: Iterable[str] = (),
    merit: Merit | None = None,
    alternates: int = 3,
    min_strength: Strength = "possible",
    min_coverage: float = 0.0,
    min_likeness: float = 0.33,
) -> Staffing:
    """Assign each person to at most one post, maximizing the filled posts and then the total score.

    A person is suitable for a role if they match the filters and reach all minimums. A post stays unfilled
    if no suitable person remains.

    Args:
        workforce: The indexed people.
        roles: The roles, with at most 2,000 posts in total.
        where: A filter on the kept columns of all roles' candidates.
        exclude: The ids of people to omit.
        merit: How ratings and test scores adjust the scores.
        alternates: The maximum number of alternates for each role.
        min_strength: The minimum `Match.strength`. With "none", implausible people are assigned too.
        min_coverage: The minimum fraction of a role's tasks that are shared or similar on a person's record.
        min_likeness: The minimum score, as a fraction of the highest score of any person for the role.

    Returns:
        The assignment of each role.

    Raises:
        InputError: If a role is invalid, or an option is out of range.
        NotFoundError: If a kind, an id or a filter column is unknown.
    """
    roles = [_resolve_pinned_ids(workforce, role) for role in roles]
    validate_roles(roles, workforce.person_count)
    if min_strength not in STRENGTHS:
        raise InputError(f"Expected `min_strength` to be one of {STRENGTHS}, found {min_strength!r}.")
    if not (0 <= min_coverage <= 1 and 0 <= min_likeness <= 1):
        raise InputError(
            f"Expected `min_coverage` and `min_likeness` from 0 to 1, "
            f"found {min_coverage} and {min_likeness}."
        )
    if alternates < 0:
        raise InputError(f"Expected `alternates` to be 0 or more, found {alternates}.")
    unavailable_ids = [*to_text_list(exclude), *(id for role in roles for id in role.pinned)]
    is_available = compute_eligible_mask(workforce, where, unavailable_ids)
    merit_ranks = MeritRanks(workforce, merit) if merit else None
    # With this many candidates, a role still has its alternates after all posts are filled.
    shortlist_size = sum(role.headcount for role in roles) + alternates
    needs, shortlists = [], []
    for role in roles:
        with _add_role_to_errors(role):
            needs.append(ResolvedNeed(workforce, role.need))
    # A role without known words scores zero and stays unfilled. It does not fail the other roles.
    owner_scores_by_role = workforce.owners.score_owners([need.text for need in needs])
    for role, need, owner_scores in zip(roles, needs, owner_scores_by_role, strict=True):
        with _add_role_to_errors(role):
            scores = score_need(workforce, need.tasks, owner_scores)
            is_qualified = scores.scores >= max(min_likeness * scores.scores.max(), MIN_SCORE)
            levels, _ = assess_people(workforce, scores.take(np.flatnonzero(is_qualified)))
            is_qualified[is_qualified] = levels >= STRENGTHS.index(min_strength)
            if min_coverage:
                covered_counts = compute_coverage(workforce, need.tasks).sum(axis=0)
                is_qualified &= covered_counts >= min_coverage * len(need.tasks) - 1e-9
            is_eligible = is_available & compute_eligible_mask(workforce, role.where)
            factors = merit_ranks.compute_factors(need.text) if merit_ranks else np.ones_like(scores.scores)
            shortlists.append(
                _Shortlist(workforce, role, need, scores, factors, is_qualified, is_eligible, shortlist_size)
            )
    rows_by_role = assign_people([shortlist.candidates for shortlist in shortlists])
    assigned_rows = np.concatenate(rows_by_role)
    assignments = [
        shortlist.build_assignment(rows, assigned_rows, alternates)
        for shortlist, rows in zip(shortlists, rows_by_role, strict=True)
    ]
    return Staffing(
        roles=assignments,
        unfilled=sum(assignment.unfilled for assignment in assignments),
        total=sum(person.score for assignment in assignments for person in assignment.people),
    )


@contextmanager
def _add_role_to_errors(role: Role) -> Iterator[None]:
    """Add the role's name to the message of an LsaError raised in the block."""
    try:
        yield
    except LsaError as error:
        raise type(error)(f"The role {role.name!r}: {error}") from None


def _resolve_pinned_ids(workforce: Workforce, role: Role) -> Role:
    with _add_role_to_errors(role):
        return replace(role, pinned=workforce.ids[workforce.find_rows(role.pinned)].tolist())


class _Shortlist:
    """One role's pinned people, its `size` best suitable people, and its nearest unsuitable ones.

    Only their scores are retained, since those of all people for 2,000 roles would take gigabytes.
    """

    def __init__(
        self,
        workforce: Workforce,
        role: Role,
        need: ResolvedNeed,
        scores: NeedScores,
        merit_factors: np.ndarray,
        is_qualified: np.ndarray,
        is_eligible: np.ndarray,
        size: int,
    ) -> None:
        self._workforce, self._role, self._need = workforce, role, need
        self._pinned_rows = workforce.find_rows_with_records(role.pinned)
        is_suitable, adjusted_scores = is_qualified & is_eligible, scores.scores * merit_factors
        self._suitable_count = int(is_suitable.sum()) + len(self._pinned_rows)
        self._unavailable_count = int(
            is_qualified.sum() - is_suitable.sum() - is_qualified[self._pinned_rows].sum()
        )
        rows = select_top_rows(adjusted_scores * is_suitable, size)
        self.candidates = Candidates(rows, adjusted_scores[rows], role.headcount - len(self._pinned_rows))
        self._nearest_rows = select_top_rows(scores.scores * (is_eligible & ~is_qualified), _NEAREST_COUNT)
        self._rows = np.sort(np.concatenate([rows, self._pinned_rows, self._nearest_rows]))
        self._scores, self._merit_factors = scores.take(self._rows), merit_factors[self._rows]

    def build_assignment(
        self, role_rows: np.ndarray, assigned_rows: np.ndarray, alternate_count: int
    ) -> RoleAssignment:
        """Return the result for `role_rows`. Alternates exclude the `assigned_rows` of all roles."""
        people = self._build_matches(np.concatenate([self._pinned_rows, role_rows]))
        unassigned_rows = self.candidates.rows[~np.isin(self.candidates.rows, assigned_rows)]
        unfilled_count = self._role.headcount - len(people)
        return RoleAssignment(
            role=self._role.name,
            headcount=self._role.headcount,
            people=people,
            alternates=self._build_matches(unassigned_rows[:alternate_count]),
            suitable=self._suitable_count,
            unfilled=unfilled_count,
            unknown_words=self._need.unknown_words,
            reason=self._explain_unfilled_posts(len(people)) if unfilled_count else None,
            nearest=self._build_matches(self._nearest_rows) if unfilled_count else [],
        )

    def _build_matches(self, rows: np.ndarray) -> list[Match]:
        indices = self._rows.searchsorted(rows)
        return build_need_matches(
            self._workforce, self._need.tasks, self._scores.take(indices), self._merit_factors[indices]
        )

    def _explain_unfilled_posts(self, filled_count: int) -> str:
        if not self._scores.owner_scores.any():
            return "None of the description's words is known to the space."
        sentences = [f"Nobody {'else ' * bool(filled_count)}who is available is a plausible match."]
        if assigned_count := self._suitable_count - filled_count:
            sentences.append(f"Suitable people with other posts: {assigned_count:,}.")
        if self._unavailable_count:
            sentences.append(
                f"Suitable people who are excluded or fail a filter: {self._unavailable_count:,}."
            )
        owners, owner_scores = self._workforce.owners, self._scores.owner_scores
        if not owners.are_records and owner_scores.max() >= self._workforce.calibration.min_score:
            sentences.append(f"The work is most like {owners.get_label(int(owner_scores.argmax()))}.")
        return " ".join(sentences)
