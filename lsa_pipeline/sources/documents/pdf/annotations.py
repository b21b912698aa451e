"""What a PDF page shows through annotations: the values of form fields, typed text and strike-outs."""

import ctypes
from collections.abc import Callable
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.notation import format_check_box
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.pdf.page_objects import Box, Handle
from lsa_pipeline.sources.documents.text_structure import collapse_whitespace

_HIDDEN_FLAGS = pdfium_c.FPDF_ANNOT_FLAG_HIDDEN | pdfium_c.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD_FLAG = 1 << 13
_CHOICE_TYPES = (pdfium_c.FPDF_FORMFIELD_COMBOBOX, pdfium_c.FPDF_FORMFIELD_LISTBOX)


class PositionedText(NamedTuple):
    text: str
    box: Box


def _read_string(function: Callable[..., int], *arguments: object) -> str:
    """Call a PDFium function that writes UTF-16 to a buffer, whose size it returns."""
    size = function(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2 + 1))()
    function(*arguments, buffer, size)
    return collapse_whitespace(bytes(buffer).decode("utf-16-le", "replace").replace("\0", ""))


class PageAnnotations:
    """Reads the annotations of `page`, whose objects have been moved by `matrix`.

    Attributes:
        texts: The field values and the typed text, from the top of the page.
        struck_boxes: The areas whose text is struck out or marked for redaction.
    """

    def __init__(
        self, page: pdfium.PdfPage, matrix: pdfium.PdfMatrix | None, omitted: OmissionCounts
    ) -> None:
        self._form, self._matrix, self._omitted = page.formenv, matrix or pdfium.PdfMatrix(), omitted
        self.texts: list[PositionedText] = []
        self.struck_boxes: list[Box] = []
        for index in range(pdfium_c.FPDFPage_GetAnnotCount(page)):
            annotation = pdfium_c.FPDFPage_GetAnnot(page, index)
            try:
                self._add_annotation(annotation)
            finally:
                pdfium_c.FPDFPage_CloseAnnot(annotation)
        self.texts.sort(key=lambda item: (-round(item.box.top / 4), item.box.left))

    def _add_annotation(self, annotation: Handle) -> None:
        subtype = pdfium_c.FPDFAnnot_GetSubtype(annotation)
        if subtype in (pdfium_c.FPDF_ANNOT_LINK, pdfium_c.FPDF_ANNOT_POPUP):
            return
        is_hidden = pdfium_c.FPDFAnnot_GetFlags(annotation) & _HIDDEN_FLAGS
        if subtype == pdfium_c.FPDF_ANNOT_WIDGET:
            text = self._read_field(annotation)
        else:
            text = _read_string(pdfium_c.FPDFAnnot_GetStringValue, annotation, b"Contents")
        if subtype in (pdfium_c.FPDF_ANNOT_STRIKEOUT, pdfium_c.FPDF_ANNOT_REDACT) and not is_hidden:
            self.struck_boxes += self._list_marked_boxes(annotation)
        if subtype in (pdfium_c.FPDF_ANNOT_WATERMARK, pdfium_c.FPDF_ANNOT_STAMP):
            self._omitted[omissions.WATERMARK] += 1
        elif subtype not in (pdfium_c.FPDF_ANNOT_WIDGET, pdfium_c.FPDF_ANNOT_FREETEXT):
            self._omitted[omissions.COMMENT] += bool(text)
        elif text:
            box = self._get_box(annotation)
            if is_hidden or box.left == box.right or box.bottom == box.top:
                self._omitted[omissions.HIDDEN_TEXT] += 1
            else:
                self.texts.append(PositionedText(text, box))

    def _get_box(self, annotation: Handle) -> Box:
        pdfium_c.FPDFAnnot_GetRect(annotation, rectangle := pdfium_c.FS_RECTF())
        return Box(*self._matrix.on_rect(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top))

    def _list_marked_boxes(self, annotation: Handle) -> list[Box]:
        boxes, points = [], pdfium_c.FS_QUADPOINTSF()
        for index in range(pdfium_c.FPDFAnnot_CountAttachmentPoints(annotation)):
            pdfium_c.FPDFAnnot_GetAttachmentPoints(annotation, index, points)
            xs, ys = (
                (points.x1, points.x2, points.x3, points.x4),
                (points.y1, points.y2, points.y3, points.y4),
            )
            boxes.append(Box(*self._matrix.on_rect(min(xs), min(ys), max(xs), max(ys))))
        return boxes or [self._get_box(annotation)]

    def _read_field(self, widget: Handle) -> str:
        form = self._form
        field_type = pdfium_c.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
        if field_type < 0:  # merging files can lose the list of fields, but viewers still show the widget
            is_button = _read_string(pdfium_c.FPDFAnnot_GetStringValue, widget, b"FT") == "Btn"
            return "" if is_button else _read_string(pdfium_c.FPDFAnnot_GetStringValue, widget, b"V")
        if field_type in (pdfium_c.FPDF_FORMFIELD_CHECKBOX, pdfium_c.FPDF_FORMFIELD_RADIOBUTTON):
            return format_check_box(pdfium_c.FPDFAnnot_IsChecked(form, widget)).strip()
        if field_type != pdfium_c.FPDF_FORMFIELD_TEXTFIELD and field_type not in _CHOICE_TYPES:
            self._omitted[omissions.FORM_CONTROL] += 1
            return ""
        value = _read_string(pdfium_c.FPDFAnnot_GetFormFieldValue, form, widget)
        if field_type in _CHOICE_TYPES:
            labels = [
                _read_string(pdfium_c.FPDFAnnot_GetOptionLabel, form, widget, index)
                for index in range(pdfium_c.FPDFAnnot_GetOptionCount(form, widget))
                if pdfium_c.FPDFAnnot_IsOptionSelected(form, widget, index)
            ]
            return ", ".join(labels) or value
        if pdfium_c.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD_FLAG:
            self._omitted[omissions.HIDDEN_TEXT] += bool(value)
            return ""
        return value
