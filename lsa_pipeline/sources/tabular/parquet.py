"""The reader of Parquet files. It fetches only the columns that a source names."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import IO
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_128

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.input_files import BLOCK_BYTES, FileStatus, open_file
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.parse_cache import read_stream_range
from lsa_pipeline.sources.remote_files import create_changed_error, is_remote
from lsa_pipeline.sources.shards import RecordSpan, RowBatch, TableLayout, partition_by_size
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.table_files import ResolvedColumn, parse_partition_values, resolve_columns
from lsa_pipeline.sources.tabular.arrow_columns import add_kept_types, convert_column, normalize_type
from lsa_pipeline.sources.tabular.column_mapping import infer_value_formats, is_sample_required, map_columns
from lsa_pipeline.sources.tabular.text_columns import cast_to_text, is_list_type
from lsa_pipeline.text.normalization import normalize_name
from lsa_pipeline.utils.arrow import numpy_to_arrow

_MAX_BATCH_ROWS = 1024
_MAX_EXPANSION_RATIO = 8  # of a shard's decoded size to `shard_bytes`


class _RowGroups:
    """The row groups of an open file, restricted to the stored ones among the table's `columns`."""

    def __init__(
        self, file: FileStatus, stream: IO[bytes], parquet: pq.ParquetFile, columns: dict[str, ResolvedColumn]
    ) -> None:
        self._file, self._stream, self._metadata, self._columns = file, stream, parquet.metadata, columns
        self.column_names = list(
            dict.fromkeys(column.stored_name for column in columns.values() if column.stored_name)
        )
        paths = parquet.reader.column_paths
        self._leaf_indices = [index for index, path in enumerate(paths) if path[0] in self.column_names]
        row_counts = (self._metadata.row_group(index).num_rows for index in range(parquet.num_row_groups))
        self.row_offsets = np.cumsum([0, *row_counts]).tolist()

    def list_column_chunks(self, group_index: int) -> list[pq.ColumnChunkMetaData]:
        return [self._metadata.row_group(group_index).column(index) for index in self._leaf_indices]

    def find_group_indices(self, start: int, stop: int) -> range:
        """Return the row groups that overlap rows `start` to `stop`."""
        first_index = int(np.searchsorted(self.row_offsets, start, "right")) - 1
        return range(first_index, int(np.searchsorted(self.row_offsets, stop)))

    def compute_digest(self, start: int, stop: int) -> str:
        """Hash the stored bytes of a row range, so that a change elsewhere in the file does not affect it."""
        digest = xxh3_128(f"{self._columns} {stop - start}".encode(errors="surrogateescape"))
        if table_file := self._file.table_file:
            digest.update(np.flatnonzero(~table_file.get_live_mask(start, stop)).tobytes())
        if self._file.etag or not self.is_aligned(start, stop):
            digest.update(self._file.fingerprint.encode())
        else:
            for group_index in self.find_group_indices(start, stop):
                for chunk in self.list_column_chunks(group_index):
                    self._stream.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
                    digest.update(self._stream.read(chunk.total_compressed_size))
        return digest.hexdigest()

    def is_aligned(self, start: int, stop: int) -> bool:
        """Whether rows `start` to `stop` consist of complete row groups."""
        return start in self.row_offsets and stop in self.row_offsets


@contextmanager
def _open_parquet(file: FileStatus) -> Iterator[tuple[IO[bytes], pq.ParquetFile]]:
    with open_file(file) as stream:
        try:
            if file.member:  # each backward seek would decompress it from the start
                limits.check_size("the file's size", file.size, limits.MAX_FILE_BYTES)
                stream = io.BytesIO(stream.read(file.size))
            # With a native file, Arrow reads without the GIL.
            is_native = not (is_remote(file.path) or file.member)
            arrow_file = pa.OSFile(stream.name.encode(errors="surrogateescape")) if is_native else stream
            with pq.ParquetFile(arrow_file, buffer_size=BLOCK_BYTES, pre_buffer=False) as parquet:
                yield stream, parquet
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise UnreadableFileError(
                f"is damaged or is not a Parquet file ({str(error).strip()})"
            ) from error


def _list_columns(file: FileStatus, schema: pa.Schema, source: Source | None) -> list[ResolvedColumn]:
    """Return the columns of the table that `file` belongs to, which include its partition columns."""
    if file.table_file:
        return resolve_columns(file.table_file, schema)
    columns = [ResolvedColumn(field.name, field.type, field.name) for field in schema]
    partitions = {
        normalize_name(name): (name, value) for name, value in parse_partition_values(file.path).items()
    }
    names = partitions.keys() - set(map(normalize_name, schema.names))
    if source and (source.wide or (source.answer and not source.options)):  # these use every unnamed column
        names &= set(map(normalize_name, [*source.named_columns, *source.ignore]))
    return columns + [
        ResolvedColumn(name, pa.string(), None, value)
        for key, (name, value) in partitions.items()
        if key in names
    ]


def split_file(file: FileStatus, source: Source, shard_bytes: int) -> list[RecordSpan]:
    with _open_parquet(file) as (stream, parquet):
        header = _list_columns(file, parquet.schema_arrow, source)
        layout = map_columns(source, [column.name for column in header])
        layout = add_kept_types(source, layout, {index: column.type for index, column in enumerate(header)})
        columns = {name: header[index] for name, index in layout.columns.items()}
        groups = _RowGroups(file, stream, parquet, columns)
        if is_sample_required(source) and parquet.metadata.num_rows:
            batches = parquet.iter_batches(
                limits.SAMPLE_ROW_COUNT, columns=groups.column_names, use_threads=False
            )
            layout = infer_value_formats(
                source, layout, _select_columns(next(batches), columns, source, layout)
            )
        row_bytes = _estimate_row_bytes(parquet, groups.column_names)
        return [
            RecordSpan(groups.compute_digest(start, stop), size, start, stop, start + 1, start + 1, layout)
            for start, stop, size in _partition_rows(groups, shard_bytes, row_bytes)
        ]


def _estimate_row_bytes(parquet: pq.ParquetFile, column_names: list[str]) -> float:
    """Return the mean decoded size of the first rows."""
    batch = next(parquet.iter_batches(100, columns=column_names, use_threads=False), None)
    if not batch:
        return 0
    columns = (
        column.cast(normalize_type(column.type)) if pa.types.is_dictionary(column.type) else column
        for column in batch
    )
    return sum(column.nbytes for column in columns) / len(batch)


def _partition_rows(groups: _RowGroups, shard_bytes: int, row_bytes: float) -> Iterator[tuple[int, int, int]]:
    """Yield the start, stop and size of ranges of complete row groups, and of slices of oversized groups."""
    offsets = groups.row_offsets
    chunks_by_group = map(groups.list_column_chunks, range(len(offsets) - 1))
    sizes = np.array(
        [sum(chunk.total_uncompressed_size for chunk in chunks) for chunks in chunks_by_group], int
    )
    # The "uncompressed" size counts a dictionary-encoded text once, even if the column decodes to gigabytes.
    sizes = np.maximum(sizes, (np.diff(offsets) * row_bytes / _MAX_EXPANSION_RATIO).astype(int))
    for previous_index, oversized_index in pairwise(
        [-1, *np.flatnonzero(sizes > shard_bytes).tolist(), len(sizes)]
    ):
        for low, high in partition_by_size(sizes[previous_index + 1 : oversized_index], shard_bytes):
            low, high = low + previous_index + 1, high + previous_index + 1
            if offsets[low] < offsets[high]:
                yield offsets[low], offsets[high], int(sizes[low:high].sum())
        if oversized_index < len(sizes):
            size = int(sizes[oversized_index])
            slice_count = -(-size // shard_bytes)
            boundaries = np.linspace(offsets[oversized_index], offsets[oversized_index + 1], slice_count + 1)
            for start, stop in pairwise(np.unique(boundaries.astype(int)).tolist()):
                yield start, stop, size // slice_count


def _select_columns(
    table: pa.Table | pa.RecordBatch, columns: dict[str, ResolvedColumn], source: Source, layout: TableLayout
) -> dict[str, pa.Array]:
    return {
        name: convert_column(name, _project_column(table, column), source, layout)
        for name, column in columns.items()
    }


def _project_column(table: pa.Table | pa.RecordBatch, column: ResolvedColumn) -> pa.Array | pa.ChunkedArray:
    """Return `column` in the table's current type, which may differ from the file's."""
    if column.stored_name is None:
        value = column.constant.bytes if isinstance(column.constant, UUID) else column.constant
        return pa.repeat(pa.scalar(value, column.type), len(table))
    values = table[column.stored_name]
    if (
        values.type == column.type
        or normalize_type(values.type) == normalize_type(column.type) != values.type
    ):
        return values
    if _list_nested_names(values.type) != _list_nested_names(column.type):
        # A cast matches fields by name, and would make the renamed ones null.
        raise UnreadableFileError(
            f"column {column.name!r} has mapped or changed nested fields, which cannot be read"
        )
    return values.cast(column.type, safe=not pa.types.is_timestamp(column.type))  # Spark stores nanoseconds


def _list_nested_names(data_type: pa.DataType) -> list[str]:
    """Return the field names of the structs in `data_type`, also of those in lists and maps."""
    if pa.types.is_map(data_type):  # writers differ in the names of the entries' fields
        return _list_nested_names(data_type.key_type) + _list_nested_names(data_type.item_type)
    if pa.types.is_struct(data_type):
        return [name for field in data_type for name in (field.name, *_list_nested_names(field.type))]
    return _list_nested_names(data_type.value_type) if is_list_type(data_type) else []


def _iter_batches(
    file: FileStatus, group_index: int, column_names: list[str], row_count: int
) -> Iterator[pa.RecordBatch]:
    with _open_parquet(file) as (_, parquet):
        yield from parquet.iter_batches(
            min(row_count, _MAX_BATCH_ROWS), [group_index], column_names, use_threads=False
        )


def read_span(file: FileStatus, source: Source, span: RecordSpan, layout: TableLayout) -> RowBatch:
    start, stop = span.start, span.stop or 0
    with _open_parquet(file) as (stream, parquet):
        header = _list_columns(file, parquet.schema_arrow, source)
        if (
            tuple(column.name.strip() for column in header) != layout.header
            or stop > parquet.metadata.num_rows
        ):
            raise create_changed_error(file.path)
        columns = {name: header[index] for name, index in layout.columns.items()}
        groups = _RowGroups(file, stream, parquet, columns)
        group_indices, names = groups.find_group_indices(start, stop), groups.column_names
        if groups.is_aligned(start, stop):
            table = parquet.read_row_groups(group_indices, names, use_threads=False)
        else:
            index, offset = group_indices[0], groups.row_offsets[group_indices[0]]
            batches = read_stream_range(
                (file, index, *names),
                start - offset,
                stop - offset,
                lambda: _iter_batches(file, index, names, stop - start),
            )
            table = pa.Table.from_batches(batches)
        if groups.compute_digest(start, stop) != span.digest:
            raise create_changed_error(file.path)
        row_numbers = np.arange(start + 1, stop + 1)
        arrays = _select_columns(table, columns, source, layout)
        if file.table_file and not (is_live := file.table_file.get_live_mask(start, stop)).all():
            arrays = {name: array.filter(numpy_to_arrow(is_live)) for name, array in arrays.items()}
            row_numbers = row_numbers[is_live]
        return RowBatch(arrays, row_numbers, row_numbers)


def read_first_rows(file: FileStatus) -> list[list[str]]:
    """Return the column names and then the first rows, for inferring settings."""
    with _open_parquet(file) as (_, parquet):
        header = _list_columns(file, parquet.schema_arrow, None)
        batch = next(parquet.iter_batches(100), None)
        columns = [_format_sample(batch, column) for column in header] if batch else []
        return [[column.name for column in header], *map(list, zip(*columns, strict=True))]


def _format_sample(batch: pa.RecordBatch, column: ResolvedColumn) -> list[str]:
    """Return the cells as text, or empty cells if the column cannot be read as text."""
    try:
        return cast_to_text(_project_column(batch, column)).to_pylist()
    except pa.ArrowException, UnreadableFileError:
        return [""] * len(batch)
