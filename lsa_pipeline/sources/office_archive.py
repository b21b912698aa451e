"""The ZIP container of an Office or OpenDocument file, read within size limits."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterable
from typing import IO
from urllib.parse import unquote

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.limits import ScaledLimit, UnreadableFileError

COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    LookupError,
    ValueError,
    OverflowError,
    EOFError,
    RuntimeError,
)


def check_not_encrypted(data: bytes) -> None:
    if data.startswith(COMPOUND_FILE_SIGNATURE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise UnreadableFileError("is encrypted. Save a copy without a password")


def check_expansion(size: int, stored_bytes: int, scaled_limit: ScaledLimit, location: str) -> None:
    """Raise UnreadableFileError if the decompressed `size` exceeds the limit for `stored_bytes`."""
    limit = min(scaled_limit.compute_limit(stored_bytes), limits.MAX_DECOMPRESSED_BYTES)
    if size > limit:
        raise UnreadableFileError(
            f"the decompressed size, {size:,} bytes from {stored_bytes:,} stored, "
            f"is over the limit of {limit:,}",
            location,
        )


def _normalize_name(name: str) -> str:
    return name.replace("\\", "/").lower()


def get_relationships_name(part_name: str) -> str:
    """Return the part that lists the relationships of `part_name`, or of the package if it is ""."""
    directory, base_name = posixpath.split(part_name)
    return posixpath.join(directory, "_rels", f"{base_name}.rels")


class OfficeArchive:
    """Part names are case-insensitive. Methods raise one of ARCHIVE_ERRORS for a damaged file."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._members = {_normalize_name(member.filename): member for member in self._zip.infolist()}
        self.names = self._members.keys()

    def check_decompressed_size(self, names: Iterable[str], scaled_limit: ScaledLimit) -> int:
        """Return the stored size of the parts `names`. Raises UnreadableFileError over `scaled_limit`."""
        members = [self._members[name] for name in names]
        stored_bytes = min(len(self.data), sum(member.compress_size for member in set(members)))
        if members:
            largest_name = max(members, key=lambda member: member.file_size).filename
            check_expansion(
                sum(member.file_size for member in members), stored_bytes, scaled_limit, largest_name
            )
        return stored_bytes

    def resolve_target(self, source_name: str, target: str) -> str:
        """Return the part that the URI `target` in `source_name` refers to, or "" if it is missing."""
        path = posixpath.join("/", posixpath.dirname(source_name), target.replace("\\", "/"))
        path = posixpath.normpath(path).lstrip("/")
        return next((name for name in (path.lower(), unquote(path).lower()) if name in self.names), "")

    def get_sizes(self, name: str) -> tuple[int, int]:
        """Return the stored and the decompressed size of a part."""
        return self._members[name].compress_size, self._members[name].file_size

    def open_part(self, name: str) -> IO[bytes]:
        member = self._members[name]
        # zipfile bounds the output of these two methods only, and the file formats allow no others.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile(f"{name} uses compression method {member.compress_type}")
        return self._zip.open(member)

    def read_part(self, name: str) -> bytes:
        """Decompress at most the declared size. A part that understates it fails the CRC check."""
        with self.open_part(name) as stream:
            return stream.read(self._members[name].file_size + 1)

    def replace_parts(self, replacements: dict[str, bytes]) -> bytes:
        """Return the archive's bytes with new content for the parts in `replacements`."""
        if not replacements:
            return self.data
        output = io.BytesIO(self.data)
        with zipfile.ZipFile(output, "a") as copy:
            # The old content stays in the file, but no directory entry refers to it.
            for member in copy.infolist()[:]:
                if _normalize_name(member.filename) in replacements:
                    copy.filelist.remove(member)
                    copy.NameToInfo.pop(member.filename, None)
            for name, content in replacements.items():
                copy.writestr(self._members[name].filename, content)
        return output.getvalue()
