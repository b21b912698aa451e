"""The CSS cascade of a page, for the few properties that decide whether text is seen and where words end."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2
from selectolax.lexbor import LexborHTMLParser
from tinycss2 import color4

from lsa_pipeline.sources.documents.colors import MAX_INVISIBLE_FONT_SIZE, WHITE, Color, is_same_color
from lsa_pipeline.sources.documents.html_limits import parse_names
from lsa_pipeline.sources.documents.html_selectors import Selector, SelectorMatcher, parse_selectors
from lsa_pipeline.sources.limits import UnreadableFileError, check_count

MAX_CSS_CHARS = 5_000_000
_VIEWPORT_WIDTH = 1280  # in pixels, for media queries
_OFF_SCREEN_PIXELS = 999
_PROPERTY = re.compile(
    r"display|visibility|opacity|color|background(?:-color|-image|-clip)?|font(?:-size)?|text-decoration(?:-line)?"
    r"|vertical-align|position|left|top|text-indent|clip(?:-path)?|(?:max-)?(?:height|width)|overflow(?:-y)?"
    r"|float|mso-hide|transform|animation(?:-name)?|transition"
    r"|(?:margin|padding)(?:-left|-right)?"
)
_ALIASES = {
    "background-color": "background",
    "text-decoration-line": "text-decoration",
    "overflow-y": "overflow",
}
_LENGTH = re.compile(r"([-+]?(?:\d{1,9}(?:\.\d{0,20})?|\.\d{1,20}))(px|pt|r?em|%|)")
_PIXELS_PER_UNIT = {"px": 1, "": 1, "pt": 4 / 3, "em": 16, "rem": 16, "%": 0.16}
_WIDTH_QUERY = re.compile(r"\(\s*(min|max)-width\s*:\s*([^\s()]+)\s*\)")
_SCREEN_QUERY = re.compile(r"(?:\s|only|screen|all|and)*")
_PRESENTATIONAL_ATTRIBUTES = (
    ("color", "color"),
    ("bgcolor", "background"),
    ("background", "background-image"),
)
_ROTATION = re.compile(r"rotate\(\s*-?(\d{1,3})(?:\.\d+)?deg")
_MAX_WATERMARK_OPACITY = 0.35
_HIDING_PROPERTIES = parse_names(
    "clip clip-path display margin-left mso-hide opacity overflow position text-indent transform"
)
_FADE_IN_PROPERTIES = parse_names("animation animation-name transition")
_SIZE_PROPERTIES = ("height", "max-height", "max-width", "width")
_PERCENTAGE = re.compile(r"[0.]*+[1-9][\d.]*+%")  # other than zero
_ZERO_CLIP = re.compile(r"rect\((?:[01](?:px)?[, ]*){4}\)|inset\((?:50|100)%\)")

type Declarations = dict[str, str]  # values by property


class _Rule(NamedTuple):
    selector: Selector
    normal: Declarations
    important: Declarations


class InheritedStyle(NamedTuple):
    """The properties that an element passes to its descendants, which may override them."""

    is_visible: bool = True
    is_tiny: bool = False
    color: Color | None = None  # None if it is unknown
    is_transparent: bool = False
    background: Color | None = WHITE

    @property
    def is_hidden(self) -> bool:
        has_no_contrast = self.color and self.background and is_same_color(self.color, self.background)
        return not self.is_visible or self.is_tiny or self.is_transparent or bool(has_no_contrast)

    def apply_declarations(self, declarations: Declarations) -> InheritedStyle:
        is_visible, is_tiny, color, is_transparent, background = self
        if (visibility := declarations.get("visibility")) in ("visible", "hidden", "collapse"):
            is_visible = visibility == "visible"
        if size := declarations.get("font-size"):
            pixels, is_relative = _parse_pixels(size), size.endswith(("em", "%")) and "rem" not in size
            # A page may set the root's size to 100 pixels, and that of its text to 0.12rem.
            max_pixels = 0 if size.endswith("rem") else MAX_INVISIBLE_FONT_SIZE * 4 / 3
            is_tiny = (is_tiny and is_relative) or (pixels is not None and pixels <= max_pixels)
        elif "font" in declarations:
            is_tiny = declarations["font"].startswith("0/")
        if value := declarations.get("color"):
            color, alpha = _parse_color(value)
            is_transparent = (
                alpha == 0 and "background-image" not in declarations and "background" not in declarations
            )
        if (value := declarations.get("background", "none")) != "none":
            fill, alpha = _parse_color(value)
            background = background if alpha == 0 else fill if alpha == 1 else None
        # A positioned element may lie over anything.
        if declarations.get("background-image", "none") != "none" or _is_positioned(declarations):
            background = None
        return InheritedStyle(is_visible, is_tiny, color, is_transparent, background)


@lru_cache(1024)
def _parse_pixels(value: str) -> float | None:
    match = _LENGTH.fullmatch(value)
    return float(match[1]) * _PIXELS_PER_UNIT[match[2]] if match else None


@lru_cache(256)
def _parse_color(value: str) -> tuple[Color | None, float]:
    """Return the color, or None if it is unknown, and its opacity."""
    color = color4.parse_color(value[:100])
    if color is None or isinstance(color, str) or color.space not in ("srgb", "hsl", "hwb"):
        return None, 1
    red, green, blue = (round(255 * min(1, max(0, channel))) for channel in color.to("srgb").coordinates)
    return (red, green, blue), color.alpha


def _is_positioned(declarations: Declarations) -> bool:
    return declarations.get("position") in ("absolute", "fixed")


def hides_subtree(declarations: Declarations) -> bool:
    """Whether an element is not displayed, transparent, clipped to nothing or moved off the screen."""
    if _HIDING_PROPERTIES.isdisjoint(declarations):
        return False

    def get_pixels(*names: str) -> list[float]:
        values = (_parse_pixels(declarations[name]) for name in names if name in declarations)
        return [value for value in values if value is not None]

    is_animated = not _FADE_IN_PROPERTIES.isdisjoint(declarations)
    # A percentage of a parent whose size is not set has no effect, and old pages rely on `height: 1%`.
    size_names = [name for name in _SIZE_PROPERTIES if not _PERCENTAGE.fullmatch(declarations.get(name, ""))]
    offsets = get_pixels(
        "text-indent", "margin-left", *(("left", "top") if "position" in declarations else ())
    )
    return (
        declarations.get("display") == "none"
        or declarations.get("mso-hide") == "all"
        or ((get_pixels("opacity") == [0] or declarations.get("transform") == "scale(0)") and not is_animated)
        or min(offsets, default=0) <= -_OFF_SCREEN_PIXELS
        or (declarations.get("overflow") == "hidden" and min(get_pixels(*size_names), default=2) <= 1)
        or any(_ZERO_CLIP.fullmatch(declarations.get(name, "")) for name in ("clip", "clip-path"))
    )


def is_watermark(declarations: Declarations, name: str) -> bool:
    """Whether an element lies over the page, and is faint, diagonal or has such a class or id as `name`."""
    if not _is_positioned(declarations):
        return False
    rotation = _ROTATION.search(declarations.get("transform", ""))
    is_diagonal = rotation is not None and 10 < int(rotation[1]) % 90 < 80
    is_faint = 0 < (_parse_pixels(declarations.get("opacity", "")) or 1) <= _MAX_WATERMARK_OPACITY
    return is_diagonal or is_faint or "watermark" in name.lower()


def separates_words(declarations: Declarations) -> bool:
    """Whether an inline element is drawn apart from its neighbors."""
    if declarations.get("display", "inline") not in ("inline", "contents", "inherit", "initial", "unset"):
        return True
    spacings = [
        declarations.get(f"{name}{side}", "")
        for name in ("margin", "padding")
        for side in ("-left", "-right")
    ]
    # The second of a shorthand's values is horizontal.
    spacings += [
        value for name in ("margin", "padding") for value in declarations.get(name, "").split()[:2][-1:]
    ]
    return any((_parse_pixels(value) or 0) >= 3 for value in spacings)


def is_out_of_flow(declarations: Declarations) -> bool:
    return _is_positioned(declarations) or declarations.get("float") in ("left", "right")


def _collect_declarations(content: Any) -> tuple[Declarations, Declarations]:
    """Return the normal and the `!important` declarations of a block."""
    normal, important = dict[str, str](), dict[str, str]()
    for item in tinycss2.parse_blocks_contents(content, skip_comments=True, skip_whitespace=True):
        if item.type == "declaration" and _PROPERTY.fullmatch(item.lower_name):
            value = (
                tinycss2.serialize(token for token in item.value if token.type != "comment").strip().lower()
            )
            (important if item.important else normal)[_ALIASES.get(item.lower_name, item.lower_name)] = value
    return normal, important


def _matches_screen(media: str) -> bool:
    """Whether a list of media queries selects a desktop screen."""
    for query in media.lower().split(","):
        bounds = [(side, _parse_pixels(width) or 0) for side, width in _WIDTH_QUERY.findall(query)]
        fits = all(
            width <= _VIEWPORT_WIDTH if side == "min" else width >= _VIEWPORT_WIDTH for side, width in bounds
        )
        if (fits and _SCREEN_QUERY.fullmatch(_WIDTH_QUERY.sub("", query))) or query.split() == [
            "not",
            "print",
        ]:
            return True
    return False


def _iter_rules(rules: Iterable[Any]) -> Iterator[_Rule]:
    for rule in rules:
        if rule.type == "at-rule" and rule.content:
            is_screen = rule.lower_at_keyword == "media" and _matches_screen(tinycss2.serialize(rule.prelude))
            if is_screen or rule.lower_at_keyword in ("layer", "supports"):
                yield from _iter_rules(tinycss2.parse_rule_list(rule.content))
        elif rule.type == "qualified-rule" and any(declarations := _collect_declarations(rule.content)):
            yield from (_Rule(selector, *declarations) for selector in parse_selectors(rule.prelude))


@lru_cache(8)  # the pages of one site share their style sheets
def _parse_style_sheet(css: str) -> list[_Rule]:
    return list(_iter_rules(tinycss2.parse_stylesheet(css, skip_comments=True)))


def _list_applicable_rules(tree: LexborHTMLParser, sheets: list[str]) -> list[_Rule]:
    """Return the rules that may match an element, from the lowest precedence to the highest."""
    if not (rules := [rule for css in sheets for rule in _parse_style_sheet(css)]):
        return []
    names = set[str]()
    for node in tree.css("[class],[id]"):
        names.add(f"#{node.id}".lower())
        names.update(f".{name}" for name in (node.attrs.get("class") or "").lower().split())
    return sorted(
        (rule for rule in rules if rule.selector.required_names <= names),
        key=lambda rule: rule.selector.specificity,
    )


def compute_styles(tree: LexborHTMLParser, tag_count: int) -> dict[int, Declarations]:
    """Return the declarations of each element that has any, by `mem_id`. Linked style sheets are not read."""
    try:
        return _compute_styles(tree, tag_count)
    except RecursionError as error:
        raise UnreadableFileError("nests CSS blocks deeper than the interpreter's stack limit") from error


def _compute_styles(tree: LexborHTMLParser, tag_count: int) -> dict[int, Declarations]:
    sheets = [node.text() for node in tree.css("style") if _matches_screen(node.attrs.get("media") or "")]
    inline_styles = [(node.mem_id, node.attrs.get("style") or "") for node in tree.css("[style]")]
    distinct_styles = {css for _, css in inline_styles}
    check_count("characters of CSS", sum(map(len, [*sheets, *distinct_styles])), MAX_CSS_CHARS)
    rules = _list_applicable_rules(tree, sheets)
    styles, important_styles = defaultdict[int, Declarations](dict), defaultdict[int, Declarations](dict)
    # Presentational attributes have the lowest precedence.
    for attribute, name in _PRESENTATIONAL_ATTRIBUTES:
        for node in tree.css(f"[{attribute}]"):
            styles[node.mem_id][name] = (node.attrs.get(attribute) or "").lower()
    for node in tree.css("svg [display],svg [visibility]"):
        styles[node.mem_id] |= {
            name: value for name in ("display", "visibility") if (value := node.attrs.get(name))
        }
    matcher = SelectorMatcher(tree, tag_count)
    for rule in rules:
        for mem_id in matcher.find_matches(rule.selector):
            styles[mem_id] |= rule.normal
            if rule.important:
                important_styles[mem_id] |= rule.important
    declarations_by_style = {css: _collect_declarations(css) for css in distinct_styles}
    for mem_id, css in inline_styles:
        normal, important = declarations_by_style[css]
        styles[mem_id] |= normal
        if important:
            important_styles[mem_id] |= important
    for mem_id, important in important_styles.items():
        styles[mem_id] |= important
    for node in tree.css("canvas,img,picture,svg,video"):
        if node.parent and _is_positioned(styles.get(node.mem_id, {})):  # it may lie behind its siblings
            styles[node.parent.mem_id]["background-image"] = "image"
    return styles


def has_linked_styles(tree: LexborHTMLParser) -> bool:
    """Whether the page uses a style sheet in another file."""
    is_imported = any("@import" in node.text() for node in tree.css("style"))
    return is_imported or tree.css_first("link[rel~=stylesheet i]") is not None
