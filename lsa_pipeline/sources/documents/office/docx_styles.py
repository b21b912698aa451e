"""The effective formatting of Word's paragraphs and runs, through the hierarchy of styles."""

import re
from typing import Any, NamedTuple

from lxml.etree import _Element as Element

from lsa_pipeline.sources.documents.colors import Color, parse_hex_color
from lsa_pipeline.sources.documents.office.xml_parsing import get_local_name, is_true

# Word stores the English names of its built-in styles, but other programs store translated ones.
_HEADING_NAME = re.compile(r"(?:heading|überschrift|titre|t[ií]tulo|titolo|kop|nagłówek|заголовок) ?([1-9])")
_TITLE_NAME = re.compile(r"title|titel|titre|t[ií]tulo|titolo")
_CONTENTS_NAME = re.compile(
    r"(?:toc|contents|verzeichnis|tm|tdc|sommario|оглавление) ?\d|(?:toc|contents) heading|table of figures"
)
_NON_HEADING_NAME = re.compile(
    r"caption|beschriftung|légende|descripción|didascalia|legenda|название объекта|(?:intense )?quote"
)
# A character style inverts these where the paragraph style sets them too (ECMA-376 Part 1, 17.7.3).
_TOGGLES = {"b": "is_bold", "vanish": "is_hidden", "strike": "is_struck"}


class Formatting(NamedTuple):
    level: int = 0  # of a heading: 1 for the title
    font_size: float = 20  # in half-points
    is_bold: bool = False
    is_list_item: bool = False
    is_contents: bool = False
    can_be_heading: bool = True
    is_hidden: bool = False
    is_struck: bool = False
    is_double_struck: bool = False
    is_placeholder: bool = False
    is_superscript: bool = False
    font_name: str = ""
    color: Color | None = None
    # A fill is RRGGBB, "pattern" for anything else that is painted, or "" for none.
    paragraph_fill: str = ""
    run_fill: str = ""
    is_highlighted: bool = False


class StyleSheet:
    """The part `styles.xml`. `w` is the WordprocessingML namespace in braces, like the XML's prefix `w:`."""

    def __init__(self, root: Element, w: str) -> None:
        self._w = w
        self._styles = {style.get(f"{w}styleId"): style for style in root.iterchildren(f"{w}style")}
        # The default style's id is translated, as in "Standard".
        default_ids = [
            style_id
            for style_id, style in self._styles.items()
            if style.get(f"{w}type") == "paragraph" and is_true(style.get(f"{w}default"))
        ]
        self._default_id = default_ids[-1] if default_ids else "Normal"
        self._defaults = Formatting(
            **self._parse_properties(root.find(f"{w}docDefaults/{w}rPrDefault/{w}rPr"))
        )
        self._resolved_styles: dict[str | None, dict[str, Any]] = {}

    def resolve_paragraph(self, properties: Element | None) -> Formatting:
        """Return the formatting of a paragraph whose `pPr` is `properties`."""
        values = self._parse_properties(properties)
        style_id = values.pop("style_id", None)
        style = self._resolve_style(style_id if style_id in self._styles else self._default_id)
        return self._defaults._replace(**style | values)

    def resolve_run(self, paragraph: Formatting, properties: Element | None) -> Formatting:
        """Return the formatting of a run whose `rPr` is `properties`."""
        if not (values := self._parse_properties(properties)):
            return paragraph
        if style := self._resolve_style(values.pop("style_id", None)):
            toggles = {
                name: getattr(self._defaults, name) or style[name] != getattr(paragraph, name)
                for name in _TOGGLES.values()
                if name in style
            }
            values = style | toggles | values
        return paragraph._replace(**values)

    def has_shading(self, table_properties: Element) -> bool:
        """Whether a table's `tblPr` or its style may paint cells."""
        reference = table_properties.find(f"{self._w}tblStyle")
        style_id = None if reference is None else reference.get(f"{self._w}val")
        has_fill = self.parse_fill(table_properties.find(f"{self._w}shd"))
        return bool(has_fill or self._resolve_style(style_id).get("paragraph_fill"))

    def parse_fill(self, shading: Element | None) -> str:
        if shading is None or (pattern := shading.get(f"{self._w}val", "clear")) == "nil":
            return ""
        return shading.get(f"{self._w}fill", "").replace("auto", "") if pattern == "clear" else "pattern"

    def _resolve_style(self, style_id: str | None) -> dict[str, Any]:
        """Return the fields of Formatting that the style or its ancestors set."""
        if style_id in self._styles and style_id not in self._resolved_styles:
            w, style = self._w, self._styles[style_id]
            self._resolved_styles[style_id] = {}  # this provisional entry breaks a cycle of `basedOn`
            references = {child.tag: child.get(f"{w}val", "") for child in style}
            values = self._resolve_style(references.get(f"{w}basedOn")) | {"is_contents": False}
            values |= self._parse_properties(style.find(f"{w}pPr")) | self._parse_properties(
                style.find(f"{w}rPr")
            )
            values.pop("style_id", None)
            name = references.get(f"{w}name", "").lower()
            if heading := _HEADING_NAME.fullmatch(name):
                values["level"] = int(heading[1]) + 1
            elif _TITLE_NAME.fullmatch(name):
                values["level"] = 1
            elif _CONTENTS_NAME.fullmatch(name):
                values["is_contents"] = True
            elif _NON_HEADING_NAME.fullmatch(name):
                values["can_be_heading"] = False
            elif name == "placeholder text":
                values["is_placeholder"] = True
            if style.get(f"{w}type") == "table" and any(map(self.parse_fill, style.iter(f"{w}shd"))):
                values["paragraph_fill"] = "pattern"
            self._resolved_styles[style_id] = values
        return self._resolved_styles.get(style_id, {})

    def _parse_properties(self, properties: Element | None) -> dict[str, Any]:
        """Return the fields of Formatting that a `pPr` or `rPr` sets, and any `style_id`."""
        w, values = self._w, dict[str, Any]()
        for element in () if properties is None else properties:
            name, value = get_local_name(element.tag), element.get(f"{w}val")
            match name:
                case "pStyle" | "rStyle":
                    values["style_id"] = value
                case "sz" if value and value.isdecimal() and int(value):
                    values["font_size"] = int(value)
                case "rFonts" if font_name := element.get(f"{w}ascii") or element.get(f"{w}asciiTheme"):
                    values["font_name"] = font_name
                case "b" | "vanish" | "strike":
                    values[_TOGGLES[name]] = is_true(value or "1")
                case "dstrike":
                    values["is_double_struck"] = is_true(value or "1")
                case "vertAlign":
                    values["is_superscript"] = value == "superscript"
                case "color":
                    values["color"] = parse_hex_color(value or "")
                case "highlight":
                    values["is_highlighted"] = value != "none"
                case "shd":
                    is_run = element.getparent().tag == f"{w}rPr"
                    values["run_fill" if is_run else "paragraph_fill"] = self.parse_fill(element)
                case "outlineLvl" if value and value.isdecimal():
                    # Outline levels start at 0, and 9 means body text.
                    values["level"] = 0 if value == "9" else int(value) + 2
                case "numPr":
                    values["is_list_item"] = element.find(f"{w}numId[@{w}val='0']") is None
        return values
