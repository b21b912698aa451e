"""The objects that a PDF page draws. Coordinates are PDF's own: in points, with y increasing upward."""

import ctypes
import math
from collections import Counter
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from lsa_pipeline.sources.documents.colors import Color
from lsa_pipeline.sources.documents.pdf import getters

MAX_SKEW_DEGREES = 10  # of text that counts as horizontal or vertical
_BLACK = (0, 0, 0, 255)
# The rotation that makes text upright, by the number of counterclockwise quarter turns of the text.
_UPRIGHT_MATRICES = {1: (0, -1, 1, 0), 2: (-1, 0, 0, -1), 3: (0, 1, -1, 0)}

type Handle = Any  # a pointer to one of PDFium's objects


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def overlaps(self, other: Box) -> bool:
        return (
            self.left <= other.right
            and other.left <= self.right
            and self.bottom <= other.top
            and other.bottom <= self.top
        )


class TextObject(NamedTuple):
    """The text that one operator draws."""

    handle: Handle
    order: int  # in which the page's objects are drawn
    box: Box
    baseline: float
    font_size: float
    angle: float  # in degrees, counterclockwise
    color: Color
    alpha: int
    render_mode: int
    clip_box: Box | None  # None if it has no clipping path
    is_in_form: bool
    has_marks: bool  # other than the one that links it to the structure of a tagged file


class Graphic(NamedTuple):
    """A path, an image or a shading."""

    handle: Handle
    order: int
    box: Box
    object_type: int


class PageObjects:
    """Lists the objects of `page`, including those in forms. This calls PDFium several times for each."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        self.texts: list[TextObject] = []
        self.graphics: list[Graphic] = []
        self._object_count = 0
        self._clip_boxes: dict[int, Box] = {}  # by the address of the path's first point, which objects share
        self._add_objects(_list_top_level_objects(page), None)

    def _add_objects(self, handles: list[Handle], transform: pdfium.PdfMatrix | None) -> None:
        # Output parameters of the C functions. An array is converted to a list in one step.
        bounds, channels, size = (ctypes.c_float * 4)(), (ctypes.c_uint * 4)(), ctypes.c_float()
        bound_pointers = [ctypes.byref(bounds, 4 * index) for index in range(4)]
        channel_pointers = [ctypes.byref(channels, 4 * index) for index in range(4)]
        matrix, size_pointer = (ctypes.c_float * 6)(), ctypes.byref(size)
        for handle in handles:
            self._object_count += 1
            object_type = getters.get_type(handle)
            getters.get_bounds(handle, *bound_pointers)
            left, bottom, right, top = box = transform.on_rect(*bounds) if transform else bounds[:]
            if object_type not in (pdfium_c.FPDF_PAGEOBJ_TEXT, pdfium_c.FPDF_PAGEOBJ_FORM):
                self.graphics.append(Graphic(handle, self._object_count, Box._make(box), object_type))
                continue
            getters.get_matrix(handle, matrix)
            a, b, c, d, e, f = pdfium.PdfMatrix(*matrix).multiply(transform).get() if transform else matrix[:]
            if object_type == pdfium_c.FPDF_PAGEOBJ_FORM:
                indices = range(pdfium_c.FPDFFormObj_CountObjects(handle))
                children = [pdfium_c.FPDFFormObj_GetObject(handle, index) for index in indices]
                self._add_objects(children, pdfium.PdfMatrix(a, b, c, d, e, f))  # PDFium limits the depth
                continue
            getters.get_font_size(handle, size_pointer)
            font_size = abs(signed_size := size.value) * math.hypot(c, d)
            if right - left < 0.01 * font_size or top - bottom < 0.01 * font_size:
                continue  # whitespace, which separates words even where it is invisible
            red, green, blue, alpha = (
                channels[:] if getters.get_fill_color(handle, *channel_pointers) else _BLACK
            )
            mark_count, clip = getters.count_marks(handle), getters.get_clip_path(handle)
            clip_count = getters.count_clip_paths(clip)
            fields = (
                handle,
                self._object_count,
                Box._make(box),
                f,
                font_size,
                math.degrees(math.atan2(b * signed_size, a * signed_size)),
                (red, green, blue),
                alpha,
                getters.get_render_mode(handle),
                self._find_clip_box(clip, clip_count - 1, transform) if clip_count > 0 else None,
                transform is not None,
                mark_count > 1 or (mark_count == 1 and getters.get_content_id(handle) < 0),
            )
            self.texts.append(TextObject._make(fields))

    def _find_clip_box(self, clip: Handle, index: int, transform: pdfium.PdfMatrix | None) -> Box | None:
        """Return the bounds of the path `index` of `clip`."""
        if not (first_point := getters.get_clip_segment(clip, index, 0)):
            return None
        if (address := ctypes.addressof(first_point.contents)) not in self._clip_boxes:
            x, y, points = ctypes.c_float(), ctypes.c_float(), []
            pointers = ctypes.byref(x), ctypes.byref(y)
            for segment in range(getters.count_clip_segments(clip, index)):
                getters.get_point(getters.get_clip_segment(clip, index, segment), *pointers)
                points.append((x.value, y.value))
            xs, ys = zip(*points, strict=True)
            self._clip_boxes[address] = Box(min(xs), min(ys), max(xs), max(ys))
        box = self._clip_boxes[address]
        return Box(*transform.on_rect(*box)) if transform else box


def _list_top_level_objects(page: pdfium.PdfPage) -> list[Handle]:
    handle = page.raw
    return [getters.get_object(handle, index) for index in range(pdfium_c.FPDFPage_CountObjects(handle))]


def is_diagonal(text: TextObject) -> bool:
    return MAX_SKEW_DEGREES < text.angle % 90 < 90 - MAX_SKEW_DEGREES


def rotate_upright(page: pdfium.PdfPage, texts: list[TextObject]) -> pdfium.PdfMatrix | None:
    """Turn `page` so that most of its text runs from left to right, since PDFium orders text by position.

    Returns the matrix by which the objects were moved, or None if they were not.
    """
    if not any(text.angle for text in texts):
        return None
    lengths = Counter[int]({0: 0})
    for text in texts:
        if text.font_size and not is_diagonal(text):
            left, bottom, right, top = text.box
            lengths[round(text.angle / 90) % 4] += round(max(right - left, top - bottom) / text.font_size)
    if not (quarter_turns := lengths.most_common(1)[0][0]):
        return None
    rotation, crop_box = pdfium.PdfMatrix(*_UPRIGHT_MATRICES[quarter_turns]), page.get_bbox()
    left, bottom, _, _ = rotation.on_rect(*crop_box)
    matrix = rotation.translate(-left, -bottom)
    for handle in _list_top_level_objects(page):
        pdfium_c.FPDFPageObj_Transform(handle, *matrix.get())
    page.set_mediabox(*matrix.on_rect(*crop_box))
    page.set_cropbox(*matrix.on_rect(*crop_box))
    return matrix
