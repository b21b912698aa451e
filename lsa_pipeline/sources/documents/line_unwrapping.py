"""Joining wrapped lines, and deciding whether a hyphen at the end of a line is part of the text."""

import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import pairwise

from lsa_pipeline.sources.documents.chunking import BULLET
from lsa_pipeline.sources.documents.text_structure import BULLET_MARKER, WORD, collapse_whitespace

_HYPHENS = "-\u2010"
_LAST_WORD = re.compile(r"[^\W\d_]+(?=.$)")
# These follow a suspended hyphen, as in "pre- and post-flight".
_CONJUNCTION = re.compile(r"(?:and|or|to|und|oder|bzw|sowie|и|или)(?![\w-])")
_MIN_COMPOUND_PART_CHARS = 3  # most shorter words are syllables too
_PARTICLES = ("by", "in", "no", "of", "on", "up")  # short words that compounds have, as in "hands-on"


@cache
def _load_dictionary(is_russian: bool) -> Callable[[str], bool]:
    """Return a test for the lowercase words of Russian or English. Few documents need one."""
    if is_russian:
        from pymorphy3 import MorphAnalyzer

        return MorphAnalyzer().word_is_known
    from spellchecker import SpellChecker

    return SpellChecker(language="en").word_frequency.dictionary.__contains__


def _is_dictionary_word(word: str) -> bool:
    is_russian = "а" <= word[0] <= "ё"
    return (is_russian or word.isascii()) and _load_dictionary(is_russian)(word)


class LineUnwrapper:
    """Tells "mainte-nance" from "self-aid" by the document's vocabulary or, failing that, by a dictionary."""

    def __init__(self, document_text: str) -> None:
        self._document_text = document_text.replace("\u2010", "-")

    @cached_property
    def _vocabulary(self) -> set[str]:
        """The lowercase words that occur without a line break, and the parts of hyphenated ones."""
        text = re.sub(r"-[ \t]*\n\s*\w+", "\0", self._document_text.lower())
        words = {word.strip(".,;:!?()[]\"“”'’") for word in set(text.split())}
        return words.union(*(word.split("-") for word in words if "-" in word))

    @cached_property
    def _uses_hyphenation(self) -> bool:
        """Whether a typesetter hyphenated words. A word processor breaks lines only at existing hyphens."""
        breaks = [
            [*WORD.findall(self._document_text[max(0, match.start() - 30) : match.start()])[-1:], match[1]]
            for match in re.finditer(r"-[ \t]*\n\s*([^\W\d_]+)", self._document_text)
        ]
        return (
            sum("".join(parts).lower() in self._vocabulary for parts in breaks if parts[1:]) > len(breaks) / 4
        )

    def join_lines(self, lines: Sequence[str]) -> str:
        """Return one paragraph, with any bullet replaced by BULLET. A bullet without text gives ""."""
        parts = list(lines)
        for index, (line, next_line) in enumerate(pairwise(lines)):
            if line[-1] == "\xad" or (line[-1] in _HYPHENS and self._is_divided_word(line, next_line)):
                parts[index] = line[:-1]
            elif not (line[-1] in f"{_HYPHENS}/" and line[-2:-1].isalnum()) or self._is_suspended(
                line, next_line
            ):
                # Chinese and Japanese have no spaces between words.
                parts[index] = line if "\u3000" <= line[-1] <= "\u9fff" else line + " "
        text = collapse_whitespace("".join(parts).replace("\xad", ""))
        bullet = BULLET_MARKER.match(text)
        return text if not bullet else BULLET + text[bullet.end() :] if bullet.end() < len(text) else ""

    def _is_suspended(self, line: str, next_line: str) -> bool:
        """Whether the hyphen that ends `line` stands for the rest of a compound, as in "two- to four-day"."""
        if not (conjunction := _CONJUNCTION.match(next_line)):
            return False
        if conjunction[0] == "to":
            return "-" in "".join(next_line.split()[1:2])
        return line[-1] != "/" or conjunction[0] != "or"

    def _is_divided_word(self, line: str, next_line: str) -> bool:
        """Whether the hyphen that ends `line` divides one word, as opposed to joining a compound."""
        prefix_match, suffix_match = _LAST_WORD.search(line[-40:]), WORD.match(next_line)
        if not prefix_match or not suffix_match:
            return False
        prefix, suffix, vocabulary = prefix_match[0].lower(), suffix_match[0].lower(), self._vocabulary
        if prefix + suffix in vocabulary or f"{prefix}-{suffix}" in vocabulary:
            return prefix + suffix in vocabulary
        is_uppercase = prefix_match[0].isupper() and suffix_match[0].isupper()
        if len(prefix) == 1 or not (next_line[0].islower() or is_uppercase):
            return False
        if _is_dictionary_word(prefix + suffix):
            # Both spellings exist for words such as "re-cover" and "check-out".
            return self._uses_hyphenation or not (prefix in vocabulary and suffix in vocabulary)
        if is_uppercase or self._is_suspended(line, next_line) or _is_dictionary_word(f"{prefix}-{suffix}"):
            return False
        if all(
            (len(part) >= _MIN_COMPOUND_PART_CHARS or part in _PARTICLES) and _is_dictionary_word(part)
            for part in (prefix, suffix)
        ):
            return False
        return not (prefix in vocabulary and (suffix in vocabulary or not self._uses_hyphenation))
