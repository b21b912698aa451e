"""Hashes of published records, and the comparison of two versions by them. No hash is part of a version."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.store.manifest import KindFiles
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.utils.arrays import get_hash_prefixes, hash_texts
from lsa_pipeline.utils.arrow import (
    arrow_to_numpy,
    combine_chunks,
    deserialize_parquet,
    numpy_to_arrow,
    to_large_string_array,
)

_WEIGHT_RESOLUTION = 1e-5  # smaller differences are rounding errors of the normalization
_BATCH_ROWS = 1024  # the values of one batch stay in the CPU cache


class RecordBlock(NamedTuple):
    """The files that describe the same objects of one kind."""

    objects: StoredFile
    parts: StoredFile | None
    vectors: StoredFile

    @property
    def record_checksums(self) -> tuple[str, str]:
        """Equal for two blocks that have the same records in the same order."""
        return self.objects.checksum, self.parts.checksum if self.parts else ""


class RecordComparison(NamedTuple):
    """The differences between two sets of records."""

    added: pa.Array  # ids, sorted
    changed: pa.Array
    removed: pa.Array
    # Shape (match_count, 2): the new and the old `location` of each object with the same text and parts.
    unchanged_locations: np.ndarray


def list_record_blocks(kinds: Mapping[str, KindFiles], kind: str) -> list[RecordBlock]:
    """Return the blocks of `kind`; none if it is not one of `kinds`."""
    if not (files := kinds.get(kind)):
        return []
    return list(map(RecordBlock, files.objects, files.parts or repeat(None), files.vectors, strict=False))


def hash_values(column: pa.Array | pa.ChunkedArray, name: str) -> np.ndarray:
    """Compute a uint64 hash of `name` and each value as a string. A null has the hash 0."""
    has_bytes = column.type in (pa.string(), pa.binary()) or pa.types.is_fixed_size_binary(column.type)
    try:
        strings = column if has_bytes else column.cast(pa.large_string())
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # such as lists
        strings = to_large_string_array(list(map(repr, column.to_pylist())))
    seed, hashes = xxh3_64_intdigest(name.encode()), np.empty(len(column), np.uint64)
    for start in range(0, len(column), _BATCH_ROWS):
        values = strings.slice(start, _BATCH_ROWS).cast(pa.large_binary()).to_pylist()
        hashes[start : start + _BATCH_ROWS] = [xxh3_64_intdigest(value or b"", seed) for value in values]
    return hashes * arrow_to_numpy(column.is_valid()) if column.null_count else hashes


def hash_repeated_values(column: pa.ChunkedArray, name: str) -> np.ndarray:
    """Return `hash_values(column, name)` for a column without nulls, hashing each distinct value once."""
    encoded = pc.dictionary_encode(combine_chunks(column))
    return hash_values(encoded.dictionary, name)[arrow_to_numpy(encoded.indices)]


def hash_columns(table: pa.Table, names: Iterable[str]) -> np.ndarray:
    """Compute a uint64 hash of the columns `names` in each row. An absent column equals one of nulls."""
    return sum((hash_values(table[name], name) for name in names), np.zeros(len(table), np.uint64))


def hash_records(
    build: BuildFiles, block: RecordBlock, first_location: int = 0, text_hashes: pa.Array | None = None
) -> pa.Table:
    """Read and verify `block`, and hash each of its objects.

    Args:
        build: The build that has the block's files.
        block: The files to read.
        first_location: The `location` of the first row.
        text_hashes: The result of `hash_texts` for the block's texts, which are then not decoded.

    Returns:
        The columns `id`, `content` (a hash of the text and the parts), `columns` (a hash of the kept
        columns) and `location` (`first_location` plus the row's index).
    """
    import pyarrow.parquet as pq  # slow to import, and a build of unchanged input does not need it

    file = pq.ParquetFile(pa.BufferReader(build.read(block.objects, verify=True)))
    kept_names = set(file.schema_arrow.names) - {"id", "text"}
    objects = file.read(["id", *kept_names], use_threads=False)
    hash_batches = (
        (
            hash_texts(batch["text"])
            for batch in file.iter_batches(_BATCH_ROWS, columns=["text"], use_threads=False)
        )
        if text_hashes is None
        else [text_hashes]
    )
    prefixes = np.concatenate([np.zeros(0, np.int64), *map(get_hash_prefixes, hash_batches)])
    content_hashes = prefixes.view(np.uint64)
    if block.parts and block.parts.rows:
        parts = deserialize_parquet(build.read(block.parts, verify=True))
        weights = np.rint(arrow_to_numpy(parts["weight"]) / _WEIGHT_RESOLUTION).astype(np.int64)
        link_hashes = hash_repeated_values(parts["kind"], "kind") ^ hash_repeated_values(parts["id"], "id")
        owner_rows = arrow_to_numpy(pc.index_in(parts["owner"], combine_chunks(objects["id"])))
        # The factor is odd, so the product retains all 64 bits of the hash.
        np.add.at(content_hashes, owner_rows, link_hashes * (2 * weights + 1).view(np.uint64))
    return pa.table(
        {
            "id": objects["id"].cast(pa.large_string()),
            "content": numpy_to_arrow(content_hashes),
            "columns": numpy_to_arrow(hash_columns(objects, kept_names)),
            "location": numpy_to_arrow(np.arange(first_location, first_location + len(objects))),
        }
    )


def compare_records(old_tables: Sequence[pa.Table], new_tables: Sequence[pa.Table]) -> RecordComparison:
    """Join results of `hash_records` by id. At least one of the two sequences must have a table."""
    empty_table = [*old_tables, *new_tables][0].slice(0, 0)
    old, new = (pa.concat_tables([empty_table, *tables]) for tables in (old_tables, new_tables))
    old_ids, new_ids = combine_chunks(old["id"]), combine_chunks(new["id"])
    matches = pc.index_in(new_ids, old_ids)
    is_common = arrow_to_numpy(matches.is_valid())
    old_rows, new_rows = arrow_to_numpy(matches.drop_null()), np.flatnonzero(is_common)
    is_removed = np.ones(len(old), bool)
    is_removed[old_rows] = False

    def get_pairs(name: str) -> tuple[np.ndarray, np.ndarray]:
        return arrow_to_numpy(new[name])[new_rows], arrow_to_numpy(old[name])[old_rows]

    def select_ids(ids: pa.Array, rows: np.ndarray) -> pa.Array:
        return ids.take(numpy_to_arrow(rows)).sort()

    has_same_content = np.equal(*get_pairs("content"))
    return RecordComparison(
        added=select_ids(new_ids, np.flatnonzero(~is_common)),
        changed=select_ids(new_ids, new_rows[~(has_same_content & np.equal(*get_pairs("columns")))]),
        removed=select_ids(old_ids, np.flatnonzero(is_removed)),
        unchanged_locations=np.stack(get_pairs("location"), axis=1)[has_same_content],
    )
