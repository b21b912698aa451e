"""The entry point of the neighbor stage: cache lookup, choice of algorithm, and copying to the version."""

from collections.abc import Mapping

from lsa_pipeline.cache.artifacts import copy_file
from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.config import NeighborTableConfig
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.pipeline.progress import logger
from lsa_pipeline.pipeline.stages.neighbors.approximate.join_input import JoinInput
from lsa_pipeline.pipeline.stages.neighbors.approximate.output import ApproximateTable
from lsa_pipeline.pipeline.stages.neighbors.approximate.table import compute_approximate_table, write_kind_ids
from lsa_pipeline.pipeline.stages.neighbors.approximate.update import update_approximate_table
from lsa_pipeline.pipeline.stages.neighbors.cost import estimate_table_cost, measure_flops
from lsa_pipeline.pipeline.stages.neighbors.exact import (
    NeighborSearchInput,
    NeighborTable,
    compute_exact_table,
)
from lsa_pipeline.pipeline.stages.neighbors.incremental import update_exact_table
from lsa_pipeline.pipeline.stages.neighbors.vector_partitions import VectorCatalog
from lsa_pipeline.store.manifest import KindFiles, TableFiles

MIN_ESTIMATED_PAIRS = 10**10  # a smaller table is fast on any machine
STAGE_VERSION = 2  # increase when the same vectors and settings give another result


def compute_neighbor_tables(
    context: StageContext, catalog: VectorCatalog, base_kinds: Mapping[str, KindFiles]
) -> list[TableFiles]:
    """Compute each configured table or load it from the cache, and copy its files to `catalog.directory`.

    Args:
        context: The build's settings, executor and cache.
        catalog: The vectors of the new version.
        base_kinds: In an update, the kinds of the base version, whose cached tables are updated
            incrementally. Empty in a full build.
    """
    executor, cache = context.executor, context.cache
    results = []
    for table in context.config.tables:
        entry = cache.get_entry("table", STAGE_VERSION, _get_key_inputs(table, catalog.kinds))
        arguments = context, table, catalog, base_kinds
        result: NeighborTable | ApproximateTable
        if table.is_approximate:
            result = executor.run_cached(entry, ApproximateTable, _compute_approximate_table, *arguments)
            recall: float | None = result.recall
        else:
            result = executor.run_cached(entry, NeighborTable, _compute_exact_table, *arguments)
            recall = 1.0 if table.approximate else None
        prefix = f"tables/{table.source}/{table.target}"
        calls = [
            (cache.directory, partition.table, catalog.directory, f"{prefix}/part-{index:05d}.parquet")
            for index, partition in enumerate(result.partitions)
        ]
        files = executor.run_tasks(copy_file, calls)
        results.append(TableFiles(table.source, table.target, table.top, files, recall))
    return results


def _get_key_inputs(table: NeighborTableConfig, kinds: Mapping[str, KindFiles]) -> tuple[object, ...]:
    return table.model_dump(), kinds[table.source].vectors, kinds[table.target].vectors


def _compute_exact_table(
    entry: CacheEntry,
    context: StageContext,
    table: NeighborTableConfig,
    catalog: VectorCatalog,
    base_kinds: Mapping[str, KindFiles],
) -> NeighborTable:
    executor, progress = context.executor, context.progress
    search = NeighborSearchInput(
        table,
        sources=catalog.get_files(table.source),
        targets=catalog.get_files(table.target),
        source_index=catalog.get_id_index(table.source),
        target_index=catalog.get_id_index(table.target),
    )
    if previous := _load_base_table(context, table, base_kinds, NeighborTable):
        return update_exact_table(entry, executor, search, previous, progress)
    _warn_if_slow(executor, search)
    return compute_exact_table(entry, executor, search, progress)


def _warn_if_slow(executor: Executor, search: NeighborSearchInput) -> None:
    sources, targets = search.sources, search.targets
    if sources.row_count * targets.row_count >= MIN_ESTIMATED_PAIRS:
        flops = executor.run_task(measure_flops) * executor.thread_count
        cost = estimate_table_cost(
            search.table, sources.row_count, targets.row_count, sources.dimensions, flops
        )
        if notice := cost.format_notice():
            logger.warning("%s", notice)


def _compute_approximate_table(
    entry: CacheEntry,
    context: StageContext,
    table: NeighborTableConfig,
    catalog: VectorCatalog,
    base_kinds: Mapping[str, KindFiles],
) -> ApproximateTable:
    sources, targets = (catalog.get_files(kind) for kind in (table.source, table.target))
    join = JoinInput(entry, context.executor, context.progress, table, sources, targets)
    id_files = write_kind_ids(join)
    previous = _load_base_table(context, table, base_kinds, ApproximateTable)
    updated = update_approximate_table(join, id_files, previous) if previous else None
    return updated or compute_approximate_table(join, id_files)


def _load_base_table[T](
    context: StageContext,
    table: NeighborTableConfig,
    base_kinds: Mapping[str, KindFiles],
    result_type: type[T],
) -> T | None:
    """Load the same table of the base version, if this is an update and the cache still has it."""
    if not {table.source, table.target} <= base_kinds.keys():
        return None
    inputs = _get_key_inputs(table, base_kinds)
    entry = CacheEntry.from_inputs(context.cache.directory, "table", STAGE_VERSION, inputs)
    return context.executor.run_task(entry.load_result, result_type)
