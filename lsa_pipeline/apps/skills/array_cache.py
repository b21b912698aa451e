"""Disk cache of arrays derived from a taxonomy. Nothing derived from users' texts is cached."""

import io
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock

from lsa_pipeline.cache.artifacts import read_file
from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import LocalDirectory, StoredFile
from lsa_pipeline.utils.paths import get_user_cache_directory

type NamedArrays = dict[str, Any]

_CACHE_VERSION = 1  # increment when the names or contents of cached arrays change for the same inputs

logger = logging.getLogger("lsa_pipeline")


def load_or_compute_arrays(name: str, inputs: list[Any], compute: Callable[[], NamedArrays]) -> NamedArrays:
    """Return the cached result of `compute` for `inputs`. On a miss, one process computes and others wait."""
    directory = get_user_cache_directory() / "skills"
    entry, arrays = (
        CacheEntry.from_inputs(LocalDirectory(str(directory)), name, _CACHE_VERSION, *inputs),
        None,
    )
    try:
        if (file := entry.load_result(StoredFile)) is None:
            directory.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(directory / f"{entry.key}.lock"):
                if (file := entry.load_result(StoredFile)) is None:
                    arrays = compute()
                    np.savez(buffer := io.BytesIO(), **arrays)
                    entry.save_result(entry.write_bytes(pa.py_buffer(buffer.getbuffer())))
                    return arrays
        return dict(np.load(io.BytesIO(read_file(entry.directory, file))))
    except (OSError, StoreError) as error:
        logger.warning(
            "Cannot use the cache, so the next run will recompute it: %s. Set LSA_CACHE_DIR.", error
        )
        return arrays or compute()
