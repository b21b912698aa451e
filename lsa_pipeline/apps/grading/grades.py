"""Grading of the answers to one question."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lsa_pipeline.apps.grading.alignment import Conflict
from lsa_pipeline.apps.grading.answer_batch import AnswerBatch
from lsa_pipeline.apps.grading.conflict_scoring import assess_conflicts
from lsa_pipeline.apps.grading.flags import compute_relevance, detect_keyword_stuffing, find_near_copies
from lsa_pipeline.apps.grading.marks import assign_marks
from lsa_pipeline.apps.grading.quantities import unify_quantities
from lsa_pipeline.apps.grading.references import match_reference
from lsa_pipeline.apps.grading.regression import Agreement, compute_agreement
from lsa_pipeline.apps.grading.spelling import correct_spelling
from lsa_pipeline.encoders.inference import load_inference_model
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space
from lsa_pipeline.text.arguments import to_text_list
from lsa_pipeline.utils.results import ResultList

MAX_ANSWERS, MAX_EXAMPLES, MAX_REFERENCES, MAX_TEXT_LENGTH = 20_000, 4_000, 200, 100_000


@dataclass(frozen=True)
class Grade:
    """The result for one answer.

    Attributes:
        score: The score, on `scale`.
        flags: Any of "empty", "off-topic", "conflict", "uncertain", "near-copy" and "keyword-stuffed".
        copy_of: For a near copy, the source's list ("answer", "reference" or "marked") and its index there.
        reference: Index of the closest reference; None without references.
        missed: The clauses of that reference that the answer does not cover.
        missed_words: The words of that reference that the answer does not cover.
        scale: "similarity" for a score from 0 to 1, or "marks" for one on the scale of the marked examples.
        conflicts: The words that contradict a reference; up to five.
    """

    score: float
    flags: list[str]
    copy_of: tuple[str, int] | None
    reference: int | None
    missed: list[str]
    missed_words: list[str]
    scale: Literal["similarity", "marks"]
    conflicts: list[Conflict]


class Grades(ResultList[Grade]):
    """A list with one grade for each answer.

    Attributes:
        agreement: Leave-one-out accuracy on the marked examples; None unless the scores are marks.
    """

    agreement: Agreement | None = None


def grade(
    space: Space,
    answers: Sequence[str],
    references: Sequence[str] | None = None,
    marked: Iterable[tuple[str, float]] | None = None,
    *,
    inference_model: str | os.PathLike[str] | None = None,
) -> Grades:
    """Score answers by their closest reference, by a regression on marked examples, or by both.

    An answer's score does not depend on the other answers.

    Args:
        space: A space that covers the question's subject.
        answers: Up to 20,000 answers to one question.
        references: Up to 200 correct answers.
        marked: Up to 4,000 pairs of a text and its mark, where a higher mark is better. If there are
            references and the marks are all equal, the marks are not used.
        inference_model: The name or directory of a natural language inference model, such as
            cross-encoder/nli-MiniLM2-L6-H768, which finds more conflicts. It needs the `encoders` extra.

    Returns:
        One grade for each answer, in order.

    Raises:
        InputError: If there are neither references nor two examples, a limit is exceeded, a text has more
            than 100,000 characters, a mark is not a finite number, or a reference has no words.
        LsaError: If `inference_model` cannot be loaded.
    """
    answers, references = to_text_list(answers), [] if references is None else to_text_list(references)
    examples, marks = _parse_examples([] if marked is None else marked)
    _validate_texts(space, answers, references, examples)
    model = load_inference_model(inference_model) if inference_model else None
    if references and len(set(marks)) < 2:
        examples, marks = [], marks[:0]
    texts = correct_spelling(space, [*examples, *answers], [*references, *examples])
    texts[len(examples) : len(examples)] = references
    batch = AnswerBatch(space, unify_quantities(texts, references or examples))
    reference_rows = range(len(examples), len(examples) + len(references))
    answer_rows = range(reference_rows.stop, len(batch.texts))

    matches = [match_reference(batch, row) for row in reference_rows]
    reference_scores = np.array([match.scores for match in matches])
    relevance, grades = compute_relevance(batch, marks, reference_rows), Grades([], Grade)
    conflicts, factors = assess_conflicts(space, texts, references, reference_scores, model)
    similarities = reference_scores.max(axis=0) if matches else None
    if examples:
        scores, is_uncertain = assign_marks(batch, marks, similarities, relevance, factors)
        grades.agreement = compute_agreement(scores[: len(marks)], marks)
    else:
        scores, is_uncertain = similarities * factors, np.zeros(len(texts), bool)

    source_rows = find_near_copies(batch, answer_rows)
    is_stuffed = detect_keyword_stuffing(batch, range(answer_rows.start))
    origins = [
        (name, index)
        for name, texts in (("marked", examples), ("reference", references), ("answer", answers))
        for index in range(len(texts))
    ]
    for row in answer_rows:
        conditions = {
            "empty": not batch.word_counts[row],
            "off-topic": batch.word_counts[row] and relevance[row] < 1,
            "conflict": conflicts[row],
            "uncertain": is_uncertain[row],
            "near-copy": row in source_rows,
            "keyword-stuffed": is_stuffed[row],
        }
        closest_index = int(reference_scores[:, row].argmax()) if matches else None
        match = None if closest_index is None else matches[closest_index]
        grades.append(
            Grade(
                score=float(scores[row]),
                flags=[flag for flag, applies in conditions.items() if applies],
                copy_of=origins[source_rows[row]] if row in source_rows else None,
                reference=closest_index,
                missed=match.clauses[match.is_clause_missed[row]].tolist() if match else [],
                missed_words=match.words[match.is_word_missed[row]].tolist() if match else [],
                scale="marks" if examples else "similarity",
                conflicts=conflicts[row],
            )
        )
    return grades


def _parse_examples(marked: Iterable[tuple[str, float]]) -> tuple[list[str], np.ndarray]:
    try:
        pairs = [(text, float(mark)) for text, mark in marked]
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected each marked example to be a text and a number: {error}.") from None
    marks = np.array([mark for _, mark in pairs])
    if not np.isfinite(marks).all():
        raise InputError(f"The mark of example {np.isfinite(marks).argmin() + 1} is not a finite number.")
    return to_text_list([text for text, _ in pairs]), marks


def _validate_texts(space: Space, answers: list[str], references: list[str], examples: list[str]) -> None:
    if not references and len(examples) < 2:
        raise InputError(
            f"Expected a reference answer, or two marked examples or more; found {len(examples)} marked."
        )
    for name, texts, max_count in (
        ("answer", answers, MAX_ANSWERS),
        ("reference", references, MAX_REFERENCES),
        ("marked example", examples, MAX_EXAMPLES),
    ):
        if len(texts) > max_count:
            raise InputError(f"One question can have {max_count:,} {name}s, and {len(texts):,} were given.")
        for number, text in enumerate(texts, 1):
            if len(text) > MAX_TEXT_LENGTH:
                raise InputError(
                    f"{name.capitalize()} {number} is {len(text):,} characters long; "
                    f"the limit is {MAX_TEXT_LENGTH:,}."
                )
    for number, text in enumerate(references, 1):
        if not AnswerBatch(space, [text]).terms:
            raise InputError(f"Reference {number} has no words.")
