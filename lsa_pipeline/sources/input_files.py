"""Reading an input file, local, remote or in an archive, and verifying that it is as it was planned."""

import codecs
import io
import os
import struct
import unicodedata
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any, NamedTuple, cast

import pyarrow as pa
from xxhash import xxh3_128, xxh3_128_hexdigest

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources import limits
from lsa_pipeline.sources.formats import get_compression
from lsa_pipeline.sources.limits import UnreadableFileError, check_size
from lsa_pipeline.sources.remote_files import (
    create_changed_error,
    get_etag,
    is_http,
    is_remote,
    open_filesystem,
)
from lsa_pipeline.sources.table_files import TableFile

BLOCK_BYTES = 1 << 21
S3_REQUEST_BYTES = 1 << 23
_MAX_HTTP_DOWNLOAD_BYTES = 64 * limits.MB  # a larger file needs a server that supports range requests
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field


class ArchiveMember(NamedTuple):
    """The location of a file in a zip archive, so that opening it does not parse the directory again."""

    archive: FileStatus
    header_offset: int
    compression_method: int
    compressed_size: int
    crc: int


class FileStatus(NamedTuple):
    """The metadata of an input when it was listed: a file, the root of a table, or a query's result.

    Attributes:
        path: An absolute path or a URL. A member of a zip archive has the path `ARCHIVE/NAME`.
        size: The stored size in bytes; of an archive's member, the decompressed size.
        fingerprint: The XXH3-128 hash of the content; empty until the file is hashed.
        mtime_ns: The modification time of a local file, used only to detect a change during a build.
        etag: The ETag of a remote file. Equal content can have different ETags, so it is not a fingerprint.
        snapshot: Of a table's root or a query's result, the snapshot that was read.
        member: Of a file in a zip archive, its location there.
        table_file: Of a data file of a Delta or Iceberg table, its columns and deleted rows.
    """

    path: str
    size: int
    fingerprint: str
    mtime_ns: int = 0
    etag: str = ""
    snapshot: str = ""
    member: ArchiveMember | None = None
    table_file: TableFile | None = None


def normalize_path(path: str) -> str:
    """Convert a path to the form that records and messages use, which is equal on every system and locale.

    Args:
        path: A path from the operating system, which may contain surrogate escapes.

    Returns:
        `path` in NFC, with backslash escapes for the bytes that are not UTF-8.
    """
    return unicodedata.normalize(
        "NFC", path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )


def open_file(file: FileStatus) -> AbstractContextManager[IO[bytes]]:
    """Open the stored bytes. Raises InputError if the ETag, or the size or mtime, differs from `file`."""
    if file.member:
        return _open_member(file, file.member)
    return _open_remote_file(file) if is_remote(file.path) else _open_local_file(file)


@contextmanager
def _open_remote_file(file: FileStatus) -> Iterator[IO[bytes]]:
    with open_filesystem(file.path) as filesystem:
        if is_s3 := file.path.startswith("s3://"):
            stream = filesystem.open(file.path, cache_type="none")
            info = stream.details
        else:
            filesystem.invalidate_cache()
            info = filesystem.info(file.path)
            if is_http(file.path) and (file.size <= _MAX_HTTP_DOWNLOAD_BYTES or info["size"] is None):
                stream = io.BytesIO(filesystem.cat_file(file.path))
            else:
                stream = filesystem.open(file.path, cache_type="none")
    if get_etag(info) != file.etag or info["size"] not in (file.size, None):
        raise create_changed_error(file.path)
    with stream:
        yield cast(IO[bytes], _RemoteStream(stream, file.path))
    # s3fs makes each request conditional on the ETag. Other backends may have served two versions.
    if not is_s3 and file.etag:
        with open_filesystem(file.path) as filesystem:
            filesystem.invalidate_cache()
            if get_etag(filesystem.info(file.path)) != file.etag:
                raise create_changed_error(file.path)


class _RemoteStream(io.IOBase):
    """Translates the errors of each read. Many have the types of parser errors, and would reject a file."""

    def __init__(self, stream: Any, path: str) -> None:
        self._stream, self._path = stream, path

    def read(self, size: int | None = -1) -> bytes:
        with open_filesystem(self._path):
            return self._stream.read(-1 if size is None else size)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._stream.seek(offset, whence)
        return self._stream.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


@contextmanager
def _open_member(file: FileStatus, member: ArchiveMember) -> Iterator[IO[bytes]]:
    info = zipfile.ZipInfo(file.path)
    info.file_size, info.CRC = file.size, member.crc
    info.compress_type, info.compress_size = member.compression_method, member.compressed_size
    with open_file(member.archive) as stream:
        try:
            stream.seek(max(0, member.header_offset))
            stream.seek(sum(_ZIP_LOCAL_HEADER.unpack(stream.read(_ZIP_LOCAL_HEADER.size))), os.SEEK_CUR)
            yield zipfile.ZipExtFile(stream, "r", info)  # type: ignore[misc]  # it implements IO[bytes]
        except (zipfile.BadZipFile, zlib.error, struct.error, EOFError) as error:
            raise InputError(f"{file.path} is damaged in its archive ({error}).") from error


@contextmanager
def _open_local_file(file: FileStatus) -> Iterator[IO[bytes]]:
    try:
        stream = open(file.path, "rb", buffering=0)  # noqa: SIM115 (only errors of `open` are translated)
    except OSError as error:
        raise InputError(f"{file.path} cannot be read: {error.strerror}.") from error
    with stream:
        try:
            yield stream
        except Exception:
            _check_unchanged(file)  # a concurrent write may have caused the error
            raise
        _check_unchanged(file)


def _check_unchanged(file: FileStatus) -> None:
    try:
        status = os.stat(file.path)
    except FileNotFoundError as error:
        raise create_changed_error(file.path) from error
    if (status.st_size, status.st_mtime_ns) != (file.size, file.mtime_ns):
        raise create_changed_error(file.path)


def add_fingerprint(file: FileStatus) -> FileStatus:
    """Return `file` with a fingerprint, hashing its content unless it already has one."""
    if file.fingerprint:
        return file
    digest = xxh3_128()
    block_bytes = S3_REQUEST_BYTES if is_remote(file.path) else BLOCK_BYTES
    with open_file(file) as stream:
        for start in range(0, file.size, block_bytes):
            digest.update(stream.read(min(block_bytes, file.size - start)))
    return file._replace(fingerprint=digest.hexdigest())


def _iter_decompressed_blocks(stream: IO[bytes], file: FileStatus) -> Iterator[bytes]:
    compression = get_compression(file.path)
    if not compression:
        yield from iter(lambda: stream.read(min(BLOCK_BYTES, file.size)), b"")
        return
    from isal import igzip, isal_zlib  # twice as fast as Arrow's gzip, and decompression is serial

    reader = igzip.open(stream) if compression == "gzip" else pa.CompressedInputStream(stream, compression)
    stored_bytes = file.member.compressed_size if file.member else file.size
    size, limit = 0, max(limits.MIN_RATIO_CHECK_BYTES, limits.MAX_COMPRESSION_RATIO * stored_bytes)
    try:
        while block := reader.read(BLOCK_BYTES):
            size += len(block)
            check_size("the decompressed size", size, limit)
            yield block
    except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]  # its stub is wrong
        # Errors of the decompressors have no errno, unlike those of the underlying storage.
        if getattr(error, "errno", None):
            raise
        raise UnreadableFileError(f"is damaged or is not a {compression} file ({error})") from error


def read_file(file: FileStatus) -> bytes:
    """Return the decompressed content of a file that cannot be parsed incrementally."""
    check_size("the file's size", file.size, limits.MAX_FILE_BYTES)
    with open_file(file) as stream:
        data = stream.read(file.size) if file.member else stream.read()  # which bounds the decompression
    if not file.etag and xxh3_128_hexdigest(data) != file.fingerprint:
        raise create_changed_error(file.path)
    if not get_compression(file.path):
        return data
    output = io.BytesIO()
    for block in _iter_decompressed_blocks(io.BytesIO(data), file):
        output.write(block)
        check_size("the decompressed size", output.tell(), limits.MAX_DECOMPRESSED_BYTES)
    return output.getvalue()


def _create_decoding_error(error: UnicodeError, encoding: str, line_offset: int) -> UnreadableFileError:
    valid_prefix = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
    line_number = line_offset + valid_prefix.count(b"\n") + 1
    advice = "Save it as UTF-8, or set the source's `encoding`, such as cp1252 or utf-16"
    return UnreadableFileError(f"is not {encoding} text. {advice}", f"line {line_number}")


def decode_text(data: bytes | memoryview, encoding: str = "utf-8", line_offset: int = 0) -> str:
    """Decode `data`, which follows `line_offset` lines of its file, and remove a byte-order mark.

    Raises UnreadableFileError, which names the line, if `data` is not valid in `encoding`.
    """
    try:
        return str(data, encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise _create_decoding_error(error, encoding, line_offset) from error


def iter_utf8_blocks(file: FileStatus, encoding: str) -> Generator[bytes]:
    """Yield a text file's content, decompressed and transcoded to UTF-8. UTF-8 input is not validated."""
    with open_file(file) as stream:
        blocks = _iter_decompressed_blocks(stream, file)
        if encoding == "utf-8":
            yield from blocks
            return
        line_count = 0
        try:
            for text in codecs.iterdecode(blocks, encoding):
                line_count += text.count("\n")
                yield text.encode()
        except UnicodeError as error:
            raise _create_decoding_error(error, encoding, line_count) from error
