"""The abstract directory that the local and S3 backends implement."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import msgspec

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem.permissions import STORE_MODES, PermissionModes
from lsa_pipeline.utils.hashing import compute_checksum

if TYPE_CHECKING:
    import pyarrow as pa


class StoredFile(msgspec.Struct, frozen=True):
    """The record of a written file. The field names are stored JSON keys.

    Attributes:
        path: Relative to the directory that wrote the file; in a manifest, the build's directory.
        size: In bytes.
        checksum: XXH3-128 in hexadecimal.
        rows: The number of rows, if the file is a table.
    """

    path: str
    size: int
    checksum: str
    rows: int = 0


class FileInfo(NamedTuple):
    """An entry of a directory listing."""

    name: str  # relative to the directory that was listed, so it includes the listing's `prefix`
    size: int
    modified_time: float  # seconds since the epoch


@dataclass(frozen=True)
class Directory(ABC):
    """A picklable handle that contains no credentials. Any failure of the storage raises StoreError.

    Attributes:
        url: An absolute local path, or s3://bucket/prefix.
        eager_writeback: Start flushing each local file as it is written, because `sync` will follow.
        modes: The permissions of the local files and directories that this handle creates.
        root_url: In a subdirectory's handle, the URL of the directory that was opened.
    """

    url: str
    eager_writeback: bool = False
    modes: PermissionModes = STORE_MODES
    root_url: str | None = field(default=None, compare=False)

    def get_subdirectory(self, name: str) -> Self:
        """Return a handle on the subdirectory `name`, which need not exist."""
        return replace(self, url=self._get_url(name), root_url=self.root_url or self.url)

    def write(self, name: str, data: bytes | pa.Buffer, rows: int = 0) -> StoredFile:
        """Create or replace a file atomically, and return its record."""
        self._put(name, data)
        return StoredFile(name, len(data), compute_checksum(data), rows)

    @abstractmethod
    def read(self, name: str) -> pa.Buffer:
        """Return a file's content, memory-mapped if it is local. Raises FileNotFoundError."""

    @abstractmethod
    def read_small_files(self, names: Sequence[str]) -> Sequence[bytes]:
        """Return the contents of several small files, in order. Raises FileNotFoundError."""

    def read_ranges(self, ranges: Sequence[tuple[str, int, int]]) -> list[pa.Buffer]:
        """Return the bytes of each non-empty (name, start, stop), in order. Raises FileNotFoundError."""
        return [self.read(name)[start:stop] for name, start, stop in ranges]

    def iter_json_records[T](self, names: Iterable[str], record_type: type[T]) -> Iterator[T]:
        """Decode small JSON files on demand, skipping those deleted, or emptied by a power failure."""
        for name in names:
            with suppress(FileNotFoundError, msgspec.DecodeError):
                yield msgspec.json.decode(self.read_small_files([name])[0], type=record_type)

    @abstractmethod
    def put_if_absent(self, name: str, data: bytes) -> None:
        """Create a file atomically and durably. Raises FileExistsError if it exists."""

    @abstractmethod
    def exists(self, name: str) -> bool:
        """Return whether `name` exists."""

    @abstractmethod
    def list_files(self, prefix: str = "") -> list[FileInfo]:
        """List the subdirectory `prefix` recursively, sorted by name. A missing directory has no files."""

    @abstractmethod
    def list_names(self, start_after: str = "") -> Sequence[str]:
        """Return the names directly in this directory that sort after `start_after`, in any order."""

    @abstractmethod
    def delete(self, names: Iterable[str]) -> None:
        """Delete files, ignoring those that do not exist."""

    @abstractmethod
    def sync(self, names: Iterable[str]) -> None:
        """Block until the files are durable."""

    @abstractmethod
    def remove_empty_directories(self) -> None:
        """Remove this directory and its subdirectories if empty. There must be no concurrent writer."""

    def has_versioning(self) -> bool:
        """Return whether the storage is known to retain deleted files, as a versioned bucket does."""
        return False

    @abstractmethod
    def _put(self, name: str, data: bytes | pa.Buffer) -> None:
        """Create or replace a file atomically."""

    def _get_url(self, name: str) -> str:
        # Names also come from manifests, and a corrupt one must not cause a deletion outside the directory.
        if ".." in name.replace("\\", "/").split("/"):
            raise StoreError(f"The name {name!r} resolves to a path outside {self.url}.")
        return f"{self.url}/{name}".rstrip("/")


@contextmanager
def translate_errors(
    url: object,
    action: str,
    *passthrough_errors: type[Exception],
    backend_errors: tuple[type[Exception], ...] = (OSError,),
) -> Iterator[None]:
    """Re-raise `backend_errors`, except `passthrough_errors`, as a StoreError with `action` and `url`."""
    try:
        yield
    except passthrough_errors:
        raise
    except backend_errors as error:
        raise StoreError(f"Cannot {action} {url}: {error}") from error
