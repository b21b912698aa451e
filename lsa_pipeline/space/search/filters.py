"""Filters on kept columns."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.space.storage.kind_reader import KindReader
from lsa_pipeline.space.storage.name_index import fold_strings

Where = Mapping[str, Any]
"""A filter: `{column: value}`, `{column: [values]}` or `{column: {"min": low, "max": high}}`."""

_CONDITION_PATTERN = re.compile(r"(.+?)(>=|<=|=)(.*)", re.DOTALL)
_NUMBER_PATTERN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_NUMBER_FORMAT_REWRITES = [(r"[\s\xa0]*\p{Sc}[\s\xa0]*", ""), (r"^\((.*)\)$", r"-\1"), (r" ?%$", "e-2")]


def parse_where(conditions: Iterable[str]) -> dict[str, Any]:
    """Parse textual conditions into a filter.

    Args:
        conditions: Each is `column=value`, `column>=low` or `column<=high`. Several values of one column are
            alternatives.

    Returns:
        A filter for the `where` parameter of `Space` methods.

    Raises:
        InputError: A condition is malformed, or a column has both values and limits.
    """
    where: dict[str, Any] = {}
    for condition in conditions:
        if not (match := _CONDITION_PATTERN.fullmatch(condition)):
            raise InputError(f"Expected COLUMN=VALUE, COLUMN>=LOW or COLUMN<=HIGH, found {condition!r}.")
        column, operator, value = map(str.strip, match.groups())
        constraint = where.setdefault(column, [] if operator == "=" else {})
        if isinstance(constraint, list) != (operator == "="):
            raise InputError(f"Give {column!r} either values or limits, not both.")
        if operator == "=":
            constraint.append(value)
        else:
            constraint["min" if operator == ">=" else "max"] = value
    return where


def evaluate_filter(
    kinds: list[KindReader], where: Where, all_kinds: Mapping[str, KindReader]
) -> dict[KindReader, np.ndarray]:
    """Return the mask of matching rows for each of `kinds` that has all the columns of `where`.

    A column that is named after one of `all_kinds`, such as `occupation_id`, also accepts its objects' names.
    """
    eligible_kinds = [kind for kind in kinds if all(_find_column(kind, name) for name in where)]
    if not eligible_kinds:
        column_names = [name for kind in kinds for name in kind.records.column_names]
        kind_names = " or ".join(kind.name for kind in kinds)
        for column in (name for name in where if not any(_find_column(kind, name) for kind in kinds)):
            raise InputError(f"No {kind_names} has a column {column!r}. {suggest_name(column, column_names)}")
        raise InputError(f"No single kind has all the columns {', '.join(map(repr, where))}.")
    return {
        kind: np.logical_and.reduce(
            [_evaluate_constraint(kind, _find_column(kind, name), where[name], all_kinds) for name in where]
        )
        for kind in eligible_kinds
    }


def _find_column(kind: KindReader, name: str) -> str:
    """Return the column of `kind` that is `name` in any letter case, or "" if there is none."""
    columns = kind.records.column_names
    folded_name = str(name).casefold()
    return name if name in columns else next((item for item in columns if item.casefold() == folded_name), "")


def _evaluate_constraint(
    kind: KindReader, name: str, constraint: Any, all_kinds: Mapping[str, KindReader]
) -> np.ndarray:
    import pyarrow.compute as pc

    column = kind.records.read_column(name)
    try:
        if isinstance(constraint, Mapping):
            mask = _evaluate_range(name, column, constraint)
        else:
            is_collection = isinstance(constraint, list | tuple | set | frozenset | np.ndarray)
            values = constraint if is_collection else [constraint]
            texts = [None if value is None else str(value) for value in values]
            if column.type in (pa.string(), pa.large_string()):
                if (
                    referenced := kind
                    if name == "id"
                    else all_kinds.get(re.sub("[ _]id$", "", name.casefold()))
                ):
                    rows = [row for text in texts for row in referenced.name_index.find_rows(text or "")]
                    texts += referenced.get_ids(rows)
                column, strings = (
                    kind.records.read_folded_column(name),
                    fold_strings(pa.array(texts, pa.string())),
                )
            else:
                strings = pa.array(texts, pa.string())
            mask = pc.is_in(column, strings.cast(column.type))
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(
            f"The {kind.name} column {name!r} cannot be compared with {constraint!r}: {error}"
        ) from None
    return mask.fill_null(False).to_numpy()


def _evaluate_range(name: str, column: pa.ChunkedArray, limits: Mapping[str, Any]) -> pa.ChunkedArray:
    """Compare numerically if the limits are numbers, even in a string column; else in the column's type."""
    import pyarrow.compute as pc

    if not limits or limits.keys() - {"min", "max"}:
        raise InputError(f"Expected `min`, `max` or both as the limits of {name!r}, found {list(limits)}.")
    if all(re.match(_NUMBER_PATTERN, str(limit)) for limit in limits.values()):
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = _parse_numbers(column)
        column = column.cast(pa.float64(), safe=False)
    else:
        strings = pc.utf8_trim_whitespace(column.cast(pa.string()))
        is_number = pc.match_substring_regex(strings.filter(pc.not_equal(strings, "")), _NUMBER_PATTERN)
        if (pc.mean(is_number).as_py() or 0) > 0.5:
            raise InputError(
                f"The column {name!r} holds numbers, so its limits must too; found {dict(limits)}."
            )
    mask = pc.not_equal(column.cast(pa.string()), "")
    for key, compare in ("min", pc.greater_equal), ("max", pc.less_equal):
        if key in limits:
            mask = pc.and_(mask, compare(column, pa.scalar(str(limits[key])).cast(column.type)))
    return mask


def _parse_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parse strings as a spreadsheet shows them, such as "$1,234.50", "(12)" and "21%". Others are null."""
    import pyarrow.compute as pc

    strings = pc.utf8_trim_whitespace(column)
    if not pc.all(pc.match_substring_regex(strings, _NUMBER_PATTERN + "|^$")).as_py():
        for pattern, replacement in _NUMBER_FORMAT_REWRITES:
            strings = pc.replace_substring_regex(strings, pattern, replacement)
        is_grouped = pc.match_substring_regex(strings, r"^[-+]?\d{1,3}(,\d{3})+([.e]|$)")
        strings = pc.if_else(is_grouped, pc.replace_substring(strings, ",", ""), strings)
    return pc.if_else(pc.match_substring_regex(strings, _NUMBER_PATTERN), strings, None)
