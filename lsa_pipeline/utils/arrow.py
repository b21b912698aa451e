"""Serialization of Arrow tables, and conversion of Arrow arrays to and from Python and NumPy.

`pa.array`, `pa.scalar` and `to_numpy` import pandas if it is installed. That takes 0.4 s or more, longer than
reading most inputs, so the conversions in this module use buffers instead.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa


def disable_pandas_integration() -> None:
    """Prevent pyarrow from importing pandas at its first conversion.

    pyarrow probes for pandas once and caches the result. Afterwards `pa.array` and `pa.table` no longer
    recognize pandas objects, so call this only in processes that this package owns.
    """

    class PandasImportBlocker:
        def find_spec(self, name: str, *_: object) -> None:
            if name == "pandas":
                raise ModuleNotFoundError(name)

    sys.meta_path.insert(0, blocker := PandasImportBlocker())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(blocker)


def write_ipc(table: pa.Table, sink: pa.NativeFile) -> None:
    """Write `table` to `sink` as an uncompressed Arrow IPC file, which readers can memory-map."""
    # By default Arrow rejects a column of more than 2**31 values, such as 2.2 million x 1,000.
    with pa.ipc.new_file(sink, table.schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as writer:
        writer.write_table(table)


def measure_ipc(table: pa.Table) -> int:
    """Return the number of bytes that `write_ipc` writes, without copying any."""
    write_ipc(table, size_counter := pa.MockOutputStream())
    return size_counter.size()


def serialize_ipc(table: pa.Table) -> pa.Buffer:
    """Return the bytes that `write_ipc` writes."""
    # A growing buffer would copy the table several times. NumPy requests huge pages, which halves the time
    # to fill a large buffer.
    buffer = pa.py_buffer(np.empty(measure_ipc(table), np.uint8))
    write_ipc(table, pa.FixedSizeBufferWriter(buffer))
    return buffer


def deserialize_ipc(data: pa.Buffer) -> pa.Table:
    """Return the table in an Arrow IPC file, without copying `data`."""
    return pa.ipc.open_file(data).read_all()


def serialize_parquet(table: pa.Table) -> pa.Buffer:
    """Serialize `table` as a Parquet file."""
    import pyarrow.parquet as pq  # slow to import, and a query does not need it

    sink = pa.BufferOutputStream()
    repetitive = [name for name in table.column_names if name not in ("text", "score")]
    # To read one object's text, a reader decodes that object's entire row group.
    row_group_size = 1024 if "text" in table.column_names else None
    pq.write_table(table, sink, row_group_size, use_dictionary=repetitive, write_statistics=repetitive)
    return sink.getvalue()


def deserialize_parquet(data: pa.Buffer, columns: list[str] | None = None) -> pa.Table:
    """Return `columns` (by default all) of a Parquet file."""
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(data)).read(columns)


def allocate_array(shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    """Like `np.empty`, from Arrow's memory pool. It reuses large blocks, which saves their page faults."""
    return np.ndarray(shape, dtype, pa.allocate_buffer(math.prod(shape) * np.dtype(dtype).itemsize))


def combine_chunks(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `column` as one contiguous array, without a copy if it has a single chunk."""
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)])


def numpy_to_arrow(values: np.ndarray) -> pa.Array:
    """Convert numbers or booleans to an Arrow array. Contiguous numbers are not copied.

    The rows of a matrix become fixed-size lists.
    """
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(numpy_to_arrow(values.ravel()), values.shape[1])
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def arrow_to_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return a read-only NumPy view of a column without nulls. It inverts `numpy_to_arrow`."""
    array = combine_chunks(column)
    if pa.types.is_fixed_size_list(array.type):
        # `flatten` would import pyarrow.compute, which a cold query does not otherwise need.
        matrix = arrow_to_numpy(array.values).reshape(-1, array.type.list_size)
        return matrix[array.offset : array.offset + len(array)]
    if pa.types.is_boolean(array.type):
        return arrow_to_numpy(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def to_large_string_array(values: Sequence[str], *, errors: str = "strict") -> pa.Array:
    """Convert `values` to a `large_string` array. `errors` handles lone surrogates, as in `str.encode`."""
    encoded = [value.encode("utf-8", errors) for value in values]
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def to_string_array(values: Sequence[str]) -> pa.Array:
    """Convert `values` to a `string` array."""
    return to_large_string_array(values).cast(pa.string())


@lru_cache(maxsize=64)
def to_string_scalar(value: str) -> pa.Scalar:
    """Convert `value` to a `string` scalar."""
    return to_string_array([value])[0]


def get_string_buffers(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return read-only views of the UTF-8 bytes and of the len(strings) + 1 int64 offsets of `strings`."""
    strings = strings.cast(pa.large_string())
    _, offsets, data = strings.buffers()
    views = (
        np.frombuffer(data or b"", np.uint8),
        np.frombuffer(offsets, np.int64)[strings.offset : strings.offset + len(strings) + 1],
    )
    for view in views:
        view.flags.writeable = False  # Numba compiles a kernel once for each array type
    return views


def to_vector_column(vectors: np.ndarray) -> pa.Array:
    """Convert a float32 matrix of shape (row_count, dimensions) to a column of fixed-size lists."""
    return numpy_to_arrow(vectors)


def get_vector_matrix(table: pa.Table) -> np.ndarray:
    """Return a read-only view of the `vector` column, of shape (row_count, dimensions)."""
    return arrow_to_numpy(table["vector"])


def pack_ragged_arrays(arrays: Mapping[str, np.ndarray | pa.Array]) -> pa.Table:
    """Store one-dimensional arrays of different lengths as the list columns of a table with one row."""
    return pa.Table.from_arrays(list(map(_to_single_list, arrays.values())), names=list(arrays))


def unpack_ragged_arrays(table: pa.Table) -> dict[str, pa.Array]:
    """Invert `pack_ragged_arrays`, without a copy."""
    return {name: combine_chunks(table[name]).values for name in table.column_names}


def _to_single_list(values: np.ndarray | pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(
        numpy_to_arrow(np.array([0, len(values)], np.int64)),
        numpy_to_arrow(values) if isinstance(values, np.ndarray) else values,
    )
