"""How a sheet presents its values: merged ranges, hidden rows and columns, and the formats of cells.

calamine returns only values, so each format's module collects the rest while it checks the limits.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lsa_pipeline.sources.tabular.excel.number_formats import BUILT_IN_FORMATS, is_rendered

# Unicode noncharacters, which take the position of text that is not published until it has been counted.
STRUCK_MARKER, HIDDEN_MARKER = "\ufdd0", "\ufdd1"
MARKER_PATTERN = f"[{STRUCK_MARKER}{HIDDEN_MARKER}]"
# The error value of a pending calculation. It is written into each formula cell that has no stored result.
MISSING_RESULT = "#GETTING_DATA"
# The omission reasons of content that belongs to no cell, and therefore to no record. Manifests store them.
COMMENT, TEXT_BOX, CHART, IMAGE = "comment", "text box", "chart", "image"


class CellFormat(NamedTuple):
    number_format: str = ""
    is_struck: bool = False
    text: str = ""  # the displayed text, which only ODS stores


@dataclass
class SheetPresentation:
    """All indices are zero-based, and all ranges include both ends. The arrays are flattened tuples."""

    merged_ranges: array[int] = field(default_factory=lambda: array("q"))  # top, bottom, left, right
    hidden_rows: array[int] = field(default_factory=lambda: array("q"))  # first, last
    hidden_columns: array[int] = field(default_factory=lambda: array("q"))  # first, last
    # The row and column of each cell whose format changes its text.
    formatted_cells: dict[CellFormat, array[int]] = field(
        default_factory=lambda: defaultdict(lambda: array("q"))
    )
    omitted: Counter[str] = field(default_factory=Counter)  # by one of the reasons above


def resolve_styles(
    styles: Sequence[tuple[int, int]], number_formats: Mapping[int, str], struck_fonts: Sequence[bool]
) -> dict[int, CellFormat]:
    """Return, by index, the `styles` that change a cell's text. Each is a font index and a format id."""
    formats = {}
    for index, (font_index, format_id) in enumerate(styles):
        code = number_formats.get(format_id) or BUILT_IN_FORMATS.get(format_id, "")
        if font_index < len(struck_fonts) and struck_fonts[font_index]:
            formats[index] = CellFormat(is_struck=True)
        elif is_rendered(code):
            formats[index] = CellFormat(code)
    return formats
