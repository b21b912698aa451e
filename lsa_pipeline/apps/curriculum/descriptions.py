"""Splitting a long description of a job, or a resume, into the tasks that it states."""

import re
from dataclasses import replace

from lsa_pipeline.apps.curriculum.content import TextUnit
from lsa_pipeline.space import Space
from lsa_pipeline.text.statements import extract_work_statements

_MAX_TASK_WORD_COUNT = 50  # a longer text is a description
_MIN_TASK_WORD_COUNT = 2

_HEADING_PREFIX = (
    r"^(?:[^\w\n]|\d)*+"  # numbering and markup
    r"(?:(?!(?-i:[a-z]))|(?=[\w &]+:))"  # without a colon, a lowercase line continues a wrapped sentence
    # Only these words may precede the noun. "Perform other duties." and "Gather requirements" are tasks.
    r"(?:(?:and|&|basic|core|desired|duties|duty|education|essential|experience|general|job|key|main|major"
    r"|minimum|position|preferred|primary|principal|required|roles?|skills|special|specialty|tasks|the|work"
    r"|your) ){0,4}"
)
_DUTIES_PATTERN, _QUALIFICATIONS_PATTERN = (
    re.compile(rf"{_HEADING_PREFIX}(?:{nouns})[*\t ]*(?:[:.]|$)\**", re.IGNORECASE | re.MULTILINE)
    for nouns in ("duties|responsibilities", "qualifications|requirements")
)
_PARAGRAPH_NUMBER_PATTERN = re.compile(r"^\W?(?:\d+\.)+\d*\s", re.MULTILINE)


def split_description(space: Space, unit: TextUnit) -> list[TextUnit]:
    """Return one unit for each task of a long description, with the id of `unit`; or else `[unit]`.

    Passages and exam items are not split. If the text has a section of duties, only that section is used.
    """
    text = unit.text
    if (
        unit.document
        or unit.kind in space.schema.exam_item_kinds
        or len(text.split()) <= _MAX_TASK_WORD_COUNT
    ):
        return [unit]
    if duties := _DUTIES_PATTERN.search(text):
        end = _QUALIFICATIONS_PATTERN.search(text, duties.end())
        text = text[duties.end() : end.start() if end else None]
    return [
        replace(unit, text=statement)
        for statement in extract_work_statements(_PARAGRAPH_NUMBER_PATTERN.sub("- ", text))
        if len(statement.split()) >= _MIN_TASK_WORD_COUNT
    ] or [unit]


def split_descriptions(space: Space, owners_by_text: dict[TextUnit, list[str]]) -> dict[TextUnit, list[str]]:
    """Apply `split_description` to each key of a result of `collect_texts`, and omit empty texts."""
    return {
        task: owners
        for unit, owners in owners_by_text.items()
        if unit.text
        for task in split_description(space, unit)
    }
