"""Ranking people for work, and work for people."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from lsa_pipeline.apps.workforce.array_operations import select_top_rows
from lsa_pipeline.apps.workforce.merit import Merit, MeritRanks
from lsa_pipeline.apps.workforce.need_scoring import score_need
from lsa_pipeline.apps.workforce.requirements import Need, ResolvedNeed, require_nonzero
from lsa_pipeline.apps.workforce.task_matching import (
    Match,
    build_need_matches,
    build_person_matches,
    build_work_matches,
)
from lsa_pipeline.apps.workforce.workforce import Workforce
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Hit, Space, Where, validate_top
from lsa_pipeline.utils.results import ResultList, create_table_method

_MAX_JOINED_STATEMENTS = 5  # a text this short describes one job, and is best searched whole


class MatchResult(Struct, frozen=True):
    """The matches for a query with free text.

    Attributes:
        matches: The matches, in descending order of score.
        unknown_words: The query's words that contributed to no score.
    """

    matches: list[Match]
    unknown_words: list[str]

    to_arrow = create_table_method("matches")


def match(
    workforce: Workforce,
    kind: str,
    id: str,
    to: str,
    *,
    top: int | None = 10,
    where: Where | None = None,
    evidence: bool = True,
) -> ResultList[Match]:
    """Rank work for a person, or people for a task, duty or occupation, by blended `Space.similar`.

    Args:
        workforce: The indexed people.
        kind: The query object's kind.
        id: The query object's id.
        to: The kind to rank. Either `kind` or `to` must be the person kind.
        top: The maximum number of matches, or None for all objects.
        where: A filter on the kept columns of `to`.
        evidence: Whether to match the work's tasks to the person's, in `Match.tasks`.

    Returns:
        The matches, in descending order of score.

    Raises:
        InputError: If neither kind holds people, the person has no record, or `top` is below 1.
        NotFoundError: If a kind, the id or a filter column is unknown.
    """
    space = workforce.space
    if workforce.person not in (space.schema.validate_kind(kind), space.schema.validate_kind(to)):
        raise InputError(f"Expected {workforce.person!r} as one of the two kinds, found {kind!r} and {to!r}.")
    if kind == workforce.person:
        workforce.find_rows_with_records([id])
    tasks = workforce.get_tasks(kind, id) if evidence else None
    validate_top(top := space.schema.object_counts[to] if top is None else top)
    find_similar = partial(space.similar, kind, id, to, where=where, ranking="blended")
    if to != workforce.person:
        matches = build_work_matches(workforce, to, *unpack_hits(space, to, find_similar(top)), tasks)
    else:
        matches = build_person_matches(workforce, tasks, *_search_people(workforce, find_similar, top))
    return ResultList(matches, Match)


def replace(
    workforce: Workforce, id: str, *, top: int = 10, where: Where | None = None, evidence: bool = True
) -> ResultList[Match]:
    """Rank the people who could replace a person.

    Args:
        workforce: The indexed people.
        id: The id of the person to replace.
        top: The maximum number of matches.
        where: A filter on the candidates' kept columns.
        evidence: Whether to match each of the person's tasks to each candidate's, in `Match.tasks`.

    Returns:
        The matches, in descending order of score.

    Raises:
        InputError: If the person has no record, or `top` is below 1.
        NotFoundError: If the id or a filter column is unknown.
    """
    return match(workforce, workforce.person, id, workforce.person, top=top, where=where, evidence=evidence)


def match_text(
    workforce: Workforce,
    text: str,
    to: str,
    *,
    top: int | None = 10,
    where: Where | None = None,
    evidence: bool = True,
) -> MatchResult:
    """Rank work for a description of experience, such as a resume or a new task.

    Args:
        workforce: The indexed people.
        text: The description.
        to: The kind to rank.
        top: The maximum number of matches, or None for all objects with a positive score.
        where: A filter on the kept columns of `to`.
        evidence: Whether to match the work's tasks to the text's statements, in `Match.tasks`.

    Returns:
        The matches and the unknown words.

    Raises:
        InputError: If `text` is empty, too long or has no known word, or `top` is below 1.
        NotFoundError: If `to` or a filter column is unknown.
    """
    validate_top(1 if top is None else top)
    need, space = ResolvedNeed(workforce, text), workforce.space
    # As one query, a long text is ranked by its few rarest words. So each statement is scored separately,
    # divided by its standard deviation, and weighted by its word count.
    scores, total_weight = np.zeros(space.schema.object_counts[space.schema.validate_kind(to)]), 0.0
    statements = need.statements if len(need.statements) > _MAX_JOINED_STATEMENTS else [need.text]
    for statement, statement_scores in zip(statements, space.scores_many(statements, to), strict=True):
        if statement_scores.any():
            weight = len(statement.split()) / max(float(statement_scores.std()), 1e-3)
            scores, total_weight = scores + weight * statement_scores, total_weight + weight
    scores = require_nonzero(scores) / total_weight
    rows = select_top_rows(scores * space.mask(to, where), len(scores) if top is None else top)
    matches = build_work_matches(
        workforce, to, rows, scores[rows], workforce.embed_tasks(need.statements) if evidence else None
    )
    return MatchResult(matches, need.unknown_words)


def find(
    workforce: Workforce,
    need: Need | str,
    *,
    top: int = 10,
    where: Where | None = None,
    exclude: Iterable[str] = (),
    merit: Merit | None = None,
    evidence: bool = True,
) -> MatchResult:
    """Rank people by the similarity of their experience to a need. People with a zero score are omitted.

    The best people need not be plausible ones: see `Match.strength`.

    Args:
        workforce: The indexed people.
        need: The required work; a string is its free text.
        top: The maximum number of matches.
        where: A filter on the candidates' kept columns.
        exclude: The ids of people to omit.
        merit: How ratings and test scores adjust the scores.
        evidence: Whether to match the need's tasks to each candidate's, in `Match.tasks`.

    Returns:
        The matches and the unknown words.

    Raises:
        InputError: If `need` is empty, too long or has no known word, or `top` or `merit` is invalid.
        NotFoundError: If a kind, an id or a filter column is unknown.
    """
    validate_top(top)
    resolved_need = ResolvedNeed(workforce, need)
    text, tasks = resolved_need.text, resolved_need.tasks
    scores = score_need(workforce, tasks, next(workforce.owners.score_owners([text])))
    adjusted_scores = require_nonzero(scores.scores) * compute_eligible_mask(workforce, where, exclude)
    factors = MeritRanks(workforce, merit).compute_factors(text) if merit else None
    rows = select_top_rows(adjusted_scores if factors is None else adjusted_scores * factors, top)
    matches = build_need_matches(
        workforce, tasks if evidence else None, scores.take(rows), None if factors is None else factors[rows]
    )
    return MatchResult(matches, resolved_need.unknown_words)


def _search_people(
    workforce: Workforce, search: Callable[[int], Sequence[Hit]], top: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and scores of the `top` people with records.

    `search(count)` may return people without tasks, so `count` grows until `top` valid hits remain.
    """
    requested_count = top
    while True:
        rows, scores = unpack_hits(workforce.space, workforce.person, search(requested_count))
        valid_indices = np.flatnonzero(workforce.has_record[rows])[:top]
        if len(valid_indices) == top or len(rows) < requested_count:
            return rows[valid_indices], scores[valid_indices]
        requested_count *= 4


def unpack_hits(space: Space, kind: str, hits: Sequence[Hit]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the scores of `hits`."""
    return space.rows(kind, [hit.id for hit in hits]), np.array([hit.score for hit in hits])


def compute_eligible_mask(
    workforce: Workforce, where: Where | None, exclude: Iterable[str] = ()
) -> np.ndarray:
    """Return a mask of the people who have a record, match `where` and are not in `exclude`."""
    mask = workforce.space.mask(workforce.person, where) & workforce.has_record
    mask[workforce.find_rows(exclude)] = False
    return mask
