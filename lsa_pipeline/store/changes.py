"""The ids that were added, changed and removed between two versions of a store."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.store.manifest import KindChangeFiles
from lsa_pipeline.store.record_hashes import compare_records, hash_records, list_record_blocks
from lsa_pipeline.store.store import Store
from lsa_pipeline.store.version import Version
from lsa_pipeline.utils.arrow import deserialize_parquet

__all__ = ["KindChanges", "VersionChanges", "find_removed_ids", "read_changes"]

_CHANGE_SCHEMA = pa.schema({"kind": pa.string(), "id": pa.string(), "change": pa.string()})


@dataclass(frozen=True)
class KindChanges:
    """The sorted ids of one kind.

    Attributes:
        added: The objects that only the later version has.
        changed: Those whose own text, parts or kept columns differ. A change within a part does not count.
        removed: Those that only the earlier version has. None if an erasure withholds them: the removed
            objects are then those of your copy that `Space.ids` does not list.
    """

    added: list[str]
    changed: list[str]
    removed: list[str] | None


@dataclass(frozen=True)
class VersionChanges:
    """The result of `read_changes`.

    Attributes:
        since: The number of the earlier version, or 0 for an empty store.
        version: The number of the later version.
        kinds: The changes in each kind of either version.
    """

    since: int
    version: int
    kinds: dict[str, KindChanges]

    def to_arrow(self) -> pa.Table:
        """Return the columns `kind`, `id` and `change`. One row with a null id stands for withheld ids."""
        rows = [
            {"kind": kind, "id": id, "change": change}
            for kind, changes in self.kinds.items()
            for change, ids in vars(changes).items()
            for id in ([None] if ids is None else ids)
        ]
        return pa.Table.from_pylist(rows, _CHANGE_SCHEMA)


def read_changes(
    store: str | os.PathLike[str], version: int | str | None = None, *, since: int | str | None = None
) -> VersionChanges:
    """Return the ids that were added, changed and removed between two versions.

    The lists that the build stored are used if they start at `since`. Otherwise, as after a rollback, the
    two versions are compared, which requires that both are retained.

    Args:
        store: The store's directory or `s3://` URL.
        version: The number or tag of the later version. The default is the current version.
        since: The number or tag of the earlier version. The default is the one before `version`.

    Returns:
        The changes in each kind.

    Raises:
        NotFoundError: A required version does not exist, or was garbage collected.
        StoreError: A file is damaged.
    """
    opened_store = Store(store)
    new = opened_store.get_version(version)
    if since is None:
        since = new.number - 1
    elif isinstance(since, str):
        since = int(since) if since.isdecimal() else opened_store.get_version(since).number
    if (stored := new.manifest.changes) and stored.since_version == since:
        kinds = {kind: _read_stored_changes(new, files) for kind, files in stored.kinds.items()}
    else:
        old = opened_store.get_version(since) if since else None
        names = new.manifest.kinds | (old.manifest.kinds if old else {})
        kinds = {kind: _compute_changes(old, new, kind) for kind in names}
    return VersionChanges(since, new.number, kinds)


def find_removed_ids(version: Version, kind: str, ids: set[str]) -> set[str]:
    """Return those of `ids` that the stored lists of `version` name as removed objects of `kind`."""
    files = version.manifest.changes and version.manifest.changes.kinds.get(kind)
    with suppress(StoreError):  # a damaged list must not prevent an erasure
        return ids.intersection(_read_removed_ids(version, files) or ()) if files else set()
    return set()


def _read_stored_changes(version: Version, files: KindChangeFiles) -> KindChanges:
    added, changed = _read_ids(version, files.added), _read_ids(version, files.changed)
    return KindChanges(added, changed, _read_removed_ids(version, files))


def _read_removed_ids(version: Version, files: KindChangeFiles) -> list[str] | None:
    if files.removed is None or not all(version.directory.exists(file.path) for file in files.removed):
        return None
    return _read_ids(version, files.removed)


def _read_ids(version: Version, files: Iterable[StoredFile]) -> list[str]:
    tables = (deserialize_parquet(version.read(file, verify=True)) for file in files)
    return sorted(id for table in tables for id in table["id"].to_pylist())


def _compute_changes(old: Version | None, new: Version, kind: str) -> KindChanges:
    def hash_kind(version: Version) -> list[pa.Table]:
        return [hash_records(version, block) for block in list_record_blocks(version.manifest.kinds, kind)]

    comparison = compare_records(hash_kind(old) if old else [], hash_kind(new))
    return KindChanges(*(ids.to_pylist() for ids in comparison[:3]))
