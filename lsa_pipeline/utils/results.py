"""Conversion of results to Arrow tables. Row annotations determine the columns, also of an empty result."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from types import NoneType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

import msgspec
import pyarrow as pa

_SCALAR_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
_KEPT_COLUMNS_FIELD = "columns"


class ResultList[Row](list[Row]):
    """A list of results that converts to a table. A slice is a plain list.

    Attributes:
        row_type: The class of the items, whose fields are the table's columns. By default, the first's.
    """

    # `dataclasses.asdict` copies a list by calling its class with only the items.
    def __init__(self, rows: Iterable[Row] = (), row_type: type[Row] | None = None) -> None:
        super().__init__(rows)
        self.row_type = row_type or (type(self[0]) if self else None)

    def to_arrow(self) -> pa.Table:
        """Return a table with one row for each item, and one column for each of its fields."""
        return convert_records(self, self.row_type) if self.row_type else pa.table({})


def create_table_method(*field_names: str, label: str | None = None) -> Callable[[Any], pa.Table]:
    """Create the `to_arrow` method of a result whose rows are in the list fields `field_names`.

    Args:
        *field_names: Fields with the same annotation, whose items are concatenated.
        label: The name of an additional first column, which has the field that each row came from.
    """

    def to_arrow(self: Any) -> pa.Table:
        row_type = get_args(get_type_hints(type(self))[field_names[0]])[0]
        table = convert_records([row for name in field_names for row in getattr(self, name)], row_type)
        labels = [name for name in field_names for _ in getattr(self, name)]
        return table.add_column(0, label, pa.array(labels, pa.string())) if label else table

    to_arrow.__doc__ = f"Return a table with one row for each item of {', '.join(field_names)}."
    return to_arrow


def convert_records[Row](records: Sequence[Row], row_type: type[Row]) -> pa.Table:
    """Convert dataclasses, structs or named tuples to a table.

    A nested record becomes the columns `FIELD_SUBFIELD`. The keys of a mapping in the field `columns` become
    columns of their own name, unless a field has that name.
    """
    fields = _convert_fields(records, row_type)
    columns: dict[str, pa.Array] = {}
    for name, column in fields.items():
        if name == _KEPT_COLUMNS_FIELD and not pa.types.is_list(column.type):
            for key, child in _list_children(column):
                columns[f"{name}_{key}" if key in fields else key] = child
        else:
            columns.update(_flatten_column(name, column))
    return pa.table(columns)


def convert_rows(rows: Iterable[Sequence[Any]], /, **annotations: Any) -> pa.Table:
    """Convert rows of cells to a table. `annotations` has the name and the Python type of each column."""
    rows = list(rows)
    return pa.table(
        {
            name: convert_values([row[index] for row in rows], annotation)
            for index, (name, annotation) in enumerate(annotations.items())
        }
    )


def convert_values(values: Sequence[Any], annotation: Any = Any) -> pa.Array:
    """Convert `values`, which may contain None. Without an annotation, mixed types become strings."""
    annotation = _unwrap_annotation(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in _SCALAR_TYPES:
        return pa.array(
            [value if value is None else annotation(value) for value in values], _SCALAR_TYPES[annotation]
        )
    if is_record_type(annotation):
        return _create_struct_array(_convert_fields(values, annotation), values)
    if origin in (dict, Mapping):
        keys = dict.fromkeys(key for value in values for key in value or ())
        children = {
            str(key): convert_values([(value or {}).get(key) for value in values], arguments[1])
            for key in keys
        }
        return _create_struct_array(children, values)
    if origin is tuple and len(set(arguments) - {...}) > 1:
        children = {
            str(index): convert_values([value and value[index] for value in values], argument)
            for index, argument in enumerate(arguments)
        }
        return _create_struct_array(children, values)
    if origin in (list, tuple, Sequence, ResultList):
        offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
        items = convert_values([item for value in values for item in value or ()], arguments[0])
        return pa.ListArray.from_arrays(offsets, items, mask=_create_null_mask(values))
    try:
        return pa.array(values)
    except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:  # kinds can keep a column in different types
        return convert_values(values, str)


def is_record_type(annotation: Any) -> bool:
    """Whether `annotation` is a class with named fields."""
    return isinstance(annotation, type) and (
        dataclasses.is_dataclass(annotation)
        or issubclass(annotation, msgspec.Struct)
        or hasattr(annotation, "_fields")
    )


def _unwrap_annotation(annotation: Any) -> Any:
    """Remove aliases and `| None`, and replace a Literal by the type of its values."""
    if isinstance(annotation, TypeAliasType):
        return _unwrap_annotation(annotation.__value__)
    if get_origin(annotation) is Literal:
        return type(get_args(annotation)[0])
    if get_origin(annotation) is Union:
        members = [member for member in get_args(annotation) if member is not NoneType]
        return _unwrap_annotation(members[0]) if len(members) == 1 else Any
    return annotation


def _convert_fields(records: Sequence[Any], record_type: type) -> dict[str, pa.Array]:
    return {
        name: convert_values(
            [None if record is None else getattr(record, name) for record in records], annotation
        )
        for name, annotation in get_type_hints(record_type).items()
        if not name.startswith("_")
    }


def _create_null_mask(values: Sequence[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _create_struct_array(children: dict[str, pa.Array], values: Sequence[Any]) -> pa.Array:
    if not children:  # Parquet cannot store a struct without fields
        return pa.nulls(len(values))
    return pa.StructArray.from_arrays(children.values(), list(children), mask=_create_null_mask(values))


def _list_children(column: pa.Array) -> list[tuple[str, pa.Array]]:
    return (
        list(zip(column.type.names, column.flatten(), strict=True)) if pa.types.is_struct(column.type) else []
    )


def _flatten_column(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if not pa.types.is_struct(column.type):
        yield name, column
    for key, child in _list_children(column):
        yield from _flatten_column(f"{name}_{key}", child)
