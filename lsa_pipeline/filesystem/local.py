"""The local backend: atomic writes by rename, and put-if-absent by hard link."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lsa_pipeline.filesystem.base import Directory, FileInfo, translate_errors

if TYPE_CHECKING:
    import pyarrow as pa

PARTIAL_SUFFIX = ".partial"  # of a temporary file, which remains if its writer is killed
# The errors from a file system without F_FULLFSYNC, such as an SMB share.
_UNSUPPORTED_ERRNOS = {errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL}


def map_file(path: str | os.PathLike[str]) -> pa.Buffer:
    """Memory-map a file for reading. Raises OSError."""
    import pyarrow as pa  # commands that only read the commit log start faster without it

    with pa.memory_map(os.fspath(path)) as mapped_file:
        return mapped_file.read_buffer()


def write_atomically(
    path: Path, data: bytes | pa.Buffer, *, mode: int = 0o666, eager_writeback: bool = False
) -> None:
    """Create or replace `path` by renaming a temporary file. The parent must exist. Raises OSError."""
    with _write_temporary_file(path, data, mode, eager_writeback) as temporary_path:
        temporary_path.replace(path)


@contextmanager
def _write_temporary_file(
    path: Path, data: bytes | pa.Buffer, mode: int, eager_writeback: bool = False
) -> Iterator[Path]:
    """Yield a new sibling of `path` that contains `data`, and delete it on exit."""
    temporary_path = Path(f"{path}.{os.urandom(6).hex()}{PARTIAL_SUFFIX}")
    try:
        with open(temporary_path, "wb", opener=partial(os.open, mode=mode)) as file:
            file.write(data)
            if eager_writeback and hasattr(os, "posix_fadvise"):
                # On Linux this starts the writeback and does not wait for it.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        yield temporary_path
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _sync_paths(paths: Sequence[Path]) -> None:
    """Block until `paths`, which must be on one device, would survive a power failure."""
    import fcntl  # POSIX only, and readers do not need it

    for path in paths:
        with _open_descriptor(path) as descriptor:
            os.fsync(descriptor)
    # On macOS, fsync leaves the data in the drive's volatile cache. One F_FULLFSYNC flushes all of it.
    if paths and (full_fsync := getattr(fcntl, "F_FULLFSYNC", None)):
        with _open_descriptor(paths[0]) as descriptor:
            try:
                fcntl.fcntl(descriptor, full_fsync)
            except OSError as error:
                if error.errno not in _UNSUPPORTED_ERRNOS:
                    raise


@contextmanager
def _open_descriptor(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class LocalDirectory(Directory):
    """A directory on a POSIX file system."""

    def read(self, name: str) -> pa.Buffer:
        with translate_errors(path := self._get_url(name), "read", FileNotFoundError):
            return map_file(path)

    def read_small_files(self, names: Sequence[str]) -> Sequence[bytes]:
        with translate_errors(self.url, "read", FileNotFoundError):
            return [Path(self._get_url(name)).read_bytes() for name in names]

    def put_if_absent(self, name: str, data: bytes) -> None:
        self._create_parents(path := Path(self._get_url(name)))
        with (
            translate_errors(path, "write", FileExistsError),
            _write_temporary_file(path, data, self.modes.file) as temporary_path,
        ):
            _sync_paths([temporary_path])
            # Unlike opening with mode "x", a link never makes the name visible before the content.
            os.link(temporary_path, path)
            _sync_paths(self._list_parents(path))

    def exists(self, name: str) -> bool:
        with translate_errors(path := self._get_url(name), "read"):
            return Path(path).exists()

    def list_files(self, prefix: str = "") -> list[FileInfo]:
        with translate_errors(path := self._get_url(prefix), "list"):
            return sorted(self._walk_files(path))

    def list_names(self, start_after: str = "") -> Sequence[str]:
        with translate_errors(self.url, "list"), suppress(FileNotFoundError):
            return [name for name in os.listdir(self.url) if name > start_after]
        return []

    def delete(self, names: Iterable[str]) -> None:
        for path in map(self._get_url, names):
            with translate_errors(path, "delete"):
                Path(path).unlink(missing_ok=True)

    def sync(self, names: Iterable[str]) -> None:
        paths = [Path(self._get_url(name)) for name in names]
        with translate_errors(self.url, "write"):
            _sync_paths([*paths, *{parent for path in paths for parent in self._list_parents(path)}])

    def remove_empty_directories(self) -> None:
        for directory, _, _ in os.walk(self.url, topdown=False):
            with suppress(OSError):
                os.rmdir(directory)

    def _put(self, name: str, data: bytes | pa.Buffer) -> None:
        self._create_parents(path := Path(self._get_url(name)))
        with translate_errors(path, "write"):
            write_atomically(path, data, mode=self.modes.file, eager_writeback=self.eager_writeback)

    def _list_parents(self, path: Path) -> list[Path]:
        """Return the directories from the parent of `path` up to the root, inclusive."""
        return [parent for parent in path.parents if parent.is_relative_to(self.root_url or self.url)]

    def _create_parents(self, path: Path) -> None:
        if os.path.isdir(path.parent):
            return
        *subdirectories, root = self._list_parents(path)
        with translate_errors(path, "write"):
            for directory in [*reversed(root.parents), root]:
                if not directory.is_dir():
                    directory.mkdir(self.modes.root if directory == root else 0o777, exist_ok=True)
                    # `put_if_absent` and `sync` stop at the root. fsync requires read permission.
                    if os.access(directory.parent, os.R_OK):
                        _sync_paths([directory.parent])
            for directory in reversed(subdirectories):
                # `parents` covers a concurrent prune, which removes empty directories.
                directory.mkdir(self.modes.directory, parents=True, exist_ok=True)

    def _walk_files(self, directory: str) -> Iterator[FileInfo]:
        # Another process may delete an entry between the listing and the `stat` call.
        with suppress(FileNotFoundError), os.scandir(directory) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    yield from self._walk_files(entry.path)
                    continue
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    yield FileInfo(entry.path[len(self.url) + 1 :], status.st_size, status.st_mtime)
