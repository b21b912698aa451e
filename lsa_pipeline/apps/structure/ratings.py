"""Rating scales, and a cohort's validated ratings of every pair of terms."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field
from itertools import combinations

import numpy as np
import pyarrow as pa
from msgspec import Struct

from lsa_pipeline.apps.structure.spreading_activation import MAX_TERMS
from lsa_pipeline.errors import InputError, NotFoundError, suggest_name
from lsa_pipeline.text.normalization import normalize_name
from lsa_pipeline.utils.results import convert_rows

_MAX_ERRORS_SHOWN = 20


@dataclass(frozen=True)
class Scale:
    """The range and direction of a rating scale.

    Attributes:
        low: The minimum rating.
        high: The maximum rating.
        distance: True if a high rating means far apart; False if it means closely related.

    Raises:
        InputError: Unless `low < high` and both are finite, or if a distance scale has `low < 0`.
    """

    low: float = 1
    high: float = 7
    distance: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise InputError(f"Expected a scale's low end and then its high end, found {self}.")
        if self.distance and self.low < 0:
            raise InputError(f"Expected a scale of distances to start at 0 or more, found {self}.")

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"

    @property
    def legend(self) -> str:
        """The meaning of both endpoints, as printed on questionnaires."""
        labels = ["unrelated", "closely related"][:: -1 if self.distance else 1]
        return f"{self.low:g} = {labels[0]}, {self.high:g} = {labels[1]}"

    def to_links(self, ratings: np.ndarray) -> np.ndarray:
        """Convert ratings to link weights: -1 for unrelated, 0 at the midpoint, 1 for closely related."""
        links = (2 * ratings - (self.low + self.high)) / (self.high - self.low)
        return -links if self.distance else links

    def to_ratings(self, links: np.ndarray) -> np.ndarray:
        """Convert link weights to ratings; the inverse of `to_links`."""
        return (self.low + self.high + (-links if self.distance else links) * (self.high - self.low)) / 2

    def to_distances(self, ratings: np.ndarray) -> np.ndarray:
        """Convert ratings to distances. Relatedness maps to 1 to 7, since distinct terms never coincide."""
        return ratings if self.distance else 4 - 3 * self.to_links(ratings)


@dataclass(frozen=True)
class Respondent:
    """One person on one occasion.

    Attributes:
        person: The person's name or id.
        group: The person's group, such as "expert".
        occasion: The time of the test, such as "before" or "after".
    """

    person: str
    group: str = ""
    occasion: str = ""

    def __str__(self) -> str:
        return f"{self.person} ({self.occasion})" if self.occasion else self.person


class Rating(Struct, frozen=True, gc=False):
    """One respondent's rating of one pair of terms.

    Attributes:
        respondent: Who gave the rating.
        first: One term of the pair.
        second: The other term.
        rating: The value, or None if it was left blank.
        reason: The respondent's explanation.
        place: The file and row, for error messages.
    """

    respondent: Respondent
    first: str
    second: str
    rating: float | None
    reason: str = ""
    place: str = ""


@dataclass(frozen=True)
class Ratings:
    """A cohort's ratings of every pair of terms. Create it with `collect` or `read_ratings`.

    Attributes:
        terms: The terms, sorted so that tie-breaking does not depend on the input order.
        scale: The scale of `values`.
        respondents: The respondent of each row of `values`.
        values: Ratings of shape (respondent_count, pair_count), in the order of `pairs`.
        reasons: Explanations, by respondent and pair index.
    """

    terms: list[str]
    scale: Scale
    respondents: list[Respondent]
    values: np.ndarray
    reasons: dict[tuple[Respondent, int], str] = field(default_factory=dict)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The pair of terms of each column of `values`."""
        return list(combinations(self.terms, 2))

    @property
    def links(self) -> np.ndarray:
        """`values` as link weights from -1 to 1."""
        return self.scale.to_links(self.values)

    def take(self, rows: Sequence[int]) -> Ratings:
        """Return the ratings of the respondents at indices `rows`."""
        respondents = [self.respondents[row] for row in rows]
        return Ratings(self.terms, self.scale, respondents, self.values[list(rows)], self.reasons)

    def find_shared_rows(self, other: Ratings) -> set[int]:
        """Return the rows whose respondent and values are both in `other`.

        Names alone do not identify a respondent, since two files may each number their people from 1.
        """
        other_values = dict(zip(other.respondents, other.values, strict=True))
        return {
            row
            for row, respondent in enumerate(self.respondents)
            if respondent in other_values and np.array_equal(self.values[row], other_values[respondent])
        }

    def compute_mean(self, name: str) -> Ratings:
        """Return each pair's mean rating, as the ratings of one respondent called `name`."""
        # Rounding keeps equal means equal, whatever the order of summation.
        return Ratings(self.terms, self.scale, [Respondent(name)], self.values.mean(axis=0)[None].round(10))

    def select_respondent(self, person: str | None = None, occasion: str | None = None) -> Ratings:
        """Return one respondent's ratings. An argument may be omitted if only one value remains for it.

        Raises:
            InputError: If an omitted argument is ambiguous.
            NotFoundError: If no respondent matches.
        """
        selected = self
        for attribute, value in ("person", person), ("occasion", occasion):
            if value is not None:
                selected = selected.filter_by(attribute, value)
            elif (
                len(names := {getattr(respondent, attribute): None for respondent in selected.respondents})
                > 1
            ):
                raise InputError(f"Say which {attribute}. {suggest_name('', names)}")
        return selected

    def filter_by(self, attribute: str, value: str) -> Ratings:
        """Return the ratings of respondents whose `attribute` (person, group or occasion) is `value`.

        Raises:
            NotFoundError: If no respondent matches.
        """
        names = [getattr(respondent, attribute) for respondent in self.respondents]
        if not (
            rows := [row for row, name in enumerate(names) if normalize_name(name) == normalize_name(value)]
        ):
            raise NotFoundError(
                f"There is no {attribute} {value!r}. {suggest_name(value, filter(None, names))}"
            )
        return self.take(rows)

    def to_arrow(self) -> pa.Table:
        """Return a table with one row for each rated pair, with the columns that `read_ratings` reads."""
        pairs = self.pairs
        rows = [
            (*astuple(respondent), *pairs[index], values[index], self.reasons.get((respondent, index), ""))
            for respondent, values in zip(self.respondents, self.values, strict=True)
            for index in np.flatnonzero(~np.isnan(values)).tolist()
        ]
        return convert_rows(
            rows, person=str, group=str, occasion=str, first=str, second=str, rating=float, reason=str
        )


def validate_terms(terms: Iterable[str]) -> list[str]:
    """Return the non-blank terms with whitespace collapsed. Raise InputError unless 3 to 200 and distinct."""
    cleaned = [" ".join(term.split()) for term in terms if term.strip()]
    for term, count in Counter(map(normalize_name, cleaned)).items():
        if count > 1:
            raise InputError(f"The term {term!r} is listed {count} times.")
    if not 3 <= len(cleaned) <= MAX_TERMS:
        raise InputError(f"Expected from 3 to {MAX_TERMS} terms, found {len(cleaned):,}.")
    return cleaned


def collect(ratings: Iterable[Rating], scale: Scale) -> Ratings:
    """Validate individual ratings and assemble them into a matrix.

    Args:
        ratings: Every respondent's rating of every pair. A pair may be repeated with the same value.
            A rating of a term with itself is ignored.
        scale: The scale of the ratings.

    Returns:
        The ratings, with respondents in order of first appearance.

    Raises:
        InputError: If a rating is missing, out of range or conflicting, or a person is in two groups. The
            message names the person and the pair.
    """
    ratings = list(ratings)
    terms, term_indices = _index_terms(ratings)
    pair_indices = {pair: index for index, pair in enumerate(combinations(range(len(terms)), 2))}
    rows: dict[Respondent, list[Rating | None]] = {}
    errors, reasons = [], {}
    for cell in ratings:
        first, second = sorted((term_indices[cell.first], term_indices[cell.second]))
        if (row := rows.get(cell.respondent)) is None:
            row = rows[cell.respondent] = [None] * len(pair_indices)
        if first == second or cell.rating is None:
            continue
        previous = row[pair_index := pair_indices[first, second]]
        if not scale.low <= cell.rating <= scale.high:
            errors.append(f"{_describe_rating(cell)} as {cell.rating:g}, which is off the scale of {scale}.")
        elif previous and previous.rating != cell.rating:
            errors.append(f"{_describe_rating(cell)} as both {previous.rating:g} and {cell.rating:g}.")
        row[pair_index] = cell
        if cell.reason:
            reasons[cell.respondent, pair_index] = cell.reason
    errors += _find_group_conflicts(rows)
    for respondent, row in rows.items():
        if missing := [pair for pair, cell in zip(pair_indices, row, strict=True) if cell is None]:
            examples = "; ".join(f"{terms[first]!r} and {terms[second]!r}" for first, second in missing[:3])
            suffix = f", nor for {len(missing) - 3:,} more pairs" if len(missing) > 3 else ""
            errors.append(f"{respondent} has no rating for {examples}{suffix}.")
    if len(errors) > _MAX_ERRORS_SHOWN:
        errors[_MAX_ERRORS_SHOWN:] = [f"And {len(errors) - _MAX_ERRORS_SHOWN:,} more."]
    if errors:
        raise InputError("\n".join(errors))
    values = np.array([[cell.rating for cell in row if cell] for row in rows.values()], float)
    return Ratings(terms, scale, list(rows), values, reasons)


def _index_terms(ratings: list[Rating]) -> tuple[list[str], dict[str, int]]:
    """Return the sorted terms in their most frequent spellings, and the term index of every spelling."""
    spelling_counts = Counter(term for rating in ratings for term in (rating.first, rating.second))
    spellings = {normalize_name(term): term for term, _ in reversed(spelling_counts.most_common())}
    term_counts = Counter[str]()
    for term, count in spelling_counts.items():
        term_counts[normalize_name(term)] += count
    # Without this check, one typo would be reported as pairs missing for every respondent.
    frequent = {
        key: term for key, term in spellings.items() if 3 * term_counts[key] > max(term_counts.values())
    }
    for rating in ratings if len(frequent) < len(spellings) else ():
        for term in rating.first, rating.second:
            if normalize_name(term) not in frequent:
                raise InputError(
                    f"{_describe_rating(rating)}, but {term!r} is missing from most of the pairs that it "
                    f"should be in. {suggest_name(term, frequent.values())}"
                )
    indices = {key: index for index, key in enumerate(sorted(spellings))}
    return (
        validate_terms(spellings[key] for key in indices),
        {term: indices[normalize_name(term)] for term in spelling_counts},
    )


def _describe_rating(rating: Rating) -> str:
    prefix = f"{rating.place}: " if rating.place else ""
    return f"{prefix}{rating.respondent} rated {rating.first!r} and {rating.second!r}"


def _find_group_conflicts(respondents: Iterable[Respondent]) -> list[str]:
    groups: dict[str, str] = {}
    return [
        f"{respondent.person} is in both the groups {groups[respondent.person]!r} and {respondent.group!r}."
        for respondent in respondents
        if groups.setdefault(respondent.person, respondent.group) != respondent.group
    ]
