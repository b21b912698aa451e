"""The work of one join task: from records of vectors to *edges*.

An edge is a source row and a key that improves its neighbors. Edges are shuffled to their source's block.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.linalg.top_k.cluster_join import NO_CLUSTER, join_clusters
from lsa_pipeline.linalg.top_k.neighbor_keys import NO_NEIGHBOR, allocate_keys, merge_keys
from lsa_pipeline.linalg.top_k.tile_join import JoinOperand, VectorPartition
from lsa_pipeline.pipeline.executors.shuffle import Partition, RoutedTable
from lsa_pipeline.pipeline.stages.neighbors.approximate.assignment import AssignedBlock
from lsa_pipeline.pipeline.stages.neighbors.approximate.blocks import VectorBlock, read_column, to_table
from lsa_pipeline.pipeline.stages.neighbors.approximate.join_input import EdgeLayout
from lsa_pipeline.utils.arrow import arrow_to_numpy


class Records(NamedTuple):
    """Rows of one kind, with all that a join needs. Each field has one entry for each row."""

    rows: np.ndarray
    vectors: np.ndarray
    labels: np.ndarray
    probes: np.ndarray
    min_keys: np.ndarray  # only a larger key is a new neighbor


class KnownNeighbors(NamedTuple):
    """The neighbors that have been found for the rows of one block."""

    retained_keys: StoredFile | None = None  # in an update; column keys
    edges: tuple[Partition, ...] = ()

    def add_edges(self, edges: Partition) -> Self:
        return self._replace(edges=(*self.edges, edges))

    def load_keys(self, assigned: AssignedBlock, key_count: int) -> np.ndarray:
        """Return the best `key_count` keys of each row of `assigned`."""
        block = assigned.block
        if self.retained_keys:
            keys = read_column(assigned.directory, [self.retained_keys], "keys")
        else:
            keys = allocate_keys(block.stop - block.start, key_count)
        return merge_keys(keys, self._read_edges(block.start))

    def load_min_keys(self, block: VectorBlock, key_count: int) -> np.ndarray:
        """Return a lower bound on each row's `key_count`-th key. The edges must be distinct."""
        counts = np.zeros(block.stop - block.start, np.int64)
        min_keys = np.full_like(counts, np.iinfo(np.int64).max)
        for indices, keys in self._read_edges(block.start):
            counts += np.bincount(indices, minlength=len(counts))
            np.minimum.at(min_keys, indices, keys)
        return np.where(counts < key_count, NO_NEIGHBOR, min_keys)

    def _read_edges(self, first_row: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in (batch for partition in self.edges for batch in partition.split_batches()):
            for table in batch.read_tables():
                yield arrow_to_numpy(table["row"]) - first_row, arrow_to_numpy(table["key"])


class _Side:
    """Records during a join."""

    def __init__(self, records: Records, key_count: int) -> None:
        self.records = records
        # Each heap is filled with its minimum, which the keys that the join finds then displace.
        keys = np.broadcast_to(records.min_keys[:, None], (len(records.rows), key_count))
        partition = VectorPartition(records.vectors, records.rows)
        self.operand = JoinOperand.from_partition(partition, is_exact=False).with_heaps(keys)

    def probe(self, members: _Side, exclude_self: bool) -> None:
        if self.records.probes.max(initial=NO_CLUSTER) != NO_CLUSTER:
            join_clusters(
                self.operand,
                self.records.probes,
                members.operand,
                members.records.labels,
                exclude_self=exclude_self,
            )

    def collect_edges(self) -> tuple[np.ndarray, np.ndarray]:
        is_new = self.operand.heaps > self.records.min_keys[:, None]
        return self.records.rows.astype(np.uint32).repeat(is_new.sum(axis=1)), self.operand.heaps[is_new]


def join_records(
    layout: EdgeLayout,
    resident: Records,
    streamed: Iterable[Records],
    *,
    is_resident_source: bool = False,
    join_resident: bool = False,
) -> RoutedTable:
    """Join `resident` with each of `streamed`, and return the edges with their source blocks' indices.

    Args:
        layout: The table.
        resident: Targets, unless `is_resident_source`. In a self-join they are sources too.
        streamed: Records of the table's other kind.
        is_resident_source: Whether `resident` is of the source kind.
        join_resident: Whether the rows of `resident` also probe each other, in a self-join.
    """
    resident_key_count, streamed_key_count = (
        layout.key_count if layout.is_self_join or is_source else 0
        for is_source in (is_resident_source, not is_resident_source)
    )
    resident_side, edges = _Side(resident, resident_key_count), []
    if join_resident:
        resident_side.probe(resident_side, layout.is_self_join)
    for records in streamed:
        side = _Side(records, streamed_key_count)
        resident_side.probe(side, layout.is_self_join)
        side.probe(resident_side, layout.is_self_join)
        edges.append(side.collect_edges())
    rows, keys = map(np.concatenate, zip(*edges, resident_side.collect_edges(), strict=True))
    return to_table(row=rows, key=keys), np.searchsorted(layout.source_stops, rows, side="right")


def concatenate_records(pieces: Sequence[Records]) -> Records:
    return Records(*map(np.concatenate, zip(*pieces, strict=True)))
