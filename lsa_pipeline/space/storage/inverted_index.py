"""The inverted index of one kind, with an LRU cache of scored postings."""

import threading
from collections.abc import Iterable
from itertools import accumulate, count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsa_pipeline.store.keyword_block import KeywordBlock, hash_terms
from lsa_pipeline.text.bm25 import compute_length_norms
from lsa_pipeline.utils.concurrency import locked_cached_property

if TYPE_CHECKING:
    from cachetools import LRUCache

_UNCACHED_LOOKUP_COUNT = 2  # one search and its explanation do not amortize the import of cachetools
_CACHE_ENTRY_OVERHEAD_BYTES = 400  # Python objects of a cached term, regardless of its document frequency

_Segment = tuple[KeywordBlock, int, slice]  # a block, its row offset, and one term's range of its postings


class SparseScores(NamedTuple):
    """The nonzero keyword scores of one term or of one query."""

    rows: np.ndarray  # ascending
    scores: np.ndarray  # in (0, 1]

    def get_scores(self, rows: np.ndarray) -> np.ndarray:
        """Return the scores of arbitrary `rows`, with 0 for those that do not match."""
        if not len(self.rows):
            return np.zeros(len(rows), np.float32)
        indices = np.minimum(self.rows.searchsorted(rows), len(self.rows) - 1)
        return self.scores[indices] * (self.rows[indices] == rows)

    @property
    def size_bytes(self) -> int:
        return self.rows.nbytes + self.scores.nbytes + _CACHE_ENTRY_OVERHEAD_BYTES


NO_MATCHES = SparseScores(np.zeros(0, np.int64), np.zeros(0, np.float32))


class InvertedIndex:
    """Postings whose scores are BM25's saturated term frequencies, `count / (count + length_norm)`.

    The counts of a composed object measure how much of it concerns a term, and must not saturate. Its scores
    are `log(1 + count)`, normalized to unit length for each object.
    """

    def __init__(self, blocks: list[KeywordBlock], is_composed: bool, cache_bytes: int) -> None:
        self._blocks, self._is_composed = blocks, is_composed
        self._block_offsets = list(accumulate((len(block.lengths) for block in blocks[:-1]), initial=0))
        sizes = np.concatenate([block.norms if is_composed else block.lengths for block in blocks])
        self._norms = sizes if is_composed else compute_length_norms(sizes)
        self._cache_bytes, self._cache_lock, self._lookup_counter = cache_bytes, threading.Lock(), count()

    @locked_cached_property
    def cache(self) -> LRUCache[str, SparseScores]:
        from cachetools import LRUCache

        return LRUCache(self._cache_bytes, getsizeof=lambda postings: postings.size_bytes)

    def get_postings(self, terms: Iterable[str]) -> dict[str, SparseScores]:
        """Return each term's postings. The arrays are shared among callers and must not be modified.

        They are cached because frequent terms are both the most expensive to read and the most often queried.
        """
        terms = list(dict.fromkeys(terms))
        if next(self._lookup_counter) < _UNCACHED_LOOKUP_COUNT:
            return self._read_postings(terms)
        with self._cache_lock:
            postings = {term: self.cache[term] for term in terms if term in self.cache}
        if len(postings) < len(terms):
            for term, scores in self._read_postings([term for term in terms if term not in postings]).items():
                postings[term] = scores
                if len(scores.rows) and scores.size_bytes <= self._cache_bytes:
                    with self._cache_lock:
                        self.cache[term] = scores
        return postings

    def _read_postings(self, terms: list[str]) -> dict[str, SparseScores]:
        hashes = hash_terms(terms)
        segments: dict[str, list[_Segment]] = {term: [] for term in terms}
        for block, row_offset in zip(self._blocks, self._block_offsets, strict=True):
            if len(block.term_hashes):
                indices = block.term_hashes[:-1].searchsorted(hashes)
                (term_indices,) = (block.term_hashes[indices] == hashes).nonzero()
                indices = indices[term_indices]
                bounds = block.posting_offsets[indices].tolist(), block.posting_offsets[indices + 1].tolist()
                for term_index, start, end in zip(term_indices.tolist(), *bounds, strict=True):
                    segments[terms[term_index]].append((block, row_offset, slice(start, end)))
        return {
            term: self._merge_segments(segments[term]) if segments[term] else NO_MATCHES for term in terms
        }

    def _merge_segments(self, segments: list[_Segment]) -> SparseScores:
        rows = np.concatenate([block.rows[span] for block, _, span in segments], dtype=np.int64)
        end = 0
        for _, row_offset, span in segments:
            start, end = end, end + span.stop - span.start
            if row_offset:
                rows[start:end] += row_offset
        counts = np.concatenate([block.counts[span] for block, _, span in segments], dtype=np.float32)
        divisors = self._norms.take(rows)
        if self._is_composed:
            np.log1p(counts, out=counts)
        else:
            divisors += counts
        counts /= divisors
        return SparseScores(rows, counts)
