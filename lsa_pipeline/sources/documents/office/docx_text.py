"""Extracting the visible paragraphs and table rows from one part of a Word document."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lxml.etree import _Element as Element

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.colors import (
    MAX_INVISIBLE_FONT_SIZE,
    WHITE,
    is_same_color,
    parse_hex_color,
)
from lsa_pipeline.sources.documents.notation import (
    WORD_BOUNDARY,
    decode_symbols,
    format_check_box,
    mark_superscript,
    resolve_markers,
)
from lsa_pipeline.sources.documents.office.docx_styles import Formatting, StyleSheet
from lsa_pipeline.sources.documents.office.drawings import DrawingReader
from lsa_pipeline.sources.documents.office.equations import format_equation
from lsa_pipeline.sources.documents.office.package import OfficePackage
from lsa_pipeline.sources.documents.office.xml_parsing import get_local_name, get_value, is_true, iter_content
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.text_structure import collapse_whitespace, format_table_row

_TEXT_BY_ELEMENT = {"tab": " ", "ptab": " ", "br": " ", "cr": " ", "noBreakHyphen": "-"}
_NOTE_REFERENCES = ("{*}footnoteReference", "{*}endnoteReference")
_HIDDEN_SHAPE_STYLE = re.compile(r"visibility:\s*hidden")
_PROMPT = re.compile(r"\s*(?:[\[<]|(?:Click|Choose|Enter|Select|Klicken|Cliquez|Место для)\b)")
_MAX_FIELD_DEPTH = 20  # as in Word
PLAIN_FORMATTING = Formatting(font_size=0, can_be_heading=False)  # of text that is no Word paragraph


class Paragraph(NamedTuple):
    text: str
    formatting: Formatting = PLAIN_FORMATTING


@dataclass
class DocumentContext:
    """What the parts of one document share."""

    package: OfficePackage
    w: str  # the WordprocessingML namespace in braces
    styles: StyleSheet
    omitted: OmissionCounts
    has_backdrop: Callable[[], bool]  # whether a page color or a shape may be behind the text
    read_embedded_part: Callable[[str], Iterable[Paragraph]]
    # The tag of the reference and the id, for each note whose reference is omitted.
    omitted_notes: set[tuple[str, str | None]] = field(default_factory=set)


@dataclass
class _Field:
    instruction: str = ""
    has_result: bool = False  # whether its separator has been passed


@dataclass
class _ParagraphContent:
    formatting: Formatting
    fragments: list[str] = field(default_factory=list)
    run_formats: list[Formatting] = field(default_factory=list)  # of the runs with text
    # The text boxes and diagrams that are anchored before and after its first text.
    leading: list[Paragraph] = field(default_factory=list)
    trailing: list[Paragraph] = field(default_factory=list)


class PartReader:
    """Reads the body, the notes or a header. Fields span paragraphs, so elements must be passed in order."""

    def __init__(self, context: DocumentContext, part_name: str, is_header: bool = False) -> None:
        self._context, self._part_name, self._is_header = context, part_name, is_header
        self._w, self._styles, self._omitted = context.w, context.styles, context.omitted
        self._drawings = DrawingReader(context.package, part_name, context.omitted)
        self._fields: list[_Field] = []  # the open ones
        self._continued_fragments: list[str] = []  # the start of the next paragraph

    def iter_paragraphs(self, elements: Iterable[Element]) -> Iterator[Paragraph | Element]:
        """Yield the paragraphs and rows in `elements`, and the `sectPr` that ends each section."""
        for element in elements:
            name = get_local_name(element.tag)
            if name == "p":
                yield from self._iter_paragraph(element)
            elif name == "sectPr":
                yield element
            elif name == "altChunk":
                part_name = self._context.package.resolve_reference(self._part_name, element)
                yield from self._context.read_embedded_part(part_name)
            elif reason := self._find_omission_reason(element, name):
                self._omit_element(element, reason)
            elif name == "tr":
                yield Paragraph(format_table_row(self._iter_cells(element)))
            elif len(element) and not name.endswith("Pr"):
                yield from self.iter_paragraphs(iter_content(element))

    def list_paragraphs(self, parent: Element) -> list[Paragraph]:
        return [item for item in self.iter_paragraphs(iter_content(parent)) if isinstance(item, Paragraph)]

    def _iter_cells(self, parent: Element) -> Iterator[str]:
        for element in iter_content(parent):
            name = get_local_name(element.tag)
            if reason := self._find_omission_reason(element, name):
                self._omit_element(element, reason)
                yield ""
            elif name == "tc":
                yield " ".join(paragraph.text for paragraph in self.list_paragraphs(element))
            elif not name.endswith("Pr"):
                yield from self._iter_cells(element)

    def _find_omission_reason(self, element: Element, name: str) -> str | None:
        w = self._w
        match name:
            case "del" | "moveFrom":
                return omissions.DELETED_TEXT
            case "sdt":
                if is_true(get_value(element.find(f"{w}sdtPr/{w}showingPlcHdr"), "0", empty="1")):
                    return omissions.PLACEHOLDER
                if get_value(element.find(f"{w}sdtPr/*/{w}docPartGallery")) == "Watermarks":
                    return omissions.WATERMARK
            case "tr":
                if element.find(f"{w}trPr/{w}del") is not None:
                    return omissions.DELETED_TEXT
            case "tc":
                if element.find(f"{w}tcPr/{w}cellDel") is not None:
                    return omissions.DELETED_TEXT
                if get_value(element.find(f"{w}tcPr/{w}vMerge"), empty="continue") == "continue":
                    return omissions.HIDDEN_TEXT  # covered by the cell above it
            case "footnote" | "endnote":
                if (f"{element.tag}Reference", element.get(f"{w}id")) in self._context.omitted_notes:
                    return omissions.HIDDEN_TEXT
            case "rt":
                return omissions.PHONETIC_GUIDE
        return None

    def _omit_element(self, element: Element, reason: str) -> None:
        has_text = any((node.text or "").strip() for node in element.iter("{*}t", "{*}delText"))
        self._omitted[reason] += has_text or reason == omissions.WATERMARK
        self._context.omitted_notes.update(
            (reference.tag, reference.get(f"{self._w}id")) for reference in element.iter(*_NOTE_REFERENCES)
        )

    def _iter_paragraph(self, paragraph: Element) -> Iterator[Paragraph | Element]:
        properties = next(paragraph.iterchildren(f"{self._w}pPr"), None)
        content = _ParagraphContent(self._styles.resolve_paragraph(properties), self._continued_fragments)
        self._continued_fragments = []  # for the paragraphs of its text boxes
        self._read_inline_content(paragraph, content)
        # A field that is never closed must not hide the rest of the document.
        self._fields = [
            open_field for open_field in self._fields[-_MAX_FIELD_DEPTH:] if open_field.has_result
        ]
        is_continued = properties is not None and self._is_continued(paragraph, properties)
        self._continued_fragments = content.fragments if is_continued else []
        text = "" if is_continued else "".join(content.fragments)
        text = collapse_whitespace(resolve_markers(text.replace("\xad", "")))
        if content.formatting.is_contents:
            self._omitted[omissions.CONTENTS] += bool(text)
            text = ""
        # A heading is prominent at both ends.
        run = min(
            content.run_formats[:1] + content.run_formats[-1:],
            key=lambda run: (run.font_size, run.is_bold),
            default=content.formatting,
        )
        yield from content.leading
        yield Paragraph(text, content.formatting._replace(font_size=run.font_size, is_bold=run.is_bold))
        yield from content.trailing
        yield from () if properties is None else properties.iterchildren(f"{self._w}sectPr")

    def _is_continued(self, paragraph: Element, properties: Element) -> bool:
        """Whether the next paragraph continues this one, which is a drop cap or whose end was deleted."""
        w = self._w
        is_open = any(
            child.get(f"{w}dropCap", "none") != "none"
            or next(child.iterchildren(f"{w}del"), None) is not None
            for child in properties.iterchildren(f"{w}framePr", f"{w}rPr")
        )
        return is_open and (following := paragraph.getnext()) is not None and following.tag == paragraph.tag

    def _read_inline_content(self, parent: Element, content: _ParagraphContent) -> None:
        for element in iter_content(parent):
            name = get_local_name(element.tag)
            if name == "r":
                content.fragments.append(self._read_run(element, content))
            elif name in ("oMath", "oMathPara"):
                text = format_equation(element, lambda run: self._read_equation_run(run, content))
                content.fragments.append(text if name == "oMath" else f" {text} ")
            elif reason := self._find_omission_reason(element, name):
                self._omit_element(element, reason)
            elif len(element) and not name.endswith("Pr"):
                if name == "fldSimple":
                    self._apply_field(element.get(f"{self._w}instr", ""), content)
                self._read_inline_content(element, content)

    def _read_equation_run(self, run: Element, content: _ParagraphContent) -> str:
        if reason := self._find_omission_reason(run, get_local_name(run.tag)):
            self._omit_element(run, reason)
            return ""
        return self._read_run(run, content)

    def _read_run(self, run: Element, content: _ParagraphContent) -> str:
        w = self._w
        formatting = self._styles.resolve_run(content.formatting, next(run.iterchildren(f"{w}rPr"), None))
        fragments = []
        for element in iter_content(run):
            match name := get_local_name(element.tag):
                case "t":
                    fragments.append(decode_symbols(element.text or "", formatting.font_name, self._omitted))
                case "rPr":
                    pass
                case "fldChar":
                    fragments.append(self._read_field_character(element, content))
                case "instrText" if self._fields:
                    self._fields[-1].instruction = (self._fields[-1].instruction + (element.text or ""))[:40]
                case "sym" | "symEx":
                    fragments.append(self._read_symbol(element))
                case "footnoteReference" | "endnoteReference":
                    fragments.append(WORD_BOUNDARY)
                case "commentReference":
                    self._omitted[omissions.COMMENT] += 1
                case "ruby":
                    self._read_inline_content(element, content)
                case "drawing" | "pict" | "object" if not formatting.is_hidden:
                    anchored = content.trailing if content.run_formats else content.leading
                    anchored += self._iter_drawing(element)
                    # A floating shape may be anchored inside a word.
                    fragments.append(" " * (name == "object" or element.find("{*}inline") is not None))
                case _:
                    fragments.append(_TEXT_BY_ELEMENT.get(name, ""))
        text = "".join(fragments)
        is_instruction = self._fields and not all(
            item.has_result for item in self._fields[-_MAX_FIELD_DEPTH:]
        )
        if is_instruction and run.find(f"{w}fldChar") is None:
            return ""
        has_text = bool(text) and not text.isspace()
        if formatting.is_hidden or (has_text and self._is_invisible(run, formatting)):
            self._omit_element(run, omissions.HIDDEN_TEXT)
            return "" if formatting.is_hidden else " "
        if has_text and (formatting.is_struck or formatting.is_double_struck):
            self._omit_element(run, omissions.STRUCK_OUT_TEXT)
            return " " * (" " in text)
        # Text that is typed over a prompt can keep its style.
        if formatting.is_placeholder and _PROMPT.match(text):
            self._omit_element(run, omissions.PLACEHOLDER)
            return " "
        if not has_text or text == WORD_BOUNDARY:
            return text
        content.run_formats.append(formatting)
        if text[-1].isdigit() and any(
            item.instruction.split()[:1] == ["TOC"] for item in self._fields[-_MAX_FIELD_DEPTH:]
        ):
            content.formatting = content.formatting._replace(is_contents=True)
        return mark_superscript(text) if formatting.is_superscript else text

    def _is_invisible(self, run: Element, formatting: Formatting) -> bool:
        """Whether the run is too small to see, or has the color of its background."""
        if formatting.font_size <= 2 * MAX_INVISIBLE_FONT_SIZE:
            return True
        if formatting.color is None or formatting.is_highlighted:
            return False
        w, fill = self._w, formatting.run_fill or formatting.paragraph_fill
        for ancestor in () if fill else run.iterancestors(f"{w}tc", f"{w}tbl", f"{w}txbxContent"):
            if ancestor.tag == f"{w}tc":
                fill = self._styles.parse_fill(ancestor.find(f"{w}tcPr/{w}shd"))
            elif ancestor.tag != f"{w}tbl" or (
                ancestor[0].tag == f"{w}tblPr" and self._styles.has_shading(ancestor[0])
            ):
                return False
            if fill:
                break
        background = parse_hex_color(fill) if fill else WHITE
        is_same = background is not None and is_same_color(formatting.color, background)
        return is_same and bool(fill or not self._context.has_backdrop())

    def _read_symbol(self, element: Element) -> str:
        values = {get_local_name(key): value for key, value in element.items()}
        text = decode_symbols(chr(int(values.get("char", "20"), 16)), values.get("font", ""), self._omitted)
        if "\ud800" <= text <= "\uf8ff":  # surrogates and the private use area
            self._omitted[omissions.UNKNOWN_SYMBOL] += 1
            return " "
        return text

    def _apply_field(self, instruction: str, content: _ParagraphContent) -> None:
        if instruction.split()[:1] == ["SEQ"]:  # the number of a caption, in any language
            content.formatting = content.formatting._replace(can_be_heading=False)

    def _read_field_character(self, element: Element, content: _ParagraphContent) -> str:
        """Update the open fields. Return the value of a check box or a drop-down list, which has no run."""
        w = self._w
        if (character_type := element.get(f"{w}fldCharType")) == "begin":
            self._fields.append(_Field())
        elif self._fields and character_type == "separate":
            self._fields[-1].has_result = True
        elif self._fields:
            self._apply_field(self._fields.pop().instruction, content)
        if not len(element):
            return ""
        if (box := element.find(f"{w}ffData/{w}checkBox")) is not None:
            default = get_value(box.find(f"{w}default"), "0", empty="1")
            return format_check_box(is_true(get_value(box.find(f"{w}checked"), default, empty="1")))
        index = int(get_value(element.find(f"{w}ffData/{w}ddList/{w}result"), "0", empty="0"))
        return "".join(
            map(get_value, element.findall(f"{w}ffData/{w}ddList/{w}listEntry")[index : index + 1])
        )

    def _iter_drawing(self, element: Element) -> Iterator[Paragraph]:
        """Yield the text of the text boxes, WordArt, diagrams and charts in a DrawingML or VML element."""
        name = get_local_name(element.tag)
        properties = next(element.iterchildren("{*}docPr", "{*}cNvPr"), element)
        if is_true(properties.get("hidden")) or _HIDDEN_SHAPE_STYLE.search(element.get("style", "")):
            self._omit_element(element, omissions.HIDDEN_TEXT)
        elif "watermark" in properties.get("name", element.get("id", "")).lower():
            self._omit_element(element, omissions.WATERMARK)
        elif name == "txbxContent":
            outer_fields, self._fields = self._fields, []
            yield from self.list_paragraphs(element)
            self._fields = outer_fields
        elif name == "textpath" and (text := collapse_whitespace(element.get("string", ""))):
            self._omitted[omissions.WATERMARK] += self._is_header
            yield from () if self._is_header else [Paragraph(text)]
        elif name in ("relIds", "chart", "object"):
            yield from map(Paragraph, self._drawings.iter_graphic_text(element))
        elif name == "txBody":
            yield from map(Paragraph, self._drawings.iter_paragraphs(element))
        elif name in ("pic", "imagedata") and (
            len(element) or any("relationships}" in key for key in element.attrib)
        ):
            self._omitted[omissions.IMAGE] += 1
        else:
            for child in iter_content(element):
                yield from self._iter_drawing(child)
