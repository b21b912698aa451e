"""Layout analysis: lines are joined into paragraphs, and headings are identified by font and position."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.boilerplate import remove_contents, remove_index, remove_running_headers
from lsa_pipeline.sources.documents.chunking import BULLET, TextBlock
from lsa_pipeline.sources.documents.line_unwrapping import LineUnwrapper
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.page_geometry import BOLD_WEIGHT_DIFFERENCE, Line, Page
from lsa_pipeline.sources.documents.pdf.table_detection import TableRow, group_table_rows
from lsa_pipeline.sources.documents.text_structure import (
    BULLET_MARKER,
    CHAPTER_LABEL,
    NUMBER_MARKER,
    SECTION_LABEL,
    HeadingStyle,
    assign_heading_levels,
    format_table_row,
    is_heading_text,
    is_list_item,
    normalize_blocks,
)

_SENTENCE_END = re.compile(r"[.!?:。][\"”’)]*$")
_CONTINUED_SUFFIX = re.compile(r"(?i)\s*[(–—-]\s*cont(?:inued|'d|’d|\.)\)?$")


class _BodyFont(NamedTuple):
    """The most common font of a document."""

    size: float
    weight: int
    line_spacing: float  # between baselines, relative to `size`

    def is_bold(self, line: Line) -> bool:
        return line.font_weight >= self.weight + BOLD_WEIGHT_DIFFERENCE

    def is_large(self, font_size: float) -> bool:
        return font_size >= 1.15 * self.size


class _Paragraph(NamedTuple):
    page_number: int  # on which it starts
    lines: list[Line]
    table_row: TableRow | None


def analyze_layout(pages: list[Page], omitted: OmissionCounts) -> list[TextBlock]:
    """Convert the lines of `pages` to headings, paragraphs and table rows, without boilerplate."""
    body = _detect_body_font(pages)
    pages = remove_running_headers(pages, body.size, omitted)
    pages = remove_index(remove_contents(pages, omitted), omitted)
    unwrapper = LineUnwrapper("\n".join(line.text for page in pages for line in page.lines))
    paragraphs = _group_paragraphs(pages, body)
    occurrences = {
        (alignment, paragraph.page_number)
        for paragraph in paragraphs
        for alignment in _list_alignments(paragraph, body)
    }
    page_counts = Counter(alignment for alignment, _ in occurrences)
    styled_blocks: list[tuple[TextBlock, HeadingStyle | None]] = []
    seen_headings = set()
    for paragraph in paragraphs:
        if paragraph.table_row:
            text, style = (
                format_table_row(_join_cell_lines(cell, unwrapper) for cell in paragraph.table_row),
                None,
            )
        else:
            text, page = (
                unwrapper.join_lines([line.text for line in paragraph.lines]),
                pages[paragraph.page_number - 1],
            )
            has_common_alignment = any(
                page_counts[alignment] > 2 for alignment in _list_alignments(paragraph, body)
            )
            style = _infer_heading_style(text, paragraph.lines, page, body, has_common_alignment)
        if style:
            title = _CONTINUED_SUFFIX.sub("", text)
            if title != text and title.casefold() in seen_headings:
                omitted[omissions.RUNNING_HEADER] += 1
                continue
            text = title or text
            seen_headings.add(text.casefold())
        styled_blocks += [(TextBlock(text, 0, paragraph.page_number), style)] if text else []
    return normalize_blocks(_assign_levels(styled_blocks, body), omitted)


def _join_cell_lines(lines: list[str], unwrapper: LineUnwrapper) -> str:
    starts = [index for index, line in enumerate(lines) if not index or is_list_item(line)]
    items = (unwrapper.join_lines(lines[start:stop]) for start, stop in pairwise([*starts, len(lines)]))
    return " ".join(item or BULLET for item in items)  # a bullet without text is a check mark


def _assign_levels(
    styled_blocks: list[tuple[TextBlock, HeadingStyle | None]], body: _BodyFont
) -> list[TextBlock]:
    """Give chapters level 1 and sections level 2 whatever their font, and rank other headings by style.

    A heading in the large style of a chapter's title, such as that of a glossary, also gets level 1.
    """
    levels = assign_heading_levels((style for _, style in styled_blocks if style), first_level=3)
    for index, (block, style) in enumerate(styled_blocks):
        if style and SECTION_LABEL.match(block.text):
            styled_blocks[index] = (block._replace(level=2), None)
        elif style and CHAPTER_LABEL.match(block.text):
            styled_blocks[index] = (block._replace(level=1), None)
            if CHAPTER_LABEL.fullmatch(block.text) and index + 1 < len(styled_blocks):
                style = styled_blocks[index + 1][1] or style  # that of the title below the label
            levels |= {style: 1} if body.is_large(style[0]) else {}
    return [block._replace(level=levels[style]) if style else block for block, style in styled_blocks]


def _detect_body_font(pages: list[Page]) -> _BodyFont:
    chars_by_font, spacing_votes = Counter[tuple[float, int]](), Counter[float]()
    for page in pages:
        for line in page.lines:
            chars_by_font[line.font_size, line.font_weight] += len(line.text)
        for previous, line in pairwise(page.lines):
            if line.y > previous.y + line.font_size / 2:
                # A line that continues a sentence is the best evidence of the spacing within a paragraph.
                spacing_votes[round((line.y - previous.y) / line.font_size, 1)] += (
                    1 + 9 * line.text[0].islower()
                )
    size, weight = chars_by_font.most_common(1)[0][0]
    return _BodyFont(size, weight, min(2.5, spacing_votes.most_common(1)[0][0]) if spacing_votes else 1.2)


def _list_alignments(paragraph: _Paragraph, body: _BodyFont) -> list[tuple[float, str, int]]:
    """Return a bold paragraph's left edge and center. Headings of one level share one across pages."""
    line = paragraph.lines[0]
    alignments = [
        (line.font_size, "left", round(line.left)),
        (line.font_size, "center", round((line.left + line.right) / 8)),
    ]
    return alignments if body.is_bold(line) else []


def _infer_heading_style(
    text: str, lines: list[Line], page: Page, body: _BodyFont, has_common_alignment: bool
) -> HeadingStyle | None:
    """Return None if the paragraph is not a heading."""
    first_line = lines[0]
    is_large, is_bold = body.is_large(first_line.font_size), all(map(body.is_bold, lines))
    is_chapter_label = bool(CHAPTER_LABEL.fullmatch(text)) and text[0].isupper()
    is_prominent = is_large or is_chapter_label or (is_bold and first_line.font_size >= body.size)
    if not is_prominent or len(lines) > 3 or not text or not is_heading_text(text):
        return None
    left_edges = [line.left for line in page.lines if not body.is_bold(line)] or [first_line.left]
    margin = min(left_edges)

    def is_centered(line: Line) -> bool:
        return abs(line.left + line.right - page.width) < 4 * line.font_size

    def is_unaligned(line: Line) -> bool:
        return (
            line.left > margin
            and not is_centered(line)
            and all(abs(line.left - edge) > 2 for edge in left_edges)
        )

    if not (is_large or is_chapter_label or NUMBER_MARKER.match(text)):
        # The labels of a figure have arbitrary positions, and one may be aligned with the text by chance.
        figure_labels = [
            line
            for line in page.lines
            if line.font_size == first_line.font_size and body.is_bold(line) and is_unaligned(line)
        ]
        precedes_labels = len(figure_labels) > 3 and any(
            line is lines[-1] and next_line in figure_labels for line, next_line in pairwise(page.lines)
        )
        if precedes_labels or (first_line in figure_labels and not has_common_alignment):
            return None
    is_centered_style = (
        has_common_alignment
        and is_centered(first_line)
        and first_line.left > margin + 2 * first_line.font_size
    )
    return first_line.font_size, is_bold, is_centered_style, text.isupper()


def _group_paragraphs(pages: list[Page], body: _BodyFont) -> list[_Paragraph]:
    paragraphs: list[_Paragraph] = []
    for page_number, page in enumerate(pages, 1):
        for index, (line, row) in enumerate(group_table_rows(page.lines)):
            can_continue = paragraphs and not row and not paragraphs[-1].table_row
            if can_continue and _is_same_paragraph(
                paragraphs[-1].lines[-1], line, page.lines if index else None, body
            ):
                paragraphs[-1].lines.append(line)
            else:
                paragraphs.append(_Paragraph(page_number, [line], row))
    return paragraphs


def _is_same_paragraph(previous: Line, line: Line, page_lines: list[Line] | None, body: _BodyFont) -> bool:
    """Whether `line` continues the paragraph of `previous`. `page_lines` is None if `line` starts a page."""
    if BULLET_MARKER.fullmatch(previous.text):
        return True
    if BULLET_MARKER.match(line.text) or abs(previous.font_size - line.font_size) > 0.12 * line.font_size:
        return False
    is_numbered, is_after_sentence = NUMBER_MARKER.match(line.text), _SENTENCE_END.search(previous.text[-5:])
    is_mid_sentence = line.text[0].islower() and not is_numbered and not is_after_sentence
    is_bold, is_previous_bold = body.is_bold(line), body.is_bold(previous)
    spacing = (line.y - previous.y) / line.font_size
    if page_lines is None or spacing < -0.5:  # the next page or column
        is_interrupted = len(previous.text) > 35 and not (
            is_after_sentence or is_numbered or is_previous_bold
        )
        return is_mid_sentence or (is_interrupted and not is_bold)
    has_gap = spacing > body.line_spacing + 0.3
    if spacing < 0.5 or (is_mid_sentence and spacing < 2.6 and not (has_gap and is_bold)):
        return True
    if has_gap or (is_previous_bold and not is_bold) or (is_numbered and is_after_sentence):
        return False
    if is_bold and not is_previous_bold:  # a heading, unless a sentence continues in bold
        return (
            len(previous.text) > 50
            and not (is_after_sentence or is_numbered)
            and spacing < body.line_spacing + 0.1
        )
    if is_bold or body.is_large(line.font_size):  # a heading may be centered, and wrap at any width
        return not is_numbered
    # A line ends its paragraph if the next word would have fit on it.
    required_right = previous.right + (len(line.text.partition(" ")[0]) + 4) * line.font_size * 0.6
    min_left, max_left = previous.left - 5 * previous.font_size, previous.left + 5 * previous.font_size
    if [
        other for other in page_lines if other.right >= required_right and min_left <= other.left <= max_left
    ]:
        return False
    return not (
        is_after_sentence and line.left > previous.left + line.font_size and not is_list_item(previous.text)
    )
