"""Evaluation in temporary spaces that exclude held-out exam items, or the items' test labels."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lsa_pipeline.linalg.aggregation import aggregate_rows
from lsa_pipeline.space import Space, open_space, sum_standardized_scores
from lsa_pipeline.text.analyzer import NO_LANGUAGE
from lsa_pipeline.text.weighting import normalize_sparse_rows
from lsa_pipeline.utils.arrow import serialize_parquet


@dataclass(frozen=True)
class ItemSample:
    """Exam items. The items of each test are contiguous and in random order."""

    texts: np.ndarray
    test_indices: np.ndarray  # each item's test, from 0
    settings: dict[str, Any]  # a stored configuration, whose basis settings the temporary spaces use

    def replace_words_with_numbers(self, space: Space, rng: np.random.Generator) -> ItemSample:
        """Replace each distinct word with a random number, which disables stemming and stop words."""
        token_lists = [space.rule.tokenize(text) for text in self.texts]
        words = sorted({word for tokens in token_lists for word in tokens})
        numbers = dict(zip(words, map(str, 100_000 + rng.permutation(len(words))), strict=True))
        texts = np.array([" ".join(numbers[word] for word in tokens) for tokens in token_lists], object)
        settings = self.settings | {"language": NO_LANGUAGE, "stop_words": [], "phrases": []}
        return ItemSample(texts, self.test_indices, settings)

    def embed_without_labels(self) -> np.ndarray:
        """Return the items' vectors in a space that is built without their test labels."""
        with self._build_space(np.ones(len(self.texts), bool), group_by={}) as space:
            return space.embed(self.texts.tolist())

    def cross_validate(self, fold_count: int) -> dict[str, np.ndarray]:
        """Return, for each ranking, a mask of the items whose own test ranks first when they are held out."""
        item_count, test_count = len(self.texts), self.test_indices.max() + 1
        is_correct = {ranking: np.zeros(item_count, bool) for ranking in ("blended", "cosine", "keyword")}
        for fold in range(min(fold_count, item_count)):
            is_held_out = np.arange(item_count) % fold_count == fold
            with self._build_space(~is_held_out, group_by={"test": "test"}) as space:
                test_vectors = space.vectors("test")[space.rows("test", map(str, range(test_count)))]
                cosine = space.embed(self.texts[is_held_out].tolist()) @ test_vectors.T
                terms = space.weighted(self.texts.tolist(), unknown=True)
            term_sums = aggregate_rows(
                terms,
                owner_rows=np.where(is_held_out, -1, self.test_indices),
                part_rows=np.arange(item_count),
                weights=np.ones(item_count),
                owner_count=test_count,
            )
            # The square root keeps a test's few frequent phrases from outweighing its many rare words.
            test_terms = normalize_sparse_rows(term_sums.sqrt())
            keyword = (normalize_sparse_rows(terms[is_held_out]) @ test_terms.T).toarray()
            blended = sum_standardized_scores(cosine, keyword)
            for mask, scores in zip(is_correct.values(), (blended, cosine, keyword), strict=True):
                true_scores = scores[np.arange(len(scores)), self.test_indices[is_held_out]]
                mask[is_held_out] = (scores >= true_scores[:, None]).sum(axis=1) == 1  # a tie is an error
        return is_correct

    @contextmanager
    def _build_space(self, mask: np.ndarray, *, group_by: dict[str, str]) -> Iterator[Space]:
        """Build and open a temporary space of the items in `mask`."""
        # The other studies run without the build's dependencies.
        from lsa_pipeline.config import BASIS_SETTING_NAMES, parse_config
        from lsa_pipeline.pipeline.runner import run_build

        table = pa.table(
            {"id": np.flatnonzero(mask), "text": self.texts[mask], "test": self.test_indices[mask]}
        )
        source = {"kind": "item", "path": "items.parquet", "id": "id", "text": "text", "group_by": group_by}
        settings = {name: value for name, value in self.settings.items() if name in BASIS_SETTING_NAMES}
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "items.parquet").write_bytes(serialize_parquet(table))
            run_build(parse_config(settings | {"store": "space", "sources": [source]}, Path(directory)))
            yield open_space(Path(directory, "space"))
