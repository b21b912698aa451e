"""The compose stage: assemble objects from their parts, their own text and their attributes.

An object's counts are the weighted sum of its parts' counts. That retrieves related objects better than
the mean of the parts' vectors does.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from scipy.sparse import csr_array

from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.config import Config
from lsa_pipeline.errors import InputError
from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.linalg.aggregation import aggregate_rows
from lsa_pipeline.pipeline.blocks import (
    Block,
    CountMatrix,
    concatenate_counts,
    get_column_types,
    write_counts,
)
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.pipeline.executors.shuffle import Partition, Shuffler, compute_partition_count
from lsa_pipeline.pipeline.stages.count_terms import SOURCE_INDEX_COLUMN, CompositionInput, CountResult
from lsa_pipeline.pipeline.stages.join_records import join_partition, route_records
from lsa_pipeline.pipeline.stages.partial_sums import BroadcastJoin, PartialSum, ShuffleJoin, join_blocks
from lsa_pipeline.pipeline.stages.term_statistics import compute_composed_statistics
from lsa_pipeline.pipeline.stages.validate_records import (
    RecordCounts,
    compute_source_statistics,
    validate_rejects,
    write_rejects,
)
from lsa_pipeline.sources import FILE_COLUMN, ROW_COLUMN, Reject
from lsa_pipeline.store.manifest import AnalyzerSettings, SourceStatistics
from lsa_pipeline.utils.arrays import factorize_values
from lsa_pipeline.utils.arrow import serialize_parquet

STAGE_VERSION = 2  # increase when the same rows and blocks give another result
MAX_LINKS_PER_BLOCK = 100_000  # each link adds all terms of its part
MAX_BYTES_PER_BLOCK = 250_000_000  # for long texts; an Arrow string array is limited to 2 GB


class Corpus(Struct, frozen=True):
    """The term counts of all objects."""

    analyzer_settings: AnalyzerSettings
    blocks: dict[str, list[Block]]  # by kind, background kinds included
    term_statistics: list[StoredFile]
    text_count: int
    source_statistics: list[SourceStatistics]
    notices: list[str]

    @property
    def matrix_blocks(self) -> list[Block]:
        """All blocks, in the order of the matrix's rows."""
        return [block for blocks in self.blocks.values() for block in blocks]


class ComposedBlock(Struct, frozen=True):
    """The cached result for one partition of a kind."""

    block: Block
    term_statistics: StoredFile
    records: list[RecordCounts]  # links to no part are rejected, and attributes of no object are dropped


def compose_objects(context: StageContext, counts: CountResult) -> Corpus:
    """Compose each kind after its part kinds. Raises InputError for an empty kind or too many rejects."""
    config, shards = context.config, counts.shards
    text_blocks = [shard.block for shard in shards if shard.block]
    blocks = {
        source.kind: [block for block in text_blocks if block.kind == source.kind]
        for source in config.sources
    }
    term_statistics = [shard.term_statistics for shard in shards if shard.term_statistics]
    records = [shard.records for shard in shards]
    all_inputs = [item for shard in shards for item in shard.composition_inputs if item.file.rows]
    for kind in config.kind_graph.sort_topologically():
        if inputs := [item for item in all_inputs if item.kind == kind]:
            part_blocks = [
                block for part_kind in sorted(config.kind_graph[kind]) for block in blocks[part_kind]
            ]
            arguments = kind, inputs, blocks.get(kind, []), part_blocks
            results = context.run_cached(
                "compose", STAGE_VERSION, list[ComposedBlock], compose_kind, *arguments
            )
            blocks[kind] = [result.block for result in results if result.block.row_count]
            term_statistics += [result.term_statistics for result in results]
            records += [item for result in results for item in result.records]
        if not blocks.get(kind):
            raise InputError(f"There is no {kind} to publish. {_describe_sources(config, kind, records)}")
    return Corpus(
        analyzer_settings=counts.analyzer_settings,
        blocks=blocks,
        term_statistics=term_statistics,
        text_count=sum(block.row_count for block in text_blocks),
        source_statistics=compute_source_statistics(config.sources, records),
        notices=write_rejects(context.cache.directory, validate_rejects(config.sources, records)),
    )


def compose_kind(
    entry: CacheEntry,
    executor: Executor,
    kind: str,
    inputs: list[CompositionInput],
    text_blocks: list[Block],
    part_blocks: list[Block],
) -> list[ComposedBlock]:
    """Compose `kind`, given the counts of its objects' own texts and all blocks of its part kinds."""
    directory, files = entry.directory, [item.file for item in inputs]
    partition_count = max(
        compute_partition_count(sum(file.rows for file in files), MAX_LINKS_PER_BLOCK),
        compute_partition_count(sum(file.size for file in files), MAX_BYTES_PER_BLOCK),
    )
    with Shuffler(executor, directory) as shuffler:
        calls = [(directory, records, partition_count) for records in inputs]
        partitions = shuffler.partition_rows(route_records, calls, partition_count)
        partitions = [partition for partition in partitions if partition.segments]
        joins = join_blocks(shuffler, directory, kind, partitions, text_blocks + part_blocks)
        part_kinds = list(dict.fromkeys(block.kind for block in part_blocks))
        return executor.run_tasks(
            _write_block,
            [
                (entry, kind, partition, part_kinds, join)
                for partition, join in zip(partitions, joins, strict=True)
            ],
        )


def _describe_sources(config: Config, kind: str, records: list[RecordCounts]) -> str:
    statistics = compute_source_statistics(config.sources, records)
    return " ".join(
        f"{totals.path} has {totals.read:,} records"
        + "".join(f", {count:,} dropped ({reason})" for reason, count in totals.dropped.items())
        + "."
        for source, totals in zip(config.sources, statistics, strict=True)
        if kind in (source.kind, *source.group_by)
    )


def _write_block(
    entry: CacheEntry,
    kind: str,
    partition: Partition,
    part_kinds: list[str],
    join: BroadcastJoin | ShuffleJoin,
) -> ComposedBlock:
    """Add up the partial sums of one partition, and write its block."""
    joined = join_partition(kind, partition)
    objects, links, partial_sums = joined.objects, joined.links, list(join.iter_sums(joined))
    text_sums = [partial_sum for partial_sum in partial_sums if partial_sum.kind == kind]
    part_sums = [partial_sum for partial_sum in partial_sums if partial_sum.kind != kind]
    is_matched = np.zeros(len(links), bool)
    for part_sum in part_sums:
        is_matched[part_sum.matched_links] = True
    records = [
        RecordCounts(link[SOURCE_INDEX_COLUMN], rejects=[_create_reject(kind, link)])
        for link in links.filter(~is_matched).to_pylist()
    ] + [
        RecordCounts(source_index, dropped={f"no such {kind}": count})
        for source_index, count in joined.orphan_counts.items()
    ]
    links = links.filter(is_matched & (links["weight"].to_numpy() > 0))

    part_tables, scales = [], {kind: np.ones(len(objects))}
    for part_kind in part_kinds:
        kind_links = links.filter(pc.equal(links["kind"], part_kind))
        parts, scales[part_kind] = _normalize_links(kind_links, len(objects))
        part_tables.append(parts)

    text_counts = _add_partial_sums(text_sums, scales, len(objects))
    counts = _add_partial_sums(partial_sums, scales, len(objects))
    all_parts = pa.concat_tables(part_tables) if part_tables else None
    block = Block(
        kind=kind,
        row_count=len(objects),
        nonzero_count=counts.matrix.nnz,
        ids=entry.write_table(objects.select(["id"])),
        counts=write_counts(entry, counts),
        objects=entry.write_bytes(serialize_parquet(objects), len(objects)),
        column_types=get_column_types(objects),
        parts=None if all_parts is None else entry.write_bytes(serialize_parquet(all_parts), len(all_parts)),
    )
    return ComposedBlock(block, entry.write_table(compute_composed_statistics(counts, text_counts)), records)


def _create_reject(kind: str, link: dict[str, str]) -> Reject:
    return Reject(
        link[FILE_COLUMN],
        f"row {link[ROW_COLUMN]}",
        f"{kind} {link['id']!r} has the part {link['part_id']!r}, "
        f"but no {link['kind']} with text has that id",
    )


def _normalize_links(links: pa.Table, object_count: int) -> tuple[pa.Table, np.ndarray]:
    """Merge repeated links, and scale each object's weights to a mean of 1.

    Returns the parts table to publish, and each object's scale factor.
    """
    owners = links["owner"].to_numpy()
    part_ids, part_codes = factorize_values(links["part_id"])
    pair_keys = owners.astype(np.int64) * len(part_ids) + part_codes
    _, first_rows, pair_codes = np.unique(pair_keys, return_index=True, return_inverse=True)
    pair_owners, weights = owners[first_rows], np.bincount(pair_codes, links["weight"].to_numpy())
    totals = np.bincount(pair_owners, weights, object_count)
    scales = np.bincount(pair_owners, minlength=object_count) / np.where(totals > 0, totals, 1)
    parts = links.select(["id", "kind", "part_id"]).rename_columns(["owner", "kind", "id"]).take(first_rows)
    parts = parts.append_column("weight", pa.array(weights * scales[pair_owners], pa.float64()))
    return parts.take(np.lexsort((first_rows, pair_owners))), scales


def _add_partial_sums(
    addends: list[PartialSum], scales: dict[str, np.ndarray], row_count: int
) -> CountMatrix:
    """Add `addends` over the union of their terms. `scales` has, by kind, a factor for each object."""
    if not addends:
        return CountMatrix(pa.array([], pa.string()), csr_array((row_count, 0)))
    terms, matrix = concatenate_counts([addend.counts for addend in addends])
    owners = np.concatenate([addend.owners for addend in addends])
    sums = aggregate_rows(
        matrix,
        owner_rows=owners,
        part_rows=np.arange(len(owners), dtype=owners.dtype),
        weights=np.concatenate([scales[addend.kind][addend.owners] for addend in addends]),
        owner_count=row_count,
    )
    return CountMatrix(terms, sums)
