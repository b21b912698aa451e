"""The current snapshot of an Iceberg table, from its metadata files and without a catalog."""

import gzip
import io
import re
from collections import defaultdict
from functools import cache
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.exceptions import ResolveError, ValidationError
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.table import DataScan
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.directories import open_directories
from lsa_pipeline.sources.input_files import open_file
from lsa_pipeline.sources.table_files import ICEBERG_METADATA_NAME, TableColumn, TableFile, TableSnapshot
from lsa_pipeline.utils.arrow import arrow_to_numpy


def load_snapshot(root: str, metadata_path: str | None = None) -> TableSnapshot:
    """Read `metadata_path`, by default the newest, of the table at `root`. Raises an LsaError."""
    try:
        metadata = _read_metadata(metadata_path or _find_newest_metadata(root))
        return _list_live_files(metadata, _TableIO(root, metadata.location))
    except (
        ValueError,
        TypeError,
        LookupError,
        EOFError,
        OSError,
        NotImplementedError,
        ResolveError,
        ValidationError,
    ) as error:
        reason = str(error)
        if "equality deletes" in reason:
            reason = "it has equality deletes. Compact it with rewrite_data_files, which applies them."
        raise InputError(f"The Iceberg table {root} cannot be read: {reason}") from error


def _read_bytes(path: str) -> bytes:
    if not (file := open_directories(path).find_root(path)[1]):
        raise InputError(f"{path} does not exist.")
    with open_file(file) as stream:
        return stream.read()


def _read_metadata(path: str) -> TableMetadata:
    data = _read_bytes(path)
    return TableMetadataUtil.parse_raw(
        (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode()
    )


def _find_newest_metadata(root: str) -> str:
    """Return the metadata file with the highest number. Raises InputError if only the catalog can tell."""
    directory = f"{root}/metadata"
    paths_by_number = defaultdict[int, list[str]](list)
    for name in sorted(open_directories(root).list_names(directory)):
        if match := ICEBERG_METADATA_NAME.fullmatch(name):
            paths_by_number[int(match["hadoop_number"] or match["number"] or -1)].append(
                f"{directory}/{name}"
            )
    candidates = paths_by_number[max(paths_by_number)]
    # A number repeats after a failed commit, and after a table was dropped and created again.
    repeated_paths = [path for paths in paths_by_number.values() if len(paths) > 1 for path in paths]
    if len(candidates) > 1 or len({_read_metadata(path).table_uuid for path in repeated_paths}) > 1:
        raise InputError(
            f"The Iceberg table {root} has metadata files of competing commits or tables, such as "
            f"{repeated_paths[-1]}. Set `path` to the metadata file that the catalog names."
        )
    return candidates[0]


class _TableInputFile(InputFile):
    def __len__(self) -> int:
        return len(_read_bytes(self.location))

    def exists(self) -> bool:
        return open_directories(self.location).exists(self.location)

    def open(self, seekable: bool = True) -> Any:
        return io.BytesIO(_read_bytes(self.location))


class _TableIO(FileIO):
    """Reads with the settings of every other source, and from `root` even if the table was moved there."""

    def __init__(self, root: str, location: str) -> None:
        super().__init__()
        self._root, self._prefix = root, _normalize_url(location).rstrip("/") + "/"

    def resolve_path(self, url: str) -> str:
        path = _normalize_url(url)
        return f"{self._root}/{path.removeprefix(self._prefix)}" if path.startswith(self._prefix) else path

    def new_input(self, location: str) -> InputFile:
        return _TableInputFile(self.resolve_path(location))

    def new_output(self, location: str) -> NoReturn:
        raise io.UnsupportedOperation("A source is read-only.")

    def delete(self, location: Any) -> NoReturn:
        raise io.UnsupportedOperation("A source is read-only.")


def _normalize_url(url: str) -> str:
    return re.sub("^s3[an]://", "s3://", re.sub("^file:/+", "/", url))


def _list_live_files(metadata: TableMetadata, table_io: _TableIO) -> TableSnapshot:
    fields = metadata.schema().fields
    # Files that were added to the table as they were have no field ids.
    mapped_names = {field.field_id: tuple(field.names) for field in metadata.name_mapping() or ()}
    columns = tuple(
        TableColumn(
            field.name,
            schema_to_pyarrow(field.field_type, include_field_ids=False),
            mapped_names.get(field.field_id, (field.name,)),
            field.field_id,
        )
        for field in fields
    )
    defaults = {field.name: field.initial_default for field in fields if field.initial_default is not None}
    names_by_id, specs = {field.field_id: field.name for field in fields}, metadata.specs()

    @cache
    def read_positions(delete_file: DataFile) -> dict[str, np.ndarray]:
        return _read_deleted_positions(table_io.resolve_path(delete_file.file_path), delete_file.file_format)

    files = {}
    for task in DataScan(metadata, table_io).plan_files():
        file = task.file
        _require_parquet(file.file_path, file.file_format)
        partition_values = {
            names_by_id[field.source_id]: file.partition[index]
            for index, field in enumerate(specs[file.spec_id].fields)
            if isinstance(field.transform, IdentityTransform) and field.source_id in names_by_id
        }
        is_deleted = np.zeros(file.record_count if task.delete_files else 0, bool)
        for delete_file in task.delete_files:
            is_deleted[read_positions(delete_file).get(file.file_path, [])] = True
        files[table_io.resolve_path(file.file_path)] = TableFile(
            columns, tuple((defaults | partition_values).items()), np.packbits(is_deleted).tobytes()
        )
    return TableSnapshot(f"iceberg:{metadata.current_snapshot_id}", files)


def _read_deleted_positions(path: str, file_format: FileFormat) -> dict[str, np.ndarray]:
    """Return the row indices in a position delete file or a file of deletion vectors, by data file."""
    if file_format == FileFormat.PUFFIN:
        vectors = deletion_vectors_from_puffin_file(PuffinFile(_read_bytes(path)))
        return {vector.referenced_data_file: arrow_to_numpy(vector.to_vector()) for vector in vectors}
    _require_parquet(path, file_format)
    table = pq.ParquetFile(pa.BufferReader(_read_bytes(path))).read(["file_path", "pos"])
    groups = table.group_by("file_path").aggregate([("pos", "list")])
    return {
        url.as_py(): arrow_to_numpy(positions.values)
        for url, positions in zip(groups["file_path"], groups["pos_list"], strict=True)
    }


def _require_parquet(path: str, file_format: FileFormat) -> None:
    if file_format != FileFormat.PARQUET:
        raise ValueError(f"expected Parquet files, but {path} is {file_format.name}.")
