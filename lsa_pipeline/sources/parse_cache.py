"""Parse results and stream cursors that the shards of one file share within a process.

Every key contains the file's fingerprint.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from cachetools import LRUCache, cached

from lsa_pipeline.sources.input_files import FileStatus, read_file

_MAX_CACHE_BYTES = 128_000_000
_MIN_ENTRY_BYTES = _MAX_CACHE_BYTES // 100  # bounds the number of entries
_MAX_CURSORS = 8

_lock = threading.Condition()  # guards _results and _cursors
_stream_locks = [threading.RLock() for _ in range(64)]  # striped by key
# An oversized result replaces all the others: without it, each shard would parse its file again.
_results = LRUCache[Hashable, Any](
    _MAX_CACHE_BYTES, getsizeof=lambda result: min(max(result.nbytes, _MIN_ENTRY_BYTES), _MAX_CACHE_BYTES)
)
_cursors: list[_Cursor] = []


class _Cursor[Chunk: bytes]:  # or any other type with a length and slices, such as a record batch
    def __init__(self, key: Hashable, chunks: Iterator[Chunk]) -> None:
        self.key, self.chunks, self.position = key, chunks, 0
        self.pending_chunk: Chunk | None = next(chunks, None)


@cached(_results, key=lambda key, *_: key, condition=_lock)  # concurrent calls with one key parse once
def _parse_once(key: Hashable, parse: Callable[[bytes], Any], data: bytes) -> Any:
    return parse(data)


def parse_file_cached[Result](
    file: FileStatus, settings: Hashable, parse: Callable[[bytes], Result]
) -> Result:
    """Return `parse(content)`, which must have `nbytes`, cached by the file's fingerprint and `settings`.

    The file is read even if the result is cached, since reading detects a change.
    """
    return _parse_once((file.fingerprint, settings), parse, read_file(file))


def read_stream_range[Chunk: bytes](
    key: Hashable, start: int, stop: int, open_stream: Callable[[], Iterator[Chunk]]
) -> list[Chunk]:
    """Return the chunks that cover items `start` to `stop` of a stream that cannot seek.

    Reading resumes at the cursor of an earlier shard; otherwise a file's shards would take quadratic time.
    Threads are serialized by `key`, since a second reader would only decode the same bytes again.
    """
    with _stream_locks[hash(key) % len(_stream_locks)]:
        with _lock:
            candidates = [cursor for cursor in _cursors if cursor.key == key and cursor.position <= start]
            cursor = max(candidates, key=lambda cursor: cursor.position, default=None)
            if cursor:
                _cursors.remove(cursor)
        cursor = cursor or _Cursor(key, open_stream())
        chunks = []
        while (chunk := cursor.pending_chunk) is not None and cursor.position < stop:
            item_count = min(len(chunk), stop - cursor.position)
            if cursor.position + item_count > start:
                chunks.append(chunk[max(0, start - cursor.position) : item_count])
            cursor.position += item_count
            cursor.pending_chunk = (
                chunk[item_count:] if item_count < len(chunk) else next(cursor.chunks, None)
            )
        if cursor.pending_chunk is not None:
            with _lock:
                _cursors.append(cursor)
                del _cursors[:-_MAX_CURSORS]
        return chunks


def clear_parse_cache() -> None:
    """Release this process's cached parse results and open files.

    Call it on each worker after a build has read its shards.
    """
    with _lock:
        _results.clear()
        _cursors.clear()
