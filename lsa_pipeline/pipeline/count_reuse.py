"""Reuse of term counts by text, so that an update analyzes only the new and edited texts of a changed shard.

Each build saves an index of its blocks of texts. For each block, it has a sample of the hashes of the texts
(a bottom-k sketch). A task tests those samples against its own texts, and reads only the blocks that overlap
them. Reuse therefore survives renamed files and moved shard boundaries, and its cost is independent of the
number of blocks.

A block holds only the terms of its own rows, so the counts of a removed text do not outlive its entry.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from lsa_pipeline.cache.artifacts import read_file
from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.pipeline.blocks import Block, CountMatrix, concatenate_counts, deserialize_counts
from lsa_pipeline.utils.arrays import find_indices, get_hash_prefixes
from lsa_pipeline.utils.arrow import combine_chunks, deserialize_ipc
from lsa_pipeline.utils.hashing import compute_checksum

_SAMPLE_SIZE = 64
_MAX_BLOCKS_READ = 16  # by one task; reading more would take as long as counting the texts


class CountedTexts(msgspec.Struct, frozen=True):
    """The counts of one block of texts, and the hashes by which a later update finds its rows."""

    counts: StoredFile
    hashes: StoredFile  # the column `hash`, with a row for each row of `counts`
    sample: list[int]  # the smallest `get_hash_prefixes` of the hashes, repeated to fill `_SAMPLE_SIZE`
    objects_checksum: str | None = None  # of the file of objects with the same rows, if the block has one


class CountIndex(NamedTuple):
    """The blocks of texts that an earlier build counted with the same analyzer."""

    blocks: list[CountedTexts]
    samples: np.ndarray  # shape (len(blocks), _SAMPLE_SIZE)


def write_text_hashes(entry: CacheEntry, block: Block, hashes: pa.Array) -> CountedTexts:
    """Write `hashes`, the result of `hash_texts` for the rows of `block`."""
    prefixes = np.sort(get_hash_prefixes(hashes))  # much faster than `np.unique`
    sample = np.resize(prefixes[np.append(True, prefixes[1:] != prefixes[:-1])][:_SAMPLE_SIZE], _SAMPLE_SIZE)
    hashes_file = entry.write_table(pa.table({"hash": hashes}))
    return CountedTexts(
        block.counts, hashes_file, sample.tolist(), block.objects.checksum if block.objects else None
    )


def save_count_index(entry: CacheEntry, blocks: Sequence[CountedTexts]) -> None:
    """Save `blocks` as a file of `entry`. As its result, they would all be read to verify the entry."""
    entry.save_result(entry.write_bytes(pa.py_buffer(msgspec.json.encode(blocks))))


def load_count_index(entry: CacheEntry) -> CountIndex:
    """Load what `save_count_index` saved. The index is empty if `entry` is missing or corrupt."""
    blocks = []
    with suppress(StoreError):
        if file := entry.load_result(StoredFile):
            blocks = msgspec.json.decode(read_file(entry.directory, file), type=list[CountedTexts])
    return CountIndex(
        blocks, np.array([block.sample for block in blocks], np.int64).reshape(-1, _SAMPLE_SIZE)
    )


def reuse_counts(
    directory: Directory,
    index: CountIndex,
    texts: pa.Array,
    hashes: pa.Array,
    count_texts: Callable[[pa.Array], CountMatrix],
) -> CountMatrix | None:
    """Return the counts of `texts`, or None if `index` has none of them.

    Args:
        directory: The cache directory.
        index: The blocks to copy rows from. One whose files are missing or corrupt is skipped.
        texts: The texts to count.
        hashes: The result of `hash_texts(texts)`.
        count_texts: Counts the texts that were not found.
    """
    overlaps = np.isin(index.samples, get_hash_prefixes(hashes)).sum(axis=1)
    block_indices = np.argsort(-overlaps, kind="stable")[: min(np.count_nonzero(overlaps), _MAX_BLOCKS_READ)]
    pieces, piece_rows, missing_rows = [], [], np.arange(len(texts))
    for block in map(index.blocks.__getitem__, block_indices):
        with suppress(StoreError):
            block_hashes = read_text_hashes(directory, block.hashes)
            rows = find_indices(hashes.take(missing_rows), block_hashes)
            if (is_found := rows >= 0).any():
                counts = deserialize_counts(_read_verified(directory, block.counts))
                pieces.append(counts.select_rows(rows[is_found]))
                piece_rows.append(missing_rows[is_found])
                missing_rows = missing_rows[~is_found]
    if not pieces:
        return None
    if len(missing_rows):
        pieces.append(count_texts(texts.take(missing_rows)))
        piece_rows.append(missing_rows)
    terms, matrix = concatenate_counts(pieces)
    return CountMatrix(terms, matrix[np.argsort(np.concatenate(piece_rows))])


def read_text_hashes(directory: Directory, file: StoredFile) -> pa.Array:
    """Read the `hashes` of a `CountedTexts`. Raises StoreError if the file is missing or corrupt."""
    return combine_chunks(deserialize_ipc(_read_verified(directory, file))["hash"])


def _read_verified(directory: Directory, file: StoredFile) -> pa.Buffer:
    if compute_checksum(data := read_file(directory, file)) != file.checksum:
        raise StoreError(f"{directory.url}/{file.path} is damaged.")
    return data
