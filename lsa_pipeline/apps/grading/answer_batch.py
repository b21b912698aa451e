"""Term counts and vectors of the texts in one grading call. No text's values depend on the other texts."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack

from lsa_pipeline.apps.words import scale_word_vectors
from lsa_pipeline.space import Space
from lsa_pipeline.text.weighting import normalize_sparse_rows
from lsa_pipeline.utils.arrow import arrow_to_numpy

# Stop words have a positive weight, because "no", "before" or "both" can be a complete answer.
_STOP_WORD_WEIGHT = 0.15


def _count_items(rows: Iterable[Iterable[Hashable]]) -> tuple[csr_array, list]:
    """Return a matrix of counts with shape (row_count, distinct_item_count), and each column's item."""
    columns: dict[Hashable, int] = {}
    indices, indptr = [], [0]
    for row in rows:
        indices += [columns.setdefault(item, len(columns)) for item in row]
        indptr.append(len(indices))
    counts = csr_array(
        (np.ones(len(indices), np.float32), np.array(indices, np.int64), indptr),
        (len(indptr) - 1, len(columns)),
    )
    counts.sum_duplicates()
    return counts, list(columns)


class AnswerBatch:
    """The marked examples, references and answers of one question, as rows of a document-term matrix.

    The columns are the texts' terms, whether in the space's vocabulary or not, followed by their stop words.
    """

    def __init__(self, space: Space, texts: Sequence[str]) -> None:
        self.space, self.texts = space, texts
        self.words = [space.rule.tokenize(text.replace("\0", " ")) for text in texts]
        self.word_counts = np.array([len(words) for words in self.words])
        self.vectors = space.embed(texts)
        term_counts, stop_list = space.count_terms(texts), space.rule.stop_words
        stop_counts, stop_words = _count_items(
            [word for word in words if word in stop_list] for words in self.words
        )
        self.terms: list[str] = [*term_counts.terms, *stop_words]
        self.counts = hstack([term_counts.matrix, stop_counts], format="csr")
        self.is_stop_word = np.arange(len(self.terms)) >= len(term_counts.terms)

        term_rows = np.append(space.term_rows(term_counts.terms), np.full(len(stop_words), -1))
        global_weights = arrow_to_numpy(space.terms["weight"])
        self.in_vocabulary = term_rows >= 0
        self.term_weights = np.where(
            self.in_vocabulary, global_weights[term_rows] / global_weights.max(), 1
        ).clip(_STOP_WORD_WEIGHT)
        self.term_weights[self.is_stop_word] = _STOP_WORD_WEIGHT
        self._term_vectors = scale_word_vectors(
            space, space.term_vectors[term_rows] * self.in_vocabulary[:, None]
        )

    @cached_property
    def embeddings(self) -> np.ndarray:
        """The sentence encoder's vectors; zero for a text without words. The space must have an encoder."""
        return self.space.encode(
            text if words else "" for text, words in zip(self.texts, self.words, strict=True)
        )

    @cached_property
    def binary_counts(self) -> csr_array:
        """1 where a text contains a term."""
        return self.counts.sign()

    @cached_property
    def keyword_vectors(self) -> csr_array:
        """Weighted log counts, with unit rows."""
        return normalize_sparse_rows(self.counts.log1p() * self.term_weights)

    @cached_property
    def trigrams(self) -> csr_array:
        """1 where a text contains a word trigram."""
        return _count_items(zip(words, words[1:], words[2:], strict=False) for words in self.words)[0].sign()

    @cached_property
    def deduplicated_lengths(self) -> np.ndarray:
        """Each text's word count, with repeated trigrams counted once."""
        return np.minimum(self.word_counts, np.diff(self.trigrams.indptr) + 2)

    def get_term_columns(self, row: int) -> np.ndarray:
        """Return the columns of the terms in text `row`."""
        return self.counts.indices[self.counts.indptr[row] : self.counts.indptr[row + 1]]

    def compute_soft_matches(self, columns: np.ndarray) -> np.ndarray:
        """Return 1 where a text contains a term, or else the largest squared cosine of its terms with it.

        The result has shape (text_count, len(columns)).
        """
        similarities = np.square((self._term_vectors @ self._term_vectors[columns].T).clip(0, 1))
        similarities[columns, np.arange(len(columns))] = 1
        return np.array(
            [
                similarities[self.get_term_columns(row)].max(axis=0, initial=0)
                for row in range(len(self.texts))
            ],
            np.float32,
        )
