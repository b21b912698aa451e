"""The reader of query results and of tables in memory, which are spooled in chunks while they are planned.

A stream can be read only once and by one process. Its chunks are read by any worker, like parts of a file.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128, xxh3_128_digest, xxh3_128_hexdigest

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.sources import limits
from lsa_pipeline.sources.input_files import FileStatus
from lsa_pipeline.sources.shards import RecordSpan, RowBatch, SpooledChunk, TableLayout
from lsa_pipeline.sources.spec import PLACEHOLDERS, Source
from lsa_pipeline.sources.tabular.arrow_columns import add_kept_types, convert_column
from lsa_pipeline.sources.tabular.column_mapping import infer_value_formats, is_sample_required
from lsa_pipeline.sources.tabular.record_conversion import convert_rows
from lsa_pipeline.utils.arrow import (
    arrow_to_numpy,
    combine_chunks,
    deserialize_ipc,
    serialize_ipc,
    to_string_scalar,
)


@dataclass(frozen=True)
class SpoolSettings:
    """Where and how much of a stream is stored."""

    shard_bytes: int
    directory: Directory | None  # None keeps the chunks in memory
    row_limit: int | None


class SpooledStream(NamedTuple):
    file: FileStatus  # with the fingerprint of the rows
    spans: list[RecordSpan]


class _HashedRows(NamedTuple):
    table: pa.Table
    hashes: np.ndarray  # uint64 of shape (row_count, 2)
    sizes: np.ndarray  # in bytes

    def slice_rows(self, start: int, stop: int) -> _HashedRows:
        return _HashedRows(self.table[start:stop], self.hashes[start:stop], self.sizes[start:stop])


def spool_stream(
    source: Source, layout: TableLayout, batches: Iterable[pa.RecordBatch | pa.Table], settings: SpoolSettings
) -> SpooledStream:
    """Store `batches`, of which there is at least one, with one column for each of `layout.columns`.

    Raises InputError or UnreadableFileError if a column cannot be used.
    """
    first_batch = next(batches := iter(batches))
    layout = add_kept_types(
        source, layout, dict(zip(layout.columns.values(), first_batch.schema.types, strict=True))
    )
    tables = (
        pa.table(
            {
                name: convert_column(name, column, source, layout)
                for name, column in zip(layout.columns, batch.columns, strict=True)
            }
        )
        for batch in chain([first_batch], batches)
    )
    spans: list[RecordSpan] = []
    row_count, hash_sum, ordered_digest = 0, np.zeros(2, np.uint64), xxh3_128()
    for table, hashes, sizes in _split_chunks(map(_hash_rows, tables), settings.shard_bytes):
        if not spans and len(table) and is_sample_required(source):
            layout = infer_value_formats(source, layout, _get_columns(table[: limits.SAMPLE_ROW_COUNT]))
        digest = xxh3_128_hexdigest(str(table.schema).encode() + hashes.tobytes())
        # A deleted row renumbers all later ones, which would prevent their reuse. A chunk is therefore
        # numbered from 1, unless ids or rejects depend on its position.
        is_relative = bool(spans and layout.id_columns) and not _has_rejects(table, source, layout)
        first_number = 1 if is_relative else row_count + 1
        chunk = _write_chunk(table, settings.directory, f" (chunk {digest[:8]})" if is_relative else "")
        spans.append(
            RecordSpan(
                digest + chunk.label,
                int(sizes.sum()),
                0,
                len(table),
                first_number,
                first_number,
                layout,
                chunk=chunk,
            )
        )
        row_count += len(table)
        hash_sum += hashes.sum(axis=0, dtype=np.uint64)
        ordered_digest.update(hashes.tobytes())
    # A query returns its rows in any order, which matters only if the ids are row numbers.
    content = hash_sum.tolist() if layout.id_columns else ordered_digest.hexdigest()
    fingerprint = xxh3_128_hexdigest(
        f"{table.schema.names} {list(map(str, table.schema.types))} {content}".encode()
    )
    return SpooledStream(
        FileStatus(source.path[0], sum(span.text_bytes for span in spans), fingerprint), spans
    )


def read_span(file: FileStatus, source: Source, span: RecordSpan, layout: TableLayout) -> RowBatch:
    assert span.chunk
    data = span.chunk.data
    if span.chunk.directory:
        try:
            data = span.chunk.directory.read(span.chunk.name)
        except FileNotFoundError:
            raise StoreError(
                f"The rows of {file.path} were deleted from {span.chunk.directory.url}, as an erasure "
                "does. Build again."
            ) from None
    table = deserialize_ipc(data)
    row_numbers = span.first_row_number + np.arange(len(table))
    return RowBatch(_get_columns(table), row_numbers, row_numbers)


def _get_columns(table: pa.Table) -> dict[str, pa.Array]:
    return {name: combine_chunks(table[name]) for name in table.column_names}


def _write_chunk(table: pa.Table, directory: Directory | None, label: str) -> SpooledChunk:
    data = serialize_ipc(table.combine_chunks())
    if directory is None:
        return SpooledChunk(label, data=data)
    return SpooledChunk(label, directory, directory.write(os.urandom(16).hex(), data).path)


def _has_rejects(table: pa.Table, source: Source, layout: TableLayout) -> bool:
    names, row_numbers = pa.repeat(to_string_scalar("-"), len(table)), np.arange(len(table))
    batch = RowBatch(dict.fromkeys(PLACEHOLDERS, names) | _get_columns(table), row_numbers, row_numbers)
    return bool(convert_rows(batch, names, source, layout, pa.schema([])).rejects)


def _hash_rows(table: pa.Table) -> _HashedRows:
    cells = [_format_cells(combine_chunks(column)) for column in table.columns]
    rows = pc.binary_join_element_wise(
        *cells, to_string_scalar("\x1f"), null_handling="replace", null_replacement="\0"
    )
    digests = b"".join(map(xxh3_128_digest, rows.view(pa.binary()).to_pylist()))
    return _HashedRows(
        table, np.frombuffer(digests, "<u8").reshape(-1, 2), arrow_to_numpy(pc.binary_length(rows))
    )


def _format_cells(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # nested or binary values
        return pa.array(map(repr, column.to_pylist()), pa.string())


def _split_chunks(batches: Iterable[_HashedRows], max_bytes: int) -> Iterator[_HashedRows]:
    """Yield at least one chunk. Row hashes select the boundaries, so that an edit changes few chunks."""
    pending, pending_bytes = list[_HashedRows](), 0
    for batch in batches:
        pending.append(batch)
        pending_bytes += int(batch.sizes.sum())
        if pending_bytes <= max_bytes:
            continue
        rows, start = _concatenate_rows(pending), 0
        offsets = np.append(0, np.cumsum(rows.sizes))
        while offsets[-1] - offsets[start] > max_bytes and start + 1 < len(rows.sizes):
            window = np.searchsorted(offsets, [offsets[start] + max_bytes // 2, offsets[start] + max_bytes])
            low, high = np.clip(window, start + 1, len(rows.sizes) - 1)
            stop = int(low + rows.hashes[low : high + 1, 0].argmin())
            yield rows.slice_rows(start, stop)
            start = stop
        pending, pending_bytes = [rows.slice_rows(start, len(rows.sizes))], int(offsets[-1] - offsets[start])
    yield _concatenate_rows(pending)


def _concatenate_rows(batches: list[_HashedRows]) -> _HashedRows:
    tables, hashes, sizes = zip(*batches, strict=True)
    return _HashedRows(pa.concat_tables(tables), np.concatenate(hashes), np.concatenate(sizes))
