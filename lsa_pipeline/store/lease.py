"""Sequence numbers, which order builds by their start, and leases, which identify running builds."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory, FileInfo
from lsa_pipeline.store.checkpoints import CHECKPOINT_INTERVAL, Checkpoint, read_checkpoint, write_checkpoint
from lsa_pipeline.store.commit_log import (
    find_last_entry_number,
    format_entry_name,
    require_put_if_absent,
    try_put_if_absent,
)
from lsa_pipeline.store.events import generate_token

LEASE_DIRECTORY = "leases"
SEQUENCE_DIRECTORY = "tickets"
LEASE_SECONDS = 120.0  # a lease expires this long after its last renewal
RENEWAL_INTERVAL_SECONDS = 15.0
MAX_CLOCK_SKEW_SECONDS = 120.0
BUILD_ID_PATTERN = re.compile(r"\d{10}-[0-9a-f]{12}")  # the sequence number and a random token

logger = logging.getLogger(__name__)


class Lease(msgspec.Struct, frozen=True):
    """Protects a running build's files from garbage collection. It is not a lock: builds may overlap."""

    build_id: str = msgspec.field(name="build")
    sequence_number: int = msgspec.field(name="ticket")
    # The version that was current at the start, or 0. The build may read it and any later version.
    base_version: int = msgspec.field(name="base")


def allocate_sequence_number(root: Directory) -> int:
    """Return a number that is greater than every sequence number allocated before in the store at `root`."""
    require_put_if_absent(root)
    directory = root.get_subdirectory(SEQUENCE_DIRECTORY)
    checkpoint = read_checkpoint(root, SEQUENCE_DIRECTORY, Checkpoint)
    hint = checkpoint.entry_number if checkpoint else 0  # determines only where the listing starts
    number, data = (
        find_last_entry_number(directory, hint) + 1,
        msgspec.json.encode({"token": generate_token()}),
    )
    while not try_put_if_absent(directory, format_entry_name(number), data):
        number += 1
    if not hint < number < hint + CHECKPOINT_INTERVAL:
        write_checkpoint(root, SEQUENCE_DIRECTORY, Checkpoint(entry_number=number))
    return number


@contextmanager
def acquire_lease(root: Directory, base_version: int) -> Iterator[Lease]:
    """Yield the lease of a new build. A heartbeat thread renews it until the block exits."""
    sequence_number = allocate_sequence_number(root)
    lease = Lease(f"{sequence_number:010d}-{generate_token()}", sequence_number, base_version)
    name, data = f"{LEASE_DIRECTORY}/{lease.build_id}.json", msgspec.json.encode(lease)
    released = threading.Event()

    def renew_until_released() -> None:
        while not released.wait(RENEWAL_INTERVAL_SECONDS):
            try:
                root.write(name, data)
            except StoreError as error:
                logger.warning("The lease was not renewed. %s", error)

    root.write(name, data)
    heartbeat = threading.Thread(target=renew_until_released, name="lease", daemon=True)
    heartbeat.start()
    try:
        yield lease
    finally:
        released.set()
        heartbeat.join()
        with suppress(StoreError):  # the lease then expires
            root.delete([name])


def has_expired(renewal_time: float) -> bool:
    """Return whether a lease that was last renewed at the POSIX timestamp `renewal_time` has expired."""
    return time.time() - renewal_time > LEASE_SECONDS


def is_in_future(timestamp: float) -> bool:
    """Return whether `timestamp` is ahead of this host's clock by more than the tolerated skew."""
    return timestamp - time.time() > MAX_CLOCK_SKEW_SECONDS


def list_lease_files(root: Directory) -> list[FileInfo]:
    """List the files of active and expired leases. A file's modification time is its last renewal."""
    return [
        file
        for file in root.list_files(LEASE_DIRECTORY)
        if BUILD_ID_PATTERN.fullmatch(file.name.removeprefix(f"{LEASE_DIRECTORY}/").removesuffix(".json"))
    ]


def list_active_leases(root: Directory) -> list[Lease]:
    """Read the leases that have not expired."""
    names = [file.name for file in list_lease_files(root) if not has_expired(file.modified_time)]
    return list(root.iter_json_records(names, Lease))
