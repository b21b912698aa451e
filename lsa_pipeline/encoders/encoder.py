"""Batched encoding of texts as unit vectors."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched, groupby
from typing import TYPE_CHECKING, Literal

import numpy as np

from lsa_pipeline.errors import InputError

if TYPE_CHECKING:
    from lsa_pipeline.encoders.model_files import ModelSpec
    from lsa_pipeline.encoders.runtime import OnnxNetwork
    from lsa_pipeline.encoders.tokenizer import WindowTokenizer

# Large enough for efficient matrix products, and small enough for the activations to fit the CPU cache.
_TOKENS_PER_BATCH = 512
# Bounds the memory for token ids.
_TEXTS_PER_CHUNK = 16_384
_UNRELATED_TEXTS = (
    "Tighten the bolts on the rear axle.",
    "Her novel won a prize last spring.",
    "Interest rates rose again.",
    "Cells divide by mitosis.",
    "Simmer the onions in butter until soft.",
    "The court dismissed the appeal.",
    "A query joins two database tables.",
    "Heavy snow closed the mountain pass.",
)


@dataclass(frozen=True)
class Encoder:
    """A loaded, thread-safe sentence encoder. `load_encoder` creates one.

    Attributes:
        name: The name or directory that it was loaded from.
        fingerprint: Changes whenever the vectors would: with the weights, tokenizer, pooling or prefixes.
        threads: The maximum number of threads of one call; None for the number of cores.
        revision: The commit hash of a model from the hub; None for a directory.
        prefixes: The `query` and `passage` prefixes that replace the model's own prompts; empty if none do.
    """

    name: str
    fingerprint: str
    _tokenizer: WindowTokenizer = field(repr=False)
    _network: OnnxNetwork = field(repr=False)
    _spec: ModelSpec = field(repr=False)
    threads: int | None = None
    revision: str | None = None
    prefixes: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def dimensions(self) -> int:
        """The length of each vector."""
        return self._network.dimensions

    @cached_property
    def baseline_cosine(self) -> float:
        """The mean cosine of texts on unrelated subjects: near 0 for some models, and 0.7 for others."""
        vectors = self.encode(_UNRELATED_TEXTS, role="document")
        return float(np.mean((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]))

    def has_vocabulary_for(self, texts: Sequence[str]) -> bool:
        """Return whether the tokenizer covers the language of `texts`. Under a dozen words always pass."""
        return self._tokenizer.has_vocabulary_for(texts)

    def with_threads(self, threads: int | None) -> Encoder:
        """Return an encoder that shares this one's model, and uses up to `threads` threads in each call."""
        return self if threads == self.threads else replace(self, threads=threads)

    def encode(
        self,
        texts: Iterable[str],
        *,
        role: Literal["query", "document"] | None = None,
        average_windows: bool = False,
    ) -> np.ndarray:
        """Embed texts. A text's vector does not depend on the other texts.

        Args:
            texts: The texts to embed.
            role: Selects the prefix, if the model has any. None is for symmetric comparisons.
            average_windows: Average the windows of a text that exceeds the model's maximum length,
                instead of truncating it.

        Returns:
            float32 unit vectors of shape (text_count, dimensions). An empty text has a zero vector.

        Raises:
            InputError: `texts` is a single string.
        """
        if isinstance(texts, str):
            raise InputError("Expected a list of texts, found one text. Put it in a list.")
        prompt = self.prefixes.get("passage" if role == "document" else "query", self._spec.prompts[role])
        row_by_text: dict[str, int] = {}
        rows = [row_by_text.setdefault(text, len(row_by_text)) for text in texts]
        unique_texts = list(row_by_text)
        vectors = np.zeros((len(unique_texts), self.dimensions), np.float32)
        for start in range(0, len(unique_texts), _TEXTS_PER_CHUNK):
            chunk = unique_texts[start : start + _TEXTS_PER_CHUNK]
            text_windows = self._tokenizer.split_into_windows(chunk, prompt, truncate=not average_windows)
            window_rows = start + np.repeat(np.arange(len(chunk)), list(map(len, text_windows)))
            all_windows = [window for windows in text_windows for window in windows]
            np.add.at(vectors, window_rows, self._embed_windows(all_windows))
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
        return vectors if len(unique_texts) == len(rows) else vectors[rows]

    def _embed_windows(self, windows: list[list[int]]) -> np.ndarray:
        vectors = np.empty((len(windows), self.dimensions), np.float32)

        def embed_batch(indices: list[int]) -> None:
            vectors[indices] = self._network.embed_batch(
                np.array([windows[index] for index in indices], np.int64)
            )

        batches = list(_iter_batches(windows))
        if len(batches) == 1:
            embed_batch(batches[0])
        else:
            with ThreadPoolExecutor(self.threads or os.process_cpu_count()) as pool:
                list(pool.map(embed_batch, batches))
        return vectors


def _iter_batches(windows: list[list[int]]) -> Iterator[list[int]]:
    """Yield batches of the indices of equally long windows, which need no padding, longest first."""
    order = sorted(range(len(windows)), key=lambda index: -len(windows[index]))
    for length, indices in groupby(order, lambda index: len(windows[index])):
        yield from map(list, batched(indices, max(1, _TOKENS_PER_BATCH // length), strict=False))
