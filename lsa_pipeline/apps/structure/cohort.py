"""Scoring of a cohort's ratings, optionally against a reference such as the ratings of experts."""

from dataclasses import dataclass

import numpy as np

from lsa_pipeline.apps.structure.geometry import Triad, compute_pathfinder_networks, find_inconsistent_triads
from lsa_pipeline.apps.structure.ratings import Ratings, Respondent
from lsa_pipeline.apps.structure.significance import DEFAULT_PERMUTATION_COUNT, run_permutation_test
from lsa_pipeline.apps.structure.spreading_activation import MAX_CYCLES, harmonies
from lsa_pipeline.errors import InputError
from lsa_pipeline.text.normalization import normalize_name
from lsa_pipeline.utils.results import ResultList

SIGNIFICANCE_LEVEL = 0.05
_MIN_PERMUTATION_COUNT = round(1 / SIGNIFICANCE_LEVEL) - 1
# A permutation of two consistent clusters is consistent with probability 1/5 for 4 terms, and 1/21 for 5.
_MIN_TESTABLE_TERM_COUNT = 6

# The next two are in link units, from -1 to 1. Two adjacent points of a 7-point scale give a standard
# deviation of at most 0.17.
_MIN_STANDARD_DEVIATION = 0.2
_MIN_GAP = 0.5
_MAX_IDENTICAL_FRACTION = 0.95


@dataclass(frozen=True)
class RatingGap:
    """A pair of terms that a respondent rates very differently from the reference.

    Attributes:
        first: The pair's first term.
        second: The pair's second term.
        rating: The respondent's rating.
        reference: The reference rating, on the respondent's scale.
        reason: The respondent's explanation, or an empty string.
    """

    first: str
    second: str
    rating: float
    reference: float
    reason: str


@dataclass(frozen=True)
class RespondentScore(Respondent):
    """The scores of one respondent.

    Attributes:
        harmony: Consistency of the ratings, from -1 to 1.
        cycles: Number of cycles that spreading activation ran.
        settled: Whether spreading activation converged.
        chance: P-value of `harmony` among permutations of the same ratings; None if not tested.
        chance_harmony: Mean harmony of those permutations; None if not tested.
        correlation: Pearson's r with the reference; None without one, or if either has zero variance.
        overlap: Jaccard index of the two Pathfinder networks' links; None where `correlation` is.
        alike: Whether nearly all ratings are equal, which makes the other scores uninformative.
        triads: Violations of the triangle inequality, largest first.
        gaps: The pairs that differ most from the reference, largest first.
    """

    harmony: float = 0
    cycles: int = 0
    settled: bool = True
    chance: float | None = None
    chance_harmony: float | None = None
    correlation: float | None = None
    overlap: float | None = None
    alike: bool = False
    triads: tuple[Triad, ...] = ()
    gaps: tuple[RatingGap, ...] = ()

    @property
    def flags(self) -> list[str]:
        """The warnings that apply to these scores."""
        conditions = {
            "rates everything alike": self.alike,
            "did not settle": not self.settled,
            "no better than chance": self.chance is not None and self.chance > SIGNIFICANCE_LEVEL,
        }
        return [flag for flag, applies in conditions.items() if applies]


def score_cohort(
    ratings: Ratings,
    reference: Ratings | None = None,
    *,
    shuffles: int = DEFAULT_PERMUTATION_COUNT,
    seed: int = 0,
    top: int = 3,
    most_cycles: int = MAX_CYCLES,
) -> ResultList[RespondentScore]:
    """Score every respondent.

    Args:
        ratings: The cohort's ratings.
        reference: Ratings whose mean is the reference. A respondent who is in both `ratings` and
            `reference` is compared with the mean of the others.
        shuffles: Number of permutations in the significance test; 0 skips it. It is also skipped with
            fewer than 6 terms, where perfectly consistent ratings can fail it.
        seed: Seed of the permutations.
        top: Maximum number of triads, and of gaps, for each respondent.
        most_cycles: Maximum number of cycles of spreading activation.

    Returns:
        One score for each item of `ratings.respondents`, in that order.

    Raises:
        InputError: If `shuffles` is from 1 to 18, or `ratings` and `reference` have different terms.
    """
    if 0 < shuffles < _MIN_PERMUTATION_COUNT:
        raise InputError(
            f"Expected {_MIN_PERMUTATION_COUNT} shuffles or more, or 0: with shuffles={shuffles}, "
            f"no p-value can reach {SIGNIFICANCE_LEVEL}."
        )
    links, undefined = ratings.links, np.full((2, len(ratings.values)), np.nan)
    harmony_batch = harmonies(links, most_cycles=most_cycles)
    is_testable = shuffles and len(ratings.terms) >= _MIN_TESTABLE_TERM_COUNT
    p_values, null_means = (
        run_permutation_test(links, shuffles, seed, most_cycles) if is_testable else undefined
    )
    reference_links = (
        _compute_reference_links(ratings, reference) if reference else np.full_like(links, np.nan)
    )
    correlations, overlaps = _compare_networks(links, reference_links) if reference else undefined
    identical_fractions = (links == np.median(links, axis=1, keepdims=True)).mean(axis=1)
    is_uniform = (links.std(axis=1) < _MIN_STANDARD_DEVIATION) | (
        identical_fractions >= _MAX_IDENTICAL_FRACTION
    )
    pairs, reference_ratings = ratings.pairs, ratings.scale.to_ratings(reference_links)
    differences = np.abs(links - reference_links).round(9)
    top_pair_indices = np.argsort(-differences, axis=1, kind="stable")[:, :top].tolist()
    return ResultList(
        [
            RespondentScore(
                **vars(respondent),
                **vars(harmony_batch.get_row(row)),
                chance=_to_optional_float(p_values[row]),
                chance_harmony=_to_optional_float(null_means[row]),
                correlation=_to_optional_float(correlations[row]),
                overlap=_to_optional_float(overlaps[row]),
                alike=bool(is_uniform[row]),
                triads=tuple(find_inconsistent_triads(ratings, row, top)),
                gaps=tuple(
                    RatingGap(
                        first=pairs[pair_index][0],
                        second=pairs[pair_index][1],
                        rating=float(ratings.values[row, pair_index]),
                        reference=float(reference_ratings[row, pair_index]),
                        reason=ratings.reasons.get((respondent, pair_index), ""),
                    )
                    for pair_index in top_pair_indices[row]
                    if differences[row, pair_index] >= _MIN_GAP
                ),
            )
            for row, respondent in enumerate(ratings.respondents)
        ],
        RespondentScore,
    )


def _compute_reference_links(ratings: Ratings, reference: Ratings) -> np.ndarray:
    """Return the links to compare each respondent with; NaN for the only person in `reference`."""
    if unshared_terms := set(map(normalize_name, ratings.terms)) ^ set(map(normalize_name, reference.terms)):
        raise InputError(
            "Expected the cohort and the reference to rate the same terms, but only one of them has "
            f"{', '.join(map(repr, sorted(unshared_terms)))}."
        )
    links = reference.links
    mean_links = np.tile(links.mean(axis=0), (len(ratings.values), 1))
    for row in ratings.find_shared_rows(reference):
        other_links = links[
            [expert.person != ratings.respondents[row].person for expert in reference.respondents]
        ]
        mean_links[row] = other_links.mean(axis=0) if len(other_links) else np.nan
    return mean_links


def _compare_networks(links: np.ndarray, reference_links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's Pearson correlation and Pathfinder overlap; NaN if either row has zero variance."""
    centered, reference_centered = (
        rows - rows.mean(axis=1, keepdims=True) for rows in (links, reference_links)
    )
    norm_products = np.linalg.norm(centered, axis=1) * np.linalg.norm(reference_centered, axis=1)
    nan_if_constant = np.where(norm_products > 1e-9, 0, np.nan)
    edges, reference_edges = map(compute_pathfinder_networks, (links, np.nan_to_num(reference_links)))
    return (
        ((centered * reference_centered).sum(axis=1) / (norm_products + nan_if_constant)).clip(-1, 1),
        (edges & reference_edges).sum(axis=1) / (edges | reference_edges).sum(axis=1) + nan_if_constant,
    )


def _to_optional_float(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
