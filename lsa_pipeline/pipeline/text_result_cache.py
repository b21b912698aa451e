"""A cache of expensive per-text results, keyed by the text's hash. A build computes only new texts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from lsa_pipeline.cache.artifacts import read_file, read_table
from lsa_pipeline.cache.stage_cache import CacheEntry, StageCache, compute_fingerprint
from lsa_pipeline.errors import InputError, StoreError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.pipeline.blocks import Block, read_objects
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.pipeline.progress import Progress
from lsa_pipeline.utils.arrays import TEXT_HASH_TYPE, find_indices, hash_texts
from lsa_pipeline.utils.arrow import combine_chunks, deserialize_ipc
from lsa_pipeline.utils.hashing import compute_checksum
from lsa_pipeline.utils.kind_graph import KindGraph

CACHE_VERSION = 1  # increase when the layout of the cached tables changes
TEXT_HASH_COLUMN = "text_hash"
# The text in one task. The maximum takes about a minute, which limits the work that an interruption loses.
_MIN_BATCH_BYTES, _MAX_BATCH_BYTES = 20_000, 500_000
_TASKS_PER_THREAD = 4

type BatchFunction = Callable[[list[str]], pa.Table]  # returns a row for each text; must be picklable
type ResultFile = tuple[Directory, StoredFile]  # a table of results that has TEXT_HASH_COLUMN


class UnreadableTextError(InputError):
    """Raised by a `BatchFunction`, which knows no ids, with the text's index and the reason as arguments."""


class _CachedResults(Struct, frozen=True):
    method_fingerprint: str
    file: StoredFile


class TextResultCache(Struct, frozen=True):
    """Computes per-text results on the workers, and stores them in the stage cache."""

    executor: Executor
    stage_cache: StageCache
    progress: Progress

    @property
    def cache_directory(self) -> Directory:
        return self.stage_cache.directory

    def compute_results(
        self,
        stage: str,
        method: str,
        compute: BatchFunction,
        blocks_by_kind: Mapping[str, list[Block]],
        published_files: Sequence[ResultFile] = (),
    ) -> tuple[dict[str, list[StoredFile]], int]:
        """Get a result for every text in `blocks_by_kind`, calling `compute` once for each new text.

        Args:
            stage: The name of the stage, which prefixes its cache keys.
            method: Identifies `compute`. It must change whenever `compute` would return another result.
            compute: Runs on the workers.
            blocks_by_kind: The blocks whose texts need results.
            published_files: Results of the same `method` outside the cache.

        Returns:
            By kind, a file for each block, to pass to `read_block_results`; and the number of non-empty
            texts that were computed.

        Raises:
            InputError: If `compute` raises UnreadableTextError. The message names the object.
        """
        executor, directory, method = self.executor, self.cache_directory, compute_fingerprint(method)
        blocks = [block for kind_blocks in blocks_by_kind.values() for block in kind_blocks]
        entries = [
            self.stage_cache.get_entry(stage, CACHE_VERSION, method, block.objects) for block in blocks
        ]
        results = executor.run_tasks(CacheEntry.load_result, [(entry, _CachedResults) for entry in entries])
        computed_count = 0
        if missed := [index for index, result in enumerate(results) if not result]:
            texts = executor.run_tasks(_list_distinct_texts, [(directory, blocks[index]) for index in missed])
            files = [*self._list_cached_files(stage, method), *published_files]
            hashes = executor.run_tasks(_read_hashes, files)
            batches = list(
                _batch_new_texts(texts, pa.chunked_array(hashes, TEXT_HASH_TYPE), executor.thread_count)
            )
            calls = [
                (directory, stage, method, compute, blocks[missed[index]], batch["row"].to_numpy())
                for index, batch in batches
            ]
            files += executor.run_tasks(_compute_batch, calls, progress=self.progress)
            hashes += [combine_chunks(batch[TEXT_HASH_COLUMN]) for _, batch in batches]
            computed_count = sum(int(np.count_nonzero(batch["bytes"])) for _, batch in batches)
            gather_calls = [
                (entries[index], method, selections)
                for index, selections in zip(missed, _locate_results(texts, files, hashes), strict=True)
            ]
            for index, result in zip(missed, executor.run_tasks(_gather_results, gather_calls), strict=True):
                results[index] = result
        block_files = (result.file for result in results if result)
        files_by_kind = {kind: [next(block_files) for _ in blocks_by_kind[kind]] for kind in blocks_by_kind}
        return files_by_kind, computed_count

    def map_bottom_up[T](
        self,
        write_block: Callable[[Block, int, StoredFile, list[tuple[str, T]]], T],
        blocks_by_kind: Mapping[str, list[Block]],
        results_by_kind: Mapping[str, list[StoredFile]],
        kind_graph: KindGraph,
    ) -> dict[str, list[T]]:
        """Call `write_block` on the workers for every block, on part kinds before their owners.

        Args:
            write_block: Receives a block, its index within its kind, its results file, and a (kind, return
                value) pair for every block of its direct part kinds.
            blocks_by_kind: The blocks of each kind.
            results_by_kind: From `compute_results`. Its keys are the kinds to process, with all their parts.
            kind_graph: The direct part kinds of each kind.

        Returns:
            By kind, in the order of `results_by_kind`, the return value for each block.
        """
        outputs: dict[str, list[T]] = {kind: [] for kind in results_by_kind}
        for kind in kind_graph.sort_topologically(outputs):
            parts = [(part, output) for part in sorted(kind_graph[kind]) for output in outputs[part]]
            calls = [
                (block, index, results_by_kind[kind][index], parts)
                for index, block in enumerate(blocks_by_kind[kind])
            ]
            outputs[kind] = self.executor.run_tasks(write_block, calls)
        return outputs

    def _list_cached_files(self, stage: str, method_fingerprint: str) -> list[ResultFile]:
        """Return the results of the last build, and those that a failed build finished."""
        directory = self.cache_directory
        keys = {
            file.name.partition("/")[0]
            for file in directory.list_files()
            if file.name.startswith(f"{stage}-")
        }
        results = self.executor.run_tasks(
            CacheEntry.load_result, [(CacheEntry(directory, key), _CachedResults) for key in sorted(keys)]
        )
        return [
            (directory, result.file)
            for result in results
            if result and result.method_fingerprint == method_fingerprint
        ]


def read_block_results(cache_directory: Directory, block: Block, results_file: StoredFile) -> pa.Table:
    """Return a row for each object of `block`, with its id, TEXT_HASH_COLUMN and the result columns."""
    objects = read_objects(cache_directory, block, ["id", "text"])
    results = read_table(cache_directory, results_file)
    rows = find_indices(hash_texts(objects["text"]), combine_chunks(results[TEXT_HASH_COLUMN]))
    return results.take(rows).add_column(0, "id", objects["id"])


def _is_first_occurrence(hashes: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return find_indices(hashes, hashes) == np.arange(len(hashes))


def _list_distinct_texts(cache_directory: Directory, block: Block) -> pa.Table:
    """Return the hash, the first row and the size in bytes of each distinct text in `block`."""
    texts = read_objects(cache_directory, block, ["text"])["text"]
    hashes = hash_texts(texts)
    table = pa.table(
        {TEXT_HASH_COLUMN: hashes, "row": np.arange(len(texts)), "bytes": pc.binary_length(texts)}
    )
    return table.filter(_is_first_occurrence(hashes))


def _read_hashes(directory: Directory, file: StoredFile) -> pa.Array:
    """Return the text hashes in `file`. A missing or damaged file has none, so its texts are recomputed."""
    with suppress(StoreError):
        if compute_checksum(data := read_file(directory, file)) == file.checksum:
            return combine_chunks(deserialize_ipc(data)[TEXT_HASH_COLUMN])
    return pa.array([], TEXT_HASH_TYPE)


def _split_by_table(values: np.ndarray, tables: list[pa.Table]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(table) for table in tables])[:-1])


def _batch_new_texts(
    texts: list[pa.Table], known_hashes: pa.ChunkedArray, thread_count: int
) -> Iterator[tuple[int, pa.Table]]:
    """Yield (index in `texts`, rows of that table) batches, which contain each text without a result once."""
    all_texts = pa.concat_tables(texts)
    hashes = all_texts[TEXT_HASH_COLUMN]
    is_new = _is_first_occurrence(hashes) & (find_indices(hashes, known_hashes) < 0)
    target_bytes = all_texts["bytes"].to_numpy()[is_new].sum() // (_TASKS_PER_THREAD * thread_count)
    batch_bytes = min(max(target_bytes, _MIN_BATCH_BYTES), _MAX_BATCH_BYTES)
    for index, mask in enumerate(_split_by_table(is_new, texts)):
        new_texts = texts[index].filter(mask)
        batch_indices = np.cumsum(new_texts["bytes"].to_numpy()) // batch_bytes
        _, starts, lengths = np.unique(batch_indices, return_index=True, return_counts=True)
        yield from ((index, batch) for batch in map(new_texts.slice, starts, lengths, strict=True))


def _compute_batch(
    cache_directory: Directory,
    stage: str,
    method_fingerprint: str,
    compute: BatchFunction,
    block: Block,
    rows: np.ndarray,
) -> ResultFile:
    """Write a batch's results to an entry that is reused after a failure and pruned after success."""
    entry = CacheEntry.from_inputs(
        cache_directory, stage, CACHE_VERSION, method_fingerprint, block.objects, rows.tolist()
    )
    objects = read_objects(cache_directory, block, ["id", "text"]).take(rows)
    texts = objects["text"].to_pylist()
    try:
        table = compute(texts).append_column(TEXT_HASH_COLUMN, hash_texts(pa.array(texts, pa.large_string())))
    except UnreadableTextError as error:
        index, reason = error.args
        raise InputError(f"The {block.kind} {objects['id'][index].as_py()!r}: {reason}") from None
    return cache_directory, entry.save_result(
        _CachedResults(method_fingerprint, entry.write_table(table))
    ).file


def _locate_results(
    texts: list[pa.Table], files: list[ResultFile], hashes: list[pa.Array]
) -> Iterator[list[tuple[ResultFile, np.ndarray]]]:
    """For each table in `texts`, yield the files that hold its results, with the rows to take from each."""
    offsets = np.cumsum([0, *map(len, hashes)])
    indices = find_indices(
        pa.concat_tables(texts)[TEXT_HASH_COLUMN], pa.chunked_array(hashes, TEXT_HASH_TYPE)
    )
    for block_indices in map(np.sort, _split_by_table(indices, texts)):
        groups = np.split(block_indices, block_indices.searchsorted(offsets[1:-1]))
        yield [(files[index], rows - offsets[index]) for index, rows in enumerate(groups) if len(rows)]


def _gather_results(
    entry: CacheEntry, method_fingerprint: str, selections: list[tuple[ResultFile, np.ndarray]]
) -> _CachedResults:
    tables = [read_table(*file).take(rows) for file, rows in selections]
    columns = [name for name in tables[0].column_names if name != "id"]
    results = pa.concat_tables([table.select(columns) for table in tables]).combine_chunks()
    return entry.save_result(_CachedResults(method_fingerprint, entry.write_table(results)))
