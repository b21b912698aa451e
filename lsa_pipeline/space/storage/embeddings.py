"""The sentence embeddings of a version, and the encoder that produced them."""

import os
from typing import TYPE_CHECKING, Literal

import numpy as np

from lsa_pipeline.errors import ConfigError, LsaError, NotFoundError
from lsa_pipeline.space.options import ReaderOptions
from lsa_pipeline.space.storage.vector_index import VectorIndex
from lsa_pipeline.space.storage.version_files import read_file, read_files
from lsa_pipeline.store.manifest import Embeddings
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.utils.arrow import deserialize_ipc, get_vector_matrix
from lsa_pipeline.utils.concurrency import locked_cached_property

if TYPE_CHECKING:
    from lsa_pipeline.encoders import Encoder

EncoderChoice = str | os.PathLike[str] | None

# Embeddings are centered on `mean * min(0.9, count / (count + 10))`. Centering on the mean itself would make
# the objects of a small kind opposites of each other.
_MAX_CENTERING_FRACTION, _CENTERING_SMOOTHING_COUNT = 0.9, 10
_WHITENING_SHRINKAGE = 0.75  # added to each variance, in multiples of their mean


def get_embedding_metadata(version: BuildFiles) -> Embeddings:
    """Return the manifest's entry for the embeddings. Raise NotFoundError if there is none."""
    if not version.manifest.sentences:
        raise NotFoundError(
            f"Version {version.number} has no sentence vectors. Set `encoder` in the configuration and build."
        )
    return version.manifest.sentences


class EmbeddingIndex(VectorIndex):
    """The sentence embeddings of one kind. An object with neither text nor parts has a zero vector."""

    def __init__(self, version: BuildFiles, kind: str, options: ReaderOptions) -> None:
        files = get_embedding_metadata(version).kinds[kind]
        tables = map(deserialize_ipc, read_files(version, [files.moments, *files.vectors]))
        moments, *blocks = map(get_vector_matrix, tables)
        super().__init__(blocks, options)
        self.mean, self._covariance = moments[0], moments[1:]
        smoothed_fraction = self.row_count / (self.row_count + _CENTERING_SMOOTHING_COUNT)
        self.center = self.mean * np.float32(min(_MAX_CENTERING_FRACTION, smoothed_fraction))

    @locked_cached_property
    def nonzero_indicator(self) -> np.ndarray:
        """1 for each object, or 0 for a zero vector, in float32."""
        indicator = np.ones(self.row_count, np.float32)
        indicator[self.zero_rows] = 0
        return indicator

    @locked_cached_property
    def inverse_centered_norms(self) -> np.ndarray:
        """`1 / norm(vector - center)` for each object, or 0 for a zero vector."""
        products = self.compute_exact_products(np.arange(self.row_count), self.center)
        norms = np.sqrt(1 - 2 * products + self.center @ self.center)
        return (self.nonzero_indicator / norms).astype(np.float32)

    def compute_variance(self, query: np.ndarray) -> float:
        """Return the variance of the products with `query`, floored so that equal products still count."""
        return max(float(query @ self._covariance @ query), 1e-3 * float(query @ self.mean) ** 2)


class WhitenedIndex:
    """The cosines of a composed kind's embeddings after ZCA whitening with the moments of `part_kind`.

    Averaging parts leaves mostly the few directions in which all texts vary, which favors broad objects.
    Whitening restores the weight of the others.
    """

    def __init__(self, embeddings: EmbeddingIndex, version: BuildFiles, part_kind: str) -> None:
        moments_file = get_embedding_metadata(version).kinds[part_kind].moments
        moments = get_vector_matrix(deserialize_ipc(read_file(version, moments_file)))
        part_count, dimensions = version.manifest.kinds[part_kind].count, embeddings.dimensions
        self._center = moments[0] * np.float32(part_count / (part_count + _CENTERING_SMOOTHING_COUNT))
        variances, axes = np.linalg.eigh(moments[1:])
        # The shrinkage dominates when there are too few parts to estimate the covariance.
        shrinkage = (_WHITENING_SHRINKAGE + 4 * dimensions / part_count) * max(variances.mean(), 1e-6)
        self._transform = (axes / np.sqrt(variances.clip(0) + shrinkage)).astype(np.float32)
        chunks = np.array_split(np.arange(embeddings.row_count), 1 + embeddings.row_count // 8192)
        norms = [np.linalg.norm(self._whiten(embeddings.take(rows)), axis=1) for rows in chunks]
        self.inverse_norms = embeddings.nonzero_indicator / np.concatenate(norms).clip(1e-6)

    def transform_query(self, embedding: np.ndarray) -> tuple[np.ndarray, float]:
        """Return `query` and `offset`. The cosines are `inverse_norms * (vectors @ query - offset)`."""
        whitened = self._whiten(embedding)
        query = self._transform @ (whitened / max(float(np.linalg.norm(whitened)), 1e-6))
        return query, float(query @ self._center)

    def _whiten(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self._center) @ self._transform


class VersionEncoder:
    """The encoder of a version, loaded on first use and checked against the recorded fingerprint."""

    def __init__(self, version: BuildFiles, name: str) -> None:
        self._version_number, self._metadata = version.number, get_embedding_metadata(version)
        self.name = name
        self._last_result: tuple[object, np.ndarray] | None = None

    @locked_cached_property
    def model(self) -> Encoder:
        from lsa_pipeline.encoders import load_recorded_encoder

        advice = (
            f"Version {self._version_number} ranks with the encoder {self._metadata.model}. Set LSA_ENCODER, "
            "or `encoder=` in `open_space`, to a directory with a copy of it, or to none to rank without it."
        )
        try:
            model = load_recorded_encoder(self._metadata, self.name)
        except LsaError as error:
            raise ConfigError(f"{error}\n{advice}") from error
        if model.fingerprint != self._metadata.fingerprint:
            raise ConfigError(
                f"Encoder fingerprint mismatch: {self.name} has {model.fingerprint}, but the version's "
                f"vectors were computed with {self._metadata.fingerprint}.\n{advice} "
                "If the model has been updated, build again."
            )
        return model

    def encode(self, texts: list[str], role: Literal["query", "document"] = "document") -> np.ndarray:
        if len(texts) != 1:
            return self.model.encode(texts, role=role, average_windows=True)
        # Matching people embeds one sentence both as a query and as a task.
        key, last_result = (texts[0], self._has_role_prefixes and role), self._last_result
        if not last_result or last_result[0] != key:
            last_result = self._last_result = key, self.model.encode(texts, role=role, average_windows=True)
        return last_result[1].copy()

    @locked_cached_property
    def _has_role_prefixes(self) -> bool:
        return not np.array_equal(
            self.model.encode(["a"], role="query"), self.model.encode(["a"], role="document")
        )

    def compute_similarities(self, vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return cosines, rescaled so that unrelated texts score about 0, and zero vectors exactly 0."""
        baseline = self.model.baseline_cosine
        return (vectors @ others.T - baseline) / (1 - baseline) * np.outer(vectors.any(1), others.any(1))


def select_encoder(version: BuildFiles, choice: EncoderChoice) -> VersionEncoder | None:
    """Return None if `version` has no embeddings, or if `choice` or else LSA_ENCODER is "none"."""
    metadata = version.manifest.sentences
    name = os.fspath(choice or os.environ.get("LSA_ENCODER") or metadata.model) if metadata else "none"
    return None if name.lower() == "none" else VersionEncoder(version, name)
