"""Removing boilerplate from pages: running headers and footers, page numbers, contents and index."""

import re
from collections import Counter

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.page_geometry import Line, Page
from lsa_pipeline.sources.documents.text_structure import CHAPTER_LABEL, CONTENTS_ENTRY, CONTENTS_TITLE

_MARGIN_FRACTION = 0.14  # of the page's height
PAGE_NUMBER = re.compile(
    r"(?i)[-–\s]*(?:page )?(?:[a-z]{1,12}-|\d+-)?(?:\d+|[ivx]+)(?: ?(?:of|/) ?\d+)?[-–\s]*"
)
_NUMBER = re.compile(r"\b(?:[A-Z]-|\d+-)?(?:\d+|[ivx]+)\b")
_INDEX_TITLE = re.compile(r"(?i)(?:subject |alphabetical )?index|(?:предметный )?указатель")
_PAGE_REFERENCE = re.compile(r"\d\S{0,5}$")
_BLANK_PAGE_NOTICE = re.compile(r"(?i)\W?(?:this )?page (?:is )?(?:intentionally|left).{0,20}blank\W*")


def _find_margin_lines(page: Page, *, is_top: bool) -> list[Line]:
    """Return up to three rows of lines at the top or bottom that a gap separates from the body."""
    lines = sorted(page.lines, key=lambda line: line.y, reverse=not is_top)
    row_count, stop = 1, 0
    for index, line in enumerate(lines):
        if row_count > 3 or (line.y if is_top else page.height - line.y) > _MARGIN_FRACTION * page.height:
            break
        gap = abs(lines[index + 1].y - line.y) if index + 1 < len(lines) else page.height
        row_count += gap > line.font_size / 2
        if gap > 1.7 * line.font_size:
            stop = index + 1
    return lines[:stop]


def _compute_signature(text: str) -> tuple[str, ...]:
    """Return a key that ignores numbers and word order in a header, but distinguishes chapter labels."""
    return (text,) if CHAPTER_LABEL.fullmatch(text) else tuple(sorted(_NUMBER.sub("#", text).split()))


def remove_running_headers(pages: list[Page], body_font_size: float, omitted: OmissionCounts) -> list[Page]:
    """Remove the headers, footers and page numbers, which repeat in the margins of several pages."""
    margins = [
        _find_margin_lines(page, is_top=True) + _find_margin_lines(page, is_top=False) for page in pages
    ]
    signatures = {line: _compute_signature(line.text) for margin in margins for line in margin}
    page_counts = Counter(
        signature for margin in margins for signature in {signatures[line] for line in margin}
    )

    def is_repeated(line: Line) -> bool:
        page_count = page_counts[signatures[line]]
        if line.font_size > 1.2 * body_font_size:  # more likely a heading
            return page_count > max(1, len(pages) / 2)
        return page_count >= max(2, min(3, len(pages))) or bool(PAGE_NUMBER.fullmatch(line.text))

    # The title of a short chapter repeats too rarely, but has the same y as the other headers.
    line_counts = Counter(round(line.y) for page in pages for line in page.lines)
    repeat_counts = Counter(round(line.y) for margin in margins for line in margin if is_repeated(line))
    header_ys = {y for y, count in repeat_counts.items() if count >= max(3, 0.6 * line_counts[y])}

    def is_header(line: Line) -> bool:
        y = round(line.y)
        if is_repeated(line):
            # A word such as NOTE often starts a page too, but at the y of other pages' body text.
            return 2 * repeat_counts[y] >= line_counts[y] or bool(PAGE_NUMBER.fullmatch(line.text))
        return y in header_ys and line.font_size <= 1.2 * body_font_size

    result = []
    for page, margin in zip(pages, margins, strict=True):
        # On a full page, no gap separates the footer from the body.
        headers = set(filter(is_header, margin)).union(
            line
            for line in page.lines
            if round(line.y) in header_ys and page_counts[_compute_signature(line.text)] > 2
        )
        lines = [
            line for line in page.lines if line not in headers and not _BLANK_PAGE_NOTICE.fullmatch(line.text)
        ]
        omitted[omissions.RUNNING_HEADER] += len(page.lines) - len(lines)
        result.append(page._replace(lines=lines))
    return result


def remove_contents(pages: list[Page], omitted: OmissionCounts) -> list[Page]:
    """Remove lines with dot leaders under a contents title, in the front matter, or continuing such a page.

    Dot leaders elsewhere are data.
    """
    result, is_contents = [], False
    for index, page in enumerate(pages):
        entry_ys = [line.y for line in page.lines if CONTENTS_ENTRY.search(line.text[-30:])]
        title_ys = [line.y for line in page.lines if entry_ys and CONTENTS_TITLE.fullmatch(line.text)]
        is_continuation, is_front_matter = is_contents, len(entry_ys) > 4 and index < len(pages) / 10
        is_contents = bool(entry_ys) and (is_continuation or bool(title_ys) or is_front_matter)
        if is_contents:
            # The page's first entry may wrap, and have its dot leader on its second line.
            top = min(entry_ys + title_ys) - (1.5 * page.lines[0].font_size if is_continuation else 1)
            bottom = max(entry_ys) + 1
            page = page._replace(
                lines=[line for line in page.lines if not top <= line.y <= bottom and line.text != "Page"]
            )
        omitted[omissions.CONTENTS] += len(pages[index].lines) - len(page.lines)
        result.append(page)
    return result


def remove_index(pages: list[Page], omitted: OmissionCounts) -> list[Page]:
    """Empty the pages from an index title in the second half on, while many lines end in a reference."""
    result, is_index = [], False
    for index, page in enumerate(pages):
        if page.lines and index > len(pages) / 2:
            is_index |= bool(_INDEX_TITLE.fullmatch(min(page.lines, key=lambda line: line.y).text))
            references = (_PAGE_REFERENCE.search(line.text[-6:]) for line in page.lines)
            is_index = is_index and sum(map(bool, references)) > 0.4 * len(page.lines)
        omitted[omissions.INDEX] += is_index * len(page.lines)
        result.append(page._replace(lines=[]) if is_index else page)
    return result
