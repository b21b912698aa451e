"""Readers of ratings and term lists in tabular files."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from lsa_pipeline.apps.structure.ratings import Rating, Ratings, Respondent, Scale, collect, validate_terms
from lsa_pipeline.errors import InputError, MissingColumnError
from lsa_pipeline.sources import (
    FILE_COLUMN,
    ROW_COLUMN,
    RejectsError,
    TableInput,
    format_row_location,
    read_columns,
    read_header,
    resolve_table,
)
from lsa_pipeline.text.normalization import normalize_name

_LONG_FORM_COLUMNS = ("first", "second", "rating")
_RESPONDENT_COLUMNS = ("person", "group", "occasion")


def read_terms(path: TableInput, **settings: Any) -> list[str]:
    """Read the column `term` of a table.

    Args:
        path: A file, directory or glob pattern, or a table in memory.
        **settings: Options of `read_columns`, such as `encoding` and `sheet`.

    Returns:
        The terms, in the order of the rows.

    Raises:
        InputError: If the table is unreadable, or does not hold from 3 to 200 distinct terms.
    """
    return validate_terms(read_columns(path, ["term"], **settings)["term"].to_pylist())


def read_ratings(path: TableInput, scale: Scale, **settings: Any) -> Ratings:
    """Read ratings in long form (columns `first`, `second`, `rating`) or as matrices (column `term`).

    Args:
        path: A file, directory or glob pattern, or a table in memory. Without a column `person`, a file's
            stem names the person.
        scale: The scale of the ratings.
        **settings: Options of `read_columns`, such as `encoding` and `sheet`.

    Returns:
        The validated ratings.

    Raises:
        InputError: If a table is unreadable or states another scale, or `collect` rejects the ratings.
    """
    path = resolve_table(path)
    try:
        table = read_columns(
            path,
            _LONG_FORM_COLUMNS,
            optional=[*_RESPONDENT_COLUMNS, "reason", "scale"],
            numbers=["rating"],
            **settings,
        )
    except RejectsError as error:
        text_table = read_columns(path, _LONG_FORM_COLUMNS, optional=_RESPONDENT_COLUMNS, **settings)
        raise _annotate_rejects(error, text_table) from None
    except MissingColumnError as error:
        try:
            row_terms = read_columns(path, ["term"], **settings)["term"].to_pylist()
        except MissingColumnError:
            raise InputError(
                f"{error}\nRatings need the columns first, second and rating, "
                "or a matrix with 'term' in its corner."
            ) from None
        return collect(_read_matrices(path, row_terms, settings), scale)
    if "scale" in table.column_names:
        _validate_legends(table, scale)
    return collect(_parse_long_form(table), scale)


def _validate_legends(table: pa.Table, scale: Scale) -> None:
    """Reject a questionnaire that states another scale: a wider or reversed one would give wrong scores."""
    for legend in table["scale"].unique().to_pylist():
        # In a CSV file, an apostrophe escapes a leading minus sign.
        if "= closely related" in (legend or "") and legend.lstrip("'") != scale.legend:
            raise InputError(
                f"{format_row_location(table, table['scale'].index(legend).as_py())}: the form's scale is "
                f"{legend!r}, and {scale.legend!r} was given. Correct --scale and --distance, or the column "
                "`scale`."
            )


def _annotate_rejects(error: RejectsError, table: pa.Table) -> RejectsError:
    """Add the respondent and the pair to each reject, which names only a row."""
    ratings = {rating.place: rating for rating in _parse_long_form(table)}
    return RejectsError(
        [
            replace(
                reject,
                reason=f"{reject.reason} ({rating.respondent}, on {rating.first!r} and {rating.second!r})",
            )
            if (rating := ratings.get(f"{reject.file}, {reject.location}"))
            else reject
            for reject in error.rejects
        ]
    )


def _parse_long_form(table: pa.Table) -> Iterator[Rating]:
    reasons = table["reason"].to_pylist() if "reason" in table.column_names else [""] * len(table)
    columns = (table[name].to_pylist() for name in _LONG_FORM_COLUMNS)
    rows = _iterate_respondents(table, _RESPONDENT_COLUMNS, ("first", "second"))
    for (respondent, location), first, second, rating, reason in zip(rows, *columns, reasons, strict=True):
        yield Rating(respondent, first, second, rating, reason, location)


def _read_matrices(path: TableInput, row_terms: list[str], settings: dict[str, Any]) -> list[Rating]:
    row_labels = {normalize_name(term): term for term in row_terms}
    respondent_columns = tuple(name for name in _RESPONDENT_COLUMNS if name not in row_labels)
    column_labels = {
        normalize_name(name): name
        for name in read_header(path, ["term"], **settings)
        if normalize_name(name) not in ("", "term", *respondent_columns)
    }
    unmatched_columns = [column_labels[key] for key in sorted(column_labels.keys() - row_labels)]
    unmatched_rows = [row_labels[key] for key in sorted(row_labels.keys() - column_labels)]
    if unmatched_columns and not unmatched_rows:
        raise InputError(
            f"{path}: the column {unmatched_columns[0]!r} has no row. Remove it, or add the row."
        )
    terms = [row_labels.get(key, name) for key, name in column_labels.items()]
    table = read_columns(path, ["term", *terms], optional=respondent_columns, numbers=terms, **settings)
    columns = {term: table[term].to_pylist() for term in terms}
    rows = zip(
        _iterate_respondents(table, respondent_columns, ("term",)), table["term"].to_pylist(), strict=True
    )
    cells = [
        Rating(respondent, first, second, columns[second][row], place=location)
        for row, ((respondent, location), first) in enumerate(rows)
        for second in terms
    ]
    # A triangular matrix omits one term's row and another's column. In a full matrix, that indicates a typo.
    rated_pairs = {
        (cell.first, cell.second) for cell in cells if unmatched_columns and cell.rating is not None
    }
    if any(first != second and (second, first) in rated_pairs for first, second in rated_pairs):
        raise InputError(
            f"{path}: the row {unmatched_rows[0]!r} has no column, "
            f"and the column {unmatched_columns[0]!r} has no row."
        )
    return cells


def _iterate_respondents(
    table: pa.Table, respondent_columns: tuple[str, ...], required_columns: tuple[str, ...]
) -> Iterator[tuple[Respondent, str]]:
    """Yield each row's respondent and location. Raise InputError for an empty required or `person` cell."""
    present = [name for name in respondent_columns if name in table.column_names]
    required = {
        name: table[name].to_pylist() for name in (*required_columns, *{"person"}.intersection(present))
    }
    spellings: dict[tuple[str, str], str] = {}

    @cache
    def get_respondent(file: str, *values: str) -> Respondent:
        fields = {"person": PurePath(file).stem} | dict(zip(present, values, strict=True))
        return Respondent(
            **{
                name: spellings.setdefault((name, normalize_name(value)), value)
                for name, value in fields.items()
            }
        )

    rows = zip(*(table[name].to_pylist() for name in (ROW_COLUMN, FILE_COLUMN, *present)), strict=True)
    for index, (row_number, file, *values) in enumerate(rows):
        for name, column in required.items():
            if not column[index]:
                raise InputError(f"{format_row_location(table, index)}: the column {name!r} is empty.")
        yield get_respondent(file, *values), f"{file}, row {row_number}"
