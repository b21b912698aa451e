"""Deciding whether text is visible against its background."""

from functools import lru_cache

type Color = tuple[int, int, int]  # red, green and blue, from 0 to 255

WHITE: Color = (255, 255, 255)
MAX_INVISIBLE_DIFFERENCE = 12  # in one channel
MAX_INVISIBLE_FONT_SIZE = 1.5  # in points


def parse_hex_color(value: str) -> Color | None:
    """Parse RRGGBB. Return None for any other `value`, such as "auto"."""
    try:
        red, green, blue = bytes.fromhex(value)
    except ValueError:
        return None
    return red, green, blue


@lru_cache(256)
def is_same_color(first: Color, second: Color) -> bool:
    return all(abs(a - b) <= MAX_INVISIBLE_DIFFERENCE for a, b in zip(first, second, strict=True))
