"""Mapping the columns that a source names to the columns of a file."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from lsa_pipeline.errors import InputError, MissingColumnError, suggest_name
from lsa_pipeline.sources import limits
from lsa_pipeline.sources.shards import TableLayout
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.tabular.answer_keys import BOOLEAN_FORM, infer_answer_forms
from lsa_pipeline.sources.tabular.number_parsing import detect_decimal_marks
from lsa_pipeline.sources.tabular.text_columns import cast_to_text
from lsa_pipeline.text.normalization import normalize_name

OPTION_NAME = re.compile(r"[a-j1-9]|(?:option|choice|answer|opt|response)[ _-]?(?:[a-z]|\d+)|options|choices")
_MAX_NAME_CHARS = 500  # a longer cell is not a column name, and normalizing it would be slow


def list_required_columns(source: Source) -> list[str]:
    return list(dict.fromkeys([*source.named_columns, *source.text_columns]))


def find_header(source: Source, rows: Sequence[Sequence[str]]) -> tuple[list[str], int, int]:
    """Return the column names, the index of the first data row, and the number of required names found.

    The header is the first row with the most required names. Ties go to the row with the most values.
    """
    required_names = set(map(normalize_name, list_required_columns(source)))
    if source.columns:
        names = list(map(normalize_name, source.columns))
        has_header = bool(rows) and list(map(normalize_name, rows[0][: len(names)])) == names
        return list(source.columns), int(has_header), len(required_names.intersection(names))
    best_index, best_score = 0, (-1, 0)
    for index, row in enumerate(rows[: limits.MAX_HEADER_ROWS]):
        match_count = len(
            required_names & {normalize_name(cell) for cell in row if len(cell) < _MAX_NAME_CHARS}
        )
        if (score := (match_count, _count_values(row))) > best_score:
            best_index, best_score = index, score
        # An export's metadata may contain a line such as "Person, 17" above the real header.
        if match_count == len(required_names) and (
            match_count > 1 or _count_values(row) >= max(map(_count_values, rows[index : index + 5]))
        ):
            return list(row), index + 1, match_count
    return (list(rows[best_index]), best_index + 1, best_score[0]) if rows else ([], 0, 0)


def _count_values(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def map_columns(source: Source, header: Sequence[str]) -> TableLayout:
    """Locate the columns of `source` in `header`. Raises InputError if one is missing or duplicated."""
    header = tuple(name.strip() for name in header)
    normalized_header = list(map(normalize_name, header))

    def find_column(name: str) -> int:
        normalized_name = normalize_name(name)
        indices = [index for index, candidate in enumerate(normalized_header) if candidate == normalized_name]
        indices = [index for index in indices if header[index] == name] or indices
        if len(indices) > 1:
            raise InputError(
                f"columns {indices[0] + 1} and {indices[1] + 1} are both named {name!r}. Rename one."
            )
        if not indices:
            hint = "" if source.text or name != "text" else " Name the column with `text` in a configuration."
            suggestion = suggest_name(name, [candidate[:60] for candidate in header if candidate])
            raise MissingColumnError(f"no column {name!r}. {suggestion}{hint}")
        return indices[0]

    default_id = ("id",) if not (source.id or source.text) and "id" in normalized_header else ()
    columns = {name: find_column(name) for name in (*list_required_columns(source), *default_id)}
    used_indices = {*columns.values(), *map(find_column, source.ignore)}
    unused_names = tuple(name for index, name in enumerate(header) if name and index not in used_indices)
    options = source.options
    if source.answer and not options:
        options = (
            tuple(name for name in unused_names if OPTION_NAME.fullmatch(normalize_name(name)))
            or unused_names
        )
    if source.wide and not unused_names:
        raise InputError("`wide` is set, but no unused column remains for the parts.")
    part_columns = unused_names if source.wide else ()
    return TableLayout(
        columns=columns | {name: find_column(name) for name in (*options, *part_columns)},
        header=header,
        id_columns=source.id or default_id,
        option_columns=options,
        part_columns=part_columns,
        number_columns=(source.weight,) if source.weight else part_columns,
    )


def is_sample_required(source: Source) -> bool:
    return bool(source.answer or source.weight or source.wide)


def infer_value_formats(source: Source, layout: TableLayout, sample: dict[str, pa.Array]) -> TableLayout:
    """Add the answer forms and decimal marks, which one value may leave ambiguous, from the first rows."""
    if source.answer:
        forms = infer_answer_forms(
            sample[source.answer], {name: sample[name] for name in layout.option_columns}
        )
        if not layout.option_columns and BOOLEAN_FORM not in forms:
            raise InputError(
                "no unused column remains for the options of `answer`. Name them with `options`."
            )
        layout = replace(layout, answer_forms=(source.answer_as,) if source.answer_as else forms)
    if layout.number_columns:
        values = {
            value
            for name in layout.number_columns
            for value in cast_to_text(sample[name]).unique().to_pylist()
        }
        layout = replace(layout, decimal_marks=source.decimal or detect_decimal_marks(values))
    return layout
