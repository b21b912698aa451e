"""A zip archive as a directory of input files. Nothing is extracted to disk."""

import posixpath
import stat
import zipfile
from collections import defaultdict
from contextlib import suppress

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources import limits
from lsa_pipeline.sources.directories import Directories
from lsa_pipeline.sources.input_files import ArchiveMember, FileStatus, open_file
from lsa_pipeline.sources.limits import UnreadableFileError, check_count, check_size

_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800


class ArchiveDirectories(Directories):
    """The members of `archive`, whose paths start with the archive's own.

    Raises InputError if the archive is damaged, encrypted or over a limit.
    """

    def __init__(self, archive: FileStatus) -> None:
        self._files: dict[str, FileStatus] = {}
        self._names = defaultdict[str, set[str]](set, {archive.path: set()})  # by directory
        try:
            for member in _list_members(archive):
                self._add_member(archive, member)
        except UnreadableFileError as error:
            raise InputError(f"{archive.path}: {error.reason}.") from error

    def list_names(self, directory: str, prefix: str = "", *, recursive: bool = False) -> list[str]:
        return [name for name in self._names.get(directory, ()) if name.startswith(prefix)]

    def exists(self, path: str) -> bool:
        return path in self._files or path in self._names

    def get_file(self, path: str) -> FileStatus | None:
        return self._files.get(path)

    def is_directory(self, path: str) -> bool:
        return path in self._names

    def _add_member(self, archive: FileStatus, member: zipfile.ZipInfo) -> None:
        name = member.filename
        if not member.flag_bits & _UTF8_FLAG:  # macOS and Info-ZIP write UTF-8 without declaring it
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        path = archive.path + posixpath.normpath("/" + name.replace("\\", "/").lstrip("/"))
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise UnreadableFileError("is encrypted. Create the archive without a password")
        # zipfile bounds the output of these two methods only.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnreadableFileError(
                f"{name!r} uses compression method {member.compress_type}. Use Deflate, or extract it"
            )
        if path in self._files:
            raise UnreadableFileError(f"contains two files named {name!r}")
        location = ArchiveMember(
            archive, member.header_offset, member.compress_type, member.compress_size, member.CRC
        )
        self._files[path] = FileStatus(
            path, member.file_size, "", archive.mtime_ns, archive.etag, member=location
        )
        while len(path) > len(archive.path):
            path, _, name = path.rpartition("/")
            self._names[path].add(name)


def _list_members(archive: FileStatus) -> list[zipfile.ZipInfo]:
    """Return the regular files of `archive`, after checking its limits."""
    with open_file(archive) as stream:
        try:
            entries = zipfile.ZipFile(stream).infolist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise UnreadableFileError(f"is damaged or is not a zip archive ({error})") from error
    check_count("entries", len(entries), limits.MAX_ARCHIVE_ENTRIES)
    size = sum(entry.file_size for entry in entries)
    check_size("the decompressed size", size, limits.MAX_ARCHIVE_BYTES.compute_limit(archive.size))
    return [
        entry
        for entry in entries
        if not (entry.filename.endswith(("/", "\\")) or stat.S_ISLNK(entry.external_attr >> 16))
    ]
