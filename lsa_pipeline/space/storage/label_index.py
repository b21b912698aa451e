"""An in-memory inverted index of the titles and descriptions of one kind."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from lsa_pipeline.space.storage.inverted_index import NO_MATCHES, SparseScores
from lsa_pipeline.text.analyzer import TextAnalyzer
from lsa_pipeline.text.bm25 import compute_length_norms
from lsa_pipeline.text.term_sequences import extract_term_sequences

_MAX_LABEL_CHARACTERS = 1000


class LabelIndex:
    """Postings of `labels`, one text for each object, with BM25's saturated term frequencies as scores."""

    def __init__(self, analyzer: TextAnalyzer, labels: list[str]) -> None:
        sequences = extract_term_sequences(analyzer, [label[:_MAX_LABEL_CHARACTERS] for label in labels])
        lengths = np.array(list(map(len, sequences)))
        self._term_indices: dict[str, int] = {}
        indices = [
            self._term_indices.setdefault(term, len(self._term_indices)) for term, _ in chain(*sequences)
        ]
        keys = np.array(indices, np.int64) * len(labels) + np.repeat(np.arange(len(labels)), lengths)
        keys, counts = np.unique(keys, return_counts=True)
        self._offsets = keys.searchsorted(np.arange(len(self._term_indices) + 1) * len(labels))
        self._rows = keys % len(labels)
        self._scores = (counts / (counts + compute_length_norms(lengths)[self._rows])).astype(np.float32)

    def __contains__(self, term: str) -> bool:
        return term in self._term_indices

    def get_postings(self, terms: Iterable[str]) -> dict[str, SparseScores]:
        """Return each term's postings."""
        postings = dict.fromkeys(terms, NO_MATCHES)
        for term in postings.keys() & self._term_indices.keys():
            index = self._term_indices[term]
            span = slice(self._offsets[index], self._offsets[index + 1])
            postings[term] = SparseScores(self._rows[span], self._scores[span])
        return postings
