"""Tokenization of English and Russian text into stems and lemmas, with offsets and boundary strengths."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import regex

from lsa_pipeline.apps.skills.lexicon import LETTER_CLASSIFIER_PATTERN, NON_NAME_PATTERN
from lsa_pipeline.text.analyzer import MAX_WORD_LENGTH, TextAnalyzer
from lsa_pipeline.text.stop_words import get_stop_words

# Boundary types before a word, weakest first. A phrase may span stop words; a name may also span brackets.
SPACE, STOP_WORD, BRACKET, COMMA, SENTENCE = range(5)

_NAME = rf"(?!(?:{NON_NAME_PATTERN})\b)\p{{Lu}}\p{{Ll}}++(?<!ing)"
# A letter that labels a class of things is one token with its noun: "vitamin C", "C-suite" and "USB-C".
_LETTER_LABEL = regex.compile(
    rf"\b(?i:{LETTER_CLASSIFIER_PATTERN})[ -][A-Zb-z](?![\w+#&'’])|\b(?:USB|Wi)-[A-Z]\b"
    r"|\b[A-Z](?:-(?:suite|section|value|squared|clamp|\d{2,3})|(?: driving| driver['’]?s?)? licen[cs]e)\b"
)
_TOKEN = regex.compile(
    r"((?:https?://|www\.)\S+|[\w.-]{1,64}@[\w.-]+|(?<=\p{L})['’]\p{L}{1,2}\b"
    r"|\b(?:e\.g|i\.e|т\. ?[деп])\b\.?"
    # Letters that are not programming languages: "c)", "Acme(R)", "20°C", "Dr R. Lee" and "J. R. Lee".
    r"|[a-z](?<![,/] ?.)\)|R(?<=\w\(R)\)|° ?[CС]\b|(?:(?:Dr|Prof|Mrs?|Ms)\.? |[A-Z]\. ?)(?:[A-Z]\. ?)+"
    # Initials: "John R. Doe", "John R Doe", "by R. Doe" and "Doe, R. (2020)".
    rf"|[A-Z](?<=\b{_NAME} .)(?:\. (?={_NAME})| (?={_NAME}(?:[,.;)]|$| \p{{Ll}})))"
    rf"|[A-Z](?<=\b(?i:by|contact|ask|instructor|lecturer|teacher|author|(?:report|write)s? to):? .)"
    rf"\. (?={_NAME})"
    rf"|[A-Z](?<!\b(?:in|and|or|with) .)\. (?={_NAME}(?:[,.;)]|$| (?:teaches|leads|is|will)\b))"
    rf"|[A-Z](?<=\b{_NAME}, .)\.(?= \(\d))"
    rf"|({_LETTER_LABEL.pattern}|"
    r"(?i:\.net\b)|\b\p{Lu}&\p{Lu}\b|1[ -]С\b(?![+#])"
    r"|[\p{L}\p{N}][\p{L}\p{N}\p{M}\p{Cf}]*+(?:(?<=\p{L})(?:\+\+|#))?)"
    r"|([.!?…](?!\w)|[\n;•·*|])|(,|\s[-–—]\s)|([:()\[\]\"«»“”])"
)
_IGNORED_GROUP, _WORD_GROUP = 1, 2
_BOUNDARY_BY_GROUP = {3: SENTENCE, 4: COMMA, 5: BRACKET}
# Splits off a suffix, so that HTML5 matches HTML, 1С8 matches 1С, and ReactJS matches React.js.
_SUFFIXED_NAME = regex.compile(r"([a-z]{3,}|1c)(\d{1,4}|js)")
# 1С, С++ and С# are typed with either a Cyrillic or a Latin letter.
_CYRILLIC_HOMOGLYPH = regex.compile(r"(?<=^1)с|^с(?=[+#])")
_SPECIAL_TOKENS = {"NET": ".net", "dotnet": ".net", "1 С": "1c", "1-С": "1c", "IT": "it", "ПО": "по"}
# The Cyrillic С is a preposition, except in "на С", "язык С" and "С/С++".
_CYRILLIC_C_LANGUAGE = regex.compile(
    r"(?<=(?:\b[Нн]а|[Яя]зык\w*|[+#](?: ?[,/]| и| или)) ?)С|С ?(?:[,/]|и|или) ?[СC][+#]"
)
_CYRILLIC_LETTER = regex.compile(r"\p{Cyrillic}")
# Version 1, since this module has its own rules for acronyms, codes and dotted names.
_ENGLISH_ANALYZER, _RUSSIAN_ANALYZER = TextAnalyzer("english", version=1), TextAnalyzer("russian", version=1)


@dataclass(frozen=True)
class TokenizedText:
    """The words of `text`, excluding stop words. Each sequence has one item per word."""

    text: str
    terms: list[str]  # stems: equal for "managing" and "management"
    lemmas: list[str]  # different for those, but equal for "systems" and "system"
    starts: np.ndarray  # character offsets
    ends: np.ndarray
    boundaries: np.ndarray  # the strongest boundary between the word and the previous one

    def __len__(self) -> int:
        return len(self.terms)

    def get_segment_ids(self, min_boundary: int) -> np.ndarray:
        """Return each word's zero-based segment, splitting at boundaries of at least `min_boundary`."""
        return np.cumsum(self.boundaries >= min_boundary) - 1

    def get_span_text(self, start: int, stop: int) -> str:
        """Return the original text from word `start` up to, but excluding, word `stop`."""
        return self.text[self.starts[start] : self.ends[stop - 1]]


def tokenize_text(text: str) -> TokenizedText:
    """Tokenize `text`, ignoring URLs and email addresses and preserving names such as C++ and .NET."""
    terms, lemmas, positions, boundary = [], [], [], SENTENCE
    for match in _TOKEN.finditer(text, concurrent=False):
        if match.lastindex != _WORD_GROUP:
            boundary = max(boundary, _BOUNDARY_BY_GROUP.get(match.lastindex or _IGNORED_GROUP, SPACE))
        elif words := _analyze_token(
            "C" if match[0] == "С" and _CYRILLIC_C_LANGUAGE.match(text, match.start()) else match[0]
        ):
            for term, lemma in words:
                terms.append(term)
                lemmas.append(lemma)
                positions.append((*match.span(), boundary))
                boundary = SPACE
        else:
            boundary = max(boundary, STOP_WORD)
    return TokenizedText(text, terms, lemmas, *np.array(positions, np.int64).reshape(-1, 3).T)


@lru_cache(200_000)
def _analyze_token(token: str) -> tuple[tuple[str, str], ...]:
    """Return (stem, lemma) for each word in `token` that is not a stop word."""
    if len(token) > MAX_WORD_LENGTH:
        return ()
    if _LETTER_LABEL.fullmatch(token):
        words = regex.split("[ -]", token)
        return tuple(
            analysis
            for word in words
            for analysis in (((f"{word.casefold()})",) * 2,) if len(word) == 1 else _analyze_token(word))
        )
    if token in _SPECIAL_TOKENS or token[0] == "." or "&" in token:
        return ((_SPECIAL_TOKENS.get(token, token.casefold()),) * 2,)
    analyses: list[tuple[str, str]] = []
    for word in _RUSSIAN_ANALYZER.tokenize(token):
        word = _CYRILLIC_HOMOGLYPH.sub("c", word)
        if word not in _get_bilingual_stop_words():
            match = _SUFFIXED_NAME.fullmatch(word)
            analyses += map(_analyze_word, match.groups() if match else [word])
    return tuple(analyses)


def lemmatize_russian(word: str) -> str:
    """Return the most probable dictionary form of a lower-case Russian word, with "е" for "ё"."""
    return _load_russian_lemmatizer().parse(word)[0].normal_form.replace("ё", "е")


def _analyze_word(word: str) -> tuple[str, str]:
    if _CYRILLIC_LETTER.match(word):
        lemma = lemmatize_russian(word)
        return _RUSSIAN_ANALYZER.stem_words([lemma])[0], lemma
    if len(word) <= 3:  # iOS, AWS and CSS are not plurals
        return word, word
    return _ENGLISH_ANALYZER.stem_words([word])[0], regex.sub(
        r"(?<![su])s$", "", regex.sub(r"ies$", "y", word)
    )


@cache
def _get_bilingual_stop_words() -> frozenset[str]:
    return frozenset([*get_stop_words("english", None), *get_stop_words("russian", None), "etc", "также"])


@cache
def _load_russian_lemmatizer() -> Any:
    from pymorphy3 import MorphAnalyzer  # English text never needs it

    return MorphAnalyzer()
