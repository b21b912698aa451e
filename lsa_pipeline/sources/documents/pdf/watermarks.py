"""Detecting the watermarks and stamps that are drawn as text on a PDF's pages."""

import math
from collections import defaultdict
from functools import cached_property
from statistics import median_low

import numpy as np
import pypdfium2 as pdfium

from lsa_pipeline.sources.documents.colors import MAX_INVISIBLE_DIFFERENCE, WHITE, Color, is_same_color
from lsa_pipeline.sources.documents.pdf.page_objects import Box, PageObjects, TextObject, is_diagonal

MIN_WATERMARK_SIZE = 20  # in points, unless it is pale and diagonal, or rotated and repeated
_MIN_PALE_HORIZONTAL_SIZE = 30
_MIN_OPAQUE_ALPHA, _MIN_PALE_CHANNEL = 160, 150  # of 255
_MIN_SIZE_RATIO = 1.5  # of a conspicuous text to others on its page

type _Style = tuple[int, int, Color, int]  # the font size, angle, color and alpha


def is_central(text: TextObject, page_box: Box) -> bool:
    """Whether `text` is in the middle half of the page's height."""
    offset = (text.box.top + text.box.bottom - page_box.top - page_box.bottom) / 2
    return abs(offset) < (page_box.top - page_box.bottom) / 4


def _compute_signature(text: TextObject) -> tuple[float, ...]:
    return tuple(round(value, 1) for value in (text.font_size, text.angle, *text.box))


def _list_conspicuous_texts(texts: list[TextObject]) -> list[TextObject]:
    """Return the texts that are much larger than most on their page, or run in another direction."""
    if not texts:
        return []
    body_size = median_low(text.font_size for text in texts)
    is_upright = 2 * sum(not text.angle for text in texts) >= len(texts)
    return [
        text
        for text in texts
        if text.font_size >= _MIN_SIZE_RATIO * body_size or is_diagonal(text) or (is_upright and text.angle)
    ]


def _get_style(text: TextObject) -> _Style:
    return round(text.font_size), round(text.angle), text.color, text.alpha


class PageStyles:
    """Compares the texts of one style, which may be the letters of a watermark, with the rest of a page."""

    def __init__(self, texts: list[TextObject]) -> None:
        self._texts = texts
        self._is_covering: dict[_Style, bool] = {}

    @cached_property
    def _texts_by_style(self) -> dict[_Style, list[TextObject]]:
        """In descending order of font size."""
        texts_by_style = defaultdict(list)
        for text in sorted(self._texts, key=lambda text: -text.font_size):
            texts_by_style[_get_style(text)].append(text)
        return texts_by_style

    @cached_property
    def _boxes(self) -> np.ndarray:
        """The left, bottom, right and top of all texts, with shape (4, len(texts))."""
        return np.array([text.box for text in self._texts]).T

    def is_oversized(self, text: TextObject) -> bool:
        """Whether the page has text in other styles, and all of it is much smaller."""
        sizes = (style[0] for style in self._texts_by_style if style != _get_style(text))
        return text.font_size >= _MIN_SIZE_RATIO * next(sizes, math.inf)

    def covers_text(self, text: TextObject) -> bool:
        """Whether a text in the style of `text` is drawn across the middle of another one."""
        if (style := _get_style(text)) not in self._is_covering:
            members = self._texts_by_style[style]
            lefts, bottoms, rights, tops = self._boxes
            is_other = ~np.isin(self._orders, [member.order for member in members])
            middles = (bottoms + tops) / 2
            self._is_covering[style] = any(
                (
                    is_other
                    & (bottom < middles)
                    & (middles < top)
                    & (np.minimum(rights, right) - np.maximum(lefts, left) > text.font_size / 3)
                ).any()
                for left, bottom, right, top in (member.box for member in members)
            )
        return self._is_covering[style]

    @cached_property
    def _orders(self) -> np.ndarray:
        return np.array([text.order for text in self._texts])


class WatermarkDetector:
    def __init__(self, document: pdfium.PdfDocument) -> None:
        self._document = document

    @cached_property
    def _repeated_signatures(self) -> set[tuple[float, ...]]:
        """The conspicuous text that has the same position on three sample pages, or on both of two."""
        page_count, signature_sets = len(self._document), []
        for index in {int(page_count > 3), page_count // 2, page_count - 1}:
            page = self._document[index]
            texts = PageObjects(page).texts
            page.close()
            signature_sets.append(set(map(_compute_signature, _list_conspicuous_texts(texts))))
        return set.intersection(*signature_sets) if page_count > 1 else set()

    def is_watermark(
        self, text: TextObject, page_box: Box, background: Color | None, page_styles: PageStyles
    ) -> bool:
        """Classify a text that is rotated or has at least MIN_WATERMARK_SIZE."""
        is_translucent = text.alpha < _MIN_OPAQUE_ALPHA
        is_on_paper = background is not None and is_same_color(background, WHITE)
        is_pale = is_translucent or (is_on_paper and min(text.color) >= _MIN_PALE_CHANNEL)
        # Slides have pale subtitles, dimmed bullets and slanted labels, which are in line with their page.
        if is_diagonal(text):
            if is_pale or (
                text.font_size >= MIN_WATERMARK_SIZE
                and (page_styles.is_oversized(text) or page_styles.covers_text(text))
            ):
                return True
        elif is_pale and text.font_size >= _MIN_PALE_HORIZONTAL_SIZE and is_central(text, page_box):
            is_gray = max(text.color) - min(text.color) <= MAX_INVISIBLE_DIFFERENCE
            if page_styles.covers_text(text) or (
                (is_gray or is_translucent) and page_styles.is_oversized(text)
            ):
                return True
        is_stamp = is_central(text, page_box) or (is_diagonal(text) and text.font_size >= MIN_WATERMARK_SIZE)
        return is_stamp and _compute_signature(text) in self._repeated_signatures
