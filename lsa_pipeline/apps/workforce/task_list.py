"""Columnar lists of tasks, which come from the task inventory or from statements of free text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

UNKNOWN_TEXT = -1
IDENTICAL_TEXT_SCORE = 1.0  # the similarity of any other pair is lower


@dataclass(frozen=True)
class TaskList:
    """Parallel arrays with one row for each task."""

    ids: np.ndarray  # strings; None for free text
    texts: np.ndarray  # strings
    text_codes: np.ndarray  # the first inventory row with the same text, or UNKNOWN_TEXT
    term_ids: np.ndarray  # see `TermDictionary`
    vectors: np.ndarray
    embeddings: np.ndarray  # without columns if the space has no encoder

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> Self:
        """Return the tasks at `rows`."""
        return type(self)(*(column.take(rows, 0) for column in vars(self).values()))

    @classmethod
    def merge(cls, task_lists: Sequence[Self]) -> Self:
        """Concatenate `task_lists`, keeping only the first occurrence of each text."""
        merged = cls(*map(np.concatenate, zip(*(vars(tasks).values() for tasks in task_lists), strict=True)))
        first_rows = {text: row for row, text in reversed(list(enumerate(merged.texts.tolist())))}
        return merged if len(first_rows) == len(merged) else merged.take(np.sort(list(first_rows.values())))
