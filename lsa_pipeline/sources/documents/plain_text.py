"""The parser of plain text, in which blank lines separate paragraphs and form feeds separate pages."""

import re

from lsa_pipeline.sources.documents.boilerplate import remove_running_headers
from lsa_pipeline.sources.documents.chunking import TextBlock
from lsa_pipeline.sources.documents.line_unwrapping import LineUnwrapper
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.page_geometry import REGULAR_WEIGHT, Line, Page
from lsa_pipeline.sources.documents.text_structure import (
    CHAPTER_LABEL,
    collapse_whitespace,
    is_heading_text,
    is_list_item,
    normalize_blocks,
)
from lsa_pipeline.sources.input_files import decode_text
from lsa_pipeline.sources.limits import UnreadableFileError

_BLANK_LINE = re.compile(r"\n\s*\n")
_HEADING_UNDERLINE = re.compile(r"={3,}|-{3,}")
_MAX_WRAPPED_LINE_CHARS = 200  # a longer line was not wrapped, so it is a paragraph
_UPPERCASE_HEADING_LEVEL = 3


def decode_document(data: bytes, encoding: str) -> str:
    """Decode `data`, and convert all line terminators to LF."""
    text = decode_text(data, encoding)
    if text.count("\0") * 10 > len(text):
        raise UnreadableFileError(
            "is full of zero bytes. If it is text, set the source's `encoding`, such as utf-16-le"
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_document(data: bytes, encoding: str, omitted: OmissionCounts) -> list[TextBlock]:
    text = decode_document(data, encoding)
    unwrapper = LineUnwrapper(text)
    blocks: list[TextBlock] = []
    pages = enumerate(_split_pages(text, omitted), 1) if "\f" in text.strip() else [(None, text)]
    for page_number, page in pages:
        for paragraph in _BLANK_LINE.split(page):
            if len(paragraph) > _MAX_WRAPPED_LINE_CHARS and "\n" not in paragraph and paragraph[0].isalnum():
                blocks.append(TextBlock(collapse_whitespace(paragraph.replace("\xad", "")), 0, page_number))
            elif lines := list(filter(None, map(str.strip, paragraph.split("\n")))):
                blocks += _parse_paragraph(lines, page_number, unwrapper)
    # If most of the text is uppercase, case does not identify headings.
    if len(blocks) < 2 * sum(block.level == _UPPERCASE_HEADING_LEVEL for block in blocks):
        blocks = [block._replace(level=0) for block in blocks]
    return normalize_blocks(blocks, omitted)


def _split_pages(text: str, omitted: OmissionCounts) -> list[str]:
    """Return the text of each page, without the running headers in its first and last rows."""
    pages = []
    for page_text in text.split("\f"):
        rows = page_text.strip().split("\n")
        height = max(len(rows), 60)
        # The lower half is aligned with the bottom, since pages differ in length. `left` is the row index.
        lines = [
            Line(
                row.strip(),
                index,
                index,
                index if index < len(rows) / 2 else index + height - len(rows),
                1,
                REGULAR_WEIGHT,
            )
            for index, row in enumerate(rows)
        ]
        pages.append(Page([line for line in lines if line.text], height))
    page_texts = []
    for page in remove_running_headers(pages, body_font_size=1, omitted=omitted):
        text_by_row = {line.left: line.text for line in page.lines}
        page_texts.append("\n".join(text_by_row.get(index, "") for index in range(int(page.height))))
    return page_texts


def _parse_paragraph(lines: list[str], page_number: int | None, unwrapper: LineUnwrapper) -> list[TextBlock]:
    """Split consecutive non-blank `lines` into a heading, paragraphs and list items."""
    blocks, first_line = [], lines[0]
    if len(lines) > 1 and _HEADING_UNDERLINE.fullmatch(lines[1]) and is_heading_text(first_line):
        blocks.append(TextBlock(collapse_whitespace(first_line), 1 if lines[1][0] == "=" else 2, page_number))
        lines = lines[2:]
    elif (
        len(lines) == 1
        and is_heading_text(first_line)
        and (first_line.isupper() or CHAPTER_LABEL.match(first_line))
    ):
        level = 1 if CHAPTER_LABEL.match(first_line) else _UPPERCASE_HEADING_LEVEL
        return [TextBlock(collapse_whitespace(first_line), level, page_number)]
    start = 0
    for stop, line in enumerate(lines, 1):
        if stop == len(lines) or len(line) > _MAX_WRAPPED_LINE_CHARS or is_list_item(lines[stop]):
            text, start = unwrapper.join_lines(lines[start:stop]), stop
            blocks += [TextBlock(text, 0, page_number)] if text else []
    return blocks
