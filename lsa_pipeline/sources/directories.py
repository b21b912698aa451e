"""Listing directories, local and remote. Every failure is raised, whereas library globs suppress it."""

import glob
import os
import posixpath
import stat
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.sources.input_files import FileStatus
from lsa_pipeline.sources.remote_files import get_etag, is_http, is_remote, open_filesystem


class AccessDeniedError(InputError):
    """The permissions do not allow listing a directory or reading a file's metadata."""


class Directories(ABC):
    """A tree of input files. Paths are absolute, and have no trailing slash."""

    @abstractmethod
    def list_names(self, directory: str, prefix: str = "", *, recursive: bool = False) -> list[str]:
        """Return the names that start with `prefix`. `recursive` says that subdirectories will follow."""

    @abstractmethod
    def exists(self, path: str) -> bool:
        """Return whether `path` is a file or a directory."""

    @abstractmethod
    def get_file(self, path: str) -> FileStatus | None:
        """Return the status of a path that was listed or exists, or None for a directory."""

    @abstractmethod
    def is_directory(self, path: str) -> bool:
        """Return whether a path that was listed or exists is a directory."""

    def resolve_links(self, path: str) -> str:
        return path

    def find_root(self, path: str) -> tuple[str, FileStatus | None]:
        """Return the longest existing ancestor of `path`, or `path`, and its status if it is a file."""
        root = path
        while not self.exists(root):
            root = root.rpartition("/")[0]
        file = self.get_file(root)
        if root != path and (file or not glob.has_magic(path[len(root) :])):
            suggestion = (
                "" if file else suggest_name(path[len(root) :].split("/")[1], sorted(self.list_names(root)))
            )
            raise InputError(f"{path} does not exist. {suggestion}".strip())
        return root, file


class LocalDirectories(Directories):
    """The file system's root is the empty string."""

    def list_names(self, directory: str, prefix: str = "", *, recursive: bool = False) -> list[str]:
        try:
            return [name for name in os.listdir(directory or "/") if name.startswith(prefix)]
        except OSError as error:
            raise _translate_os_error(directory, error) from error

    def exists(self, path: str) -> bool:
        """Return True for a broken symbolic link too."""
        try:
            os.lstat(path or "/")
        except FileNotFoundError, NotADirectoryError:
            return False
        except OSError as error:
            raise _translate_os_error(path, error) from error
        return True

    def get_file(self, path: str) -> FileStatus | None:
        """Return the file's status, or None for a directory."""
        try:
            status = os.stat(path or "/")
        except OSError as error:
            raise _translate_os_error(path, error) from error
        if stat.S_ISDIR(status.st_mode):
            return None
        return FileStatus(path, status.st_size, "", status.st_mtime_ns)

    def is_directory(self, path: str) -> bool:
        return os.path.isdir(path)

    def resolve_links(self, path: str) -> str:
        return os.path.realpath(path or "/").replace(os.sep, "/").rstrip("/")


def _translate_os_error(path: str, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError) and os.path.islink(path):
        return InputError(f"{path} is a broken symbolic link to {os.readlink(path)}.")
    error_type = AccessDeniedError if isinstance(error, PermissionError) else InputError
    return error_type(f"{path} cannot be read: {error.strerror}.")


class S3Directories(Directories):
    """Key prefixes as directories. The listings are cached. A path may be both a file and a directory."""

    def __init__(self) -> None:
        self._files: dict[str, FileStatus] = {}
        self._names: dict[str, set[str]] = defaultdict(set)  # by directory
        self._completely_listed: set[str] = set()
        self._recursively_listed: set[str] = set()

    def find_root(self, path: str) -> tuple[str, FileStatus | None]:
        """Return the longest ancestor of `path` that has no wildcard, and its status if it is a file."""
        if glob.has_magic(path.split("/")[2]):
            raise InputError(f"{path}: the bucket name cannot contain a wildcard.")
        root = path
        while (info := self._get_info(root)) is None and glob.has_magic(root):
            root = posixpath.dirname(root)
            if not glob.has_magic(root):
                break
        if root == path and info and info["type"] == "file":
            return root, FileStatus(path, info["size"], "", etag=info["ETag"].strip('"'))
        return root, None

    def list_names(self, directory: str, prefix: str = "", *, recursive: bool = False) -> list[str]:
        """With `recursive`, the subdirectories are cached by the same requests, 1,000 keys for each."""
        if directory not in (self._recursively_listed if recursive else self._completely_listed):
            self._fetch_listing(directory, "" if recursive else prefix, recursive)
        return [name for name in self._names.get(directory, ()) if name.startswith(prefix)]

    def exists(self, path: str) -> bool:
        directory, _, name = path.rpartition("/")
        return name in self.list_names(directory, name)

    def get_file(self, path: str) -> FileStatus | None:
        return self._files.get(path)

    def is_directory(self, path: str) -> bool:
        return path in self._names

    def _get_info(self, path: str) -> dict[str, Any] | None:
        # S3 may answer 403 for a missing key, which a pattern usually is.
        missing_errors = [FileNotFoundError, PermissionError] if glob.has_magic(path) else [FileNotFoundError]
        with open_filesystem(path) as filesystem, suppress(*missing_errors):
            return filesystem.info(path)
        return None

    def _fetch_listing(self, directory: str, prefix: str, recursive: bool) -> None:
        from lsa_pipeline.filesystem.s3_client import iter_listing_entries  # s3fs is slow to import

        directories, prefix_url = {directory}, f"{directory}/{prefix}"
        with open_filesystem(prefix_url, AccessDeniedError) as filesystem:
            for path, entry in iter_listing_entries(filesystem, prefix_url, recursive=recursive):
                directories.update(self._add_ancestors(path.removesuffix("/"), directory))
                if path.endswith("/"):  # a common prefix, or an empty directory's placeholder
                    self._names.setdefault(path[:-1], set())
                    directories.add(path[:-1])
                else:
                    self._files[path] = FileStatus(path, entry["Size"], "", etag=entry["ETag"].strip('"'))
        if recursive:
            self._recursively_listed |= directories
            self._completely_listed |= directories
        elif not prefix:
            self._completely_listed.add(directory)

    def _add_ancestors(self, path: str, root: str) -> Iterator[str]:
        """Add `path` to each directory from its parent up to `root`, and yield those."""
        while len(path) > len(root):
            path, _, name = path.rpartition("/")
            self._names[path].add(name)
            yield path


class FsspecDirectories(Directories):
    """The URLs of any other fsspec backend. The listings are cached. An HTTP URL is always one file."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, Any] | None] = {}  # fsspec's `info`; None if the path is missing
        self._names: dict[str, list[str]] = {}  # by directory

    def find_root(self, path: str) -> tuple[str, FileStatus | None]:
        root = path
        while glob.has_magic(root) and not is_http(path):
            root = root.rpartition("/")[0]
        if root.endswith(":/"):
            raise InputError(f"{path}: the first segment of a URL cannot contain a wildcard.")
        if not self.exists(root):
            raise InputError(f"{root} does not exist, or its server cannot be reached.")
        return root, self.get_file(root)

    def list_names(self, directory: str, prefix: str = "", *, recursive: bool = False) -> list[str]:
        if directory not in self._names:
            with open_filesystem(directory, AccessDeniedError) as filesystem:
                filesystem.invalidate_cache()
                parent = filesystem._strip_protocol(directory).strip("/")
                # A listing may include the directory's placeholder, and in adlfs files of its siblings.
                entries = {
                    posixpath.basename(name): entry
                    for entry in filesystem.ls(directory, detail=True)
                    if posixpath.dirname(name := entry["name"].strip("/")) == parent
                }
            self._names[directory] = list(entries)
            self._entries |= {f"{directory}/{name}": entry for name, entry in entries.items()}
        return [name for name in self._names[directory] if name.startswith(prefix)]

    def exists(self, path: str) -> bool:
        if path not in self._entries and path.rpartition("/")[0] not in self._names:
            self._entries[path] = None
            with open_filesystem(path, AccessDeniedError) as filesystem, suppress(FileNotFoundError):
                filesystem.invalidate_cache()
                self._entries[path] = info = dict(filesystem.info(path))
                if info["type"] == "file" and info["size"] is None:  # a response without Content-Length
                    info["size"] = len(filesystem.cat_file(path))
        return self._entries.get(path) is not None

    def get_file(self, path: str) -> FileStatus | None:
        info = self._entries.get(path)
        if not info or self.is_directory(path):
            return None
        return FileStatus(path, int(info["size"]), "", etag=get_etag(info))

    def is_directory(self, path: str) -> bool:
        info = self._entries.get(path)
        return info is not None and info["type"] == "directory" and not is_http(path)


def open_directories(path: str) -> Directories:
    """Return a new view, without cached listings, of the file system that contains `path`."""
    if not is_remote(path):
        return LocalDirectories()
    return S3Directories() if path.startswith("s3://") else FsspecDirectories()
