"""Join the rows that describe the objects of one kind: their links to parts, their text and attributes."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.cache.artifacts import read_table
from lsa_pipeline.errors import InputError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.pipeline.blocks import cast_columns, get_column_types, unify_column_types
from lsa_pipeline.pipeline.executors.shuffle import Partition, RoutedTable, route_by_key
from lsa_pipeline.pipeline.stages.count_terms import SOURCE_INDEX_COLUMN, CompositionInput
from lsa_pipeline.sources import FILE_COLUMN, ROW_COLUMN, format_row_location
from lsa_pipeline.utils.arrays import factorize_values, find_first_indices, find_indices

_PART_KIND_KEY = b"part_kind"  # in the schema's metadata; empty for a table without links
_LINK_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "part_id": pa.string(),
        "weight": pa.float64(),
        FILE_COLUMN: pa.string(),
        ROW_COLUMN: pa.int64(),
        SOURCE_INDEX_COLUMN: pa.int64(),
        "kind": pa.string(),  # of the part
    }
)


class JoinedRecords(NamedTuple):
    """The objects of one partition, with their links."""

    objects: pa.Table  # id, text, kept columns
    text_row_counts: np.ndarray  # for each object, the rows that repeat its text, as each link's row may
    links: pa.Table  # _LINK_SCHEMA, and `owner`: the row in `objects`
    orphan_counts: dict[int, int]  # by source index, the rows of attributes that match no object


def route_records(directory: Directory, records: CompositionInput, partition_count: int) -> RoutedTable:
    """Assign each row of `records` to the partition of its object."""
    metadata = {_PART_KIND_KEY: records.part_kind or ""}
    table = read_table(directory, records.file).replace_schema_metadata(metadata)
    return route_by_key(table, "id", partition_count)


def join_partition(kind: str, partition: Partition) -> JoinedRecords:
    """Join the rows that `route_records` assigned to `partition`, which must have some, on their id.

    Raises InputError if two rows give one object different values in a column.
    """
    tables = partition.read_tables()
    part_kinds = [table.schema.metadata[_PART_KIND_KEY].decode() for table in tables]
    link_tables, value_tables = [_LINK_SCHEMA.empty_table()], []
    for table, part_kind in zip(tables, part_kinds, strict=True):
        if part_kind:
            links = table.select(_LINK_SCHEMA.names[:-1]).append_column(
                "kind", pa.repeat(part_kind, len(table))
            )
            link_tables.append(links.cast(_LINK_SCHEMA))
        value_tables.append(table.drop_columns(["part_id", "weight"] if part_kind else []))
    types = unify_column_types([get_column_types(table) for table in value_tables])
    rows = pa.concat_tables([cast_columns(table, types) for table in value_tables], promote_options="default")

    has_text = rows["text"].is_valid().to_numpy() if "text" in types else np.zeros(len(rows), bool)
    is_link = np.repeat(list(map(bool, part_kinds)), list(map(len, tables)))
    # Attributes alone create no object: their id may be a typo, or that of an object that `where` excluded.
    ids = rows["id"].filter(has_text | is_link).unique()
    owners = find_indices(rows["id"], ids)
    orphan_counts = Counter(rows[SOURCE_INDEX_COLUMN].filter(owners < 0).to_pylist())
    text_row_counts = np.bincount(owners[has_text], minlength=len(ids))
    rows, owners = rows.filter(owners >= 0), owners[owners >= 0]
    objects = {"id": ids, "text": pa.nulls(len(ids), pa.string())} | {
        name: _merge_column(kind, rows, name, owners, len(ids))
        for name in rows.column_names
        if name not in ("id", FILE_COLUMN, ROW_COLUMN, SOURCE_INDEX_COLUMN)
    }
    objects["text"] = objects["text"].fill_null("")

    links = pa.concat_tables(link_tables)
    links = links.filter(links["part_id"].is_valid())  # a null part_id only declares the owner
    links = links.append_column("owner", pa.array(find_indices(links["id"], ids)))
    return JoinedRecords(
        pa.table(objects), text_row_counts, _divide_by_max_weight(links, len(ids)), orphan_counts
    )


def _divide_by_max_weight(links: pa.Table, object_count: int) -> pa.Table:
    """Divide each object's weights by its largest, so that no sum of them can overflow."""
    owners, weights = links["owner"].to_numpy(), links["weight"].to_numpy()
    max_weights = np.zeros(object_count)
    np.maximum.at(max_weights, owners, weights)
    weights = weights / np.where(max_weights > 0, max_weights, 1)[owners]
    return links.set_column(
        links.column_names.index("weight"), "weight", pa.array(np.where(weights < 1e-300, 0, weights))
    )


def _merge_column(
    kind: str, table: pa.Table, name: str, owners: np.ndarray, object_count: int
) -> pa.ChunkedArray:
    """Return each object's single value in the column `name`. Blank values are ignored."""
    column = table[name]
    has_value = pc.not_equal(column, "").fill_null(False) if column.type == pa.string() else column.is_valid()
    rows = np.flatnonzero(has_value.to_numpy())
    value_rows = np.append(rows, -1)[find_first_indices(owners[rows], object_count)]
    later_rows = rows[rows != value_rows[owners[rows]]]
    first_rows = value_rows[owners[later_rows]]
    if pa.types.is_nested(column.type):  # Arrow cannot compare nested values
        pairs = zip(column.take(later_rows).to_pylist(), column.take(first_rows).to_pylist(), strict=True)
        is_conflict = np.array([later != first for later, first in pairs], bool)
    else:
        _, codes = factorize_values(column.take(np.concatenate([later_rows, first_rows])))
        is_conflict = codes[: len(later_rows)] != codes[len(later_rows) :]
    if is_conflict.any():
        row, first_row = later_rows[is_conflict][0], first_rows[is_conflict][0]
        raise InputError(
            f"{format_row_location(table, row)}: {kind} {table['id'][row].as_py()!r} has another {name!r} "
            f"here than in {format_row_location(table, first_row)}. Each object can have only one."
        )
    return column.take(pa.array(value_rows, mask=value_rows < 0))
