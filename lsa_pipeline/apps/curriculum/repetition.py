"""Detecting passages that several courses repeat."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lsa_pipeline.apps.curriculum.calibration import SCORE_TOLERANCE, calibrate, validate_thresholds
from lsa_pipeline.apps.curriculum.content import (
    TextUnit,
    find_most_common_kind,
    is_reference_matter,
    require_texts,
)
from lsa_pipeline.apps.curriculum.duplicates import DuplicateGroup, find_duplicates, normalize_text
from lsa_pipeline.apps.curriculum.similarity import MAX_PAIRS, PairwiseScorer, vectorize_texts
from lsa_pipeline.space import Space
from lsa_pipeline.utils.results import ResultList

_MIN_PROSE_WORD_COUNT = 30

# Each passage with the passages that repeat it and their scores, in ascending order of score.
type _Neighbors = Iterator[tuple[TextUnit, list[tuple[TextUnit, float]]]]


@dataclass(frozen=True)
class Repeat:
    """A passage that another course repeats.

    Attributes:
        course: The id of the course that contains `passage`.
        passage: The passage.
        other_course: The id of the course that repeats it.
        other: The most similar passage of `other_course`.
        score: The similarity of the two passages.
    """

    course: str
    passage: TextUnit
    other_course: str
    other: TextUnit
    score: float


@dataclass(frozen=True)
class CourseRepetition:
    """How much of one course another course repeats.

    Attributes:
        course: The first course's id.
        other_course: The second course's id.
        passages: The number of passages of `course` that `other_course` repeats.
        share: Their fraction of the text length of `course`.
    """

    course: str
    other_course: str
    passages: int
    share: float


@dataclass(frozen=True)
class Repeats:
    """The repeated content of a set of courses or exams.

    Attributes:
        threshold: The minimum score of a repeat. It is 1 if there were too many texts to score every pair,
            so that only identical texts were matched.
        courses: The share of each course that each other one repeats, in descending order.
        passages: The pairs of passages, each once. `Repeat.course` is the course with the larger share.
        duplicates: The groups of identical texts within one course or exam.
    """

    threshold: float
    courses: list[CourseRepetition]
    passages: list[Repeat]
    duplicates: list[DuplicateGroup]

    def list_pairs(self) -> ResultList[Repeat]:
        """Return `passages`, and then each group's first text paired with each of its duplicates."""
        duplicate_pairs = [
            Repeat(group.course, group.texts[0], group.course, text, 1.0)
            for group in self.duplicates
            for text in group.texts[1:]
        ]
        return ResultList(self.passages + duplicate_pairs, Repeat)

    def to_arrow(self) -> pa.Table:
        """Return a table with one row for each item of `list_pairs`."""
        return self.list_pairs().to_arrow()


def repeats(space: Space, kind: str, ids: Sequence[str] = (), *, threshold: float | None = None) -> Repeats:
    """Find the content that two courses both have, in any wording, and the duplicates within each.

    Args:
        space: An open space.
        kind: The kind that holds the courses or exams.
        ids: The objects to compare; all by default. For one object, only its duplicates are found.
        threshold: The minimum score of a repeat, in (0, 1]. Defaults to `Thresholds.paraphrased` for
            passages of prose, and to `Thresholds.repeated` for other texts.

    Returns:
        The repeated passages, totals for each pair of courses, and the duplicates.

    Raises:
        InputError: If a course has no text, or `threshold` is out of range.
        NotFoundError: If `kind` or an id is unknown.
    """
    validate_thresholds(threshold=threshold)
    owners = {unit: courses for unit, courses in require_texts(space, kind, ids).items() if unit.text}
    passages, course_lengths = list(owners), Counter[str]()
    for passage, courses in owners.items():
        course_lengths.update(dict.fromkeys(courses, len(passage.text)))
    if len(course_lengths) < 2:
        return Repeats(threshold or 1.0, [], [], find_duplicates(owners))
    if len(passages) ** 2 > MAX_PAIRS:
        min_scores, neighbors = np.ones(1), _iter_identical_texts(passages)
    else:
        min_scores = np.full(len(passages), threshold) if threshold else _select_thresholds(space, passages)
        neighbors = _iter_similar_texts(space, passages, min_scores)

    repeats_by_pair: dict[tuple[str, str], list[Repeat]] = defaultdict(list)
    for passage, scored_passages in neighbors:
        best_matches = {course: match for match in scored_passages for course in owners[match[0]]}
        for course in owners[passage]:
            for other_course in best_matches.keys() - {course}:
                repeats_by_pair[course, other_course].append(
                    Repeat(course, passage, other_course, *best_matches[other_course])
                )
    totals = [
        CourseRepetition(
            course,
            other_course,
            len(pair_repeats),
            sum(len(repeat.passage.text) for repeat in pair_repeats) / course_lengths[course],
        )
        for (course, other_course), pair_repeats in repeats_by_pair.items()
    ]
    totals.sort(key=lambda total: (-total.share, total.course, total.other_course))
    return Repeats(
        float(min_scores.min()), totals, _merge_directions(totals, repeats_by_pair), find_duplicates(owners)
    )


def _select_thresholds(space: Space, passages: list[TextUnit]) -> np.ndarray:
    """Return each passage's minimum score. Short texts and lists of terms reach high scores by chance."""
    thresholds = calibrate(space, find_most_common_kind(passages))
    is_prose = [
        bool(unit.document)
        and len(unit.text.split()) >= _MIN_PROSE_WORD_COUNT
        and not is_reference_matter(unit)
        for unit in passages
    ]
    return np.where(is_prose, thresholds.paraphrased, max(thresholds.paraphrased, thresholds.repeated))


def _iter_similar_texts(space: Space, passages: list[TextUnit], min_scores: np.ndarray) -> _Neighbors:
    [vectors] = vectorize_texts(space, passages)
    for block, block_scores in PairwiseScorer(vectors, vectors).iter_blocks():
        for passage, scores, min_score in zip(passages[block], block_scores, min_scores[block], strict=True):
            (columns,) = (scores >= np.maximum(min_scores, min_score) - SCORE_TOLERANCE).nonzero()
            columns = columns[np.argsort(scores[columns], kind="stable")]
            yield passage, [(passages[column], float(scores[column])) for column in columns if scores[column]]


def _iter_identical_texts(passages: list[TextUnit]) -> _Neighbors:
    groups = defaultdict[str, list[tuple[TextUnit, float]]](list)
    for passage in passages:
        groups[normalize_text(passage.text)].append((passage, 1.0))
    return ((passage, group) for group in groups.values() for passage, _ in group)


def _merge_directions(
    totals: list[CourseRepetition], repeats_by_pair: dict[tuple[str, str], list[Repeat]]
) -> list[Repeat]:
    """Return the repeats of both directions without mirror images, oriented as the first in `totals`."""
    merged, seen_pairs = dict[Repeat, None](), set[tuple[str, str]]()
    for total in totals:
        pair = total.course, total.other_course
        if pair[::-1] in seen_pairs:
            continue
        seen_pairs.add(pair)
        forward = {(repeat.passage, repeat.other): repeat for repeat in repeats_by_pair[pair]}
        merged |= dict.fromkeys(forward.values())
        for repeat in repeats_by_pair.get(pair[::-1], []):
            if (repeat.other, repeat.passage) not in forward:
                merged[
                    Repeat(total.course, repeat.other, total.other_course, repeat.passage, repeat.score)
                ] = None
    return list(merged)
