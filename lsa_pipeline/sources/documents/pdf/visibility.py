"""Finding the text of a PDF page that a viewer does not show, and its watermarks.

Cheap tests select the text that may be invisible. Only a page that has any is rendered, with and without it.
"""

import ctypes
import math
import re
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.colors import MAX_INVISIBLE_DIFFERENCE, MAX_INVISIBLE_FONT_SIZE
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.pdf.backdrops import Backdrops
from lsa_pipeline.sources.documents.pdf.page_objects import Box, Handle, PageObjects, TextObject
from lsa_pipeline.sources.documents.pdf.watermarks import (
    MIN_WATERMARK_SIZE,
    PageStyles,
    WatermarkDetector,
    is_central,
)

_RENDER_PIXELS = 1000  # along the longer side of the page
_PAGINATION = "Pagination"
_FORM_LAYER = re.compile(rb"/OC[\s<]")  # a stream's dictionary is never compressed


class VisibleText(NamedTuple):
    texts: list[TextObject]
    covered_boxes: list[Box]  # in which the characters of `texts` are painted over


class VisibilityFilter:
    """Filters the pages of `document`, whose content is `data`."""

    def __init__(self, document: pdfium.PdfDocument, data: bytes, omitted: OmissionCounts) -> None:
        self._watermarks, self._omitted = WatermarkDetector(document), omitted
        # PDFium does not report that a form XObject is in an optional layer.
        self._may_hide_forms = bool(_FORM_LAYER.search(data))

    def filter_page(self, page: pdfium.PdfPage, objects: PageObjects) -> VisibleText:
        """Deactivate the invisible text and the watermarks, so that PDFium skips them. Return the rest."""
        page_box, backdrops, styles = Box(*page.get_bbox()), Backdrops(objects), PageStyles(objects.texts)
        visible: list[TextObject] = []
        candidates = []
        for index, text in enumerate(objects.texts):
            reason, marks = None, _list_marks(text.handle) if text.has_marks else ()
            if not text.box.overlaps(page_box) or (text.clip_box and not text.box.overlaps(text.clip_box)):
                # The end of a line that overflows its page or cell is kept, or the line would be garbled.
                reason = None if visible and _continues_line(visible[-1], text) else omissions.HIDDEN_TEXT
            elif text.render_mode == pdfium_c.FPDF_TEXTRENDERMODE_INVISIBLE or (
                not text.alpha and text.render_mode == pdfium_c.FPDF_TEXTRENDERMODE_FILL
            ):
                # Text recognition puts invisible text over the scanned image, which shows the same words.
                reason = None if backdrops.has_image(index) else omissions.HIDDEN_TEXT
            elif max(text.font_size, text.box.top - text.box.bottom) <= MAX_INVISIBLE_FONT_SIZE:
                reason = omissions.HIDDEN_TEXT
            elif (_PAGINATION in marks and is_central(text, page_box)) or (
                (text.angle or text.font_size >= MIN_WATERMARK_SIZE)
                and self._watermarks.is_watermark(text, page_box, backdrops.find_color(index), styles)
            ):
                reason = omissions.WATERMARK
            elif (
                "OC" in marks
                or text.render_mode == pdfium_c.FPDF_TEXTRENDERMODE_CLIP
                or (text.is_in_form and self._may_hide_forms)
                or backdrops.may_hide(index)
            ) and not backdrops.is_under_scan(index, page_box):
                candidates.append(text)
            if reason:
                self._omitted[reason] += 1
                pdfium_c.FPDFPageObj_SetIsActive(text.handle, False)
            else:
                visible.append(text)
        if not candidates and not backdrops.cover_boxes:
            return VisibleText(visible, [])
        image = _PageImage(page)
        hidden_orders = _deactivate_unrendered(page, image, candidates) if candidates else set()
        self._omitted[omissions.HIDDEN_TEXT] += len(hidden_orders)
        return VisibleText(
            [text for text in visible if text.order not in hidden_orders],
            list(filter(image.is_uniform, backdrops.cover_boxes)),
        )


class _PageImage:
    def __init__(self, page: pdfium.PdfPage) -> None:
        self._page_box, self._scale = Box(*page.get_bbox()), _RENDER_PIXELS / max(1, *page.get_size())
        bitmap = page.render(scale=self._scale, draw_annots=False, may_draw_forms=False)
        self._pixels = np.array(bitmap.to_numpy())

    def get_pixels(self, box: Box) -> np.ndarray:
        """Return the int16 pixels that `box` touches, with shape (rows, columns, channels)."""
        top, bottom = (max(0, (self._page_box.top - y) * self._scale) for y in (box.top, box.bottom))
        left, right = (max(0, (x - self._page_box.left) * self._scale) for x in (box.left, box.right))
        return self._pixels[int(top) : math.ceil(bottom), int(left) : math.ceil(right)].astype(np.int16)

    def is_uniform(self, box: Box) -> bool:
        """Whether `box` has one color inside its border."""
        pixels = self.get_pixels(box)[3:-3, 3:-3]
        return bool(pixels.size and np.abs(pixels - pixels[0, 0]).max() <= MAX_INVISIBLE_DIFFERENCE)


def _deactivate_unrendered(page: pdfium.PdfPage, image: _PageImage, candidates: list[TextObject]) -> set[int]:
    """Deactivate those of `candidates` that add nothing to `image`, and return their orders."""
    for text in candidates:
        pdfium_c.FPDFPageObj_SetIsActive(text.handle, False)
    image_without_candidates, hidden_orders = _PageImage(page), set()
    for text in candidates:
        differences = np.abs(image.get_pixels(text.box) - image_without_candidates.get_pixels(text.box))
        is_column_changed = (differences > MAX_INVISIBLE_DIFFERENCE).any(axis=(0, 2))
        # A neighboring glyph, or one at the edge of a cover, changes only a few of the columns.
        if not is_column_changed.size or is_column_changed.mean() > 0.1:
            pdfium_c.FPDFPageObj_SetIsActive(text.handle, True)
        else:
            hidden_orders.add(text.order)
    return hidden_orders


def _continues_line(previous: TextObject, text: TextObject) -> bool:
    size = previous.font_size
    return (
        abs(text.baseline - previous.baseline) < size / 2 and abs(text.box.left - previous.box.right) < size
    )


def _list_marks(handle: Handle) -> list[str]:
    """Return the tags of the marked content around an object. A pagination artifact has _PAGINATION."""
    names, buffer, length = [], (ctypes.c_ushort * 32)(), ctypes.c_ulong()
    for index in range(pdfium_c.FPDFPageObj_CountMarks(handle)):
        mark = pdfium_c.FPDFPageObj_GetMark(handle, index)
        if pdfium_c.FPDFPageObjMark_GetName(mark, buffer, ctypes.sizeof(buffer), length):
            name = bytes(buffer)[: length.value - 2].decode("utf-16-le", "replace")
            # PDFium does not return the subtype itself, such as Header or Watermark.
            has_subtype = pdfium_c.FPDFPageObjMark_GetParamValueType(mark, b"Subtype")
            names.append(_PAGINATION if name == "Artifact" and has_subtype else name)
    return names
