"""The versions that the service has open, and the polling of the store for newer ones."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from cachetools import LRUCache

from lsa_pipeline.errors import LsaError, StoreError
from lsa_pipeline.space import Space
from lsa_pipeline.store import Store, Version

logger = logging.getLogger(__name__)

_MAX_CACHED_VERSIONS = 3  # in addition to the current version
_RETRY_SECONDS = 30  # a version that failed to load may have been restored, or the failure may be transient


@dataclass
class VersionEntry:
    """A version that can be pinned. `refused` is the error message, if the version failed to load."""

    version: int
    published: datetime
    tags: list[str]
    refused: str | None


class SpaceRegistry:
    """The current space of a store, and an LRU cache of the spaces that requests have pinned.

    Attributes:
        current: The newest version that loaded. If none does, the constructor raises the newest one's error.
        load_errors: The error message of each newer version that failed to load, by version number.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.load_errors: dict[int, str] = {}
        self._next_retry_time = 0.0
        self._revoked_space: Space | None = None
        self._cache: LRUCache[int, Space] = LRUCache(_MAX_CACHED_VERSIONS)
        self._cache_lock = threading.Lock()
        newest = store.get_version()
        self.current: Space = self._load_first_valid(reversed(store.list_versions())) or Space(newest).load()

    def require_servable(self, space: Space) -> Space:
        """Return `space`, or raise StoreError if it may contain an erased object and is not yet replaced."""
        if space is self._revoked_space:
            raise StoreError(
                f"Version {space.version} was deleted, possibly to erase an object. "
                "A later version is still loading, or no later version is valid."
            )
        return space

    def open_version(self, number_or_tag: str) -> Space:
        """Return the space of a pinned version.

        Every call reads the commit log, so that an erased version is never served from the cache.
        """
        version = self.store.get_version(number_or_tag)
        if (current := self.current).version == version.number:
            return current
        with self._cache_lock:
            space = self._cache[version.number] = self._cache.get(version.number) or Space(version)
        return space

    def list_versions(self) -> list[VersionEntry]:
        """Return the versions that can be pinned, oldest first."""
        snapshot = self.store.commit_log.read_snapshot()
        return [
            VersionEntry(
                number,
                event.time,
                [tag for tag, tagged_number in snapshot.tags.items() if tagged_number == number],
                self.load_errors.get(number),
            )
            for number, event in snapshot.live_versions.items()
        ]

    def refresh(self) -> None:
        """Switch to the newest valid version once it is fully loaded. Requests in flight keep their space."""
        snapshot, should_retry = (
            self.store.commit_log.read_snapshot(),
            time.monotonic() >= self._next_retry_time,
        )
        # Revoke before loading, which may be slow or fail: an erased object must not be served meanwhile.
        is_erased = (
            snapshot.last_erasure_sequence_number and self.current.version not in snapshot.live_versions
        )
        self._revoked_space = self.current if is_erased else None
        newer_numbers = [
            number
            for number in snapshot.live_versions
            if number > self.current.version and (should_retry or number not in self.load_errors)
        ]
        if space := self._load_first_valid(map(self.store.get_version, reversed(newer_numbers))):
            with self._cache_lock:
                self._cache[self.current.version] = self.current
            self.current = space
            self.load_errors = {
                number: message for number, message in self.load_errors.items() if number > space.version
            }
            logger.info("Serving version %d.", space.version)
        with self._cache_lock:
            for number in self._cache.keys() - snapshot.live_versions.keys():
                del self._cache[number]

    @contextmanager
    def poll_in_background(self, interval_seconds: float) -> Iterator[None]:
        """Call `refresh` periodically on a daemon thread until the context exits."""
        stop_event = threading.Event()

        def poll_store() -> None:
            while not stop_event.wait(interval_seconds):
                try:
                    self.refresh()
                except Exception as error:  # the next poll may succeed, whatever the cause
                    logger.warning("Cannot poll for a new version: %s", error)

        threading.Thread(target=poll_store, name="lsa-poll", daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()

    def _load_first_valid(self, versions: Iterable[Version]) -> Space | None:
        """Return the first of `versions` that loads, and record the errors of those before it."""
        for version in versions:
            try:
                return Space(version).load()
            except LsaError as error:
                # Other threads read this dict, so it is replaced instead of mutated.
                self.load_errors = self.load_errors | {version.number: str(error)}
                self._next_retry_time = time.monotonic() + _RETRY_SECONDS
                logger.error("Version %d will not be served. %s", version.number, error)
        return None
