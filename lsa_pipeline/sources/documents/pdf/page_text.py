"""The characters of a PDF page, corrected where PDFium's text differs from what a viewer shows."""

import ctypes
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, pairwise

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.notation import decode_symbols, mark_superscript, resolve_markers
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.pdf import getters
from lsa_pipeline.sources.documents.pdf.page_objects import Box, Graphic, TextObject

_SPACE_AFTER_LIGATURE = re.compile(r"(?:f[filt]|Th|[ﬀ-ﬆ]) (?=[^\W\d_])")
_SPACING_ACCENTS = "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛"
_COMBINING_ACCENTS = (
    "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328"
)
_COMBINING_MARKS = dict(zip(_SPACING_ACCENTS, _COMBINING_ACCENTS, strict=True))
_ACCENT = re.compile(f"[{re.escape(_SPACING_ACCENTS)}\u0300-\u0328]")
_SYMBOL = re.compile("[\uf020-\uf0ff]")
_SYMBOL_FONT = re.compile(rb"(?i)(?:^|\+)(symbol|wingdings)(?:mt|-regular)?$")
_MAX_POSITION_SEARCHES = 2000  # of one kind on a page: each scans all of its characters
_MIN_SPACE_WIDTH = 0.1  # relative to the height of the font
_MAX_RULE_HEIGHT = 3  # in points, including the width of the stroke
_MAX_STRIKE_TESTS = 2_000_000  # of a rule and a text object; a page with more is a drawing


class PageText:
    """PDFium's text of a page, and the positions of its characters.

    A correction never changes the length of `text`, so that offsets remain valid: `get_corrected_text`
    applies it.
    """

    def __init__(self, page: pdfium.PdfPage, omitted: OmissionCounts) -> None:
        self._text_page = page.get_textpage()  # owns `handle`
        self.handle, self._omitted = self._text_page.raw, omitted
        self.text: str = self._text_page.get_text_range(errors="replace")
        self._are_offsets_char_indices = len(self.text) == self._text_page.count_chars()
        self._replacements: dict[int, str] = {}  # by offset
        self._replaced_offsets: list[int] | None = None  # sorted, or None after a change
        self._joined_offsets = set[int]()
        # Output parameters of the C functions.
        self._char_box, self._font_name = pdfium_c.FS_RECTF(), ctypes.create_string_buffer(128)
        self._font_name_size = ctypes.c_ulong(len(self._font_name))
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._x_pointer, self._y_pointer = ctypes.byref(self._x), ctypes.byref(self._y)

    @cached_property
    def _astral_offsets(self) -> list[int]:
        """The offsets of the characters that PDFium counts as two UTF-16 code units."""
        return [match.start() for match in re.finditer("[\U00010000-\U0010ffff]", self.text)]

    def get_char_index(self, offset: int) -> int:
        if self._are_offsets_char_indices:
            return offset
        text_index = offset + bisect_left(self._astral_offsets, offset)
        return int(pdfium_c.FPDFText_GetCharIndexFromTextIndex(self.handle, text_index))

    def get_origin(self, offset: int) -> tuple[float, float]:
        getters.get_char_origin(self.handle, self.get_char_index(offset), self._x_pointer, self._y_pointer)
        return self._x.value, self._y.value

    def get_box(self, offset: int) -> Box:
        """Return the box of a character's advance width and its font's height."""
        pdfium_c.FPDFText_GetLooseCharBox(self.handle, self.get_char_index(offset), box := self._char_box)
        return Box(box.left, box.bottom, box.right, box.top)

    def get_font_name(self, offset: int) -> bytes:
        buffer = self._font_name
        length = getters.get_char_font(
            self.handle, self.get_char_index(offset), buffer, self._font_name_size, None
        )
        return buffer.value if 1 < length <= len(buffer) else b""

    def get_corrected_text(self, start: int, stop: int) -> str:
        if self._replaced_offsets is None:
            self._replaced_offsets = sorted(self._replacements)
        if bisect_left(self._replaced_offsets, start) == bisect_left(self._replaced_offsets, stop):
            return self.text[start:stop]
        return resolve_markers("".join(map(self._get_character, range(start, stop))))

    def _get_character(self, offset: int) -> str:
        return self._replacements.get(offset, self.text[offset])

    def _replace_character(self, offset: int, text: str) -> None:
        self._replacements[offset], self._replaced_offsets = text, None

    def insert_text(self, offset: int, before: str = "", after: str = "") -> None:
        self._replace_character(offset, before + self._get_character(offset) + after)

    def remove_boxes(self, boxes: list[Box], reason: str) -> None:
        for box in boxes:
            self._remove_characters(self._find_offsets(box), reason)

    def apply_corrections(self, texts: list[TextObject], graphics: list[Graphic]) -> None:
        """Correct symbols, ligatures, accents and raised text, and remove the text that is struck out."""
        for offsets in self._iter_struck_offsets(texts, graphics):
            self._remove_characters(offsets, omissions.STRUCK_OUT_TEXT)
        for match in _SYMBOL.finditer(self.text):
            offset = match.start()
            # A private character at the start of a line is a bullet.
            if (
                offset
                and self.text[offset - 1] != "\n"
                and (font := _SYMBOL_FONT.search(self.get_font_name(offset)))
            ):
                text = decode_symbols(self._get_character(offset), font[1].decode(), self._omitted)
                self._replace_character(offset, text)
        for match in _SPACE_AFTER_LIGATURE.finditer(self.text):
            # The box of an "f" includes its overhang, which fills most of a real space.
            self._join_if_adjacent(match.end() - 2, match.end(), max_gap=0.02)
        for match in islice(_ACCENT.finditer(self.text), _MAX_POSITION_SEARCHES):
            self._compose_accent(match.start())
        scripts = (script_pair for script_pair in pairwise(texts) if _is_script(*script_pair))
        for base, script in islice(scripts, _MAX_POSITION_SEARCHES):
            self._mark_script(base, script)
        if self._joined_offsets:  # neither the end of a line nor a gap is left there
            characters = list(self.text)
            for offset in self._joined_offsets:
                characters[offset] = "\0"
            self.text = "".join(characters)

    def _find_neighbor(self, offset: int, step: int) -> int | None:
        """Return the offset of the nearest character in the direction of `step` that is not whitespace."""
        candidates = range(offset + step, offset + 5 * step, step)
        return next(
            (index for index in candidates if 0 <= index < len(self.text) and not self.text[index].isspace()),
            None,
        )

    def _join_if_adjacent(
        self, left: int | None, right: int | None, max_gap: float = _MIN_SPACE_WIDTH
    ) -> None:
        """Join two characters that are within `max_gap` times their height, by a space if one fits."""
        if left is None or right is None:
            return
        first, second = self.get_box(left), self.get_box(right)
        height, gap = (
            max(first.top - first.bottom, second.top - second.bottom),
            self.get_origin(right)[0] - first.right,
        )
        if second.bottom < first.top and first.bottom < second.top and -height / 2 < gap < max_gap * height:
            offsets = [offset for offset in range(left + 1, right) if self.text[offset].isspace()]
            for offset in offsets:
                self._replace_character(
                    offset, " " * (offset == offsets[0] and gap >= _MIN_SPACE_WIDTH * height)
                )
            self._joined_offsets.update(offsets)

    def _compose_accent(self, offset: int) -> None:
        """Combine an accent with the letter that it is drawn over, which may be anywhere in the text."""
        accent = self.text[offset]
        left, _, right, _ = self._text_page.get_charbox(self.get_char_index(offset))
        center, baseline = (left + right) / 2, self.get_origin(offset)[1]
        previous, following = self._find_neighbor(offset, -1), self._find_neighbor(offset, 1)
        box = self.get_box(offset)
        distant = self._find_offset_at(center, baseline + (box.top - box.bottom) / 5, 1)
        for letter_offset in (previous, following, distant):
            if letter_offset is None or not self.text[letter_offset].isalpha() or letter_offset == offset:
                continue
            letter_box = self.get_box(letter_offset)
            if not (
                letter_box.left < center < letter_box.right and letter_box.bottom <= baseline < letter_box.top
            ):
                continue
            letter = self._get_character(letter_offset).replace("ı", "i")
            composed = unicodedata.normalize("NFC", letter + _COMBINING_MARKS.get(accent, accent))
            if len(composed) == 1 and letter:
                self._replace_character(letter_offset, composed)
                self._replace_character(offset, "")
                self._join_if_adjacent(previous, following)
                return

    def _find_offset_at(self, x: float, y: float, tolerance: float) -> int | None:
        index = int(pdfium_c.FPDFText_GetCharIndexAtPos(self.handle, x, y, tolerance, tolerance))
        if index >= 0 and not self._are_offsets_char_indices:
            index = pdfium_c.FPDFText_GetTextIndexFromCharIndex(self.handle, index)
            index -= sum(offset + rank < index for rank, offset in enumerate(self._astral_offsets))
        return index if 0 <= index < len(self.text) else None

    def _mark_script(self, base: TextObject, script: TextObject) -> None:
        """Keep `script` in the line of the text before it if it is raised or lowered. Mark raised text."""
        size, rise = base.font_size, script.baseline - base.baseline
        offsets = self._find_object_offsets(script)
        if not offsets:
            return
        following = self._find_neighbor(offsets[-1], 1)
        self._join_if_adjacent(self._find_neighbor(offsets[0], -1), offsets[0], max_gap=1)
        self._join_if_adjacent(offsets[-1], following, max_gap=1)
        if rise > 0.2 * size:
            # Each character is marked, and adjacent marks merge. This includes the objects that follow.
            stop = offsets[-1] + 1
            while (
                stop < len(self.text)
                and not self.text[stop].isspace()
                and abs(self.get_origin(stop)[1] - script.baseline) < 0.01
            ):
                stop += 1
            for offset in range(offsets[0], stop):
                self._replace_character(
                    offset, (text := self._get_character(offset)) and mark_superscript(text)
                )

    @cached_property
    def _centers(self) -> list[tuple[float, float, int]]:
        """The y and x of each character's center, and its offset, sorted. Few pages need them."""
        boxes = ((self.get_box(match.start()), match.start()) for match in re.finditer(r"\S", self.text))
        return sorted(
            ((box.bottom + box.top) / 2, (box.left + box.right) / 2, offset) for box, offset in boxes
        )

    def _find_offsets(self, box: Box) -> list[int]:
        """Return the characters whose centers are in `box`."""
        start, stop = (bisect_left(self._centers, (y,)) for y in (box.bottom, box.top))
        return sorted(offset for _, x, offset in self._centers[start:stop] if box.left <= x <= box.right)

    def _find_object_offsets(self, text: TextObject) -> list[int]:
        """Return the characters of a short text object, without measuring those of the whole page."""
        left, bottom, right, top = text.box
        first = self._find_offset_at(left + 0.5, (bottom + top) / 2, top - bottom)
        offsets = []
        for offset in () if first is None else range(max(0, first - 3), min(len(self.text), first + 40)):
            if not self.text[offset].isspace():
                x, y = self.get_origin(offset)
                if left - text.font_size / 4 <= x < right and abs(y - text.baseline) < 0.01:
                    offsets.append(offset)
                elif offsets:
                    break
        return offsets

    def _iter_struck_offsets(self, texts: list[TextObject], graphics: list[Graphic]) -> Iterator[list[int]]:
        """Yield the characters under each rule that runs through lowercase letters and ends with its text."""
        rules = [
            box
            for _, _, box, object_type in graphics
            if object_type == pdfium_c.FPDF_PAGEOBJ_PATH
            and box.top - box.bottom < min(_MAX_RULE_HEIGHT, (box.right - box.left) / 2)
        ]
        if not rules or len(rules) * len(texts) > _MAX_STRIKE_TESTS:
            return
        rows = sorted((text for text in texts if not text.angle), key=lambda text: text.baseline)
        baselines = [text.baseline for text in rows]
        for left, bottom, right, top in rules:
            y = (bottom + top) / 2
            sizes = [
                text.font_size
                for text in rows[bisect_left(baselines, y - 20) : bisect_left(baselines, y)]
                if 0.15 < (y - text.baseline) / (text.font_size or 1) < 0.5
                and text.box.left < right - 1
                and left + 1 < text.box.right
            ]
            if sizes and (
                offsets := self._find_offsets(Box(left, y - sizes[0] / 2, right, y + sizes[0] / 2))
            ):
                boxes = list(map(self.get_box, offsets))
                overhang = max(min(box.left for box in boxes) - left, right - max(box.right for box in boxes))
                has_word = any(self.text[offset].isalnum() for offset in offsets)
                if (
                    has_word
                    and overhang < 0.8 * sizes[0]
                    and sum(box.right - box.left for box in boxes) > (right - left) / 2
                ):
                    yield offsets

    def _remove_characters(self, offsets: list[int], reason: str) -> None:
        self._omitted[reason] += any(map(self._get_character, offsets))
        for offset in offsets:
            self._replace_character(offset, "")


def _is_script(base: TextObject, script: TextObject) -> bool:
    """Whether `script` is a superscript or a subscript of the text before it."""
    size, rise = base.font_size, script.baseline - base.baseline
    if not (-0.4 * size < rise < 0.7 * size and abs(rise) >= 0.08 * size) or script.angle:
        return False
    is_beside = -0.12 * size < script.box.left - base.box.right < 0.5 * size
    is_short = script.box.right - script.box.left < 2 * size
    return is_beside and (
        script.font_size < 0.9 * size or (script.font_size <= size and is_short and rise > size / 4)
    )
