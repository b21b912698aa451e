"""Whether a person is a strong match for a need, a possible one, or none, and why."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal

import numpy as np

from lsa_pipeline.apps.workforce.need_scoring import NeedScores
from lsa_pipeline.apps.workforce.task_list import UNKNOWN_TEXT
from lsa_pipeline.apps.workforce.workforce import Workforce

Strength = Literal["strong", "possible", "none"]
"""How plausible it is that a person suits the work."""

STRENGTHS: tuple[Strength, ...] = ("none", "possible", "strong")  # indexed by level

# The thresholds of the levels "possible" and "strong", in each of three measures.
# Scores are in multiples of `Calibration.min_score`. They count for more if there are no owners to compare.
_SCORE_THRESHOLDS, _RECORD_SCORE_THRESHOLDS = (1.0, 1.2), (1.0, 1.45)
_LOGIT_THRESHOLDS = -0.3, 0.25
_SHARED_THRESHOLDS = 0.25, 0.55  # the fraction of the required tasks that the person has done
# Logistic regressions on 90 model-labelled roles: the coefficients and the intercept.
_LEXICAL_MODEL, _ENCODER_MODEL = ((0.63, 12.0, 4.8), -15.7), ((0.75, 17.6, 7.4), -23.5)
_MIN_COVERED_COUNT, _MIN_COVERED_FRACTION = 3, 0.5  # fewer similar tasks can be chance


def assess_people(workforce: Workforce, scores: NeedScores) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's level, an index into `STRENGTHS`, and the owner behind their score, or -1."""
    relative_scores = scores.scores / workforce.calibration.min_score
    if workforce.owners.are_records:
        levels = _to_levels(relative_scores, _RECORD_SCORE_THRESHOLDS)
        owner_indices = np.full(len(levels), -1)
    else:
        owner_indices, affinities = workforce.owners.find_best_owners(scores.owner_scores, scores.rows)
        logits = _compute_logits(workforce, scores, owner_indices, affinities)
        levels = np.minimum(
            _to_levels(relative_scores, _SCORE_THRESHOLDS), _to_levels(logits, _LOGIT_THRESHOLDS)
        )
    covered_counts, task_count = scores.covered_counts, max(1, len(scores.required))
    if (scores.required.text_codes != UNKNOWN_TEXT).any():
        # The need lists tasks of the inventory, so the occupation alone is weaker evidence.
        levels = np.minimum(levels, 1 + (covered_counts > 0))
    is_covered = covered_counts >= max(_MIN_COVERED_COUNT, _MIN_COVERED_FRACTION * task_count)
    shared_levels = _to_levels(scores.shared_counts / task_count, _SHARED_THRESHOLDS)
    return np.maximum(np.maximum(levels, shared_levels), is_covered), owner_indices


def assess_pair(workforce: Workforce, cosine: float, statuses: list[str]) -> Strength:
    """Return the strength of a match of two objects, from their cosine and from their tasks' `statuses`."""
    min_cosine = workforce.calibration.min_cosine
    credit = (statuses.count("shared") + statuses.count("similar") / 2) / len(statuses)
    cosine_level = bisect_right((min_cosine, (1 + min_cosine) / 2), cosine)
    return STRENGTHS[max(cosine_level, bisect_right(_SHARED_THRESHOLDS, credit))]


def _compute_logits(
    workforce: Workforce, scores: NeedScores, owner_indices: np.ndarray, affinities: np.ndarray
) -> np.ndarray:
    """Return the log-odds that each person is right for the work.

    If the space has an occupation that fits the need much better than a person's own, and the two are
    unrelated, that person matches only by a few words. Without an encoder the search score itself can rest
    on one rare word, so the best owners are those of a second ranking.
    """
    owners, has_encoder = workforce.owners, bool(workforce.space.encoder)
    reference_scores = scores.owner_scores if has_encoder else owners.score_term_coverage(scores.required)
    features = [
        scores.scores / workforce.calibration.min_score,
        scores.context_scores / max(float(scores.owner_scores.max()), 1e-9),
        affinities * owners.compute_agreement(reference_scores, owner_indices),
    ]
    coefficients, intercept = _ENCODER_MODEL if has_encoder else _LEXICAL_MODEL
    return np.dot(coefficients, features) + intercept


def explain_strengths(workforce: Workforce, scores: NeedScores) -> Iterator[tuple[Strength, str]]:
    """Yield each person's strength, and one sentence with the main reason for it."""
    get_label, best_owner = workforce.owners.get_label, int(scores.owner_scores.argmax())
    is_weak = scores.scores < workforce.calibration.min_score
    columns = *assess_people(workforce, scores), is_weak, scores.covered_counts
    for level, owner, has_low_score, covered_count in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        if has_low_score and not level:
            reason = "The record has little in common with the work"
        elif owner < 0 or has_low_score:
            reason = "The record resembles the work"
        elif owner != best_owner:
            reason = (
                f"Has experience of {get_label(owner)}, but the work is more like {get_label(best_owner)}"
            )
        elif level:
            reason = f"Has experience of {get_label(owner)}, which matches the description best"
        else:
            reason = f"Has experience of {get_label(owner)}, but other work matches about as well"
        yield (
            STRENGTHS[level],
            f"{reason}; shared or similar tasks: {covered_count} of {len(scores.required)}.",
        )


def _to_levels(values: np.ndarray, thresholds: tuple[float, float]) -> np.ndarray:
    return (values >= thresholds[0]).view(np.int8) + (values >= thresholds[1])
