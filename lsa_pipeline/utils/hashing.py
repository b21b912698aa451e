"""The checksum of stored files and cache keys, and JSON objects that contain their own checksum."""

from collections.abc import Buffer

import msgspec
from xxhash import xxh3_128_hexdigest

_CHECKSUM_KEY = b',"checksum":"'


def compute_checksum(data: Buffer) -> str:
    """Return the XXH3-128 hash of `data` as 32 hexadecimal digits."""
    return xxh3_128_hexdigest(data)


def encode_with_checksum(value: msgspec.Struct) -> bytes:
    """Encode `value` as a JSON object whose last field, `checksum`, covers the preceding bytes."""
    return _append_checksum(msgspec.json.encode(value)[:-1])


def has_valid_checksum(data: bytes) -> bool:
    """Return whether `data` is an unmodified result of `encode_with_checksum`."""
    return data == _append_checksum(data.rpartition(_CHECKSUM_KEY)[0])


def _append_checksum(body: bytes) -> bytes:
    return body + _CHECKSUM_KEY + compute_checksum(body).encode() + b'"}\n'
