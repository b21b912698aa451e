"""A published space as the reference: ratings from its cosines, and passages that cover a pair of terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from lsa_pipeline.apps.curriculum.kind_selection import select_passage_kind
from lsa_pipeline.apps.structure.ratings import Rating, Ratings, Respondent, Scale, collect, validate_terms
from lsa_pipeline.apps.words import embed_words
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space

_CANDIDATE_PASSAGE_COUNT = 20


@dataclass(frozen=True)
class SuggestedPassage:
    """A passage to read about a pair of terms.

    Attributes:
        id: The passage's id.
        source: Its document, heading and page.
        snippet: The most relevant part of its text.
        has_both: Whether it contains every word of both terms.
    """

    id: str
    source: str
    snippet: str
    has_both: bool


def space_ratings(space: Space, terms: Iterable[str], scale: Scale) -> Ratings:
    """Rate every pair of terms by the rank of its cosine, since cosines have no neutral point.

    Args:
        space: The space that embeds the terms.
        terms: From 3 to 200 distinct terms.
        scale: The scale over which the ranks are distributed uniformly.

    Returns:
        The ratings of one respondent, called "the space".

    Raises:
        InputError: If the terms are invalid, or one has a zero vector.
    """
    terms = validate_terms(terms)
    vectors = embed_words(space, terms).astype(float)
    if unknown_terms := [term for term, vector in zip(terms, vectors, strict=True) if not vector.any()]:
        raise InputError(
            f"The space has no vector for {', '.join(map(repr, unknown_terms))}. Build it from text that "
            "contains these terms, or choose others."
        )
    cosines = (vectors @ vectors.T)[np.triu_indices(len(terms), 1)].round(6)
    sorted_cosines = np.sort(cosines)
    # Twice the zero-based rank; tied pairs get their average rank.
    doubled_ranks = sorted_cosines.searchsorted(cosines) + sorted_cosines.searchsorted(cosines, "right") - 1
    values = scale.to_ratings(doubled_ranks / (len(cosines) - 1) - 1).clip(scale.low, scale.high)
    rated_pairs = zip(combinations(terms, 2), values.tolist(), strict=True)
    return collect((Rating(Respondent("the space"), *pair, value) for pair, value in rated_pairs), scale)


def readings(
    space: Space, pairs: Iterable[tuple[str, str]], kind: str | None = None, top: int = 2
) -> dict[tuple[str, str], list[SuggestedPassage]]:
    """Find passages that cover each pair of terms.

    Args:
        space: The space to search.
        pairs: The pairs of terms.
        kind: The kind that holds the passages; by default it is inferred.
        top: Maximum number of passages for each pair.

    Returns:
        The best passages by pair, with those that contain both terms first.

    Raises:
        LsaError: If `kind` is unknown or cannot be inferred.
    """
    queries, suggestions = {pair: ". ".join(pair) for pair in pairs}, {}
    results = space.search_many(queries.values(), select_passage_kind(space, kind), _CANDIDATE_PASSAGE_COUNT)
    for (pair, query), hits in zip(queries.items(), results, strict=True):
        term_count = len(space.count_terms([query]).terms)
        passages = sorted(space.explain(hits, query), key=lambda passage: len(passage.matched) < term_count)
        if passages:
            # If the best passage contains only one of the terms, prefer the other term in the next.
            covered_terms = set(passages[0].matched)
            passages[1:] = sorted(passages[1:], key=lambda passage: covered_terms.issuperset(passage.matched))
        suggestions[pair] = [
            SuggestedPassage(passage.id, passage.source, passage.snippet, len(passage.matched) == term_count)
            for passage in passages[:top]
        ]
    return suggestions
