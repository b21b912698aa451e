"""The analyzer that normalizes and tokenizes text into words, and stems words into terms."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial

import numpy as np
import regex
import Stemmer

from lsa_pipeline.errors import StoreError
from lsa_pipeline.text import spelling
from lsa_pipeline.text.byte_flags import combine_byte_flags
from lsa_pipeline.text.phrases import PhraseMatcher

ANALYZER_VERSION = 2
"""The rules of a full build. Version 1 lacks those of `spelling`, and remains for the bases built with it."""

NO_LANGUAGE = "none"
SEPARATOR = "\0"  # terminates each text when many are concatenated and tokenized as one string
PUNCTUATION = '.,;:!?()[]{}"|。、—'  # a phrase spans one of these only if it is configured with it
MAX_WORD_LENGTH = 100  # a longer token is encoded data, not a word

# Irregular bytes are punctuation, capitals, and the first UTF-8 bytes of accented Latin and Greek letters.
_DIGIT, _IRREGULAR, _OTHER_NON_ASCII = 1, 2, 4
_BYTE_FLAGS = np.zeros(256, np.uint8)
_BYTE_FLAGS[128:] = _OTHER_NON_ASCII
_BYTE_FLAGS[[*range(ord("!"), ord("a")), *range(0xC3, 0xD0), 0xE1]] = _IRREGULAR
_BYTE_FLAGS[ord("0") : ord("9") + 1] = _DIGIT
_DIGIT_PATTERN = re.compile(r"\d")
_INVISIBLE_PATTERN = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]+", regex.V1)
# A letter of a script that does not separate words with spaces.
_UNSEGMENTED_LETTER = (
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
    r"&&[\p{L}\p{Nl}]--\u02bc]\p{M}*"
)
_UNSEGMENTED_RUN_PATTERN = regex.compile(rf"({_UNSEGMENTED_LETTER})+", regex.V1)
# Matches a superset of those letters, and is faster to search for.
_UNSEGMENTED_PREFILTER = re.compile(r"[^\0-\u0dff\u1e00-\u2dff]")


class TextAnalyzer:
    """Converts text to terms. Threads may share it.

    Args:
        language: A Snowball stemmer's name, or "none" for no stemming.
        stop_words: Normalized words that are not terms.
        phrases: Results of `normalize_phrase`, each of which is a single term.
        acronyms: Stop words in capitals that are terms nevertheless, such as "IT".
        version: The version of the rules, from 1 to `ANALYZER_VERSION`.
    """

    def __init__(
        self,
        language: str,
        stop_words: Iterable[str] = (),
        phrases: Iterable[str] = (),
        acronyms: Iterable[str] = (),
        version: int = ANALYZER_VERSION,
    ) -> None:
        if version > ANALYZER_VERSION:
            raise StoreError(
                f"The space has analyzer version {version}, and this release supports up to "
                f"{ANALYZER_VERSION}. Upgrade lsa-pipeline."
            )
        self.language = language
        self.acronyms = frozenset(acronyms)
        self._unifies_spellings = version >= 2
        self.stop_words = frozenset(stop_words)
        self.phrases = tuple(phrases)
        self._non_terms = self.stop_words | {SEPARATOR, *PUNCTUATION}

    @cached_property
    def phrase_matcher(self) -> PhraseMatcher:
        return PhraseMatcher(self.phrases)

    def tokenize(self, text: str, *, punctuation: bool = False) -> list[str]:
        """Split `text` into case-folded, NFKC-normalized words.

        Args:
            text: Any string.
            punctuation: Also return each character of `PUNCTUATION` as a token.

        Returns:
            The tokens in order, including stop words and each `SEPARATOR`. `acronyms` keep their capitals.
            A compound such as "covid-19" is followed by its components.
        """
        if self.acronyms and " " in text:
            text = SEPARATOR.join(map(spelling.lower_uppercase_prose, text.split(SEPARATOR)))
        if not text.isascii():
            if self._unifies_spellings:
                text = spelling.normalize_symbols(text)
            text = _normalize_nfkc(_INVISIBLE_PATTERN.sub("", text))
        text = self._fold_case(text)
        if not text.isascii():
            text = unicodedata.normalize("NFKC", text.replace("i\u0307", "i")).replace("\u2010", "-")
            if self.language == "russian":
                text = text.replace("\u0301", "").replace("ё", "е")  # both diacritics are optional in print
            if _UNSEGMENTED_PREFILTER.search(text):
                text = _UNSEGMENTED_RUN_PATTERN.sub(_split_into_bigrams, text)
        tokens = _compile_tokenizer(text.isascii(), punctuation, self._unifies_spellings)(text)
        return spelling.expand_compounds(tokens, text) if self._unifies_spellings else tokens

    def _fold_case(self, text: str) -> str:
        """Return `text` case-folded, except for the words that are in `acronyms`."""
        pieces = spelling.split_at_capitals(text) if self.acronyms else [text]
        is_turkish = self.language == "turkish"
        return "".join(
            piece if piece in self.acronyms else (piece.replace("I", "ı") if is_turkish else piece).casefold()
            for piece in pieces
        )

    def stem_words(self, words: list[str]) -> list[str]:
        """Return the term of each of `words`. A word that contains a digit is not stemmed."""
        # A stemmer is not thread-safe, and is cheap to create.
        stemmer = None if self.language == NO_LANGUAGE else Stemmer.Stemmer(self.language, 0)
        stems, stem = (stemmer.stemWords(words), stemmer.stemWord) if stemmer else (list(words), str)
        flags = combine_byte_flags(words, _BYTE_FLAGS)
        for index in np.flatnonzero(flags == _DIGIT).tolist():
            stems[index] = words[index]
        for index in np.flatnonzero((flags != _DIGIT) & (flags & (_DIGIT | _IRREGULAR) > 0)).tolist():
            stems[index] = self._stem_irregular_word(words[index], stem)
        return stems if all(stems) else [term or word for term, word in zip(stems, words, strict=True)]

    def _stem_irregular_word(self, word: str, stem: Callable[[str], str]) -> str:
        accent_table: dict[int, str] = {}
        if self._unifies_spellings:
            word = spelling.join_components(word)
            if word.upper() in self.acronyms:
                return word.upper()
            if not word.isascii():
                accent_table = spelling.get_accent_table(self.language)
        # The stemmers of other languages match accented suffixes, so those accents are removed afterwards.
        if accent_table and self.language in ("english", "porter"):
            word, accent_table = word.translate(accent_table), {}
        term = word if _DIGIT_PATTERN.search(word) else stem(word)
        return term.translate(accent_table) if accent_table else term

    def compute_term_mask(self, words: list[str]) -> np.ndarray:
        """Return a boolean mask that is false for stop words, punctuation, separators and overlong words."""
        is_excluded = np.fromiter(map(self._non_terms.__contains__, words), bool, len(words))
        return ~is_excluded & (np.fromiter(map(len, words), np.int32, len(words)) <= MAX_WORD_LENGTH)

    def normalize_phrase(self, text: str) -> str:
        """Return the term for the phrase `text`: its stems, joined by spaces."""
        return " ".join(self.stem_words(self.tokenize(text.strip(PUNCTUATION + " "), punctuation=True)))


def get_library_versions() -> list[str]:
    """Return the versions of the libraries whose upgrade can change the terms."""
    return [Stemmer.version(), regex.__version__, unicodedata.unidata_version]


def list_languages() -> list[str]:
    """Return the valid values of `language`."""
    return [*Stemmer.algorithms(), NO_LANGUAGE]


@cache
def _compile_tokenizer(ascii_only: bool, punctuation: bool, joins_dots: bool) -> Callable[[str], list[str]]:
    """Compile the token pattern with Unicode classes, or with ASCII ones, for which `re` is twice as fast."""
    letter, digit, mark = ("a-zA-Z", "0-9", "") if ascii_only else (r"\p{L}", r"\p{N}", r"\p{M}")
    run = rf"[{letter}{digit}][{letter}{digit}{mark}]*+"
    plain_word, dotted_word = rf"{run}(?![-+#])", ""
    if joins_dots:
        end = rf"(?![{letter}{digit}{mark}])"
        initials = rf"(?:[{letter}]\.)+[{letter}]{{1,2}}|[{letter}]{{2}}\.[{letter}]"  # U.S.A., B.Sc., Ph.D.
        thousands = r"[0-9]{1,3}(?:,[0-9]{3})++(?:\.[0-9]+)?"
        plain_word = rf"{run}(?![-+#.,])"
        dotted_word = rf"(?:{initials}|{thousands}|{run}\.js|\.net){end}|"
        run += rf"(?:(?<=[0-9])\.[0-9][{letter}{digit}{mark}]*+)*+"  # 2.5, v1.2.3
    # A hyphen is kept only in a code: from a run with a letter to a run with a digit (F-16, MIL-STD-810).
    code = rf"(?=[{digit}]*+[{letter}])(?:{run}-){{1,3}}(?=[{letter}{mark}]*+[{digit}]){run}"
    suffix = rf"(?<=[{letter}])(?:\+\+|#(?![{letter}{digit}]))"
    delimiter = rf"[{SEPARATOR}{re.escape(PUNCTUATION) if punctuation else ''}]"
    if joins_dots and punctuation:
        delimiter = rf"(?!\.net{end}){delimiter}"
    pattern = rf"{delimiter}|{plain_word}|{dotted_word}{code}|{run}(?:{suffix})?"
    if ascii_only:
        return re.compile(pattern).findall
    # By default, `regex` releases the GIL at every match, and then waits to reacquire it.
    return partial(regex.compile(pattern).findall, concurrent=False)


def _normalize_nfkc(text: str) -> str:
    """Apply NFKC. One unnormalized character slows a whole string, so replace the two most common first."""
    segments = text.replace("\xa0", " ").replace("…", "...").split(SEPARATOR)
    return SEPARATOR.join([unicodedata.normalize("NFKC", segment) for segment in segments])


def _split_into_bigrams(run: regex.Match[str]) -> str:
    """Replace a run of an unsegmented script with its overlapping character bigrams, which serve as words."""
    letters = run.captures(1)
    return f" {' '.join(map(str.__add__, letters, letters[1:], strict=False)) or letters[0]} "
