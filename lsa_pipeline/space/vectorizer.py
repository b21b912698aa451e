"""The conversion of text to latent vectors: count terms, apply weights, project and normalize."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict

from lsa_pipeline.space.options import ReaderOptions
from lsa_pipeline.space.storage.version_files import read_file
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.text.analyzer import TextAnalyzer
from lsa_pipeline.text.weighting import (
    apply_weights,
    compute_global_weights,
    compute_local_weights,
    compute_row_norms,
    normalize_projections,
)
from lsa_pipeline.utils.arrow import (
    arrow_to_numpy,
    deserialize_ipc,
    deserialize_parquet,
    get_vector_matrix,
    to_large_string_array,
)
from lsa_pipeline.utils.concurrency import get_thread_count, locked_cached_property, map_in_threads

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from lsa_pipeline.text.term_counts import TermCounts

_MAX_CHUNK_CHARACTERS = 32_000_000


class Vectorizer:
    """The vocabulary and the basis of a version. If `truncation` is set, it keeps that many dimensions."""

    def __init__(self, version: BuildFiles, truncation: int | None, options: ReaderOptions) -> None:
        self._version, self._basis = version, version.manifest.basis
        self._truncation, self._options, self._large_batch_count = truncation, options, 0
        self.analyzer = TextAnalyzer(**asdict(self._basis.rule))

    @locked_cached_property
    def terms(self) -> pa.Table:
        return deserialize_parquet(read_file(self._version, self._basis.terms))

    @locked_cached_property
    def term_vectors(self) -> np.ndarray:
        stored = get_vector_matrix(deserialize_ipc(read_file(self._version, self._basis.term_vectors)))
        term_vectors = np.ascontiguousarray(stored[:, : self._truncation])
        term_vectors.flags.writeable = False
        return term_vectors

    @locked_cached_property
    def global_weights(self) -> np.ndarray:
        return arrow_to_numpy(self.terms["weight"])

    @locked_cached_property
    def unknown_term_weight(self) -> float:
        """The global weight of a term that occurs once in the corpus."""
        basis, one = self._basis, np.ones(1)
        return float(compute_global_weights(basis.weighting, basis.documents, one, one, np.zeros(1))[0])

    @locked_cached_property
    def _columns_by_term(self) -> dict[str, int]:
        return dict(zip(self.terms["term"].to_pylist(), range(len(self.terms)), strict=True))

    def find_columns(self, terms: Sequence[str]) -> np.ndarray:
        """Return each term's index in the vocabulary, or -1."""
        columns_by_term = self._columns_by_term
        return np.array([columns_by_term.get(term, -1) for term in terms], np.int32)

    def count_terms(self, texts: Sequence[str]) -> TermCounts:
        from lsa_pipeline.text.term_counts import count_terms

        batch_count = sum(map(len, texts)) // self._options.min_compiled_batch_characters
        self._large_batch_count += batch_count
        if not batch_count or self._large_batch_count < self._options.batches_before_compiling:
            return count_terms(texts, self.analyzer)
        # An Arrow array selects the compiled tokenizer. Arrow rejects lone surrogates, which are not letters.
        return count_terms(to_large_string_array(texts, errors="replace"), self.analyzer)

    def compute_weighted_rows(self, texts: Sequence[str], *, include_unknown: bool = False) -> csr_array:
        counts = self.count_terms(texts)
        columns, weights = self.find_columns(counts.terms), self.global_weights
        if include_unknown:
            unknown_indices = np.flatnonzero(columns < 0)
            columns[unknown_indices] = len(weights) + np.arange(len(unknown_indices))
            weights = np.append(weights, np.full(len(unknown_indices), self.unknown_term_weight, np.float32))
        return apply_weights(counts.matrix, columns, weights, self._basis.weighting)

    def compute_weights(self, counts: np.ndarray, columns: np.ndarray, unknown_weight: float) -> np.ndarray:
        """Return local times global weights, with the global weight `unknown_weight` for the column -1."""
        global_weights = np.where(columns >= 0, self.global_weights[columns], unknown_weight)
        return compute_local_weights(counts, self._basis.weighting) * global_weights

    def project(self, rows: csr_array) -> np.ndarray:
        """Return the unit latent vectors of weighted `rows`, ignoring the columns of unknown terms."""
        term_count = len(self.global_weights)
        rows = rows[:, :term_count] if rows.shape[1] > term_count else rows
        return normalize_projections(rows @ self.term_vectors, compute_row_norms(rows))

    def project_spans(self, weights: np.ndarray, columns: np.ndarray, spans: Sequence[slice]) -> np.ndarray:
        """Return `project` of the sparse rows `(weights[span], columns[span])`, using NumPy alone.

        Queries use this kernel, since importing SciPy would dominate the time of a single search.
        """
        term_vectors, squared_norms = self.term_vectors, np.empty(len(spans))
        vectors = np.empty((len(spans), term_vectors.shape[1]), np.float32)
        for row, span in enumerate(spans):
            row_weights = weights[span]
            vectors[row] = row_weights.dot(term_vectors.take(columns[span], 0))
            squared_norms[row] = row_weights.dot(row_weights)
        return normalize_projections(vectors, np.sqrt(squared_norms))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return the unit latent vectors of `texts`. Large inputs are split evenly among threads."""
        character_count, thread_count = sum(map(len, texts)), get_thread_count()
        chunk_count = thread_count * -(-character_count // (thread_count * _MAX_CHUNK_CHARACTERS))
        is_large = character_count > 8 * self._options.min_compiled_batch_characters
        chunk_size = max(1, -(-len(texts) // (chunk_count if is_large else 1)))
        vectors = np.empty((len(texts), self.term_vectors.shape[1]), np.float32)

        def embed_chunk(start: int) -> None:
            chunk = slice(start, start + chunk_size)
            vectors[chunk] = self.project(self.compute_weighted_rows(texts[chunk]))

        map_in_threads(embed_chunk, range(0, len(texts), chunk_size))
        return vectors
