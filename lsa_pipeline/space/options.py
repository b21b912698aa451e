"""Performance settings of the reader."""

import sys
from importlib.util import find_spec
from typing import NamedTuple


class ReaderOptions(NamedTuple):
    """Thresholds that trade memory and start-up time for throughput. They change no result.

    Attributes:
        postings_cache_bytes: The size of each kind's LRU cache of postings.
        min_quantized_entries: A kind gets an int8 index from this many objects times dimensions. Smaller
            float32 matrices fit in the CPU cache.
        scans_before_quantizing: The number of single queries that scan float32 vectors before the int8 index
            is used, so that a process with one query does not load Numba.
        min_compiled_batch_characters: The compiled tokenizer is faster for batches of this size or larger.
        batches_before_compiling: The multiple of that size that must have been tokenized, in one call or
            several, before the compiled tokenizer amortizes its load time.
    """

    postings_cache_bytes: int = 128_000_000
    min_quantized_entries: int = 2_000_000
    scans_before_quantizing: int = 3
    min_compiled_batch_characters: int = 500_000
    batches_before_compiling: int = 8


# Numba is optional in the client package. Without it, no input reaches a threshold that needs a kernel.
_OPTIONS_WITHOUT_NUMBA = ReaderOptions(
    min_quantized_entries=sys.maxsize, batches_before_compiling=sys.maxsize
)
DEFAULT_OPTIONS = ReaderOptions() if find_spec("numba") else _OPTIONS_WITHOUT_NUMBA
