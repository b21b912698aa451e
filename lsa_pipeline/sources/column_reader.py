"""Reading the named columns of a table outside a build."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.formats import import_reader
from lsa_pipeline.sources.input_files import normalize_path
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.memory_table import TableInput, resolve_table
from lsa_pipeline.sources.plan import plan_path
from lsa_pipeline.sources.records import FILE_COLUMN, ROW_COLUMN, Reject, RejectsError
from lsa_pipeline.sources.shards import FileSplit, Shard, TableLayout
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.tabular.answer_keys import find_correct_options
from lsa_pipeline.sources.tabular.number_parsing import detect_decimal_marks, parse_weights
from lsa_pipeline.sources.tabular.record_conversion import TOTAL_LABELS
from lsa_pipeline.sources.tabular.text_columns import cast_to_text, is_empty
from lsa_pipeline.text.normalization import normalize_name
from lsa_pipeline.utils.arrow import arrow_to_numpy, numpy_to_arrow, to_string_scalar

logger = logging.getLogger(__name__)


def read_columns(
    path: TableInput,
    names: Sequence[str],
    *,
    optional: Sequence[str] = (),
    numbers: Sequence[str] = (),
    keep_empty: bool = False,
    **settings: Any,
) -> pa.Table:
    """Read columns from a table in any format that a build reads.

    Args:
        path: A file, directory or glob; or a pandas, Polars or Arrow table.
        names: The required columns. Names match regardless of case and surrounding whitespace.
        optional: Columns that are read if the table has them.
        numbers: The columns to parse as numbers.
        keep_empty: Whether a line of `""` in a one-column file is a row. Other blank rows are always skipped.
        **settings: Fields of `Source`, such as `sheet`, `encoding`, `decimal`, or `columns` for a file
            without a header. With `answer`, the option columns are added to the result, and the answer
            column contains the text of the correct option.

    Returns:
        The requested columns, FILE_COLUMN and ROW_COLUMN. Cells are trimmed strings, `""` if empty. In the
        columns of `numbers` they are float64, null if empty.

    Raises:
        MissingColumnError: A file lacks one of `names`.
        RejectsError: Rows are malformed or a file is unreadable. The message names each file and row.
        InputError: `path` matches no table, the table has no rows, or `settings` are invalid.
    """
    path = resolve_table(path)
    shards = plan_path(path, kind="table", text=tuple(names), **settings)
    header = set(map(normalize_name, _get_header(shards)))
    if present_names := [name for name in optional if normalize_name(name) in header]:
        return read_columns(
            path, [*names, *present_names], numbers=numbers, keep_empty=keep_empty, **settings
        )
    tables = [
        _read_split(split, shard.source, numbers, keep_empty) for shard in shards for split in shard.splits
    ]
    if not sum(map(len, tables)):
        raise InputError(f"{path} has no rows.")
    return pa.concat_tables(tables, promote_options="default")


def read_header(path: TableInput, names: Sequence[str], **settings: Any) -> list[str]:
    """Read the names of all columns of the tables that `read_columns` would read.

    Args:
        path: A file, directory or glob; or a pandas, Polars or Arrow table.
        names: The required columns, which identify the header row.
        **settings: Fields of `Source`, as for `read_columns`.

    Returns:
        The headers of all files, concatenated.

    Raises:
        MissingColumnError: A file lacks one of `names`.
        InputError: `path` matches no table, or `settings` are invalid.
    """
    return _get_header(plan_path(path, kind="table", text=tuple(names), **settings))


def _get_header(shards: Sequence[Shard]) -> list[str]:
    layouts = (split.span.layout for shard in shards for split in shard.splits)
    return [name for layout in layouts if layout for name in layout.header]


def _read_split(split: FileSplit, source: Source, numbers: Sequence[str], keep_empty: bool) -> pa.Table:
    path, layout = split.file.path, split.span.layout
    try:
        if layout is None:
            raise UnreadableFileError(*split.span.error or ("cannot be read",))
        layout = replace(
            layout, number_columns=tuple(numbers), keep_empty=keep_empty and len(layout.header) == 1
        )
        batch = import_reader(split.format).read_span(split.file, source, split.span, layout)
    except UnreadableFileError as error:
        raise RejectsError([Reject(path, error.location, error.reason)]) from None
    if omitted := Counter(batch.dropped) + Counter(batch.omitted):
        counts = ", ".join(f"{reason} ({count:,})" for reason, count in omitted.items())
        logger.warning("Not read from %s: %s.", normalize_path(path), counts)
    columns = {name: cast_to_text(batch.columns[name]) for name in layout.columns}
    errors: dict[int, str] = {}
    if source.answer:
        options = {name: batch.columns[name] for name in layout.option_columns}
        columns[source.answer], errors = find_correct_options(
            columns[source.answer], options, layout.answer_forms
        )
    for name in columns.keys() & set(numbers):
        columns[name], reasons = _parse_numbers(batch.columns[name], source, layout)
        errors |= {index: reason.replace("the weight", f"the {name}", 1) for index, reason in reasons.items()}
    row_numbers = batch.row_numbers
    if not errors and _has_total_row(columns, numbers):
        errors[len(row_numbers) - 1] = "is a row of totals. Remove it"
    if rejects := batch.rejects + [
        Reject(path, f"row {row_numbers[index]}", errors[index]) for index in sorted(errors)
    ]:
        raise RejectsError(rejects)
    paths = pa.repeat(to_string_scalar(path), len(row_numbers))
    return pa.table(columns | {FILE_COLUMN: paths, ROW_COLUMN: numpy_to_arrow(row_numbers)})


def _has_total_row(columns: dict[str, pa.Array], numbers: Sequence[str]) -> bool:
    """Whether the last row has the sum of a number column, and no text but a label such as "Total"."""
    if not any(
        (last_value := column[-1].as_py())
        and math.isclose(2 * last_value, pc.sum(column).as_py(), rel_tol=1e-3)
        for name, column in columns.items()
        if name in numbers and len(column) > 2
    ):
        return False
    labels = {
        normalize_name(column[-1].as_py()) for name, column in columns.items() if name not in numbers
    } - {""}
    return len(labels) <= 1 and labels <= {"sum", *TOTAL_LABELS}


def _parse_numbers(cells: pa.Array, source: Source, layout: TableLayout) -> tuple[pa.Array, dict[int, str]]:
    """Parse `cells` like weights, but allow negative and empty values."""
    texts = cast_to_text(cells)
    is_missing, is_negative = is_empty(texts), arrow_to_numpy(pc.match_substring_regex(texts, "^[-−][0-9.,]"))
    magnitudes = pc.replace_substring_regex(texts, "^[-−]([0-9.,])", r"\1")
    decimal_marks = source.decimal or detect_decimal_marks(magnitudes.unique().to_pylist())
    is_point_decimal = replace(layout, decimal_marks=decimal_marks).is_point_decimal(cells)
    values, errors = parse_weights(magnitudes, decimal_marks, is_point_decimal=is_point_decimal)
    signed_values = numpy_to_arrow(np.where(is_negative, -values, values))
    column = pc.if_else(numpy_to_arrow(is_missing), pa.nulls(len(texts), pa.float64()), signed_values)
    return column, {index: reason for index, reason in errors.items() if not is_missing[index]}
