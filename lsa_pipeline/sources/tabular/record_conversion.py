"""Converting rows to objects and links according to a source's settings."""

import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.sources.records import FILE_COLUMN, ROW_COLUMN, Links, Reject, ShardRecords
from lsa_pipeline.sources.shards import RowBatch, TableLayout
from lsa_pipeline.sources.spec import FILE_PLACEHOLDER, Source
from lsa_pipeline.sources.tabular.answer_keys import find_correct_options
from lsa_pipeline.sources.tabular.number_parsing import parse_weights
from lsa_pipeline.sources.tabular.text_columns import cast_to_text, is_empty, join_columns
from lsa_pipeline.text.normalization import normalize_name
from lsa_pipeline.utils.arrow import arrow_to_numpy, numpy_to_arrow, to_string_array

ID_SEPARATOR = "|"
TOTAL_LABELS = ("total", "totals", "grand total")

type _LinkColumns = tuple[np.ndarray, pa.Array, np.ndarray]  # the row index, part id and weight of each link


class _RowFilter:
    """The rows that are still accepted. Any other is counted under the first reason that excluded it."""

    def __init__(self, row_numbers: np.ndarray, paths: pa.Array) -> None:
        self._row_numbers, self._paths = row_numbers, paths
        self.is_accepted = np.ones(len(row_numbers), bool)
        self.dropped: dict[str, int] = {}
        self.rejects: list[Reject] = []

    def drop_rows(self, mask: np.ndarray, reason: str) -> None:
        if count := int(np.count_nonzero(mask & self.is_accepted)):
            self.dropped[reason] = count
            self.is_accepted &= ~mask

    def reject_rows(self, reasons_by_index: dict[int, str]) -> None:
        for index, reason in reasons_by_index.items():
            if self.is_accepted[index]:
                self.is_accepted[index] = False
                self.rejects.append(
                    Reject(self._paths[index].as_py(), f"row {self._row_numbers[index]}", reason)
                )

    def reject_mask(self, mask: np.ndarray, reason: str) -> None:
        self.reject_rows(dict.fromkeys(np.flatnonzero(mask & self.is_accepted).tolist(), reason))


def convert_rows(
    batch: RowBatch, paths: pa.Array, source: Source, layout: TableLayout, kept_schema: pa.Schema
) -> ShardRecords:
    """Convert `batch`, which has the columns of `layout`, `$file`, and the placeholders that `source` uses.

    `paths` has the file of each row. The drop reasons are stored in manifests, so their wording is fixed.
    """
    row_count, row_filter = len(batch.row_numbers), _RowFilter(batch.row_numbers, paths)
    for name, values in source.where.items():
        row_filter.drop_rows(~_match_filter(batch.columns[name], values), "not chosen by `where`")

    texts, has_text = pa.nulls(row_count, pa.string()), np.zeros(row_count, bool)
    if source.text_columns:
        texts = join_columns("\n", *(cast_to_text(batch.columns[name]) for name in source.text_columns))
        texts = cast_to_text(texts) if len(source.text_columns) > 1 else texts
        has_text = ~is_empty(texts)
        if not source.parts:
            row_filter.drop_rows(~has_text, "empty text")
    if source.answer:
        options = {name: batch.columns[name] for name in layout.option_columns}
        correct_options, errors = find_correct_options(
            batch.columns[source.answer], options, layout.answer_forms
        )
        row_filter.reject_rows(errors)
        texts = join_columns("\n", texts, correct_options)

    if layout.id_columns:
        ids, is_id_empty = _build_ids(batch, layout.id_columns)
        row_filter.reject_mask(is_id_empty, f"the id ({', '.join(layout.id_columns)}) is empty")
    else:
        ids = join_columns(
            ":", batch.columns[FILE_PLACEHOLDER], numpy_to_arrow(batch.record_numbers).cast(pa.string())
        )
    origin_columns = {FILE_COLUMN: paths, ROW_COLUMN: numpy_to_arrow(batch.row_numbers)}
    extra_columns = {field.name: _convert_kept_column(batch, field) for field in kept_schema} | origin_columns

    links = []
    if source.parts:
        row_filter.drop_rows(_is_in(ids, TOTAL_LABELS), "row of totals")
        extract_links = _extract_wide_links if source.wide else _extract_long_links
        row_indices, part_ids, weights = extract_links(batch, source, layout, row_filter, has_text)
        table = pa.table({"id": ids} | extra_columns).take(numpy_to_arrow(row_indices))
        table = table.add_column(1, "part_id", part_ids).add_column(2, "weight", numpy_to_arrow(weights))
        links.append(Links(source.kind, source.parts, table))
    for kind, name in source.group_by.items():
        group_ids, is_group_empty = _build_ids(batch, (name,))
        columns = {
            "id": group_ids,
            "part_id": ids,
            "weight": numpy_to_arrow(np.ones(row_count)),
        } | origin_columns
        links.append(
            Links(kind, source.kind, _filter_rows(columns, row_filter.is_accepted & ~is_group_empty))
        )

    objects = None
    if source.text or not source.parts:
        is_object = row_filter.is_accepted & has_text if source.parts else row_filter.is_accepted
        objects = _filter_rows({"id": ids, "text": texts} | extra_columns, is_object)
    rejects = batch.rejects + row_filter.rejects
    read_count = row_count + len(batch.rejects) + sum(batch.dropped.values())
    dropped = batch.dropped | row_filter.dropped
    return ShardRecords(objects, links, read_count, dropped, rejects, batch.omitted)


def _normalize_unicode(texts: pa.Array) -> pa.Array:
    """Convert to NFC, so that ids match whichever system encoded their accents."""
    is_non_ascii = pc.invert(pc.string_is_ascii(texts))
    if not is_non_ascii.true_count:
        return texts
    encoded = texts.filter(is_non_ascii).dictionary_encode()
    values = [unicodedata.normalize("NFC", value) for value in encoded.dictionary.to_pylist()]
    return pc.replace_with_mask(texts, is_non_ascii, to_string_array(values).take(encoded.indices))


def _is_in(texts: pa.Array, values: Iterable[str]) -> np.ndarray:
    """Return the mask of the `texts` that equal one of `values` after `normalize_name`."""
    normalized_values, encoded = set(map(normalize_name, values)), texts.dictionary_encode()
    matches = np.array(
        [normalize_name(text) in normalized_values for text in encoded.dictionary.to_pylist()], bool
    )
    return matches[arrow_to_numpy(encoded.indices)]


def _match_filter(column: pa.Array, values: tuple[str, ...]) -> np.ndarray:
    """Return the mask of the cells that `where` accepts. A timestamp also matches without its zero fields."""
    mask = _is_in(texts := cast_to_text(column), values)
    if pa.types.is_timestamp(column.type):
        for suffix in r"(\.0+)?Z?$", r" 00:00:00(\.0+)?Z?$":
            mask |= _is_in(pc.replace_substring_regex(texts, suffix, "", max_replacements=1), values)
    return mask


def _build_ids(batch: RowBatch, names: tuple[str, ...]) -> tuple[pa.Array, np.ndarray]:
    """Return the columns `names` joined into ids, and the mask of the rows in which all are empty."""
    columns = [_normalize_unicode(cast_to_text(batch.columns[name])) for name in names]
    return join_columns(ID_SEPARATOR, *columns), np.logical_and.reduce(list(map(is_empty, columns)))


def _convert_kept_column(batch: RowBatch, field: pa.Field) -> pa.Array:
    """Return the column with the type of `field`, and with nulls for empty strings."""
    column = batch.columns.get(field.name)
    if column is None:
        return pa.nulls(len(batch.row_numbers), field.type)
    if field.type != pa.string():
        return column
    texts = cast_to_text(column)
    return pc.if_else(numpy_to_arrow(is_empty(texts)), pa.nulls(1, field.type)[0], texts)


def _filter_rows(columns: dict[str, pa.Array], mask: np.ndarray) -> pa.Table:
    return pa.table(columns) if mask.all() else pa.table(columns).filter(numpy_to_arrow(mask))


def _parse_weight_column(
    column: pa.Array, source: Source, layout: TableLayout
) -> tuple[np.ndarray, dict[int, str]]:
    return parse_weights(
        cast_to_text(column),
        layout.decimal_marks,
        is_point_decimal=layout.is_point_decimal(column),
        allow_checkboxes=source.wide,
    )


def _extract_long_links(
    batch: RowBatch, source: Source, layout: TableLayout, row_filter: _RowFilter, has_text: np.ndarray
) -> _LinkColumns:
    """Read the links of a table that has one row for each link."""
    part_ids, is_part_empty = _build_ids(batch, source.part_id)
    row_filter.reject_mask(is_part_empty & ~has_text, f"the part id ({', '.join(source.part_id)}) is empty")
    weights = np.ones(len(part_ids))
    if source.weight:
        weights, errors = _parse_weight_column(batch.columns[source.weight], source, layout)
        row_filter.reject_rows(
            {index: reason for index, reason in errors.items() if not is_part_empty[index]}
        )
    row_indices = np.flatnonzero(row_filter.is_accepted & ~is_part_empty)
    return row_indices, part_ids.take(numpy_to_arrow(row_indices)), weights[row_indices]


def _extract_wide_links(
    batch: RowBatch, source: Source, layout: TableLayout, row_filter: _RowFilter, has_text: np.ndarray
) -> _LinkColumns:
    """Read the links of a table that has one column for each part. An empty or zero cell is not a link."""
    weights = np.empty((len(batch.row_numbers), len(layout.part_columns)))
    for column_index, name in enumerate(layout.part_columns):
        weights[:, column_index], errors = _parse_weight_column(batch.columns[name], source, layout)
        advice = f"If column {name!r} is not a part, name it in `ignore`"
        row_filter.reject_rows({index: f"{reason}. {advice}" for index, reason in errors.items()})
    row_filter.drop_rows(~(weights > 0).any(axis=1) & ~has_text, "no parts")
    row_indices, column_indices = np.nonzero((weights > 0) & row_filter.is_accepted[:, None])
    part_ids = _normalize_unicode(to_string_array(layout.part_columns)).take(numpy_to_arrow(column_indices))
    return row_indices, part_ids, weights[row_indices, column_indices]
