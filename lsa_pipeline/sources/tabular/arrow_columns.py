"""The layout and the conversion of typed columns, for the sources that are read through Arrow."""

from collections.abc import Mapping
from dataclasses import replace
from uuid import UUID

import pyarrow as pa

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.shards import TableLayout
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.tabular.text_columns import is_list_type
from lsa_pipeline.utils.arrow import combine_chunks

_TEXT_TYPES = pa.large_string(), pa.string_view(), pa.null(), pa.uuid()
_BINARY_TYPES = pa.binary(), pa.large_binary(), pa.binary_view()


def normalize_type(data_type: pa.DataType) -> pa.DataType:
    """Remove dictionary encoding, and map all the types in which writers store text to `pa.string()`."""
    if pa.types.is_dictionary(data_type):
        return normalize_type(data_type.value_type)
    if data_type in _TEXT_TYPES or isinstance(data_type, pa.JsonType):
        return pa.string()
    return _replace_view_types(data_type)


def _replace_view_types(data_type: pa.DataType) -> pa.DataType:
    """Replace the view types, in which Polars exports strings, at any depth. Arrow cannot filter them."""
    if pa.types.is_dictionary(data_type):
        return pa.dictionary(pa.int64(), _replace_view_types(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct([field.with_type(_replace_view_types(field.type)) for field in data_type])
    if is_list_type(data_type):
        value_type = _replace_view_types(data_type.value_type)
        return data_type if value_type == data_type.value_type else pa.list_(value_type)
    if data_type == pa.binary_view():
        return pa.binary()
    return pa.string() if data_type == pa.string_view() else data_type


def add_kept_types(source: Source, layout: TableLayout, types: Mapping[int, pa.DataType]) -> TableLayout:
    """Complete `layout` from `types`, by header index. Raises InputError for a nested text column."""
    types_by_name = {name: types[index] for name, index in layout.columns.items()}
    for name, data_type in types_by_name.items():
        is_nested = pa.types.is_nested(data_type.value_type if is_list_type(data_type) else data_type)
        if is_nested and not _is_only_kept(name, source, layout):
            raise InputError(f"column {name!r} contains {data_type}, which cannot be read as text.")
    return replace(
        layout, kept_types=tuple(normalize_type(types_by_name.get(name, pa.string())) for name in source.keep)
    )


def convert_column(
    name: str, column: pa.Array | pa.ChunkedArray, source: Source, layout: TableLayout
) -> pa.Array:
    """Return `column` in its normalized type. Raises UnreadableFileError if its text is not UTF-8."""
    try:
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.dictionary(pa.int64(), normalize_type(column.type)))
        if column.type == pa.uuid():
            values = combine_chunks(column).storage.to_pylist()
            return pa.array([value and str(UUID(bytes=value)) for value in values], pa.string())
        is_binary = column.type in _BINARY_TYPES or pa.types.is_fixed_size_binary(column.type)
        is_text = is_binary and not _is_only_kept(name, source, layout)
        array = combine_chunks(column.cast(pa.string() if is_text else normalize_type(column.type)))
        array.validate(full=True)
    except pa.ArrowInvalid as error:
        raise UnreadableFileError(f"column {name!r} contains text that is not UTF-8") from error
    return array


def _is_only_kept(name: str, source: Source, layout: TableLayout) -> bool:
    text_names = *layout.id_columns, *source.text, *source.part_id, *source.where, *source.group_by.values()
    return name in source.keep and name not in text_names
