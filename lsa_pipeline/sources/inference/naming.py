"""Reading the roles of columns and the names of kinds from the names of columns, tables and files."""

import re
from collections.abc import Iterator

from lsa_pipeline.text.normalization import normalize_name

OCCUPATION = "occupation"

_ID_WORDS = {"id", "code", "number", "no", "uri", "uuid"}
_TITLE_WORDS = {"title", "name", "label"}
# These words describe a file, not its objects.
_GENERIC_WORDS = {
    *_ID_WORDS,
    *("all", "clean", "collection", "concept", "copy", "data", "dataset", "db", "dev", "dump", "export"),
    *("file", "final", "latest", "list", "new", "object", "part", "raw", "reference", "row", "sheet"),
    *("statements", "table", "tbl", "test", "train", "validation"),
}
_OCCUPATION_WORDS = {"afsc", "isco", "mos", "occupation", "onetsoc", "soc", "specialty"}
# Any other kind may consist of people, whose names must not be published by default.
_IMPERSONAL_KINDS = {
    *(OCCUPATION, "activity", "category", "course", "department", "duty", "element", "job", "lesson"),
    *("mission", "module", "position", "role", "skill", "task", "taxonomy", "topic", "unit", "vacancy"),
}
_PERSONAL_WORDS = {
    *("account", "address", "card", "email", "fax", "insurance", "licence", "license", "mobile", "passport"),
    *("phone", "postal", "social", "ssn", "tax", "telephone", "zip"),
}
_IRREGULAR_PLURALS = {"people": "person", "series": "series", "news": "news", "diagnoses": "diagnosis"}


def split_words(name: str) -> list[str]:
    """Split at punctuation, digits and camel case: `taskID_2` gives task and id."""
    return re.findall(r"[^\W\d_]+", normalize_name(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)))


def is_id_column(name: str) -> bool:
    """Whether the column may be published as an id, which a phone number, for example, must not."""
    words = split_words(name)
    return not _ID_WORDS.isdisjoint(words[-1:]) and _PERSONAL_WORDS.isdisjoint(words[:-1])


def is_contact_column(name: str) -> bool:
    """Whether the column has names or addresses, which can have enough words to pass for text."""
    words = split_words(name)
    is_person_name = words[-1:] == ["name"] and _IMPERSONAL_KINDS.isdisjoint(words)
    return is_person_name or words[-1:] == ["address"]


def has_title_word(name: str) -> bool:
    return not _TITLE_WORDS.isdisjoint(split_words(name)[-1:])


def is_title_column(name: str, kind: str) -> bool:
    """Whether the column may be published as a title of `kind`. A person's name is not one."""
    *qualifiers, last_word = split_words(name) or [""]
    if last_word == "title":
        return True
    kind_words = split_words(kind)
    is_own = set(qualifiers) <= {"preferred", *kind_words}
    return last_word in _TITLE_WORDS and is_own and not _IMPERSONAL_KINDS.isdisjoint(kind_words[-1:])


def derive_entity(column: str) -> str | None:
    """Return the kind that a column identifies, such as task for `Task ID`; None if it is generic."""
    words = [word for word in split_words(column) if word not in _GENERIC_WORDS]
    if _OCCUPATION_WORDS.intersection(words):
        return OCCUPATION
    name = "_".join(words)
    return name[:50] if len(name) > 2 else None


def iter_kind_names(id_column: str | None, table_name: str) -> Iterator[str]:
    """Yield names for a table's kind, the best first. `table_name` may be a path."""
    if id_column and (entity := derive_entity(id_column)):
        yield entity
    for segment in reversed(table_name.split("/")[-2:]):
        words = _list_specific_words(segment)
        if noun := find_plural_noun(segment):
            yield noun[:50]
            words = [*words[: [_get_singular(word) for word in words].index(noun)], noun]
        if words:
            yield "_".join(words)[:50]
    yield "record"


def find_plural_noun(name: str) -> str | None:
    """Return the singular of the last plural in `name`, such as course for `online_courses_2024`."""
    words = reversed(_list_specific_words(name))
    return next((singular for word in words if (singular := _get_singular(word)) != word), None)


def _list_specific_words(name: str) -> list[str]:
    return [word for word in split_words(name) if word not in _GENERIC_WORDS and len(word) > 2]


def _get_singular(word: str) -> str:
    if word in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[word]
    for pattern, replacement in (r"(?<=..)ies$", "y"), (r"(ss|x|ch|sh)es$", r"\1"), (r"(?<![sui])s$", ""):
        if (singular := re.sub(pattern, replacement, word)) != word:
            return singular
    return word
