"""Loading the vectors of a kind onto the workers, in row partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.cache.artifacts import read_table
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.linalg.top_k.tile_join import VectorPartition
from lsa_pipeline.pipeline.executors.base import Executor, Future, as_arguments
from lsa_pipeline.pipeline.executors.shuffle import group_rows
from lsa_pipeline.pipeline.string_hashing import compute_signatures, hash_strings, hash_vectors
from lsa_pipeline.store.manifest import KindFiles
from lsa_pipeline.utils.arrays import find_indices
from lsa_pipeline.utils.arrow import allocate_array, arrow_to_numpy, get_vector_matrix, numpy_to_arrow
from lsa_pipeline.utils.jit import as_read_only, compile_kernel

MAX_PARTITION_ROWS = 32_768
_MIN_PARTITION_ROWS = 256


class VectorFiles(NamedTuple):
    """The location of one kind's vectors."""

    directory: Directory
    files: list[StoredFile]
    dimensions: int

    @property
    def row_count(self) -> int:
        return sum(file.rows for file in self.files)

    def load_vectors(self, rows: np.ndarray) -> np.ndarray:
        return take_rows(self.directory, self.files, "vector", rows)


class IdIndex(NamedTuple):
    """The ids of a whole kind. One worker holds it, at about 24 bytes and an id for each object."""

    ids: pa.ChunkedArray
    rows_by_rank: np.ndarray  # the rows, sorted by id
    ranks: np.ndarray  # each row's index in `rows_by_rank`, or -1 for a zero vector
    signatures: np.ndarray  # a hash of each row's id and vector


@dataclass(frozen=True)
class VectorCatalog:
    """The vectors of all kinds of one build. Each kind's `IdIndex` is loaded at most once."""

    executor: Executor
    directory: Directory
    kinds: Mapping[str, KindFiles]
    dimensions: int
    _id_indexes: dict[str, Future[IdIndex]] = field(default_factory=dict, init=False)

    def get_files(self, kind: str) -> VectorFiles:
        return VectorFiles(self.directory, self.kinds[kind].vectors, self.dimensions)

    def get_id_index(self, kind: str) -> Future[IdIndex]:
        if kind not in self._id_indexes:
            self._id_indexes[kind] = self.executor.submit_task(load_id_index, self.get_files(kind))
        return self._id_indexes[kind]

    def count_changed_objects(self, kind: str, previous: VectorFiles) -> int:
        """Count the objects of `kind` that were added, changed or removed since `previous`."""
        current = self.get_files(kind)
        shared_checksums = {file.checksum for file in previous.files} & {
            file.checksum for file in current.files
        }
        previous_hashes, hashes = (
            self.executor.submit_tasks(
                _hash_file,
                [(source.directory, file) for file in source.files if file.checksum not in shared_checksums],
            )
            for source in (previous, current)
        )
        return self.executor.run_task(
            _count_changed_objects, as_arguments(previous_hashes), as_arguments(hashes)
        )


def load_id_index(source: VectorFiles) -> IdIndex:
    """Read the ids, signatures and zero vectors of `source`, one file at a time."""
    id_chunks, signatures, nonzero_masks = [], [], []
    for file in source.files:
        table = read_table(source.directory, file)
        vectors = get_vector_matrix(table)
        # The ids are copied, so that they do not keep the file's buffer alive.
        id_chunks.append(pa.concat_arrays(table["id"].cast(pa.large_string()).chunks))
        signatures.append(compute_signatures(table["id"], hash_vectors(vectors)))
        nonzero_masks.append(np.einsum("ij,ij->i", vectors, vectors) > 0)
    ids = pa.concat_arrays(id_chunks)
    rows_by_rank = pc.sort_indices(ids).to_numpy().astype(np.int64)
    ranks = np.empty_like(rows_by_rank)
    ranks[rows_by_rank] = np.arange(len(ranks))
    ranks[~np.concatenate(nonzero_masks)] = -1
    return IdIndex(pa.chunked_array([ids]), rows_by_rank, ranks, np.concatenate(signatures))


def load_partition(source: VectorFiles, id_index: IdIndex, rows: slice | np.ndarray) -> VectorPartition:
    """Read the vectors at `rows`, ranked by their ids."""
    rows = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    return VectorPartition(source.load_vectors(rows), id_index.ranks[rows])


def take_rows(directory: Directory, files: Sequence[StoredFile], column: str, rows: np.ndarray) -> np.ndarray:
    """Copy `rows` of `column` from the concatenation of the Arrow `files`. Unneeded files are not read."""
    starts = np.cumsum([0, *(file.rows for file in files)])
    groups = list(group_rows(np.searchsorted(starts[1:], rows, side="right"))) or [(0, np.arange(0))]
    for number, (file_index, indices) in enumerate(groups):
        values = arrow_to_numpy(read_table(directory, files[file_index])[column])
        if number == 0:
            result = allocate_array((len(rows), *values.shape[1:]), values.dtype)
        _copy_rows(
            as_read_only(_to_bytes(values)), rows[indices] - starts[file_index], _to_bytes(result), indices
        )
    return result


def _to_bytes(array: np.ndarray) -> np.ndarray:
    return (array[:, None] if array.ndim == 1 else array).view(np.uint8)


@compile_kernel()
def _copy_rows(
    source: np.ndarray, source_rows: np.ndarray, target: np.ndarray, target_rows: np.ndarray
) -> None:
    """`target[target_rows] = source[source_rows]`, without NumPy's intermediate copy."""
    for index in range(len(source_rows)):
        source_row, target_row = source[source_rows[index]], target[target_rows[index]]
        for column in range(len(source_row)):
            target_row[column] = source_row[column]


def split_rows(row_count: int, count_multiple: int, max_rows: int | None = None) -> list[slice]:
    """Split rows into a multiple of `count_multiple` equal ranges, unless those would be too small.

    A range has at most `max_rows`, by default `MAX_PARTITION_ROWS`.
    """
    count = min(
        count_multiple * -(-row_count // (count_multiple * (max_rows or MAX_PARTITION_ROWS))),
        -(-row_count // _MIN_PARTITION_ROWS),
    )
    return [slice(row_count * index // count, row_count * (index + 1) // count) for index in range(count)]


def _hash_file(directory: Directory, file: StoredFile) -> np.ndarray:
    """Return the hashes of the ids and the signatures of a vector file, stacked to shape (2, row_count)."""
    table = read_table(directory, file)
    return np.stack(
        [hash_strings(table["id"]), compute_signatures(table["id"], hash_vectors(get_vector_matrix(table)))]
    )


def _count_changed_objects(previous: list[np.ndarray], current: list[np.ndarray]) -> int:
    (previous_ids, previous_signatures), (ids, signatures) = (
        map(numpy_to_arrow, np.hstack([np.zeros((2, 0), np.uint64), *hashes]))
        for hashes in (previous, current)
    )
    return int(
        (find_indices(signatures, previous_signatures) < 0).sum()
        + (find_indices(previous_ids, ids) < 0).sum()
    )
