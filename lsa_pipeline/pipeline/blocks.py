"""Blocks: the unit in which stages exchange objects and their term counts, as files in the stage cache."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from scipy.sparse import csr_array, vstack

from lsa_pipeline.cache.artifacts import read_file, read_parquet, read_table
from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.errors import InputError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.pipeline.string_hashing import hash_strings
from lsa_pipeline.utils.arrays import factorize_values
from lsa_pipeline.utils.arrow import (
    combine_chunks,
    deserialize_ipc,
    pack_ragged_arrays,
    unpack_ragged_arrays,
)


class Block(Struct, frozen=True):
    """Some objects of one kind. `ids`, `counts` and `objects` have the same rows in the same order."""

    kind: str
    row_count: int
    nonzero_count: int  # of `counts`
    ids: StoredFile  # id; in a block of texts also FILE_COLUMN and ROW_COLUMN
    counts: StoredFile
    objects: StoredFile | None  # the Parquet file to publish; None for background or not yet composed text
    column_types: dict[str, str]  # of `objects`
    parts: StoredFile | None = None  # the Parquet file to publish


class CountMatrix(NamedTuple):
    """Term counts of shape (row_count, len(terms)). It names its columns, so it suits any vocabulary."""

    terms: pa.Array
    matrix: csr_array

    def select_rows(self, rows: np.ndarray) -> CountMatrix:
        """Return the rows at the indices `rows`, with only the terms that they contain."""
        matrix, is_used = self.matrix[rows], np.zeros(len(self.terms), bool)
        is_used[matrix.indices] = True
        terms = self.terms.filter(is_used)
        return CountMatrix(terms, _remap_columns(matrix, np.cumsum(is_used) - 1, len(terms)))


def concatenate_counts(pieces: Sequence[CountMatrix]) -> CountMatrix:
    """Stack the rows of `pieces` over the union of their terms. Each row keeps the order of its entries."""
    terms, columns = factorize_values(pa.chunked_array([piece.terms for piece in pieces]))
    ends = np.cumsum([len(piece.terms) for piece in pieces])
    matrices = [
        _remap_columns(piece.matrix, new_columns, len(terms))
        for piece, new_columns in zip(pieces, np.split(columns, ends[:-1]), strict=True)
    ]
    return CountMatrix(terms, vstack(matrices, format="csr"))


def _remap_columns(matrix: csr_array, new_columns: np.ndarray, column_count: int) -> csr_array:
    indices = new_columns.astype(matrix.indptr.dtype).take(matrix.indices)
    return csr_array((matrix.data, indices, matrix.indptr), shape=(matrix.shape[0], column_count))


class TermIndex(NamedTuple):
    """The vocabulary, indexed by hash. Arrow's lookup would hash all terms again for every block."""

    table: pa.Table  # term, weight
    hashes: np.ndarray  # of the terms, ascending
    columns: np.ndarray  # the matrix column for each of `hashes`

    def find_columns(self, terms: pa.Array) -> np.ndarray:
        """Return the matrix column of each of `terms`, or -1 if it is not in the vocabulary."""
        hashes = hash_strings(terms)
        order = np.argsort(hashes)  # sorted lookups have fewer CPU cache misses
        columns = np.empty(len(terms), np.int32)
        columns[order] = self.columns.take(np.searchsorted(self.hashes, hashes[order]), mode="clip")
        return np.where(pc.equal(self.table["term"].take(columns), terms).to_numpy(), columns, -1)

    @property
    def weights(self) -> np.ndarray:
        return combine_chunks(self.table["weight"]).to_numpy()


def load_term_index(directory: Directory, file: StoredFile) -> TermIndex:
    """Read a vocabulary file, and index its terms."""
    table = read_parquet(directory, file, ["term", "weight"]).combine_chunks()
    hashes = hash_strings(table["term"])
    order = np.argsort(hashes)
    return TermIndex(table, hashes[order], order)


def write_counts(entry: CacheEntry, counts: CountMatrix) -> StoredFile:
    """Write `counts` to `entry`, rounded to float32."""
    arrays = {
        "terms": counts.terms,
        "indptr": pa.array(counts.matrix.indptr, pa.int32()),
        "indices": pa.array(counts.matrix.indices, pa.int32()),
        "data": counts.matrix.data.astype(np.float32, copy=False),
    }
    return entry.write_table(pack_ragged_arrays(arrays))


def read_counts(cache_directory: Directory, block: Block) -> CountMatrix:
    """Read the counts of `block`, without copying them."""
    return deserialize_counts(read_file(cache_directory, block.counts))


def deserialize_counts(data: pa.Buffer) -> CountMatrix:
    """Return the counts in a file of `write_counts`, without copying them."""
    arrays = unpack_ragged_arrays(deserialize_ipc(data))
    values, indices, indptr = (arrays[name].to_numpy() for name in ("data", "indices", "indptr"))
    shape = len(indptr) - 1, len(arrays["terms"])
    return CountMatrix(arrays["terms"], csr_array((values, indices, indptr), shape))


def read_ids(cache_directory: Directory, block: Block) -> pa.Array:
    """Read the ids of `block`."""
    return combine_chunks(read_table(cache_directory, block.ids)["id"])


def read_objects(cache_directory: Directory, block: Block, columns: list[str] | None = None) -> pa.Table:
    """Read `columns`, by default all, of a block that is to be published."""
    assert block.objects
    return read_parquet(cache_directory, block.objects, columns)


def get_column_types(table: pa.Table) -> dict[str, str]:
    """Return the name of each column's Arrow type."""
    return {field.name: str(field.type) for field in table.schema}


def unify_column_types(schemas: list[dict[str, str]]) -> dict[str, str]:
    """Return the union of the columns of `schemas`. A column whose types differ becomes a string."""
    types: dict[str, str] = {}
    for schema in schemas:
        for name, type_name in schema.items():
            types[name] = type_name if types.get(name, type_name) == type_name else "string"
    return types


def cast_columns(table: pa.Table, types: dict[str, str]) -> pa.Table:
    """Cast `table` to `types`, a result of `unify_column_types`. Raises InputError for a nested column."""
    for index, field in enumerate(table.schema):
        if str(field.type) != types[field.name]:
            if pa.types.is_nested(field.type):
                raise InputError(f"The kept column {field.name!r} is {field.type} in one source only.")
            table = table.set_column(index, field.name, table[index].cast(pa.string()))
    return table
