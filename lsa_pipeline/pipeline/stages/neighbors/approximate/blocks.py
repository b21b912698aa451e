"""Blocks of consecutive rows of a kind, and the per-row state that the stage stores for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from lsa_pipeline.cache.artifacts import read_table
from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.linalg.top_k.tile_join import JoinOperand, VectorPartition
from lsa_pipeline.pipeline.stages.neighbors.vector_partitions import VectorFiles, split_rows, take_rows
from lsa_pipeline.pipeline.string_hashing import compute_signatures, hash_vectors
from lsa_pipeline.utils.arrow import arrow_to_numpy, numpy_to_arrow

MAX_BLOCK_ROWS = 65_536
TASK_COUNT_MULTIPLE = 4  # occupies 1, 2 or 4 threads evenly


class VectorBlock(NamedTuple):
    """The rows from `start` to `stop` of a kind. `source` has only the files that overlap them."""

    source: VectorFiles
    first_file_row: int
    start: int
    stop: int

    @property
    def rows(self) -> np.ndarray:
        return np.arange(self.start, self.stop)

    def select_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return those of a kind's `rows` that are in this block."""
        return rows[(rows >= self.start) & (rows < self.stop)]

    def load_vectors(self, rows: np.ndarray) -> np.ndarray:
        """Read the vectors at `rows` of the kind."""
        return self.source.load_vectors(rows - self.first_file_row)

    def load_partition(self, rows: np.ndarray) -> VectorPartition:
        """Read the vectors at `rows` of the kind, ranked by their rows."""
        vectors = self.load_vectors(rows)
        return VectorPartition(vectors, np.where(np.einsum("ij,ij->i", vectors, vectors) > 0, rows, -1))

    def load_operand(self, rows: np.ndarray) -> JoinOperand:
        return JoinOperand.from_partition(self.load_partition(rows), is_exact=False)


class IdFiles(Struct, frozen=True):
    """What identifies the rows of one block."""

    ids: StoredFile  # column id
    hashes: StoredFile  # columns vector_hash, and signature: a hash of the id and the vector


def split_blocks(source: VectorFiles) -> list[VectorBlock]:
    """Split a kind into blocks of at most `MAX_BLOCK_ROWS`."""
    file_starts, blocks = np.cumsum([0, *(file.rows for file in source.files)]), []
    for rows in split_rows(source.row_count, TASK_COUNT_MULTIPLE, MAX_BLOCK_ROWS):
        first, last = np.searchsorted(file_starts, [rows.start, rows.stop - 1], side="right") - 1
        overlapping = source._replace(files=source.files[first : last + 1])
        blocks.append(VectorBlock(overlapping, int(file_starts[first]), rows.start, rows.stop))
    return blocks


def write_id_files(entry: CacheEntry, block: VectorBlock) -> IdFiles:
    """Copy the ids of `block` out of its vector files, and compute its signatures."""
    table = pa.concat_tables(read_table(block.source.directory, file) for file in block.source.files)
    table = table.slice(block.start - block.first_file_row, block.stop - block.start)
    hashes = np.concatenate([hash_vectors(arrow_to_numpy(chunk)) for chunk in table["vector"].chunks])
    return IdFiles(
        entry.write_table(table.select(["id"]).combine_chunks()),
        write_columns(entry, vector_hash=hashes, signature=compute_signatures(table["id"], hashes)),
    )


def write_columns(entry: CacheEntry, **arrays: np.ndarray) -> StoredFile:
    return entry.write_table(to_table(**arrays))


def read_column(directory: Directory, files: Sequence[StoredFile], name: str) -> np.ndarray:
    """Read the whole column `name` of the concatenation of `files`."""
    return take_rows(directory, files, name, np.arange(sum(file.rows for file in files)))


def to_table(**arrays: np.ndarray) -> pa.Table:
    """Convert arrays of one or two dimensions to the columns of a table."""
    return pa.table({name: numpy_to_arrow(array) for name, array in arrays.items()})
