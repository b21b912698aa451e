"""Finding identical texts by hashing, in linear time."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

from lsa_pipeline.apps.curriculum.content import TextUnit

# Symbols, and punctuation within numbers, distinguish exam items. Other punctuation does not.
_TOKEN_PATTERN = re.compile(r"\w+|(?<=\d)[.,:](?=\d)|\.(?=\d)|(?<=\b\w)['’](?!\w)|[^\w\s.,;:?'\"‘’“”]")


@dataclass(frozen=True)
class DuplicateGroup:
    """Texts of one course or exam that differ only in formatting, as `normalize_text` defines it.

    Attributes:
        course: The id of the course or exam.
        texts: Two or more texts.
    """

    course: str
    texts: list[TextUnit]


def normalize_text(text: str) -> str:
    """Return a key that is equal for duplicates. Symbols such as `Aa` and `x` keep their letter case."""
    tokens = _TOKEN_PATTERN.findall(unicodedata.normalize("NFC", text))
    return " ".join(
        token.casefold() if _is_word(token, index) else token for index, token in enumerate(tokens)
    )


def _is_word(token: str, index: int) -> bool:
    return (token[1:].islower() and (len(token) > 2 or index == 0)) or (token.isupper() and len(token) > 4)


def find_duplicates(owners_by_text: dict[TextUnit, list[str]]) -> list[DuplicateGroup]:
    """Return the duplicates within each owner of a result of `collect_texts`, sorted by owner."""
    groups = defaultdict[tuple[str, str], list[TextUnit]](list)
    for unit, owners in owners_by_text.items():
        if key := normalize_text(unit.text):
            for owner in owners:
                groups[owner, key].append(unit)
    duplicates = [DuplicateGroup(owner, units) for (owner, _), units in groups.items() if len(units) > 1]
    return sorted(duplicates, key=lambda group: group.course)
