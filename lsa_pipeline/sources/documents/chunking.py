"""Content-defined chunking of a document's blocks into passages.

A passage boundary depends only on the nearby text, never on an offset from the start of the document. An edit
therefore moves no distant boundary, and the passages there keep their ids.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

HEADING_SEPARATOR = " > "
BULLET = "• "
CELL_SEPARATOR = " | "

# An oversized paragraph is split at line ends, failing that at sentence ends, and failing that at whitespace.
_SEPARATORS = [
    re.compile(pattern)
    for pattern in (r"\n", r"[.!?…。！？](?:(?<=[。！？])|[\"”’)\]]*\s+(?![a-z]))", r"\s+")
]
# The cost of a boundary is a 64-bit hash of the text after it, plus these penalties.
_INSIDE_LIST_PENALTY, _AFTER_LEAD_IN_PENALTY = 1 << 64, 2 << 64


class TextBlock(NamedTuple):
    """A heading, paragraph, list item or table row.

    Attributes:
        text: Its text.
        level: The level of a heading, from 1; 0 for any other block.
        page: The number of the page on which it starts, if the document has pages.
    """

    text: str
    level: int = 0
    page: int | None = None


class Passage(NamedTuple):
    text: str
    headings: tuple[str, ...]
    page: int | None  # on which the text after its headings starts


def split_into_passages(blocks: Iterable[TextBlock], max_chars: int) -> list[Passage]:
    """Return passages of at most `max_chars` that contain all text once and in order, headings included."""
    passages: list[Passage] = []
    for headings, section in _iter_sections(blocks, max_chars):
        passage = _join_blocks(section, headings)
        if len(passage.text) > max_chars:
            short_blocks = _split_long_blocks(section, max_chars)
            boundaries = _select_block_boundaries(short_blocks, max_chars)
            passages += [
                _join_blocks(short_blocks[start:stop], headings) for start, stop in pairwise(boundaries)
            ]
        elif passages and _should_merge_list(passages[-1], passage, section, max_chars):
            passages[-1] = passages[-1]._replace(text=f"{passages[-1].text}\n{passage.text}")
        else:
            passages.append(passage)
    return passages


def _join_blocks(blocks: list[TextBlock], headings: tuple[str, ...]) -> Passage:
    page = next((block for block in blocks if not block.level), blocks[0]).page
    return Passage("\n".join([block.text for block in blocks]), headings, page)


def _split_long_blocks(section: list[TextBlock], max_chars: int) -> list[TextBlock]:
    """Split blocks to fit a passage. The first paragraph is split shorter, so that its headings fit too."""
    blocks, available_chars = [], max_chars
    for block in section:
        blocks += [
            TextBlock(text, block.level, block.page) for text in _split_text(block.text, available_chars)
        ]
        available_chars = (
            max(max_chars // 2, available_chars - len(block.text) - 1) if block.level else max_chars
        )
    return blocks


def _should_merge_list(previous: Passage, passage: Passage, section: list[TextBlock], max_chars: int) -> bool:
    """Whether `passage` is a short list under a subheading such as "Advantages", which needs its context."""
    is_short = len(passage.text) < max_chars / 4 and len(previous.text) + len(passage.text) < max_chars
    is_subsection = previous.page == passage.page and previous.headings == passage.headings[:-1] != ()
    return (
        is_short and is_subsection and all(block.level or block.text.startswith(BULLET) for block in section)
    )


def _iter_sections(
    blocks: Iterable[TextBlock], max_chars: int
) -> Iterator[tuple[tuple[str, ...], list[TextBlock]]]:
    """Yield the heading path and the blocks of each section. Sections are also split at page breaks."""
    heading_path: list[TextBlock] = []
    section: list[TextBlock] = []
    for block in blocks:
        if block.level:
            # A heading without text starts the next passage instead of forming its own.
            if section and not section[-1].level:
                yield from _split_at_page_breaks(heading_path, section, max_chars)
                section = []
            heading_path = [*(heading for heading in heading_path if heading.level < block.level), block]
        section.append(block)
    if section:
        yield from _split_at_page_breaks(heading_path, section, max_chars)


def _split_at_page_breaks(
    heading_path: list[TextBlock], section: list[TextBlock], max_chars: int
) -> Iterator[tuple[tuple[str, ...], list[TextBlock]]]:
    headings, start = tuple([heading.text for heading in heading_path]), 0
    if section[0].page != section[-1].page:
        breaks = [index for index in range(1, len(section)) if section[index].page != section[index - 1].page]
        first_page_chars = sum(len(block.text) for block in section[: breaks[0]])
        last_page_chars = sum(len(block.text) for block in section[breaks[-1] :])
        for index in breaks:
            # A few lines on a section's first or last page stay with the adjacent page.
            is_orphan = index == breaks[0] and first_page_chars < max_chars / 8
            is_widow = index == breaks[-1] and last_page_chars < max_chars / 8
            if not (is_orphan or is_widow or section[index - 1].level):
                yield headings, section[start:index]
                start = index
    yield headings, section[start:]


def _split_text(text: str, max_chars: int, separator_index: int = 0) -> list[str]:
    """Split `text` recursively, at ever finer separators, until no chunk exceeds `max_chars`."""
    if len(text) <= max_chars:
        return [text]
    if separator_index == len(_SEPARATORS):
        return [text[start : start + max_chars] for start in range(0, len(text), max_chars)]
    offsets = sorted({0, len(text), *map(re.Match.end, _SEPARATORS[separator_index].finditer(text))})
    costs = [_hash_prefix(text[start:stop]) for start, stop in pairwise(offsets)]
    boundaries = _select_boundaries(offsets, costs, max_chars)
    chunks = (text[offsets[start] : offsets[stop]].strip() for start, stop in pairwise(boundaries))
    return [part for chunk in chunks if chunk for part in _split_text(chunk, max_chars, separator_index + 1)]


def _hash_prefix(text: str) -> int:
    return xxh3_64_intdigest(text[:40].encode())


def _select_block_boundaries(blocks: list[TextBlock], max_chars: int) -> list[int]:
    costs = [_hash_prefix(block.text) for block in blocks]
    for index, (previous, block) in enumerate(pairwise(blocks), 1):
        is_label = (
            len(previous.text) < 30 and previous.text[-1] not in ".!?" and CELL_SEPARATOR not in previous.text
        )
        is_after_lead_in = previous.level > 0 or is_label or previous.text.endswith((":", "—"))
        # A table row and a caption count as list items.
        is_inside_list = block.text.startswith((BULLET, "Figure ")) or CELL_SEPARATOR in block.text
        costs[index] += is_after_lead_in * _AFTER_LEAD_IN_PENALTY + is_inside_list * _INSIDE_LIST_PENALTY
    return _select_boundaries([0, *accumulate(len(block.text) + 1 for block in blocks)], costs, max_chars)


def _find_anchors(offsets: list[int], costs: list[int], radius: int) -> Iterator[int]:
    """Yield each index whose cost has no penalty and is the unique minimum within `radius` characters.

    Any two iterations advance by at least `radius`, so the time is linear.
    """
    index = bisect_left(offsets, radius)
    while index < len(costs) and offsets[-1] - offsets[index] >= radius:
        start, stop = (
            bisect_right(offsets, offsets[index] - radius),
            bisect_left(offsets, offsets[index] + radius),
        )
        following_costs = costs[index + 1 : stop]
        if following_costs and (min_cost := min(following_costs)) <= costs[index]:
            # The last occurrence of `min_cost` rules out every index before it.
            index = stop - 1 - following_costs[::-1].index(min_cost)
            continue
        if costs[index] < min([*costs[start:index], _INSIDE_LIST_PENALTY]):
            yield index
        index = stop  # the cost at `index` rules out the indices in between


def _select_boundaries(offsets: list[int], costs: list[int], max_chars: int) -> list[int]:
    """Return indices into `offsets`, first and last included, that are adjacent or within `max_chars`.

    `costs[index]` is the cost of a boundary at `offsets[index]`. The local minima are selected first. A range
    that is still too long is then split at the cheapest boundary in its middle third.
    """
    boundaries = [0]
    pending_stops = [*_find_anchors(offsets, costs, max_chars // 2), len(offsets) - 1][::-1]
    while pending_stops:
        start, stop = boundaries[-1], pending_stops[-1]
        if offsets[stop] - offsets[start] <= max_chars or stop - start == 1:
            boundaries.append(pending_stops.pop())
            continue
        # A lookahead of two passages keeps the time linear for text without anchors.
        end_offset = min(offsets[stop], offsets[start] + 2 * max_chars)
        margin = (end_offset - offsets[start]) // 3
        low = min(max(start + 1, bisect_left(offsets, offsets[start] + margin)), stop - 1)
        high = min(bisect_right(offsets, end_offset - margin), stop)
        if low < high:
            pending_stops.append(min(range(low, high), key=costs.__getitem__))
        else:
            # The middle third has no boundary: prefer one that follows no lead-in, then the most central one.
            candidates = [
                (
                    costs[index] >= _AFTER_LEAD_IN_PENALTY,
                    abs(2 * offsets[index] - offsets[start] - end_offset),
                    index,
                )
                for index in range(max(start + 1, low - 1), low + 1)
            ]
            pending_stops.append(min(candidates)[-1])
    return boundaries
