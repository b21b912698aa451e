"""Positioned text on a page. Coordinates are in points, from the top left corner."""

from typing import NamedTuple

REGULAR_WEIGHT = 400
BOLD_WEIGHT_DIFFERENCE = 150  # the minimum by which a bold font's weight exceeds that of the regular font


class Cell(NamedTuple):
    text: str
    left: float
    right: float


class Line(NamedTuple):
    text: str
    left: float
    right: float
    y: float  # of the baseline
    font_size: float
    font_weight: int  # bold only if both ends of the line are
    cells: tuple[Cell, ...] = ()  # if wide gaps divide the line


class Page(NamedTuple):
    lines: list[Line]
    height: float
    width: float = 0
