"""The terms of a task inventory, and the share of a required task's terms that another task contains."""

from zlib import crc32

import numpy as np
from scipy.sparse import csc_array, csr_array

from lsa_pipeline.apps.workforce.array_operations import find_entries
from lsa_pipeline.space import Space
from lsa_pipeline.text.bm25 import compute_idf, compute_length_norms
from lsa_pipeline.text.term_sequences import extract_term_sequences
from lsa_pipeline.text.work_verbs import BASE_FORMS, LIGHT_VERBS

_MAX_TERMS_PER_TASK = 24
_LABEL_WEIGHT, _SATURATION_FACTOR = 2, 2  # a group repeats its terms more often than one text does
_LIGHT_VERB_WEIGHT = 0.3  # such verbs are rare in formal task statements, so their idf overstates them
_VERB_ONLY_FACTOR = 0.5  # replacing tires is little evidence of replacing brakes
_HASHED_ID_COUNT = 1 << 16  # for terms outside the inventory, which two free texts can share


class TermDictionary:
    """Integer ids and idf weights of the terms of `texts`.

    A task's terms are a row of `_MAX_TERMS_PER_TASK` distinct ids, padded with 0, whose weight is 0. Dense
    rows avoid the overhead of sparse matrices, which would dominate the time of a query.

    Attributes:
        term_ids: The row of each of `texts`.
        postings: Shape (len(texts), id_count), true where a text has a term.
    """

    def __init__(self, space: Space, texts: list[str]) -> None:
        counts = space.count_terms(texts)
        matrix, self._space = counts.matrix, space
        self._ids_by_term = dict(zip(counts.terms, range(1, len(counts.terms) + 1), strict=True))
        frequencies = np.bincount(matrix.indices + 1, minlength=1 + len(counts.terms) + _HASHED_ID_COUNT)
        self._weights = compute_idf(frequencies.clip(1), len(texts) + 1).astype(np.float32)
        self._weights[0] = 0
        light_verbs = space.count_terms(LIGHT_VERBS).terms
        self._weights[list(map(self._get_id, light_verbs))] *= _LIGHT_VERB_WEIGHT
        self._is_non_verb = self._weights > 0
        self._is_non_verb[list(map(self._get_id, space.count_terms(BASE_FORMS).terms))] = False
        # A longer text keeps its rarest terms.
        rows = np.repeat(np.arange(len(texts)), np.diff(matrix.indptr))
        ids = matrix.indices[np.lexsort((frequencies[matrix.indices + 1], rows))] + 1
        columns = np.arange(len(ids)) - matrix.indptr[rows]
        is_kept = columns < _MAX_TERMS_PER_TASK
        self.term_ids = np.zeros((len(texts), _MAX_TERMS_PER_TASK), np.int32)
        self.term_ids[rows[is_kept], columns[is_kept]] = ids[is_kept]
        indices = matrix.indices + 1, matrix.indptr
        self._counts = csr_array((matrix.data, *indices), (len(texts), len(self._weights)))
        self.postings = csc_array(self._counts > 0)

    def index_groups(self, membership: csr_array, labels: list[str]) -> csc_array:
        """Return postings with BM25's saturated frequencies, for groups of tasks that have one label each."""
        label_counts = self._space.count_terms(labels)
        ids, matrix = np.array(list(map(self._get_id, label_counts.terms)), np.int32), label_counts.matrix
        arrays = _LABEL_WEIGHT * matrix.data, ids[matrix.indices], matrix.indptr
        counts = csc_array(membership @ self._counts + csr_array(arrays, (len(labels), len(self._weights))))
        length_norms = _SATURATION_FACTOR * compute_length_norms(counts.sum(axis=1))
        counts.data = counts.data / (counts.data + length_norms[counts.indices])
        return counts

    def encode_texts(self, texts: list[str]) -> np.ndarray:
        """Return the rows of term ids of other `texts`."""
        term_ids = np.zeros((len(texts), _MAX_TERMS_PER_TASK), np.int32)
        for row, sequence in zip(term_ids, extract_term_sequences(self._space.rule, texts), strict=True):
            ids = {self._get_id(term) for term, _ in sequence}
            row[: len(ids)] = sorted(ids, key=self._weights.__getitem__)[-_MAX_TERMS_PER_TASK:]
        return term_ids

    def compute_containment(self, performed_ids: np.ndarray, required_ids: np.ndarray) -> np.ndarray:
        """Return the weighted share of each required task's terms that each performed task has.

        A task that has only the verbs of a required task, and none of its other terms, gets a smaller share.
        The result has shape (len(performed_ids), len(required_ids)).
        """
        columns_by_id, distinct_ids = np.zeros(len(self._weights), np.int32), np.unique(required_ids)
        columns_by_id[distinct_ids] = np.arange(1, len(distinct_ids) + 1)
        columns_by_id[0] = 0
        required = np.zeros((len(distinct_ids) + 1, len(required_ids)), np.float32)
        required[columns_by_id[required_ids].T, np.arange(len(required_ids))] = self._normalize(
            required_ids
        ).T
        columns = columns_by_id.take(performed_ids.ravel())
        (entries,) = columns.nonzero()
        performed = np.zeros((len(performed_ids), len(required)), np.float32)
        performed[entries // _MAX_TERMS_PER_TASK, columns[entries]] = 1
        non_verbs = required[1:] * self._is_non_verb[distinct_ids, None]
        lacks_non_verbs = (performed[:, 1:] @ non_verbs == 0) & non_verbs.any(axis=0)
        containments = performed @ required
        return np.multiply(containments, _VERB_ONLY_FACTOR, out=containments, where=lacks_non_verbs)

    def score_postings(self, postings: csc_array, required_ids: np.ndarray) -> np.ndarray:
        """Return the mean over the required tasks of the weighted mean of their terms' `postings`."""
        is_term = required_ids > 0
        entries, counts = find_entries(postings.indptr, required_ids[is_term])
        weights = self._normalize(required_ids)[is_term].repeat(counts) * postings.data[entries]
        totals = np.bincount(postings.indices[entries], weights, postings.shape[0])
        return totals.astype(np.float32) / max(1, len(required_ids))

    def _get_id(self, term: str) -> int:
        known_count = len(self._ids_by_term)
        return self._ids_by_term.get(term) or 1 + known_count + crc32(term.encode()) % _HASHED_ID_COUNT

    def _normalize(self, term_ids: np.ndarray) -> np.ndarray:
        weights = self._weights[term_ids]
        return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
