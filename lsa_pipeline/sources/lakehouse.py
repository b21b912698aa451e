"""Recognizing Delta Lake, Iceberg and Hudi tables, and listing the live files of the first two.

Only a table's metadata records which files and rows are current; the files also contain deleted rows.
"""

import posixpath
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

from xxhash import xxh3_128

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.directories import AccessDeniedError, Directories, open_directories
from lsa_pipeline.sources.input_files import FileStatus
from lsa_pipeline.sources.table_files import ICEBERG_METADATA_NAME, TableSnapshot
from lsa_pipeline.utils.extras import require_extra

type TableFormat = Literal["Delta Lake", "Iceberg", "Hudi"]

_FORMAT_BY_MARKER: dict[str, TableFormat] = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class TableListing(NamedTuple):
    """One snapshot of a table."""

    root: FileStatus  # its fingerprint covers what the data files do not: the schema and the deleted rows
    files: list[FileStatus]


def list_table(directories: Directories, path: str, is_file: bool) -> TableListing | None:
    """List the table whose root or Iceberg metadata file is `path`. Returns None if it is neither."""
    directory, name = posixpath.split(path)
    if is_file and not (directory.endswith("/metadata") and ICEBERG_METADATA_NAME.fullmatch(name)):
        return None
    root = posixpath.dirname(directory) if is_file else path
    match "Iceberg" if is_file else detect_table(directories, root):
        case "Delta Lake":
            require_extra("delta", "deltalake", f"The Delta table {root}")
            from lsa_pipeline.sources.tabular import delta

            return _list_snapshot(root, delta.load_snapshot(root))
        case "Iceberg":
            require_extra("iceberg", "pyiceberg", f"The Iceberg table {root}")
            from lsa_pipeline.sources.tabular import iceberg

            return _list_snapshot(root, iceberg.load_snapshot(root, path if is_file else None))
    return None


def reject_table_files(directories: Directories, parquet_paths: Iterable[str]) -> None:
    """Raise InputError if an ancestor of one of `parquet_paths` is the root of a table."""
    for root, table_format in find_table_roots(directories, parquet_paths).items():
        article = "an" if table_format == "Iceberg" else "a"
        advice = (
            "Export its current snapshot to a directory outside the table, and set `path` to that export"
            if table_format == "Hudi"
            else "Set `path` to exactly that directory, and select rows with `where`"
        )
        raise InputError(
            f"{root} is {article} {table_format} table, whose Parquet files "
            f"also contain deleted and uncommitted rows. {advice}."
        )


def find_table_roots(directories: Directories, paths: Iterable[str]) -> dict[str, TableFormat]:
    """Return the ancestors of `paths` that are the root of a table."""
    checked_directories, roots = {""}, {}
    for path in paths:
        for directory in path, directories.resolve_links(path):
            while (
                directory := directory.rpartition("/")[0]
            ) not in checked_directories and not directory.endswith(":/"):
                checked_directories.add(directory)
                if table_format := detect_table(directories, directory):
                    roots[directory] = table_format
    return roots


def detect_table(directories: Directories, directory: str) -> TableFormat | None:
    # Access is often limited to the source's own directory, which must not make its ancestors an error.
    for name, table_format in _FORMAT_BY_MARKER.items():
        with suppress(AccessDeniedError):
            if directories.exists(f"{directory}/{name}"):
                return table_format
    metadata = f"{directory}/metadata"
    with suppress(AccessDeniedError):
        is_listable = directories.exists(metadata) and directories.is_directory(metadata)
        if is_listable and any(map(ICEBERG_METADATA_NAME.fullmatch, directories.list_names(metadata))):
            return "Iceberg"
    return None


def _list_snapshot(root: str, snapshot: TableSnapshot) -> TableListing:
    # A new listing, since an earlier one may predate the snapshot.
    directories, files, digest = open_directories(root), [], xxh3_128()
    directories.list_names(root, recursive=True)
    for path, table_file in sorted(snapshot.files.items()):
        # A shallow clone, or a table with imported files, refers to other locations.
        file_directories = directories if path.startswith(f"{root}/") else open_directories(path)
        if not (file_directories.exists(path) and (file := file_directories.get_file(path))):
            raise InputError(f"{path} does not exist, but snapshot {snapshot.id} of {root} contains it.")
        files.append(file._replace(table_file=table_file))
        columns = [
            (column.name, str(column.type), column.stored_names, column.field_id)
            for column in table_file.columns
        ]
        digest.update(
            f"{path} {columns} {table_file.constants}".encode(errors="surrogateescape")
            + table_file.deleted_rows
        )
    return TableListing(FileStatus(root, 0, digest.hexdigest(), snapshot=snapshot.id), files)
