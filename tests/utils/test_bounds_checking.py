import os

import numpy as np
import pytest

from lsa_pipeline.pipeline import string_hashing
from lsa_pipeline.utils.jit import as_read_only

pytestmark = pytest.mark.kernels


def test_kernels_check_bounds_exactly_when_numba_boundscheck_is_set():
    """Fails in the bounds-checked run if it loads unchecked kernels from a cache, and vice versa."""
    allocation = np.zeros(16, np.uint8)  # the index is beyond the view but within the allocation
    arguments = as_read_only(allocation[:4]), as_read_only(np.array([0, 8])), np.zeros(1, np.uint64)
    if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
        with pytest.raises(IndexError):
            string_hashing.update_hashes(*arguments)
    else:
        string_hashing.update_hashes(*arguments)
