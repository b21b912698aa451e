"""The part of the cache directory that holds the rows of queries and in-memory tables during one build.

These rows still include those of erased objects, so they must not outlast the build.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.filesystem.cache_directory import open_cache_directory

# It has the form of an entry's key, so `prune_entries`, which an erasure calls, also deletes what is in it.
_SPOOL_KEY = "spool-" + "0" * 32


@dataclass
class Spool:
    """One build's private subdirectory, which is opened on first use."""

    cache_url: str

    @cached_property
    def directory(self) -> Directory:
        return open_cache_directory(self.cache_url).get_subdirectory(f"{_SPOOL_KEY}/{os.urandom(16).hex()}")

    @property
    def is_used(self) -> bool:
        return "directory" in vars(self)

    def close(self) -> None:
        """Delete this build's files. If that fails, a later build or an erasure deletes them."""
        if self.is_used:
            with suppress(StoreError):
                _delete_files(self.directory)

    def delete_all(self) -> None:
        """Also delete the files that killed builds left. No other build may be running."""
        _delete_files(open_cache_directory(self.cache_url).get_subdirectory(_SPOOL_KEY))


def _delete_files(directory: Directory) -> None:
    directory.delete([file.name for file in directory.list_files()])
    directory.remove_empty_directories()
