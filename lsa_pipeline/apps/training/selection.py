"""Selecting the passages that a person should read about a new system."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, compress
from textwrap import shorten

import numpy as np

from lsa_pipeline.apps.curriculum.calibration import SCORE_TOLERANCE, calibrate, validate_thresholds
from lsa_pipeline.apps.curriculum.content import (
    CONTEXT_RADIUS,
    TextUnit,
    collect_texts,
    load_texts,
    require_texts,
    smooth_scores,
)
from lsa_pipeline.apps.curriculum.kind_selection import select_passage_kind
from lsa_pipeline.apps.curriculum.similarity import create_scorer
from lsa_pipeline.apps.curriculum.system_analysis import parse_description
from lsa_pipeline.apps.training.document import KnownPassage, Lesson, TrainingDocument, UncoveredTopic
from lsa_pipeline.apps.training.relevance import rank_candidates
from lsa_pipeline.apps.training.topics import extract_topics
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space, Where
from lsa_pipeline.text.statements import extract_work_statements

DEFAULT_WORD_BUDGET = 3000

_PERSON_BATCH_SIZE = 500
_MIN_RESUME_SHARED_TERMS = 3
_MAX_TOPIC_LIST_LENGTH = 1000  # characters, in an error message
# Once a passage has not fit, selection stops below this fraction of the budget: a later passage would be
# selected only for being short.
_MIN_REMAINING_BUDGET = 0.1


class Syllabus:
    """The passages that are relevant to a system, computed once for any number of readers.

    Args:
        space: An open space.
        description: What the system is and what its crew does.
        words: The maximum total word count of a document's passages.
        title: The documents' title.
        passage: The kind that holds the passages; inferred by default.
        person: The kind that holds people; inferred by default.
        relevant_from: The minimum score of a relevant passage, in (0, 1]. Defaults to `Thresholds.relevant`.
        known_from: The minimum score against a record at which a passage is omitted as known, in (0, 1].
            Defaults to `Thresholds.related`, and to `Thresholds.covered` for a statement of a resume.

    Raises:
        InputError: If an option is out of range, `description` is unusable, the passage kind is ambiguous or
            composed, or no passage is relevant.
        NotFoundError: If `passage` is not a kind of the space.
    """

    def __init__(
        self,
        space: Space,
        description: str,
        *,
        words: int = DEFAULT_WORD_BUDGET,
        title: str = "Training for the new system",
        passage: str | None = None,
        person: str | None = None,
        relevant_from: float | None = None,
        known_from: float | None = None,
    ) -> None:
        if words < 1:
            raise InputError(f"Expected `words` to be a budget of 1 word or more, found {words}.")
        validate_thresholds(relevant_from=relevant_from, known_from=known_from)
        self._space, self._word_budget, self._title, self._requested_person_kind = space, words, title, person
        statements, kind = parse_description(space, description), select_passage_kind(space, passage)
        if space.schema[kind]:
            raise InputError(f"Expected a kind of passages, but {kind!r} is composed of parts.")
        thresholds = calibrate(space, kind)
        self._relevant_from = relevant_from or thresholds.relevant
        self._known_from = known_from or thresholds.related
        self._resume_known_from = known_from or thresholds.covered

        passages = list(require_texts(space, kind))
        topics = extract_topics(statements)
        has_terms = space.count_terms([topic.text for topic in topics]).matrix.sum(axis=1) > 0
        self._topics = list(dict.fromkeys(compress(topics, has_terms)))
        candidates = rank_candidates(space, description, self._topics, passages, self._relevant_from)
        if not candidates:
            raise InputError(
                f"No {kind} is relevant to the description at relevant_from={self._relevant_from:.2f}. "
                "Extend the description, or add its manuals. Not covered: "
                f"{shorten('; '.join(topic.text for topic in self._topics), _MAX_TOPIC_LIST_LENGTH)}"
            )
        rows = np.array([candidate.row for candidate in candidates])
        offsets = np.arange(-CONTEXT_RADIUS, CONTEXT_RADIUS + 1)
        context_rows = np.unique(np.clip(rows[:, None] + offsets, 0, len(passages) - 1))
        # The candidates with their neighbors, in document order, and each candidate's index in that list.
        self._context = [passages[row] for row in context_rows]
        self._context_indices = context_rows.searchsorted(rows)
        units = [passages[row] for row in rows]
        self._candidates = [
            Lesson(unit, candidate.relevance, candidate.statement, len(unit.text.split()), candidate.topics)
            for unit, candidate in zip(units, candidates, strict=True)
        ]
        self._is_duplicate = (
            create_scorer(space, units, units).score_rows() >= thresholds.repeated - SCORE_TOLERANCE
        )

    def partition_people(self, where: Where | None = None) -> tuple[list[str], list[str]]:
        """Partition the people who match a filter by whether they have a record.

        Args:
            where: A filter on the people's kept columns.

        Returns:
            The sorted ids with a record, and the sorted ids without one.

        Raises:
            InputError: If no person with a record matches `where`.
        """
        space, kind = self._space, self._person_kind
        ids = sorted(compress(space.ids(kind), space.mask(kind, where)))
        ids_with_record = set(compress(space.ids(kind), np.count_nonzero(space.vectors(kind), axis=1)))
        if ids_with_record.isdisjoint(ids):
            raise InputError(f"No {kind} with a record passes the filter.")
        return [id for id in ids if id in ids_with_record], [id for id in ids if id not in ids_with_record]

    def for_novice(self) -> TrainingDocument:
        """Return the document for a reader without experience."""
        return self._build_document(None, [], np.zeros((0, len(self._context))))

    def for_person(self, person: str) -> TrainingDocument:
        """Select the relevant passages that a person's record does not cover.

        Args:
            person: The person's id.

        Returns:
            The person's document.

        Raises:
            InputError: If the person has no record.
            NotFoundError: If there is no such person.
        """
        return next(self.for_people([person]))

    def for_people(self, people: Sequence[str]) -> Iterator[TrainingDocument]:
        """Generate the documents of several people, in batches.

        Args:
            people: Person ids. All are validated before the first document is yielded.

        Yields:
            One document for each id, in order.

        Raises:
            InputError: If a person has no record.
            NotFoundError: If an id is unknown.
        """
        records = self._load_records(people)
        for batch in batched(people, _PERSON_BATCH_SIZE, strict=False):
            tasks = list(dict.fromkeys(task for person in batch for task in records[person]))
            rows_by_task, scores = {task: row for row, task in enumerate(tasks)}, self._score_tasks(tasks)
            for person in batch:
                task_rows = [rows_by_task[task] for task in records[person]]
                yield self._build_document(person, records[person], scores[task_rows])

    def _score_tasks(self, tasks: list[TextUnit]) -> np.ndarray:
        """Return scores of shape (len(tasks), len(context)); 0 for a weak match with a resume's statement.

        A resume has dozens of fragments, of which some would match any passage by chance.
        """
        scorer = create_scorer(self._space, tasks, self._context)
        scores, person_kind = scorer.score_rows(), self._person_kind
        rows = np.flatnonzero([task.kind == person_kind for task in tasks])
        scores[rows] *= (scorer.count_shared_terms(rows) >= _MIN_RESUME_SHARED_TERMS) & (
            scores[rows] >= self._resume_known_from
        )
        return scores

    @property
    def _person_kind(self) -> str:
        """Resolved on use, because a novice's document requires no people in the space."""
        return self._space.schema.resolve_person_kind(self._requested_person_kind)

    def _load_records(self, people: Sequence[str]) -> dict[str, list[TextUnit]]:
        """Return each person's tasks. Raises InputError if a person has none."""
        kind, records = self._person_kind, defaultdict[str, list[TextUnit]](list)
        owners_by_text = collect_texts(self._space, kind, people) if people else {}
        if ids_without_parts := set(people).difference(*owners_by_text.values()):
            owners_by_text |= {
                unit: [unit.id] for unit in load_texts(self._space, kind, list(ids_without_parts))
            }
        for unit, owners in owners_by_text.items():
            # In a free-text record, such as a resume, each statement is a task.
            tasks = (
                [replace(unit, text=text) for text in extract_work_statements(unit.text)]
                if unit.kind == kind
                else [unit]
            )
            for owner in owners:
                records[owner] += tasks
        if empty_ids := [person for person in people if not records[person]]:
            raise InputError(
                f"The {kind} {empty_ids[0]!r} has no record. Request a novice's document instead."
            )
        return records

    def _build_document(
        self, person: str | None, tasks: list[TextUnit], scores: np.ndarray
    ) -> TrainingDocument:
        """Fill the word budget greedily, in priority order. `scores` has shape (len(tasks), len(context))."""
        context_indices, candidates = self._context_indices, self._candidates
        familiarity = smooth_scores(scores.max(axis=0, initial=0), self._context)[context_indices]
        is_known = familiarity >= self._known_from
        selected, remaining_words, duplicates, over_budget_count = (
            list[int](),
            self._word_budget,
            list[int](),
            0,
        )
        for index in np.flatnonzero(~is_known).tolist():
            if self._is_duplicate[index, selected].any():
                duplicates.append(index)
            elif candidates[index].words > remaining_words or (
                over_budget_count and remaining_words < _MIN_REMAINING_BUDGET * self._word_budget
            ):
                over_budget_count += 1
            else:
                selected.append(index)
                remaining_words -= candidates[index].words
        return TrainingDocument(
            title=self._title,
            person=person,
            version=self._space.version,
            lessons=[candidates[index] for index in sorted(selected, key=context_indices.__getitem__)],
            words=self._word_budget - remaining_words,
            budget=self._word_budget,
            known=[
                KnownPassage(
                    candidates[index].passage.id,
                    candidates[index].passage.source,
                    tasks[scores[:, context_indices[index]].argmax()],
                    float(familiarity[index]),
                    candidates[index].topics,
                )
                for index in sorted(np.flatnonzero(is_known).tolist(), key=context_indices.__getitem__)
            ],
            uncovered=self._find_uncovered([*selected, *duplicates, *np.flatnonzero(is_known).tolist()]),
            repeats=len(duplicates),
            over_budget=over_budget_count,
            relevant_from=self._relevant_from,
            known_from=self._known_from,
        )

    def _find_uncovered(self, indices: list[int]) -> list[UncoveredTopic]:
        """Return the topics that none of the candidates at `indices` covers."""
        covered = {topic for index in indices for topic in self._candidates[index].topics}
        available = {topic for lesson in self._candidates for topic in lesson.topics}
        return [
            UncoveredTopic(topic, "over the budget" if topic in available else "no reading")
            for topic in self._topics
            if topic not in covered
        ]
