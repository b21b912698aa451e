"""Inferring the settings of each source, and the relations between tables."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.inference import naming
from lsa_pipeline.sources.inference.discovery import Inventory
from lsa_pipeline.sources.inference.sampling import TableSample
from lsa_pipeline.sources.tabular.column_mapping import OPTION_NAME
from lsa_pipeline.text.normalization import normalize_name

_WEIGHT_NAME = re.compile(r"weight|hours|minutes|time|share|percent|frequency")
_ANSWER_NAME = re.compile(r"key|answer|answer[ _]key|correct(?:[ _]\w+)?")
_WORD = re.compile(r"[^\W\d_](?![-+]?\d)")  # a letter that is not the `e` of an exponent
_JSON_START = re.compile(r"""\[?\s*\{\s*["']""")
_RESERVED_KINDS = "passage", "manual", "item", "test"
_MIN_WORDS_PER_TEXT = 3
_MIN_GROUP_SIZE = 2  # on average
_MIN_MATCHING_SHARE = 0.9  # of a column's values, for it to refer to another table or to repeat it


@dataclass
class InferredSource:
    """The inferred settings of one source.

    Attributes:
        settings: The fields of a `Source`.
        comments: Notes for the user who edits the configuration.
        is_usable: Whether `settings` are complete. An incomplete source is rendered as a comment.
    """

    settings: dict[str, Any]
    comments: list[str] = field(default_factory=list)
    is_usable: bool = True


@dataclass
class _Table:
    """A table with the roles of its columns."""

    sample: TableSample
    text: str | None = None
    answer: str | None = None
    id: str | None = None  # its values are unique
    rows: dict[str, list[str]] = field(
        default_factory=dict
    )  # a larger sample of the columns that may be used
    error: str = ""

    def create_source(
        self, kind: str, *comments: str, is_usable: bool = True, **settings: Any
    ) -> InferredSource:
        header = f"Columns: {', '.join(self.sample.columns)}"
        if "columns" in self.sample.settings:
            header = "These files seem to have no header, so `columns` names theirs."
        settings = (
            {"kind": kind} | self.sample.settings | {name: value for name, value in settings.items() if value}
        )
        return InferredSource(settings, [header, *comments], is_usable)

    def find_titles(self, kind: str, key: str | None) -> list[str]:
        """Return the columns with the titles of `kind`, whose objects the column `key` identifies, if any."""
        object_count = self._count_distinct(key) if key else len(self.rows[self.text or ""])
        # A title that repeats along with a coarser key is the title of what that key identifies.
        other_keys = [
            name
            for name in self.rows
            if naming.is_id_column(name)
            and 1 < self._count_distinct(name) < _MIN_MATCHING_SHARE * object_count
        ]
        return [
            name
            for name in self.rows
            if naming.is_title_column(name, kind)
            and (not key or self._count_distinct(key, name) == object_count)
            and not any(
                self._count_distinct(other, name) == self._count_distinct(other) for other in other_keys
            )
            # A `label` that many rows share is a class.
            and (naming.split_words(name)[-1] == "title" or 2 * self._count_distinct(name) > object_count)
        ]

    def _count_distinct(self, *names: str) -> int:
        return len(set(zip(*(self.rows[name] for name in names), strict=True)))


@dataclass
class _Kind:
    ids: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    part_kinds: set[str] = field(default_factory=set)
    titles: set[str] = field(default_factory=set)


def infer_sources(
    paths: Sequence[str], exclude: Sequence[str] = ()
) -> tuple[list[InferredSource], list[str]]:
    """Infer one source for the documents, one for the exam banks, and one or more for each table.

    Args:
        paths: Files, directories, globs, URLs, or the URLs of databases.
        exclude: Directories that are never listed.

    Returns:
        The sources, and notices about the files that were skipped.

    Raises:
        InputError: A path matches no file of a known format.
    """
    inventory = Inventory(exclude)
    for path in paths:
        inventory.add_path(path)
    builder = _SourceBuilder()
    if inventory.document_paths:
        settings = {"kind": "passage", "path": inventory.document_paths, "group_by": {"manual": "$file"}}
        builder.sources.append(
            InferredSource(settings, ["Documents are split into passages; each file is also a manual."])
        )
    if inventory.bank_paths:
        settings = {"kind": "item", "path": inventory.bank_paths, "group_by": {"test": "$file"}}
        builder.sources.append(
            InferredSource(settings, ["Each question is an item, and each bank is a test."])
        )
    builder.add_tables(list(map(_analyze_table, inventory.tables)))
    return builder.sources, inventory.notices


def _analyze_table(sample: TableSample) -> _Table:
    table, names = _Table(sample), list(sample.columns)
    options = [name for name in names if OPTION_NAME.fullmatch(normalize_name(name))]
    answers = [name for name in names if options and _ANSWER_NAME.fullmatch(normalize_name(name))]
    # Only distinct values count, since text is long and varied, unlike a title that many rows repeat.
    words_per_row = {
        name: sum(map(_count_words, set(values))) / max(1, len(values))
        for name, values in sample.columns.items()
    }
    id_names = list(filter(naming.is_id_column, names))
    text_names = [
        name
        for name in names
        if not (answers and name in options + answers)
        and words_per_row[name] >= _MIN_WORDS_PER_TEXT
        and not (name in id_names or naming.is_contact_column(name))
    ]
    if text_names:
        table.text = max(
            text_names,
            key=lambda name: (normalize_name(name) in ("text", "description"), words_per_row[name]),
        )
        table.answer = answers[0] if answers else None
    used_names = [
        name
        for name in names
        if name in (*id_names, table.text, names[0])
        or naming.has_title_word(name)
        or naming.derive_entity(name) == naming.OCCUPATION
    ]
    try:
        table.rows = sample.read_columns(used_names) if used_names else {}
    except InputError as error:
        table.text, table.error = None, str(error)
    unique_names = (name for name in id_names if _is_unique(table.rows.get(name, [""])))
    table.id = next(unique_names, None)
    return table


def _count_words(value: str) -> int:
    """Return 0 for a JSON object and for a list of numbers, such as an embedding."""
    return len(value.split()) if _WORD.search(value) and not _JSON_START.match(value) else 0


def _is_unique(values: list[str]) -> bool:
    return len(set(values) - {""}) == len(values)


def _compute_share(values: Iterable[str], known_values: set[str]) -> float:
    matches = [value in known_values for value in values]
    return sum(matches) / max(1, len(matches))


@dataclass
class _SourceBuilder:
    """Adds the sources of tables, each in relation to the kinds that earlier ones created."""

    sources: list[InferredSource] = field(default_factory=list)
    kinds: dict[str, _Kind] = field(default_factory=dict)

    def add_tables(self, tables: list[_Table]) -> None:
        # A table with ids defines its texts, which others may repeat.
        for table in sorted(
            (table for table in tables if table.text),
            key=lambda table: (not table.id, -len(set(table.rows[table.text or ""]))),
        ):
            self._add_texts(table)
        remaining = [table for table in tables if not table.text and not self._add_parts(table)]
        for table in remaining:
            if not self._add_titles(table):
                comment = (
                    table.error or "No column looks like text. Name `text`, or `id` with `parts` or `keep`."
                )
                kind = next(naming.iter_kind_names(table.id, table.sample.name))
                self.sources.append(table.create_source(kind, comment, is_usable=False))

    def _add_texts(self, table: _Table) -> None:
        assert table.text
        texts, ids = set(table.rows[table.text]) - {""}, set(table.rows[table.id]) if table.id else set()
        comments = [] if table.id else ["No column contains unique ids, so ids are derived from row numbers."]
        if table.answer:
            is_first = "item" not in self.kinds and not any(
                source.settings["kind"] == "item" for source in self.sources
            )
            self.kinds.setdefault("item", _Kind())
            # The ids of two exam tables may collide.
            settings: dict[str, Any] = {
                "id": is_first and table.id,
                "text": table.text,
                "answer": table.answer,
            }
            self.sources.append(
                table.create_source("item", *comments, **settings, group_by={"test": "$file"})
            )
            return
        name = self._choose_kind(table, ids)
        if reason := self._find_redundancy(table, texts, ids):
            if not (self._add_titles(table) or self._add_parts(table)):
                self.sources.append(
                    table.create_source(
                        name, f"Omitted: {reason}.", is_usable=False, id=table.id, text=table.text
                    )
                )
            return
        kind = self.kinds.setdefault(name, _Kind())
        kind.ids, kind.texts = kind.ids | ids, texts
        group_column, group_name = self._choose_group(table, name)
        titles = [] if kind.titles else table.find_titles(name, table.id)
        kind.titles.update(*(table.rows[title] for title in titles))
        group_by = group_column and {group_name: group_column}
        self.sources.append(
            table.create_source(name, *comments, id=table.id, text=table.text, keep=titles, group_by=group_by)
        )
        if group_column:
            group = self.kinds.setdefault(group_name, _Kind())
            group.ids.update(table.rows[group_column])
            group.part_kinds.add(name)
            self._add_titles(table, group_name, group_column)

    def _find_redundancy(self, table: _Table, texts: set[str], ids: set[str]) -> str | None:
        """Return why the table adds no objects to the earlier ones, or None if it does."""
        for name, kind in self.kinds.items():
            if _compute_share(texts, kind.texts | kind.titles) > _MIN_MATCHING_SHARE:
                return f"the kind {name} already has these texts"
            if kind.texts and self._is_id_of_kind(table, table.id, name) and ids <= kind.ids:
                return f"the kind {name} already has these ids"
        if self.kinds and not table.id and naming.has_title_word(table.text or ""):
            return "these rows have only titles, and no ids"
        return None

    def _choose_kind(self, table: _Table, ids: set[str]) -> str:
        """Return a new name, or that of a composed kind whose objects this table describes."""
        for name, kind in self.kinds.items():
            if not kind.texts and self._is_id_of_kind(table, table.id, name) and ids & kind.ids:
                return name
        names = list(naming.iter_kind_names(table.id, table.sample.name))
        candidates = chain(names[:-1] or names, (f"{names[0]}_{number}" for number in count(2)))
        return next(name for name in candidates if name not in (*self.kinds, *_RESERVED_KINDS))

    def _is_id_of_kind(self, table: _Table, column: str | None, kind_name: str) -> bool:
        """Whether `column` is named after the kind, or is the plain id of a table that is."""
        return bool(column) and kind_name == next(naming.iter_kind_names(column, table.sample.name))

    def _choose_group(self, table: _Table, kind_name: str) -> tuple[str | None, str]:
        """Return the column that groups the rows, preferably into occupations, and the name of its kind."""
        candidates = []
        for column, values in table.rows.items():
            name = naming.derive_entity(column)
            if column in (table.id, table.text) or not name or name in (kind_name, *_RESERVED_KINDS):
                continue
            is_key = naming.is_id_column(column) or name == naming.OCCUPATION
            is_new = name not in self.kinds or not (
                self.kinds[name].part_kinds or self.kinds[kind_name].part_kinds
            )
            is_filled = values.count("") <= (1 - _MIN_MATCHING_SHARE) * len(values)
            if is_key and is_new and is_filled and 1 < len(set(values)) <= len(values) / _MIN_GROUP_SIZE:
                candidates.append((name != naming.OCCUPATION, not naming.is_id_column(column), column, name))
        return min(candidates, key=lambda candidate: candidate[:2])[2:] if candidates else (None, "")

    def _add_titles(self, table: _Table, name: str | None = None, column: str | None = None) -> bool:
        """Add the titles of the kind `name`, by default of the one that the table's id refers to."""
        column = column or table.id
        name = name or next((name for name in self.kinds if self._is_id_of_kind(table, column, name)), None)
        if (
            not (name and column)
            or (kind := self.kinds[name]).titles
            or kind.ids.isdisjoint(table.rows[column])
        ):
            return False
        if (titles := table.find_titles(name, column)) and "" not in table.rows[column]:
            kind.titles.update(*(table.rows[title] for title in titles))
            source = table.create_source(name, id=column, keep=titles)
            source.comments = [f"The title of each {name}."]
            self.sources.append(source)
        return bool(kind.titles)

    def _add_parts(self, table: _Table) -> bool:
        """Add a table without new text as a source of parts, if it refers to the ids of another kind."""
        if table.error or len(table.sample.columns) < 2:
            return False
        for part_name, part_kind in list(self.kinds.items()):
            if part_kind.part_kinds or not (
                settings := _infer_link_settings(table, part_name, part_kind.ids)
            ):
                continue
            name = naming.derive_entity(settings["id"]) or next(
                naming.iter_kind_names(None, table.sample.name)
            )
            kind = self.kinds.get(name, _Kind())
            if name in (part_name, *_RESERVED_KINDS) or part_name in kind.part_kinds:
                continue
            if table.text and name in self.kinds:  # more likely a cross-reference than a service record
                continue
            self.kinds[name] = kind
            kind.ids.update(table.rows.get(settings["id"], ()))
            kind.part_kinds.add(part_name)
            comments = [f"These rows name the parts that each {name} is composed of."]
            if "max_rejects" in settings:
                comments.append(
                    f"Some name an unknown {part_name}, so `max_rejects` lets the build skip them."
                )
            self.sources.append(table.create_source(name, *comments, parts=part_name, **settings))
            return True
        return False


def _infer_link_settings(table: _Table, part_name: str, part_ids: set[str]) -> dict[str, Any] | None:
    """Return the settings of a wide or a long table of links to `part_ids`, or None if it is neither."""
    first_name, *other_names = names = list(table.sample.columns)
    if len(part_ids.intersection(other_names)) > len(other_names) / 2:
        return {
            "id": first_name,
            "wide": True,
            "ignore": [name for name in other_names if name not in part_ids],
        }
    # A link's own id is unique, and its owner's id repeats.
    keys = [
        name for name, values in table.rows.items() if naming.is_id_column(name) and not _is_unique(values)
    ]
    shares = {
        name: _compute_share(table.rows[name], part_ids) for name in table.rows if naming.is_id_column(name)
    }
    # Integer ids of different kinds overlap, so a column's name decides first.
    part_column = max(
        shares, key=lambda name: (naming.derive_entity(name) == part_name, shares[name]), default=None
    )
    if not part_column or shares[part_column] <= _MIN_MATCHING_SHARE:
        return None
    keys += [first_name] if naming.derive_entity(part_column) == part_name else []
    id_column = next((name for name in keys if name != part_column), None)
    if not id_column or _is_unique(table.rows[id_column]):
        return None
    weights = [
        name
        for name in names
        if _WEIGHT_NAME.search(normalize_name(name))
        and all(re.fullmatch(r"[\d\s.,:%]+", value) for value in table.sample.columns[name])
    ]
    settings = {"id": id_column, "part_id": part_column, "weight": weights[0] if weights else None}
    return settings | (
        {"max_rejects": math.ceil((1 - shares[part_column]) * 100) / 100} if shares[part_column] < 1 else {}
    )
