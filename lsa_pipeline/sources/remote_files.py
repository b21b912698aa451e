"""Access to the URLs of sources through fsspec, and the translation of each backend's errors."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from lsa_pipeline.errors import ConfigError, InputError, LsaError, StoreError
from lsa_pipeline.utils.extras import require_extra

_EXTRA_BY_SCHEME = dict.fromkeys(["gs", "gcs"], ("gcs", "gcsfs")) | dict.fromkeys(
    ["abfs", "abfss", "az"], ("azure", "adlfs")
)
_ZIP_URL = re.compile(r"zip://(?P<member>.*?)::(?P<archive>.*\.zip)", re.IGNORECASE)
_CREDENTIALS = re.compile(
    r"^\w+://[^/@]*:[^/]*@|[?&][\w-]*(?:sig|token|key|secret|password|credential)[\w-]*=", re.IGNORECASE
)
_ETAG_KEYS = "generation", "etag", "ETag"


def is_remote(path: str) -> bool:
    return "://" in path


def is_http(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def unchain_url(url: str) -> str:
    """Convert fsspec's `zip://MEMBER::ARCHIVE` to `ARCHIVE/MEMBER`, to which the limits on archives apply."""
    match = _ZIP_URL.fullmatch(url)
    return f"{match['archive']}/{match['member']}".rstrip("/") if match else url


def validate_url(url: str) -> str:
    """Return `url` without a trailing slash. Raises ConfigError if it is not a plain fsspec URL."""
    from fsspec import available_protocols

    scheme = url.partition("://")[0]
    # These messages omit the URL, since a manifest or a log must not contain a secret.
    if scheme.startswith(("postgres", "sqlite")):
        raise ConfigError(f"A {scheme}:// URL belongs in `database`, with a `query`, and not in `path`.")
    if _CREDENTIALS.search(url):
        raise ConfigError(f"A {scheme}:// path contains credentials. Set them in the environment instead.")
    if re.search(r"::\w+://|^\w+::", url):
        raise ConfigError("Expected a plain URL or zip://MEMBER::ARCHIVE.zip in `path`, found another chain.")
    if scheme not in {*available_protocols(), *_EXTRA_BY_SCHEME}:
        raise ConfigError(
            f"Expected a protocol that fsspec knows, such as s3, gs or abfs, found {scheme}://."
        )
    return url.rstrip("/")


def create_changed_error(path: str) -> InputError:
    return InputError(f"{path} changed while it was being read. Build again once it is complete.")


def get_etag(info: Mapping[str, Any]) -> str:
    """Return the value in fsspec's `info` that changes with the content, or "" if the backend has none."""
    etag = str(next(filter(None, map(info.get, _ETAG_KEYS)), ""))
    return "" if etag.startswith("W/") else etag.strip('"')


def open_filesystem(path: str, access_error: type[InputError] = InputError) -> AbstractContextManager[Any]:
    """Yield the file system of the URL `path`, and translate its failures into errors that name `path`.

    A denied request becomes `access_error`, a missing file or credential InputError, any other StoreError.
    """
    return (_open_s3 if path.startswith("s3://") else _open_other)(path, access_error)


@contextmanager
def _open_s3(path: str, access_error: type[InputError]) -> Iterator[Any]:
    # These imports are slow, and most builds have no S3 input.
    from botocore.exceptions import NoCredentialsError
    from s3fs.utils import FileExpired

    from lsa_pipeline.filesystem.s3_client import open_s3_filesystem

    input_errors = (FileNotFoundError, PermissionError, NoCredentialsError)
    try:
        with open_s3_filesystem(path, "download", FileExpired, *input_errors) as filesystem:
            yield filesystem
    except FileExpired as error:
        raise create_changed_error(path) from error
    except input_errors as error:
        error_type = access_error if isinstance(error, PermissionError) else InputError
        raise error_type(f"{path} cannot be read: {error}. Check the name and the AWS settings.") from error


@contextmanager
def _open_other(path: str, access_error: type[InputError]) -> Iterator[Any]:
    import fsspec

    if extra := _EXTRA_BY_SCHEME.get(path.partition("://")[0]):
        require_extra(*extra, f"Reading {path}")
    try:
        yield fsspec.url_to_fs(path)[0]
    except LsaError:
        raise
    except ImportError as error:
        raise ConfigError(f"Reading {path} needs another package: {error}") from error
    except Exception as error:  # each backend has its own exception types
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if isinstance(error, PermissionError) or status in (401, 403) or str(error).startswith("Forbidden"):
            raise access_error(f"{path} cannot be read: {error}. Check the credentials.") from error
        if isinstance(error, FileNotFoundError):
            raise InputError(f"{path} does not exist, or its server cannot be reached.") from error
        raise StoreError(f"Cannot download {path}: {error}") from error
