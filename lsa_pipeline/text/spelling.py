"""Rules that give the spellings of one term the same stem, and keep acronyms apart from stop words."""

import re
import unicodedata
from functools import cache
from itertools import compress, count, repeat
from operator import contains

# Letters that distinguish words in a language, and that its speakers do not omit.
_DISTINCT_LETTERS = {
    "danish": "æøå",
    "norwegian": "æøå",
    "swedish": "åäö",
    "finnish": "åäö",
    "estonian": "äöõüšž",
    "spanish": "ñ",
    "turkish": "çğıöşü",
}
_UNDECOMPOSABLE_LETTERS = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i"}
_LATIN_AND_GREEK_RANGES = (range(0xC0, 0x250), range(0x370, 0x400), range(0x1E00, 0x2000))

# Hebrew points, Arabic vowel marks and the tatweel, all of which are optional in writing.
_OPTIONAL_MARK_PATTERN = re.compile(r"[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u0652\u0670]")
_SUPERSCRIPT_PATTERN = re.compile("[⁺⁻⁰¹²³⁴-⁹]+")  # NFKC would turn 10³ into 103
# NFKC would append "TM" to the preceding name.
_SYMBOL_REPLACEMENTS = {"™": " ", "℠": " ", "\u2012": "-", "\u2013": "-", "\u2212": "-"}

# Two or three capitals that are a whole word, and not the prefix of a code. The pattern begins with a
# character class, which `re` searches for without entering its matching loop.
_CAPITALS_PATTERN = re.compile(r"([A-ZА-Я](?<![^\W_].)[A-ZА-Я]{1,2}(?![^\W_]|-[^\W\d_]*\d))")
_INNER_DELIMITER_PATTERN = re.compile(r"(?<!\d)-|-(?!\d)|(?<=[^\W\d])\.|(?<=\d),|\.(?=js$)")
_COMPONENT_DELIMITER_PATTERN = re.compile(r"-|\.js$")
_MIN_COMPONENT_LENGTH = 3
_MIN_PROSE_WORD_COUNT = 5  # a shorter text in capitals is a title, such as "IT HELP DESK TECHNICIAN"


def normalize_symbols(text: str) -> str:
    """Remove trademark signs and optional vowel marks, unify short dashes, and detach superscripts."""
    for symbol, replacement in _SYMBOL_REPLACEMENTS.items():
        text = text.replace(symbol, replacement)
    return _SUPERSCRIPT_PATTERN.sub(r"^\g<0>", _OPTIONAL_MARK_PATTERN.sub("", text))


def lower_uppercase_prose(text: str) -> str:
    """Lowercase a text that is written entirely in capitals, where they do not indicate acronyms.

    "I" is unchanged, since its lowercase depends on the language.
    """
    if not text.isupper() or len(text.split(maxsplit=_MIN_PROSE_WORD_COUNT)) < _MIN_PROSE_WORD_COUNT:
        return text
    return "I".join(map(str.lower, text.split("I")))


def split_at_capitals(text: str) -> list[str]:
    """Split `text` into pieces whose concatenation is `text`, with each possible acronym as one piece."""
    return _CAPITALS_PATTERN.split(text)


def expand_compounds(tokens: list[str], text: str) -> list[str]:
    """Follow each compound among the `tokens` of `text` with its words: "covid-19" is also "covid"."""
    expanded: list[str] = []
    delimiters, start = [delimiter for delimiter in ("-", ".js") if delimiter in text], 0
    masks = (map(contains, tokens, repeat(delimiter)) for delimiter in delimiters)
    for index in sorted({index for mask in masks for index in compress(count(), mask)}):
        pieces = _COMPONENT_DELIMITER_PATTERN.split(tokens[index])
        components = [piece for piece in pieces if len(piece) >= _MIN_COMPONENT_LENGTH]
        if any(map(str.isalpha, components)):
            expanded += tokens[start : index + 1] + components
            start = index + 1
    return expanded + tokens[start:] if start else tokens


def join_components(word: str) -> str:
    """Remove the optional delimiters of "f-16", "ph.d" and "1,000". Those of "2.5" and "a1-2" remain."""
    return (
        word
        if word.isalnum() or word.replace(".", "").isdecimal()
        else _INNER_DELIMITER_PATTERN.sub("", word)
    )


@cache
def get_accent_table(language: str) -> dict[int, str]:
    """Return the `str.translate` table that removes accents from Latin and Greek letters.

    It is empty for the language "none", which may be one like Vietnamese, where accents distinguish words.
    """
    if language == "none":
        return {}
    letters = (chr(code) for codes in _LATIN_AND_GREEK_RANGES for code in codes if chr(code).islower())
    bases = {letter: unicodedata.normalize("NFD", letter)[0] for letter in letters} | _UNDECOMPOSABLE_LETTERS
    distinct_letters = _DISTINCT_LETTERS.get(language, "")
    return {ord(letter): base for letter, base in bases.items() if letter not in distinct_letters + base}
