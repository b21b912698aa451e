"""The events in the commit log, and the snapshot that results from replaying them.

Each `tag` and each `field(name=...)` is part of the store format. Other fields are stored under their own
names, so pin the stored name before renaming one.
"""

import os
from collections.abc import Iterable
from copy import copy
from datetime import UTC, datetime

from msgspec import Struct, field, structs

from lsa_pipeline.store.manifest import BASE_FORMAT


def generate_token() -> str:
    """Return 12 random hexadecimal digits."""
    return os.urandom(6).hex()


def get_utc_now() -> datetime:
    return datetime.now(UTC)


class Event(Struct, frozen=True, kw_only=True, tag_field="action"):
    format: int = BASE_FORMAT
    time: datetime = field(default_factory=get_utc_now)
    token: str = field(default_factory=generate_token)  # lets a writer recognize its own entry


class PublishEvent(Event, frozen=True, kw_only=True, tag="publish"):
    """A build becomes the current version."""

    version: int
    build_id: str = field(name="build")
    manifest_checksum: str
    fingerprint: str  # of the input and the settings
    sequence_number: int = field(name="ticket")
    # Input that is not published again while this version is current. An erasure inherits a rollback's list.
    rolled_back_fingerprints: list[str] = field(default=[], name="holds")


class RollbackEvent(PublishEvent, frozen=True, kw_only=True, tag="rollback"):
    """A new version points to the build of an earlier version."""

    restored_version: int = field(name="restores")


class ConfirmEvent(Event, frozen=True, kw_only=True, tag="confirm"):
    """A build found its input unchanged, so builds with lower sequence numbers have stale input."""

    sequence_number: int = field(name="ticket")


class EraseEvent(Event, frozen=True, kw_only=True, tag="erase"):
    """An object was erased. Builds with lower sequence numbers may contain it."""

    sequence_number: int = field(name="ticket")


class TagEvent(Event, frozen=True, kw_only=True, tag="tag"):
    """A tag is created, moved or deleted."""

    name: str
    version: int | None  # None deletes the tag


class RetireEvent(Event, frozen=True, kw_only=True, tag="retire"):
    """The mark phase of garbage collection: no later event may refer to these versions or builds."""

    versions: list[int]
    build_ids: list[str] = field(name="builds")


AnyEvent = PublishEvent | RollbackEvent | ConfirmEvent | EraseEvent | TagEvent | RetireEvent


class Snapshot(Struct):
    """The state of a store after a prefix of its commit log. Checkpoints store it."""

    # The versions that have not been retired, by number.
    live_versions: dict[int, PublishEvent | RollbackEvent] = field(default={}, name="live")
    # When each live version stopped being the current one.
    superseded_times: dict[int, datetime] = field(default={}, name="superseded")
    tags: dict[str, int] = {}
    published_build_ids: set[str] = field(default=set(), name="published_builds")
    retired_build_ids: set[str] = field(default=set(), name="retired_builds")
    current_version: int = field(default=0, name="latest")
    # The highest sequence numbers of a build that published or confirmed, and of an erasure.
    last_build_sequence_number: int = field(default=0, name="newest_input")
    last_erasure_sequence_number: int = field(default=0, name="last_erasure")

    def copy(self) -> Snapshot:
        """Return a copy that shares no mutable field with this snapshot."""
        return Snapshot(*map(copy, structs.astuple(self)))

    def replay_events(self, events: Iterable[Event]) -> Snapshot:
        """Return a copy of this snapshot with `events` applied."""
        snapshot = self.copy()
        for event in events:
            snapshot._apply_event(event)
        return snapshot

    def _apply_event(self, event: Event) -> None:
        match event:
            case PublishEvent():
                self.superseded_times[self.current_version] = event.time
                self.current_version = event.version
                self.live_versions[event.version] = event
                self.published_build_ids.add(event.build_id)
                if not isinstance(event, RollbackEvent):
                    self.last_build_sequence_number = event.sequence_number
            case ConfirmEvent():
                self.last_build_sequence_number = max(self.last_build_sequence_number, event.sequence_number)
            case EraseEvent():
                self.last_erasure_sequence_number = max(
                    self.last_erasure_sequence_number, event.sequence_number
                )
            case TagEvent(version=int(version)):
                self.tags[event.name] = version
            case TagEvent():
                del self.tags[event.name]
            case RetireEvent():
                self.retired_build_ids.update(event.build_ids)
                for version in event.versions:
                    del self.live_versions[version]
                    self.superseded_times.pop(version, None)
