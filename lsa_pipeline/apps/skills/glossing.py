"""Word-by-word translation (glossing) of Russian text, for matching it against an English taxonomy.

A multilingual encoder alone lacks much trade vocabulary, and gives the keyword features nothing to match.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import regex

from lsa_pipeline.apps.skills.array_cache import load_or_compute_arrays
from lsa_pipeline.apps.skills.embeddings import TextEncoder
from lsa_pipeline.apps.skills.taxonomy import Taxonomy
from lsa_pipeline.apps.skills.tokenization import lemmatize_russian, tokenize_text
from lsa_pipeline.text.analyzer import MAX_WORD_LENGTH

GLOSSARY_PATH = Path(__file__).with_name("russian_glossary.txt")
_MIN_PREFIX_LENGTH = 5
_MAX_PHRASE_LENGTH = 3  # in words
# A word that the encoder does not know is close to many, so a translation must beat the 30th by a margin.
_MIN_TRANSLATION_COSINE, _MIN_TRANSLATION_MARGIN, _MARGIN_RANK = 0.78, 0.2, 30
# The letters of "1С" and "С++" stay, as do "С", which can be a programming language.
_RUSSIAN_WORD = regex.compile(r"(?<!\w)(?!С\b)\p{Cyrillic}[\p{Cyrillic}\u0301]*+(?![\w+#])")
_LETTER, _CYRILLIC_LETTER = regex.compile(r"\p{L}"), regex.compile(r"\p{Cyrillic}")
_UNKNOWN_WORD = "such"  # an English stop word, which separates phrases as the untranslated word did


@dataclass(frozen=True)
class Gloss:
    """A translated text, with the character span of each replacement in it and in its source."""

    text: str
    spans: list[tuple[int, int]]
    source_spans: list[tuple[int, int]]

    def get_source_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the span of the source from which `text[start:end]` was translated."""
        return self._get_source_character(start)[0], self._get_source_character(end - 1)[1]

    def _get_source_character(self, offset: int) -> tuple[int, int]:
        index = bisect_right(self.spans, offset, key=lambda span: span[0]) - 1
        if index >= 0 and offset < self.spans[index][1]:
            return self.source_spans[index]
        offset += self.source_spans[index][1] - self.spans[index][1] if index >= 0 else 0
        return offset, offset + 1


class WordTranslator:
    """Translates a word that the glossary lacks to the nearest word of the labels, by their embeddings."""

    def __init__(self, taxonomy: Taxonomy, encoder: TextEncoder) -> None:
        self._encoder = encoder
        words = {word for entry in taxonomy for word in regex.findall(r"\b[a-z]{4,}\b", entry.label)}
        self._words = sorted(words)
        self._vectors = load_or_compute_arrays(
            "words",
            [self._words, encoder.fingerprint],
            lambda: {"words": encoder.encode(self._words).astype(np.float16)},
        )["words"].astype(np.float32)

    def translate_words(self, lemmas: Sequence[str]) -> list[str | None]:
        """Return the translation of each lemma, or None where no word is close enough."""
        if not (lemmas and self._words):
            return [None] * len(lemmas)
        return [self._find_nearest_word(self._vectors @ vector) for vector in self._encoder.encode(lemmas)]

    def _find_nearest_word(self, cosines: np.ndarray) -> str | None:
        baseline = np.sort(cosines)[-_MARGIN_RANK:][0]
        threshold = max(_MIN_TRANSLATION_COSINE, baseline + _MIN_TRANSLATION_MARGIN)
        return self._words[cosines.argmax()] if cosines.max() >= threshold else None


def is_cyrillic(text: str) -> bool:
    """Return whether more than 10% of the letters in `text` are Cyrillic."""
    return not text.isascii() and 10 * len(_CYRILLIC_LETTER.findall(text)) > len(_LETTER.findall(text))


def gloss_text(text: str, translate_words: Callable[[Sequence[str]], list[str | None]] | None) -> Gloss:
    """Replace the Russian words of `text` by the glossary, or else by `translate_words`."""
    matches = [match for match in _RUSSIAN_WORD.finditer(text) if len(match[0]) <= MAX_WORD_LENGTH]
    replacements: list[tuple[int, int, str | None]] = []
    index = 0
    while index < len(matches):
        word_count, gloss = _match_phrase(text, matches[index : index + _MAX_PHRASE_LENGTH])
        replacements.append((matches[index].start(), matches[index + word_count - 1].end(), gloss))
        index += word_count
    unknown_words = {text[start:end]: None for start, end, gloss in replacements if not gloss}
    words = [word for word in unknown_words if translate_words and len(tokenize_text(word))]
    lemmas = [_get_forms(word)[1] for word in words]
    translations = dict(zip(words, translate_words(lemmas) if translate_words else [], strict=True))

    pieces, spans, source_offset, length = [], [], 0, 0
    for start, end, gloss in replacements:
        gloss = gloss or translations.get(text[start:end]) or _UNKNOWN_WORD
        if text[start:end].istitle():
            gloss = gloss[0].upper() + gloss[1:]
        pieces += [text[source_offset:start], gloss]
        length += start - source_offset + len(gloss)
        spans.append((length - len(gloss), length))
        source_offset = end
    return Gloss(
        "".join([*pieces, text[source_offset:]]), spans, [(start, end) for start, end, _ in replacements]
    )


def _match_phrase(text: str, matches: list[regex.Match[str]]) -> tuple[int, str | None]:
    """Return the word count and the gloss of the longest entry that begins at the first of `matches`."""
    for patterns, gloss in _find_phrases(matches[0][0]):
        if len(patterns) <= len(matches) and all(
            text[previous.end() : match.start()] in (" ", "-", "\xa0") and pattern in _list_patterns(match[0])
            for pattern, previous, match in zip(patterns[1:], matches, matches[1:], strict=False)
        ):
            return len(patterns), gloss
    return 1, _gloss_word(matches[0][0])


@lru_cache(100_000)
def _find_phrases(word: str) -> list[tuple[tuple[str, ...], str]]:
    """Return the entries of several words that can begin with `word`, longest first."""
    patterns = _list_patterns(word)
    entries = [entry for entry in _load_glossary().items() if len(entry[0]) > 1 and entry[0][0] in patterns]
    return sorted(entries, key=lambda entry: -len(entry[0]))


@lru_cache(100_000)
def _gloss_word(word: str) -> str | None:
    if word == "ПО":
        return "software"
    glossary = _load_glossary()
    if not (pattern := next((pattern for pattern in _list_patterns(word) if (pattern,) in glossary), None)):
        return None
    root = pattern.removesuffix("*")
    # In a compound such as "электрооборудование", the first root ends in a vowel.
    remainder = _get_forms(word)[1][len(root) :].removeprefix("" if root[-1] in "оа" else "о")
    second_gloss = _gloss_word(remainder) if len(remainder) > _MIN_PREFIX_LENGTH else None
    return f"{glossary[pattern,]} {second_gloss}" if second_gloss else glossary[pattern,]


def _list_patterns(word: str) -> list[str]:
    """Return the patterns that would match `word`, most specific first."""
    form, lemma = _get_forms(word)
    prefixes = [
        lemma[:length] + suffix
        for length in range(len(lemma), 2, -1)
        for suffix in (("", "*") if length >= _MIN_PREFIX_LENGTH else ("*",))
    ]
    return [form, lemma, *prefixes]


@lru_cache(100_000)
def _get_forms(word: str) -> tuple[str, str]:
    """Return the normalized word and its lemma."""
    form = word.lower().replace("\u0301", "")
    return form.replace("ё", "е"), lemmatize_russian(form)


@cache
def _load_glossary() -> dict[tuple[str, ...], str]:
    lines = (line.split(": ") for line in GLOSSARY_PATH.read_text("utf-8").splitlines() if line[0] != "#")
    return {tuple(pattern.split("_")): gloss for gloss, patterns in lines for pattern in patterns.split()}
