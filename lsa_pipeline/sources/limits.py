"""Limits on input size. Each is far above normal use, and stops a bad file before it exhausts memory."""

from typing import NamedTuple

MB = 1_000_000

MAX_FILE_BYTES = 1000 * MB  # of a document, workbook or JSON array, which cannot be parsed incrementally
MAX_DECOMPRESSED_BYTES = 2000 * MB  # of such a file
MAX_COMPRESSION_RATIO = 1000  # of a compressed table, once its output exceeds MIN_RATIO_CHECK_BYTES
MIN_RATIO_CHECK_BYTES = 100 * MB
MAX_ARCHIVE_ENTRIES = 200_000  # of a zip archive of input files
MAX_RECORD_BYTES = 64 * MB
MAX_HTML_DEPTH = 500
MAX_HTML_TAGS = 5_000_000  # start and end tags, also of the HTML that Markdown converts to
MAX_HTML_ATTRIBUTES = 1000  # of one element
MAX_HTML_REOPENED_ELEMENTS = 500_000  # copies that the parser makes of unclosed elements such as <b>
MAX_DOCX_PARAGRAPHS = 500_000  # a table row counts as one
MAX_DOCX_PARAGRAPH_CHARS = 5_000_000
MAX_DOCX_TREE_NODES = 2_000_000  # tags and attributes in memory at once: of a paragraph, a row or the styles
MAX_WORKBOOK_METADATA_NODES = 3_000_000  # tags and attributes of the styles, or of the sheet list
MAX_WORKBOOK_EMPTY_CELLS = 50_000_000  # in the rows and columns that contain a value
MAX_HEADER_ROWS = 50  # the header is searched for among this many first rows
SAMPLE_ROW_COUNT = 1000  # rows from which a file's decimal mark, answer form and JSON keys are inferred


class ScaledLimit(NamedTuple):
    """A limit that grows with the stored size, so that only a large file may use much memory."""

    minimum: int
    per_stored_byte: int

    def compute_limit(self, stored_bytes: int) -> int:
        return max(self.minimum, self.per_stored_byte * stored_bytes)


# The stored size is that of the parts that are parsed, so images do not raise a limit.
MAX_WORKBOOK_BYTES = ScaledLimit(100 * MB, 100)  # of the decompressed parts, and of the text of all cells
MAX_WORKBOOK_CELLS = ScaledLimit(2_000_000, 1)
MAX_DOCX_XML_BYTES = ScaledLimit(50 * MB, 100)
MAX_DOCX_TEXT_CHARS = ScaledLimit(20_000_000, 20)
MAX_ARCHIVE_BYTES = ScaledLimit(100 * MB, 200)  # of all decompressed members


class UnreadableFileError(Exception):
    """A file cannot be parsed. `read_shard` returns it as a reject, so that all such files are reported.

    Attributes:
        reason: What is wrong, worded to follow the file's name: "is empty".
        location: Such as "line 3"; empty for the whole file.
    """

    def __init__(self, reason: str, location: str = "") -> None:
        super().__init__(reason, location)
        self.reason, self.location = reason, location


def check_size(description: str, size: int, limit: int, location: str = "") -> None:
    """Raise UnreadableFileError if `size` exceeds `limit`. Both are in bytes."""
    if size > limit:
        reason = f"{description} is over the limit of {limit / MB:,.0f} MB: at least {size:,} bytes"
        raise UnreadableFileError(reason, location)


def check_count(description: str, count: int, limit: int, location: str = "") -> None:
    """Raise UnreadableFileError if `count` exceeds `limit`. `description` is a plural noun: "cells"."""
    if count > limit:
        raise UnreadableFileError(
            f"has at least {count:,} {description}, over the limit of {limit:,}", location
        )
