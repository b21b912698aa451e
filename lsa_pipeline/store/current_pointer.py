"""`current.json`, a copy of the head of the commit log for readers that do not replay the log.

It is written only after a commit, so it never names an unfinished build. It is derived from the log within
an atomic update, so it never moves backwards. Garbage collection updates it before the mark phase, so it
never names a collected version. A crash between a commit and the update leaves it behind until the next
build, rollback or collection.
"""

import logging

import msgspec

from lsa_pipeline.errors import NotFoundError, StoreError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.filesystem.atomic_update import update_file
from lsa_pipeline.store.commit_log import CommitLog
from lsa_pipeline.store.version import BUILD_DIRECTORY, Version

POINTER_FILE = "current.json"

logger = logging.getLogger(__name__)


class CurrentPointer(msgspec.Struct, frozen=True):
    """The content of `current.json`. The field names are the stored keys."""

    version: int
    build: str
    directory: str  # of the build's files, relative to the store
    basis_id: str | None  # None if the manifest is damaged
    frame_id: str | None


def update_pointer(root: Directory, commit_log: CommitLog) -> None:
    """Make `current.json` name the current version, if there is one. Raises StoreError if storage fails."""

    def encode_head() -> bytes:
        head = commit_log.read_head()
        assert head  # the log is append-only
        return msgspec.json.encode(_describe_version(Version(root, head))) + b"\n"

    def is_up_to_date() -> bool:
        stored = next(root.iter_json_records([POINTER_FILE], CurrentPointer), None)
        if not (head := commit_log.read_head()):
            return True
        return stored is not None and (stored.version, stored.build) == (head.version, head.build_id)

    # Checking again afterwards also repairs a lost race on a server that ignores If-Match.
    for _ in range(2):
        if is_up_to_date():
            return
        update_file(root, POINTER_FILE, encode_head)


def try_update_pointer(root: Directory, commit_log: CommitLog) -> None:
    """Call `update_pointer`, and log a failure: a commit has taken effect whether or not the copy follows."""
    try:
        update_pointer(root, commit_log)
    except StoreError as error:
        logger.warning("%s may name an earlier version until the next build. %s", POINTER_FILE, error)


def _describe_version(version: Version) -> CurrentPointer:
    basis_id = frame_id = None
    try:
        basis_id, frame_id = version.manifest.basis.id, version.manifest.frame_id
    except (StoreError, NotFoundError) as error:
        if error.__cause__:  # storage is unavailable, as opposed to damaged
            raise
    directory = f"{BUILD_DIRECTORY}/{version.build_id}"
    return CurrentPointer(version.number, version.build_id, directory, basis_id, frame_id)
