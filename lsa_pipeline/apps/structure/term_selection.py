"""Key phrase extraction: proposes the terms of a structure test from a subject's text."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np
import regex

from lsa_pipeline.apps.structure.spreading_activation import MAX_TERMS
from lsa_pipeline.apps.words import embed_words
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space
from lsa_pipeline.utils.arrow import arrow_to_numpy
from lsa_pipeline.utils.results import ResultList

_MAX_PHRASE_WORDS = 3
_CANDIDATES_PER_TERM = 5
_COUNT_SMOOTHING = 0.3  # gives a phrase that occurs once a positive log count, far below a repeated one's
_MAX_COUNT_PER_NOUN_OCCURRENCE = 3
_MULTIWORD_BOOST = 1.5  # a phrase is less frequent than a word, and more informative
_CLAUSE_BOUNDARY = regex.compile(r"\n\s*\n|[\p{P}\p{S}--[\-'’]]", regex.V1)
# In English, the words between one of these and the next stop word are nearly always a noun phrase.
_NOUN_PHRASE_MARKERS = frozenset(
    ["a", "an", "the", "of", "your", "its", "their", "his", "her", "each", "any"]
)
# Words missing from the stop list that would otherwise be joined to an adjacent noun.
_NON_NOUN = regex.compile(
    r"may|might|must|shall|will|can|also|one|two|three|first|second|following|using|used|known|whenever|good|\w\w?"
    r"|\w{3,}(?<!e)ed|\w{3,}(?<!supp|assemb|fami|anoma|bel|f)ly"
)


@dataclass(frozen=True)
class ProposedTerm:
    """A term that `propose_terms` selected.

    Attributes:
        term: The term's spelling in the text.
        count: Estimated number of its occurrences as a complete noun phrase.
        why: The reason for selecting it.
    """

    term: str
    count: int
    why: str


def propose_terms(space: Space, text: str, count: int = 12) -> ResultList[ProposedTerm]:
    """Select noun phrases that are frequent in `text`, similar to it as a whole, and rare in the space.

    Half of the terms are selected to be dissimilar to each other, and each of those gets a similar partner.

    Args:
        space: The space that supplies vectors and document frequencies.
        text: The subject's text.
        count: Number of terms, from 3 to 200.

    Returns:
        The terms, in the order of selection.

    Raises:
        InputError: If `count` is out of range or exceeds the number of candidates, or if the space has a
            vector for none of them.
    """
    if not 3 <= count <= MAX_TERMS:
        raise InputError(f"Expected from 3 to {MAX_TERMS} terms, found {count:,}.")
    phrase_counts = _count_noun_phrases(space, text)
    if len(phrase_counts) < count:
        raise InputError(
            f"The text has {len(phrase_counts)} candidate terms, but count={count}. "
            "Give more text, or ask for fewer terms."
        )
    phrases = sorted(phrase_counts)
    vectors = embed_words(space, phrases)
    has_vector = np.linalg.norm(vectors, axis=1) > 0
    if not has_vector.any():
        raise InputError("The space knows none of the text's terms. Build it from text on this subject.")
    centrality = (1 + vectors @ embed_words(space, [text])[0]) / 2
    centrality[~has_vector] = np.median(centrality[has_vector])
    scores = np.log([phrase_counts[phrase] + _COUNT_SMOOTHING for phrase in phrases]) * centrality
    scores *= _compute_specificity(space, phrases)
    scores *= [_MULTIWORD_BOOST if " " in phrase else 1 for phrase in phrases]
    rows = np.argsort(-scores, kind="stable")[: _CANDIDATES_PER_TERM * count]
    stem_sets = [set(space.rule.normalize_phrase(phrases[row]).split()) for row in rows]
    shares_stem = np.array([[bool(stems & other_stems) for other_stems in stem_sets] for stems in stem_sets])
    selection = _select_diverse_pairs(scores[rows], vectors[rows] @ vectors[rows].T, shares_stem, count)
    spellings = {index: _find_spelling(phrases[rows[index]], text) for index, _ in selection}
    return ResultList(
        [
            ProposedTerm(
                spellings[index],
                phrase_counts[phrases[rows[index]]],
                ("central" if anchor is None else f"close to {spellings[anchor]}")
                + ("" if has_vector[rows[index]] else "; the space has no vector for it"),
            )
            for index, anchor in selection
        ],
        ProposedTerm,
    )


def _count_noun_phrases(space: Space, text: str) -> dict[str, int]:
    """Count short word sequences between stop words and punctuation, by their most frequent inflection."""
    analyzer, is_english = space.rule, space.rule.language in ("english", "porter")
    inflections: dict[str, Counter[str]] = defaultdict(Counter)
    all_counts, noun_counts = Counter[str](), Counter[str]()

    @cache
    def is_content_word(word: str) -> bool:
        return not (
            word in analyzer.stop_words or word[0].isdigit() or (is_english and _NON_NOUN.fullmatch(word))
        )

    for clause in _CLAUSE_BOUNDARY.split(text):
        previous_word = ""
        for is_content, group in groupby(analyzer.tokenize(clause), is_content_word):
            words = list(group)
            # Without a stop list a sequence is a whole clause, so only single words are candidates.
            phrases = (
                words if not analyzer.stop_words else [" ".join(words)] * (len(words) <= _MAX_PHRASE_WORDS)
            )
            if is_content:
                all_counts.update(phrases)
                noun_counts.update(phrases if not is_english or previous_word in _NOUN_PHRASE_MARKERS else ())
            previous_word = words[-1]
    for phrase, noun_count in noun_counts.items():
        # A verb or adjective rarely follows a marker, so the cap excludes most of its occurrences.
        inflections[analyzer.normalize_phrase(phrase)][phrase] = min(
            all_counts[phrase], _MAX_COUNT_PER_NOUN_OCCURRENCE * noun_count
        )
    return {
        min(counts, key=lambda form: (-counts[form], form)): counts.total() for counts in inflections.values()
    }


def _compute_specificity(space: Space, phrases: list[str]) -> np.ndarray:
    """Return the inverse document frequency of each phrase's rarest word, scaled from 0 to 1."""
    frequencies = np.append(arrow_to_numpy(space.terms["documents"]), 1)  # row -1 is for an unknown word
    term_counts = space.count_terms(phrases)
    idf = 1 - np.log(frequencies[space.term_rows(term_counts.terms)]) / np.log(
        space.manifest.basis.documents + 1
    )
    return (term_counts.matrix.sign() * idf).max(axis=1).toarray().ravel()


def _select_diverse_pairs(
    scores: np.ndarray, similarities: np.ndarray, shares_stem: np.ndarray, count: int
) -> list[tuple[int, int | None]]:
    """Greedily select `count` candidates: alternately an anchor unlike earlier anchors, and its partner.

    Return each candidate's index, with its anchor's index if their similarity is above the median.
    """
    remaining_scores, anchors = scores + 1e-6, list[int]()

    def take_best(weights: np.ndarray) -> int:
        index = int(np.argmax(np.where(remaining_scores > 0, remaining_scores * weights, -1)))
        # Two terms with a common word are obviously related, so their rating is uninformative.
        remaining_scores[shares_stem[index]] /= 10
        remaining_scores[index] = 0
        return index

    selection: list[tuple[int, int | None]] = []
    while len(selection) < count:
        anchors.append(anchor := take_best(1 - similarities[anchors].max(axis=0, initial=0).clip(0, 1)))
        partner = take_best(similarities[anchor].clip(0.01))
        is_similar = similarities[anchor, partner] > max(np.median(similarities[anchor]), 0)
        selection += (anchor, None), (partner, anchor if is_similar else None)
    return selection[:count]


def _find_spelling(phrase: str, text: str) -> str:
    """Return the spelling of `phrase` in `text`: lower case if that occurs, or else the most frequent."""
    pattern = r"[\s-]+".join(map(regex.escape, phrase.split()))
    counts = Counter(" ".join(match.split()) for match in regex.findall(rf"(?i)\b{pattern}(?!\w)", text))
    return max(counts, key=lambda spelling: (spelling.islower(), counts[spelling]), default=phrase)
