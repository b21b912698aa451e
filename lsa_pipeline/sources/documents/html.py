"""The parser of HTML. It extracts headings, paragraphs, lists and tables as a browser shows them."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import count, repeat

from selectolax.lexbor import LexborHTMLParser, LexborNode

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.chunking import BULLET, CELL_SEPARATOR, TextBlock
from lsa_pipeline.sources.documents.html_forms import read_form_control
from lsa_pipeline.sources.documents.html_limits import check_markup, create_nesting_error, parse_names
from lsa_pipeline.sources.documents.html_math import format_mathml
from lsa_pipeline.sources.documents.html_navigation import NavigationDetector, is_in_sentence
from lsa_pipeline.sources.documents.html_styles import (
    Declarations,
    InheritedStyle,
    compute_styles,
    has_linked_styles,
    hides_subtree,
    is_out_of_flow,
    is_watermark,
    separates_words,
)
from lsa_pipeline.sources.documents.notation import (
    SUPERSCRIPT_END,
    SUPERSCRIPT_START,
    WORD_BOUNDARY,
    resolve_markers,
)
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.plain_text import decode_document
from lsa_pipeline.sources.documents.text_structure import (
    collapse_whitespace,
    is_heading_text,
    normalize_blocks,
)

_NON_TEXT_TAGS = parse_names("defs desc metadata rp script style symbol title")  # four are those of SVG
_REASONS_BY_TAG = {
    "-comment": omissions.COMMENT,
    "del": omissions.DELETED_TEXT,
    "img": omissions.IMAGE,
    "rt": omissions.PHONETIC_GUIDE,
    **dict.fromkeys(("s", "strike"), omissions.STRUCK_OUT_TEXT),
    **dict.fromkeys(("datalist", "noembed", "noframes", "noscript", "template"), omissions.HIDDEN_TEXT),
    **dict.fromkeys(("audio", "canvas", "embed", "iframe", "object", "video"), omissions.EMBEDDED_OBJECT),
}
_BLOCK_TAGS = parse_names(
    "address article aside blockquote caption center dd details dialog dir div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu ol p pre search section "
    "summary table tr ul"
)
_SEPARATED_TAGS = parse_names("button foreignObject label svg text")
_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
_CONTENT_TAGS = ("article", "blockquote", "main", "section")
# Classes that the common style sheets hide. They apply if the page links to a style sheet, which is not read.
_HIDDEN_CLASSES = parse_names(
    "d-none hidden hide invisible is-hidden screen-reader-text sr-only visually-hidden visuallyhidden"
)
_RESPONSIVE_CLASS = re.compile(r"\b(?:d-)?(?:sm|md|lg|xl)[-:](?:block|flex|grid|inline|table)")
# XHTML may self-close any element, but an HTML parser would read the rest of the page as the text of these.
_SELF_CLOSED_RAW_TEXT = re.compile(r"<(?:title|script|style|textarea|iframe)\b[^<>]*/>")
_C1_CONTROL = re.compile("[\x80-\x9f]")
_DECLARATION_BYTES = 1024  # the HTML standard looks for an encoding only in the first bytes


def parse_document(data: bytes, encoding: str, omitted: OmissionCounts) -> list[TextBlock]:
    """Parse a page in the encoding that it declares, or else in `encoding`."""
    # Inside <plaintext>, the parser transcodes without building a tree, which must wait for `check_markup`.
    transcoded = LexborHTMLParser(data, is_fragment=True, fragment_tag="plaintext", encoding=True).raw_html
    declaration = LexborHTMLParser(data[:_DECLARATION_BYTES]).css_first(
        "meta[charset],meta[content*=charset i]"
    )
    markup = decode_document(transcoded, "utf-8" if declaration or transcoded != data else encoding)
    if transcoded != data:
        # A browser reads ISO-8859-1 as Windows-1252, as it does the numeric references to these characters.
        markup = _C1_CONTROL.sub(lambda match: f"&#{ord(match[0])};", markup)
    return parse_markup(_SELF_CLOSED_RAW_TEXT.sub("", markup), omitted, is_page=True)


def parse_markup(
    markup: str, omitted: Counter[str] | None = None, *, is_page: bool = False
) -> list[TextBlock]:
    """Extract the text of an HTML page or fragment.

    Args:
        markup: The HTML.
        omitted: A counter to which the number of elements that are not read is added, by reason.
        is_page: Whether `markup` may have a site's header, footer and menus around its content.

    Returns:
        One block for each heading, paragraph, list item and table row, without navigation or hidden elements.

    Raises:
        UnreadableFileError: `markup` exceeds the limit on tags, attributes, nesting depth or CSS.
    """
    check_markup(markup)
    omitted, tree = Counter() if omitted is None else omitted, LexborHTMLParser(markup)
    if not tree.body:
        return []
    collector = _BlockCollector(tree, tree.body, compute_styles(tree, markup.count("<")), omitted)
    return normalize_blocks(collector.collect_blocks(is_page), omitted)


def _infer_heading_level(paragraph: LexborNode) -> int:
    """Return 8 for a bold paragraph that looks like a heading, 7 if it is also uppercase, else 0."""
    child = paragraph.child
    if child is None or child.next is not None or child.tag not in ("b", "strong"):
        return 0
    text = child.text().strip()
    return 8 - text.isupper() if text and is_heading_text(text) else 0


def _iter_list_markers(list_node: LexborNode) -> Iterator[str]:
    """Return the marker of each item. Numbers are preserved, because other text may refer to "step 3"."""
    if list_node.tag != "ol":
        return repeat(BULLET)
    start = list_node.attrs.get("start") or ""
    return map("{}. ".format, count(int(start) if start.isdecimal() and len(start) < 9 else 1))


class _BlockCollector:
    def __init__(
        self,
        tree: LexborHTMLParser,
        body: LexborNode,
        styles: dict[int, Declarations],
        omitted: OmissionCounts,
    ) -> None:
        self._body, self._styles, self._omitted = body, styles, omitted
        self._navigation = NavigationDetector(body)
        self._has_linked_styles = has_linked_styles(tree)
        self._blocks: list[TextBlock] = []
        self._fragments: list[str] = []
        self._list_marker = ""
        self._atomic_depth = 0  # the number of open headings and table rows, which are never split

    def collect_blocks(self, is_page: bool) -> list[TextBlock]:
        # A linked style sheet may set any background.
        style = InheritedStyle(background=None) if self._has_linked_styles else InheritedStyle()
        for node in filter(None, (self._body.parent, self._body)):
            # A page that is hidden as a whole is revealed by a script.
            style = style.apply_declarations(self._styles.get(node.mem_id, {}))._replace(is_visible=True)
        self._visit_children(self._body, 0, not is_page, style)
        self._flush_block()
        return self._blocks

    def _flush_block(self, level: int = 0, is_row: bool = False) -> None:
        if self._atomic_depth:
            self._fragments.append(" ")
        elif self._fragments:
            text = resolve_markers("".join(self._fragments).replace("\n", " ").replace("\xad", ""))
            text = collapse_whitespace(text)
            self._fragments.clear()
            # The separator after a row's empty first cell is preserved.
            if text := text.rstrip("| ") if is_row else text.strip("| "):
                self._blocks.append(TextBlock(self._list_marker + text, level))
                self._list_marker = ""

    def _find_omission_reason(
        self, node: LexborNode, tag: str, declarations: Declarations, is_in_content: bool
    ) -> str | None:
        if tag in _REASONS_BY_TAG:
            return _REASONS_BY_TAG[tag]
        attributes = node.attributes
        if declarations and hides_subtree(declarations):
            return omissions.HIDDEN_TEXT
        if "line-through" in declarations.get("text-decoration", ""):
            return omissions.STRUCK_OUT_TEXT
        if declarations and is_watermark(declarations, attributes.get("class") or attributes.get("id") or ""):
            return omissions.WATERMARK
        if "display" not in declarations and self._is_hidden_by_default(tag, attributes):
            return omissions.HIDDEN_TEXT
        if tag == "button" and not is_in_sentence(node) and not self._atomic_depth:
            return omissions.FORM_CONTROL
        if self._navigation.is_navigation(node, tag, attributes, is_in_content, is_first=not self._blocks):
            return omissions.NAVIGATION
        return None

    def _is_hidden_by_default(self, tag: str, attributes: dict[str, str | None]) -> bool:
        if "hidden" in attributes:
            return attributes["hidden"] != "until-found"
        if self._has_linked_styles and (classes := attributes.get("class")):
            return not _HIDDEN_CLASSES.isdisjoint(classes.split()) and not _RESPONSIVE_CLASS.search(classes)
        return tag == "dialog" and "open" not in attributes

    def _omit_element(self, node: LexborNode, tag: str, reason: str) -> None:
        text = node.text() if reason != omissions.COMMENT else ""
        self._omitted[reason] += tag in _REASONS_BY_TAG or bool(text.strip())
        is_drawn = reason not in (omissions.COMMENT, omissions.HIDDEN_TEXT, omissions.PHONETIC_GUIDE)
        if tag in ("td", "th"):
            self._fragments.append(CELL_SEPARATOR)
        elif self._fragments and (tag in _BLOCK_TAGS or (is_drawn and (" " in text or not text))):
            self._fragments.append(" ")

    def _is_separate_item(self, node: LexborNode, tag: str) -> bool:
        """Whether `node` directly follows an element of its kind, from which unknown styles must part it."""
        previous = node.prev
        if previous is None or previous.tag != tag or not self._fragments:
            return False
        if tag == "a":
            targets = {node.attrs.get("href"), previous.attrs.get("href")}
            return len(targets) == 2 and all(targets)
        return self._has_linked_styles and self._fragments[-1][-1:].islower() and node.text()[:1].isupper()

    def _visit_children(
        self, parent: LexborNode, depth: int, is_in_content: bool, style: InheritedStyle
    ) -> None:
        """Collect the content of `parent`. It calls only itself recursively, to use one frame per level."""
        if depth > limits.MAX_HTML_DEPTH:
            raise create_nesting_error(depth)
        fragments, markers, is_hidden = self._fragments, None, style.is_hidden
        has_items = self._styles.get(parent.mem_id, {}).get("display", "").endswith(("flex", "grid"))
        for node in parent.iter(include_text=True):
            tag = node.tag or ""
            if tag == "-text":
                text = node.text_content or ""
                if is_hidden and text.strip():
                    self._omitted[omissions.HIDDEN_TEXT] += 1
                    text = " "
                if fragments or not text.isspace():
                    fragments.append(text)
                continue
            if tag in _NON_TEXT_TAGS:
                continue
            declarations = self._styles.get(node.mem_id, {})
            if reason := self._find_omission_reason(node, tag, declarations, is_in_content):
                self._omit_element(node, tag, reason)
                continue
            # A link has a color of its own.
            child_style = style._replace(color=None) if tag == "a" and style.color else style
            child_style = child_style.apply_declarations(declarations) if declarations else child_style
            if tag == "br":
                fragments.append(" ")
            elif tag in ("input", "select", "textarea", "math") and child_style.is_hidden:
                self._omitted[omissions.HIDDEN_TEXT] += 1
            elif tag in ("input", "select", "textarea"):
                fragments.append(read_form_control(node, self._omitted))
            elif tag == "math":
                fragments.append(format_mathml(node, depth + 1).strip())
            elif tag in _BLOCK_TAGS:
                if fragments:
                    self._flush_block()
                if tag == "li" and not self._atomic_depth:
                    markers = markers or _iter_list_markers(parent)
                    self._list_marker = next(markers)
                # A row that contains headings or tables is page layout, not data.
                is_data_row = tag == "tr" and not node.css_first("table,h1,h2,h3")
                is_atomic = is_data_row or tag in _HEADING_LEVELS
                is_content = is_in_content or tag in _CONTENT_TAGS or node.attrs.get("role") == "main"
                self._atomic_depth += is_atomic
                self._visit_children(node, depth + 1, is_content, child_style)
                self._atomic_depth -= is_atomic
                self._flush_block(
                    _infer_heading_level(node) if tag == "p" else _HEADING_LEVELS.get(tag, 0), is_data_row
                )
                self._list_marker = "" if tag == "li" else self._list_marker
            else:
                prefix, suffix = self._get_delimiters(node, tag, declarations, has_items)
                fragments += [prefix] if prefix else []
                self._visit_children(node, depth + 1, is_in_content, child_style)
                fragments += [suffix] if suffix else []

    def _get_delimiters(
        self, node: LexborNode, tag: str, declarations: Declarations, is_item: bool
    ) -> tuple[str, str]:
        """Return the text before and after an inline element or a cell. `is_item` holds in a flex box."""
        if tag in ("td", "th"):
            return "", CELL_SEPARATOR
        if tag == "sup" or declarations.get("vertical-align") == "super":
            return SUPERSCRIPT_START, SUPERSCRIPT_END
        if declarations and (is_out_of_flow(declarations) or separates_words(declarations)):
            # A drop cap floats, but starts the word after it.
            return WORD_BOUNDARY, "" if "float" in declarations and len(node.text()) == 1 else WORD_BOUNDARY
        if tag in _SEPARATED_TAGS or is_item:
            return WORD_BOUNDARY, WORD_BOUNDARY
        is_new_line = tag == "tspan" and ("x" in node.attrs or "dy" in node.attrs)
        return WORD_BOUNDARY if is_new_line or self._is_separate_item(node, tag) else "", ""
