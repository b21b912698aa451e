import numpy as np
import pyarrow as pa
import pytest

from lsa_pipeline.utils.arrow import (
    deserialize_ipc,
    pack_ragged_arrays,
    serialize_ipc,
    to_large_string_array,
    unpack_ragged_arrays,
)


def test_ragged_arrays_round_trip_through_one_row():
    arrays = {
        "terms": pa.array(["a", "b"]),
        "counts": np.arange(6, dtype=np.int32)[::2],
        "empty": np.zeros(0),
    }
    table = deserialize_ipc(serialize_ipc(pack_ragged_arrays(arrays)))
    assert table.num_rows == 1
    assert unpack_ragged_arrays(table) == {name: pa.array(array) for name, array in arrays.items()}


def test_lone_surrogate_is_replaced_only_on_request():
    assert to_large_string_array(["é", "", "a\ud800"], errors="replace").to_pylist() == ["é", "", "a?"]
    with pytest.raises(UnicodeEncodeError):
        to_large_string_array(["a\ud800"])
