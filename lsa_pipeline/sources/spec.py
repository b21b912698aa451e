"""The model of one entry in the configuration's `sources` list."""

import codecs
import os
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    field_validator,
    model_validator,
)

from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.sources.database_url import DatabaseUrl
from lsa_pipeline.sources.memory_table import MemoryTable, convert_table
from lsa_pipeline.utils.durations import parse_duration
from lsa_pipeline.utils.validation import ConfigModel


def _to_name_list(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    # YAML parses an unquoted `true` or `no` as a boolean.
    return [str(item).lower() if isinstance(item, bool) else item for item in items]


NameList = Annotated[tuple[str, ...], BeforeValidator(_to_name_list)]
# A kind's name is also a directory name in the store.
KindName = Annotated[str, Field(pattern=r"^\w[\w -]*$", max_length=60)]
FormatName = Literal[
    "csv",
    "xlsx",
    "json",
    "parquet",
    "moodle",
    "gift",
    "aiken",
    "qti",
    "text",
    "markdown",
    "html",
    "docx",
    "pptx",
    "pdf",
]
AnswerForm = Literal["letter", "number", "index", "text"]

# A placeholder can be used as a column name. Its value comes from the record's location.
FILE_PLACEHOLDER, DIRECTORY_PLACEHOLDER, CHAPTER_PLACEHOLDER = PLACEHOLDERS = ("$file", "$folder", "$chapter")

# A source without files has one of these prefixes and its kind as its `path`, for messages and manifests.
_QUERY_PREFIX, _DATA_PREFIX = "<query>/", "<data>/"


def _convert_data(value: object) -> MemoryTable:
    try:
        return convert_table(value)
    except InputError as error:
        raise ValueError(str(error)) from None


PathOrTable = Annotated[
    str | MemoryTable,
    PlainValidator(
        lambda value: os.fspath(value) if isinstance(value, str | os.PathLike) else _convert_data(value)
    ),
]

# For each setting, the setting that it requires.
_REQUIRED_SETTINGS = {
    "database": "query",
    "query": "database",
    "parts": "id",
    "part_id": "parts",
    "weight": "parts",
    "wide": "parts",
    "ignore": "wide",
    "answer": "text",
    "options": "answer",
    "answer_as": "answer",
}
_MUTUALLY_EXCLUSIVE_SETTINGS = [
    ("database", "data"),
    ("wide", "part_id"),
    ("wide", "weight"),
    ("parts", "group_by"),
    ("parts", "answer"),
    ("background", "parts"),
    ("background", "group_by"),
]


class Source(ConfigModel):
    """Input files, a query or a table, and the settings that convert their content to objects of one kind.

    The names, order and defaults of the fields are part of stored fingerprints. See docs/sources.md.

    Attributes:
        kind: The kind of the objects.
        path: Files, directories, globs, zip archives or lakehouse tables; local paths or fsspec URLs.
        id: The columns that form an object's id.
        text: The columns that form an object's text.
        keep: Further columns to publish.
        columns: The column names of files that have no header.
        answer: The column of an exam item's answer key.
        options: The columns of an exam item's options.
        answer_as: How the answer key refers to an option. By default it is inferred.
        where: The accepted values of each column that rows are filtered by.
        group_by: For each composed kind, the column that names an object's group.
        parts: The kind of the parts that the objects are composed of.
        part_id: The columns that form a part's id.
        weight: The column of a part's weight.
        wide: Whether the table has one column for each part.
        ignore: The columns of a wide table that are not parts.
        background: Whether the text only trains the space, and is not published.
        max_rejects: The share of records that may be rejected.
        format: The format of all files. By default each file's suffix selects it.
        encoding: The encoding of text files.
        sheet: The sheet to read from a workbook.
        decimal: The decimal mark of numbers that are stored as text. By default it is inferred.
        passage_chars: The maximum length of a document's passages.
        max_age: The maximum age of the newest file, such as `26h`.
        database: Instead of `path`, the URL of a PostgreSQL or SQLite database. Dumps omit its password.
        query: The SQL query to run on `database`.
        data: Instead of `path`, a pandas, Polars or Arrow table. Dumps omit it.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    kind: KindName
    path: NameList = Field(min_length=1)
    id: NameList = ()
    text: NameList = ()
    keep: NameList = ()
    columns: NameList = ()
    answer: str | None = None
    options: NameList = ()
    answer_as: AnswerForm | None = None
    where: dict[str, NameList] = Field(default_factory=dict)
    group_by: dict[KindName, str] = Field(default_factory=dict)
    parts: KindName | None = None
    part_id: NameList = ()
    weight: str | None = None
    wide: bool = False
    ignore: NameList = ()
    background: bool = False
    max_rejects: float = Field(default=0, ge=0, lt=1)
    format: FormatName | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    passage_chars: int = Field(default=1500, ge=40, le=1_000_000)
    # Excluded from dumps, and so from fingerprints, because it does not affect the content.
    max_age: timedelta | None = Field(default=None, gt=timedelta(), exclude=True)
    # Absent from dumps unless set, so that the fingerprints of file sources stay the same.
    database: (
        Annotated[DatabaseUrl, PlainValidator(DatabaseUrl.parse), PlainSerializer(str, return_type=str)]
        | None
    ) = Field(default=None, exclude_if=lambda value: value is None)
    query: str | None = Field(default=None, exclude_if=lambda value: value is None)
    data: Annotated[MemoryTable, PlainValidator(_convert_data)] | None = Field(default=None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _add_stream_path(cls, settings: Any) -> Any:
        for setting, prefix in ("database", _QUERY_PREFIX), ("data", _DATA_PREFIX):
            if isinstance(settings, dict) and settings.get(setting) is not None:
                path = f"{prefix}{settings.get('kind')}"
                paths = _to_name_list(settings.get("path", path))  # a dump has the path
                if [str(item).partition(" (")[0] for item in paths] != [path]:
                    raise ValueError(f"`path` and `{setting}` cannot be used in one source")
                return settings | {"path": paths}
        return settings

    @field_validator("max_age", mode="before")
    @classmethod
    def _parse_max_age(cls, value: Any) -> timedelta | None:
        if value is None or isinstance(value, timedelta):
            return value
        if not (str(value)[:1].isdigit() and str(value)[-1].isalpha()):
            raise ValueError(f"expected a number with a unit, such as 26h or 7d, found {value!r}")
        return parse_duration(value)

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}. Try utf-8, utf-16, cp1252 or cp1251.") from None
        return codecs.lookup(name).name.removesuffix("-sig")

    @model_validator(mode="after")
    def _check_setting_combinations(self) -> Self:
        for setting, required_setting in _REQUIRED_SETTINGS.items():
            if getattr(self, setting) and not getattr(self, required_setting):
                raise ValueError(f"`{setting}` needs `{required_setting}` as well")
        for first, second in _MUTUALLY_EXCLUSIVE_SETTINGS:
            if getattr(self, first) and getattr(self, second):
                raise ValueError(f"`{first}` and `{second}` cannot be used in one source")
        for setting in ("max_age", "format", "sheet", "columns") if self.database else ("max_age",):
            if self.is_stream and getattr(self, setting):
                raise ValueError(f"`{setting}` needs `path`, since it applies only to files")
        if self.parts and not (self.part_id or self.wide):
            raise ValueError("`parts` needs `part_id`, or `wide: true` for a column per part")
        if self.kind == self.parts or self.kind in self.group_by:
            raise ValueError(f"objects of kind {self.kind!r} cannot be parts of their own kind")
        if self.keep and not (self.id or self.text):
            raise ValueError("`keep` needs `text`, or `id` to add columns to objects of another source")
        return self

    @model_validator(mode="after")
    def _check_column_names(self) -> Self:
        reserved_names = {"id", "text", "_file", "_row", *(("part_id", "weight") if self.parts else ())}
        for name in self.keep:
            if name.casefold() in reserved_names:
                raise ValueError(
                    f"a kept column cannot be named {name!r}: the name is reserved or used twice"
                )
            reserved_names.add(name.casefold())
        for name in self.group_by.values():
            if name.startswith("$") and name not in PLACEHOLDERS:
                raise ValueError(f"unknown name {name!r} in `group_by`. {suggest_name(name, PLACEHOLDERS)}")
        return self

    @property
    def is_stream(self) -> bool:
        """Whether the rows come from `database` or `data`, and not from files."""
        return self.path[0].startswith((_QUERY_PREFIX, _DATA_PREFIX))

    def remove_input(self) -> Self:
        """Return a copy without the table and the database's URL, which tasks must not carry or log."""
        return self.model_copy(update={"database": None, "data": None}) if self.is_stream else self

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The distinct columns that the settings name, without placeholders."""
        names = [*self.id, *self.text, *self.keep, *self.part_id, *filter(None, (self.answer, self.weight))]
        names += [*self.options, *self.where, *self.group_by.values()]
        return tuple(name for name in dict.fromkeys(names) if name not in PLACEHOLDERS)

    @property
    def reads_tables_only(self) -> bool:
        """Whether a setting applies only to tables, so that documents are skipped."""
        return bool(self.named_columns or self.columns or self.parts or self.sheet)

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The columns that form the text. Empty for a source that has only parts or only attributes."""
        return self.text if self.text or self.parts or self.keep else ("text",)


def assign_stream_paths(sources: Iterable[Source]) -> tuple[Source, ...]:
    """Give the second query or table of a kind a path like `<query>/KIND (2)`, so that default ids differ."""
    counts, results = Counter[str](), []
    for source in sources:
        if source.is_stream:
            counts[source.kind] += 1
            suffix = f" ({counts[source.kind]})" if counts[source.kind] > 1 else ""
            source = source.model_copy(update={"path": (source.path[0].partition(" (")[0] + suffix,)})
        results.append(source)
    return tuple(results)
