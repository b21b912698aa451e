"""The scores that unrelated people reach in a space, estimated by withholding tasks.

A sample of tasks serves as needs. For each, the tasks of its occupation, or else of the records that have it,
are withheld. The scores of what remains are those of chance matches.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.apps.workforce.array_operations import reduce_row_maxima
from lsa_pipeline.apps.workforce.task_list import IDENTICAL_TEXT_SCORE
from lsa_pipeline.utils.concurrency import locked_cached_property

if TYPE_CHECKING:
    from lsa_pipeline.apps.workforce.workforce import Workforce

_PROBE_COUNT, _PERSON_SAMPLE_SIZE, _NEED_PROBE_COUNT = 200, 200, 48
_NEED_WORD_COUNT = 8  # the length of a typical need of one sentence
# The probability that an unrelated task counts as similar to some task of one person, and of one group.
_PERSON_FALSE_POSITIVE_RATE, _GROUP_FALSE_POSITIVE_RATE = 0.005, 0.02
# In a small space, the tail of the sample consists of related tasks, or is empty.
_MIN_THRESHOLD, _MAX_PERSON_THRESHOLD, _MAX_GROUP_THRESHOLD = 0.5, 0.62, 0.72
_COSINE_LIMITS = 0.5, 0.85
# A plausible score, as fractions of the median scores of a task's own owner and of the best other owner.
# A need is worded unlike any task, so both are below 1. They depend on what the owners are.
_COMPOSED_FRACTIONS, _RECORD_FRACTIONS = (0.55, 0.45), (0.47, 0.5)
_ENCODED_RECORD_FRACTIONS = 0.47, 0.65  # an encoder gives unrelated free text a higher score


class Calibration:
    """The null distributions of task similarities and of person scores. Each is computed on first use."""

    def __init__(self, workforce: Workforce) -> None:
        self._workforce, rng = workforce, np.random.default_rng(0)
        self._probe_rows = rng.permutation(len(workforce.inventory))[:_PROBE_COUNT]
        self._person_rows = rng.permutation(np.flatnonzero(workforce.has_record))[:_PERSON_SAMPLE_SIZE]

    def get_similarity_threshold(self, member_count: int) -> float:
        """Return the similarity that an unrelated task rarely has to any task of `member_count` people."""
        rate = min(_PERSON_FALSE_POSITIVE_RATE, _GROUP_FALSE_POSITIVE_RATE / member_count)
        max_threshold = _MAX_PERSON_THRESHOLD if rate == _PERSON_FALSE_POSITIVE_RATE else _MAX_GROUP_THRESHOLD
        return float(np.clip(np.quantile(self._chance_similarities, 1 - rate), _MIN_THRESHOLD, max_threshold))

    @locked_cached_property
    def min_score(self) -> float:
        """The lowest plausible score, from those of a task's own owner and of the best other one."""
        workforce, rows = self._workforce, self._probe_rows[:_NEED_PROBE_COUNT]
        texts = [" ".join(text.split()[:_NEED_WORD_COUNT]) for text in workforce.inventory.texts[rows]]
        own_scores, chance_scores = [], []
        for scores, task_owners in zip(
            workforce.owners.score_owners(texts), self._find_owners(rows), strict=True
        ):
            own_scores.append(scores[task_owners.indices].max(initial=0))
            scores[task_owners.indices] = 0
            chance_scores.append(scores.max())
        record_fractions = _ENCODED_RECORD_FRACTIONS if workforce.space.encoder else _RECORD_FRACTIONS
        fractions = record_fractions if workforce.task is None else _COMPOSED_FRACTIONS
        return max(float(np.max(np.median([own_scores, chance_scores], axis=1) * fractions)), 0.01)

    @locked_cached_property
    def min_cosine(self) -> float:
        """The cosine that two people without a common owner rarely reach."""
        workforce, rows = self._workforce, self._person_rows
        vectors = np.array([workforce.space.vector(workforce.person, id) for id in workforce.ids[rows]])
        affinities = workforce.owners.affinities[rows]
        cosines = (vectors @ vectors.T)[(affinities @ affinities.T).toarray() == 0]
        threshold = np.quantile(np.append(cosines, 0), 1 - _PERSON_FALSE_POSITIVE_RATE)
        return float(np.clip(threshold, *_COSINE_LIMITS))

    @locked_cached_property
    def _chance_similarities(self) -> np.ndarray:
        """The highest similarity of each probe on each unrelated record."""
        workforce, inventory = self._workforce, self._workforce.inventory
        records, probes = workforce.records[self._person_rows], inventory.take(self._probe_rows)
        similarities = workforce.compute_similarity(inventory.take(records.indices), probes)
        best = np.array([reduce_row_maxima(column, records.indptr) for column in similarities.T])
        overlaps = self._find_owners(self._probe_rows) @ workforce.owners.affinities[self._person_rows].T
        return np.append(best[(overlaps.toarray() == 0) & (best < IDENTICAL_TEXT_SCORE)], 0)

    def _find_owners(self, task_rows: np.ndarray) -> csr_array:
        """Return the indicators of each task's owners, of shape (len(task_rows), owner_count)."""
        return csr_array(self._workforce.owners.tasks[:, task_rows].T)
