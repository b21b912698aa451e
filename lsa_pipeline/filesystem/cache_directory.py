"""A build's cache directory (`work` in the configuration)."""

import os
from dataclasses import replace
from pathlib import Path

from lsa_pipeline.errors import ConfigError
from lsa_pipeline.filesystem import Directory, LocalDirectory, open_directory
from lsa_pipeline.filesystem.permissions import CACHE_MODES, CACHE_SUFFIX, restrict_cache_permissions


def get_default_cache_url(store_url: str | os.PathLike[str]) -> str:
    """Return a sibling of the store, so that the store's readers need no access to the cache."""
    url = open_directory(store_url).url
    if "/" not in url.removeprefix("s3://").rstrip("/"):
        raise ConfigError(
            f"The store {url} has no parent directory for the default cache directory. "
            "Set `work:` in the configuration, or put the store under a prefix."
        )
    return url + CACHE_SUFFIX


def open_cache_directory(url: str | os.PathLike[str]) -> Directory:
    """Open a directory with private modes, and restrict the files that earlier releases wrote there."""
    directory = replace(open_directory(url), modes=CACHE_MODES)
    if isinstance(directory, LocalDirectory):
        restrict_cache_permissions(Path(directory.url))
    return directory
