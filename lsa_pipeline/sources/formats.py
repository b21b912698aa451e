"""Selecting a file's format, compression and reader by its suffix."""

import posixpath
from importlib import import_module
from types import ModuleType

from lsa_pipeline.sources.spec import Source

_SUFFIXES_BY_FORMAT = {
    "csv": ".csv .tsv .tab",
    "xlsx": ".xlsx .xlsm .xlsb .xls .ods",
    "json": ".json .jsonl .ndjson",
    "parquet": ".parquet .pq",
    "gift": ".gift",
    "aiken": ".aiken",
    "text": ".txt .text",
    "markdown": ".md .markdown",
    "html": ".html .htm .xhtml",
    "docx": ".docx",
    "pptx": ".pptx .ppsx",
    "pdf": ".pdf",
}
_FORMAT_BY_SUFFIX = {
    suffix: name for name, suffixes in _SUFFIXES_BY_FORMAT.items() for suffix in suffixes.split()
}
_COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}

# These are also recognized by content; see `exams.detection`.
EXAM_BANK_FORMATS = ("moodle", "gift", "aiken", "qti")
# The format of a query's result and of a table in memory. Its module, `tabular.streams`, has only read_span.
STREAM_FORMAT = "stream"
# The module of each table format. It defines:
#   split_file(file, source, shard_bytes) -> list[RecordSpan]
#   read_span(file, source, span, layout) -> RowBatch
#   read_first_rows(file) -> list[list[str]]
TABLE_READERS = {
    "csv": "tabular.csv",
    "xlsx": "tabular.excel.reader",
    "json": "tabular.json",
    "parquet": "tabular.parquet",
    STREAM_FORMAT: "tabular.streams",
    **dict.fromkeys(EXAM_BANK_FORMATS, "exams.reader"),
}
# The module of each document format. It defines parse_document(data, encoding, omitted) -> list[TextBlock].
DOCUMENT_READERS = {
    "text": "documents.plain_text",
    "markdown": "documents.markdown",
    "html": "documents.html",
    "docx": "documents.office.docx",
    "pptx": "documents.office.pptx",
    "pdf": "documents.pdf.parser",
}


def get_compression(path: str) -> str | None:
    return _COMPRESSION_BY_SUFFIX.get(path[path.rfind(".") :].lower())


def split_suffix(path: str) -> tuple[str, str]:
    """Return the stem and the format's suffix: `a/b.CSV.gz` gives `a/b` and `.csv`."""
    stem, suffix = posixpath.splitext(path)
    if suffix.lower() in _COMPRESSION_BY_SUFFIX:
        stem, suffix = posixpath.splitext(stem)
    return stem, suffix.lower()


def get_format(path: str, source: Source) -> str | None:
    """Return the format in which `source` reads `path`, or None if the suffix is unknown."""
    if source.is_stream:
        return STREAM_FORMAT
    format_name = _FORMAT_BY_SUFFIX.get(split_suffix(path)[1])
    return source.format or ("csv" if format_name == "text" and source.reads_tables_only else format_name)


def import_reader(format_name: str) -> ModuleType:
    """Import the format's module on demand, because some of the parsing libraries are slow to import."""
    return import_module(f"{__package__}.{TABLE_READERS.get(format_name) or DOCUMENT_READERS[format_name]}")
