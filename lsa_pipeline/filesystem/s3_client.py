"""The process's S3 client and its error mapping. Settings come from the standard AWS variables and files."""

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from aiobotocore.session import AioSession
from aiohttp import ClientError as TransportError
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from fsspec.asyn import get_loop, sync
from s3fs import S3FileSystem

from lsa_pipeline.filesystem.base import translate_errors

_SETTINGS_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}
_S3_ERRORS = (OSError, BotoCoreError, ClientError, TransportError)


@contextmanager
def open_s3_filesystem(url: str, action: str, *passthrough_errors: type[Exception]) -> Iterator[S3FileSystem]:
    """Yield the client. A failure, except `passthrough_errors`, raises StoreError with `action` and `url`."""
    with translate_errors(url, action, *passthrough_errors, backend_errors=_S3_ERRORS):
        yield get_s3_filesystem()


def iter_listing_entries(
    filesystem: S3FileSystem, prefix_url: str, *, recursive: bool = False, start_after: str = ""
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the URL and the ListObjectsV2 entry of each key or common prefix that starts with `prefix_url`.

    `start_after` is relative to `prefix_url`. The listings of s3fs do not support it, and botocore's
    paginator does not retry a page as `call_s3` does.
    """
    bucket, _, prefix = prefix_url.removeprefix("s3://").partition("/")
    request = {"Bucket": bucket, "Prefix": prefix} | ({} if recursive else {"Delimiter": "/"})
    if start_after:
        request["StartAfter"] = prefix + start_after
    while True:
        page = filesystem.call_s3("list_objects_v2", **request)
        for entry in [*page.get("Contents", []), *page.get("CommonPrefixes", [])]:
            yield f"s3://{bucket}/{entry.get('Key') or entry['Prefix']}", entry
        if not page.get("IsTruncated"):
            return
        request["ContinuationToken"] = page["NextContinuationToken"]


def get_s3_filesystem() -> S3FileSystem:
    """Return the cached client. It reads its settings once, so a fork or a change of settings replaces it.

    Raises:
        NoCredentialsError: botocore found no credentials. The next call searches for them again.
    """
    variables = frozenset((name, os.environ.get(name)) for name in os.environ if name.startswith("AWS_"))
    file_versions = tuple(_get_file_version(os.environ.get(*item)) for item in _SETTINGS_FILES.items())
    return _create_filesystem((os.getpid(), variables, file_versions))


def _get_file_version(path: str) -> Hashable:
    try:
        status = os.stat(os.path.expanduser(path))
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


@lru_cache(maxsize=8)
def _create_filesystem(_cache_key: Hashable) -> S3FileSystem:
    session = AioSession()
    # A client created without credentials never searches for them again, so it must not be cached.
    if sync(get_loop(), session.get_credentials) is None:
        raise NoCredentialsError
    return S3FileSystem(session=session, use_listings_cache=False, skip_instance_cache=True)
