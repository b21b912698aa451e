"""The positions of a slide's shapes, and the order in which they are read."""

from collections.abc import Sequence
from typing import NamedTuple

from lxml.etree import _Element as Element

_ROW_TOLERANCE = 100_000  # in English Metric Units: about 8 points
_MAX_SORTED_SHAPES = 200  # sorting takes quadratic time, and more shapes are a drawing


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def overlaps(self, other: Box) -> bool:
        return (
            self.left <= other.right
            and other.left <= self.right
            and self.top <= other.bottom
            and other.top <= self.bottom
        )

    def precedes(self, other: Box) -> bool:
        """Whether this box is above `other` in one column, or to the left of it in one row."""
        if abs(self.top - other.top) <= _ROW_TOLERANCE:
            return self.left < other.left and self.right <= other.left + _ROW_TOLERANCE
        is_above = self.top < other.top and self.bottom <= (other.top + other.bottom) / 2
        return is_above and self.left < other.right and other.left < self.right


def find_box(shapes: Sequence[Element]) -> Box | None:
    """Return the position of the first of `shapes` that has one. The others are placeholders it inherits."""
    for shape in shapes:
        for transform in (*shape.iterfind("{*}xfrm"), *shape.iterfind("*/{*}xfrm")):
            offset, size = transform.find("{*}off"), transform.find("{*}ext")
            if offset is not None and size is not None:
                left, top = int(float(offset.get("x", "0"))), int(float(offset.get("y", "0")))
                width, height = int(float(size.get("cx", "0"))), int(float(size.get("cy", "0")))
                return Box(left, top, left + width, top + height)
    return None


def compute_reading_order(boxes: Sequence[Box | None]) -> list[int]:
    """Return indices into `boxes`: in the file's order, except where the positions contradict it."""
    if len(boxes) > _MAX_SORTED_SHAPES:
        return list(range(len(boxes)))
    predecessors = [
        [index for index, other in enumerate(boxes) if box and other and other.precedes(box)] for box in boxes
    ]
    order, visited = [], set[int]()

    def add_shape(index: int) -> None:
        if index not in visited:
            visited.add(index)
            for predecessor in predecessors[index]:
                add_shape(predecessor)
            order.append(index)

    for index in range(len(boxes)):
        add_shape(index)
    return order
