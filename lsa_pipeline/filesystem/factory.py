"""Selection of the backend for a URL."""

import os

from lsa_pipeline.errors import ConfigError
from lsa_pipeline.filesystem.base import Directory
from lsa_pipeline.filesystem.local import LocalDirectory


def open_directory(url: str | os.PathLike[str]) -> Directory:
    """Return a handle on a directory, without reading or creating anything.

    Args:
        url: A local path, a file:// URL, or s3://bucket/prefix.

    Returns:
        A handle whose `url` is absolute and has no trailing slash.

    Raises:
        ConfigError: `url` has another scheme, contains credentials, or is malformed.
    """
    url = os.fspath(url)
    scheme, separator, path = url.partition("://")
    if not separator or scheme == "file":
        return LocalDirectory(os.path.abspath(os.path.expanduser(path or url)))
    if scheme != "s3":
        raise ConfigError(f"Expected a local directory or s3://bucket/prefix, found a {scheme}:// URL.")
    bucket = path.partition("/")[0]
    if not bucket or ":" in bucket or "@" in bucket:
        # The message omits the URL, which may contain a secret.
        raise ConfigError(
            "Expected s3://bucket/prefix. Set the credentials and the endpoint in the environment: "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL."
        )
    if path.startswith(f"{bucket}//") and path.rstrip("/") != bucket:
        # s3fs would write such keys with the leading slash, and list them without it.
        raise ConfigError(f"Expected one slash after the bucket's name, found {url}.")
    from lsa_pipeline.filesystem.s3 import S3Directory  # s3fs is slow to import, and optional for readers

    return S3Directory(url.rstrip("/"))
