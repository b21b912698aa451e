"""The entry point of the PDF parser, which passes each page through its steps."""

import threading

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.chunking import TextBlock
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.page_geometry import Page
from lsa_pipeline.sources.documents.pdf.annotations import PageAnnotations
from lsa_pipeline.sources.documents.pdf.layout_analysis import analyze_layout
from lsa_pipeline.sources.documents.pdf.line_extraction import LineExtractor
from lsa_pipeline.sources.documents.pdf.page_objects import Box, PageObjects, rotate_upright
from lsa_pipeline.sources.documents.pdf.page_text import PageText
from lsa_pipeline.sources.documents.pdf.visibility import VisibilityFilter
from lsa_pipeline.sources.limits import UnreadableFileError

_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe, even across documents


def parse_document(data: bytes, encoding: str, omitted: OmissionCounts) -> list[TextBlock]:
    pages, image_page_numbers = _extract_pages(data, omitted)
    if not any(page.lines for page in pages):
        raise UnreadableFileError(
            "has no text, only images or empty pages. Run text recognition (OCR) on it first"
        )
    if len(image_page_numbers) > len(pages) / 2:
        raise UnreadableFileError(
            f"{len(image_page_numbers)} of {len(pages)} pages are only images. "
            "Run text recognition (OCR) first",
            f"page {image_page_numbers[0]}",
        )
    omitted[omissions.IMAGE_PAGE] += len(image_page_numbers)
    return analyze_layout(pages, omitted)


def _extract_pages(data: bytes, omitted: OmissionCounts) -> tuple[list[Page], list[int]]:
    """Return the pages, and the numbers of those that have an image but no text."""
    pages: list[Page] = []
    image_page_numbers = []
    with _PDFIUM_LOCK:
        try:
            document = pdfium.PdfDocument(data)
        except pdfium.PdfiumError as error:
            if error.err_code in (pdfium_c.FPDF_ERR_PASSWORD, pdfium_c.FPDF_ERR_SECURITY):
                raise UnreadableFileError("is encrypted. Save a copy without a password") from error
            raise UnreadableFileError("is damaged or is not a PDF file" if data else "is empty") from error
        try:
            if document.get_formtype() == pdfium_c.FORMTYPE_XFA_FULL:
                raise UnreadableFileError(
                    "is a dynamic XFA form, whose pages are not stored. Print it to PDF"
                )
            document.init_forms()
            visibility = VisibilityFilter(document, data, omitted)
            for page in document:
                image_count = omitted[omissions.IMAGE]
                pages.append(_extract_page(page, visibility, omitted))
                if not pages[-1].lines and omitted[omissions.IMAGE] > image_count:
                    image_page_numbers.append(len(pages))
                page.close()
        except pdfium.PdfiumError as error:
            raise UnreadableFileError(f"is damaged ({error})", f"page {len(pages) + 1}") from error
        finally:
            document.close()
    return pages, image_page_numbers


def _extract_page(page: pdfium.PdfPage, visibility: VisibilityFilter, omitted: OmissionCounts) -> Page:
    objects = PageObjects(page)
    omitted[omissions.IMAGE] += sum(
        item.object_type == pdfium_c.FPDF_PAGEOBJ_IMAGE for item in objects.graphics
    )
    if page.get_rotation():  # it affects only the display, and the direction of the text decides
        page.set_rotation(0)
    texts, covered_boxes = visibility.filter_page(page, objects)
    visible_orders = {text.order for text in texts}
    if matrix := rotate_upright(page, texts):
        objects = PageObjects(page)
        texts = [text for text in objects.texts if text.order in visible_orders]
        covered_boxes = [Box(*matrix.on_rect(*box)) for box in covered_boxes]
    hidden_boxes = [text.box for text in objects.texts if text.order not in visible_orders and not text.angle]
    annotations, page_text = PageAnnotations(page, matrix, omitted), PageText(page, omitted)
    page_text.remove_boxes(covered_boxes, omissions.HIDDEN_TEXT)
    page_text.remove_boxes(annotations.struck_boxes, omissions.STRUCK_OUT_TEXT)
    page_text.apply_corrections(texts, objects.graphics)
    return LineExtractor(page_text, Box(*page.get_bbox()), hidden_boxes).extract_page(annotations.texts)
