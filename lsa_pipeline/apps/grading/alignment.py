"""Pairing of an answer's clauses and quantities with a reference's, and the differences within a pair."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Literal

import regex

from lsa_pipeline.apps.grading.lexicon import CONVERSE_AXES, SYMMETRIC_PATTERN
from lsa_pipeline.apps.grading.propositions import DIRECTION_AXIS, MAGNITUDE_AXIS, Clause, Term, is_predicate
from lsa_pipeline.apps.grading.quantities import Quantity

type ConflictKind = Literal["number", "sign", "negation", "opposite", "roles", "inference"]

MAX_CANDIDATE_COUNT = 8  # clauses or quantities of the reference that are compared with one of the answer
_MAX_POSTING_COUNT = 100  # clauses for one term; this bounds the time for long, repetitive texts
_OPPOSITE_DISCOUNT = 0.1  # so that a clause aligns better with its own words than with their opposites
_SYMMETRIC_WORD = regex.compile(SYMMETRIC_PATTERN)


@dataclass(frozen=True)
class Conflict:
    """Words of an answer that contradict words of its reference.

    Attributes:
        kind: "number", "sign", "negation", "opposite", "roles", or "inference" if a model found it.
        answer: The answer's words.
        reference: The reference's words.
    """

    kind: ConflictKind
    answer: str
    reference: str

    def __str__(self) -> str:
        return f'{self.kind}: "{self.answer}" against "{self.reference}"'


@dataclass(frozen=True, eq=False)
class ClausePair:
    """A clause of the answer and one of the reference that share a term or relation."""

    answer: Clause
    reference: Clause
    overlap: float  # the Dice coefficient of their terms
    reversals: list[Conflict]

    @property
    def is_reversed(self) -> bool:
        return len(self.reversals) % 2 == 1

    @property
    def shared_keys(self) -> frozenset[str]:
        return _get_all_keys(self.answer) & _get_all_keys(self.reference)


@dataclass(frozen=True)
class QuantityInContext:
    """A quantity and the terms around it."""

    value: Quantity
    text: str
    clause: Clause
    context: frozenset[str]  # the keys of the clause's other words
    previous_key: str | None  # of a word directly before it, as in "terminal 6"
    next_keys: frozenset[str]  # of the words directly after it, as in "2 rescue breaths"

    def count_shared_context(self, other: QuantityInContext) -> int:
        """Count the shared words, and once more each shared neighbor and a shared dimension."""
        return (
            len(self.context & other.context)
            + self._count_shared_neighbors(other)
            + self.has_same_dimension(other)
        )

    def has_same_dimension(self, other: QuantityInContext) -> bool:
        """Return whether both have units, and those are convertible."""
        return bool(
            self.value.unit and other.value.unit and self.value.unit.is_convertible_to(other.value.unit)
        )

    def is_comparable(self, other: QuantityInContext) -> bool:
        """Return whether both quantities appear to state the same fact."""
        shared_count = len(self.context & other.context)
        min_count = min(len(self.context), len(other.context))
        if self.has_same_dimension(other):
            return 3 * shared_count >= min_count or self.value.unit == other.value.unit
        if self.value.unit and other.value.unit:
            return self.value.first == other.value.first and 2 * shared_count >= min_count
        if self._count_shared_neighbors(other):
            return bool(self.next_keys & other.next_keys) or 2 * shared_count > min_count
        if self.next_keys and (other.next_keys or other.value.unit or other.previous_key):
            return False  # they count different things
        if other.next_keys and (self.value.unit or self.previous_key):
            return False
        if not min_count:
            return (
                self.clause.is_whole_text
                or not (self.context or other.context)
                or (other.clause.is_whole_text and not other.context)
            )
        return 3 * shared_count >= 2 * min_count

    def _count_shared_neighbors(self, other: QuantityInContext) -> int:
        has_same_previous = self.previous_key is not None and self.previous_key == other.previous_key
        return has_same_previous + bool(self.next_keys & other.next_keys)


def iter_quantities(clauses: list[Clause]) -> Iterator[QuantityInContext]:
    """Yield the quantities of `clauses`, in order."""
    for clause in clauses:
        words = [term for term in clause.terms if not term.token.quantity]
        for token in (term.token for term in clause.terms):
            if token.quantity:
                yield QuantityInContext(
                    token.quantity,
                    token.text,
                    clause,
                    frozenset(term.key for term in words),
                    next((term.key for term in words if term.token.end + 1 == token.start), None),
                    frozenset(_iter_adjacent_keys(words, token.end)),
                )


def align_clauses(clauses: list[Clause], reference_clauses: list[Clause]) -> Iterator[ClausePair]:
    """Pair each of `clauses` with the `reference_clauses` of its mode that share the most terms with it."""
    postings = defaultdict(list)
    for index, clause in enumerate(reference_clauses):
        for key in _get_all_keys(clause):
            postings[clause.mode, key].append(index)
    for clause in clauses:
        keys = _get_all_keys(clause)
        shared_counts = Counter(
            index for key in sorted(keys) for index in postings[clause.mode, key][:_MAX_POSTING_COUNT]
        )
        for index, shared_count in shared_counts.most_common(MAX_CANDIDATE_COUNT):
            reference = reference_clauses[index]
            reversals = [
                *_compare_negation(clause, reference),
                *_compare_opposites(clause, reference),
                *_compare_roles(clause, reference),
            ]
            discount = _OPPOSITE_DISCOUNT * any(reversal.kind == "opposite" for reversal in reversals)
            overlap = 2 * (shared_count - discount) / (len(keys) + len(_get_all_keys(reference)))
            yield ClausePair(clause, reference, overlap, reversals)


def is_denial(negated: Clause, affirmed: Clause) -> bool:
    """Return whether `negated` denies what `affirmed` says, rather than something narrower or different.

    "Do not place it on a joint" does not deny "place it above the wound".
    """
    start = negated.negator.start if negated.negator else 0
    scope = [term.key for term in negated.terms if term.token.start > start] or list(negated.keys)
    if not scope or scope[0] not in affirmed.keys or has_other_label(negated, affirmed):
        return False
    if affirmed.weak_negators != negated.weak_negators or affirmed.is_restricted != negated.is_restricted:
        return False
    if negated.exception_keys & affirmed.keys or _has_opposite_bound(negated, affirmed):
        return False
    head, other_head = (
        next(term for term in side.terms if term.key == scope[0]) for side in (negated, affirmed)
    )
    if other_head.role and not head.role and affirmed.terms[0].key not in negated.keys:
        return False  # "a gap in the path" is not the path of "there is no path"
    subject = negated.keys.difference(scope)
    other_subject = {term.key for term in affirmed.terms[: affirmed.terms.index(other_head)]}
    if subject - affirmed.keys and other_subject - subject:
        return False
    shared_count = len(negated.keys & affirmed.keys)
    # One shared verb says more than one shared noun: "do not loosen it" denies "loosen it every ten minutes".
    max_ratio = 4 if is_predicate(head.token.word) else 2 if shared_count == 1 else 3
    if max_ratio * shared_count < max(len(affirmed.keys), len(negated.keys)):
        return False
    if (
        {term.key for term in negated.relations}
        - {term.key for term in affirmed.relations}
        - {DIRECTION_AXIS}
    ):
        return False
    covered_fraction = len(affirmed.keys.intersection(scope)) / len(set(scope))
    return covered_fraction >= (0.6 if affirmed.keys <= negated.keys else 0.8)


def is_converse(answer: Clause, reference: Clause, opposite_keys: set[str]) -> bool:
    """Return whether opposites describe one fact from two sides, as "sends to B" and "B receives" do."""
    has_converse_verb = not opposite_keys.isdisjoint(CONVERSE_AXES.split())
    for first, second in permutations((answer, reference)):
        unmarked_keys = [term.key for term in first.terms if not term.role]
        for term in second.terms:
            if term.role and term.role.key == "than" and term.key in unmarked_keys:
                if term.key not in {other.key for other in second.terms if not other.role}:
                    return True
            elif term.role and has_converse_verb and term.key in unmarked_keys[:1]:
                return True
    return False


def has_other_label(first: Clause, second: Clause) -> bool:
    """Return whether the clauses name different things by a letter, such as "bulb A" and "bulb B"."""
    return all(
        any(len(key) == 1 for key in keys) for keys in (first.keys - second.keys, second.keys - first.keys)
    )


def has_same_neighbor(answer: Clause, reference: Clause, pair: tuple[Term, Term]) -> bool:
    """Return whether the terms of `pair` precede or follow the same term, or both begin or end a clause."""
    first, second = (
        [None, *(other.key for other in clause.terms), None][
            (index := clause.terms.index(term)) : index + 3 : 2
        ]
        for clause, term in zip((answer, reference), pair, strict=True)
    )
    return first[0] == second[0] or first[1] == second[1] or first == second[::-1]


def find_opposite_terms(answer: Clause, reference: Clause) -> list[tuple[Term, Term]]:
    """Return the pairs of opposite terms that remain when equal terms are paired off."""
    unpaired_terms, remaining_terms = [], list(reference.terms)
    for term in answer.terms:
        if equal := next(
            (other for other in remaining_terms if (other.key, other.sign) == (term.key, term.sign)), None
        ):
            remaining_terms.remove(equal)
        else:
            unpaired_terms.append(term)
    pairs = []
    for term in unpaired_terms:
        if opposite := next((other for other in remaining_terms if other.key == term.key), None):
            remaining_terms.remove(opposite)
            pairs.append((term, opposite))
    return pairs


def find_opposite_relations(
    answer: Clause, reference: Clause, *, same_object: bool
) -> list[tuple[Term, Term]]:
    """Return opposite prepositions that govern the same term, or else terms that the other clause lacks."""
    pairs, reference_poles = [], {(term.key, term.sign) for term in reference.relations}
    for first in answer.relations:
        for second in reference.relations:
            if first.key != second.key or first.sign == second.sign:
                continue
            if first.key != DIRECTION_AXIS and (first.key, first.sign) in reference_poles:
                continue
            first_objects, second_objects = _get_objects(answer, first), _get_objects(reference, second)
            if first.key == DIRECTION_AXIS:  # "to" and "from" have many other senses
                is_opposite = (
                    bool(first_objects and second_objects)
                    and _get_first_object(answer, first) == _get_first_object(reference, second)
                    and answer.is_restricted == reference.is_restricted
                    and len(answer.keys & reference.keys) >= max(2, len(answer.keys) - 1)
                )
            elif same_object:
                is_opposite = bool(set(first_objects) & set(second_objects))
            else:
                is_opposite = reference.keys.isdisjoint(first_objects) and answer.keys.isdisjoint(
                    second_objects
                )
            if is_opposite:
                pairs.append((first, second))
    return pairs


def _has_opposite_bound(first: Clause, second: Clause) -> bool:
    """Return whether one clause has a minimum and the other a maximum, as "above 40" and "below 40"."""
    bounds, other_bounds = (
        {term.token.quantity.qualifier for term in clause.terms if term.token.quantity} - {None, "estimate"}
        for clause in (first, second)
    )
    return len(bounds) == len(other_bounds) == 1 and bounds != other_bounds


def _iter_adjacent_keys(terms: list[Term], offset: int) -> Iterator[str]:
    """Yield the keys of the terms that follow the character `offset` with only spaces between them."""
    for term in terms:
        if term.token.start == offset + 1:
            offset = term.token.end
            yield term.key


def _get_all_keys(clause: Clause) -> frozenset[str]:
    return clause.keys | {term.key for term in clause.relations if term.key != DIRECTION_AXIS}


def _get_objects(clause: Clause, preposition: Term) -> list[str]:
    return [term.key for term in clause.terms if term.role is preposition]


def _get_first_object(clause: Clause, preposition: Term) -> tuple[str, int]:
    return next((term.key, term.sign) for term in clause.terms if term.role is preposition)


def _compare_negation(answer: Clause, reference: Clause) -> list[Conflict]:
    is_reversed = bool(answer.negator) != bool(reference.negator)
    return [Conflict("negation", answer.text, reference.text)] if is_reversed else []


def _compare_opposites(answer: Clause, reference: Clause) -> list[Conflict]:
    pairs = find_opposite_terms(answer, reference)
    # "Less pressure gives more volume" restates "more pressure gives less volume".
    if len(pairs) == 2 and any(term.key == MAGNITUDE_AXIS or term is answer.terms[0] for term, _ in pairs):
        return []
    for same_object in True, False:
        pairs = pairs or find_opposite_relations(answer, reference, same_object=same_object)
    if not pairs or (answer.weak_negators ^ reference.weak_negators) - {term.key for term, _ in pairs}:
        return []  # "protect from cold" agrees with "keep warm"
    answer_words, reference_words = (
        ", ".join(term.token.text for term in terms) for terms in zip(*pairs, strict=True)
    )
    return [Conflict("opposite", answer_words, reference_words)]


def _compare_roles(answer: Clause, reference: Clause) -> list[Conflict]:
    """Detect two terms that have exchanged their roles around a verb or a preposition."""
    if any(_SYMMETRIC_WORD.match(word) for term in reference.terms for word in (term.key, term.token.word)):
        return []
    stated, expected = (
        {term.key: term for term in clause.terms if counts[term.key] == 1}
        for clause in (answer, reference)
        for counts in [Counter(term.key for term in clause.terms)]
    )
    shared_keys = [key for key in expected if key in stated]
    indices = {key: index for index, key in enumerate(stated)}
    for (first_index, first), (last_index, last) in combinations(enumerate(shared_keys), 2):
        roles = [term.role for term in (expected[first], stated[last], expected[last], stated[first])]
        names = [role and role.key for role in roles]
        if names[0] != names[1] or names[2] != names[3]:
            continue
        if roles[2] in reference.relations and roles[3] and roles[2] and not roles[0]:
            # With the opposite preposition, the exchange is the converse: "A above B" is "B below A".
            is_exchanged = roles[2].sign == roles[3].sign
        else:
            is_exchanged = (
                not roles[0]
                and not _is_list(answer, stated[last], stated[first])
                and any(
                    indices[last] < indices[key] < indices[first]
                    and not expected[key].role
                    and not stated[key].role
                    for key in shared_keys[first_index + 1 : last_index]
                )
            )
        if is_exchanged:
            return [Conflict("roles", answer.text, reference.text)]
    return []


def _is_list(clause: Clause, first: Term, last: Term) -> bool:
    """Return whether a conjunction lies between the terms, so that their order is free."""
    return any(first.token.start < offset < last.token.start for offset in clause.coordinator_offsets)
