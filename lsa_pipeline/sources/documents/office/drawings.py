"""The text of DrawingML, which slides, SmartArt diagrams and charts use."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from lxml.etree import _Element as Element

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.chunking import BULLET
from lsa_pipeline.sources.documents.colors import MAX_INVISIBLE_FONT_SIZE
from lsa_pipeline.sources.documents.notation import decode_symbols, mark_superscript, resolve_markers
from lsa_pipeline.sources.documents.office.equations import format_equation
from lsa_pipeline.sources.documents.office.package import OfficePackage
from lsa_pipeline.sources.documents.office.xml_parsing import get_local_name, is_true, iter_content
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.text_structure import collapse_whitespace, format_table_row

FILL_TAGS = tuple(f"{{*}}{kind}Fill" for kind in ("no", "solid", "grad", "blip", "patt", "grp"))
_BULLET_TAGS = ("{*}buNone", "{*}buChar", "{*}buAutoNum", "{*}buBlip")

type BackgroundTest = Callable[[Element], bool]  # whether a solid fill has the color of the background


def find_inherited(properties: Sequence[Element], *tags: str) -> Element | None:
    """Return the first child with one of `tags` of any of `properties`."""
    return next((child for element in properties for child in element.iterchildren(*tags)), None)


class DrawingReader:
    """Reads the drawings of the part `part_name`."""

    def __init__(self, package: OfficePackage, part_name: str, omitted: OmissionCounts) -> None:
        self._package, self._part_name, self._omitted = package, part_name, omitted

    def iter_paragraphs(
        self,
        body: Element,
        inherited_styles: Sequence[Element] = (),
        matches_background: BackgroundTest | None = None,
    ) -> Iterator[str]:
        """Yield the non-empty paragraphs of `body`. `inherited_styles` are list styles, nearest first."""
        list_styles = [*body.findall("{*}lstStyle")[:1], *inherited_styles]
        defaults_by_level: dict[int, list[Element]] = {}
        for paragraph in body.iterchildren("{*}p"):
            properties = paragraph.findall("{*}pPr")[:1]
            level = int(properties[0].get("lvl", "0")) + 1 if properties else 1
            if level not in defaults_by_level:
                defaults_by_level[level] = [
                    element for style in list_styles for element in style.findall(f"{{*}}lvl{level}pPr")[:1]
                ]
            properties += defaults_by_level[level]
            run_defaults = [default for element in properties for default in element.findall("{*}defRPr")[:1]]
            text = self._read_paragraph(paragraph, run_defaults, matches_background)
            self._package.budget.add_paragraph(text)
            if text:
                bullet = find_inherited(properties, *_BULLET_TAGS)
                yield text if bullet is None or bullet.tag.endswith("buNone") else BULLET + text

    def _read_paragraph(
        self, paragraph: Element, run_defaults: list[Element], matches_background: BackgroundTest | None
    ) -> str:
        def read_run(run: Element) -> str:
            return self._read_run(run, [*run.iterchildren("{*}rPr"), *run_defaults], matches_background)

        fragments = []
        for child in iter_content(paragraph):
            match get_local_name(child.tag):
                case "fld" if child.get("type") == "slidenum" and paragraph.find("{*}r") is None:
                    self._omitted[omissions.RUNNING_HEADER] += 1
                case "r" | "fld":
                    fragments.append(read_run(child))
                case "br":
                    fragments.append(" ")
                case "m":
                    fragments += [format_equation(equation, read_run) for equation in child]
        return collapse_whitespace(resolve_markers("".join(fragments).replace("\xad", "")))

    def _read_run(
        self, run: Element, properties: list[Element], matches_background: BackgroundTest | None
    ) -> str:
        text = run.findtext("{*}t") or ""
        if not properties or not text.strip():
            return text
        values = {key: value for element in reversed(properties) for key, value in element.items()}
        if values.get("strike", "noStrike") != "noStrike":
            self._omitted[omissions.STRUCK_OUT_TEXT] += 1
            return " " * (" " in text)
        if float(values.get("sz", "1800")) <= 100 * MAX_INVISIBLE_FONT_SIZE or _is_invisible(
            properties, matches_background
        ):
            self._omitted[omissions.HIDDEN_TEXT] += 1
            return " "
        # The `sym` font applies only to characters in the private use area.
        if (font := find_inherited(properties, "{*}sym")) is not None:
            text = "".join(
                decode_symbols(character, font.get("typeface", ""), self._omitted)
                if "\uf000" <= character <= "\uf0ff"
                else character
                for character in text
            )
        if (font := find_inherited(properties, "{*}latin")) is not None:
            text = decode_symbols(text, font.get("typeface", ""), self._omitted)
        return mark_superscript(text) if float(values.get("baseline", "0").rstrip("%")) > 0 else text

    def iter_graphic_text(self, graphic: Element) -> Iterator[str]:
        """Yield the lines of a table, diagram or chart. Any other child of `graphicData` is counted."""
        match get_local_name(graphic.tag):
            case "tbl":
                yield from filter(None, map(self._read_row, graphic.iterchildren("{*}tr")))
            case "relIds" if name := self._package.resolve_reference(self._part_name, graphic, "dm"):
                yield from self._iter_diagram_text(self._package.parse_part(name))
            case "chart" if name := self._package.resolve_reference(self._part_name, graphic):
                yield from self._iter_chart_text(self._package.parse_part(name))
            case _:
                self._omitted[omissions.EMBEDDED_OBJECT] += 1

    def _read_row(self, row: Element) -> str:
        cells = []
        for cell in row.iterchildren("{*}tc"):
            body = cell.find("{*}txBody")
            text = "" if body is None else " ".join(self.iter_paragraphs(body))
            is_covered = is_true(cell.get("hMerge")) or is_true(cell.get("vMerge"))
            self._omitted[omissions.HIDDEN_TEXT] += is_covered and bool(text)
            cells.append("" if is_covered else text)
        return format_table_row(cells)

    def _iter_diagram_text(self, model: Element) -> Iterator[str]:
        """Yield the nodes in outline order, which the connections define and the list of points does not."""
        points = {point.get("modelId"): point for point in model.iterfind("{*}ptLst/{*}pt")}
        children = defaultdict[str | None, list[str | None]](list)
        for link in sorted(model.iterfind("{*}cxnLst/{*}cxn"), key=lambda link: int(link.get("srcOrd", "0"))):
            if link.get("type", "parOf") == "parOf":
                children[link.get("srcId")] += [link.get("destId"), link.get("sibTransId")]
        pending_ids = sorted(points, key=lambda key: points[key].get("type") != "doc")[::-1]
        while pending_ids:
            if (point := points.pop(point_id := pending_ids.pop(), None)) is not None:
                pending_ids += reversed(children[point_id])
                for body in point.iterchildren("{*}t"):
                    yield from self.iter_paragraphs(body)

    def _iter_chart_text(self, chart: Element) -> Iterator[str]:
        """Yield the titles, then the names of the series and categories."""
        self._omitted[omissions.CHART_DATA] += 1
        for body in chart.iter("{*}rich"):
            yield from self.iter_paragraphs(body)
        labels = dict.fromkeys(
            collapse_whitespace(value.text or "")
            for cache in chart.iter("{*}strCache", "{*}multiLvlStrCache", "{*}strLit")
            for value in cache.iter("{*}v")
        )
        if text := format_table_row(filter(None, labels)):
            self._package.budget.add_paragraph(text)
            yield text


def _is_invisible(run_properties: list[Element], matches_background: BackgroundTest | None) -> bool:
    fill = find_inherited(run_properties, *FILL_TAGS)
    outline = find_inherited(run_properties, "{*}ln")
    if fill is None or (outline is not None and outline.find("{*}solidFill") is not None):
        return False
    if not fill.tag.endswith("solidFill"):
        return bool(fill.tag.endswith("noFill"))
    alpha = fill.find("*/{*}alpha")
    if alpha is not None and alpha.get("val") in ("0", "0%"):
        return True
    is_highlighted = find_inherited(run_properties, "{*}highlight") is not None
    return matches_background is not None and not is_highlighted and matches_background(fill)
