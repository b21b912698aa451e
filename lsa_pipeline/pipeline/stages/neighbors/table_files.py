"""The files that exact and approximate tables share."""

import numpy as np
import pyarrow as pa
from msgspec import Struct

from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.utils.arrow import numpy_to_arrow, serialize_parquet


class PartitionFiles(Struct, frozen=True):
    """The neighbors of one range of source rows."""

    table: StoredFile  # Parquet in the published format
    keys: StoredFile  # for the next update; the column keys includes the spare neighbors


def compute_key_count(top_k: int) -> int:
    """Return the neighbors kept for each row: `top_k`, and spares for those that an update removes."""
    return top_k + max(4, top_k // 5)


def write_published_table(
    entry: CacheEntry,
    source_ids: pa.Array | pa.ChunkedArray,
    source_indices: np.ndarray,
    target_ids: pa.Array | pa.ChunkedArray,
    target_indices: np.ndarray,
    columns: np.ndarray,
    scores: np.ndarray,
) -> StoredFile:
    """Write one row for each neighbor. `columns` is its position in its source's list, from 0."""
    table = pa.table(
        {
            "source": source_ids.take(numpy_to_arrow(source_indices)).cast(pa.string()),
            "target": target_ids.take(numpy_to_arrow(target_indices)).cast(pa.string()),
            "rank": numpy_to_arrow((columns + 1).astype(np.int32)),
            "score": numpy_to_arrow(scores),
        }
    )
    return entry.write_bytes(serialize_parquet(table), len(table))
