"""The layout of a training document, shared by all output formats."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from lsa_pipeline.apps.training.document import Lesson, TrainingDocument
from lsa_pipeline.sources import HEADING_SEPARATOR

BULLET = "• "
UNCOVERED_HEADING = "Not covered by this document"
NOTICE = (
    "These passages were chosen by text similarity, which is not proof of what a person knows or needs. "
    "Have an expert check them before use."
)

_SHORT_HEADING_LENGTH = 12  # a heading of at most this many characters is shown with its parent
# These characters are invalid in XML, and have no visible form.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Excerpt:
    """The display form of one lesson."""

    lines: list[str]  # paragraphs and list items
    source: str
    reason: str


@dataclass(frozen=True)
class Section:
    """Consecutive lessons under one heading."""

    document: str  # empty if it equals the previous section's
    heading: str
    word_count: int
    excerpts: list[Excerpt]


@dataclass(frozen=True)
class Outline:
    """All text of a training document, sanitized for output."""

    title: str
    summary: str
    uncovered: list[str]  # one line for each sentence and reason, with its topics
    sections: list[Section]
    skipped: dict[str, list[str]]  # for each task on the record, the citations of the passages it covers


def build_outline(document: TrainingDocument) -> Outline:
    """Group the lessons of `document` into sections, and its known passages by task."""
    sections, previous_name = [], None
    for (name, heading_path), group in groupby(
        document.lessons, lambda lesson: (lesson.passage.document, lesson.passage.heading)
    ):
        lessons, headings = list(group), heading_path.split(HEADING_SEPARATOR)
        heading = " › ".join(headings[-1 if len(headings[-1]) > _SHORT_HEADING_LENGTH else -2 :])
        sections.append(
            Section(
                document=_sanitize_line(name or "Passages") if name != previous_name else "",
                heading=_sanitize_line(heading or ("Opening" if name else "Reading")),
                word_count=sum(lesson.words for lesson in lessons),
                excerpts=[_build_excerpt(lesson, headings) for lesson in lessons],
            )
        )
        previous_name = name
    sources_by_task = defaultdict(list)
    for passage in document.known:
        sources_by_task[_sanitize_line(passage.task.text)].append(_sanitize_line(passage.source))
    return Outline(
        title=_sanitize_line(document.title),
        summary=_sanitize_line(_format_summary(document)),
        uncovered=_format_uncovered(document),
        sections=sections,
        skipped={task: list(dict.fromkeys(sources)) for task, sources in sources_by_task.items()},
    )


def _build_excerpt(lesson: Lesson, headings: list[str]) -> Excerpt:
    lines = [line for line in map(_sanitize_line, lesson.passage.text.split("\n")) if line]
    while len(lines) > 1 and lines[0] in headings:  # the first passage of a section repeats its headings
        del lines[0]
    return Excerpt(lines, _sanitize_line(lesson.passage.source), _sanitize_line(lesson.statement))


def _format_uncovered(document: TrainingDocument) -> list[str]:
    topics_by_key = defaultdict(list)
    for item in document.uncovered:
        topics_by_key[item.topic.statement, item.reason].append(item.topic.text)
    return [
        _sanitize_line(f"{'; '.join(topics)} ({reason}). From: {statement}")
        for (statement, reason), topics in topics_by_key.items()
    ]


def _format_summary(document: TrainingDocument) -> str:
    reader, lesson_count = "a novice" if document.person is None else document.person, len(document.lessons)
    omitted_counts = {
        "like tasks on the record": len(document.known),
        "repeating another": document.repeats,
        f"over the budget of {document.budget:,} words": document.over_budget,
    }
    omissions = ", ".join(f"{count:,} {reason}" for reason, count in omitted_counts.items() if count)
    return (
        f"For {reader}: {lesson_count:,} passage{'' if lesson_count == 1 else 's'}, "
        f"{document.words:,} words, from version {document.version} of the space."
    ) + (f" Relevant but left out: {omissions}." if omissions else "")


def _sanitize_line(text: str) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", text).split())
