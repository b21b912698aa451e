"""The count stage: read each shard, and count the terms of its texts."""

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import asdict

from lsa_pipeline.cache.stage_cache import CacheEntry, compute_fingerprint
from lsa_pipeline.config import Config
from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.pipeline.blocks import Block, CountMatrix, get_column_types, write_counts
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.count_reuse import (
    CountedTexts,
    CountIndex,
    load_count_index,
    reuse_counts,
    save_count_index,
    write_text_hashes,
)
from lsa_pipeline.pipeline.executors.base import Future, as_argument
from lsa_pipeline.pipeline.published_shards import PublishedShard
from lsa_pipeline.pipeline.stages.plan_input import InputPlan
from lsa_pipeline.pipeline.stages.term_statistics import compute_text_statistics
from lsa_pipeline.pipeline.stages.validate_records import RecordCounts, validate_rejects, validate_unique_ids
from lsa_pipeline.pipeline.tombstones import Tombstones
from lsa_pipeline.sources import FILE_COLUMN, ROW_COLUMN, Shard, Source, clear_parse_cache, read_shard
from lsa_pipeline.store import Version
from lsa_pipeline.store.manifest import AnalyzerSettings
from lsa_pipeline.text import term_counts
from lsa_pipeline.text.analyzer import ANALYZER_VERSION, TextAnalyzer, get_library_versions
from lsa_pipeline.text.stop_words import get_acronyms, get_stop_words
from lsa_pipeline.utils.arrays import hash_texts
from lsa_pipeline.utils.arrow import combine_chunks, serialize_parquet

STAGE_VERSION = 2  # increase when the same shard and settings give another result
SOURCE_INDEX_COLUMN = "\0source"  # the index in `config.sources`; NUL avoids a clash with a user's column


class CompositionInput(Struct, frozen=True):
    """Rows for the compose stage: links to `part_kind`, or if that is None, attributes and text."""

    kind: str
    part_kind: str | None
    file: StoredFile


class ShardCounts(Struct, frozen=True):
    """The cached result for one shard. The optional fields are None if it has no text."""

    records: RecordCounts
    block: Block | None
    counted_texts: CountedTexts | None
    term_statistics: StoredFile | None  # also None if an update reused counts, which do not record the words
    composition_inputs: list[CompositionInput]


class CountResult(Struct, frozen=True):
    """The counts of all shards, in the plan's order, and the settings that produced their terms."""

    analyzer_settings: AnalyzerSettings
    shards: list[ShardCounts]


class _CountSettings(Struct, frozen=True):
    """Every setting that `count_shard` receives, and thus a part of its cache key."""

    analyzer: AnalyzerSettings
    count_bigrams: bool
    is_assembled: bool  # the kind has parts or attributes, so the shard's texts are not yet whole objects


def create_analyzer_settings(config: Config) -> AnalyzerSettings:
    """Resolve the language's stop words, and normalize the phrases that `config` lists."""
    stop_words = get_stop_words(config.language, config.stop_words)
    acronyms = get_acronyms(config.language, stop_words)
    phrases = map(TextAnalyzer(config.language, acronyms=acronyms).normalize_phrase, config.phrases)
    return AnalyzerSettings(config.language, stop_words, sorted(set(phrases)), acronyms, ANALYZER_VERSION)


def count_terms(
    context: StageContext, plan: InputPlan, analyzer_settings: AnalyzerSettings, base: Version | None
) -> CountResult:
    """Count every shard. An update passes its `base`, and reuses the counts of that version's texts.

    Raises:
        InputError: Too many records are rejected, or an id is duplicated.
    """
    config, index = context.config, None
    if base:
        base_entry = get_index_entry(context, plan, analyzer_settings, base.manifest.fingerprint)
        index = context.executor.submit_task(load_count_index, base_entry)
    shards = count_shards(context, plan, analyzer_settings, count_bigrams=False, index=index)
    index_entry = get_index_entry(context, plan, analyzer_settings, plan.fingerprint)
    context.cache.used_keys.add(index_entry.key)
    save_count_index(index_entry, [shard.counted_texts for shard in shards if shard.counted_texts])
    context.executor.run_on_all_workers(clear_parse_cache)
    validate_rejects(config.sources, [shard.records for shard in shards])
    # A source of parts repeats the owner's id on each row.
    blocks = [shard.block for shard in shards if not config.sources[shard.records.source_index].parts]
    for kind in config.kind_graph:
        if id_files := [block.ids for block in blocks if block and block.kind == kind]:
            validate_unique_ids(context.executor, context.cache.directory, kind, id_files)
    return CountResult(analyzer_settings, shards)


def get_index_entry(
    context: StageContext, plan: InputPlan, analyzer_settings: AnalyzerSettings, fingerprint: str
) -> CacheEntry:
    """Return the entry of the `CountIndex` of the input with `fingerprint`, without marking it as used."""
    inputs = analyzer_settings, _compute_shared_fingerprint(plan), fingerprint
    return CacheEntry.from_inputs(context.cache.directory, "countindex", STAGE_VERSION, *inputs)


def count_shards(
    context: StageContext,
    plan: InputPlan,
    analyzer_settings: AnalyzerSettings,
    *,
    count_bigrams: bool,
    index: Future[CountIndex] | None = None,
) -> list[ShardCounts]:
    """Run `count_shard` on the workers, for the shards that have no valid cache entry."""
    assembled_kinds = context.config.get_assembled_kinds()
    shared_fingerprint = _compute_shared_fingerprint(plan)
    calls = []
    for shard in plan.shards:
        settings = _CountSettings(analyzer_settings, count_bigrams, shard.source.kind in assembled_kinds)
        entry = context.cache.get_entry(
            "count", STAGE_VERSION, shard.fingerprint, shard.source_index, settings, shared_fingerprint
        )
        calls.append((entry, shard, settings, plan.tombstones, None if index is None else as_argument(index)))
    return context.executor.run_tasks(_load_or_count_shard, calls, progress=context.progress)


def _compute_shared_fingerprint(plan: InputPlan) -> str:
    """Hash what every entry depends on. The tombstones make the entries from before an erasure unused."""
    return compute_fingerprint(get_library_versions(), sorted(plan.tombstones.digests))


def _load_or_count_shard(
    entry: CacheEntry,
    shard: Shard | PublishedShard,
    settings: _CountSettings,
    tombstones: Tombstones,
    index: CountIndex | None,
) -> ShardCounts:
    """Load the result of `entry`, unless a full build, which has no `index`, finds no term statistics."""
    cached = entry.load_result(ShardCounts)
    if cached and (index is not None or cached.term_statistics or not cached.block):
        return cached
    return entry.save_result(count_shard(entry, shard, settings, tombstones, index))


def count_shard(
    entry: CacheEntry,
    shard: Shard | PublishedShard,
    settings: _CountSettings,
    tombstones: Tombstones,
    index: CountIndex | None,
) -> ShardCounts:
    """Read `shard` without its erased records, and write its counts and other rows to `entry`."""
    source = shard.source
    if isinstance(shard, PublishedShard):
        records = shard.read_records()
    else:
        records = tombstones.remove_records(read_shard(shard), source)

    def write_input(kind: str, part_kind: str | None, table: pa.Table) -> CompositionInput:
        source_indices = pa.array(np.full(len(table), shard.source_index))
        table = _normalize_string_columns(table).append_column(SOURCE_INDEX_COLUMN, source_indices)
        return CompositionInput(kind, part_kind, entry.write_table(table))

    inputs = [write_input(links.kind, links.part_kind, links.table) for links in records.links]
    block = counted_texts = statistics = None
    if records.objects is not None and len(objects := _normalize_string_columns(records.objects)):
        if settings.is_assembled:
            inputs.append(write_input(source.kind, None, objects))
        if objects["text"].null_count:
            objects = objects.filter(objects["text"].is_valid())
        if len(objects):
            texts = combine_chunks(objects["text"])
            hashes = hash_texts(texts)
            counts, statistics = _count_texts(entry, texts, hashes, settings, index)
            block = _write_block(entry, objects, counts, source, settings)
            counted_texts = write_text_hashes(entry, block, hashes)
    record_counts = RecordCounts(
        shard.source_index, records.read_count, records.dropped, records.rejects, records.omitted
    )
    return ShardCounts(record_counts, block, counted_texts, statistics, inputs)


def _count_texts(
    entry: CacheEntry, texts: pa.Array, hashes: pa.Array, settings: _CountSettings, index: CountIndex | None
) -> tuple[CountMatrix, StoredFile | None]:
    """Return the counts of `texts`, and the file of their term statistics unless `index` has some of them."""
    analyzer = TextAnalyzer(**asdict(settings.analyzer))

    def analyze_texts(new_texts: pa.Array) -> tuple[CountMatrix, term_counts.TermCounts]:
        result = term_counts.count_terms(new_texts, analyzer, bigrams=settings.count_bigrams)
        return CountMatrix(pa.array(result.terms, pa.string()), result.matrix), result

    if index is not None and (
        reused := reuse_counts(entry.directory, index, texts, hashes, lambda new: analyze_texts(new)[0])
    ):
        return reused, None
    counts, text_counts = analyze_texts(texts)
    are_matrix_rows = settings.count_bigrams or not settings.is_assembled
    return counts, entry.write_table(compute_text_statistics(text_counts, counts, are_matrix_rows))


def _write_block(
    entry: CacheEntry, objects: pa.Table, counts: CountMatrix, source: Source, settings: _CountSettings
) -> Block:
    published = objects.drop_columns([FILE_COLUMN, ROW_COLUMN])
    is_published = not (source.background or settings.is_assembled or settings.count_bigrams)
    return Block(
        kind=source.kind,
        row_count=len(objects),
        nonzero_count=counts.matrix.nnz,
        ids=entry.write_table(objects.select(["id", FILE_COLUMN, ROW_COLUMN])),
        counts=write_counts(entry, counts),
        objects=entry.write_bytes(serialize_parquet(published), len(objects)) if is_published else None,
        column_types=get_column_types(published),
    )


def _normalize_string_columns(table: pa.Table) -> pa.Table:
    """Decode dictionaries and use one string type, so that tables of any origin can be concatenated."""

    def normalize_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        is_string = pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type)
        return column.cast(pa.string()) if is_string else column

    return pa.table([normalize_column(column) for column in table.columns], table.column_names)
