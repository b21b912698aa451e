"""The texts and kept columns of one kind, decoded lazily by row group or by column."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.space.storage.name_index import fold_strings
from lsa_pipeline.space.storage.version_files import concatenate_tables, read_file
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.utils.concurrency import locked_cached_property, map_in_threads

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData, ParquetFile


class _ParquetBlock:
    def __init__(self, version: BuildFiles, file: StoredFile) -> None:
        self._version, self._file = version, file
        self._row_groups: dict[int, dict[str, pa.ChunkedArray]] = {}

    @locked_cached_property
    def _data(self) -> pa.Buffer:
        return read_file(self._version, self._file)

    @locked_cached_property
    def _metadata(self) -> FileMetaData:
        return self._create_reader(None).metadata

    @locked_cached_property
    def _row_group_offsets(self) -> list[int]:
        row_groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        return list(accumulate((row_group.num_rows for row_group in row_groups), initial=0))

    def open(self) -> ParquetFile:
        """Return a new reader, since a `ParquetFile` is not thread-safe."""
        return self._create_reader(self._metadata)

    def _create_reader(self, metadata: FileMetaData | None) -> ParquetFile:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(pa.BufferReader(self._data), metadata=metadata)

    def read_record(self, row: int) -> dict[str, Any]:
        group_index = bisect_right(self._row_group_offsets, row) - 1
        if group_index not in self._row_groups:
            table = self.open().read_row_group(group_index, use_threads=False)
            self._row_groups[group_index] = dict(zip(table.column_names, table.columns, strict=True))
        row -= self._row_group_offsets[group_index]
        return {name: column[row].as_py() for name, column in self._row_groups[group_index].items()}


class RecordReader:
    """Random and columnar access to the object files of one kind."""

    def __init__(self, version: BuildFiles, files: list[StoredFile]) -> None:
        self._blocks = [_ParquetBlock(version, file) for file in files]
        self._block_offsets = list(accumulate((file.rows for file in files), initial=0))
        self._columns: dict[str, pa.ChunkedArray] = {}
        self._folded_columns: dict[str, pa.ChunkedArray] = {}

    @locked_cached_property
    def table(self) -> pa.Table:
        return concatenate_tables(map_in_threads(lambda block: block.open().read(), self._blocks))

    @locked_cached_property
    def column_names(self) -> list[str]:
        names_by_block = map_in_threads(lambda block: block.open().schema_arrow.names, self._blocks)
        return list(dict.fromkeys(name for names in names_by_block for name in names))

    def read_column(self, name: str) -> pa.ChunkedArray:
        if name not in self._columns:
            # The id column preserves the row count of a block that lacks `name`.
            tables = [block.open().read(list({"id", name})) for block in self._blocks]
            self._columns[name] = concatenate_tables(tables)[name]
        return self._columns[name]

    def read_folded_column(self, name: str) -> pa.ChunkedArray:
        """Return `fold_strings` of a string column."""
        if name not in self._folded_columns:
            self._folded_columns[name] = fold_strings(self.read_column(name))
        return self._folded_columns[name]

    def read_record(self, row: int) -> dict[str, Any]:
        block_index = bisect_right(self._block_offsets, row) - 1
        return self._blocks[block_index].read_record(row - self._block_offsets[block_index])
