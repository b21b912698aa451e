"""Finding the existing work nearest to a new system's description, and proposing an occupation for it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from lsa_pipeline.apps.curriculum.calibration import calibrate
from lsa_pipeline.apps.curriculum.content import TextUnit, find_leaf_links, group_owners_by_part, load_texts
from lsa_pipeline.apps.curriculum.kind_selection import list_passage_kinds, select_occupation_kind
from lsa_pipeline.apps.curriculum.similarity import create_scorer
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Evidence, Space
from lsa_pipeline.text.statements import split_statements
from lsa_pipeline.utils.results import create_table_method

MAX_STATEMENTS = 2000
MAX_PROPOSED_TASKS = 500

_MIN_CANDIDATES_PER_STATEMENT = 50
_SHORT_STATEMENT_TERM_COUNT = 3  # a statement of at most this many terms may depend on a single word


@dataclass(frozen=True)
class ProposedTask:
    """An existing task that is proposed for the new occupation.

    Attributes:
        task: The task.
        score: Its similarity to `statement`.
        statement: The statement of the description that it matches.
        occupations: The ids of the occupations that currently contain it.
    """

    task: TextUnit
    score: float
    statement: str
    occupations: list[str]


@dataclass(frozen=True)
class Proposal:
    """An occupation assembled from existing tasks.

    Attributes:
        threshold: The minimum score of a proposed task.
        tasks: The proposed tasks, in statement order.
        new_work: The statements that match no existing task.
        drawn_from: The number of proposed tasks in each existing occupation, in descending order.
    """

    threshold: float
    tasks: list[ProposedTask]
    new_work: list[str]
    drawn_from: dict[str, int]

    to_arrow = create_table_method("tasks")


@dataclass(frozen=True)
class SystemReport:
    """The existing work and documentation nearest to a description.

    Attributes:
        occupations: The nearest occupations.
        tasks: The nearest tasks.
        passages: The nearest passages.
        proposal: A proposed occupation.
        unknown_words: The description's words outside the vocabulary.
    """

    occupations: list[Evidence]
    tasks: list[Evidence]
    passages: list[Evidence]
    proposal: Proposal
    unknown_words: list[str]

    to_arrow = create_table_method("occupations", "tasks", "passages", label="section")


def parse_description(space: Space, description: str) -> list[str]:
    """Return the statements of `description` that contain a term. Raises InputError if it is unusable."""
    statements = split_statements(description)
    if not statements:
        raise InputError("The description is empty. Describe the system and the work of its crew.")
    if len(statements) > MAX_STATEMENTS:
        raise InputError(
            f"Expected a description of up to {MAX_STATEMENTS:,} sentences, found {len(statements):,}."
        )
    if not space.embed(description).any():
        raise InputError("None of the description's words is known to this space.")
    term_counts = space.count_terms(statements).matrix.sum(axis=1)
    return [statement for statement, term_count in zip(statements, term_counts, strict=True) if term_count]


def new_system(
    space: Space,
    description: str,
    *,
    top: int = 10,
    size: int | None = None,
    occupation: str | None = None,
    passage: str | None = None,
) -> SystemReport:
    """Find the occupations, tasks and passages nearest to a new system, and propose an occupation for it.

    Args:
        space: An open space.
        description: What the system is and what its crew does, in at most 2,000 sentences.
        top: The maximum number of occupations, of tasks and of passages.
        size: The maximum number of proposed tasks, from 1 to 500. Defaults to the median of the occupations.
        occupation: The kind that holds the occupations; inferred by default.
        passage: The kind that holds the passages. Defaults to all kinds that were split from documents.

    Returns:
        The nearest objects and the proposal.

    Raises:
        InputError: If `description` is unusable, `size` is out of range, or the occupation kind is
            ambiguous or has no parts.
        NotFoundError: If a kind is unknown.
    """
    statements = parse_description(space, description)
    if size is not None and not 1 <= size <= MAX_PROPOSED_TASKS:
        raise InputError(f"Expected a size from 1 to {MAX_PROPOSED_TASKS} tasks, found {size}.")
    occupation_kind = select_occupation_kind(space, occupation)
    if (task_kind := space.schema.resolve_task_kind(occupation_kind)) is None:
        raise InputError(f"Expected a kind that is composed of tasks, but {occupation_kind!r} has no parts.")

    def search(kinds: list[str]) -> list[Evidence]:
        return space.explain(space.search(description, kinds, top), description) if kinds else []

    return SystemReport(
        occupations=search([occupation_kind]),
        tasks=search([task_kind]),
        passages=search([passage] if passage else list_passage_kinds(space)),
        proposal=_propose_occupation(space, description, statements, occupation_kind, task_kind, size),
        unknown_words=space.unknown_words(description),
    )


def _propose_occupation(
    space: Space,
    description: str,
    statements: list[str],
    occupation_kind: str,
    task_kind: str,
    size: int | None,
) -> Proposal:
    """Select tasks round-robin by statement, so that each statement gets one before any gets a second."""
    links, statement_count = find_leaf_links(space, occupation_kind), len(statements)
    owners_by_id = group_owners_by_part(links)
    size = size or min(round(np.median(links["owner"].value_counts().field("counts"))), MAX_PROPOSED_TASKS)
    candidate_count = max(_MIN_CANDIDATES_PER_STATEMENT, 3 * size // statement_count)
    hit_lists = space.search_many([*statements, description], task_kind, candidate_count)
    tasks = load_texts(space, task_kind, list({hit.id for hits in hit_lists for hit in hits}))
    texts, owners = [task.text for task in tasks], [owners_by_id.get(task.id, []) for task in tasks]
    scorer, thresholds = create_scorer(space, [*statements, *tasks], tasks), calibrate(space, task_kind)
    scores = scorer.score_rows(slice(statement_count))

    # Words such as "litter" and "fracture" are ambiguous. So a task must share two terms with a statement,
    # and is weighted by the similarity of its occupation to the whole description.
    has_term = space.count_terms([*statements, *texts]).matrix.sign()
    statement_terms, task_terms = has_term[:statement_count], has_term[statement_count:]
    min_shared_terms = np.where(statement_terms.sum(axis=1) > _SHORT_STATEMENT_TERM_COUNT, 2, 0)[:, None]
    is_match = (scores >= thresholds.relevant) & (
        (statement_terms @ task_terms.T).toarray() >= min_shared_terms
    )
    occupation_scores = space.scores(description, occupation_kind).clip(1e-6)
    context_scores = np.array(
        [occupation_scores[space.rows(occupation_kind, ids)].max(initial=1e-6) for ids in owners]
    )
    priority = np.where(is_match, scores * np.sqrt(context_scores / occupation_scores.max()), -np.inf)
    selection_counts, statement_by_task = np.zeros(statement_count), dict[int, int]()
    while len(statement_by_task) < size and np.isfinite(priority).any():
        row = int(np.argmax(priority.max(axis=1) - selection_counts))
        column = int(priority[row].argmax())
        statement_by_task[column] = row
        selection_counts[row] += 1
        is_duplicate = scorer.score_rows(np.array([statement_count + column]))[0] >= thresholds.repeated
        priority[:, is_duplicate] = priority[:, column] = -np.inf
    return Proposal(
        threshold=thresholds.relevant,
        tasks=[
            ProposedTask(tasks[column], float(scores[row, column]), statements[row], owners[column])
            for column, row in sorted(statement_by_task.items(), key=lambda item: item[1])
        ],
        new_work=[statements[row] for row in np.flatnonzero(~is_match.any(axis=1))],
        drawn_from=dict(
            Counter(owner for column in statement_by_task for owner in owners[column]).most_common()
        ),
    )
