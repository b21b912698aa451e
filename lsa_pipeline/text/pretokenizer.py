"""A compiled pass that splits texts into segments and interns them, so that each is analyzed only once.

It splits only at bytes that no word can contain, and so has no effect on the resulting terms.
"""

import string

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.text.analyzer import PUNCTUATION, SEPARATOR
from lsa_pipeline.text.spelling import lower_uppercase_prose
from lsa_pipeline.utils.arrow import get_string_buffers
from lsa_pipeline.utils.jit import compile_kernel

# Numba promotes a mix of uint64 and int64 to float64, so the kernel's constants are uint64.
_ONE, _BITS_PER_BYTE, _MAX_INLINE_LENGTH = np.uint64(1), np.uint64(8), np.uint64(8)
_HASH_MULTIPLIER, _HASHED_KEY_TAG = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xFF << 56)

# The flags of a byte's class. A joiner is part of a segment only before a word byte, as in "2.5" and ".NET".
# `_UPPERCASE` is the bit that lowercases an ASCII letter, and `_LOWERCASE` is the next one.
_WORD, _JOINER, _UPPERCASE, _LOWERCASE = 1, 2, 0x20, 0x40


def pretokenize(texts: pa.Array, *, punctuation: bool) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Split `texts` at ASCII delimiters, and lowercase the initial of each capitalized segment.

    Args:
        texts: An Arrow array of strings.
        punctuation: Keep the characters of `PUNCTUATION` in the segments.

    Returns:
        The distinct segments; the concatenated texts as indices of segments; and the len(texts) + 1 offsets
        of the texts in that stream.
    """
    byte_classes = np.zeros(256, np.uint8)  # 0 marks a delimiter
    byte_classes[list(b".,")] = _JOINER
    word_characters = string.ascii_letters + string.digits + "-+#" + (PUNCTUATION if punctuation else "")
    byte_classes[[*word_characters.encode(), *range(128, 256)]] = _WORD
    byte_classes[list(string.ascii_lowercase.encode())] |= _LOWERCASE
    # The lowercase of "I" depends on the language: in Turkish it is dotless.
    byte_classes[list(string.ascii_uppercase.replace("I", "").encode())] |= _UPPERCASE
    if (is_uppercase := pc.utf8_is_upper(texts).fill_null(False)).true_count:
        lowered = map(lower_uppercase_prose, texts.filter(is_uppercase).to_pylist())
        texts = pc.replace_with_mask(texts, is_uppercase, pa.array(lowered, texts.type))
    data, offsets = get_string_buffers(texts)
    byte_count = int(offsets[-1] - offsets[0]) + len(texts)
    # Sized for the worst case; pages that are never written take no memory.
    arena, stream = np.empty(byte_count + 1, np.uint8), np.empty(byte_count // 2 + 1, np.int32)
    stream_offsets = np.zeros(len(texts) + 1, np.int64)
    table_bits, arena_size = max(10, (byte_count // 48).bit_length()), -1
    while arena_size < 0:
        table = np.zeros((1 << table_bits, 2), np.uint64)
        arena_size = _intern_segments(
            data, offsets, byte_classes, table, table_bits, arena, stream, stream_offsets
        )
        table_bits += 2
    segments = arena[:arena_size].tobytes().decode().split(SEPARATOR)[:-1]
    return segments, stream[: stream_offsets[-1]], stream_offsets


@compile_kernel()
def _intern_segments(
    data: np.ndarray,
    offsets: np.ndarray,
    byte_classes: np.ndarray,
    table: np.ndarray,
    table_bits: int,
    arena: np.ndarray,
    stream: np.ndarray,
    stream_offsets: np.ndarray,
) -> int:
    """Append each new segment to `arena`, NUL-terminated, and each segment's index to `stream`.

    `table` is a hash table with linear probing, whose slots are (key, arena offset << 32 | segment index).
    Returns the number of bytes used in `arena`, or -1 if the table's load factor would exceed one half.
    """
    slot_mask, hash_shift = np.uint64(len(table) - 1), np.uint64(64 - table_bits)
    arena_size, segment_count, stream_size = np.uint64(0), np.uint64(0), np.uint64(0)
    for text_index in range(len(offsets) - 1):
        position, text_end = np.uint64(offsets[text_index]), np.uint64(offsets[text_index + 1])
        last_position = text_end - _ONE
        while position < text_end:
            segment_end, key, hash_value = arena_size, np.uint64(0), np.uint64(0)
            byte = data[position]
            byte_class = byte_classes[byte]
            if not byte_class:
                position += _ONE
                continue
            next_class = byte_classes[data[min(position + _ONE, last_position)]]
            byte = np.uint8(byte | byte_class & next_class >> 1 & _UPPERCASE)
            while byte_class & _WORD or (
                byte_class and byte_classes[data[min(position + _ONE, last_position)]] & _WORD
            ):
                arena[segment_end] = byte
                key = key << _BITS_PER_BYTE | byte
                hash_value = (hash_value ^ byte) * _HASH_MULTIPLIER
                position += _ONE
                segment_end += _ONE
                if position == text_end:
                    break
                byte = data[position]
                byte_class = byte_classes[byte]
            position += _ONE
            if segment_end == arena_size:
                continue
            arena[segment_end] = 0
            # A segment of up to eight bytes is its own key. UTF-8 has no byte 0xFF, which tags a hashed key.
            is_inline = segment_end - arena_size <= _MAX_INLINE_LENGTH
            if not is_inline:
                key = hash_value >> _BITS_PER_BYTE | _HASHED_KEY_TAG
            slot = hash_value >> hash_shift
            while table[slot, 0]:
                if table[slot, 0] == key:
                    if is_inline:
                        break
                    stored_offset, new_offset = table[slot, 1] >> np.uint64(32), arena_size
                    while new_offset <= segment_end and arena[stored_offset] == arena[new_offset]:
                        stored_offset += _ONE
                        new_offset += _ONE
                    if new_offset > segment_end:
                        break
                slot = (slot + _ONE) & slot_mask
            if not table[slot, 0]:
                if segment_count > slot_mask >> _ONE:
                    return -1
                table[slot, 0], table[slot, 1] = key, arena_size << np.uint64(32) | segment_count
                segment_count += _ONE
                arena_size = segment_end + _ONE
            stream[stream_size] = np.int32(table[slot, 1] & np.uint64(0xFFFFFFFF))
            stream_size += _ONE
        stream_offsets[text_index + 1] = stream_size
    return np.int64(arena_size)  # type: ignore[return-value]
