"""Performance ratings and test scores, applied as a factor on similarity scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from lsa_pipeline import sources
from lsa_pipeline.apps.workforce.workforce import Workforce
from lsa_pipeline.errors import InputError, suggest_name


@dataclass(frozen=True)
class Merit:
    """How ratings and test scores adjust a person's score. People with neither keep their score.

    Attributes:
        rating: A kept numeric column in which higher is better.
        tests: Scores by test id, then by person id.
        test_kind: The kind that holds the tests.
        weight: The fraction of their score that the best gain and the worst lose, in [0, 1).
    """

    rating: str | None = None
    tests: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    test_kind: str = "test"
    weight: float = 0.2


def read_test_scores(path: sources.TableInput) -> dict[str, dict[str, float]]:
    """Read test scores for `Merit.tests`.

    Args:
        path: A table with the columns `person`, `test` and `score`. Rows without a score are skipped.

    Returns:
        Scores by test id, then by person id.

    Raises:
        InputError: If the table is invalid or has two scores for one person and test.
    """
    names = ["person", "test", "score"]
    table, scores_by_test = (
        sources.read_columns(sources.resolve_table(path), names, numbers=["score"]),
        dict[str, dict[str, float]](),
    )
    for index, (person, test, score) in enumerate(
        zip(*(table[name].to_pylist() for name in names), strict=True)
    ):
        if score is not None:
            if person in (scores := scores_by_test.setdefault(test, {})):
                location = sources.format_row_location(table, index)
                raise InputError(f"{location}: duplicate score for person {person!r} on test {test!r}.")
            scores[person] = score
    return scores_by_test


class MeritRanks:
    """Each person's centered rank, from -1 to 1, in the rating column and on each test."""

    def __init__(self, workforce: Workforce, merit: Merit) -> None:
        if not 0 <= merit.weight < 1:
            raise InputError(f"Expected a merit `weight` of at least 0 and below 1, found {merit.weight}.")
        self._weight, self._space = merit.weight, workforce.space
        self._rating_ranks = [_compute_ranks(_read_ratings(workforce, merit.rating))] if merit.rating else []
        self._test_ranks = np.zeros((len(merit.tests), workforce.person_count), np.float32)
        self._test_vectors = [workforce.space.vector(merit.test_kind, test) for test in merit.tests]
        for ranks, scores in zip(self._test_ranks, merit.tests.values(), strict=True):
            ranks[workforce.find_rows(scores)] = _compute_ranks(np.array(list(scores.values()), float))

    def compute_factors(self, need_text: str) -> np.ndarray:
        """Return each person's score factor for a need, from `1 - weight` to `1 + weight`."""
        ranks = list(self._rating_ranks)
        if self._test_vectors:
            # Each test is weighted by its cosine with the need, so an unrelated test has no effect.
            relevance = (np.array(self._test_vectors) @ self._space.embed(need_text)[0]).clip(0)
            ranks.append(relevance @ self._test_ranks / max(1, relevance.sum()))
        return 1 + self._weight * sum(ranks, np.zeros(self._test_ranks.shape[1])) / max(1, len(ranks))


def _read_ratings(workforce: Workforce, column: str) -> np.ndarray:
    people = workforce.space.objects(workforce.person)
    if column not in people.column_names:
        raise InputError(
            f"The kind {workforce.person!r} has no column {column!r}. "
            f"{suggest_name(column, people.column_names)}"
        )
    try:
        return np.array([None if cell == "" else cell for cell in people[column].to_pylist()], float)
    except (ValueError, TypeError) as error:
        raise InputError(f"Expected numbers in the column {column!r}: {error}.") from None


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return the fraction of the other values below each value minus the fraction above it; 0 for NaN."""
    sorted_values = np.sort(values[~np.isnan(values)])
    count_above = len(sorted_values) - sorted_values.searchsorted(values, "right")
    ranks = (sorted_values.searchsorted(values) - count_above) / max(1, len(sorted_values) - 1)
    return np.where(np.isnan(values), 0, ranks)
