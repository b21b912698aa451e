"""The filled paths and the images that are drawn under and over the text of a PDF page."""

import ctypes

import numpy as np
import pypdfium2.raw as pdfium_c

from lsa_pipeline.sources.documents.colors import WHITE, Color, is_same_color
from lsa_pipeline.sources.documents.pdf.page_objects import Box, Graphic, PageObjects

_MIN_BACKDROP_SIZE = 4  # in points: a thinner graphic is a rule
_MAX_OVERLAP_TESTS = 5_000_000  # of a text and a graphic; a page with more is rendered instead


class Backdrops:
    """The graphics at the center of each text object, which methods take by index.

    Attributes:
        cover_boxes: The filled paths that are drawn over a part of a text.
    """

    def __init__(self, objects: PageObjects) -> None:
        self._texts = objects.texts
        self._graphics = graphics = [graphic for graphic in objects.graphics if _is_backdrop(graphic)]
        self._is_complex = len(graphics) * len(self._texts) > _MAX_OVERLAP_TESTS
        self._below: dict[int, Graphic] = {}  # the last that is drawn before the text
        self._covered_indices = set[int]()
        self._image_indices = set[int]()
        self._colors: dict[int, Color | None] = {}  # by the graphic's order
        self.cover_boxes: list[Box] = []
        if not graphics or not self._texts or self._is_complex:
            return
        boxes = np.array([text.box for text in self._texts])
        x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
        orders = np.array([text.order for text in self._texts])
        for graphic in graphics:
            left, bottom, right, top = graphic.box
            is_inside = (left <= x) & (x <= right) & (bottom <= y) & (y <= top)
            self._below |= dict.fromkeys(
                np.flatnonzero(is_inside & (orders > graphic.order)).tolist(), graphic
            )
            self._covered_indices.update(np.flatnonzero(is_inside & (orders < graphic.order)).tolist())
            if graphic.object_type == pdfium_c.FPDF_PAGEOBJ_IMAGE:
                self._image_indices.update(np.flatnonzero(is_inside).tolist())
            else:
                overlaps = np.minimum(boxes[:, 2], right) - np.maximum(boxes[:, 0], left)
                is_covered = (overlaps > _MIN_BACKDROP_SIZE) & (bottom <= y) & (y <= top)
                self.cover_boxes += [graphic.box] * bool((is_covered & (orders < graphic.order)).any())

    def has_image(self, index: int) -> bool:
        if self._is_complex:
            return any(graphic.object_type == pdfium_c.FPDF_PAGEOBJ_IMAGE for graphic in self._graphics)
        return index in self._image_indices

    def find_color(self, index: int) -> Color | None:
        """Return the color behind a text, or None if it is unknown."""
        if (graphic := self._below.get(index)) is None:
            return None if self._is_complex else WHITE
        if graphic.order not in self._colors:
            red, green, blue, alpha = (ctypes.c_uint() for _ in range(4))
            is_path = graphic.object_type == pdfium_c.FPDF_PAGEOBJ_PATH
            is_known = is_path and pdfium_c.FPDFPageObj_GetFillColor(graphic.handle, red, green, blue, alpha)
            self._colors[graphic.order] = (red.value, green.value, blue.value) if is_known else None
        return self._colors[graphic.order]

    def may_hide(self, index: int) -> bool:
        """Whether a text is covered, or has the color of its background."""
        if self._is_complex or index in self._covered_indices:
            return True
        background = self.find_color(index)
        return background is not None and is_same_color(self._texts[index].color, background)

    def is_under_scan(self, index: int, page_box: Box) -> bool:
        """Whether a text lies under an image of most of the page, as recognized text may."""
        page_area = (page_box.right - page_box.left) * (page_box.top - page_box.bottom)
        return index in self._image_indices and any(
            graphic.object_type == pdfium_c.FPDF_PAGEOBJ_IMAGE
            and (graphic.box.right - graphic.box.left) * (graphic.box.top - graphic.box.bottom)
            > 0.8 * page_area
            and graphic.order > self._texts[index].order
            for graphic in self._graphics[-10:]
        )


def _is_backdrop(graphic: Graphic) -> bool:
    left, bottom, right, top = graphic.box
    if min(right - left, top - bottom) < _MIN_BACKDROP_SIZE:
        return False
    if graphic.object_type != pdfium_c.FPDF_PAGEOBJ_PATH:
        return True
    fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
    pdfium_c.FPDFPath_GetDrawMode(graphic.handle, fill_mode, is_stroked)
    return bool(fill_mode.value)
