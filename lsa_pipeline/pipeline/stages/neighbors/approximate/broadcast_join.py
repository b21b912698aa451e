"""The join of a few rows, which every task holds, with a whole kind, whose vectors are not shuffled."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from lsa_pipeline.linalg.top_k.neighbor_keys import NO_NEIGHBOR
from lsa_pipeline.pipeline.executors.base import as_argument, as_arguments
from lsa_pipeline.pipeline.executors.shuffle import Partition, RoutedTable, Shuffler
from lsa_pipeline.pipeline.stages.neighbors.approximate.assignment import AssignedBlock
from lsa_pipeline.pipeline.stages.neighbors.approximate.blocks import read_column
from lsa_pipeline.pipeline.stages.neighbors.approximate.join_input import EdgeLayout, JoinInput
from lsa_pipeline.pipeline.stages.neighbors.approximate.records import (
    KnownNeighbors,
    Records,
    concatenate_records,
    join_records,
)

MAX_BROADCAST_ROWS = 200_000
# Broadcast sources start each task with empty heaps, so a task takes up to this many blocks.
_MAX_BLOCKS_PER_TASK = 16

type BlockNeighbors = tuple[AssignedBlock, KnownNeighbors]


def join_by_broadcast(
    join: JoinInput,
    member_rates: np.ndarray,
    broadcast: Sequence[tuple[BlockNeighbors, np.ndarray | None]],
    streamed: Sequence[BlockNeighbors],
    edge_shuffler: Shuffler,
) -> list[Partition]:
    """Join the rows of `broadcast` with all rows of `streamed`. Return each source block's edges.

    Args:
        join: The table.
        member_rates: See `ClusterCounts`.
        broadcast: Blocks of one kind, each with the indices of its rows to join, or None for all.
        streamed: All blocks of the other kind, which in a self-join is the same.
        edge_shuffler: Holds the edges until it exits.
    """
    calls = [(*block, member_rates, indices) for block, indices in broadcast]
    pieces = join.executor.submit_tasks(_load_block, calls)
    resident = as_argument(join.executor.submit_task(concatenate_records, as_arguments(pieces)))
    is_resident_source = broadcast[0][0][0].roles.is_source
    run_length = (
        min(_MAX_BLOCKS_PER_TASK, -(-len(streamed) // _MAX_BLOCKS_PER_TASK)) if is_resident_source else 1
    )
    join_calls = [
        (join.edge_layout, resident, is_resident_source, member_rates, blocks)
        for blocks in batched(streamed, run_length, strict=False)
    ]
    return edge_shuffler.partition_rows(_join_blocks, join_calls, len(join.source_blocks))


def _load_block(
    assigned: AssignedBlock,
    neighbors: KnownNeighbors,
    member_rates: np.ndarray,
    indices: np.ndarray | None = None,
) -> Records:
    labels, probes = assigned.read_labels(member_rates), assigned.read_probes()
    min_keys = np.full(len(labels), NO_NEIGHBOR)
    if neighbors.retained_keys:
        min_keys = read_column(assigned.directory, [neighbors.retained_keys], "min_key")
    indices = np.arange(len(labels)) if indices is None else indices
    rows = assigned.block.start + indices
    return Records(
        rows, assigned.block.load_vectors(rows), labels[indices], probes[indices], min_keys[indices]
    )


def _join_blocks(
    layout: EdgeLayout,
    resident: Records,
    is_resident_source: bool,
    member_rates: np.ndarray,
    blocks: Sequence[BlockNeighbors],
) -> RoutedTable:
    streamed = (_load_block(*block, member_rates) for block in blocks)
    return join_records(layout, resident, streamed, is_resident_source=is_resident_source)
