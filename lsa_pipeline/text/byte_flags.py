"""Classification of many short strings by their bytes, without a Python call for each string."""

import numpy as np


def combine_byte_flags(strings: list[str], flags_by_byte: np.ndarray) -> np.ndarray:
    """Return, for each of `strings`, the bitwise OR of the `flags_by_byte` of its UTF-8 bytes.

    No string may contain a line feed.
    """
    data = np.frombuffer("\n".join(["", *strings]).encode(errors="surrogatepass"), np.uint8)
    flags, starts = flags_by_byte.take(data), np.flatnonzero(data == ord("\n"))
    flags[starts] = 0
    return np.bitwise_or.reduceat(flags, starts)
