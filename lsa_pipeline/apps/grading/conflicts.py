"""Detection of statements in an answer that contradict a reference, by aligning their clauses.

A difference in negation, an opposite and an exchange of roles each reverse a clause, so two of them cancel:
"not in the same path" agrees with "in different paths". A reversed pair of clauses is a conflict unless one
of them agrees with a clause that is aligned at least as well.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np

from lsa_pipeline.apps.grading.alignment import (
    MAX_CANDIDATE_COUNT,
    ClausePair,
    Conflict,
    ConflictKind,
    QuantityInContext,
    align_clauses,
    find_opposite_relations,
    find_opposite_terms,
    has_other_label,
    has_same_neighbor,
    is_converse,
    is_denial,
    iter_quantities,
)
from lsa_pipeline.apps.grading.exchanges import find_exchanged_terms
from lsa_pipeline.apps.grading.lexicon import SIGNED_AXES
from lsa_pipeline.apps.grading.propositions import Clause, parse_clauses
from lsa_pipeline.space import Space

_MAX_CONFLICT_COUNT = 5  # reported for one answer
_MAX_QUANTITY_COUNT = 200  # compared of one text
_MIN_CONTRAST_OVERLAP = 0.7
_PARAPHRASE_THRESHOLD = 0.75  # encoder similarity at which clauses are aligned without shared words


class ConflictDetector:
    """Compares answers with the references of one question."""

    def __init__(self, space: Space, references: Sequence[str]) -> None:
        self._space = space
        self._get_clauses = cache(lambda index: parse_clauses(references[index]))
        self._encode_text: Callable[[str], np.ndarray] = cache(lambda text: space.encode([text]))

    def find_conflicts(self, answer: str, reference_indices: Sequence[int]) -> list[Conflict]:
        """Return the conflicts with the references at `reference_indices`."""
        clauses = parse_clauses(answer)
        reference_clauses = [clause for index in reference_indices for clause in self._get_clauses(index)]
        pairs = list(align_clauses(clauses, reference_clauses))
        conflicts = [
            *self._find_quantity_conflicts(clauses, reference_clauses),
            *(list(self._find_reversals(pairs, clauses)) or find_exchanged_terms(clauses, reference_clauses)),
        ]
        return list(dict.fromkeys(conflicts))[:_MAX_CONFLICT_COUNT]

    def _find_reversals(self, pairs: list[ClausePair], clauses: list[Clause]) -> Iterator[Conflict]:
        support: defaultdict[int, float] = defaultdict(float)  # by clause id, its best agreeing overlap
        # The same by clause id and shared key, since agreement on other terms does not excuse a reversal.
        key_support: defaultdict[tuple[int, str], float] = defaultdict(float)
        for pair in pairs:
            for clause in () if pair.is_reversed else (pair.answer, pair.reference):
                support[id(clause)] = max(support[id(clause)], pair.overlap)
                for key in pair.shared_keys:
                    key_support[id(clause), key] = max(key_support[id(clause), key], pair.overlap)
        reversed_pairs = [
            pair
            for pair in sorted(pairs, key=lambda pair: -pair.overlap)
            if pair.is_reversed
            and pair.overlap > support[id(pair.reference)]
            and all(pair.overlap > key_support[id(pair.answer), key] for key in pair.shared_keys)
            and self._is_aligned(pair)
        ]
        # Under a condition that the reference does not state, the answer describes another case.
        other_cases = {
            clause.sentence_index
            for clause in clauses
            if clause.mode == "condition" and support[id(clause)] < 0.5
        }
        reversed_sentences = {
            pair.answer.sentence_index for pair in reversed_pairs if pair.answer.mode == "assertion"
        }
        confirmed_sentences = {
            clause.sentence_index
            for clause in clauses
            if clause.mode == "assertion" and support[id(clause)] >= 0.5
        } - reversed_sentences
        reported_clauses = set()
        for pair in reversed_pairs:
            clause = pair.answer
            if clause.mode == "assertion":
                is_conflict = clause.sentence_index not in other_cases
            else:
                is_conflict = clause.sentence_index in confirmed_sentences
            is_exempt = any(
                pair.reference.exception_keys & other.keys for other in clauses if not other.negator
            )
            if is_conflict and not is_exempt and id(clause) not in reported_clauses:
                reported_clauses.add(id(clause))
                yield pair.reversals[0]

    def _is_aligned(self, pair: ClausePair) -> bool:
        """Return whether the clauses are about the same thing, so that their reversal is a contradiction."""
        answer, reference = pair.answer, pair.reference
        if pair.reversals[0].kind == "negation":
            return is_denial(answer, reference) if answer.negator else is_denial(reference, answer)
        opposite_terms = find_opposite_terms(answer, reference)
        opposite_keys = {term.key for term, _ in opposite_terms}
        if opposite_keys and is_converse(answer, reference, opposite_keys):
            return False
        # A text that contrasts both opposites has many clauses that resemble each other by chance.
        axes = opposite_keys or {term.key for term in answer.relations}
        if (
            axes & (answer.contrasted_keys | reference.contrasted_keys)
            and pair.overlap < _MIN_CONTRAST_OVERLAP
        ):
            return False
        first, second = sorted((answer.keys - opposite_keys, reference.keys - opposite_keys), key=len)
        if not first:
            return answer.is_whole_text or len(second) <= 2
        if find_opposite_relations(answer, reference, same_object=True) and 2 * len(first & second) >= len(
            first
        ):
            return True
        has_other_subject = (
            answer.terms[0].key not in reference.keys and reference.terms[0].key not in answer.keys
        )
        is_substitution = (
            not opposite_terms or first == second or has_same_neighbor(answer, reference, opposite_terms[0])
        )
        return (
            3 * len(first & second) >= 2 * len(first)
            and is_substitution
            and not has_other_subject
            and not has_other_label(answer, reference)
        ) or self._is_paraphrase(answer, reference)

    def _is_paraphrase(self, answer: Clause, reference: Clause) -> bool:
        if not self._space.encoder or has_other_label(answer, reference):
            return False
        vectors = self._encode_text(answer.text), self._encode_text(reference.text)
        return self._space.sentence_likeness(*vectors).item() >= _PARAPHRASE_THRESHOLD

    def _find_quantity_conflicts(
        self, clauses: list[Clause], reference_clauses: list[Clause]
    ) -> Iterator[Conflict]:
        """Yield each quantity that stands where the reference has another one."""
        stated, expected = (
            list(islice(iter_quantities(side), _MAX_QUANTITY_COUNT)) for side in (clauses, reference_clauses)
        )
        if not (stated and expected):
            return
        overlaps = np.array([[first.count_shared_context(second) for second in expected] for first in stated])
        is_match = np.array([[second.value.matches(first.value) for second in expected] for first in stated])
        stated_support, expected_support = (
            np.where(is_match, overlaps, -1).max(axis=axis) for axis in (1, 0)
        )
        for row, first in enumerate(stated):
            for column in np.argsort(-overlaps[row], kind="stable")[:MAX_CANDIDATE_COUNT]:
                second = expected[column]
                is_addition = stated_support[row] < 0 <= expected_support[column]
                if (
                    overlaps[row, column] > max(stated_support[row], expected_support[column])
                    and not is_addition
                    and bool(first.clause.negator) == bool(second.clause.negator)
                    and (
                        first.is_comparable(second)
                        or (
                            first.has_same_dimension(second)
                            and self._is_paraphrase(first.clause, second.clause)
                        )
                    )
                ):
                    kind: ConflictKind = "sign" if first.value.first == -second.value.first != 0 else "number"
                    if kind == "number" or not _has_sign_in_words(first, second):
                        yield Conflict(kind, first.text, second.text)
                    break


def _has_sign_in_words(first: QuantityInContext, second: QuantityInContext) -> bool:
    """Return whether a word replaces the minus sign, as in "falls by 5" for "changes by -5"."""
    negative, positive = sorted((first, second), key=lambda quantity: quantity.value.first)
    return not positive.text.startswith("+") and any(
        (axis, -1) in positive.clause.poles - negative.clause.poles for axis in SIGNED_AXES.split()
    )
