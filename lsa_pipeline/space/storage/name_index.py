"""Case-insensitive lookup of objects by id, title or name, and suggestions for near misses."""

import re
from bisect import bisect_left, bisect_right
from difflib import get_close_matches
from functools import lru_cache
from itertools import count

import numpy as np
import pyarrow as pa

from lsa_pipeline.text.normalization import normalize_name
from lsa_pipeline.utils.arrow import (
    arrow_to_numpy,
    get_string_buffers,
    to_large_string_array,
    to_string_scalar,
)
from lsa_pipeline.utils.concurrency import locked_cached_property

_SCANS_BEFORE_SORTING = 8  # a process with a few queries does not amortize the sort
_MAX_DICT_SIZE = 100_000
_MAX_SUGGESTION_CANDIDATES = 300


@lru_cache(maxsize=256)
def is_title_column(column: str) -> bool:
    """Return whether the kept `column` holds a title, such as `Title` or `job_title`."""
    return bool(re.fullmatch(r"(.*[ _])?title|(preferred[ _]?)?label", normalize_name(column)))


def is_name_column(column: str, kind: str) -> bool:
    """Return whether the kept `column` names the objects of `kind` themselves, unlike `supervisor_name`."""
    prefixes = f"full|display|employee|{re.escape(normalize_name(kind))}"
    return bool(re.fullmatch(rf"(({prefixes})[ _]?)?name", normalize_name(column)))


def fold_strings(strings: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return `strings` in lowercase, without surrounding whitespace."""
    import pyarrow.compute as pc

    return pc.utf8_lower(pc.utf8_trim_whitespace(strings))


class NameIndex:
    """The strings of `columns`, each of which has one value for each object. The first holds the ids."""

    def __init__(self, columns: list[pa.ChunkedArray]) -> None:
        self._object_count, self._scan_counter = len(columns[0]), count()
        chunks = [chunk.cast(pa.large_string()) for column in columns for chunk in column.chunks]
        self._names = pa.concat_arrays(chunks)
        # Lowercasing changes the UTF-8 length of a few characters, by less than this factor.
        self._max_length = 2 * int(np.diff(get_string_buffers(self._names)[1]).max(initial=0))

    @locked_cached_property
    def _keys(self) -> pa.Array:
        # Converting a scalar of another type would import pandas.
        return fold_strings(self._names).fill_null(to_large_string_array([""])[0])

    @locked_cached_property
    def _sorted_indices(self) -> np.ndarray:
        import pyarrow.compute as pc

        return arrow_to_numpy(pc.sort_indices(self._keys))

    @locked_cached_property
    def _indices_by_key(self) -> dict[str, list[int]]:
        indices_by_key: dict[str, list[int]] = {}
        for index, key in enumerate(self._keys.to_pylist()):
            indices_by_key.setdefault(key, []).append(index)
        return indices_by_key

    def find_rows(self, name: str) -> list[int]:
        """Return the ascending rows of the objects that have the id, title or name `name`."""
        # Arrow lowercases each character separately, so it has no final sigma or combining dot.
        key = name.strip().replace("Σ", "σ").replace("İ", "i").lower()
        if not 0 < len(key) <= self._max_length or not key.isprintable():
            return []
        return sorted({index % self._object_count for index in self._find_indices(key)})

    def _find_indices(self, key: str) -> list[int]:
        if next(self._scan_counter) < _SCANS_BEFORE_SORTING:
            import pyarrow.compute as pc

            return pc.indices_nonzero(pc.equal(self._keys, to_string_scalar(key))).to_pylist()
        if len(self._names) <= _MAX_DICT_SIZE:
            return self._indices_by_key.get(key, [])
        indices, keys = self._sorted_indices, self._keys
        start, end = (
            bisect(indices, key, key=lambda index: keys[index].as_py())
            for bisect in (bisect_left, bisect_right)
        )
        return indices[start:end].tolist()

    def find_near_miss(self, name: str) -> tuple[str, int] | None:
        """Return the id, title or name that is closest to `name`, and its row; None if none is close."""
        import pyarrow.compute as pc

        # Shared trigrams select the candidates. Comparing all names would take seconds.
        key = name.strip().lower()[-64:].encode(errors="replace").decode()
        scores = -0.02 * np.abs(arrow_to_numpy(pc.utf8_length(self._keys)) - len(key))
        for start in range(0, max(1, len(key) - 2), 1 + len(key) // 16):
            scores += arrow_to_numpy(pc.find_substring(self._keys, key[start : start + 3])) >= 0
        indices = np.argsort(-scores, kind="stable")[:_MAX_SUGGESTION_CANDIDATES].tolist()
        candidates = {self._keys[index].as_py(): index for index in reversed(indices)}
        supersets = [candidate for candidate in reversed(candidates) if len(key) > 3 and key in candidate]
        matches = (
            get_close_matches(key, candidates, 1, 0.8) or supersets or get_close_matches(key, candidates)
        )
        if not matches:
            return None
        index = candidates[matches[0]]
        return self._names[index].as_py(), index % self._object_count
