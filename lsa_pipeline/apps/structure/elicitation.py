"""Elicitation of ratings from a learner, and of terms from a trainer."""

from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np

from lsa_pipeline.apps.structure.ratings import validate_terms
from lsa_pipeline.text.normalization import normalize_name


def questionnaire(terms: Iterable[str], seed: int = 0) -> list[tuple[str, str]]:
    """List every pair of terms once, in random order.

    Args:
        terms: From 3 to 200 distinct terms. Their order has no effect.
        seed: Determines the order of the pairs, and of the two terms in each pair.

    Returns:
        The pairs, in the order in which to ask them.

    Raises:
        InputError: If a term is repeated, or the number of terms is out of range.
    """
    pairs = list(combinations(sorted(validate_terms(terms), key=normalize_name), 2))
    rng = np.random.default_rng(seed)
    return [
        pairs[index] if rng.random() < 0.5 else pairs[index][::-1] for index in rng.permutation(len(pairs))
    ]


def interview(ask: Callable[[str], str], ideas: int = 3) -> dict[str, str]:
    """Elicit a subject's key terms from a trainer.

    Args:
        ask: Called with each question; returns the answer, or an empty string to skip the question.
        ideas: Number of important ideas to ask for.

    Returns:
        The reason for including each distinct term, by term.
    """
    terms: dict[str, tuple[str, str]] = {}

    def request_term(question: str, reason: str) -> str:
        if answer := " ".join(ask(question).split()):
            terms.setdefault(normalize_name(answer), (answer, reason))
        return answer

    important_ideas = [
        request_term(f"Name the {'next ' * bool(index)}most important idea of the subject", "important idea")
        for index in range(ideas)
    ]
    for idea in filter(None, important_ideas):
        request_term(f"Name an idea of the subject that is unrelated to {idea!r}", f"unrelated to {idea}")
    if term := request_term("Name a term that says something is good or bad, such as 'safe'", "evaluative"):
        request_term(f"Name the opposite of {term!r}", f"opposite of {term}")
    reason = "experts and novices differ"
    while term := request_term(
        "Name one term of a pair that an expert and a novice would rate differently", reason
    ):
        request_term(f"Name the term that goes with {term!r}", f"{reason} on its link to {term}")
    return dict(terms.values())
