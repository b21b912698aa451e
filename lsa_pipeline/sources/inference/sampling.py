"""Reading the header and a sample of the rows of a table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.database_url import DatabaseUrl
from lsa_pipeline.sources.formats import DOCUMENT_READERS, import_reader, split_suffix
from lsa_pipeline.sources.input_files import add_fingerprint
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.listing import ListedFile
from lsa_pipeline.sources.plan import plan_sources
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.tabular.text_columns import cast_to_text

MAX_SAMPLE_ROWS = 200_000
_SHARD_BYTES = 16_000_000
_MAX_SAMPLE_BYTES = 100_000_000
_FIRST_ROW_COUNT = 100


@dataclass
class TableSample:
    """A query, or files that have the same columns.

    Attributes:
        name: The table's name, or the first file's path without its suffix.
        settings: The source's `path` and, without a header, `columns`; or its `database` and `query`.
        columns: The cells of the first rows, by column name.
        database: The URL to connect to, which `settings` has without its password.
    """

    name: str
    settings: dict[str, Any]
    columns: dict[str, list[str]]
    database: DatabaseUrl | None = None

    def read_columns(self, names: Sequence[str], row_limit: int = MAX_SAMPLE_ROWS) -> dict[str, list[str]]:
        """Return the cells of about `row_limit` rows. Raises InputError if a build could not read them."""
        settings: dict[str, Any] = self.settings | ({"database": self.database} if self.database else {})
        source = Source(kind="table", text=tuple(names), **settings)
        plan = plan_sources([source], shard_bytes=_SHARD_BYTES, row_limit=row_limit)
        columns, size = {name: list[str]() for name in names}, 0
        for split in (split for shard in plan.shards for split in shard.splits):
            if len(columns[names[0]]) >= row_limit or size >= _MAX_SAMPLE_BYTES:
                break
            try:
                if not (layout := split.span.layout):
                    raise UnreadableFileError(*split.span.error or ("cannot be read",))
                batch = import_reader(split.format).read_span(split.file, source, split.span, layout)
            except UnreadableFileError as error:
                raise InputError(f"{split.file.path}: {error.reason}") from error
            if batch.rejects:
                raise InputError(f"{split.file.path}, {batch.rejects[0].location}: {batch.rejects[0].reason}")
            size += split.span.text_bytes
            for name, cells in columns.items():
                cells += cast_to_text(batch.columns[name]).to_pylist()
        return columns


def sample_query(
    database: DatabaseUrl, settings: dict[str, Any], table_name: str, column_names: list[str]
) -> TableSample:
    sample = TableSample(table_name, settings, {name: [] for name in column_names}, database)
    try:
        sample.columns = sample.read_columns(column_names, _FIRST_ROW_COUNT) if column_names else {}
    except InputError:  # a column that is not text, such as a BLOB, stays empty
        for name in column_names:
            with suppress(InputError):
                sample.columns |= sample.read_columns([name], _FIRST_ROW_COUNT)
    return sample


def sample_file(listed_file: ListedFile) -> TableSample | None:
    """Return None if the file is a document. Raises UnreadableFileError."""
    is_text = listed_file.format == "text"
    if listed_file.format in DOCUMENT_READERS and not is_text:
        return None
    reader = import_reader("csv" if is_text else listed_file.format)
    rows = [
        [cell.strip() for cell in row]
        for row in reader.read_first_rows(add_fingerprint(listed_file.file))
        if any(row)
    ]
    if is_text and (len(rows) < 3 or len(set(map(len, rows))) > 1 or len(rows[0]) < 2):
        return None
    if not rows:
        raise UnreadableFileError("is empty")
    has_header = listed_file.format in ("json", "parquet")
    if not has_header:
        value_counts = [sum(map(bool, row)) for row in rows[:10]]
        # Title rows are skipped. The header may lack one name, as that of pandas' index column.
        min_count = max(value_counts) - (max(value_counts) > 2)
        rows = rows[next(index for index, count in enumerate(value_counts) if count >= min_count) :]
        # The names in a header are short, and do not recur as values in their columns.
        is_repeated = any(
            name and name == cell for row in rows[1:] for name, cell in zip(rows[0], row, strict=False)
        )
        has_header = not (is_repeated or max(map(len, rows[0])) > 60)
    names = rows[0] if has_header else _generate_column_names(rows)
    data_rows = [row for row in rows[has_header:] if len(row) >= len(names)]
    columns = {name: [row[index] for row in data_rows] for index, name in enumerate(names) if name}
    settings = {"path": [listed_file.file.path]} | ({} if has_header else {"columns": names})
    return TableSample(split_suffix(listed_file.file.path)[0], settings, columns)


def _generate_column_names(rows: list[list[str]]) -> list[str]:
    """Name the columns of a file without a header. A last column of letters is an exam's answer key."""
    column_count = len(rows[0])
    keys = {row[-1].upper() for row in rows if len(row) == column_count}  # the last row may be cut off
    if 3 < column_count <= 12 and keys <= set("ABCDEFGHIJ"):
        return ["question", *"ABCDEFGHIJ"[: column_count - 2], "key"]
    return [f"column{number}" for number in range(1, column_count + 1)]
