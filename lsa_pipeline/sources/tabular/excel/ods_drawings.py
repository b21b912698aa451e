"""Removing the drawings and comments of ODS, whose text calamine would append to that of their cells."""

import re
from collections import Counter, defaultdict

from lsa_pipeline.sources.tabular.excel.ods_markup import TABLE
from lsa_pipeline.sources.tabular.excel.presentation import CHART, COMMENT, IMAGE, TEXT_BOX
from lsa_pipeline.sources.tabular.excel.xlsx_markup import ATTRIBUTES

_TAG = re.compile(rb"<(/?)(?:draw:[\w-]++|office:annotation)" + ATTRIBUTES)
# A drawing is counted by the first of these that it contains.
_CONTENTS = {
    COMMENT: re.compile(rb"<office:annotation"),
    CHART: re.compile(rb"<draw:object\s"),
    TEXT_BOX: re.compile(rb"<text:[^<>/]*+>[^<]"),
    IMAGE: re.compile(rb"<draw:image\s"),
}


def remove_drawings(xml: bytes) -> tuple[bytes, dict[int, Counter[str]]]:
    """Return `xml` without its drawings and comments, and their number by sheet index and reason."""
    omitted = defaultdict[int, Counter[str]](Counter)
    fragments, copied_bytes, start, depth, sheet_index = [], 0, 0, 0, -1
    for tag in _TAG.finditer(xml):
        if not depth:
            start = tag.start()
        depth += -1 if tag[1] else not tag[2].endswith(b"/")
        if not depth:
            sheet_index += len(TABLE.findall(xml, copied_bytes, start))
            fragments.append(xml[copied_bytes:start])
            copied_bytes = tag.end()
            reasons = (name for name, pattern in _CONTENTS.items() if pattern.search(xml, start, tag.end()))
            if reason := next(reasons, None):
                omitted[sheet_index][reason] += 1
    return b"".join([*fragments, xml[copied_bytes:]]), omitted
