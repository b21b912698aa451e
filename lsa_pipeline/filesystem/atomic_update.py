"""Atomic read-modify-write of a small file: under a lock locally, and by compare-and-swap on S3."""

from collections.abc import Callable
from contextlib import suppress

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem.base import Directory, translate_errors
from lsa_pipeline.filesystem.local import LocalDirectory

LOCK_SUFFIX = ".lock"
_LOCK_TIMEOUT_SECONDS = 30
_MAX_ATTEMPTS = 20
# NoSuchKey: the object was deleted after it was read.
_CONFLICT_CODES = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"}


def update_file(directory: Directory, name: str, create_content: Callable[[], bytes]) -> None:
    """Durably store `create_content()` as `name`, unless another update completes after that call begins.

    In that case `create_content` is called again, so stale content never replaces newer content.

    Raises:
        StoreError: Storage failed, or other writers prevented the update.
    """
    if isinstance(directory, LocalDirectory):
        _update_local_file(directory, name, create_content)
    else:
        _update_s3_object(f"{directory.url}/{name}", create_content)


def _update_local_file(directory: LocalDirectory, name: str, create_content: Callable[[], bytes]) -> None:
    from filelock import FileLock  # slow to import, and readers do not need it

    path = f"{directory.url}/{name}"
    # No umask applies to this mode, so a lock file that one user created does not exclude other writers.
    lock = FileLock(path + LOCK_SUFFIX, _LOCK_TIMEOUT_SECONDS, mode=directory.modes.file)
    with translate_errors(path, "write"), lock:
        directory.write(name, create_content())
        directory.sync([name])


def _update_s3_object(url: str, create_content: Callable[[], bytes]) -> None:
    from lsa_pipeline.filesystem.s3 import get_error_code
    from lsa_pipeline.filesystem.s3_client import open_s3_filesystem

    bucket, _, key = url.removeprefix("s3://").partition("/")
    request = {"Bucket": bucket, "Key": key}
    with open_s3_filesystem(url, "write") as filesystem:
        for _ in range(_MAX_ATTEMPTS):
            condition = {"IfNoneMatch": "*"}
            with suppress(FileNotFoundError):
                condition = {"IfMatch": filesystem.call_s3("head_object", **request)["ETag"]}
            content = create_content()
            try:
                filesystem.call_s3("put_object", Body=content, **request, **condition)
                return
            except OSError as error:
                if get_error_code(error) == "NotImplemented":  # the server supports only If-None-Match
                    filesystem.call_s3("put_object", Body=content, **request)
                    return
                if get_error_code(error) not in _CONFLICT_CODES:
                    raise
    raise StoreError(f"Cannot write {url}: other writers replaced it during {_MAX_ATTEMPTS} attempts.")
