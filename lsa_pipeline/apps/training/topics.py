"""Splitting the description of a system into topics, each of which needs its own reading."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lsa_pipeline.text.clauses import is_definition, is_verb, split_clauses
from lsa_pipeline.text.statements import is_heading

_SEPARATOR_PATTERN = re.compile(r"((?:,(?!\d) *|\s+(?=(?:and|or)\s))(?:(?:and|or)\s+)?)(?![^(]*\))")
_MODIFIER_PATTERN = re.compile(r"(?<=\w) (?:with|for|in|on|from|to|at|by|using|before|after|during|when) .*")
_MAX_SUBJECT_WORD_COUNT = 3  # as in "The medic will"
_DETERMINERS = frozenset(["a", "an", "the", "its", "their"])  # a verb form after one of these is a noun


@dataclass(frozen=True)
class Topic:
    """One activity on one object, such as burns in "Treat shock and burns."

    Attributes:
        text: Its words in the sentence: "burns".
        query: The same, with the verb that it inherits: "Treat burns".
        key_phrase: The object alone, which a passage on the topic must mention.
        statement: The sentence.
    """

    text: str
    query: str
    key_phrase: str
    statement: str


def extract_topics(statements: Sequence[str]) -> list[Topic]:
    """Return the topics of `statements`. Headings and definitions have none, unless there is nothing else."""
    activities = [text for text in statements if not (is_definition(text) or is_heading(text))] or statements
    return [
        Topic(text, query, _MODIFIER_PATTERN.sub("", target), statement)
        for statement in activities
        for clause in split_clauses(statement)
        for text, query, target in _split_objects(clause.rstrip(".!? "))
    ]


def _split_objects(clause: str) -> Iterator[tuple[str, str, str]]:
    """Yield (text, query, object) for each item of the lists in `clause`. An item inherits the last verb."""
    pieces, prefix, verb = [*_SEPARATOR_PATTERN.split(clause), ""], "", ""
    for index, (piece, separator) in enumerate(zip(pieces[::2], pieces[1::2], strict=True)):
        if not (words := piece.split()):
            continue
        verb_index = _find_verb(words[: _MAX_SUBJECT_WORD_COUNT + 1] if index == 0 else words[:1])
        if verb_index is not None and (index == 0 or prefix or len(words) > 1):
            if verb_index == len(words) - 1 and separator:  # a list of verbs, whose object follows
                prefix += words[verb_index] + separator
                continue
            verb, text = words[verb_index], prefix + " ".join(words[verb_index:])
            yield text, text, " ".join(words[verb_index + 1 :]) or piece
        elif prefix or verb:
            yield prefix + piece, (prefix or f"{verb} ") + piece, piece
        else:  # a list of components, as in "a kit with flares"
            yield from ((part, part, part) for part in piece.split(" with "))
        prefix = ""


def _find_verb(words: list[str]) -> int | None:
    previous_words = ["", *words]
    return next(
        (
            index
            for index, word in enumerate(words)
            if is_verb(word) and previous_words[index].lower() not in _DETERMINERS
        ),
        None,
    )
