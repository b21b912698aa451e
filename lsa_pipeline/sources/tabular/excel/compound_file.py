"""Locating a stream in a compound file ([MS-CFB]), the container of an XLS workbook."""

import struct

import numpy as np

_BLOCK_BYTES = 64  # the size of a mini sector, which divides that of a sector
_MINI_STREAM_CUTOFF = 4096
_MAX_SECTOR = 0xFFFFFFFA


def _follow_chain(table: list[int], sector: int) -> list[int]:
    chain = []
    while sector <= _MAX_SECTOR:
        chain.append(sector)
        if len(chain) > len(table):
            raise ValueError("a sector chain has a cycle")
        sector = table[sector]
    return chain


def split_blocks(data: bytes) -> np.ndarray:
    """Return a writable copy of `data`, padded to whole sectors, with one block in each row."""
    return np.frombuffer(bytearray(data + bytes(-len(data) % 4096)), np.uint8).reshape(-1, _BLOCK_BYTES)


def locate_stream(blocks: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """Return the row indices in `blocks` of the first stream among `names` that exists."""
    header = blocks[:8].tobytes()
    sector_shift, directory_start, mini_table_start, next_sector = struct.unpack_from(
        "<30xH16xI8xI4xI", header
    )
    if sector_shift not in (9, 12):
        raise ValueError(f"the sector shift is {sector_shift}")
    blocks_per_sector = (1 << sector_shift) // _BLOCK_BYTES
    sector_count = len(blocks) // blocks_per_sector

    def list_blocks(sectors: list[int]) -> np.ndarray:
        return (
            (np.array(sectors, np.int64)[:, None] + 1) * blocks_per_sector + np.arange(blocks_per_sector)
        ).ravel()

    def read_integers(sectors: list[int]) -> list[int]:
        return blocks[list_blocks(sectors)].view("<u4").ravel().tolist()

    table_sectors = list(struct.unpack_from("<109I", header, 76))
    while next_sector < sector_count and len(table_sectors) < sector_count:
        *more_sectors, next_sector = read_integers([next_sector])
        table_sectors += more_sectors
    table = read_integers(
        [sector for sector in table_sectors if sector <= _MAX_SECTOR][: sector_count // 128 + 1]
    )
    directory = blocks[list_blocks(_follow_chain(table, directory_start))].tobytes()
    entries = list(struct.iter_unpack("<64s52xII4x", directory))
    for name in names:
        for entry_name, start, size in entries:
            if entry_name.decode("utf-16-le", "replace").partition("\0")[0].lower() != name:
                continue
            if size >= _MINI_STREAM_CUTOFF:
                return list_blocks(_follow_chain(table, start))
            mini_table = read_integers(_follow_chain(table, mini_table_start))
            return list_blocks(_follow_chain(table, entries[0][1]))[_follow_chain(mini_table, start)]
    raise ValueError(f"no stream is named {names[0]!r}")
