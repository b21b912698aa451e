"""Verified reads of a build's files, before and after it is published."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from lsa_pipeline.errors import LsaError, NotFoundError, StoreError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.store.commit_log import CommitLog
from lsa_pipeline.store.events import PublishEvent, RollbackEvent
from lsa_pipeline.store.manifest import Manifest, decode_manifest
from lsa_pipeline.utils.hashing import compute_checksum

if TYPE_CHECKING:
    import pyarrow as pa

MANIFEST_FILE = "manifest.json"
BUILD_DIRECTORY = "builds"
_VERIFY_THREAD_COUNT = 8  # on S3, each thread keeps one file in memory


def create_collected_error(root: Directory, version_number: int) -> NotFoundError:
    return NotFoundError(
        f"Version {version_number} of {root.url} was collected by `lsa gc` or `lsa erase`. "
        "Open the current version; `lsa tag` protects a version from garbage collection."
    )


class BuildFiles:
    """The files of a build, which need not be published.

    Args:
        directory: The build's directory.
        manifest: Lists the files. None only in a subclass that reads the manifest on demand.
        version_number: The number that the build has, or would have if it were published.
    """

    def __init__(self, directory: Directory, manifest: Manifest | None, version_number: int) -> None:
        self.directory, self.number = directory, version_number
        if manifest:
            self.manifest: Manifest = manifest

    def read(self, file: StoredFile, *, verify: bool = False) -> pa.Buffer:
        """Read a file that the manifest lists.

        Args:
            file: The manifest's record of the file.
            verify: Check the file's checksum as well as its size.

        Returns:
            The file's content, memory-mapped if it is local.

        Raises:
            NotFoundError: The version was garbage collected.
            StoreError: The file is missing or corrupt.
        """
        try:
            data = self.directory.read(file.path)
        except FileNotFoundError:
            raise self._create_missing_file_error(file.path) from None
        if len(data) != file.size:
            raise self._create_corruption_error(file.path, f"has {len(data)} bytes instead of {file.size}")
        if verify and compute_checksum(data) != file.checksum:
            raise self._create_corruption_error(file.path, "does not match its checksum")
        return data

    def verify_files(self) -> list[str]:
        """Read every file, and return a message for each one that is missing or corrupt."""
        try:
            files = self.manifest.list_files()
        except StoreError as error:
            return [str(error)]
        erased_files = {
            file for file in self.manifest.list_erasable_files() if not self.directory.exists(file.path)
        }
        files = [file for file in files if file not in erased_files]
        with ThreadPoolExecutor(_VERIFY_THREAD_COUNT, "lsa-verify") as pool:
            return list(filter(None, pool.map(self._verify_file, files)))

    def _verify_file(self, file: StoredFile) -> str | None:
        try:
            self.read(file, verify=True)
        except StoreError as error:
            return str(error)
        return None

    def _create_missing_file_error(self, name: str) -> LsaError:
        return self._create_corruption_error(name, "is missing")

    def _create_corruption_error(self, name: str, problem: str) -> StoreError:
        return StoreError(f"Version {self.number} is damaged: {self.directory.url}/{name} {problem}.")


class Version(BuildFiles):
    """A picklable handle on a published version.

    Attributes:
        number: The version number, from 1.
        published_at: The time of the commit.
        build_id: The name of the build's directory.
        restored_version: For a rollback, the number of the version whose build it shares.
    """

    def __init__(self, root: Directory, event: PublishEvent) -> None:
        super().__init__(root.get_subdirectory(f"{BUILD_DIRECTORY}/{event.build_id}"), None, event.version)
        self._root, self._manifest_checksum = root, event.manifest_checksum
        self.published_at: datetime = event.time
        self.build_id: str = event.build_id
        self.restored_version = event.restored_version if isinstance(event, RollbackEvent) else None

    def __repr__(self) -> str:
        return f"<Version {self.number} of {self._root.url}>"

    @cached_property
    def manifest(self) -> Manifest:  # type: ignore[override]
        """The manifest, which is read and verified on first access."""
        try:
            (data,) = self.directory.read_small_files([MANIFEST_FILE])
        except FileNotFoundError:
            raise self._create_missing_file_error(MANIFEST_FILE) from None
        if compute_checksum(data) != self._manifest_checksum:
            raise self._create_corruption_error(MANIFEST_FILE, "does not match its checksum")
        return decode_manifest(data, f"Version {self.number} of {self._root.url}")

    def _create_missing_file_error(self, name: str) -> LsaError:
        if self.number in CommitLog(self._root).read_snapshot().live_versions:
            return super()._create_missing_file_error(name)
        return create_collected_error(self._root, self.number)
