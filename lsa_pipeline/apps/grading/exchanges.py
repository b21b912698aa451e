"""Detection of terms that an answer has exchanged between two contrasting clauses of a reference."""

from collections.abc import Iterator
from itertools import pairwise, permutations

from lsa_pipeline.apps.grading.alignment import Conflict
from lsa_pipeline.apps.grading.propositions import Clause

_MAX_CONTRAST_COUNT = 30  # compared of one text


def find_exchanged_terms(clauses: list[Clause], reference_clauses: list[Clause]) -> Iterator[Conflict]:
    """Yield a conflict where two contrasting clauses have exchanged their terms.

    "Use water, not oil" has the clauses of "use oil, not water", and each of them alone has no reversal.
    """
    answer_pairs, reference_pairs = (
        [pair for pair in pairwise(side) if _is_contrast(*pair)][:_MAX_CONTRAST_COUNT]
        for side in (clauses, reference_clauses)
    )
    for pair in answer_pairs:
        matches = [other for other in reference_pairs if _is_exchange(pair, other)]
        if matches and not any(_is_repetition(pair, other) for other in reference_pairs):
            yield Conflict(
                "roles", *(" … ".join(clause.text for clause in side) for side in (pair, matches[0]))
            )


def _is_contrast(first: Clause, second: Clause) -> bool:
    """Return whether two assertions differ in either negation or a pair of opposites, but not both."""
    differs_in_negation = bool(first.negator) != bool(second.negator)
    has_opposites = any((key, -sign) in second.poles for key, sign in first.poles)
    return first.mode == second.mode == "assertion" and differs_in_negation != has_opposites


def _is_repetition(answer: tuple[Clause, Clause], reference: tuple[Clause, Clause]) -> bool:
    return all(
        any(
            clause.poles == other.poles and bool(clause.negator) == bool(other.negator) for other in reference
        )
        for clause in answer
    )


def _is_exchange(answer: tuple[Clause, Clause], reference: tuple[Clause, Clause]) -> bool:
    """Return whether each clause of `answer` is one of `reference`, with terms from the other one."""
    for first, second in permutations(answer):
        sides = (first, *reference), (second, *reference[::-1])
        if all(
            bool(clause.negator) == bool(own.negator)
            and (moved_poles := clause.poles - own.poles)
            and all(pole in other.poles and pole[0] not in own.keys for pole in moved_poles)
            and moved_poles.isdisjoint(first.poles & second.poles)
            for clause, own, other in sides
        ):
            return True
    return False
