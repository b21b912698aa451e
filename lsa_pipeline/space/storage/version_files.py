"""Verified, memory-mapped reads of a version's files. Files on S3 go through a private local cache."""

import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa

from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.filesystem.local import LocalDirectory, map_file, write_atomically
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.utils.arrow import deserialize_parquet
from lsa_pipeline.utils.concurrency import map_in_threads
from lsa_pipeline.utils.hashing import compute_checksum
from lsa_pipeline.utils.paths import get_user_cache_directory

logger = logging.getLogger(__name__)

_CACHE_SUFFIX = ".cached"
_MAX_IDLE_SECONDS = 2 * 24 * 3600  # long enough for the next nightly version to reuse unchanged files


def read_file(version: BuildFiles, file: StoredFile) -> pa.Buffer:
    """Return the content of `file`. Raise StoreError if it differs from what was published."""
    if isinstance(version.directory, LocalDirectory):
        return version.read(file, verify=True)
    # The checksum is hashed again so that a manifest cannot choose the path.
    cache_path = get_user_cache_directory() / (compute_checksum(file.checksum.encode()) + _CACHE_SUFFIX)
    with suppress(OSError):
        if compute_checksum(data := map_file(cache_path)) == file.checksum:
            os.utime(cache_path)
            return data
    data = version.read(file, verify=True)
    try:
        _write_cache_entry(cache_path, data)
        return map_file(cache_path)
    except OSError as error:
        logger.warning("Cannot cache %s, so it stays in memory: %s", file.path, error)
        return data


def read_files(version: BuildFiles, files: Sequence[StoredFile]) -> list[pa.Buffer]:
    """Read `files` in parallel."""
    return map_in_threads(partial(read_file, version), files)


def read_parquet(version: BuildFiles, files: Sequence[StoredFile]) -> pa.Table:
    """Read and decode Parquet `files` in parallel, as one table."""
    tables = map_in_threads(lambda file: deserialize_parquet(read_file(version, file)), files)
    return concatenate_tables(tables)


def concatenate_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenate with nulls for missing columns, since the sources of a kind may keep different columns."""
    table = pa.concat_tables(tables, promote_options="default")
    for index, column in enumerate(table.columns):
        # Arrow combines a column's chunks to take or sort rows, and a `string` array is limited to 2 GB.
        if column.type == pa.string() and column.nbytes >= 2**31 - 1:
            table = table.set_column(index, table.field(index).name, column.cast(pa.large_string()))
    return table


def _write_cache_entry(path: Path, data: pa.Buffer) -> None:
    """Evict idle entries, including abandoned temporary files, and write `path` for its owner only."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    for entry_path in path.parent.glob(f"*{_CACHE_SUFFIX}*"):
        with suppress(FileNotFoundError):
            if entry_path.stat().st_mtime < time.time() - _MAX_IDLE_SECONDS:
                entry_path.unlink()
    write_atomically(path, data, mode=0o600)
