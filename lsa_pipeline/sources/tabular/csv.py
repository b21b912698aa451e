"""The reader of tables that are delimited by commas, semicolons, tabs or vertical bars.

The standard library detects the dialect from the first rows, `csv_quoting` finds the record boundaries for
sharding, and Arrow parses each span.
"""

import codecs
import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.formats import split_suffix
from lsa_pipeline.sources.input_files import FileStatus, decode_text
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.records import Reject
from lsa_pipeline.sources.shards import RecordSpan, RowBatch, TableLayout
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.tabular.column_mapping import (
    find_header,
    infer_value_formats,
    is_sample_required,
    map_columns,
)
from lsa_pipeline.sources.tabular.csv_quoting import SPACE, scan_quotes
from lsa_pipeline.sources.tabular.record_splitting import (
    RecordBoundaries,
    compute_row_numbers,
    find_line_ends,
    find_records,
    read_head,
    read_span_bytes,
    split_records,
)
from lsa_pipeline.utils.arrow import combine_chunks, numpy_to_arrow

_DIALECT_SAMPLE_BYTES = 1 << 17
_LINE_END = re.compile(rb"\r?\n|\r")
_MALFORMED_QUOTE = (
    'a quote is left open, or closes before the end of its cell. Write a quote within a cell as ""'
)


class _LiteralQuotesError(Exception):
    """A tab-separated file has literal quotes, so it must be scanned again without quoting."""


class _DialectCandidate(NamedTuple):
    """A file's first rows, parsed with one delimiter."""

    delimiter: str
    rows: list[list[str]]
    header: list[str]
    first_data_index: int
    score: tuple[int, bool, float, int]


def _get_first_lines(head: bytes) -> bytes:
    """Return complete lines, even if the header is very long, as with one column for each task."""
    line_end = _LINE_END.search(head, _DIALECT_SAMPLE_BYTES)
    return head[: line_end.end() if line_end else len(head)]


def _detect_dialect(path: str, source: Source, first_lines: bytes, is_quoted: bool) -> _DialectCandidate:
    """Select the delimiter that finds most columns of `source`, then gives most rows the header's width."""
    text = first_lines.decode(errors="ignore")
    default_delimiter = "," if split_suffix(path)[1] == ".csv" else "\t"
    candidates = []
    for delimiter in dict.fromkeys(default_delimiter + ",;\t|" if is_quoted else "\t"):
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=delimiter,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        )
        rows: list[list[str]] = []
        with suppress(csv.Error):  # a cell exceeds the module's size limit; the preceding rows suffice
            rows += islice(reader, 2 * limits.MAX_HEADER_ROWS)
        header, first_data_index, match_count = find_header(source, rows)
        widths = [len(row) for row in rows[first_data_index:] if any(row)]
        consistency = widths.count(len(header)) / max(1, len(widths))
        score = (match_count, len(header) > 1, consistency, len(header))
        candidates.append(_DialectCandidate(delimiter, rows, header, first_data_index, score))
        if match_count > 1 and consistency == 1:
            break
    return max(candidates, key=lambda candidate: candidate.score)


def _infer_layout(path: str, source: Source, first_lines: bytes, is_quoted: bool) -> tuple[TableLayout, int]:
    """Return the layout, without its value formats, and the index of the first data row."""
    delimiter, rows, header, first_data_index, _ = _detect_dialect(path, source, first_lines, is_quoted)
    data_rows = [row for row in rows[first_data_index:] if any(row)]
    # Some programs end every row except the header with a delimiter.
    if data_rows and not any(cell for row in data_rows for cell in row[len(header) :]):
        header = header + [""] * (Counter(map(len, data_rows)).most_common(1)[0][0] - len(header))
    layout = replace(map_columns(source, header), delimiter=delimiter, is_quoted=is_quoted)
    # Arrow reads a quote after a space as literal text, which is wrong if a space follows each delimiter.
    header_line = first_lines.splitlines()[max(0, first_data_index - 1)]
    has_initial_space = (
        is_quoted
        and 0 < len(header) - 1 <= header_line.count(f"{delimiter} ".encode())
        and header_line.split(delimiter.encode())[-1].startswith(b" ")
    )
    return replace(layout, has_initial_space=has_initial_space), first_data_index


def split_file(file: FileStatus, source: Source, shard_bytes: int) -> list[RecordSpan]:
    head, bom_bytes = read_head(file, source.encoding)
    if not head or head.isspace():
        raise UnreadableFileError("is empty")
    decode_text(head[: head.rfind(b"\n", 0, _DIALECT_SAMPLE_BYTES) + 1])  # only to validate
    try:
        return _split_records(file, source, shard_bytes, head, bom_bytes, is_quoted=True)
    except _LiteralQuotesError:
        return _split_records(file, source, shard_bytes, head, bom_bytes, is_quoted=False)


def _split_records(
    file: FileStatus, source: Source, shard_bytes: int, head: bytes, bom_bytes: int, is_quoted: bool
) -> list[RecordSpan]:
    first_lines = _get_first_lines(head)
    layout, first_data_index = _infer_layout(file.path, source, first_lines, is_quoted)

    def scan_block(data: bytes, is_last: bool = False) -> RecordBoundaries:
        if not is_quoted:
            return find_records(data, find_line_ends(data))
        quotes = scan_quotes(data, layout.delimiter, layout.has_initial_space)
        records = _find_csv_records(data, quotes.record_ends, layout)
        # A block's last record may only be incomplete, not malformed.
        complete_bytes = len(data) if is_last else records.ends[-2] if len(records.ends) > 1 else 0
        if layout.delimiter == "\t" and (
            quotes.has_literal_quotes or (quotes.malformed_quotes < complete_bytes).any()
        ):
            raise _LiteralQuotesError
        return records

    offsets, sample_stop_index = (
        np.append(0, scan_block(first_lines).ends),
        first_data_index + limits.SAMPLE_ROW_COUNT,
    )
    if is_sample_required(source) and len(offsets) <= sample_stop_index + 1:
        offsets = np.append(0, scan_block(head).ends)
    start = int(offsets[min(first_data_index, len(offsets) - 1)])
    first_span = RecordSpan("", 0, start=bom_bytes + start, first_row_number=first_data_index + 1)
    if is_sample_required(source):
        stop = offsets[min(sample_stop_index, len(offsets) - 1)]
        # The head of a long file may end inside a record.
        sample = head[start : offsets[-2] if stop == len(head) > _DIALECT_SAMPLE_BYTES else stop]
        decode_text(sample, line_offset=first_data_index)  # only to validate
        layout = infer_value_formats(
            source, layout, _parse_rows(sample, file.path, first_span, layout).columns
        )
    return split_records(file, source.encoding, first_span._replace(layout=layout), scan_block, shard_bytes)


def _find_csv_records(data: bytes, ends: np.ndarray, layout: TableLayout) -> RecordBoundaries:
    blank_chars = layout.delimiter + ('"' if layout.is_quoted and not layout.keep_empty else "")
    return find_records(data, ends, blank_chars.encode())


def read_span(file: FileStatus, source: Source, span: RecordSpan, layout: TableLayout) -> RowBatch:
    return _parse_rows(read_span_bytes(file, source.encoding, span), file.path, span, layout)


def _prepare_records(data: bytes, layout: TableLayout) -> tuple[bytes, np.ndarray, dict[int, str]]:
    """Return the bytes for Arrow, the mask of blank records, and the quoting errors by record index."""
    if not layout.is_quoted:
        return data, _find_csv_records(data, find_line_ends(data), layout).is_blank, {}
    quotes = scan_quotes(data, layout.delimiter, layout.has_initial_space)
    ends, is_blank = _find_csv_records(data, quotes.record_ends, layout)
    errors = dict.fromkeys(
        np.searchsorted(ends, quotes.malformed_quotes, side="right").tolist(), _MALFORMED_QUOTE
    )
    for index in errors:
        if line_count := data[ends[index - 1] if index else 0 : ends[index]].strip().count(b"\n"):
            errors[index] += f". The record includes the next {line_count:,} lines"
    if layout.has_initial_space:
        view, offsets = np.frombuffer(data, np.uint8), quotes.opening_quotes[quotes.opening_quotes > 0] - 1
        data = np.delete(view, offsets[view[offsets] == SPACE]).tobytes()
    return data, is_blank, errors


def _parse_with_arrow(data: bytes, layout: TableLayout) -> tuple[pa.Table, dict[int, str]]:
    """Return the records that have the header's cell count, and an error by index for each other record."""
    # A leading empty line stops Arrow from refusing empty input, and from stripping a cell's U+FEFF as a BOM.
    padding_lines = int(not data or data.startswith(codecs.BOM_UTF8))
    data, errors = b"\n" * padding_lines + data, {}

    def record_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        errors[row.number - 1 - padding_lines] = (
            f"expected {row.expected_columns} cells, found {row.actual_columns}. "
            f"A cell that contains {layout.delimiter!r} needs quotes"
        )
        return "skip"

    names = list(map(str, range(len(layout.header))))
    selected_names = sorted({names[index] for index in layout.columns.values()})
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        # One block, because Arrow drops a quoted LF if the CR before it ends a block.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            quote_char='"' if layout.is_quoted else False,
            newlines_in_values=layout.is_quoted,
            ignore_empty_lines=False,
            invalid_row_handler=record_invalid_row,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(selected_names, pa.string()),
            include_columns=selected_names,
            check_utf8=False,
        ),
    )
    return table.slice(padding_lines), errors


def _parse_rows(data: bytes, path: str, span: RecordSpan, layout: TableLayout) -> RowBatch:
    data, is_blank, quoting_errors = _prepare_records(data, layout)
    table, width_errors = _parse_with_arrow(data, layout)
    errors, is_valid = width_errors | quoting_errors, ~is_blank
    is_valid[list(errors)] = False
    if not (table_mask := np.delete(is_valid, list(width_errors))).all():
        table = table.filter(numpy_to_arrow(table_mask))
    row_numbers, record_numbers = compute_row_numbers(span, is_blank)
    rejects = [
        Reject(path, f"row {row_numbers[index]}", errors[index])
        for index in sorted(errors)
        if not is_blank[index]
    ]
    columns = {name: combine_chunks(table[str(index)]) for name, index in layout.columns.items()}
    return RowBatch(columns, row_numbers[is_valid], record_numbers[is_valid], rejects)


def read_first_rows(file: FileStatus) -> list[list[str]]:
    """Return rows for inferring settings. A `.txt` file is a table only if it is tab-separated."""
    first_lines = _get_first_lines(read_head(file, "utf-8")[0])
    decode_text(first_lines)  # only to validate
    is_quoted = split_suffix(file.path)[1] not in (".txt", ".text")
    return _detect_dialect(file.path, Source(kind="any", path=(file.path,)), first_lines, is_quoted).rows
