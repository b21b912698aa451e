"""The entry point to a store: versions, transactions, tags, tombstones and garbage collection."""

import hmac
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path

import msgspec

from lsa_pipeline.errors import ConfigError, InputError, NotFoundError, StoreError, suggest_name
from lsa_pipeline.filesystem import LocalDirectory, open_directory
from lsa_pipeline.store.commit_log import PROBE_FILE, CommitLog, require_put_if_absent
from lsa_pipeline.store.current_pointer import try_update_pointer
from lsa_pipeline.store.events import EraseEvent, PublishEvent, RollbackEvent, Snapshot, TagEvent
from lsa_pipeline.store.garbage_collection import (
    DEFAULT_GRACE_PERIOD,
    DEFAULT_KEEP_COUNT,
    GarbageCollectionResult,
    mark_and_sweep,
    retain_all_except,
    retain_recent_versions,
)
from lsa_pipeline.store.lease import Lease, acquire_lease, allocate_sequence_number, list_active_leases
from lsa_pipeline.store.run_history import RunRecord, record_run
from lsa_pipeline.store.transaction import Transaction
from lsa_pipeline.store.version import Version, create_collected_error
from lsa_pipeline.utils.hashing import compute_checksum

TOMBSTONE_DIRECTORY = "erased"
SALT_FILE = "salt"
CACHE_REGISTRY_DIRECTORY = "work-directories"
_TAG_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9._-]{0,63}")
_TOMBSTONE_PATTERN = re.compile(r"[0-9a-f]{64}")
_WRITE_THREAD_COUNT = 8


class Store:
    """Immutable numbered versions of one space. Nothing is read or created until a method is called.

    Args:
        url: A local directory, or s3://bucket/prefix.

    Raises:
        ConfigError: `url` is malformed, or it or one of its parents is a file.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.directory = open_directory(url)
        self.url: str = self.directory.url
        if isinstance(self.directory, LocalDirectory):
            for path in filter(os.path.isfile, [Path(self.url), *Path(self.url).parents]):
                raise ConfigError(f"Expected a store directory or s3://bucket/prefix, but {path} is a file.")
        self.commit_log = CommitLog(self.directory)

    def __reduce__(self) -> tuple[type[Store], tuple[str]]:
        return Store, (self.url,)

    def get_current_version(self) -> Version | None:
        """Return the current version, or None if nothing has been published."""
        return Version(self.directory, head) if (head := self.commit_log.read_head()) else None

    def get_version(self, number_or_tag: int | str | None = None) -> Version:
        """Look up a version.

        Args:
            number_or_tag: A version number or a tag. None selects the current version.

        Returns:
            A handle that reads the version's manifest on first access.

        Raises:
            NotFoundError: The version or the tag does not exist, or the version was garbage collected.
        """
        if number_or_tag is None and (current := self.get_current_version()):
            return current
        return Version(self.directory, self._resolve_version(self.commit_log.read_snapshot(), number_or_tag))

    def list_versions(self) -> list[Version]:
        """Return the versions that have not been garbage collected, oldest first."""
        return [
            Version(self.directory, event) for event in self.commit_log.read_snapshot().live_versions.values()
        ]

    def get_tags(self) -> dict[str, int]:
        """Return the version number of each tag."""
        return self.commit_log.read_snapshot().tags

    def is_up_to_date(self, fingerprint: str) -> bool:
        """Return whether the input with `fingerprint` is the current version's, or was rolled back."""
        return (
            head := self.commit_log.read_head()
        ) is not None and fingerprint in _get_up_to_date_fingerprints(head)

    @contextmanager
    def begin_transaction(self) -> Iterator[Transaction]:
        """Acquire a lease and yield a transaction, which is aborted on exit unless it was published.

        Read the input and the tombstones inside the block, so that the sequence number precedes those reads.
        """
        try_update_pointer(self.directory, self.commit_log)
        head = self.commit_log.read_head()
        with acquire_lease(self.directory, head.version if head else 0) as lease:
            transaction = Transaction(self.directory, self.commit_log, lease)
            try:
                yield transaction
            finally:
                transaction.abort()

    def list_active_leases(self) -> list[Lease]:
        """Return the leases of running builds, including the caller's. A killed build's lasts two minutes."""
        return list_active_leases(self.directory)

    def record_run(self) -> AbstractContextManager[RunRecord]:
        """Return a context manager that records a run's start, end and outcome."""
        return record_run(self.directory)

    def rollback(self, number_or_tag: int | str) -> Version:
        """Publish an older version's files as a new version, which stays current until the input changes.

        Args:
            number_or_tag: The version to restore.

        Returns:
            The new version.

        Raises:
            NotFoundError: The version does not exist.
            InputError: It is already the current version.
            StoreError: One of its files is missing or corrupt.
        """
        target = self.get_version(number_or_tag)
        if problems := target.verify_files():
            raise StoreError(f"Nothing was rolled back. {problems[0]}")
        sequence_number = allocate_sequence_number(self.directory)

        def create_event(snapshot: Snapshot) -> RollbackEvent:
            restored = self._resolve_version(snapshot, target.number)
            head = snapshot.live_versions[snapshot.current_version]
            if restored.version == head.version:
                raise InputError(f"Version {restored.version} is already the current one.")
            return RollbackEvent(
                version=head.version + 1,
                build_id=restored.build_id,
                manifest_checksum=restored.manifest_checksum,
                fingerprint=restored.fingerprint,
                sequence_number=sequence_number,
                restored_version=restored.version,
                rolled_back_fingerprints=sorted(_get_up_to_date_fingerprints(head)),
            )

        event = self.commit_log.commit(create_event)
        try_update_pointer(self.directory, self.commit_log)
        return Version(self.directory, event)

    def tag(self, name: str, number_or_tag: int | str | None = None, *, move: bool = False) -> int:
        """Tag a version, which protects it from garbage collection.

        Args:
            name: A letter, followed by up to 63 letters, digits, '.', '_' or '-'.
            number_or_tag: The version to tag. None selects the current version.
            move: Allow `name` to be a tag of another version already.

        Returns:
            The version's number.

        Raises:
            InputError: `name` is invalid, or tags another version and `move` is false.
            NotFoundError: The version does not exist.
        """
        if not _TAG_PATTERN.fullmatch(name):
            raise InputError(
                f"A tag is a letter and up to 63 letters, digits, '.', '_' or '-'; found {name!r}."
            )
        number = self.get_version(number_or_tag).number

        def create_event(snapshot: Snapshot) -> TagEvent:
            if snapshot.tags.get(name, number) != number and not move:
                raise InputError(f"The tag {name!r} pins version {snapshot.tags[name]}. Move it with --move.")
            return TagEvent(name=name, version=self._resolve_version(snapshot, number).version)

        self.commit_log.commit(create_event)
        return number

    def untag(self, name: str) -> None:
        """Delete the tag `name`. Raises NotFoundError if it does not exist."""

        def create_event(snapshot: Snapshot) -> TagEvent:
            _resolve_tag(snapshot, name)
            return TagEvent(name=name, version=None)

        _resolve_tag(self.commit_log.read_snapshot(), name)  # so that nothing is written to a mistyped URL
        self.commit_log.commit(create_event)

    def compute_tombstone(self, kind: str, id: str) -> str:
        """Return the HMAC that identifies an erased object. A reader of the salt can test guessed ids."""
        return hmac.digest(self._salt, msgspec.json.encode([kind, id]), "sha256").hex()

    def list_tombstones(self) -> set[str]:
        """Return the tombstones of all erased objects."""
        return set(self.list_tombstone_sizes())

    def list_tombstone_sizes(self) -> dict[str, int]:
        """Return the file size of each tombstone. Those that release 0.1.0 wrote are empty."""
        files = self.directory.get_subdirectory(TOMBSTONE_DIRECTORY).list_files()
        return {file.name: file.size for file in files if _TOMBSTONE_PATTERN.fullmatch(file.name)}

    def add_tombstones(self, *tombstones: str) -> int:
        """Store `tombstones` and return the erasure's sequence number. No earlier build can then publish."""
        with ThreadPoolExecutor(_WRITE_THREAD_COUNT) as pool:
            list(pool.map(lambda name: self._ensure_file(f"{TOMBSTONE_DIRECTORY}/{name}", b"\n"), tombstones))
        sequence_number = allocate_sequence_number(self.directory)
        self.commit_log.commit(lambda _: EraseEvent(sequence_number=sequence_number))
        return sequence_number

    def has_pending_erasure(self) -> bool:
        """Return whether tombstones were added since the last published or confirmed build began."""
        snapshot = self.commit_log.read_snapshot()
        return snapshot.last_erasure_sequence_number > snapshot.last_build_sequence_number

    def record_cache_directory(self, url: str) -> None:
        """Register a cache directory, so that an erasure finds it after the store or `work` has moved."""
        name = f"{CACHE_REGISTRY_DIRECTORY}/{compute_checksum(os.fsencode(url))}"
        if not self.directory.exists(name):
            self._ensure_file(name, os.fsencode(url))

    def list_cache_directories(self) -> list[str]:
        """Return the URLs that `record_cache_directory` registered."""
        registry = self.directory.get_subdirectory(CACHE_REGISTRY_DIRECTORY)
        names = [file.name for file in registry.list_files() if file.name.isalnum()]
        return list(map(os.fsdecode, registry.read_small_files(names)))

    def delete_versions(self, numbers: Iterable[int]) -> GarbageCollectionResult:
        """Delete versions regardless of their age.

        Also deletes versions that share their files, aborted builds, and builds older than an erasure.

        Args:
            numbers: The version numbers.

        Returns:
            What was deleted.

        Raises:
            InputError: One of the versions is tagged or current. Nothing is deleted.
        """
        policy = partial(retain_all_except, set(numbers))
        return mark_and_sweep(self.directory, self.commit_log, policy, delete=True)

    def collect_garbage(
        self, *, keep: int = DEFAULT_KEEP_COUNT, grace: timedelta = DEFAULT_GRACE_PERIOD, delete: bool = False
    ) -> GarbageCollectionResult:
        """Delete old versions and aborted builds. The current version and tagged ones are retained.

        Args:
            keep: The number of newest versions to retain.
            grace: How long to retain a version after it was superseded.
            delete: If false, only report what would be deleted.

        Returns:
            What was or would be deleted, and the reason for retaining each other version.

        Raises:
            NotFoundError: The directory is not a store.
        """
        if not self.directory.exists(PROBE_FILE):  # a store whose first build was killed has no version yet
            self.get_version()
        policy = partial(retain_recent_versions, keep, grace)
        result = mark_and_sweep(self.directory, self.commit_log, policy, delete=delete)
        if delete:
            self.delete_orphaned_removal_lists(skip_unreadable=True)
        return result

    def delete_orphaned_removal_lists(self, *, skip_unreadable: bool = False) -> None:
        """Delete each list of removed ids whose earlier version is gone, so that no id outlives its object.

        With `skip_unreadable`, a version that is damaged or was just collected raises no error.
        """
        versions = self.list_versions()
        build_ids = {version.build_id for version in versions}
        for version in versions:
            with suppress(*((NotFoundError, StoreError) if skip_unreadable else ())):
                if (changes := version.manifest.changes) and changes.since_build not in build_ids:
                    version.directory.delete(file.path for file in changes.list_removal_files())

    @cached_property
    def _salt(self) -> bytes:
        """The HMAC key of the tombstones, which is created on first use."""
        if not self.directory.exists(SALT_FILE):
            if self.list_tombstones():
                raise StoreError(f"{self.url}/{SALT_FILE} is missing, so erased objects could reappear.")
            require_put_if_absent(self.directory)
            self._ensure_file(SALT_FILE, os.urandom(32).hex().encode())
        return self.directory.read_small_files([SALT_FILE])[0]

    def _ensure_file(self, name: str, data: bytes) -> None:
        with suppress(FileExistsError):
            self.directory.put_if_absent(name, data)

    def _resolve_version(self, snapshot: Snapshot, number_or_tag: int | str | None) -> PublishEvent:
        if not (current_number := snapshot.current_version):
            raise NotFoundError(
                f"No space is published at {self.url}. Check the path or URL, or run `lsa build`."
            )
        if isinstance(number_or_tag, str) and not number_or_tag.isdecimal():
            return snapshot.live_versions[_resolve_tag(snapshot, number_or_tag)]
        if (
            number := current_number if number_or_tag is None else int(number_or_tag)
        ) in snapshot.live_versions:
            return snapshot.live_versions[number]
        if 0 < number < current_number:
            raise create_collected_error(self.directory, number)
        raise NotFoundError(f"{self.url} has no version {number}. The current one is {current_number}.")


def _get_up_to_date_fingerprints(head: PublishEvent) -> set[str]:
    """Return the fingerprints of the inputs that need no new version while `head` is current."""
    return {head.fingerprint, *head.rolled_back_fingerprints}


def _resolve_tag(snapshot: Snapshot, name: str) -> int:
    if name not in snapshot.tags:
        raise NotFoundError(f"There is no tag {name!r}. {suggest_name(name, snapshot.tags)}")
    return snapshot.tags[name]
