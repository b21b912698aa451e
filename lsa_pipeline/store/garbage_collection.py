"""Mark-and-sweep garbage collection of versions and of the files of aborted builds.

The mark phase commits a `RetireEvent`, and only then does the sweep phase delete files. So nothing can be
tagged, restored or published while its files are being deleted, and the next collection finishes an
interrupted one.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

import msgspec

from lsa_pipeline.errors import InputError
from lsa_pipeline.filesystem import Directory, FileInfo
from lsa_pipeline.filesystem.local import PARTIAL_SUFFIX
from lsa_pipeline.store.commit_log import CommitLog
from lsa_pipeline.store.current_pointer import update_pointer
from lsa_pipeline.store.events import RetireEvent, Snapshot, get_utc_now
from lsa_pipeline.store.lease import (
    BUILD_ID_PATTERN,
    Lease,
    has_expired,
    list_active_leases,
    list_lease_files,
)
from lsa_pipeline.store.manifest import CHANGE_DIRECTORY, REFERENCE_TERMS_FILE, ROTATION_FILE, decode_manifest
from lsa_pipeline.store.run_history import list_run_files
from lsa_pipeline.store.version import BUILD_DIRECTORY, MANIFEST_FILE

DEFAULT_KEEP_COUNT = 7
DEFAULT_GRACE_PERIOD = timedelta(hours=24)
MAX_RUN_RECORDS = 1000
# Without a manifest, these distinguish a build's files from foreign files in its directory.
_BUILD_FILE_SUFFIXES = (".parquet", ".arrow", f"/{MANIFEST_FILE}", PARTIAL_SUFFIX)


class GarbageCollectionResult(msgspec.Struct, frozen=True):
    """What a collection deleted, or would delete. The field names are the keys of `lsa gc --json`."""

    deleted: bool  # False after a dry run
    versions: list[int]
    unfinished_builds: list[str]
    files: list[str]
    bytes: int
    kept: dict[int, str]  # the reason for retaining each remaining version


class RootSet(NamedTuple):
    """The roots of a collection. Every build that they do not reference is garbage."""

    versions: dict[int, str]  # the reason for retaining each version
    leases: list[Lease]


RetentionPolicy = Callable[[Snapshot, list[Lease]], RootSet]


def retain_recent_versions(
    keep_count: int, grace_period: timedelta, snapshot: Snapshot, leases: list[Lease]
) -> RootSet:
    """Retain every running build, and the versions that are current, tagged, recent or possibly in use."""
    tag_names = {version: name for name, version in snapshot.tags.items()}
    newest_versions = sorted(snapshot.live_versions, reverse=True)[:keep_count]
    reasons = {}
    for version in snapshot.live_versions:
        if version == snapshot.current_version:
            reasons[version] = "current"
        elif version in tag_names:
            reasons[version] = f"tagged {tag_names[version]}"
        elif version in newest_versions:
            reasons[version] = f"among the newest {keep_count}"
        elif get_utc_now() - snapshot.superseded_times[version] < grace_period:
            reasons[version] = "superseded within the grace period"
        elif any(lease.base_version <= version for lease in leases):
            reasons[version] = "a build in progress may be reading it"
    return RootSet(reasons, leases)


def retain_all_except(version_numbers: set[int], snapshot: Snapshot, leases: list[Lease]) -> RootSet:
    """Retain versions that share no build with `version_numbers`, and builds newer than every erasure."""
    build_ids = {
        snapshot.live_versions[version].build_id
        for version in version_numbers & snapshot.live_versions.keys()
    }
    reasons = {
        version: "not requested"
        for version, event in snapshot.live_versions.items()
        if event.build_id not in build_ids
    }
    if tags := [
        f"{name!r} (version {version})" for name, version in snapshot.tags.items() if version not in reasons
    ]:
        raise InputError(
            f"Nothing was deleted, because of the tag {', '.join(tags)}. "
            "Remove it with `lsa tag STORE NAME --delete`, then try again."
        )
    if (version := snapshot.current_version) and version not in reasons:
        raise InputError(f"Nothing was deleted, because version {version} is the current one.")
    return RootSet(
        reasons, [lease for lease in leases if lease.sequence_number > snapshot.last_erasure_sequence_number]
    )


def mark_and_sweep(
    root: Directory, commit_log: CommitLog, policy: RetentionPolicy, *, delete: bool
) -> GarbageCollectionResult:
    """Collect everything that `policy` does not retain. Without `delete`, only report it."""
    # A build writes its lease, then its files, then its log entry, and then releases the lease.
    # Reading files, leases and the log in that order never classifies a running build as aborted.
    names = {file.name.partition("/")[0] for file in root.get_subdirectory(BUILD_DIRECTORY).list_files()}
    stored_build_ids = set(filter(BUILD_ID_PATTERN.fullmatch, names))
    leases = list_active_leases(root)
    snapshot, retained = commit_log.read_snapshot(), dict[int, str]()

    def mark_garbage(latest_snapshot: Snapshot) -> RetireEvent:
        nonlocal snapshot, retained
        snapshot, (retained, retained_leases) = latest_snapshot, policy(latest_snapshot, leases)
        if delete:  # the pointer then names the snapshot's current version, which is retained, or a later one
            update_pointer(root, commit_log)
        reachable_ids = {snapshot.live_versions[version].build_id for version in retained}
        reachable_ids |= {lease.build_id for lease in retained_leases} - snapshot.published_build_ids
        all_ids = stored_build_ids | {event.build_id for event in snapshot.live_versions.values()}
        return RetireEvent(
            versions=sorted(snapshot.live_versions.keys() - retained.keys()),
            build_ids=sorted(all_ids - reachable_ids - snapshot.retired_build_ids),
        )

    event = mark_garbage(snapshot)
    if delete and (event.versions or event.build_ids):
        event = commit_log.commit(mark_garbage)
    builds_to_delete = sorted({*event.build_ids, *(snapshot.retired_build_ids & stored_build_ids)})
    files = [
        *(file for file in list_lease_files(root) if has_expired(file.modified_time)),
        *list_run_files(root)[:-MAX_RUN_RECORDS],
        *(file for build_id in builds_to_delete for file in _list_build_files(root, build_id, snapshot)),
    ]
    if delete:
        # Manifests are deleted last, because they identify the files that belong to each build.
        root.delete(file.name for file in files if not file.name.endswith(MANIFEST_FILE))
        root.delete(file.name for file in files if file.name.endswith(MANIFEST_FILE))
        for build_id in builds_to_delete:
            root.get_subdirectory(f"{BUILD_DIRECTORY}/{build_id}").remove_empty_directories()
    return GarbageCollectionResult(
        deleted=delete,
        versions=event.versions,
        unfinished_builds=sorted(set(event.build_ids) - snapshot.published_build_ids),
        files=[file.name for file in files],
        bytes=sum(file.size for file in files),
        kept=retained,
    )


def _list_build_files(root: Directory, build_id: str, snapshot: Snapshot) -> list[FileInfo]:
    """List the files that a build wrote, without foreign files in its directory."""
    prefix = f"{BUILD_DIRECTORY}/{build_id}"
    files = root.list_files(prefix)
    if build_id in snapshot.published_build_ids:
        try:
            (data,) = root.read_small_files([f"{prefix}/{MANIFEST_FILE}"])
            # A newer format raises: files unknown to this release would leak once their manifest is deleted.
            paths = [file.path for file in decode_manifest(data, f"{root.url}/{prefix}").list_files()]
            names = {f"{prefix}/{path}" for path in [MANIFEST_FILE, *paths]}
            return [file for file in files if file.name in names or file.name.endswith(PARTIAL_SUFFIX)]
        except FileNotFoundError, msgspec.DecodeError:
            if build_id in snapshot.retired_build_ids:
                # An earlier collection swept this build. The remaining files are foreign, except those
                # that release 0.1.0 does not know.
                prefixes = tuple(
                    f"{prefix}/{name}"
                    for name in (f"{CHANGE_DIRECTORY}/", ROTATION_FILE, REFERENCE_TERMS_FILE)
                )
                files = [file for file in files if file.name.startswith(prefixes)]
    return [file for file in files if file.name.endswith(_BUILD_FILE_SUFFIXES)]
