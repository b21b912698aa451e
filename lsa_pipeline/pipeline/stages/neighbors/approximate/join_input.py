"""The input of an approximate table, on the driver."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.config import NeighborTableConfig
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.pipeline.progress import Progress
from lsa_pipeline.pipeline.stages.neighbors.approximate.blocks import VectorBlock, split_blocks
from lsa_pipeline.pipeline.stages.neighbors.table_files import compute_key_count
from lsa_pipeline.pipeline.stages.neighbors.vector_partitions import VectorFiles


class Roles(NamedTuple):
    """Whether a kind is the source of a table, its target, or both."""

    is_source: bool
    is_target: bool


class EdgeLayout(NamedTuple):
    """What a join task must know of its table."""

    key_count: int
    is_self_join: bool
    source_stops: np.ndarray  # the row at which each source block stops


@dataclass(frozen=True)
class JoinInput:
    """The settings of a table, the blocks of its kinds, and the entry that receives its files."""

    entry: CacheEntry
    executor: Executor
    progress: Progress
    table: NeighborTableConfig
    sources: VectorFiles
    targets: VectorFiles

    @cached_property
    def source_blocks(self) -> list[VectorBlock]:
        return split_blocks(self.sources)

    @cached_property
    def target_blocks(self) -> list[VectorBlock]:
        return split_blocks(self.targets)

    @property
    def is_self_join(self) -> bool:
        return self.table.source == self.table.target

    @property
    def key_count(self) -> int:
        return compute_key_count(self.table.top)

    @property
    def edge_layout(self) -> EdgeLayout:
        return EdgeLayout(
            self.key_count, self.is_self_join, np.array([block.stop for block in self.source_blocks])
        )

    @property
    def kinds(self) -> list[tuple[Roles, list[VectorBlock]]]:
        """The one kind of a self-join, or else the source kind and then the target kind."""
        if self.is_self_join:
            return [(Roles(True, True), self.source_blocks)]
        return [(Roles(True, False), self.source_blocks), (Roles(False, True), self.target_blocks)]
