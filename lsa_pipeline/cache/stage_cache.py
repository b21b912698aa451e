"""The stage cache: each result is stored under a fingerprint of its stage's version and inputs.

Stages pass their data through these files. A task therefore needs only small arguments, a lost worker loses
no data, and a later build reuses exactly the results whose inputs are unchanged.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import pyarrow as pa

from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.utils.arrow import serialize_ipc
from lsa_pipeline.utils.hashing import compute_checksum

_MARKER_NAME = "done.json"  # a checksum, followed by the result as JSON
_CHECKSUM_LENGTH = 32
_KEY_PATTERN = re.compile(r"[a-z]+-[0-9a-f]{32}(?=/)")
# Commit logs store input fingerprints that were computed with this prefix, so it must never change.
_FINGERPRINT_PREFIX = "0.1.0", 1


def compute_fingerprint(*inputs: Any) -> str:
    """Hash JSON-serializable `inputs`. The value does not depend on the package version."""
    return compute_checksum(msgspec.json.encode([*_FINGERPRINT_PREFIX, *inputs], order="deterministic"))


@dataclass(frozen=True)
class CacheEntry:
    """The subdirectory `key` of the cache `directory`, which holds one result and its files."""

    directory: Directory
    key: str

    @classmethod
    def from_inputs(cls, directory: Directory, stage: str, version: int, *inputs: Any) -> Self:
        """Derive the entry of one computation.

        Args:
            directory: The cache directory.
            stage: The stage's name, in lowercase ASCII letters.
            version: The stage's version constant. Increment it when equal inputs give a different result.
            inputs: Everything else that determines the result.
        """
        return cls(directory, f"{stage}-{compute_fingerprint(version, *inputs)}")

    def write_bytes(self, data: pa.Buffer, row_count: int = 0) -> StoredFile:
        """Write a file named by its checksum, so that concurrent builds cannot corrupt each other's."""
        return self.directory.write(f"{self.key}/{compute_checksum(data)}", data, row_count)

    def write_table(self, table: pa.Table) -> StoredFile:
        """Write `table` in the Arrow IPC format."""
        return self.write_bytes(serialize_ipc(table), table.num_rows)

    def load_result[T](self, result_type: type[T]) -> T | None:
        """Load the saved result. Return None if it, or one of its files, is missing or corrupt."""
        try:
            (marker,) = self.directory.read_small_files([f"{self.key}/{_MARKER_NAME}"])
            payload = marker[_CHECKSUM_LENGTH:]
            result = msgspec.json.decode(payload, type=result_type)
            is_valid = marker[:_CHECKSUM_LENGTH].decode() == compute_checksum(payload) and all(
                compute_checksum(self.directory.read(file.path)) == file.checksum
                for file in _iterate_files(result)
            )
        except FileNotFoundError, ValueError:
            return None
        return result if is_valid else None

    def save_result[T](self, result: T) -> T:
        """Save and return `result`, which marks the entry as complete."""
        payload = msgspec.json.encode(result)
        self.directory.write(f"{self.key}/{_MARKER_NAME}", compute_checksum(payload).encode() + payload)
        return result


@dataclass(frozen=True)
class StageCache:
    """The cache as one build uses it. `used_keys` are the entries that the next build may reuse."""

    directory: Directory
    used_keys: set[str] = field(default_factory=set)

    def get_entry(self, stage: str, version: int, *inputs: Any) -> CacheEntry:
        """Derive an entry as `CacheEntry.from_inputs` does, and add its key to `used_keys`."""
        entry = CacheEntry.from_inputs(self.directory, stage, version, *inputs)
        self.used_keys.add(entry.key)
        return entry


def load_or_compute[T, *Ts](
    entry: CacheEntry, result_type: type[T], compute: Callable[[CacheEntry, *Ts], T], *arguments: *Ts
) -> T:
    """Load the result of `entry`. On a cache miss, save and return `compute(entry, *arguments)`."""
    return entry.load_result(result_type) or entry.save_result(compute(entry, *arguments))


def prune_entries(directory: Directory, keep: Collection[str]) -> None:
    """Delete every entry whose key is not in `keep`. Files outside cache entries are not deleted."""
    stale_keys_by_file = {
        file.name: key[0]
        for file in directory.list_files()
        if (key := _KEY_PATTERN.match(file.name)) and key[0] not in keep
    }
    directory.delete(list(stale_keys_by_file))
    for stale_key in set(stale_keys_by_file.values()):
        directory.get_subdirectory(stale_key).remove_empty_directories()


def _iterate_files(value: Any) -> Iterator[StoredFile]:
    if isinstance(value, StoredFile):
        yield value
    elif isinstance(value, msgspec.Struct):
        yield from _iterate_files(msgspec.structs.astuple(value))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iterate_files(item)
