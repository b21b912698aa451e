"""Reading an exam bank as a table with one row for each item."""

from collections import Counter
from dataclasses import replace
from string import ascii_uppercase

import numpy as np

from lsa_pipeline.sources.exams import aiken, gift, moodle, qti
from lsa_pipeline.sources.exams.detection import SAMPLE_BYTES, detect_text_format, detect_xml_format
from lsa_pipeline.sources.exams.items import ExamBank, ExamItem
from lsa_pipeline.sources.formats import get_format, split_suffix
from lsa_pipeline.sources.input_files import FileStatus, decode_text
from lsa_pipeline.sources.limits import MAX_HEADER_ROWS, UnreadableFileError
from lsa_pipeline.sources.parse_cache import parse_file_cached
from lsa_pipeline.sources.records import Reject
from lsa_pipeline.sources.shards import RecordSpan, RowBatch, TableLayout, split_items
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.tabular.column_mapping import map_columns
from lsa_pipeline.utils.arrow import to_string_array

_PARSERS = {
    "moodle": moodle.parse_bank,
    "gift": gift.parse_bank,
    "aiken": aiken.parse_bank,
    "qti": qti.parse_bank,
}
# The columns of every bank. One column for each option follows them, from `A` on.
_COLUMN_NAMES = ("text", "question", "answer", "name", "category")


def _read_bank(file: FileStatus, source: Source) -> ExamBank:
    format_name = get_format(file.path, source)

    def parse(data: bytes) -> ExamBank:
        if format_name in _PARSERS:
            name: str | None = format_name
        elif split_suffix(file.path)[1] == ".zip":
            name = "qti"
        elif split_suffix(file.path)[1] == ".xml":
            name = detect_xml_format(data[:SAMPLE_BYTES])
        else:
            name = detect_text_format(decode_text(data, source.encoding).encode()[:SAMPLE_BYTES])
        bank = _PARSERS[name](data, source.encoding) if name else ExamBank()
        if not bank.items:
            raise UnreadableFileError("has no exam items")
        return bank

    return parse_file_cached(file, ("exam bank", format_name, source.encoding), parse)


def _get_header(bank: ExamBank) -> list[str]:
    return [*_COLUMN_NAMES, *ascii_uppercase[: max(1, *(len(item.options) for item in bank.items))]]


def _format_row(item: ExamItem) -> list[str]:
    """Return the item's cells. The whole answer of an item that is not a choice is its only option."""
    answers = list({answer.casefold(): answer for answer in reversed(item.answers) if answer}.values())[::-1]
    options = list(item.options)
    if not (set(answers) <= set(options) and len(options) <= len(ascii_uppercase)):
        options = ["\n".join(answers)]
    correct = {*answers, "\n".join(answers)} - {""}
    key = ",".join(
        letter for letter, option in zip(ascii_uppercase, options, strict=False) if option in correct
    )
    text = "\n".join(filter(None, [item.question, *answers]))
    return [text, item.question, key, item.name, item.category, *options]


def split_file(file: FileStatus, source: Source, shard_bytes: int) -> list[RecordSpan]:
    bank = _read_bank(file, source)
    layout = replace(map_columns(source, _get_header(bank)), answer_forms=("letter",))
    sizes = np.array([len(item.question) + sum(map(len, item.answers)) for item in bank.items])
    return split_items(file, sizes, layout, shard_bytes)


def read_span(file: FileStatus, source: Source, span: RecordSpan, layout: TableLayout) -> RowBatch:
    bank = _read_bank(file, source)
    items = bank.items[span.start : span.stop]
    rows = {
        number: _format_row(item)
        for number, item in enumerate(items, span.start + 1)
        if not item.error and not item.drop_reason
    }
    columns = {
        name: to_string_array([row[index] if index < len(row) else "" for row in rows.values()])
        for name, index in layout.columns.items()
    }
    numbers = np.fromiter(rows, np.int64)
    return RowBatch(
        columns,
        numbers,
        numbers,
        [Reject(file.path, item.location, item.error) for item in items if item.error],
        omitted={} if span.start else dict(+bank.omitted),
        dropped=dict(Counter(item.drop_reason for item in items if item.drop_reason)),
    )


def read_first_rows(file: FileStatus) -> list[list[str]]:
    bank = _read_bank(file, Source(kind="item", path=(file.path,)))
    header = _get_header(bank)
    rows = map(_format_row, bank.items[:MAX_HEADER_ROWS])
    return [header, *(row + [""] * (len(header) - len(row)) for row in rows)]
