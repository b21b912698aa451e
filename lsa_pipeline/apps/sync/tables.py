"""The database tables that mirror a version: their names, columns and rows.

Each row has a hash of its key and values, so that a sync finds the rows to send without reading the values.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.apps.sync.session import MAX_IDENTIFIER_BYTES
from lsa_pipeline.space import Space
from lsa_pipeline.store import Version
from lsa_pipeline.store.record_hashes import (
    hash_columns,
    hash_repeated_values,
    hash_values,
    list_record_blocks,
)
from lsa_pipeline.utils.arrow import (
    arrow_to_numpy,
    combine_chunks,
    deserialize_ipc,
    deserialize_parquet,
    get_vector_matrix,
    numpy_to_arrow,
    to_large_string_array,
    to_vector_column,
)
from lsa_pipeline.utils.hashing import compute_checksum

# An escaped NUL in JSON, as opposed to an escaped backslash that is followed by "u0000".
_JSON_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")
_HASH_SUFFIX_LENGTH = 8


class Column(NamedTuple):
    name: str
    sql_type: str
    transfer_type: str  # in which the driver sends it
    differs: str = "{new} IS DISTINCT FROM {old}"  # SQL; it may also use {tolerance}


class RowBatch(NamedTuple):
    """The rows of one published file."""

    hashes: np.ndarray  # uint64
    select_rows: Callable[[np.ndarray], pa.Table]  # converts the rows at the given indices


@dataclass(frozen=True)
class MirroredTable:
    """A table with the primary key `keys`, followed by `values` and the column `row_hash`."""

    name: str
    keys: list[Column]
    values: list[Column]
    iter_batches: Callable[[], Iterator[RowBatch]]
    dimensions: int | None = None  # of the column `vector`, if there is one


def format_name(*words: str) -> str:
    """Join `words` with underscores. A name that is too long or ambiguous ends in a hash of the words."""
    name = "_".join(words).encode()
    is_ambiguous = len(words) > 2 and name.split(b"_").count(b"to") > 1
    if len(name) <= MAX_IDENTIFIER_BYTES and not is_ambiguous:
        return name.decode()
    prefix = name[: MAX_IDENTIFIER_BYTES - _HASH_SUFFIX_LENGTH - 1].decode(errors="ignore")
    return f"{prefix}_{compute_checksum(msgspec.json.encode(words))[:_HASH_SUFFIX_LENGTH]}"


def describe_objects_table(version: Version, kind: str) -> MirroredTable:
    """Describe the table of the objects of `kind`, with their aligned vectors."""
    dimensions = len(version.manifest.basis.singular_values)
    vector_differs = "coalesce({new} <-> {old} > {tolerance}, ({new} IS NULL) <> ({old} IS NULL))"
    return MirroredTable(
        format_name("objects", kind),
        [Column("id", "text", "text")],
        [
            Column("text", "text", "text"),
            Column("columns", "jsonb", "text"),
            Column("vector", f"vector({dimensions})", "real[]", vector_differs),
        ],
        partial(_iter_object_batches, version, kind),
        dimensions,
    )


def describe_neighbors_table(version: Version, source_kind: str, target_kind: str) -> MirroredTable:
    """Describe a neighbor table. It omits the rank, since one new neighbor would shift many ranks."""
    return MirroredTable(
        format_name("neighbors", source_kind, "to", target_kind),
        [Column("source", "text", "text"), Column("target", "text", "text")],
        [Column("score", "real", "real", "abs({new} - {old}) > {tolerance}")],
        partial(_iter_neighbor_batches, version, source_kind, target_kind),
    )


def _iter_object_batches(version: Version, kind: str) -> Iterator[RowBatch]:
    space, frame = Space(version, "none"), version.manifest.frame
    rotation_checksum = frame.rotation.checksum if frame and frame.rotation else ""
    for block in list_record_blocks(version.manifest.kinds, kind):
        objects = deserialize_parquet(version.read(block.objects, verify=True))
        vectors = get_vector_matrix(deserialize_ipc(version.read(block.vectors, verify=True)))
        vector_bytes = pa.Array.from_buffers(
            pa.binary(vectors.shape[1] * vectors.itemsize), len(vectors), [None, pa.py_buffer(vectors)]
        )
        # The types are hashed too, since JSON distinguishes 3 from "3".
        seed = f"{rotation_checksum} {[(field.name, str(field.type)) for field in objects.schema]}"
        hashes = hash_columns(objects, objects.column_names) + hash_values(vector_bytes, seed)
        yield RowBatch(hashes, partial(_convert_objects, space, objects, vectors))


def _convert_objects(space: Space, objects: pa.Table, vectors: np.ndarray, rows: np.ndarray) -> pa.Table:
    objects, vectors = objects.take(numpy_to_arrow(rows)), space.align(vectors[rows])
    records = objects.drop_columns(["id", "text"]).to_pylist() or [{}] * len(rows)
    documents = [msgspec.json.encode(record, enc_hook=str).decode() for record in records]
    vector_lists = to_vector_column(vectors).cast(pa.list_(pa.float32()))
    return pa.table(
        {
            "id": _replace_nul(objects["id"]),
            "text": _replace_nul(objects["text"]),
            "columns": to_large_string_array([_JSON_NUL.sub("\\1\ufffd", text) for text in documents]),
            # The cosine distance from a zero vector is undefined.
            "vector": pc.if_else(numpy_to_arrow(vectors.any(axis=1)), vector_lists, None),
        }
    )


def _iter_neighbor_batches(version: Version, source_kind: str, target_kind: str) -> Iterator[RowBatch]:
    tables = {(table.source, table.target): table.files for table in version.manifest.tables}
    for file in tables.get((source_kind, target_kind), ()):
        table = deserialize_parquet(version.read(file, verify=True), ["source", "target", "score"])
        score_bits = arrow_to_numpy(table["score"].cast(pa.float32())).view(np.uint32).astype(np.uint64)
        pair_hashes = sum(hash_repeated_values(table[name], name) for name in ("source", "target"))
        # The factor is odd, so the product retains all 64 bits of the hash.
        yield RowBatch(pair_hashes * (2 * score_bits + 1), partial(_convert_neighbors, table))


def _convert_neighbors(table: pa.Table, rows: np.ndarray) -> pa.Table:
    table = table.take(numpy_to_arrow(rows))
    ids = {name: _replace_nul(table[name]) for name in ("source", "target")}
    return pa.table(ids | {"score": table["score"].cast(pa.float32())})


def _replace_nul(strings: pa.ChunkedArray) -> pa.Array:
    """Replace U+0000, which PostgreSQL cannot store, with U+FFFD."""
    return pc.replace_substring(combine_chunks(strings.cast(pa.large_string())), "\0", "\ufffd")
