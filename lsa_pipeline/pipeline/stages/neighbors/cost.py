"""Estimates of the time that a table takes, and the notice for a slow exact one."""

import timeit
from typing import NamedTuple

import numpy as np

from lsa_pipeline.config import NeighborTableConfig
from lsa_pipeline.linalg.top_k.int8_product import has_avx2

SLOW_SECONDS = 60
# Fitted to the tables in docs/benchmarks.md: the kernel's throughput relative to a dense float32 product,
# and the work on each row besides its pairs, in pairs.
_AVX2_SPEED, _PORTABLE_SPEED = 3.4, 0.8
_ROW_COST = 8000
_APPROXIMATE_SOURCE_COST, _APPROXIMATE_TARGET_COST = 9000, 3000


class TableCost(NamedTuple):
    """The estimated seconds of one table, by either method."""

    table: NeighborTableConfig
    exact_seconds: float
    approximate_seconds: float

    @property
    def seconds(self) -> float:
        return self.approximate_seconds if self.table.is_approximate else self.exact_seconds

    def format_notice(self) -> str | None:
        """Return advice if the table is exact and slow, and an approximate one would take under half."""
        if self.seconds < max(SLOW_SECONDS, 2 * self.approximate_seconds):
            return None
        return (
            f"The exact table from {self.table.source} to {self.table.target} takes about "
            f"{_format_duration(self.exact_seconds)}. With `approximate: true` and `recall: 0.95` it would "
            f"take about {_format_duration(self.approximate_seconds)}."
        )


def estimate_table_cost(
    table: NeighborTableConfig, source_count: int, target_count: int, dimensions: int, total_flops: float
) -> TableCost:
    """Estimate `table`. `total_flops` is `measure_flops` times the number of threads."""
    pair_seconds = 2 * dimensions / (total_flops * (_AVX2_SPEED if has_avx2() else _PORTABLE_SPEED))
    exact_pairs = source_count * target_count / (2 if table.source == table.target else 1)
    approximate_pairs = (
        source_count * min(target_count, _APPROXIMATE_SOURCE_COST) + target_count * _APPROXIMATE_TARGET_COST
    )
    row_pairs = source_count * _ROW_COST * table.top / 20
    return TableCost(
        table, (exact_pairs + row_pairs) * pair_seconds, (approximate_pairs + row_pairs) * pair_seconds
    )


def measure_flops() -> float:
    """Measure the floating-point operations per second of a dense float32 product on one thread."""
    left, right = np.ones((2, 600, 600), np.float32)
    return 2 * 600**3 / min(timeit.repeat(lambda: left @ right, number=1, repeat=5))


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
