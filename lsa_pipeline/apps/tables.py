"""Reading a user's tables and documents for an application, with the readers that a build uses."""

import os
from collections.abc import Sequence

from lsa_pipeline.errors import MissingColumnError
from lsa_pipeline.sources import (
    FILE_COLUMN,
    RejectsError,
    Shard,
    normalize_path,
    plan_path,
    read_columns,
    read_header,
    read_shard,
)

__all__ = ["read_columns", "read_document_text", "read_documents", "read_header"]


def read_document_text(path: str | os.PathLike[str]) -> str:
    """Read the text of a document, such as a .txt, .docx or .pdf file.

    Args:
        path: A file, directory or glob. The texts of several files are concatenated.

    Returns:
        The paragraphs, separated by blank lines.

    Raises:
        InputError: A file is missing or unreadable.
    """
    return "\n\n".join(_read_texts_by_path(_plan_documents(path, "utf-8")).values())


def read_documents(path: str | os.PathLike[str], encoding: str = "utf-8") -> dict[str, str]:
    """Read the text of each document at `path`.

    Args:
        path: A file, directory or glob.
        encoding: The encoding of plain text, Markdown and HTML files.

    Returns:
        The text of each document by its path, with blank lines between paragraphs.

    Raises:
        MissingColumnError: `path` contains a table.
        InputError: A file is missing or unreadable.
    """
    shards = _plan_documents(path, encoding)
    if any(split.span.layout for shard in shards for split in shard.splits):
        raise MissingColumnError(f"{path} holds a table, and no column was named.")
    return _read_texts_by_path(shards)


def _plan_documents(path: str | os.PathLike[str], encoding: str) -> Sequence[Shard]:
    return plan_path(path, kind="document", passage_chars=1_000_000, encoding=encoding)


def _read_texts_by_path(shards: Sequence[Shard]) -> dict[str, str]:
    passages: dict[str, list[str]] = {
        normalize_path(split.file.path): [] for shard in shards for split in shard.splits
    }
    for records in map(read_shard, shards):
        if records.rejects or records.objects is None:
            raise RejectsError(records.rejects)
        for row in records.objects.select([FILE_COLUMN, "text"]).to_pylist():
            passages[row[FILE_COLUMN]].append(row["text"])
    # A passage has one line for each paragraph.
    return {path: "\n".join(texts).replace("\n", "\n\n") for path, texts in passages.items()}
