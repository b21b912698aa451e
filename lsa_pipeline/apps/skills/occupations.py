"""The skills that an occupation requires, from ESCO or O*NET tables or from a published space."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc

from lsa_pipeline.apps.skills.curriculum import SkillShare
from lsa_pipeline.apps.skills.extraction import Extractor
from lsa_pipeline.errors import InputError, MissingColumnError, NotFoundError, suggest_name
from lsa_pipeline.sources import TableInput, format_row_location, read_columns, resolve_table
from lsa_pipeline.space import Space
from lsa_pipeline.text.normalization import normalize_name
from lsa_pipeline.utils.results import ResultList

OPTIONAL_SKILL_WEIGHT = 0.5

# Column names of ESCO, then of O*NET, then generic ones.
_CODE_COLUMNS = ("occupationUri", "O*NET-SOC Code", "occupation")
_TITLE_COLUMNS = ("occupationLabel", "Title")
_TEXT_COLUMNS = ("skillLabel", "Example", "Workplace Example", "Task", "skill")
_SKILL_ID_COLUMN = "skillUri"
_OPTIONAL_MARKERS = {"relationType": "optional", "In Demand": "n", "Task Type": "supplemental"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Requirement:
    """A skill or task that an occupation requires.

    Attributes:
        text: A skill's label, or a task to extract skills from.
        weight: Its importance, above 0 and at most 1.
        id: The skill's id in the taxonomy, if known.
    """

    text: str
    weight: float = 1.0
    id: str = ""


def read_occupation(
    path: TableInput, occupation: str, *, essential: bool = False, **settings: Any
) -> list[Requirement]:
    """Read one occupation's requirements from a table of occupations and their skills or tasks.

    Args:
        path: A table with ESCO's or O*NET's columns, or with the columns `occupation` and `skill`.
        occupation: The occupation's code, URI or title.
        essential: Whether to exclude the optional requirements, which otherwise have weight 0.5.
        **settings: Options of `read_columns`, such as `encoding` and `sheet`.

    Returns:
        The requirements, in the order of the rows.

    Raises:
        NotFoundError: If no row matches `occupation`.
        InputError: If the table is invalid, `occupation` is ambiguous, or it has no requirement.
    """
    path = resolve_table(path)
    rows = _read_rows(path, settings)
    columns = [column for column in (*_CODE_COLUMNS, *_TITLE_COLUMNS) if column in rows[0]]
    codes = {
        normalize_name(row[columns[0]]): row[columns[0]]
        for row in rows
        if normalize_name(occupation) in (normalize_name(row[column]) for column in columns)
    }
    if not codes:
        hint = suggest_name(
            occupation, (row[column] for column in reversed(columns) for row in rows if row[column])
        )
        raise NotFoundError(f"{path} has no occupation {occupation!r} under {' or '.join(columns)}. {hint}")
    if len(codes) > 1:
        raise InputError(
            f"{path} has several occupations called {occupation!r}: {', '.join(codes.values())}. Name one."
        )
    requirements = []
    # Rows are selected by code, since the title may be on only one of them.
    for row in (row for row in rows if normalize_name(row[columns[0]]) in codes):
        is_optional = any(
            normalize_name(row.get(column, "")) == value for column, value in _OPTIONAL_MARKERS.items()
        )
        text = next((row[column] for column in _TEXT_COLUMNS if row.get(column)), "")
        if (text or row.get(_SKILL_ID_COLUMN)) and not (is_optional and essential):
            requirements.append(
                Requirement(
                    text, OPTIONAL_SKILL_WEIGHT if is_optional else 1.0, row.get(_SKILL_ID_COLUMN, "")
                )
            )
    if not requirements:
        raise InputError(
            f"{path} marks nothing as {'essential to' if essential else 'a skill of'} {occupation!r}."
        )
    return requirements


def published_occupation(space: Space, kind: str, id: str) -> list[Requirement]:
    """List the texts of a published object and of its parts, recursively, as requirements.

    Args:
        space: The space that contains the object.
        kind: The object's kind.
        id: The object's id.

    Returns:
        One requirement for each distinct text, with the weights scaled to a maximum of 1.

    Raises:
        NotFoundError: If `kind` or `id` is unknown.
    """
    weights = defaultdict[str, float](float)
    for text, weight in _iterate_weighted_texts(space, kind, id, 1.0):
        weights[text] += weight
    max_weight = max(weights.values(), default=0)
    return [Requirement(text, weight / max_weight) for text, weight in weights.items() if weight > 0]


def required_skills(extractor: Extractor, requirements: Sequence[Requirement]) -> ResultList[SkillShare]:
    """Map requirements to taxonomy entries: by id, or else by label, or else by extraction from the text.

    Args:
        extractor: Supplies the taxonomy, and extracts skills from tasks.
        requirements: The occupation's requirements. A warning is logged if some match no entry.

    Returns:
        The skills by descending share, which is the largest weight of a requirement that has the skill.
    """
    by_id = extractor.taxonomy.by_id
    by_label = {normalize_name(entry.label): entry for entry in extractor.taxonomy}
    entries = {
        requirement: by_id.get(requirement.id) or by_label.get(normalize_name(requirement.text))
        for requirement in requirements
    }
    texts = [requirement.text for requirement, entry in entries.items() if not entry]
    extracted = dict(zip(texts, extractor.extract(texts), strict=True))
    requirements_by_skill, unmatched = defaultdict(list), []
    for requirement, entry in entries.items():
        skill_ids = [entry.id] if entry else [skill.id for skill in extracted[requirement.text]]
        for id in skill_ids:
            requirements_by_skill[id].append(requirement)
        if not skill_ids:
            unmatched.append((requirement.text or requirement.id)[:80])
    if unmatched:
        logger.warning(
            "%d of the occupation's %d skills or tasks match nothing in the taxonomy, such as %r.",
            len(unmatched),
            len(entries),
            unmatched[0],
        )
    shares = [
        SkillShare(
            id,
            by_id[id].label,
            by_id[id].type,
            max(source.weight for source in sources),
            tuple(source.text or source.id for source in sources),
        )
        for id, sources in requirements_by_skill.items()
    ]
    return ResultList(
        sorted(shares, key=lambda skill: (-skill.share, -len(skill.sources), skill.label)), SkillShare
    )


def _read_rows(path: TableInput, settings: dict[str, Any]) -> list[dict[str, str]]:
    skill_columns = _SKILL_ID_COLUMN, *_TEXT_COLUMNS
    for column in _CODE_COLUMNS:
        try:
            table = read_columns(
                path, [column], optional=[*_TITLE_COLUMNS, *skill_columns, *_OPTIONAL_MARKERS], **settings
            )
        except MissingColumnError:
            continue
        if set(skill_columns) & set(table.column_names):
            if (row := pc.index(table[column], "").as_py()) >= 0:  # as merged cells produce
                raise InputError(
                    f"{format_row_location(table, row)}: {column!r} is empty. "
                    "Name the occupation in every row."
                )
            return table.to_pylist()
    raise InputError(
        f"{path} needs a column of occupations ({', '.join(_CODE_COLUMNS)}) "
        f"and one of skills or tasks ({', '.join(skill_columns)})."
    )


def _iterate_weighted_texts(space: Space, kind: str, id: str, weight: float) -> Iterator[tuple[str, float]]:
    if text := space.record(kind, id).get("text"):
        yield text, weight
    if space.schema[kind]:
        for link in space.links(kind).filter(pc.field("owner") == id).to_pylist():
            yield from _iterate_weighted_texts(space, link["kind"], link["id"], weight * link["weight"])
