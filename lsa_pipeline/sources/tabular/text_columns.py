"""Operations on Arrow columns of text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.utils.arrow import arrow_to_numpy, combine_chunks, numpy_to_arrow, to_string_scalar


def is_empty(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return the mask of the empty strings in `texts`, which has no nulls."""
    return arrow_to_numpy(pc.binary_length(texts)) == 0


def join_columns(separator: str, *columns: pa.Array | pa.Scalar) -> pa.Array:
    if len(columns) == 1:
        return columns[0]
    return pc.binary_join_element_wise(*columns, to_string_scalar(separator))


def is_list_type(data_type: pa.DataType) -> bool:
    return (
        pa.types.is_list(data_type)
        or pa.types.is_large_list(data_type)
        or pa.types.is_fixed_size_list(data_type)
    )


def cast_to_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert any column to trimmed strings.

    Null and NaN become "", a list has one line per item, and a duration is a number of hours.
    """
    array, empty_string = combine_chunks(column), to_string_scalar("")
    if pa.types.is_duration(array.type):
        hours = array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "h")
        array = numpy_to_arrow(hours)
    elif pa.types.is_float16(array.type):
        array = array.cast(pa.float32())
    if is_list_type(array.type):
        lists = array.cast(pa.list_(pa.string()))
        # A null item would make the whole result null.
        filled_lists = pa.ListArray.from_arrays(lists.offsets, lists.values.fill_null(empty_string))
        array = pc.if_else(
            lists.is_valid(), pc.binary_join(filled_lists, to_string_scalar("\n")), empty_string
        )
    elif pa.types.is_floating(array.type):
        # pandas stores integer ids as floats if one is missing, and Arrow would format them as 1e+10.
        is_integer = pc.and_(pc.is_finite(array), pc.equal(array, pc.floor(array)))
        is_integer = pc.and_(is_integer, pc.less(pc.abs(array), numpy_to_arrow(np.array([2.0**63]))[0]))
        digits = array.cast(pa.int64(), safe=False).cast(pa.string())
        texts = pc.if_else(is_integer, digits, array.cast(pa.string()))
        array = pc.if_else(pc.is_nan(array), empty_string, texts)
    return pc.utf8_trim_whitespace(array.cast(pa.string()).fill_null(empty_string))
