"""The parser of PowerPoint presentations. A slide is a page, its title is a heading, and its notes follow."""

from collections.abc import Iterator
from functools import cache, cached_property, partial

from lxml.etree import _Element as Element

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.chunking import BULLET, TextBlock
from lsa_pipeline.sources.documents.colors import is_same_color
from lsa_pipeline.sources.documents.office.drawings import FILL_TAGS, DrawingReader, find_inherited
from lsa_pipeline.sources.documents.office.package import OfficePackage, open_package
from lsa_pipeline.sources.documents.office.slide_geometry import Box, compute_reading_order, find_box
from lsa_pipeline.sources.documents.office.slide_templates import (
    SlideTemplate,
    get_placeholder_type,
    list_shapes,
)
from lsa_pipeline.sources.documents.office.xml_parsing import get_local_name, is_true, iter_content
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.limits import UnreadableFileError

_FOOTER_TYPES = ("dt", "ftr", "hdr", "sldNum")
_MAX_BACKDROP_SHAPES = 200  # on a slide with more, the color of text is not compared with the background


def parse_document(data: bytes, encoding: str, omitted: OmissionCounts) -> list[TextBlock]:
    with open_package(data, "a PowerPoint presentation") as package:
        blocks = list(_iter_blocks(package, omitted))
    if not blocks and omitted[omissions.IMAGE_PAGE]:
        raise UnreadableFileError("has no text, only images. Run text recognition (OCR) on it first")
    return blocks


def _iter_blocks(package: OfficePackage, omitted: OmissionCounts) -> Iterator[TextBlock]:
    @cache
    def load_template(name: str, is_layout: bool) -> SlideTemplate | None:
        master_name = package.find_part(name, "slideMaster") if name and is_layout else ""
        master = load_template(master_name, False) if master_name else None
        return SlideTemplate(package, name, master) if name else None

    main_name = package.find_part("", "officeDocument") or "ppt/presentation.xml"
    presentation = package.parse_part(main_name)
    if get_local_name(presentation.tag) != "presentation":
        raise ValueError(f"the root element of {main_name} is {get_local_name(presentation.tag)!r}")
    size = presentation.find("{*}sldSz")
    slide_box = None if size is None else Box(0, 0, int(size.get("cx", "0")), int(size.get("cy", "0")))
    for number, reference in enumerate(presentation.iterfind("{*}sldIdLst/{*}sldId"), 1):
        if not (name := package.resolve_reference(main_name, reference)):
            raise UnreadableFileError("is damaged: the slide's part is missing", f"slide {number}")
        slide = package.parse_part(name)
        if not is_true(slide.get("show", "1")):
            omitted[omissions.HIDDEN_SLIDE] += 1
            continue
        layout, image_count = (
            load_template(package.find_part(name, "slideLayout"), True),
            omitted[omissions.IMAGE],
        )
        blocks = _SlideReader(DrawingReader(package, name, omitted), slide, layout, omitted).read_slide(
            slide_box
        )
        has_images = omitted[omissions.IMAGE] > image_count
        if notes_name := package.find_part(name, "notesSlide"):
            drawings = DrawingReader(package, notes_name, omitted)
            notes = _SlideReader(drawings, package.parse_part(notes_name), None, omitted).read_slide(None)
            blocks += [block._replace(level=0) for block in notes]
        if comments_name := package.find_part(name, "comments"):
            omitted[omissions.COMMENT] += len(package.parse_part(comments_name))
        omitted[omissions.IMAGE_PAGE] += has_images and not blocks
        yield from (block._replace(page=number) for block in blocks)


class _SlideReader:
    def __init__(
        self, drawings: DrawingReader, slide: Element, layout: SlideTemplate | None, omitted: OmissionCounts
    ) -> None:
        self._drawings, self._slide, self._layout, self._omitted = drawings, slide, layout, omitted
        self._shapes = list_shapes(slide.find("{*}cSld/{*}spTree"))

    def read_slide(self, slide_box: Box | None) -> list[TextBlock]:
        """Return the title, then the other text. Shapes outside `slide_box` are hidden."""
        self._omitted[omissions.RUNNING_HEADER] += self._layout.fixed_text_count if self._layout else 0
        return sorted(self._iter_shapes(self._shapes, slide_box), key=lambda block: not block.level)

    def _list_lineage(self, shape: Element) -> list[Element]:
        """Return `shape` and the placeholders from which it inherits."""
        return [shape, *(self._layout.list_inherited_shapes(shape) if self._layout else [])]

    def _iter_shapes(self, shapes: list[Element], visible_box: Box | None) -> Iterator[TextBlock]:
        boxes = [find_box(self._list_lineage(shape)) for shape in shapes]
        for index in compute_reading_order(boxes):
            shape, box = shapes[index], boxes[index]
            properties, has_text = shape.find("*/{*}cNvPr"), shape.find(".//{*}t") is not None
            is_outside = box and visible_box and not box.overlaps(visible_box)
            if is_outside or (properties is not None and is_true(properties.get("hidden"))):
                self._omitted[omissions.HIDDEN_TEXT] += has_text or shape.tag.endswith("graphicFrame")
            elif has_text and properties is not None and "watermark" in properties.get("name", "").lower():
                self._omitted[omissions.WATERMARK] += 1
            elif get_placeholder_type(shape) in _FOOTER_TYPES:
                self._omitted[omissions.RUNNING_HEADER] += has_text
            else:
                yield from self._iter_shape_blocks(shape)

    def _iter_shape_blocks(self, shape: Element) -> Iterator[TextBlock]:
        match get_local_name(shape.tag):
            case "grpSp":
                yield from self._iter_shapes(list_shapes(shape), None)  # a group has its own coordinates
            case "pic":
                self._omitted[omissions.IMAGE] += 1
            case "graphicFrame":
                for data in shape.iterfind("{*}graphic/{*}graphicData"):
                    for graphic in iter_content(data):
                        yield from map(TextBlock, self._drawings.iter_graphic_text(graphic))
            case "sp" if (body := shape.find("{*}txBody")) is not None:
                placeholder_type, lineage = get_placeholder_type(shape), self._list_lineage(shape)
                styles = [style for parent in lineage[1:] for style in parent.findall("*/{*}lstStyle")[:1]]
                styles += self._layout.list_text_styles(placeholder_type) if self._layout else []
                matches_background = partial(self._matches_background, lineage)
                paragraphs = list(self._drawings.iter_paragraphs(body, styles, matches_background))
                if placeholder_type == "title" and paragraphs:
                    yield TextBlock(" ".join(text.removeprefix(BULLET) for text in paragraphs), 1)
                else:
                    yield from map(TextBlock, paragraphs)

    @cached_property
    def _boxes(self) -> dict[Element, Box | None]:
        """The position of each top-level shape that may be the backdrop of another shape's text."""
        return {
            shape: find_box(lineage)
            for shape in self._shapes
            if _is_painted(lineage := self._list_lineage(shape))
        }

    def _matches_background(self, lineage: list[Element], fill: Element) -> bool:
        """Whether `fill` is the color of the slide's background, and nothing is drawn behind the shape."""
        if not self._layout or len(self._shapes) + len(self._layout.fixed_boxes) > _MAX_BACKDROP_SHAPES:
            return False
        color, background = self._layout.resolve_color(fill), self._layout.resolve_background(self._slide)
        if not (color and background and is_same_color(color, background)) or lineage[0] not in self._shapes:
            return False
        box, backdrops = find_box(lineage), [*self._boxes.values(), *self._layout.fixed_boxes]
        return box is not None and not any(other is None or other.overlaps(box) for other in backdrops)


def _is_painted(lineage: list[Element]) -> bool:
    """Whether a shape draws more than text and an outline."""
    fill = find_inherited([element for shape in lineage for element in shape.iterfind("{*}spPr")], *FILL_TAGS)
    if fill is not None and lineage[0].tag.endswith("}sp"):
        return not fill.tag.endswith("noFill")
    return not lineage[0].tag.endswith("}sp") or any(shape.find("{*}style") is not None for shape in lineage)
