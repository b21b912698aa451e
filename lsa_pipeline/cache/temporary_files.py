"""Files in the cache directory that exist only while one stage runs."""

import os
from contextlib import suppress
from typing import Self

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory


class TemporaryFiles:
    """A context manager that allocates file names in the cache `directory`, and deletes the files on exit.

    They are named like a cache entry that no stage uses, so the next build prunes those of a killed one.
    """

    def __init__(self, directory: Directory) -> None:
        self.directory, self._key = directory, f"temporary-{os.urandom(16).hex()}"
        self._names: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._names:
            with suppress(StoreError):  # pruning deletes them later
                self.directory.delete(self._names)
                self.directory.get_subdirectory(self._key).remove_empty_directories()

    def allocate_names(self, count: int) -> list[str]:
        """Return `count` unused names, relative to `directory`."""
        names = [f"{self._key}/{len(self._names) + index}" for index in range(count)]
        self._names += names
        return names
