"""The parser of Word documents. Headings are identified by their style or, failing that, by their font."""

import email
import email.policy
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from lxml import etree
from lxml.etree import _Element as Element

from lsa_pipeline.sources.documents import html, omissions, plain_text
from lsa_pipeline.sources.documents.boilerplate import PAGE_NUMBER
from lsa_pipeline.sources.documents.chunking import BULLET, TextBlock
from lsa_pipeline.sources.documents.office.docx_styles import Formatting, StyleSheet
from lsa_pipeline.sources.documents.office.docx_text import (
    PLAIN_FORMATTING,
    DocumentContext,
    Paragraph,
    PartReader,
)
from lsa_pipeline.sources.documents.office.package import OfficePackage, open_package
from lsa_pipeline.sources.documents.office.xml_parsing import (
    get_local_name,
    get_value,
    is_true,
    read_root_tag,
)
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.text_structure import (
    HeadingStyle,
    assign_heading_levels,
    is_heading_text,
    normalize_blocks,
)
from lsa_pipeline.sources.limits import UnreadableFileError

# A page color, or a shape behind the text that is not Word's own watermark.
_BACKDROP = re.compile(
    rb"""behindDoc=["'](?:1|true)|:background [^<>]{0,200}color=["'](?!FFFFFF)"""
    rb"|<v:(?![^<>]{0,100}WaterMark)[^<>]{0,1000}z-index:-"
)
_MIME_HEADER = re.compile(rb"(?i)\s*(?:MIME-Version|Content-Type|From|Subject):")


def parse_document(data: bytes, encoding: str, omitted: OmissionCounts) -> list[TextBlock]:
    with open_package(data, "a Word document") as package:
        paragraphs = _DocxParser(package, omitted).parse_paragraphs()
    if not paragraphs and omitted[omissions.IMAGE]:
        raise UnreadableFileError("has no text, only images. Run text recognition (OCR) on it first")
    return normalize_blocks(_create_blocks(paragraphs), omitted)


class _DocxParser:
    def __init__(self, package: OfficePackage, omitted: OmissionCounts) -> None:
        self._package, self._omitted = package, omitted
        self._main_name = package.find_part("", "officeDocument") or "word/document.xml"
        root_tag = read_root_tag(package.archive, self._main_name)
        if get_local_name(root_tag) != "document":
            raise ValueError(f"the root element of {self._main_name} is {get_local_name(root_tag)!r}")
        self._w = root_tag.removesuffix("document")  # Strict Open XML has a different namespace
        styles_name = self._find_part("styles")
        styles = StyleSheet(
            package.parse_part(styles_name) if styles_name else etree.Element("styles"), self._w
        )
        self._context = DocumentContext(
            package, self._w, styles, omitted, cache(self._detect_backdrop), self._read_embedded_part
        )
        # By the tag and the type of the reference. A section inherits the headers that it does not define.
        self._header_names: dict[tuple[str, str], str] = {}
        self._seen_header_names = {""}
        self._seen_header_texts = set[str]()

    def _find_part(self, type_name: str) -> str:
        return self._package.find_part(self._main_name, type_name, default=f"word/{type_name}.xml")

    def parse_paragraphs(self) -> list[Paragraph]:
        """Return the non-empty paragraphs of the body, then those of the footnotes and endnotes."""
        paragraphs: list[Paragraph] = []
        section_start = 0
        for root_name in "document", "footnotes", "endnotes":
            if not (name := self._main_name if root_name == "document" else self._find_part(root_name)):
                continue
            reader = PartReader(self._context, name)
            for item in reader.iter_paragraphs(self._package.iter_subtrees(name, root_name)):
                if isinstance(item, Paragraph):
                    self._package.budget.add_paragraph(item.text)
                    paragraphs += [item] if item.text else []
                else:
                    paragraphs[section_start:section_start] = self._read_first_page(item, "headerReference")
                    paragraphs += self._read_first_page(item, "footerReference")
                    section_start = len(paragraphs)
        return paragraphs

    def _read_first_page(self, section: Element, reference_name: str) -> list[Paragraph]:
        """Return what only the first page's header or footer shows, and count the running ones."""
        for reference in section.iterchildren(self._w + reference_name):
            key = (reference_name, reference.get(f"{self._w}type", "default"))
            self._header_names[key] = self._package.resolve_reference(self._main_name, reference)
        has_title_page = is_true(get_value(section.find(f"{self._w}titlePg"), "0", empty="1"))
        paragraphs = []
        for page_type in ("default", "even", "first") if has_title_page else ("default", "even"):
            name = self._header_names.get((reference_name, page_type), "")
            if name in self._seen_header_names:
                continue
            self._seen_header_names.add(name)
            reader = PartReader(self._context, name, is_header=True)
            for paragraph in reader.list_paragraphs(self._package.parse_part(name)):
                self._package.budget.add_paragraph(text := paragraph.text)
                if (
                    page_type != "first"
                    or text in self._seen_header_texts
                    or PAGE_NUMBER.fullmatch(text[:100])
                ):
                    self._omitted[omissions.RUNNING_HEADER] += bool(text)
                elif text:
                    paragraphs.append(paragraph)
                self._seen_header_texts.add(text)
        return paragraphs

    def _detect_backdrop(self) -> bool:
        relationships = self._package.get_relationships(self._main_name).values()
        names = {
            self._main_name,
            *(name for type_name, name in relationships if type_name in ("header", "footer")),
        }
        return any(_BACKDROP.search(self._package.read_part(name)) for name in names)

    def _read_embedded_part(self, name: str) -> Iterable[Paragraph]:
        """Read the part of an `altChunk`: HTML, a web archive, plain text or another Word document."""
        data = self._package.read_part(name) if name else b""
        is_archive = data.startswith(b"PK\x03\x04")
        if is_archive and not self._package.is_embedded:
            return _DocxParser(OfficePackage(data, self._package), self._omitted).parse_paragraphs()
        if not name or is_archive or data.startswith(b"{\\rtf") or name.endswith(".xml"):
            self._omitted[omissions.EMBEDDED_OBJECT] += 1
            return []
        try:
            blocks = list(self._iter_embedded_blocks(name, data))
        except UnreadableFileError as error:
            raise UnreadableFileError(error.reason, name) from error
        # In Word, level 1 is reserved for the title.
        return [
            Paragraph(text, PLAIN_FORMATTING._replace(level=level and level + 1)) for text, level, _ in blocks
        ]

    def _iter_embedded_blocks(self, name: str, data: bytes) -> Iterator[TextBlock]:
        if name.endswith(".txt"):
            yield from plain_text.parse_document(data, "utf-8", self._omitted)
        elif not _MIME_HEADER.match(data):
            yield from html.parse_document(data, "utf-8", self._omitted)
        else:
            for part in email.message_from_bytes(data.lstrip(), policy=email.policy.default).walk():
                if part.get_content_type() == "text/html" and isinstance(
                    page := part.get_payload(decode=True), bytes
                ):
                    yield from html.parse_document(page, part.get_content_charset("utf-8"), self._omitted)
                    return
            self._omitted[omissions.EMBEDDED_OBJECT] += 1


def _create_blocks(paragraphs: list[Paragraph]) -> list[TextBlock]:
    chars_by_font_size = Counter[float]()
    for text, formatting in paragraphs:
        chars_by_font_size[formatting.font_size] += len(text) if formatting.font_size else 0
    body_font_size = chars_by_font_size.most_common(1)[0][0] if paragraphs else 0
    styles = [_infer_heading_style(text, formatting, body_font_size) for text, formatting in paragraphs]
    max_explicit_level = max((formatting.level for _, formatting in paragraphs), default=0)
    levels, blocks = assign_heading_levels(filter(None, styles), max_explicit_level + 1), []
    for (text, formatting), style in zip(paragraphs, styles, strict=True):
        level = levels[style] if style else formatting.level
        blocks.append(TextBlock(BULLET + text if formatting.is_list_item and not level else text, level))
    return blocks


def _infer_heading_style(text: str, formatting: Formatting, body_font_size: float) -> HeadingStyle | None:
    """Return None unless the paragraph has no explicit level, and its font and text suggest a heading."""
    is_prominent = formatting.font_size >= (1 if formatting.is_bold else 1.15) * body_font_size
    is_heading = is_prominent and formatting.can_be_heading and not formatting.level and is_heading_text(text)
    return (formatting.font_size, formatting.is_bold, text.isupper()) if is_heading else None
