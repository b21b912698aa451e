"""Extracting the lines of a PDF's pages, with their positions and fonts, through PDFium."""

import math
import re
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

import pypdfium2.raw as pdfium_c

from lsa_pipeline.sources.documents.page_geometry import (
    BOLD_WEIGHT_DIFFERENCE,
    REGULAR_WEIGHT,
    Cell,
    Line,
    Page,
)
from lsa_pipeline.sources.documents.pdf.annotations import PositionedText
from lsa_pipeline.sources.documents.pdf.page_objects import Box
from lsa_pipeline.sources.documents.pdf.page_text import PageText

# PDFium replaces a hyphen at the end of a line with a marker, and omits the line break after it.
_LINE = re.compile(r"[^\s\ufffe\x02][^\r\n\ufffe\x02]*[\ufffe\x02]?")
_LETTER_PAIR = re.compile(r"[^\W\d_]{2}")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")
_WORD_SEPARATOR = re.compile(r"[ \t]++(?![,;:]|\.\D)")
# A bullet or number, and the tab after it, belong to the cell that they start.
_LIST_MARKER = re.compile(r"(?:[^\w\s]|o|\(\w[a-z\d]{0,2}\)|[A-Z]?[-.\d]*\d[.)]|[a-zA-Z][.)])[ \t]+")
_SECTION_NUMBER = re.compile(r"\d+(?:\.\d+)*[ \t]+(?=[^\W\d])")
_MIN_COLUMN_LINES = 5
_MAX_HIDDEN_BOXES = 500  # that each gap is compared with
_MAX_LABEL_DISTANCE = 200  # in points, between a form field and a line in its row


class _Gap(NamedTuple):
    start: int  # an offset in the page's text
    stop: int
    right: float  # where the next word starts
    width: float


class LineExtractor:
    """`hidden_boxes` are those of the text that was deactivated, which leaves gaps."""

    def __init__(self, page_text: PageText, page_box: Box, hidden_boxes: list[Box]) -> None:
        self._hidden_boxes = hidden_boxes[:_MAX_HIDDEN_BOXES]
        self._page_text, self._text, self._page_box = page_text, page_text.text, page_box
        self._width, self._height = page_box.right - page_box.left, page_box.top - page_box.bottom
        self._weight_by_font_name: dict[bytes, int] = {}
        self._matrix = pdfium_c.FS_MATRIX()  # an output parameter

    def extract_page(self, field_texts: list[PositionedText]) -> Page:
        spans = [
            (match.start(), match.start() + len(match[0].rstrip())) for match in _LINE.finditer(self._text)
        ]
        lines = [self._extract_line(*span) for span in spans]
        separate_texts = [item for item in field_texts if not self._try_insert_in_row(item, spans, lines)]
        if field_texts:
            lines = [self._extract_line(*span) for span in spans]
        # Measuring gaps is slow, so a page is searched only if one of its candidate lines has a wide gap.
        candidates = self._iter_table_candidates(lines)
        if any(
            self._select_separators(self._measure_gaps(spans[index]), lines[index]) for index in candidates
        ):
            lines = self._split_at_gaps(spans, lines)
        lines = [line for line in lines if line.text]
        for item in separate_texts:
            self._insert_line(item, lines)
        return Page(
            self._sort_by_column(lines) if self._has_two_columns(lines) else lines, self._height, self._width
        )

    def _try_insert_in_row(
        self, item: PositionedText, spans: list[tuple[int, int]], lines: list[Line]
    ) -> bool:
        """Insert a field's value into the nearest line in its row, and return whether there is one."""
        left, right = item.box.left - self._page_box.left, item.box.right - self._page_box.left
        top, bottom = self._page_box.top - item.box.top, self._page_box.top - item.box.bottom
        # A label is to the left of its field, except that of a check box.
        is_check_box = item.text in "☒☐"
        candidates = [
            (line.left > left and not is_check_box, distance, line.y, span)
            for span, line in zip(spans, lines, strict=True)
            if top < line.y - line.font_size / 3 < bottom
            and (distance := max(0, left - line.right, line.left - right)) < _MAX_LABEL_DISTANCE
        ]
        if not candidates:
            return False
        start, stop = min(candidates)[-1]
        offsets = [
            offset
            for offset in range(start, stop)
            if self._text[offset] not in " \0" and self._get_origin(offset)[0] < left
        ]
        if offsets:
            self._page_text.insert_text(offsets[-1], after=f" {item.text} ")
        else:
            self._page_text.insert_text(start, before=f"{item.text} ")
        return True

    def _insert_line(self, item: PositionedText, lines: list[Line]) -> None:
        """Insert a field's value after the nearest line above it, preferably one in its column."""
        left, right = item.box.left - self._page_box.left, item.box.right - self._page_box.left
        top = self._page_box.top - item.box.top
        candidates = [
            (top - line.y + max(0, left - line.right, line.left - right), index)
            for index, line in enumerate(lines)
            if line.y - line.font_size / 3 <= top
        ]
        index = min(candidates)[1] + 1 if candidates else 0
        font_size = min((line.font_size for line in lines[max(0, index - 1) : index + 1]), default=10)
        right = min(right, left + len(item.text) * font_size / 2)
        lines.insert(index, Line(item.text, left, right, top + font_size, font_size, REGULAR_WEIGHT))

    def _iter_table_candidates(self, lines: list[Line]) -> Iterator[int]:
        """Yield the lines that are stretched or extend past the next line's start, and one long line."""
        long_indices = []
        for index, (text, left, right, y, font_size, _, _) in enumerate(lines):
            if not 0.1 < y / self._height < 0.9:  # running headers have gaps too
                continue
            next_line = lines[min(index + 1, len(lines) - 1)]
            is_stretched = right - left > len(text) * font_size * (0.75 if text.isupper() else 0.6)
            if is_stretched or (
                left + 4 * font_size < next_line.left < right and 0 < next_line.y - y < 1.5 * font_size
            ):
                yield index
            elif left < self._width * 0.3 and right > self._width * 0.6:
                long_indices.append(index)
        yield from long_indices[len(long_indices) // 2 :][:1]

    def _measure_gaps(self, span: tuple[int, int]) -> list[_Gap]:
        gaps = []
        marker = _LIST_MARKER.match(self._text, *span) or _SECTION_NUMBER.match(self._text, *span)
        for match in _WORD_SEPARATOR.finditer(self._text, marker.end() if marker else span[0], span[1]):
            start, stop = match.span()
            right = self._get_origin(stop)[0]
            width = right - self._get_right_edge(start - 1)
            if not (self._hidden_boxes and self._follows_hidden_text(stop, width)):
                gaps.append(_Gap(start, stop, right, width))
        return gaps

    def _follows_hidden_text(self, offset: int, gap_width: float) -> bool:
        """Whether hidden text fills most of the gap before a character, which then starts no table cell."""
        x, y = self._page_text.get_origin(offset)
        gap = Box(x - gap_width, y, x, y + 3)
        return sum(box.right - box.left for box in self._hidden_boxes if box.overlaps(gap)) > gap_width / 2

    def _select_separators(self, gaps: list[_Gap], line: Line, tab_stops: Sequence[float] = ()) -> list[_Gap]:
        """Return the `gaps` that are too wide for justified text, or that end at one of `tab_stops`."""
        space_width = min((gap.width for gap in gaps), default=0)
        min_width = min(2.5 * line.font_size, max(1.3 * line.font_size, 3 * space_width))
        separators: list[_Gap] = []
        for gap in gaps:
            is_tab = gap.width > 0.4 * line.font_size and any(
                abs(gap.right - stop) < 0.5 for stop in tab_stops
            )
            is_after_marker = separators and _LIST_MARKER.fullmatch(self._text, separators[-1].stop, gap.stop)
            if (gap.width > min_width or is_tab) and not (
                is_after_marker and gap.width < 2.5 * line.font_size
            ):
                separators.append(gap)
        return separators

    def _split_at_gaps(self, spans: list[tuple[int, int]], lines: list[Line]) -> list[Line]:
        """Return `lines` with their cells or, for two columns drawn row by row, split in halves."""
        gaps = list(map(self._measure_gaps, spans))
        wide_gaps = list(map(self._select_separators, gaps, lines, strict=True))
        half_lines, table_lines = [], []
        for index, ((start, stop), line) in enumerate(zip(spans, lines, strict=True)):
            tab_stops = [
                gap.right
                for neighbor in range(max(0, index - 3), min(len(lines), index + 4))
                if lines[neighbor].font_size == line.font_size
                for gap in wide_gaps[neighbor]
            ]
            separators = self._select_separators(gaps[index], line, tab_stops)
            offsets = [start, *(offset for gap in separators for offset in (gap.start, gap.stop)), stop]
            segments = (
                list(map(self._extract_line, offsets[::2], offsets[1::2], strict=True))
                if separators
                else [line]
            )
            half_lines += segments if list(map(self._get_column, segments)) == [-1, 1] else [line]
            cells = tuple(Cell(segment.text, segment.left, segment.right) for segment in segments)
            edges = [edge for cell in cells for edge in (cell.left, cell.right)]
            is_row = separators and all(cell.text for cell in cells) and edges == sorted(set(edges))
            table_lines.append(line._replace(cells=cells) if is_row else line)
        return half_lines if self._has_two_columns(half_lines) else table_lines

    def _get_origin(self, offset: int) -> tuple[float, float]:
        """Return a character's position relative to the top left corner of the page."""
        x, y = self._page_text.get_origin(offset)
        return x - self._page_box.left, self._page_box.top - y

    def _get_right_edge(self, offset: int) -> float:
        return self._page_text.get_box(offset).right - self._page_box.left

    def _get_font_weight(self, offset: int) -> int:
        name = self._page_text.get_font_name(offset)
        if not name or name not in self._weight_by_font_name:
            self._weight_by_font_name[name] = max(
                700 if b"bold" in name.lower() else REGULAR_WEIGHT,
                pdfium_c.FPDFText_GetFontWeight(
                    self._page_text.handle, self._page_text.get_char_index(offset)
                ),
            )
        return self._weight_by_font_name[name]

    def _extract_line(self, start: int, stop: int) -> Line:
        first_word = _LETTER_PAIR.search(self._text, start, stop)
        offset = first_word.start() if first_word else start
        handle, char_index = self._page_text.handle, self._page_text.get_char_index(offset)
        pdfium_c.FPDFText_GetMatrix(handle, char_index, self._matrix)
        font_size = pdfium_c.FPDFText_GetFontSize(handle, char_index) * math.hypot(
            self._matrix.c, self._matrix.d
        )
        weight = self._get_font_weight(offset)
        if weight >= REGULAR_WEIGHT + BOLD_WEIGHT_DIFFERENCE:
            weight = min(weight, self._get_font_weight(stop - 1))
        (left, y), (right, _) = self._get_origin(start), self._get_origin(stop - 1)
        text = self._page_text.get_corrected_text(start, stop)
        text = _CONTROL_CHARACTER.sub(" ", text[:-1] + "-" if text.endswith(("\ufffe", "\x02")) else text)
        return Line(text.strip(), left, right + font_size / 2, y, round(abs(font_size) * 2) / 2 or 1, weight)

    def _get_column(self, line: Line) -> int:
        """Return -1 for the left column, 1 for the right column, and 0 for a line that spans both."""
        return 1 if line.left > self._width * 0.48 else -1 if line.right < self._width * 0.52 else 0

    def _has_two_columns(self, lines: list[Line]) -> bool:
        """Whether both halves of the page contain body text, as opposed to the short cells of a table."""
        for column in 1, -1:
            widths = [line.right - line.left for line in lines if self._get_column(line) == column]
            if len(widths) < _MIN_COLUMN_LINES or median(widths) < self._width / 4:
                return False
        return True

    def _sort_by_column(self, lines: list[Line]) -> list[Line]:
        """Order the left column before the right one, within each band between lines that span the page."""
        spanning_ys = [line.y for line in lines if not self._get_column(line)]
        return sorted(
            lines,
            key=lambda line: (
                sum(y <= line.y for y in spanning_ys),
                abs(self._get_column(line)),
                self._get_column(line),
            ),
        )
