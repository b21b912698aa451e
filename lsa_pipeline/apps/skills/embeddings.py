"""Embeddings of a taxonomy's entries and terms, from a sentence encoder or an LSA of the taxonomy itself."""

import logging
from collections.abc import Iterable
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.apps.skills.array_cache import NamedArrays, load_or_compute_arrays
from lsa_pipeline.apps.skills.keyword_index import KeywordIndex
from lsa_pipeline.apps.skills.lexicon import OFF_TOPIC_PROTOTYPES, SKILL_PROTOTYPES
from lsa_pipeline.apps.skills.taxonomy import Taxonomy
from lsa_pipeline.apps.skills.tokenization import tokenize_text
from lsa_pipeline.text.weighting import normalize_projections

_LSA_DIMENSIONS = 300
_CONTEXT_WEIGHT = 0.75  # of an entry's term vectors, relative to its label's vector
_MIN_ENTRIES_TO_LOG = 1000  # encoding fewer is too fast to need a progress message
_MEAN_SHRINKAGE_COUNT = (
    20  # the mean of a few labels reflects their topic, not the encoder's common component
)

logger = logging.getLogger("lsa_pipeline")


class TextEncoder(Protocol):
    """The part of `encoders.Encoder` that skill extraction uses."""

    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...

    def encode(self, texts: Iterable[str]) -> np.ndarray: ...


class LsaEncoder:
    """A TextEncoder without a model: an LSA in which each entry's names and description are a document."""

    name = "LSA"

    def __init__(self, index: KeywordIndex) -> None:
        self._index, self.fingerprint = index, f"{index.fingerprint}-{_LSA_DIMENSIONS}"
        self.input_fingerprint = f"{index.input_fingerprint}-{_LSA_DIMENSIONS}"
        self._term_vectors = load_or_compute_arrays("latent", [self.fingerprint], self._compute_svd)["terms"]

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        return _normalize_rows(
            self._index.compute_tfidf([tokenize_text(text).terms for text in texts]) @ self._term_vectors
        )

    def _compute_svd(self) -> NamedArrays:
        from sklearn.utils.extmath import randomized_svd  # slow to import, and needed only on a cache miss

        matrix = self._index.entry_matrix
        *_, components = randomized_svd(matrix, min(_LSA_DIMENSIONS, *matrix.shape), n_iter=2, random_state=0)
        return {"terms": np.ascontiguousarray(components.T)}


class TaxonomyEmbeddings:
    """Mean-centered unit vectors of a taxonomy's entries and terms.

    Only labels are encoded. A term's vector is the mean of those of the entries that contain it, and an
    entry's vector includes those of its terms. That is as accurate as encoding the alternatives and
    descriptions, at a twelfth of the cost.

    Attributes:
        entry_vectors: Shape (dimensions, entry_count), the faster layout for multiplication.
        term_vectors: Shape (term_count, dimensions).
    """

    def __init__(
        self, taxonomy: Taxonomy, index: KeywordIndex, encoder: TextEncoder, *, use_translations: bool
    ) -> None:
        self._encoder = encoder
        labels = [(entry.label, *(entry.translations if use_translations else ())) for entry in taxonomy]
        vectors = load_or_compute_arrays(
            "labels", [labels, encoder.fingerprint], lambda: self._encode_labels(labels)
        )["labels"]
        # The component common to all texts is uninformative, and differs widely between models.
        self._mean = vectors.sum(axis=0, dtype=np.float32) / (len(vectors) + _MEAN_SHRINKAGE_COUNT)
        vectors = self._center_vectors(vectors.astype(np.float32))
        context_vectors = _normalize_rows(
            index.entry_matrix @ _normalize_rows(index.entry_matrix.T @ vectors)
        )
        self.entry_vectors = _normalize_rows(vectors + _CONTEXT_WEIGHT * context_vectors).T.copy()
        name_count = len(index.name_entry_rows)
        entry_names = csr_array((np.ones(name_count, np.float32), np.arange(name_count), index.name_offsets))
        self.term_vectors = _normalize_rows((entry_names @ index.name_matrix).T @ vectors)
        self.skill_prototypes, self.off_topic_prototypes = (
            self.encode(SKILL_PROTOTYPES),
            self.encode(OFF_TOPIC_PROTOTYPES),
        )

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """Return a centered unit vector for each text; a zero vector from the encoder stays zero."""
        return self._center_vectors(self._encoder.encode(texts))

    def _center_vectors(self, vectors: np.ndarray) -> np.ndarray:
        return _normalize_rows((vectors - self._mean) * vectors.any(axis=1, keepdims=True))

    def _encode_labels(self, labels: list[tuple[str, ...]]) -> NamedArrays:
        if len(labels) >= _MIN_ENTRIES_TO_LOG:
            logger.info("Computing the vectors of %d entries with %s, once.", len(labels), self._encoder.name)
        vectors = self._encoder.encode([label for entry_labels in labels for label in entry_labels])
        offsets = np.cumsum([0, *map(len, labels[:-1])])
        return {"labels": _normalize_rows(np.add.reduceat(vectors, offsets)).astype(np.float16)}


def _normalize_rows(matrix: np.ndarray) -> np.ndarray:
    return normalize_projections(matrix, np.ones(len(matrix)))
