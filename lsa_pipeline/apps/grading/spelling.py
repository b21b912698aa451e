"""Correction of typing errors, so that a misspelled right answer is neither off topic nor incomplete."""

from collections.abc import Iterator
from functools import cache

import regex

from lsa_pipeline.space import Space

_WORD = regex.compile(r"\b\p{L}{5,30}\b")
_FIXED_PREFIX_LENGTH = 2  # "atypical" and "methanol" are not misspellings of "typical" and "ethanol"
_MIN_SUBSTITUTION_LENGTH = 9  # in a shorter word, another vowel often makes another term: alkane, alkene
_VOWELS = "aeiouаеиоя"


def correct_spelling(space: Space, texts: list[str], exemplars: list[str]) -> list[str]:
    """Replace each word that is not in the space's vocabulary by a word of `exemplars` that is one edit away.

    An edit is an inserted, deleted or transposed letter, or in a long word another vowel. A replacement
    must be in the space's vocabulary.
    """
    exemplar_words = {word.lower() for text in exemplars for word in _WORD.findall(text)}
    words = sorted(exemplar_words.union(word.lower() for text in texts for word in _WORD.findall(text)))
    is_known = space.term_rows(space.rule.stem_words(words)) >= 0
    known_words = {word for word, known in zip(words, is_known, strict=True) if known} | space.rule.stop_words
    targets = sorted(exemplar_words & known_words)
    corrections = {variant: word for word in targets for variant in _iter_variants(word)}

    @cache
    def correct_word(word: str) -> str:
        if (lowered := word.lower()) in known_words:
            return word
        shortened_words = filter(known_words.__contains__, _iter_deletions(lowered))
        return corrections.get(lowered) or next(filter(exemplar_words.__contains__, shortened_words), word)

    return [_WORD.sub(lambda match: correct_word(match[0]), text, concurrent=False) for text in texts]


def _iter_deletions(word: str) -> Iterator[str]:
    return (word[:index] + word[index + 1 :] for index in range(_FIXED_PREFIX_LENGTH, len(word)))


def _iter_variants(word: str) -> Iterator[str]:
    yield from _iter_deletions(word)
    for index in range(_FIXED_PREFIX_LENGTH, len(word) - 1):
        yield word[:index] + word[index + 1] + word[index] + word[index + 2 :]
        if len(word) >= _MIN_SUBSTITUTION_LENGTH and word[index] in _VOWELS:
            yield from (word[:index] + vowel + word[index + 1 :] for vowel in _VOWELS)
