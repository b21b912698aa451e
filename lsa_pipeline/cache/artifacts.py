"""Reading and copying the files that stages have written."""

import pyarrow as pa

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.utils.arrow import deserialize_ipc, deserialize_parquet


def read_file(directory: Directory, file: StoredFile) -> pa.Buffer:
    """Read `file`, or raise `StoreError` if it is missing."""
    try:
        return directory.read(file.path)
    except FileNotFoundError:
        raise StoreError(f"{directory.url}/{file.path} is missing.") from None


def read_table(directory: Directory, file: StoredFile) -> pa.Table:
    """Read `file` as an Arrow IPC table."""
    return deserialize_ipc(read_file(directory, file))


def read_parquet(directory: Directory, file: StoredFile, columns: list[str] | None = None) -> pa.Table:
    """Read `columns`, by default all, of the Parquet `file`."""
    return deserialize_parquet(read_file(directory, file), columns)


def copy_file(source: Directory, file: StoredFile, target: Directory, name: str) -> StoredFile:
    """Copy `file` to `name` in `target`, or raise `StoreError` if its checksum does not match."""
    copied_file = target.write(name, read_file(source, file), file.rows)
    if copied_file.checksum != file.checksum:
        raise StoreError(
            f"{source.url}/{file.path} is damaged: expected checksum {file.checksum}, "
            f"actual {copied_file.checksum}."
        )
    return copied_file
