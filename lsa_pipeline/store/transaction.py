"""A build's transaction: files are staged in a directory that no version references until the commit."""

import logging
from collections.abc import Callable
from dataclasses import replace

import msgspec

from lsa_pipeline.errors import LsaError, StoreError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.store.commit_log import CommitLog, OutcomeUnknownError
from lsa_pipeline.store.current_pointer import try_update_pointer
from lsa_pipeline.store.events import ConfirmEvent, PublishEvent, RollbackEvent, Snapshot
from lsa_pipeline.store.lease import Lease, list_active_leases
from lsa_pipeline.store.manifest import Manifest
from lsa_pipeline.store.version import BUILD_DIRECTORY, MANIFEST_FILE, Version

logger = logging.getLogger(__name__)


class SupersededError(LsaError):
    """The transaction conflicts with an event that was committed after it began. The store is intact."""


class Transaction:
    """A build in progress. `Store.begin_transaction` creates one.

    Attributes:
        lease: The build's id and sequence number.
        staging_directory: Where the build writes its files. Publishing does not move them.
    """

    def __init__(self, root: Directory, commit_log: CommitLog, lease: Lease) -> None:
        self._root, self._commit_log = root, commit_log
        self._may_be_committed = False
        self.lease = lease
        self.staging_directory: Directory = replace(
            root.get_subdirectory(f"{BUILD_DIRECTORY}/{lease.build_id}"), eager_writeback=True
        )

    def publish(self, manifest: Manifest) -> Version:
        """Commit this build as the current version.

        Args:
            manifest: Lists the staged files. Staged files that it does not list are deleted.

        Returns:
            The new version.

        Raises:
            SupersededError: An erasure, a later build or a rollback of this input was committed first.
            OutcomeUnknownError: Storage failed during the commit, which may have taken effect.
            StoreError: A listed file is missing or has another size, or storage failed.
        """
        sequence_number = self.lease.sequence_number

        def check_conflicts(snapshot: Snapshot) -> list[str]:
            version = snapshot.current_version
            if snapshot.last_erasure_sequence_number > sequence_number:
                raise SupersededError("An object was erased after this build began, so it was not published.")
            if snapshot.last_build_sequence_number >= sequence_number:
                raise SupersededError(f"A build that began later has finished; version {version} is current.")
            if (
                isinstance(head := snapshot.live_versions.get(version), RollbackEvent)
                and head.sequence_number > sequence_number
                and manifest.fingerprint in head.rolled_back_fingerprints
            ):
                raise SupersededError(
                    f"This input was rolled back after this build began; version {version} is current."
                )
            return []

        return self._commit(manifest, sequence_number, check_conflicts)

    def publish_erasure(self, manifest: Manifest, base_version: int, sequence_number: int) -> Version:
        """Commit this build in place of `base_version`, inheriting its rolled-back fingerprints.

        Args:
            manifest: As for `publish`.
            base_version: Must still be the current version.
            sequence_number: From `Store.add_tombstones`. Must still be that of the last erasure.

        Returns:
            The new version.

        Raises:
            SupersededError: One of the two preconditions no longer holds.
            StoreError: As for `publish`.
        """

        def check_conflicts(snapshot: Snapshot) -> list[str]:
            if (snapshot.current_version, snapshot.last_erasure_sequence_number) != (
                base_version,
                sequence_number,
            ):
                raise SupersededError("Another version or erasure was committed after this erasure began.")
            return snapshot.live_versions[base_version].rolled_back_fingerprints

        return self._commit(manifest, sequence_number, check_conflicts)

    def confirm_unchanged(self) -> None:
        """Record that the input is unchanged, so that no running build of older input can publish."""
        sequence_number = self.lease.sequence_number
        if any(lease.sequence_number < sequence_number for lease in list_active_leases(self._root)):
            self._commit_log.commit(lambda _: ConfirmEvent(sequence_number=sequence_number))

    def abort(self) -> None:
        """Delete the staged files, unless a version may reference them."""
        if self._may_be_committed:
            return
        try:
            self.staging_directory.delete(file.name for file in self.staging_directory.list_files())
            self.staging_directory.remove_empty_directories()
        except StoreError as error:
            logger.warning("An unfinished build's files are left for `lsa gc`. %s", error)

    def _commit(
        self, manifest: Manifest, sequence_number: int, check_conflicts: Callable[[Snapshot], list[str]]
    ) -> Version:
        """`check_conflicts` raises to abort, and otherwise returns the event's `rolled_back_fingerprints`."""

        def check_preconditions(snapshot: Snapshot) -> list[str]:
            rolled_back_fingerprints = check_conflicts(snapshot)
            if self.lease.build_id in snapshot.retired_build_ids:
                raise StoreError("This build's lease expired and `lsa gc` collected its files. Build again.")
            return rolled_back_fingerprints

        def create_event(snapshot: Snapshot) -> PublishEvent:
            return PublishEvent(
                version=snapshot.current_version + 1,
                build_id=self.lease.build_id,
                manifest_checksum=manifest_file.checksum,
                fingerprint=manifest.fingerprint,
                sequence_number=sequence_number,
                rolled_back_fingerprints=check_preconditions(snapshot),
            )

        check_preconditions(self._commit_log.read_snapshot())
        manifest_file = self.staging_directory.write(MANIFEST_FILE, msgspec.json.encode(manifest))
        self._prepare_files([*manifest.list_files(), manifest_file])
        # Set before the commit, so that an interrupt just after it cannot delete a published version.
        was_committed, self._may_be_committed = self._may_be_committed, True
        try:
            event = self._commit_log.commit(create_event)
        except LsaError as error:
            self._may_be_committed = was_committed or isinstance(error, OutcomeUnknownError)
            raise
        try_update_pointer(self._root, self._commit_log)
        return Version(self._root, event)

    def _prepare_files(self, files: list[StoredFile]) -> None:
        """Verify the sizes of `files`, delete all other staged files, and make `files` durable."""
        directory = self.staging_directory
        expected_sizes = {file.path: file.size for file in files}
        actual_sizes = {file.name: file.size for file in directory.list_files()}
        for name, size in expected_sizes.items():
            if (actual_size := actual_sizes.get(name)) != size:
                problem = (
                    "is missing" if actual_size is None else f"has {actual_size} bytes instead of {size}"
                )
                raise StoreError(f"Nothing was published, because {directory.url}/{name} {problem}.")
        directory.delete(actual_sizes.keys() - expected_sizes.keys())
        directory.sync(expected_sizes)
