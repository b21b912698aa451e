"""Checkpoints let a reader skip a prefix of the commit log or of the sequence numbers.

They are caches, and safe to delete.
"""

import logging
from contextlib import suppress

import msgspec

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.utils.hashing import encode_with_checksum, has_valid_checksum

CHECKPOINT_DIRECTORY = "checkpoints"
CHECKPOINT_INTERVAL = 10  # entries
CHECKPOINT_FORMAT = 1  # increment when an event type, or a field of an event or of `Snapshot`, is added

logger = logging.getLogger(__name__)


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True):
    format: int = CHECKPOINT_FORMAT
    entry_number: int = msgspec.field(name="number")  # of the last entry that the checkpoint covers


def read_checkpoint[C: Checkpoint](root: Directory, name: str, checkpoint_type: type[C]) -> C | None:
    """Return the checkpoint `name`, or None if it is missing, unreadable, corrupt or of another format."""
    with suppress(FileNotFoundError, StoreError, msgspec.DecodeError):
        (data,) = root.read_small_files([f"{CHECKPOINT_DIRECTORY}/{name}.json"])
        checkpoint = msgspec.json.decode(data, type=checkpoint_type) if has_valid_checksum(data) else None
        if checkpoint and checkpoint.format == CHECKPOINT_FORMAT:
            return checkpoint
    return None


def write_checkpoint(root: Directory, name: str, checkpoint: Checkpoint) -> None:
    """Replace the checkpoint `name`. Writers may race: an older checkpoint is correct, only slower."""
    try:
        root.write(f"{CHECKPOINT_DIRECTORY}/{name}.json", encode_with_checksum(checkpoint))
    except StoreError as error:
        logger.warning("The %s checkpoint was not written. %s", name, error)
