"""Recognizing the exam banks among files whose suffix is also used for other content."""

import zipfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from lxml import etree

from lsa_pipeline.sources.exams import aiken, gift, qti
from lsa_pipeline.sources.formats import split_suffix
from lsa_pipeline.sources.input_files import FileStatus, is_remote, iter_utf8_blocks, open_file
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.office_archive import ARCHIVE_ERRORS
from lsa_pipeline.sources.spec import PLACEHOLDERS, Source

SAMPLE_BYTES = 65_536
_MANIFEST_SAMPLE_BYTES = 16_000_000
_CONCURRENT_DOWNLOADS = 16

type KnownFormats = Mapping[tuple[str, int, str], str]  # by path, size and ETag; "" if the file is no bank


def detect_bank_formats(
    files: Iterable[FileStatus], source: Source, known_formats: KnownFormats | None = None
) -> dict[str, str]:
    """Return, by path, the format of each exam bank among the text, XML and zip files in `files`."""
    is_whole_document = bool(source.id) and set(source.id) <= set(PLACEHOLDERS)
    if source.format or source.parts or source.columns or source.sheet or is_whole_document:
        return {}
    candidates = [file for file in files if split_suffix(file.path)[1] in (".txt", ".text", ".xml", ".zip")]

    def find_format(file: FileStatus) -> str | None:
        # A local file has no ETag, and its path and size do not identify its content.
        if file.etag and known_formats and (key := (file.path, file.size, file.etag)) in known_formats:
            return known_formats[key]
        return _detect_format(file, source.encoding)

    with ThreadPoolExecutor(_CONCURRENT_DOWNLOADS) as pool:
        map_files = pool.map if any(is_remote(file.path) for file in candidates) else map
        formats = list(map_files(find_format, candidates))
    return {file.path: name for file, name in zip(candidates, formats, strict=True) if name}


def _detect_format(file: FileStatus, encoding: str) -> str | None:
    suffix = split_suffix(file.path)[1]
    if suffix == ".zip":
        return "qti" if _is_qti_package(file) else None
    try:
        # An XML file declares its own encoding, and "utf-8" leaves the bytes as they are.
        sample = next(iter_utf8_blocks(file, "utf-8" if suffix == ".xml" else encoding), b"")[:SAMPLE_BYTES]
    except UnreadableFileError:
        return None  # the reader of the suffix reports it
    if suffix == ".xml":
        return detect_xml_format(sample)
    return detect_text_format(sample)


def detect_text_format(sample: bytes) -> str | None:
    text = sample.decode("utf-8-sig", "replace")
    if "{" in text and gift.is_gift(text):
        return "gift"
    return "aiken" if "answer" in text.lower() and aiken.is_aiken(text) else None


def detect_xml_format(sample: bytes) -> str | None:
    parser = etree.XMLPullParser(["start"], recover=True, resolve_entities=False)
    parser.feed(sample.lstrip())
    tag = next((qti.normalize_tag(element.tag) for _, element in parser.read_events()), "")
    return "moodle" if tag == "quiz" else "qti" if tag in qti.ROOT_TAGS else None


def _is_qti_package(file: FileStatus) -> bool:
    try:
        with open_file(file) as stream, zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                # zipfile bounds the output of these two methods only.
                if qti.is_manifest(member.filename) and member.compress_type <= zipfile.ZIP_DEFLATED:
                    with archive.open(member) as manifest:
                        text = manifest.read(_MANIFEST_SAMPLE_BYTES).replace(b"\0", b"").decode("latin-1")
                    return bool(qti.RESOURCE_TYPE.search(text))
    except ARCHIVE_ERRORS:
        return False
    return False
