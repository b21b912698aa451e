"""The reader of JSON Lines, and of JSON files that contain one record or an array of records."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.input_files import FileStatus, decode_text
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.parse_cache import parse_file_cached
from lsa_pipeline.sources.records import Reject
from lsa_pipeline.sources.shards import RecordSpan, RowBatch, TableLayout, split_items
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.tabular.column_mapping import infer_value_formats, is_sample_required, map_columns
from lsa_pipeline.sources.tabular.number_parsing import disambiguate_decimal
from lsa_pipeline.sources.tabular.record_splitting import (
    RecordBoundaries,
    compute_row_numbers,
    find_line_ends,
    find_records,
    read_head,
    read_span_bytes,
    split_records,
)
from lsa_pipeline.text.normalization import normalize_name
from lsa_pipeline.utils.arrow import numpy_to_arrow, to_string_array

_Record = dict[str, Any]


class _FloatLiteral(str):
    """The source text of a JSON float, so that the id 11.10 does not become 11.1."""


class _ParsedArray(NamedTuple):
    items: list[msgspec.Raw]
    nbytes: int


_decode_record = msgspec.json.Decoder(_Record, float_hook=_FloatLiteral).decode
_DECODING_ERRORS = (msgspec.MsgspecError, RecursionError, UnicodeError)
_LINE_DELIMITER = "\n"  # the `TableLayout.delimiter` of JSON Lines


def _describe_error(error: Exception, expected: str = "a JSON object") -> str:
    if isinstance(error, RecursionError):
        return "is nested too deeply"
    return f"is not {expected} ({str(error).removeprefix('JSON is malformed: ')})"


def _read_array_items(file: FileStatus, encoding: str) -> list[msgspec.Raw]:
    def parse_array(data: bytes) -> _ParsedArray:
        utf8_data = decode_text(data, encoding).encode()
        try:
            root = msgspec.json.decode(utf8_data, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
        except _DECODING_ERRORS as error:
            raise UnreadableFileError(_describe_error(error, "valid JSON")) from error
        return _ParsedArray(root if isinstance(root, list) else [msgspec.Raw(utf8_data)], len(utf8_data))

    return parse_file_cached(file, ("json", encoding), parse_array).items


def _decode_records(items: Sequence[Any]) -> tuple[list[_Record], dict[int, str]]:
    """Return the valid records, and an error message by index for each other item."""
    records, errors = [], {}
    for index, item in enumerate(items):
        try:
            records.append(_decode_record(item))
        except _DECODING_ERRORS as error:
            errors[index] = _describe_error(error)
    return records, errors


def _scan_lines(data: bytes, is_last: bool = True) -> RecordBoundaries:
    return find_records(data, find_line_ends(data))


def _split_lines(data: bytes) -> tuple[list[bytes], np.ndarray]:
    """Return the lines that are not blank, and the mask of the blank ones."""
    ends, is_blank = _scan_lines(data)
    ranges = zip(np.append(0, ends)[:-1][~is_blank].tolist(), ends[~is_blank].tolist(), strict=True)
    return [data[start:stop] for start, stop in ranges], is_blank


def _read_sample(file: FileStatus, encoding: str) -> tuple[list[_Record], int | None]:
    """Return the first records and, if the file is JSON Lines, the offset of its first line."""
    head, bom_bytes = read_head(file, encoding)
    if not head or head.isspace():
        raise UnreadableFileError("is empty")
    lines, _ = _split_lines(head)
    is_single_value = lines[0].lstrip().startswith(b"[") or lines[0].strip() == b"{"
    items = _read_array_items(file, encoding) if is_single_value else lines
    records, errors = _decode_records(items[: limits.SAMPLE_ROW_COUNT])
    if not records:
        decode_text(head[: head.rfind(b"\n") + 1])  # reports a wrong encoding, which is the likely cause
        raise UnreadableFileError(errors[0], "row 1") if errors else UnreadableFileError("is empty")
    return records, None if is_single_value else bom_bytes


def _list_keys(records: list[_Record]) -> list[str]:
    """Return the keys of the first record, and the first spelling of each other normalized key."""
    keys = dict.fromkeys(key for record in records for key in record)
    first_spellings = {normalize_name(key): key for key in reversed(keys)}
    return [key for key in keys if key in records[0] or first_spellings[normalize_name(key)] == key]


def split_file(file: FileStatus, source: Source, shard_bytes: int) -> list[RecordSpan]:
    records, first_line_offset = _read_sample(file, source.encoding)
    layout = map_columns(source, _list_keys(records))
    if is_sample_required(source):
        layout = infer_value_formats(source, layout, _to_columns(records, replace(layout, number_columns=())))
    if first_line_offset is not None:
        first_span = RecordSpan(
            "", 0, start=first_line_offset, layout=replace(layout, delimiter=_LINE_DELIMITER)
        )
        return split_records(file, source.encoding, first_span, _scan_lines, shard_bytes)
    sizes = np.array(list(map(len, _read_array_items(file, source.encoding))))
    return split_items(file, sizes, layout, shard_bytes)


def _format_value(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(map(_format_value, value))
    return "" if value is None else msgspec.json.encode(value).decode()


def _to_columns(records: list[_Record], layout: TableLayout) -> dict[str, pa.Array]:
    columns = {}
    for name, index in layout.columns.items():
        key = layout.header[index]
        values = [record[key] if key in record else _get_by_normalized_key(record, key) for record in records]
        if name in layout.number_columns:
            values = [
                disambiguate_decimal(value) if type(value) is _FloatLiteral else value for value in values
            ]
        if layout.option_columns == (name,):
            lists = [list(value.values()) if isinstance(value, dict) else value for value in values]
            lists = [value if isinstance(value, list) else [value] for value in lists]
            offsets = numpy_to_arrow(np.cumsum([0, *map(len, lists)], dtype=np.int32))
            options = to_string_array([_format_value(option) for options in lists for option in options])
            columns[name] = pa.ListArray.from_arrays(offsets, options)
        else:
            columns[name] = to_string_array(
                [value if type(value) is str else _format_value(value) for value in values]
            )
    return columns


def _get_by_normalized_key(record: _Record, key: str) -> Any:
    normalized_key = normalize_name(key)
    return next(
        (value for other_key, value in record.items() if normalize_name(other_key) == normalized_key), None
    )


def read_span(file: FileStatus, source: Source, span: RecordSpan, layout: TableLayout) -> RowBatch:
    items: Sequence[Any]
    if layout.delimiter == _LINE_DELIMITER:
        items, is_blank = _split_lines(read_span_bytes(file, source.encoding, span))
    else:
        items = _read_array_items(file, source.encoding)[span.start : span.stop]
        is_blank = np.zeros(len(items), bool)
    row_numbers, record_numbers = (numbers[~is_blank] for numbers in compute_row_numbers(span, is_blank))
    records, errors = _decode_records(items)
    return RowBatch(
        _to_columns(records, layout),
        np.delete(row_numbers, list(errors)),
        np.delete(record_numbers, list(errors)),
        [Reject(file.path, f"row {row_numbers[index]}", reason) for index, reason in errors.items()],
    )


def read_first_rows(file: FileStatus) -> list[list[str]]:
    """Return the keys and then the first records, for inferring settings."""
    records, _ = _read_sample(file, "utf-8")
    keys = _list_keys(records)
    return [keys, *([_format_value(record.get(key)) for key in keys] for record in records)]
