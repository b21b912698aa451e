"""Splitting a CSV or JSON Lines file into spans of complete records, and reading the bytes of one span."""

import codecs
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.formats import get_compression
from lsa_pipeline.sources.input_files import FileStatus, decode_text, iter_utf8_blocks, open_file
from lsa_pipeline.sources.limits import UnreadableFileError, check_size
from lsa_pipeline.sources.parse_cache import read_stream_range
from lsa_pipeline.sources.remote_files import create_changed_error
from lsa_pipeline.sources.shards import RecordSpan, compute_partition_size

LF, CR = b"\n\r"
_HEAD_BYTES = 1 << 22


class RecordBoundaries(NamedTuple):
    """The records in a block of bytes. The last one extends to the end of the block, complete or not."""

    ends: np.ndarray  # the offset after each record and its line terminator
    is_blank: np.ndarray


type Scanner = Callable[[bytes, bool], RecordBoundaries]  # the flag is true for the last block of a file


def find_line_ends(data: bytes) -> np.ndarray:
    """Return the offset after each LF, CRLF or CR."""
    view = np.frombuffer(data, np.uint8)
    offsets = np.flatnonzero(view <= CR)
    values, next_values = view[offsets], view[np.minimum(offsets + 1, len(view) - 1)]
    return offsets[(values == LF) | ((values == CR) & (next_values != LF))] + 1


def find_records(data: bytes, ends: np.ndarray, blank_bytes: bytes = b"") -> RecordBoundaries:
    """Divide `data` at `ends`. A record is blank if it contains only whitespace and `blank_bytes`."""
    if data and (not len(ends) or ends[-1] < len(data)):
        ends = np.append(ends, len(data))
    blank_bytes += b" \t\r\n"
    is_blank_byte = np.isin(np.arange(256), list(blank_bytes))
    view, starts = np.frombuffer(data, np.uint8), np.append(0, ends)[:-1]
    is_blank = is_blank_byte[view[starts]] & is_blank_byte[view[np.minimum(starts + 1, ends - 1)]]
    for index in np.flatnonzero(is_blank):
        is_blank[index] = not data[starts[index] : ends[index]].lstrip(blank_bytes)
    return RecordBoundaries(ends, is_blank)


def read_head(file: FileStatus, encoding: str) -> tuple[bytes, int]:
    """Return the first few megabytes, or a longer first line, and the size of the removed byte-order mark."""
    blocks, size, has_line_end = [], 0, False
    for block in iter_utf8_blocks(file, encoding):
        blocks.append(block)
        size, has_line_end = size + len(block), has_line_end or b"\n" in block or b"\r" in block
        if size >= (_HEAD_BYTES if has_line_end else limits.MAX_RECORD_BYTES):
            break
    head = b"".join(blocks).removeprefix(codecs.BOM_UTF8)
    return head, size - len(head)


def _is_seekable(file: FileStatus, encoding: str) -> bool:
    return encoding == "utf-8" and not (get_compression(file.path) or file.member)


def _iter_record_blocks(
    file: FileStatus, encoding: str, start: int, row_number: int, scan: Scanner
) -> Iterator[tuple[memoryview, np.ndarray, np.ndarray]]:
    """Yield blocks of complete, valid UTF-8 records from offset `start` on, each with its boundaries."""
    remainder = b""
    for block in chain(iter_utf8_blocks(file, encoding), [b""]):
        data, start = remainder + block[start:], max(0, start - len(block))
        ends, is_blank = scan(data, not block)
        if block:
            ends, is_blank = ends[:-1], is_blank[:-1]
        stop = int(ends[-1]) if len(ends) else 0
        records, remainder = memoryview(data)[:stop], data[stop:]
        decode_text(records, line_offset=row_number - 1)  # only to validate
        row_number += len(ends)
        description = "the record's length (is a quote left open?)"
        check_size(description, len(remainder), limits.MAX_RECORD_BYTES, f"row {row_number}")
        yield records, ends, is_blank


def split_records(
    file: FileStatus, encoding: str, first_span: RecordSpan, scan: Scanner, shard_bytes: int
) -> list[RecordSpan]:
    """Split the records from `first_span.start` on into near-equal spans.

    Offsets count decompressed UTF-8 bytes. Each span gets the layout of `first_span`.
    """
    origin = first_span.start
    # The decoded size of a compressed or transcoded file is unknown without another pass.
    span_bytes = (
        compute_partition_size(file.size - origin, shard_bytes)
        if _is_seekable(file, encoding)
        else shard_bytes
    )
    spans, digest, span = [], xxh3_128(), first_span
    offset, row_number, record_number = origin, span.first_row_number, span.first_record_number

    def finish_span(stop: int) -> RecordSpan:
        return span._replace(digest=digest.hexdigest(), stop=stop, text_bytes=stop - span.start)

    for data, ends, is_blank in _iter_record_blocks(file, encoding, origin, row_number, scan):
        starts, hashed_bytes = np.append(0, ends)[:-1], 0
        # A record belongs to the span in which it starts.
        span_indices = (np.append(span.start, starts + offset) - origin) // span_bytes
        for index in np.flatnonzero(np.diff(span_indices)).tolist():
            digest.update(data[hashed_bytes : starts[index]])
            hashed_bytes = int(starts[index])
            spans.append(finish_span(offset + hashed_bytes))
            span = first_span._replace(
                start=offset + hashed_bytes,
                first_row_number=row_number + index,
                first_record_number=record_number + index - int(np.count_nonzero(is_blank[:index])),
            )
            digest.reset()
        digest.update(data[hashed_bytes:])
        offset, row_number = offset + len(data), row_number + len(ends)
        record_number += int((~is_blank).sum())
    return [*spans, finish_span(offset)]


def read_span_bytes(file: FileStatus, encoding: str, span: RecordSpan) -> bytes:
    """Return the UTF-8 bytes of `span`. Raises InputError if they differ from those that were planned."""
    with open_file(file) as stream:
        if _is_seekable(file, encoding):
            stream.seek(span.start)
            data = stream.read(span.text_bytes)
        else:
            try:
                blocks = read_stream_range(
                    (file, encoding),
                    span.start,
                    span.start + span.text_bytes,
                    lambda: iter_utf8_blocks(file, encoding),
                )
            except UnreadableFileError as error:
                raise create_changed_error(file.path) from error
            data = b"".join(blocks)
    if xxh3_128_hexdigest(data) != span.digest:
        raise create_changed_error(file.path)
    return data


def compute_row_numbers(span: RecordSpan, is_blank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row number and the record number of each row of `span`."""
    return span.first_row_number + np.arange(len(is_blank)), span.first_record_number - 1 + np.cumsum(
        ~is_blank
    )
