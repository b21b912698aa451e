"""The PDFium functions that are called for every object or line of a page.

They are bound without argument conversion or a release of the GIL, which dominate so short a call. Their
arguments must therefore be ctypes pointers or integers.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import pypdfium2.raw as pdfium_c


def _bind_function(function: Any) -> Callable[..., Any]:
    return ctypes.cast(function, ctypes.PYFUNCTYPE(function.restype))


get_object = _bind_function(pdfium_c.FPDFPage_GetObject)
get_type = _bind_function(pdfium_c.FPDFPageObj_GetType)
get_bounds = _bind_function(pdfium_c.FPDFPageObj_GetBounds)
get_matrix = _bind_function(pdfium_c.FPDFPageObj_GetMatrix)
get_fill_color = _bind_function(pdfium_c.FPDFPageObj_GetFillColor)
get_font_size = _bind_function(pdfium_c.FPDFTextObj_GetFontSize)
get_render_mode = _bind_function(pdfium_c.FPDFTextObj_GetTextRenderMode)
get_clip_path = _bind_function(pdfium_c.FPDFPageObj_GetClipPath)
count_clip_paths = _bind_function(pdfium_c.FPDFClipPath_CountPaths)
get_clip_segment = _bind_function(pdfium_c.FPDFClipPath_GetPathSegment)
count_clip_segments = _bind_function(pdfium_c.FPDFClipPath_CountPathSegments)
get_point = _bind_function(pdfium_c.FPDFPathSegment_GetPoint)
count_marks = _bind_function(pdfium_c.FPDFPageObj_CountMarks)
get_content_id = _bind_function(pdfium_c.FPDFPageObj_GetMarkedContentID)
get_char_origin = _bind_function(pdfium_c.FPDFText_GetCharOrigin)
get_char_font = _bind_function(pdfium_c.FPDFText_GetFontInfo)
