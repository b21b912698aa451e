"""The changes stage: stage the ids that were added, changed and removed since the previous version.

A block whose files are identical in both versions is not read. The other blocks are hashed, and joined by
id in a shuffle, so a task holds one block or one partition of hashes. Texts are only decoded if the cache
lacks the count stage's hashes of them. The join also yields a sample of the unchanged objects, on which the
align stage fits its rotation.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lsa_pipeline.errors import NotFoundError, StoreError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.count_reuse import load_count_index, read_text_hashes
from lsa_pipeline.pipeline.executors.shuffle import (
    Partition,
    RoutedTable,
    Shuffler,
    compute_partition_count,
    route_by_key,
)
from lsa_pipeline.pipeline.progress import logger
from lsa_pipeline.pipeline.stages.count_terms import get_index_entry
from lsa_pipeline.pipeline.stages.plan_input import InputPlan
from lsa_pipeline.pipeline.stages.project_vectors import ProjectionResult
from lsa_pipeline.pipeline.string_hashing import mix_bits
from lsa_pipeline.store import Version
from lsa_pipeline.store.manifest import CHANGE_DIRECTORY, ChangeFiles, KindChangeFiles, KindFiles
from lsa_pipeline.store.record_hashes import RecordBlock, compare_records, hash_records, list_record_blocks
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.utils.arrow import serialize_parquet

# These give the expected number of sampled objects, including those that turn out to have changed.
SAMPLE_SIZE_PER_DIMENSION = 14
MIN_SAMPLE_SIZE = 2048
MAX_SAMPLED_BLOCKS = 32
ROW_BITS = 32  # a location is `block_index << ROW_BITS | row`, with the blocks of all kinds in one sequence


class DamagedVersionError(Exception):
    """An earlier version cannot be compared with, because a file is missing or corrupt."""


class ChangeResult(NamedTuple):
    """The staged lists, and a sample of the objects whose text and parts are unchanged."""

    files: ChangeFiles | None  # None without an intact previous version
    sample_locations: np.ndarray  # shape (sample_size, 2): the location in the new and the previous version


class _BlockInput(NamedTuple):
    """A block that only one of the two versions has."""

    build: BuildFiles
    block: RecordBlock
    block_index: int
    is_old: bool
    text_hashes: StoredFile | None  # in the cache directory


class _Sampler(NamedTuple):
    """Selects pseudo-random rows from a bounded number of the new version's blocks."""

    block_indices: np.ndarray
    probability: float

    def select_rows(self, locations: np.ndarray) -> np.ndarray:
        """Return the sampled rows of `locations`, whose first column refers to the new version."""
        is_drawn = mix_bits(locations[:, 0].astype(np.uint64)) <= self.probability * 2.0**64
        return locations[is_drawn & np.isin(locations[:, 0] >> ROW_BITS, self.block_indices)]


@contextmanager
def detect_damage() -> Iterator[None]:
    """Convert the error for a missing or corrupt file. Unavailable storage still raises StoreError."""
    try:
        yield
    except (StoreError, NotFoundError) as error:
        if error.__cause__:
            raise
        raise DamagedVersionError(str(error)) from None


def list_blocks(kinds: Mapping[str, KindFiles]) -> list[tuple[str, RecordBlock]]:
    """Return each block with its kind, in the order of the block indices in locations."""
    return [(kind, block) for kind in kinds for block in list_record_blocks(kinds, kind)]


def list_changes(context: StageContext, plan: InputPlan, projection: ProjectionResult) -> ChangeResult:
    """Compare the staged objects with those of `plan.previous`."""
    try:
        if plan.previous:
            return _compare_versions(context, plan, plan.previous, projection)
    except DamagedVersionError as error:
        logger.warning("The new version lists no changes. %s", error)
    return ChangeResult(None, np.zeros((0, 2), np.int64))


def _compare_versions(
    context: StageContext, plan: InputPlan, previous: Version, projection: ProjectionResult
) -> ChangeResult:
    new_kinds, dimensions = projection.catalog.kinds, len(projection.basis.singular_values)
    with detect_damage():
        old_kinds = previous.manifest.kinds
    old_blocks, new_blocks = dict(enumerate(list_blocks(old_kinds))), dict(enumerate(list_blocks(new_kinds)))
    sampler = _create_sampler([block.objects.rows for _, block in new_blocks.values()], dimensions)
    samples = [np.zeros((0, 2), np.int64)]
    old_indices = {(kind, block.record_checksums): index for index, (kind, block) in old_blocks.items()}
    for new_index, (kind, block) in list(new_blocks.items()):
        if (old_index := old_indices.pop((kind, block.record_checksums), None)) is not None:
            del old_blocks[old_index], new_blocks[new_index]
            if new_index in sampler.block_indices:
                first_locations = np.array([new_index, old_index]) << ROW_BITS
                samples.append(sampler.select_rows(first_locations + np.arange(block.objects.rows)[:, None]))

    # Unlike a Version, these handles carry no manifest to each task.
    old_build = BuildFiles(previous.directory, None, previous.number)
    new_build = BuildFiles(context.staging_directory, None, previous.number + 1)
    text_hashes = {
        counted.objects_checksum: counted.hashes
        for basis, fingerprint in (
            (previous.manifest.basis, previous.manifest.fingerprint),
            (projection.basis, plan.fingerprint),
        )
        for counted in load_count_index(get_index_entry(context, plan, basis.rule, fingerprint)).blocks
    }
    kinds = {}
    for kind in {**new_kinds, **old_kinds}:
        inputs = [
            _BlockInput(build, block, index, build is old_build, text_hashes.get(block.objects.checksum))
            for build, blocks in ((old_build, old_blocks), (new_build, new_blocks))
            for index, (block_kind, block) in blocks.items()
            if block_kind == kind
        ]
        kinds[kind], kind_samples = _compare_kind(context, kind, inputs, sampler, plan.has_pending_erasure)
        samples += kind_samples
    locations = np.concatenate(samples)
    return ChangeResult(
        ChangeFiles(previous.number, previous.build_id, kinds), locations[np.argsort(locations[:, 0])]
    )


def _create_sampler(row_counts: list[int], dimensions: int) -> _Sampler:
    """Sample all blocks, or else those at evenly spaced rows, so that the align stage reads few files."""
    block_indices = np.arange(len(row_counts))
    if len(row_counts) > MAX_SAMPLED_BLOCKS:
        rows = (np.arange(MAX_SAMPLED_BLOCKS) + 0.5) * sum(row_counts) / MAX_SAMPLED_BLOCKS
        block_indices = np.unique(np.searchsorted(np.cumsum(row_counts), rows))
    sample_size = max(MIN_SAMPLE_SIZE, SAMPLE_SIZE_PER_DIMENSION * dimensions)
    return _Sampler(block_indices, sample_size / max(1, sum(row_counts[index] for index in block_indices)))


def _compare_kind(
    context: StageContext,
    kind: str,
    inputs: list[_BlockInput],
    sampler: _Sampler,
    withhold_removed: bool,
) -> tuple[KindChangeFiles, list[np.ndarray]]:
    if not inputs:
        return KindChangeFiles([], [], []), []
    partition_count = compute_partition_count(sum(item.block.objects.rows for item in inputs))
    with Shuffler(context.executor, context.cache.directory) as shuffler:
        partitions = shuffler.partition_rows(
            _route_hashes,
            [(item, context.cache.directory, partition_count) for item in inputs],
            partition_count,
        )
        calls = [
            (partition, context.staging_directory, kind, index, sampler, withhold_removed)
            for index, partition in enumerate(partitions)
            if partition.segments
        ]
        results = context.executor.run_tasks(_compare_partition, calls, progress=context.progress)
    parts = [files for files, _ in results]
    is_withheld = any(part.removed is None for part in parts)
    files = KindChangeFiles(
        added=[file for part in parts for file in part.added],
        changed=[file for part in parts for file in part.changed],
        removed=None if is_withheld else [file for part in parts for file in part.removed or ()],
    )
    return files, [sample for _, sample in results]


def _route_hashes(item: _BlockInput, cache_directory: Directory, partition_count: int) -> RoutedTable:
    text_hashes = None
    with suppress(StoreError):  # the cache was pruned or is damaged
        text_hashes = read_text_hashes(cache_directory, item.text_hashes) if item.text_hashes else None
    with detect_damage() if item.is_old else nullcontext():
        table = hash_records(item.build, item.block, item.block_index << ROW_BITS, text_hashes)
    table = table.replace_schema_metadata({"old": ""} if item.is_old else None)
    return route_by_key(table, "id", partition_count)


def _compare_partition(
    partition: Partition,
    staging_directory: Directory,
    kind: str,
    partition_index: int,
    sampler: _Sampler,
    withhold_removed: bool,
) -> tuple[KindChangeFiles, np.ndarray]:
    def write_ids(change: str, ids: pa.Array) -> list[StoredFile]:
        name = f"{CHANGE_DIRECTORY}/{kind}/{change}/part-{partition_index:05d}.parquet"
        table = pa.table({"id": ids.cast(pa.string())})
        return [staging_directory.write(name, serialize_parquet(table), len(ids))] if len(ids) else []

    tables = partition.read_tables()
    added, changed, removed, unchanged_locations = compare_records(
        [table for table in tables if table.schema.metadata],
        [table for table in tables if not table.schema.metadata],
    )
    files = KindChangeFiles(
        write_ids("added", added),
        write_ids("changed", changed),
        None if withhold_removed and len(removed) else write_ids("removed", removed),
    )
    return files, sampler.select_rows(unchanged_locations)
