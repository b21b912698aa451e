"""A linear-time check of HTML before it is parsed.

The parser's time is quadratic in the nesting depth and in the attribute count of one element. The check
approximates the HTML standard's stack of open elements; the exact depth is checked on the parsed tree.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.limits import UnreadableFileError, check_count

# Markup within both of these bounds parses quickly, whatever it contains.
_MAX_UNCHECKED_TAGS, _MAX_UNCHECKED_CHARS = 1000, 50_000
_RAW_TEXT = ("script", "style", "textarea", "title")  # outside SVG and MathML, their content is not markup
_TAG = re.compile(r"""<(/?)([a-zA-Z][^\s/>]*+)((?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?)*+)""")
_TAG_OR_COMMENT = re.compile(rf"{_TAG.pattern}|<!--.*?(?:-->|\Z)", re.DOTALL)
_RAW_TEXT_END = {name: re.compile(f"</{name}", re.IGNORECASE) for name in _RAW_TEXT}
_ATTRIBUTE = re.compile(r"""[^\s/][^\s/=]*+(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|\S*+))?""")


def parse_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


# Start tags that never add depth, and those that add none outside SVG and MathML.
_IGNORED = parse_names("body br embed head hr img meta")
_IGNORED_IN_HTML = parse_names(
    "area base basefont bgsound col colgroup frame html image input keygen form link optgroup option rp rt "
    "param source track wbr"
)
_FORMATTING = parse_names("b big code em font i nobr s small strike strong tt u")
_TABLE_PARTS = parse_names("caption table tbody td tfoot th thead tr")
_BLOCK_TAGS = _TABLE_PARTS | parse_names(
    "address article aside blockquote button center dd details dir div dl dt fieldset figcaption "
    "figure footer h1 header li main marquee menu nav object ol p pre section select "
    "summary template ul"
)
# A start tag closes these elements if they are in scope.
_IMPLIED_END_TAGS = {
    **{name: (name,) for name in ("a", "button", "tbody", "tr")},
    **dict.fromkeys(("td", "th"), ("td", "th")),
}
# A start tag closes these elements if only inline elements, or `div` and `p`, were opened after them.
_SIBLING_ITEMS = {"li": ("li",), "dd": ("dd", "dt"), "dt": ("dd", "dt")}
_CLOSED = ("", "")  # a placeholder in the stack
_HEADINGS = dict.fromkeys(("h2", "h3", "h4", "h5", "h6"), "h1")  # the end tag of any level closes a heading
_CELL_SCOPE = ("table", "object", "marquee", "template")
_SCOPES = {"li": (*_CELL_SCOPE, "ul", "ol"), "p": (*_CELL_SCOPE, "button"), "table": ()}


def create_nesting_error(depth: int) -> UnreadableFileError:
    return UnreadableFileError(
        f"nests elements at least {depth:,} levels deep, deeper than the limit of {limits.MAX_HTML_DEPTH}"
    )


class _OpenElements:
    def __init__(self) -> None:
        self.stack: list[tuple[str, str]] = []  # name and attributes
        self.indices = defaultdict[str, list[int]](list)  # into `stack`, by name
        self.block_indices: list[int] = []
        # Formatting elements without an end tag, which the parser copies into each later block.
        self.reopened: dict[tuple[str, str], None] = {}

    @property
    def has_foreign_element(self) -> bool:
        """Whether an `svg` or `math` element is open."""
        return bool(self.indices["svg"] or self.indices["math"])

    def push_element(self, name: str, attributes: str) -> None:
        self.indices[name].append(len(self.stack))
        if name in _BLOCK_TAGS:
            self.block_indices.append(len(self.stack))
        self.stack.append((name, attributes))

    def close_element(self, name: str) -> None:
        """Pop the innermost element `name` and its descendants, if it is in scope."""
        if not self.indices[name]:
            return
        index = self.indices[name][-1]
        if index < len(self.stack) - 1 and not self._is_in_scope(name, index):
            return
        while len(self.stack) > index or (self.stack and self.stack[-1] is _CLOSED):
            if (element := self.stack.pop()) is _CLOSED:
                continue
            self.indices[element[0]].pop()
            if element[0] in _BLOCK_TAGS:
                self.block_indices.pop()
            elif len(self.stack) > index and element[0] in _FORMATTING and name not in _TABLE_PARTS:
                self.reopened[element] = None

    def _is_in_scope(self, name: str, index: int) -> bool:
        if name not in _BLOCK_TAGS:
            return not self.block_indices or self.block_indices[-1] < index
        return all(
            self.indices[scope][-1] <= index
            for scope in _SCOPES.get(name, _CELL_SCOPE)
            if self.indices[scope]
        )

    def close_sibling_item(self, names: tuple[str, ...]) -> None:
        for index in reversed(self.block_indices):
            if (name := self.stack[index][0]) not in ("div", "p", "address"):
                if name in names:
                    self.close_element(name)
                return

    def handle_end_tag(self, name: str) -> None:
        indices = self.indices[name]
        if name in _FORMATTING or name == "a":
            if not indices:
                for element in reversed(self.reopened):
                    if element[0] == name:
                        del self.reopened[element]
                        break
            elif self.block_indices and self.block_indices[-1] > indices[-1]:
                # Misnested with a block: the parser ends the element and keeps the block open.
                self.stack[indices.pop()] = _CLOSED
                return
        self.close_element(name)


def _iter_tags(markup: str, elements: _OpenElements) -> Iterator[tuple[str, str, str]]:
    """Yield the slash, lowercase name and attributes of each tag outside comments and raw text."""
    offset = foreign_text_end = 0
    # Where it is uncertain whether content is raw text, a comment in it must not hide the tags after it.
    while match := (_TAG if offset < foreign_text_end else _TAG_OR_COMMENT).search(markup, offset):
        offset, (slash, name, attributes) = match.end(), match.groups()
        if not name:
            continue
        yield slash, (name := name.lower()), attributes
        if name in _RAW_TEXT_END and not slash and offset >= foreign_text_end:
            end_tag = _RAW_TEXT_END[name].search(markup, offset)
            text_end = end_tag.start() if end_tag else len(markup)
            if elements.has_foreign_element:
                foreign_text_end = text_end
            else:
                offset = text_end


def check_markup(markup: str) -> None:
    """Raise UnreadableFileError if parsing `markup` would take excessive time or memory."""
    tag_count = markup.count("<")
    check_count("HTML tags", tag_count, limits.MAX_HTML_TAGS)
    if tag_count <= _MAX_UNCHECKED_TAGS and len(markup) <= _MAX_UNCHECKED_CHARS:
        return
    elements, reopened_count = _OpenElements(), 0
    indices, max_depth = elements.indices, 4 * limits.MAX_HTML_DEPTH  # a margin for the approximation
    root_attributes = set[str]()  # the parser merges the attributes of repeated `html` and `body` tags
    for slash, name, attributes in _iter_tags(markup, elements):
        if name in ("html", "body"):
            root_attributes.update(_ATTRIBUTE.findall(attributes))
            check_count("attributes in one element", len(root_attributes), limits.MAX_HTML_ATTRIBUTES)
        elif len(attributes) > limits.MAX_HTML_ATTRIBUTES:
            check_count(
                "attributes in one element", len(_ATTRIBUTE.findall(attributes)), limits.MAX_HTML_ATTRIBUTES
            )
        if name in _IGNORED or (name in _IGNORED_IN_HTML and not elements.has_foreign_element):
            continue
        name = _HEADINGS.get(name, name)
        if slash:
            elements.handle_end_tag(name)
            continue
        if attributes.endswith("/") and (
            name in ("svg", "math") or (name not in _BLOCK_TAGS and elements.has_foreign_element)
        ):
            continue
        if name in _TABLE_PARTS and name != "table" and not indices["table"]:
            continue
        if name in _SIBLING_ITEMS:
            elements.close_sibling_item(_SIBLING_ITEMS[name])
        for closed_name in _IMPLIED_END_TAGS.get(name, ()):
            elements.close_element(closed_name)
        if name in _BLOCK_TAGS:
            if indices["p"]:
                elements.close_element("p")
            if elements.reopened and name not in _TABLE_PARTS:
                reopened_count += len(elements.reopened)
                check_count(
                    "copies of unclosed formatting elements",
                    reopened_count,
                    limits.MAX_HTML_REOPENED_ELEMENTS,
                )
            if name == "h1" and elements.stack and elements.stack[-1][0] == "h1":
                elements.close_element(name)
        elements.push_element(name, attributes)
        if (depth := len(elements.stack) + len(elements.reopened)) > max_depth:
            raise create_nesting_error(depth)
