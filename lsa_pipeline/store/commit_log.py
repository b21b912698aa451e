"""The append-only commit log, the single source of truth about a store's versions.

Entry N is the file `log/N.json`. A writer commits with optimistic concurrency control: it reads a snapshot,
derives an event from it, and creates entry N + 1 with put-if-absent. If another writer created that entry
first, it reads the new entries and tries again.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.store.checkpoints import CHECKPOINT_INTERVAL, Checkpoint, read_checkpoint, write_checkpoint
from lsa_pipeline.store.events import AnyEvent, Event, PublishEvent, Snapshot
from lsa_pipeline.store.manifest import require_supported_format
from lsa_pipeline.utils.hashing import compute_checksum, encode_with_checksum, has_valid_checksum

LOG_DIRECTORY = "log"
PROBE_FILE = "probe"
_ENTRY_NAME_PATTERN = re.compile(r"\d{10}\.json")


class OutcomeUnknownError(StoreError):
    """Storage failed during a commit, which may or may not have taken effect."""


class LogCheckpoint(Checkpoint, frozen=True, kw_only=True):
    """The snapshot after entry `entry_number`."""

    entry_checksum: str  # of that entry's file, whose random token ties the checkpoint to one log
    snapshot: Snapshot = msgspec.field(name="history")


_INITIAL_STATE = LogCheckpoint(entry_number=0, entry_checksum="", snapshot=Snapshot())


def format_entry_name(entry_number: int) -> str:
    """Return a file name whose lexicographic order is the order of `entry_number`."""
    return f"{entry_number:010d}.json"


def find_last_entry_number(directory: Directory, hint: int = 0) -> int:
    """Return the highest entry number in `directory`, or 0. List from `hint`, unless that finds none."""
    names = directory.list_names(start_after=format_entry_name(hint - 1) if hint else "")
    if last_name := max(filter(_ENTRY_NAME_PATTERN.fullmatch, names), default=None):
        return int(last_name.removesuffix(".json"))
    return find_last_entry_number(directory) if hint else 0


def try_put_if_absent(directory: Directory, name: str, unique_data: bytes) -> bool:
    """Put `unique_data`, which no other writer would write, if `name` is absent. Return False on conflict.

    Raises:
        OutcomeUnknownError: The write failed and the file cannot be read back.
    """
    try:
        directory.put_if_absent(name, unique_data)
        return True
    except (FileExistsError, StoreError) as error:
        # Even FileExistsError is inconclusive: it may come from a retry after a lost response.
        with suppress(FileNotFoundError, StoreError):
            return directory.read_small_files([name])[0] == unique_data
        raise OutcomeUnknownError(str(error)) from error


def require_put_if_absent(directory: Directory) -> None:
    """Raise StoreError if the storage lets two writers create the same file."""
    with suppress(FileExistsError):
        directory.put_if_absent(PROBE_FILE, b"Shows that this storage refuses to create a file twice.\n")
        directory.put_if_absent(PROBE_FILE, b"")
        raise StoreError(
            f"The server of {directory.url} ignores If-None-Match, so two builds could overwrite each "
            "other's versions. Use a server with conditional writes, or a local directory."
        )


class CommitLog:
    """A thread-safe handle on the commit log of the store at `root`."""

    def __init__(self, root: Directory) -> None:
        self._root, self._directory = root, root.get_subdirectory(LOG_DIRECTORY)
        self._cached_state: LogCheckpoint | None = None  # entries are immutable, so each is replayed once
        self._checkpoint_entry_number = 0  # of the stored checkpoint, as last read or written
        self._lock = threading.Lock()

    def iter_events_reversed(self) -> Iterator[AnyEvent]:
        """Yield the events from the newest to the oldest, reading each entry on demand."""
        with self._lock:
            self._cached_state = state = self._cached_state or self._load_checkpoint()
        for entry_number in range(find_last_entry_number(self._directory, state.entry_number), 0, -1):
            yield from self._read_event_range(range(entry_number, entry_number + 1))

    def read_head(self) -> PublishEvent | None:
        """Return the event that published the current version, or None if there is no version."""
        return next((event for event in self.iter_events_reversed() if isinstance(event, PublishEvent)), None)

    def read_log_id(self) -> str:
        """Return the first entry's random token, which identifies a store and its copies."""
        return self._read_event_range(range(1, 2))[0].token

    def read_events(self) -> list[AnyEvent]:
        """Read and verify every entry, including those that the checkpoint covers."""
        return self._read_event_range(range(1, find_last_entry_number(self._directory) + 1))

    def read_snapshot(self) -> Snapshot:
        """Return a private copy of the state after the last entry."""
        return self._replay_new_entries().snapshot.copy()

    def commit[E: Event](self, create_event: Callable[[Snapshot], E]) -> E:
        """Append `create_event(snapshot)`, calling it again with a newer snapshot after each conflict.

        `create_event` checks the commit's preconditions, and aborts the commit by raising.

        Raises:
            OutcomeUnknownError: The event may have been committed. After any other error it was not.
        """
        require_put_if_absent(self._root)
        is_committed = False
        while not is_committed:
            state = self._replay_new_entries()
            event = create_event(state.snapshot.copy())
            entry_number, data = state.entry_number + 1, encode_with_checksum(event)
            try:
                is_committed = try_put_if_absent(self._directory, format_entry_name(entry_number), data)
            except OutcomeUnknownError as error:
                raise OutcomeUnknownError(
                    f"{error}. The change may or may not have been committed; the store is consistent in "
                    "either case. `lsa versions` shows which, and it is safe to retry."
                ) from error
        if entry_number >= self._checkpoint_entry_number + CHECKPOINT_INTERVAL:
            write_checkpoint(self._root, LOG_DIRECTORY, _apply_events(state, [event], data))
            self._checkpoint_entry_number = entry_number
        return event

    def _replay_new_entries(self) -> LogCheckpoint:
        """Apply the entries that follow the cached state, and return the new state."""
        with self._lock:
            state = self._cached_state or self._load_checkpoint()
            last_number = find_last_entry_number(self._directory, state.entry_number)
            if last_number < state.entry_number:  # the store was restored from a backup
                state, self._checkpoint_entry_number = _INITIAL_STATE, 0
            if entry_numbers := range(state.entry_number + 1, last_number + 1):
                entries = self._read_entries(entry_numbers)
                events = list(map(self._decode_entry, entry_numbers, entries, strict=True))
                state = _apply_events(state, events, entries[-1])
            self._cached_state = state
            return state

    def _load_checkpoint(self) -> LogCheckpoint:
        """Return the stored checkpoint if it belongs to this log, and otherwise the initial state."""
        if checkpoint := read_checkpoint(self._root, LOG_DIRECTORY, LogCheckpoint):
            with suppress(FileNotFoundError):
                (entry,) = self._directory.read_small_files([format_entry_name(checkpoint.entry_number)])
                if compute_checksum(entry) == checkpoint.entry_checksum:
                    self._checkpoint_entry_number = checkpoint.entry_number
                    return checkpoint
        return _INITIAL_STATE

    def _read_event_range(self, entry_numbers: range) -> list[AnyEvent]:
        return list(map(self._decode_entry, entry_numbers, self._read_entries(entry_numbers), strict=True))

    def _read_entries(self, entry_numbers: range) -> Sequence[bytes]:
        names = list(map(format_entry_name, entry_numbers))
        try:
            return self._directory.read_small_files(names)
        except FileNotFoundError as error:
            name = next((name for name in names if not self._directory.exists(name)), "")
            raise StoreError(f"{self._directory.url}/{name} is missing. Restore it from a backup.") from error

    def _decode_entry(self, entry_number: int, data: bytes) -> AnyEvent:
        url = f"{self._directory.url}/{format_entry_name(entry_number)}"
        if not has_valid_checksum(data):
            raise StoreError(f"{url} does not match its checksum. Restore it from a backup.")
        require_supported_format(data, url)
        return msgspec.json.decode(data, type=AnyEvent)


def _apply_events(state: LogCheckpoint, events: Sequence[Event], last_entry: bytes) -> LogCheckpoint:
    """Return the state after `events`, which directly follow `state`. `last_entry` encodes the last one."""
    return LogCheckpoint(
        entry_number=state.entry_number + len(events),
        entry_checksum=compute_checksum(last_entry),
        snapshot=state.snapshot.replay_events(events),
    )
