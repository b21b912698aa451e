"""A taxonomy of skills, read from ESCO or O*NET files or from a custom table."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

from lsa_pipeline.cache.stage_cache import compute_fingerprint
from lsa_pipeline.errors import InputError, MissingColumnError
from lsa_pipeline.sources import TableInput, format_row_location, plan_path, read_columns, resolve_table
from lsa_pipeline.text.normalization import normalize_name

SkillType = Literal["hard", "soft", "knowledge"]

MAX_LABEL_LENGTH = 1000
# The accepted column names of each field, in order of precedence.
_COLUMN_ALIASES = {
    "label": (
        *("preferredLabel", "label", "skill", "skill name", "skill_name", "competency", "навык"),
        *("name", "tag", "название"),
        # O*NET's, from the most specific. The names with underscores are those of its SQL edition.
        *("Example", "Workplace Example", "DWA Title", "dwa_title", "IWA Title", "iwa_title"),
        *("Task", "Element Name", "element_name", "title"),
    ),
    "id": ("conceptUri", "id", "uri"),
    "type": ("skillType", "type"),
    "reuse_level": ("reuseLevel",),
    "alternatives": ("altLabels", "alternatives", "alt_labels", "aliases", "synonyms"),
    "description": ("description", "Commodity Title", "definition"),
    "translations": ("translation", "translations", "label_ru", "preferredLabel_ru"),
}
# In a table with such a column, a name or title is that of an occupation or a person, and not of a skill.
_OWNER_COLUMN = re.compile(
    r"(?:o\*?net.?)?(?:soc|isco|noc|afsc).?(?:code|group)|(?:occupation|job|person|employee).?(?:code|id)"
)
_GENERIC_LABEL_COLUMNS = ("name", "название", "title")
# Searched for anywhere in the type cell, as in "Soft skills". The first match decides.
_TYPE_PATTERNS: dict[SkillType, str] = {
    "soft": r"soft\b|transversal|common|мягк|гибк",
    "knowledge": "knowledge|знани",
    "hard": "^$|hard|skill|навык|умени",
}

logger = logging.getLogger("lsa_pipeline")


@dataclass(frozen=True)
class TaxonomyEntry:
    """One skill of a taxonomy.

    Attributes:
        id: A unique identifier.
        label: The preferred name.
        type: "hard", "soft" or "knowledge".
        alternatives: Other names.
        description: A definition, whose terms help to match the skill.
        translations: The label in other languages.
    """

    id: str
    label: str
    type: SkillType = "hard"
    alternatives: tuple[str, ...] = ()
    description: str = ""
    translations: tuple[str, ...] = ()


class Taxonomy:
    """An ordered collection of skills.

    Args:
        entries: At least one entry, each with a unique id.

    Attributes:
        by_id: The entries by id.

    Raises:
        InputError: If `entries` is empty or repeats an id.
    """

    def __init__(self, entries: Iterable[TaxonomyEntry]) -> None:
        self.entries = tuple(entries)
        self.by_id = {entry.id: entry for entry in self.entries}
        if not self.entries or len(self.by_id) < len(self.entries):
            raise InputError(
                "A taxonomy needs at least one entry, and a unique id for each; "
                f"found {len(self.entries):,} entries with {len(self.by_id):,} distinct ids."
            )

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[TaxonomyEntry]:
        return iter(self.entries)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the entries, including their field names."""
        return compute_fingerprint(self.entries)


def read_taxonomy(
    path: TableInput,
    *,
    label: str | None = None,
    soft: TableInput | None = None,
    translations: TableInput | None = None,
    **settings: Any,
) -> Taxonomy:
    """Read a table with a row for each skill. Rows with the same id, or label without ids, are merged.

    Args:
        path: A file, directory or glob pattern, or a pandas, Polars or Arrow table.
        label: The column of labels, if it has none of the recognized names.
        soft: A table of the entries whose type is "soft".
        translations: A table with the same ids, and the labels in another language.
        **settings: Options of `read_columns`, such as `encoding` and `sheet`.

    Returns:
        The taxonomy, in the order of the rows.

    Raises:
        InputError: If a table is unreadable, a label is empty or too long, an id has two labels, or
            `soft` or `translations` has none of the taxonomy's ids.
    """
    entries, encoding = _read_entries(resolve_table(path), label, settings), settings.get("encoding", "utf-8")
    if soft is not None:
        for entry in _read_matching_entries(entries, resolve_table(soft), encoding):
            entries[entry.id] = replace(entries[entry.id], type="soft")
    if translations is not None:
        for translated in _read_matching_entries(entries, resolve_table(translations), encoding):
            entry = entries[translated.id]
            entries[entry.id] = replace(
                entry,
                alternatives=_merge_names(entry.alternatives, translated.alternatives),
                translations=_merge_names(entry.translations, translated.translations or [translated.label]),
            )
    return Taxonomy(entries.values())


def _read_matching_entries(
    entries: dict[str, TaxonomyEntry], path: TableInput, encoding: str
) -> list[TaxonomyEntry]:
    """Read the entries at `path` that match one of `entries` by id or label, and give them its id."""
    ids = {entry.label: entry.id for entry in entries.values()} | {id: id for id in entries}
    others = _read_entries(path, None, {"encoding": encoding}).values()
    if not (matches := [replace(entry, id=ids[entry.id]) for entry in others if entry.id in ids]):
        raise InputError(f"{path} has none of the taxonomy's ids, such as {next(iter(entries))!r}.")
    return matches


def _read_entries(
    path: TableInput, label_column: str | None, settings: dict[str, Any]
) -> dict[str, TaxonomyEntry]:
    label_column = label_column or _find_label_column(path, settings)
    table = _read_table(path, label_column, settings)
    columns = {
        field: next(
            (table[name].to_pylist() for name in names if name in table.column_names), [""] * len(table)
        )
        for field, names in (_COLUMN_ALIASES | {"label": (label_column,)}).items()
    }
    types = {cell: _parse_skill_type(cell) for cell in dict.fromkeys(columns["type"])}
    if unknown_types := [cell for cell, skill_type in types.items() if not skill_type]:
        logger.warning(
            "%s: types other than hard, soft and knowledge, such as %r, count as hard.",
            path,
            unknown_types[0],
        )
    has_ids, entries = any(columns["id"]), dict[str, TaxonomyEntry]()
    for row, (label, id, type_cell, reuse_level, alternatives, description, translations) in enumerate(
        zip(*columns.values(), strict=True)
    ):
        label, skill_type = " ".join(label.split()), types[type_cell] or "hard"
        if not 0 < len(label) <= MAX_LABEL_LENGTH:
            raise InputError(
                f"{format_row_location(table, row)}: expected a label of 1 to {MAX_LABEL_LENGTH:,} "
                f"characters, found {len(label):,}."
            )
        if reuse_level == "transversal" and skill_type == "hard":
            skill_type = "soft"
        entry = TaxonomyEntry(
            id or label,
            label,
            skill_type,
            _split_names(alternatives),
            description,
            _split_names(translations),
        )
        if (existing := entries.setdefault(entry.id, entry)) is not entry:
            if has_ids and existing.label != label:
                raise InputError(
                    f"{format_row_location(table, row)}: the id {id!r} is that of {existing.label!r} already."
                )
            entries[entry.id] = replace(
                existing, alternatives=_merge_names(existing.alternatives, entry.alternatives)
            )
    return entries


def _parse_skill_type(cell: str) -> SkillType | None:
    return next(
        (name for name, pattern in _TYPE_PATTERNS.items() if re.search(pattern, normalize_name(cell))), None
    )


def _read_table(path: TableInput, label_column: str, settings: dict[str, Any]) -> pa.Table:
    optional = [
        name
        for field, names in _COLUMN_ALIASES.items()
        if field != "label"
        for name in names
        if name != label_column
    ]
    return read_columns(path, [label_column], optional=optional, **settings)


def _find_label_column(path: TableInput, settings: dict[str, Any]) -> str:
    """Return the first recognized name in the header. A data row may also have one, such as "Skill"."""
    row_numbers, owner_columns = {}, []
    for name in _COLUMN_ALIASES["label"]:
        with suppress(MissingColumnError):
            shards = plan_path(path, kind="table", text=(name,), **settings)
            if not shards or not (layout := shards[0].splits[0].span.layout):
                return name  # the table is empty or unreadable, which `read_columns` reports
            owners = [column for column in layout.header if _OWNER_COLUMN.fullmatch(normalize_name(column))]
            if owners and name in _GENERIC_LABEL_COLUMNS:
                owner_columns = [name, owners[0]]
            else:
                row_numbers[name] = shards[0].splits[0].span.first_row_number
    if row_numbers:
        return min(row_numbers, key=row_numbers.__getitem__)
    detail = ": its {!r} describes its {!r}".format(*owner_columns) if owner_columns else ""
    raise InputError(
        f"{path} has no column of labels, such as 'preferredLabel', 'label' or 'skill'{detail}. "
        "Name it with --label."
    )


def _split_names(cell: str) -> tuple[str, ...]:
    return _merge_names([" ".join(name.split()) for name in re.split(r"[\n|;]", cell)]) if cell else ()


def _merge_names(*name_lists: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct non-empty names, in order of first occurrence."""
    return tuple(dict.fromkeys(name for names in name_lists for name in names if name))
