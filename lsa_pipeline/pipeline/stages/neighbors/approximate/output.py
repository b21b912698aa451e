"""The last step of an approximate table: merge each block's edges, resolve the ids, and write the files."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from lsa_pipeline.cache.artifacts import read_table
from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.linalg.top_k.cluster_join import NO_CLUSTER
from lsa_pipeline.linalg.top_k.neighbor_keys import NO_NEIGHBOR, unpack_ranks, unpack_scores
from lsa_pipeline.pipeline.executors.shuffle import group_rows
from lsa_pipeline.pipeline.stages.neighbors.approximate.assignment import (
    AssignedBlock,
    AssignedInput,
    BlockState,
)
from lsa_pipeline.pipeline.stages.neighbors.approximate.blocks import read_column, write_columns
from lsa_pipeline.pipeline.stages.neighbors.approximate.join_input import JoinInput
from lsa_pipeline.pipeline.stages.neighbors.approximate.recall import (
    ExactSample,
    ProbeRule,
    measure_recall,
    search_exactly,
)
from lsa_pipeline.pipeline.stages.neighbors.approximate.records import KnownNeighbors
from lsa_pipeline.pipeline.stages.neighbors.table_files import (
    PartitionFiles,
    compute_key_count,
    write_published_table,
)
from lsa_pipeline.utils.arrow import arrow_to_numpy, combine_chunks, numpy_to_arrow

_MAX_EXACT_SEARCH_ROWS = 1000  # one task merges their keys from every target block


class ApproximateTable(Struct, frozen=True):
    """The cached result for one table. All but `partitions` and `recall` is for the next update."""

    partitions: list[PartitionFiles]
    recall: float
    rule: ProbeRule
    kinds: list[list[BlockState]]  # in the order of `JoinInput.kinds`


class WrittenBlock(NamedTuple):
    """The files of one source block."""

    files: PartitionFiles
    sample_keys: np.ndarray  # of its rows in the validation sample
    incomplete_rows: np.ndarray  # rows with fewer than `top` neighbors, although more targets exist


class _BlockWriter(NamedTuple):
    """What the task that writes any block must know of its table."""

    entry: CacheEntry
    target_id_files: list[StoredFile]
    top_k: int
    expected_count: int  # of neighbors, for each nonzero source
    sample_rows: np.ndarray

    @classmethod
    def from_join(cls, join: JoinInput, assigned: AssignedInput, validation: ExactSample) -> Self:
        id_files = [block.state.id_files.ids for block in assigned.targets]
        expected_count = min(join.table.top, int(assigned.counts.member_counts.sum()) - join.is_self_join)
        return cls(join.entry, id_files, join.table.top, expected_count, validation.rows)


def write_blocks(
    join: JoinInput, assigned: AssignedInput, neighbors: list[KnownNeighbors], validation: ExactSample
) -> list[WrittenBlock]:
    """Write the `neighbors` of each source block."""
    writer = _BlockWriter.from_join(join, assigned, validation)
    calls = [(writer, *call) for call in zip(assigned.sources, neighbors, strict=True)]
    return join.executor.run_tasks(_write_block, calls, progress=join.progress)


def measure_block_recall(blocks: list[WrittenBlock], validation: ExactSample) -> float:
    """Return the recall of all of a table's `blocks` on `validation`."""
    return measure_recall(validation, np.concatenate([block.sample_keys for block in blocks]))


def complete_table(
    join: JoinInput, assigned: AssignedInput, blocks: list[WrittenBlock], validation: ExactSample
) -> ApproximateTable:
    """Give the incomplete rows of `blocks` their exact neighbors, and measure the recall on `validation`.

    A row is incomplete if the clusters that it probes are too small, as after an update that empties them.
    """
    if len(rows := np.concatenate([block.incomplete_rows for block in blocks])):
        batches = np.array_split(rows, -(-len(rows) // _MAX_EXACT_SEARCH_ROWS))
        keys = np.concatenate([search_exactly(join, batch, join.key_count) for batch in batches])
        writer = _BlockWriter.from_join(join, assigned, validation)
        calls = {
            index: (writer, source, block, keys[np.searchsorted(rows, block.incomplete_rows)])
            for index, (source, block) in enumerate(zip(assigned.sources, blocks, strict=True))
            if len(block.incomplete_rows)
        }
        rewritten = dict(zip(calls, join.executor.run_tasks(_rewrite_block, calls.values()), strict=True))
        blocks = [rewritten.get(index, block) for index, block in enumerate(blocks)]
    kinds = [assigned.sources, assigned.targets][: len(join.kinds)]
    return ApproximateTable(
        [block.files for block in blocks],
        measure_block_recall(blocks, validation),
        assigned.rule,
        [[block.state for block in kind_blocks] for kind_blocks in kinds],
    )


def _write_block(writer: _BlockWriter, source: AssignedBlock, neighbors: KnownNeighbors) -> WrittenBlock:
    return _write_keys(writer, source, neighbors.load_keys(source, compute_key_count(writer.top_k)))


def _rewrite_block(
    writer: _BlockWriter, source: AssignedBlock, block: WrittenBlock, exact_keys: np.ndarray
) -> WrittenBlock:
    keys = read_column(source.directory, [block.files.keys], "keys")
    keys[block.incomplete_rows - source.block.start] = exact_keys
    return _write_keys(writer, source, keys)


def _write_keys(writer: _BlockWriter, source: AssignedBlock, keys: np.ndarray) -> WrittenBlock:
    entry, target_id_files, top_k, expected_count, sample_rows = writer
    source_indices, columns = np.nonzero(keys[:, :top_k] != NO_NEIGHBOR)
    top_keys = keys[source_indices, columns]
    scores = unpack_scores(top_keys)
    target_ids, target_indices = _read_ids(entry.directory, target_id_files, unpack_ranks(top_keys))
    _sort_ties_by_id(source_indices, scores, target_ids, target_indices)
    source_ids = read_table(entry.directory, source.state.id_files.ids)["id"]
    table = write_published_table(
        entry, source_ids, source_indices, target_ids, target_indices, columns, scores
    )
    is_incomplete = np.bincount(source_indices, minlength=len(keys)) < expected_count
    return WrittenBlock(
        PartitionFiles(table, write_columns(entry, keys=keys)),
        keys[source.block.select_rows(sample_rows) - source.block.start],
        source.block.rows[is_incomplete & (source.read_probes()[:, 0] != NO_CLUSTER)],
    )


def _read_ids(directory: Directory, files: list[StoredFile], rows: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct ids at `rows`, and each row's index among them. Reads one file at a time."""
    starts = np.cumsum([0, *(file.rows for file in files)])
    chunks, indices, id_count = [pa.nulls(0, pa.large_string())], np.empty(len(rows), np.int64), 0
    for file_index, edges in group_rows(np.searchsorted(starts[1:], rows, side="right")):
        offsets, is_used = rows[edges] - starts[file_index], np.zeros(files[file_index].rows, bool)
        is_used[offsets] = True
        indices[edges] = is_used.cumsum()[offsets] + (id_count - 1)
        ids = combine_chunks(read_table(directory, files[file_index])["id"]).filter(numpy_to_arrow(is_used))
        chunks.append(ids.cast(pa.large_string()))
        id_count += len(ids)
    return pa.concat_arrays(chunks), indices


def _sort_ties_by_id(
    source_indices: np.ndarray, scores: np.ndarray, target_ids: pa.Array, target_indices: np.ndarray
) -> None:
    """Reorder `target_indices` in place, so that a source's neighbors with equal scores ascend by id."""
    continues_run = np.zeros(len(scores) + 1, bool)
    continues_run[1:-1] = (scores[1:] == scores[:-1]) & (source_indices[1:] == source_indices[:-1])
    tied = np.flatnonzero(continues_run[:-1] | continues_run[1:])
    runs = numpy_to_arrow((~continues_run[tied]).cumsum())
    ties = pa.table({"run": runs, "id": target_ids.take(numpy_to_arrow(target_indices[tied]))})
    order = pc.sort_indices(ties, [("run", "ascending"), ("id", "ascending")])
    target_indices[tied] = target_indices[tied[arrow_to_numpy(order)]]
