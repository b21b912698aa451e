"""Reading input files: `plan_sources` partitions them into shards, and `read_shard` returns their records.

`read_columns` reads one table outside a build. Each name is imported on first use, and each file format's
library when the first file of that format is read.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lsa_pipeline.sources.column_reader import read_columns, read_header
    from lsa_pipeline.sources.database_url import DatabaseUrl
    from lsa_pipeline.sources.documents.chunking import HEADING_SEPARATOR, TextBlock
    from lsa_pipeline.sources.documents.html import parse_markup
    from lsa_pipeline.sources.inference.rendering import render_config
    from lsa_pipeline.sources.inference.settings import InferredSource, infer_sources
    from lsa_pipeline.sources.input_files import FileStatus, normalize_path
    from lsa_pipeline.sources.limits import UnreadableFileError
    from lsa_pipeline.sources.memory_table import TableInput, resolve_table
    from lsa_pipeline.sources.parse_cache import clear_parse_cache
    from lsa_pipeline.sources.plan import SourcePlan, plan_path, plan_sources
    from lsa_pipeline.sources.read import read_shard
    from lsa_pipeline.sources.records import (
        FILE_COLUMN,
        ROW_COLUMN,
        Links,
        Reject,
        RejectsError,
        ShardRecords,
        format_row_location,
    )
    from lsa_pipeline.sources.shards import FileSplit, Shard
    from lsa_pipeline.sources.spec import NameList, Source
    from lsa_pipeline.sources.tabular.sql.postgresql import connect_postgresql

__all__ = [
    "FILE_COLUMN",
    "HEADING_SEPARATOR",
    "ROW_COLUMN",
    "DatabaseUrl",
    "FileSplit",
    "FileStatus",
    "InferredSource",
    "Links",
    "NameList",
    "Reject",
    "RejectsError",
    "Shard",
    "ShardRecords",
    "Source",
    "SourcePlan",
    "TableInput",
    "TextBlock",
    "UnreadableFileError",
    "clear_parse_cache",
    "connect_postgresql",
    "format_row_location",
    "infer_sources",
    "normalize_path",
    "parse_markup",
    "plan_path",
    "plan_sources",
    "read_columns",
    "read_header",
    "read_shard",
    "render_config",
    "resolve_table",
]

_MODULE_BY_NAME = {
    "InferredSource": "inference.settings",
    "infer_sources": "inference.settings",
    "render_config": "inference.rendering",
    "HEADING_SEPARATOR": "documents.chunking",
    "TextBlock": "documents.chunking",
    "parse_markup": "documents.html",
    "FileStatus": "input_files",
    "UnreadableFileError": "limits",
    "normalize_path": "input_files",
    "DatabaseUrl": "database_url",
    "connect_postgresql": "tabular.sql.postgresql",
    "TableInput": "memory_table",
    "resolve_table": "memory_table",
    "clear_parse_cache": "parse_cache",
    "SourcePlan": "plan",
    "plan_path": "plan",
    "plan_sources": "plan",
    "read_shard": "read",
    "FILE_COLUMN": "records",
    "ROW_COLUMN": "records",
    "Links": "records",
    "Reject": "records",
    "RejectsError": "records",
    "ShardRecords": "records",
    "format_row_location": "records",
    "FileSplit": "shards",
    "Shard": "shards",
    "NameList": "spec",
    "Source": "spec",
    "read_columns": "column_reader",
    "read_header": "column_reader",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
