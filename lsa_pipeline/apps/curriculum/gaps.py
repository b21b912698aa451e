"""Coverage of tasks by courses: the tasks that are not taught, and the passages that are not needed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.apps.curriculum.calibration import calibrate, validate_thresholds
from lsa_pipeline.apps.curriculum.content import (
    TextUnit,
    find_most_common_kind,
    is_reference_matter,
    load_texts,
    require_texts,
    smooth_scores,
)
from lsa_pipeline.apps.curriculum.descriptions import split_descriptions
from lsa_pipeline.apps.curriculum.similarity import PairwiseScorer, build_membership, vectorize_texts
from lsa_pipeline.apps.curriculum.subjects import (
    CHAPTER_RADIUS,
    average_neighbors,
    build_owner_membership,
    find_on_subject_passages,
    sample_reference_jobs,
)
from lsa_pipeline.space import Space
from lsa_pipeline.utils.results import create_table_method

VERDICTS = "untaught", "uncertain", "taught", "unneeded", "uncertain_passages", "needed"

_MAX_EVIDENCE_COUNT = 3
# A containment is the fraction of a task's squared term weights that is on terms of some passages. These are
# its minimums for one passage to teach the task, for several to teach it together, and for the passages on
# the job's subject to mention it at all.
_MIN_CONTAINMENT, _MIN_JOINT_CONTAINMENT, _MIN_MENTION_CONTAINMENT = 0.4, 0.5, 0.15
# A broad task is taught by this many passages together, if their mean score is this fraction of `covered`.
_JOINT_PASSAGE_COUNT, _JOINT_SCORE_FACTOR = 5, 0.78
# The best of n chance scores grows as log(n). This factor, in units of `related`, keeps below that score.
_CHANCE_SCORE_FACTOR = 0.07
# Added to that minimum, in the same units, as less of the chapter and document is on the subject.
_OFF_SUBJECT_PENALTY = 1.7


@dataclass(frozen=True)
class CoverageMatch:
    """A task and its passages, or a passage and its tasks.

    Attributes:
        item: The task or the passage. The tasks of one long description share its id.
        owners: The ids of the occupations or courses that contain `item`.
        score: The similarity to `nearest`. A passage's score is smoothed over its neighbors.
        nearest: The most similar counterpart, or None if none has a positive score. If there are
            `matches`, it is the first of them.
        matches: The counterparts that support the verdict, best first: up to three passages, or one task.
            It is empty for an untaught task or an unneeded passage.
    """

    item: TextUnit
    owners: list[str]
    score: float
    nearest: TextUnit | None
    matches: list[TextUnit]


@dataclass(frozen=True)
class Coverage:
    """Tasks and passages, partitioned by verdict.

    Attributes:
        taught_from: The minimum score at which one passage teaches a task.
        needed_from: The minimum score of a needed passage.
        untaught: The tasks without evidence in the courses, in ascending order of score.
        uncertain: The tasks whose evidence does not decide, in the same order.
        taught: The tasks that a passage teaches, in the same order.
        unneeded: The passages on no job's subject, in document order.
        uncertain_passages: The passages whose evidence does not decide, in the same order.
        needed: The passages that match a task and are on its job's subject, in the same order.
    """

    taught_from: float
    needed_from: float
    untaught: list[CoverageMatch]
    uncertain: list[CoverageMatch]
    taught: list[CoverageMatch]
    unneeded: list[CoverageMatch]
    uncertain_passages: list[CoverageMatch]
    needed: list[CoverageMatch]

    to_arrow = create_table_method(*VERDICTS, label="finding")


def coverage(
    space: Space,
    kind: str,
    to: str,
    ids: Sequence[str] = (),
    to_ids: Sequence[str] = (),
    *,
    taught_from: float | None = None,
    needed_from: float | None = None,
) -> Coverage:
    """Compare the passages of courses with the tasks of occupations, or with the items of exams.

    Args:
        space: An open space.
        kind: The kind that holds the courses, or the passages themselves.
        to: The kind that holds the occupations, or the tasks themselves. A long description is split into
            its tasks.
        ids: The objects of `kind` to compare; all by default.
        to_ids: The objects of `to` to compare; all by default.
        taught_from: The score, in (0, 1], that alone makes a task taught. By default a task must reach
            `Thresholds.covered` with a passage that has its main terms.
        needed_from: The score, in (0, 1], that alone makes a passage needed. By default a passage must reach
            `Thresholds.related` and be on the job's subject.

    Returns:
        The tasks and the passages by verdict, each with its counterparts.

    Raises:
        InputError: If a threshold is out of range, an object has no text, or there are too many pairs.
        NotFoundError: If a kind or an id is unknown.
    """
    validate_thresholds(taught_from=taught_from, needed_from=needed_from)
    comparison = _Comparison(space, require_texts(space, kind, ids), require_texts(space, to, to_ids), to)
    return comparison.classify(taught_from, needed_from)


class _Comparison:
    """The scores of tasks against passages, and the passages that are on the subject of each task's job."""

    def __init__(
        self,
        space: Space,
        passage_owners: dict[TextUnit, list[str]],
        job_owners: dict[TextUnit, list[str]],
        job_kind: str,
    ) -> None:
        passage_kind = find_most_common_kind(passage_owners)
        self._thresholds = calibrate(space, passage_kind)
        self._passage_owners, self._task_owners = passage_owners, split_descriptions(space, job_owners)
        self._tasks = list(self._task_owners)

        # A passage's context is its neighbors in the document, whether or not the course includes them.
        documents = {passage.document for passage in passage_owners} - {""}
        context = [passage for passage in load_texts(space, passage_kind) if passage.document in documents]
        others = sorted(passage_owners.keys() - context, key=lambda unit: (passage_owners[unit], unit.id))
        self._passages = [*context, *others]
        self._is_in_course = np.array([passage in passage_owners for passage in self._passages])
        # A glossary has the terms of many tasks, and teaches none.
        self._is_instruction = ~np.array([*map(is_reference_matter, self._passages)])
        self._groups = [passage.document or passage_owners[passage][0] for passage in self._passages]

        reference_owners = sample_reference_jobs(space, job_kind)
        tasks, passages, job_texts, reference_texts = vectorize_texts(
            space, self._tasks, self._passages, list(job_owners), list(reference_owners)
        )
        self._scorer = PairwiseScorer(tasks, passages)
        job_ids, job_membership = build_owner_membership(list(job_owners.values()))
        job_passages = find_on_subject_passages(
            job_texts.compute_centroids(job_membership),
            reference_texts.compute_centroids(build_owner_membership(list(reference_owners.values()))[1]),
            passages,
            self._groups,
            self._thresholds.related,
        )
        self._job_passages = csr_array(job_passages * self._is_in_course)
        self._job_terms = self._job_passages @ passages.terms.sign()
        job_rows = {id: row for row, id in enumerate(job_ids)}
        self._task_jobs = build_membership(
            [[job_rows[id] for id in owners] for owners in self._task_owners.values()], len(job_ids)
        )

    def classify(self, taught_from: float | None, needed_from: float | None) -> Coverage:
        """Return the verdicts. The parameters are those of `coverage`."""
        matches, columns = defaultdict[str, list[CoverageMatch]](list), np.arange(len(self._passages))
        best_scores, best_task_rows = np.zeros(len(columns)), np.zeros(len(columns), int)
        for block, scores in self._scorer.iter_blocks():
            best_task_rows = np.where(
                scores.max(axis=0) > best_scores, block.start + scores.argmax(axis=0), best_task_rows
            )
            best_scores = np.maximum(best_scores, scores.max(axis=0))
            for verdict, match in self._classify_tasks(block, scores * self._is_in_course, taught_from):
                matches[verdict].append(match)
        for task_matches in matches.values():
            task_matches.sort(key=lambda match: match.score)
        for verdict, match in self._classify_passages(best_scores, best_task_rows, needed_from):
            matches[verdict].append(match)
        return Coverage(
            taught_from or self._thresholds.covered,
            needed_from or self._thresholds.related,
            *(matches[verdict] for verdict in VERDICTS),
        )

    def _classify_tasks(
        self, block: slice, scores: np.ndarray, taught_from: float | None
    ) -> Iterator[tuple[str, CoverageMatch]]:
        scorer, thresholds = self._scorer, self._thresholds
        is_on_subject = (self._task_jobs[block] @ self._job_passages).toarray() > 0
        containment, weights = scorer.compute_containment(block), scorer.rows.terms[block].power(2)
        min_shared_terms = np.minimum(np.diff(weights.indptr), 2)[:, None]
        is_close = (scores >= thresholds.covered) & (scorer.count_shared_terms(block) >= min_shared_terms)
        if taught_from:
            teaches = scores >= taught_from
        else:
            teaches = is_close & (containment >= _MIN_CONTAINMENT) & self._is_instruction
            teaches &= is_on_subject | (scores >= thresholds.paraphrased)
            teaches |= self._find_joint_evidence(scores * is_on_subject * self._is_instruction, weights)

        mentioned_weights = (weights * (self._task_jobs[block] @ self._job_terms).sign()).sum(axis=1)
        is_mentioned = np.maximum(mentioned_weights[:, None], containment) >= _MIN_MENTION_CONTAINMENT
        chapter_shares, document_shares = (
            average_neighbors(is_on_subject, self._groups, radius)
            for radius in (CHAPTER_RADIUS, len(self._groups))
        )
        off_subject_shares = 1 - (chapter_shares + document_shares) / 2
        min_scores = thresholds.related * (
            _CHANCE_SCORE_FACTOR * np.log1p(is_on_subject.sum(axis=1, keepdims=True))
            + _OFF_SUBJECT_PENALTY * off_subject_shares**2
        )
        may_teach = np.where(
            is_on_subject,
            is_close | (is_mentioned & (scores >= min_scores)),
            is_close & (containment >= _MIN_CONTAINMENT),
        )
        for task, row, is_teaching, is_possible in zip(
            self._tasks[block], scores, teaches, may_teach, strict=True
        ):
            verdict = "taught" if is_teaching.any() else "uncertain" if is_possible.any() else "untaught"
            columns = np.flatnonzero(is_teaching if verdict == "taught" else is_possible)
            if verdict == "uncertain" and self._is_instruction[columns].any():
                columns = columns[self._is_instruction[columns]]
            columns = columns[np.argsort(-row[columns], kind="stable")[:_MAX_EVIDENCE_COUNT]]
            best = columns[0] if len(columns) else row.argmax()
            nearest = self._passages[best] if row[best] > 0 else None
            evidence = [self._passages[column] for column in columns]
            yield verdict, CoverageMatch(task, self._task_owners[task], float(row[best]), nearest, evidence)

    def _find_joint_evidence(self, scores: np.ndarray, weights: csr_array) -> np.ndarray:
        """Return a mask, shaped as `scores`, of each task's best passages if they teach it together."""
        count = min(_JOINT_PASSAGE_COUNT, scores.shape[1])
        columns = np.argpartition(-scores, count - 1, axis=1)[:, :count]
        mean_scores = np.take_along_axis(scores, columns, axis=1).sum(axis=1) / _JOINT_PASSAGE_COUNT
        selection = build_membership(columns.tolist(), scores.shape[1]) * (scores > 0)
        containment = (weights * (selection @ self._scorer.columns.terms).sign()).sum(axis=1)
        is_taught = (mean_scores >= _JOINT_SCORE_FACTOR * self._thresholds.covered) & (
            containment >= _MIN_JOINT_CONTAINMENT
        )
        return (selection.toarray() > 0) & is_taught[:, None]

    def _classify_passages(
        self, best_scores: np.ndarray, best_task_rows: np.ndarray, needed_from: float | None
    ) -> Iterator[tuple[str, CoverageMatch]]:
        scores, is_on_subject = smooth_scores(best_scores, self._passages), self._job_passages.sum(axis=0) > 0
        is_needed = (
            scores >= needed_from if needed_from else is_on_subject & (scores >= self._thresholds.related)
        )
        may_be_needed = is_on_subject | (best_scores >= self._thresholds.covered)
        for column in np.flatnonzero(self._is_in_course):
            passage = self._passages[column]
            nearest = self._tasks[best_task_rows[column]] if best_scores[column] > 0 else None
            verdict = (
                "needed"
                if is_needed[column]
                else "uncertain_passages"
                if may_be_needed[column]
                else "unneeded"
            )
            evidence = [nearest] if nearest and verdict != "unneeded" else []
            owners = self._passage_owners[passage]
            yield verdict, CoverageMatch(passage, owners, float(scores[column]), nearest, evidence)
