"""The default stop lists, which are those of bm25s. A build stores its list, so readers never load these."""

import ast
import re
from functools import cache
from importlib.metadata import distribution

from lsa_pipeline.text.analyzer import TextAnalyzer

# The variable in bm25s/stopwords.py for each language. Other languages have no default stop words.
_VARIABLE_NAMES = {
    "english": "STOPWORDS_EN_PLUS",
    "porter": "STOPWORDS_EN_PLUS",
    "danish": "STOPWORDS_DANISH",
    "dutch": "STOPWORDS_DUTCH",
    "dutch_porter": "STOPWORDS_DUTCH",
    "french": "STOPWORDS_FRENCH",
    "german": "STOPWORDS_GERMAN",
    "italian": "STOPWORDS_ITALIAN",
    "norwegian": "STOPWORDS_NORWEGIAN",
    "portuguese": "STOPWORDS_PORTUGUESE",
    "russian": "STOPWORDS_RUSSIAN",
    "spanish": "STOPWORDS_SPANISH",
    "swedish": "STOPWORDS_SWEDISH",
    "turkish": "STOPWORDS_TURKISH",
}

# Words that headings and warnings capitalize much more often than they are acronyms.
_NON_ACRONYM_PATTERN = re.compile(
    "a[nt]|and|any|are|b[ey]|but|did|don|few|for|ha[ds]|how|i[fn]|ll|my|no[rtw]?|off?|on|ou[rt]|own|re|the"
    "|too?|up|ve|was|we|why|you"
)


def get_stop_words(language: str, custom_words: tuple[str, ...] | None) -> list[str]:
    """Return `custom_words`, or if that is None the default list of `language`, normalized and sorted."""
    if custom_words is None:
        custom_words = _read_bm25s_list(_VARIABLE_NAMES[language]) if language in _VARIABLE_NAMES else ()
    return sorted(set(TextAnalyzer(language).tokenize(" ".join(custom_words))))


def get_acronyms(language: str, stop_words: list[str]) -> list[str]:
    """Return the capitalized `stop_words` that are terms nevertheless, such as "IT" and "WHO".

    Only words of the language's default list qualify: a custom stop word such as "llc" is one in any case.
    """
    words = set(stop_words).intersection(get_stop_words(language, None))
    return sorted(
        word.upper() for word in words if 2 <= len(word) <= 3 and not _NON_ACRONYM_PATTERN.fullmatch(word)
    )


@cache
def _read_bm25s_list(variable_name: str) -> tuple[str, ...]:
    """Parse a tuple literal as data, without executing any code of bm25s.

    Importing bm25s would initialize JAX if that is installed, at a cost of seconds and 200 MB.
    """
    path = distribution("bm25s").locate_file("bm25s/stopwords.py")
    for statement in ast.parse(path.read_text("utf-8")).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == variable_name:
            return ast.literal_eval(statement.value)
    raise ImportError(f"{path} does not define {variable_name}. Install another version of bm25s.")
