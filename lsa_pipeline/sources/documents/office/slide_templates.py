"""What a slide inherits from its layout, master and theme."""

from functools import cached_property

from lxml.etree import _Element as Element

from lsa_pipeline.sources.documents.colors import WHITE, Color, parse_hex_color
from lsa_pipeline.sources.documents.office.package import OfficePackage
from lsa_pipeline.sources.documents.office.slide_geometry import Box, find_box
from lsa_pipeline.sources.documents.office.xml_parsing import get_local_name, iter_content

_SHAPE_NAMES = ("sp", "grpSp", "graphicFrame", "pic", "cxnSp")
_MASTER_TYPES = {"ctrTitle": "title", "subTitle": "body", "obj": "body"}


def list_shapes(parent: Element | None) -> list[Element]:
    children = () if parent is None else iter_content(parent)
    return [child for child in children if get_local_name(child.tag) in _SHAPE_NAMES]


def find_placeholder(shape: Element) -> Element | None:
    return shape.find("*/{*}nvPr/{*}ph")


def get_placeholder_type(shape: Element) -> str:
    """Return the type as a master names it, such as "title" or "body"; "" if `shape` is no placeholder."""
    placeholder = find_placeholder(shape)
    type_name = "" if placeholder is None else placeholder.get("type", "obj")
    return _MASTER_TYPES.get(type_name, type_name)


class SlideTemplate:
    """The layout or master `part_name`. `master` is that of a layout."""

    def __init__(self, package: OfficePackage, part_name: str, master: SlideTemplate | None) -> None:
        self._package, self._part_name, self._master = package, part_name, master
        self._root = package.parse_part(part_name)
        self._shapes_by_key: dict[str, Element] = {}  # by placeholder index and by placeholder type
        self._fixed_shapes = []
        for shape in reversed(list_shapes(self._root.find("{*}cSld/{*}spTree"))):
            if (placeholder := find_placeholder(shape)) is None:
                self._fixed_shapes.append(shape)
            else:
                self._shapes_by_key[get_placeholder_type(shape)] = shape
                if master:
                    self._shapes_by_key[placeholder.get("idx", "0")] = shape

    @cached_property
    def fixed_text_count(self) -> int:
        """The number of shapes with text that appear on every slide of this layout."""
        count = sum(shape.find(".//{*}t") is not None for shape in self._fixed_shapes)
        return count + (self._master.fixed_text_count if self._master else 0)

    @cached_property
    def fixed_boxes(self) -> list[Box | None]:
        boxes = [find_box([shape]) for shape in self._fixed_shapes]
        return boxes + (self._master.fixed_boxes if self._master else [])

    def list_inherited_shapes(self, shape: Element) -> list[Element]:
        """Return the placeholders from which `shape` inherits, nearest first."""
        if (placeholder := find_placeholder(shape)) is None:
            return []
        keys = (placeholder.get("idx", ""), get_placeholder_type(shape))
        shapes = [self._shapes_by_key[key] for key in keys if key in self._shapes_by_key][:1]
        return shapes + (self._master.list_inherited_shapes(shape) if self._master else [])

    def list_text_styles(self, placeholder_type: str) -> list[Element]:
        """Return the master's list style for a title or a body."""
        if self._master:
            return self._master.list_text_styles(placeholder_type)
        is_styled = placeholder_type in ("title", "body")
        return self._root.findall(f"{{*}}txStyles/{{*}}{placeholder_type}Style")[:1] if is_styled else []

    @cached_property
    def _theme_colors(self) -> dict[str, Color | None]:
        if self._master:
            return self._master._theme_colors
        if not (name := self._package.find_part(self._part_name, "theme")):
            return {}
        colors = {
            get_local_name(color.getparent().tag): parse_hex_color(
                color.get("lastClr") or color.get("val", "")
            )
            for color in self._package.parse_part(name).iterfind("{*}themeElements/{*}clrScheme/*/*")
        }
        aliases = [alias for mapping in self._root.iterfind("{*}clrMap") for alias in mapping.items()]
        return colors | {alias: colors.get(target) for alias, target in aliases}

    def resolve_color(self, fill: Element) -> Color | None:
        """Return the color of a solid fill, or None if it is unknown or has a modifier such as a tint."""
        color = next(iter(fill), None)
        if color is None or len(color):
            return None
        value = color.get("lastClr") or color.get("val", "")
        if color.tag.endswith("schemeClr"):
            return self._theme_colors.get(value)
        return WHITE if value == "white" else parse_hex_color(value)

    def resolve_background(self, slide: Element) -> Color | None:
        """Return the background of `slide`, or None unless it is one known color."""
        roots = [slide, self._root, *([self._master._root] if self._master else [])]
        if any(root.find("{*}clrMapOvr/{*}overrideClrMapping") is not None for root in roots):
            return None
        for root in roots:
            if (background := root.find("{*}cSld/{*}bg")) is not None:
                # The index 1001 refers to the theme's first background fill, which is solid.
                fills = background.findall("{*}bgPr/{*}solidFill") + background.findall(
                    "{*}bgRef[@idx='1001']"
                )
                return self.resolve_color(fills[0]) if fills else None
        return self._theme_colors.get("bg1", WHITE)
