"""Reading of the texts to extract skills from, in tables or documents."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lsa_pipeline.apps.skills.markup import plain_text
from lsa_pipeline.apps.tables import read_documents
from lsa_pipeline.errors import InputError, MissingColumnError
from lsa_pipeline.sources import FILE_COLUMN, ROW_COLUMN, TableInput, read_columns, resolve_table


@dataclass(frozen=True)
class InputText:
    """A text and its origin.

    Attributes:
        id: The text's id.
        text: Plain text or HTML.
        file: The file that contains it.
        row: Its row number, counting the header and blank rows; None for a document.
    """

    id: str
    text: str
    file: str = ""
    row: int | None = None


def read_texts(
    path: TableInput, text: Sequence[str] = (), *, id: str | None = None, **settings: Any
) -> list[InputText]:
    """Read one text for each row of a table, or for each document.

    Args:
        path: A file, directory or glob pattern, or a table in memory.
        text: The columns to join into a row's text. If empty, `path` must hold documents.
        id: The column of ids. By default the id is the row number, or "file:row" for several files.
        **settings: Options of `read_columns`, such as `encoding` and `sheet`.

    Returns:
        The texts in the order read, including empty ones.

    Raises:
        InputError: If a file or its HTML is unreadable, or `path` holds a table and `text` is empty.
    """
    path = resolve_table(path)
    if not text:
        if not isinstance(path, str | os.PathLike):
            raise InputError("Expected the columns of the table's texts in `text`, found none.")
        try:
            return read_document_texts(path, settings.get("encoding", "utf-8"))
        except MissingColumnError:
            raise InputError(f"{path} holds a table. Name its column of texts with --text.") from None
    table = read_columns(path, [*text, *([id] if id else [])], keep_empty=True, **settings)
    id_template = "{file}:{row}" if len(table[FILE_COLUMN].unique()) > 1 else "{row}"
    return [
        _create_input_text(
            row[id] if id else id_template.format(file=row[FILE_COLUMN], row=row[ROW_COLUMN]),
            "\n".join(row[column] for column in text if row[column]),
            row[FILE_COLUMN],
            row[ROW_COLUMN],
        )
        for row in table.to_pylist()
    ]


def read_document_texts(path: str | os.PathLike[str], encoding: str) -> list[InputText]:
    """Read one text for each document at `path`. Raise MissingColumnError if it holds a table."""
    return [
        _create_input_text(file, text, file, None) for file, text in read_documents(path, encoding).items()
    ]


def _create_input_text(id: str, text: str, file: str, row: int | None) -> InputText:
    """Validate the HTML now, since an error during extraction could not name the file and row."""
    try:
        plain_text(text)
    except InputError as error:
        raise InputError(f"{file}{f', row {row}' if row else ''}: {error}") from None
    return InputText(id, text, file, row)
