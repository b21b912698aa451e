"""Conversion of the regression's predictions to marks, for answers that the examples do not represent."""

import numpy as np

from lsa_pipeline.apps.grading.answer_batch import AnswerBatch
from lsa_pipeline.apps.grading.features import extract_features
from lsa_pipeline.apps.grading.regression import predict_marks

_MIN_EXAMPLE_COUNT = 5
_MIN_SCALE_FRACTION = 0.5  # of the range from no credit to the highest mark, which the examples must span
_MAX_SIMILARITY_EXCESS = 0.2  # of an answer's score by references over that of the best example


def assign_marks(
    batch: AnswerBatch,
    marks: np.ndarray,
    similarities: np.ndarray | None,
    relevance: np.ndarray,
    conflict_factors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's mark, and a mask of the marks that the examples cannot support.

    Args:
        batch: The texts, of which the first `len(marks)` are the examples.
        marks: The examples' marks.
        similarities: Each text's score by references; None without references.
        relevance: The result of `compute_relevance`.
        conflict_factors: The fraction of its credit that each text keeps.
    """
    example_count, no_credit = len(marks), min(0, marks.min())
    credit = predict_marks(extract_features(batch, example_count, similarities), marks) - no_credit
    is_narrow = np.ptp(marks) <= _MIN_SCALE_FRACTION * (marks.max() - no_credit)
    is_uncertain = np.full(len(credit), is_narrow or example_count < _MIN_EXAMPLE_COUNT)
    if is_narrow:
        # No example shows a poor answer, so one that is less relevant than every example loses credit.
        credit *= (relevance / max(relevance[:example_count].min(), 1)).clip(0, 1)
    if similarities is not None:
        is_uncertain |= similarities > similarities[:example_count].max() + _MAX_SIMILARITY_EXCESS
    is_on_topic = relevance >= 1
    return no_credit + credit * conflict_factors * is_on_topic, is_uncertain & is_on_topic
