"""Detection of English text by alphabet and stop words, for selecting and validating sentence encoders.

The two predicates differ on text with no evidence either way, such as a list of keywords: `is_english`
accepts it, and `is_english_prose` rejects it.
"""

from collections import Counter
from functools import cache

import regex

from lsa_pipeline.text.analyzer import TextAnalyzer
from lsa_pipeline.text.stop_words import get_stop_words

_OTHER_LANGUAGES = (
    "danish",
    "dutch",
    "french",
    "german",
    "italian",
    "norwegian",
    "portuguese",
    "spanish",
    "swedish",
)
# Stop words of those languages that also occur in terse English.
_AMBIGUOUS_WORD = regex.compile("ad|ai|al|also|ci|die|door|end|era|et|io|man|non|os|per")
# A single loan such as "café" or "de facto" is no evidence of another language.
_MIN_FOREIGN_WORD_COUNT, _MIN_FOREIGN_WORD_FRACTION = 2, 0.05
_MIN_PROSE_STOP_WORD_FRACTION = 0.15  # English prose has about twice this fraction
_LETTER, _NON_ENGLISH_LETTER = regex.compile(r"\p{L}"), regex.compile(r"[\p{L}--a-zA-Z]", regex.V1)
_ENGLISH_ANALYZER = TextAnalyzer("english")


def has_non_english_letters(text: str) -> bool:
    """Return whether more than 10% of the letters in `text` are outside a-z and A-Z."""
    return not text.isascii() and 10 * len(_NON_ENGLISH_LETTER.findall(text)) > len(_LETTER.findall(text))


def is_english(text: str) -> bool:
    """Return True unless `text` has evidence of another language.

    Evidence is another alphabet, or accented words and another language's stop words that together outnumber
    the English stop words. Only lower-case words count, since names and abbreviations indicate no language.
    """
    if has_non_english_letters(text):
        return False
    words = (text[:1].lower() + text[1:]).split()
    counts = Counter(word for word in words if len(word) > 1 and word.isalpha() and word.islower())
    accented_count = sum(count for word, count in counts.items() if not word.isascii())
    min_foreign_count = max(_MIN_FOREIGN_WORD_COUNT, _MIN_FOREIGN_WORD_FRACTION * len(words))
    for foreign_words, english_words in _get_distinctive_stop_words():
        foreign_count = accented_count + sum(counts[word] for word in counts.keys() & foreign_words)
        if foreign_count >= min_foreign_count and foreign_count > sum(
            counts[word] for word in counts.keys() & english_words
        ):
            return False
    return True


def is_english_prose(text: str) -> bool:
    """Return whether English stop words are at least 15% of the words in `text`; True for no words."""
    words, stop_words = _ENGLISH_ANALYZER.tokenize(text), _get_english_stop_words()
    return sum(word in stop_words for word in words) >= _MIN_PROSE_STOP_WORD_FRACTION * len(words)


@cache
def _get_english_stop_words() -> frozenset[str]:
    return frozenset(get_stop_words("english", None))


@cache
def _get_distinctive_stop_words() -> list[tuple[set[str], frozenset[str]]]:
    """Return, for each other language, its ASCII stop words not in English, and English ones not in it."""
    english = _get_english_stop_words()
    stop_lists = (set(filter(str.isascii, get_stop_words(language, None))) for language in _OTHER_LANGUAGES)
    return [
        ({word for word in stop_list - english if not _AMBIGUOUS_WORD.fullmatch(word)}, english - stop_list)
        for stop_list in stop_lists
    ]
