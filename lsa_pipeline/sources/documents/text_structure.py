"""Heuristics that all document formats share: headings, lists and tables of contents."""

import re
from collections.abc import Iterable

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.chunking import BULLET, CELL_SEPARATOR, TextBlock
from lsa_pipeline.sources.documents.omissions import OmissionCounts

# Symbol fonts have their bullets in the private use area.
BULLET_MARKER = re.compile(r"[•◦▪▫■□●○◆►‣⁃·\uf000-\uf8ff]\s*|[-*–]\s+")
NUMBER_MARKER = re.compile(
    r"(?:(?:Step|STEP) \d+[.:]|\(\w{1,3}\)|(?:[A-Z]?\d{0,3}[-.])?\d{1,3}[.)]|[a-z][.)])\s"
)
CONTENTS_TITLE = re.compile(
    r"(?i)(?:table of )?contents:?|(?:list of )?(?:figures|tables)|содержание|оглавление"
)
CONTENTS_ENTRY = re.compile(r"(?:\. ?){3}\s*(?:\w{1,12}-)?(?:\d{1,4}|[ivxl]+)$")
SECTION_LABEL = re.compile(r"(?i:section|раздел) +[IVX]+\b")
CHAPTER_LABEL = re.compile(r"(?i)(?:chapter|appendix|part|annex|глава) +(?:\d+|[a-z]|[ivxl]+)\b[.:]?")
_NON_HEADING = re.compile(
    r"(?i)(?:\w+ )?(?:figure|fig\.|table|abbildung|abb\.|tabelle|tableau|figura|tabla|рисунок|рис\.|таблица)"
    r"[\s-]+[a-z]?[-\d]|(?:warnings?|cautions?|notes?|danger)\W*$"
    r"|\([^()]*\)$|.*[.,][\"”]$"
)
WORD = re.compile(r"[^\W\d_]+")
_TRAILING_PAGE_NUMBER = re.compile(r"\s(?:\w-)?(?:\d{1,4}|[ivx]+)$")

type HeadingStyle = tuple[float, ...]  # font size, boldness and so on: a greater tuple is a higher heading


def collapse_whitespace(text: str) -> str:
    # Most text is already collapsed, and the test is faster than the split.
    return text.strip() if text.isprintable() and "  " not in text else " ".join(text.split())


def is_list_item(text: str) -> bool:
    return bool(BULLET_MARKER.match(text) or NUMBER_MARKER.match(text))


def format_table_row(cells: Iterable[str]) -> str:
    """Join `cells`. Empty ones before the last value are kept, so that each value stays in its column."""
    return " ".join(CELL_SEPARATOR.join(cells).split()).rstrip("| ")


def is_heading_text(text: str) -> bool:
    """Whether a paragraph in a prominent font is a heading, as opposed to a caption, warning or sentence."""
    is_short_phrase = len(text) <= 150 and not text.startswith(BULLET) and text[-1] not in ".,;:"
    return is_short_phrase and not _NON_HEADING.match(text) and bool(WORD.search(text))


def assign_heading_levels(styles: Iterable[HeadingStyle], first_level: int) -> dict[HeadingStyle, int]:
    return {style: level for level, style in enumerate(sorted(set(styles), reverse=True), first_level)}


def normalize_blocks(blocks: list[TextBlock], omitted: OmissionCounts) -> list[TextBlock]:
    """Remove tables of contents, and join a label such as "Chapter 2" to the heading after it."""
    result: list[TextBlock] = []
    heading_indices: dict[str, int] | None = None
    index = 0
    while index < len(blocks):
        block = blocks[index]
        index += 1
        if len(block.text) < 30 and CONTENTS_TITLE.fullmatch(block.text):
            if heading_indices is None:
                heading_indices = {
                    normalize_title(heading.text): position
                    for position, heading in enumerate(blocks)
                    if heading.level
                }
            entry_count = _count_contents_entries(blocks, index, heading_indices)
            if entry_count > 1 or (block.level and index < len(blocks) and blocks[index].level):
                omitted[omissions.CONTENTS] += 1 + entry_count
                index += entry_count
                continue
        if block.level and result and result[-1].level and CHAPTER_LABEL.fullmatch(result[-1].text):
            label = result.pop()
            block = TextBlock(f"{label.text} {block.text}", min(label.level, block.level), label.page)
        result.append(block)
    return result


def _count_contents_entries(blocks: list[TextBlock], start: int, heading_indices: dict[str, int]) -> int:
    """Count the consecutive blocks from `start` that end in a page number or repeat a later heading."""
    for index in range(start, len(blocks)):
        text, level, _ = blocks[index]
        has_page_number = CONTENTS_ENTRY.search(text) or (not level and _TRAILING_PAGE_NUMBER.search(text))
        if not has_page_number and heading_indices.get(normalize_title(text), 0) <= index:
            return index - start
    return len(blocks) - start


def normalize_title(text: str) -> str:
    return " ".join(WORD.findall(text.casefold()))
