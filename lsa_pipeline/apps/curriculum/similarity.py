"""Pairwise similarity of two lists of texts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.apps.curriculum.content import TextUnit
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space, interpolate_scores
from lsa_pipeline.text.weighting import normalize_sparse_rows

MAX_PAIRS = 2_000_000_000  # in one comparison

# Latent cosines of unrelated texts vary up to three times as much as keyword cosines, so this weight gives
# both an equal influence.
_LATENT_WEIGHT = 0.25
# The encoder's scores of unrelated texts vary about twice as much as the mean of those two.
_ENCODER_WEIGHT = 0.35
_MIN_PARAPHRASE_SCORE = 0.55  # of the encoder

type Rows = slice | np.ndarray


@dataclass(frozen=True)
class TextVectors:
    """The vectors of a list of texts. Every row has unit length, or is zero.

    Attributes:
        space: The space that they were computed in.
        terms: Term weights. Their columns are comparable only within one result of `vectorize_texts`.
        latent: Latent vectors.
        embeddings: The encoder's vectors. They have no columns if `space` has no encoder.
    """

    space: Space
    terms: csr_array
    latent: np.ndarray
    embeddings: np.ndarray

    def __len__(self) -> int:
        return len(self.latent)

    def __getitem__(self, rows: Rows) -> TextVectors:
        return TextVectors(self.space, self.terms[rows], self.latent[rows], self.embeddings[rows])

    def compute_centroids(self, membership: csr_array) -> TextVectors:
        """Return the normalized sum of each group. `membership` has shape (group_count, len(self))."""
        latent, embeddings = (
            sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9)
            for sums in (membership @ self.latent, membership @ self.embeddings)
        )
        return TextVectors(self.space, normalize_sparse_rows(membership @ self.terms), latent, embeddings)


def vectorize_texts(space: Space, *text_lists: Sequence[str | TextUnit]) -> list[TextVectors]:
    """Return mutually comparable vectors for each of `text_lists`. Each distinct text is vectorized once."""
    items = [item for text_list in text_lists for item in text_list]
    texts = [item if isinstance(item, str) else item.text for item in items]
    rows_by_text = {text: row for row, text in enumerate(dict.fromkeys(texts))}
    weights = space.weighted(rows_by_text, unknown=True)
    embeddings = (
        _load_embeddings(space, list(rows_by_text), items)
        if space.encoder
        else np.zeros((len(rows_by_text), 0), np.float32)
    )
    vectors = TextVectors(space, normalize_sparse_rows(weights), space.project(weights), embeddings)
    rows = np.array([rows_by_text[text] for text in texts], int)
    return [vectors[part] for part in np.split(rows, np.cumsum([*map(len, text_lists)])[:-1])]


def _load_embeddings(space: Space, texts: list[str], items: list[str | TextUnit]) -> np.ndarray:
    """Return the encoder's vectors of `texts`. Only those that no object among `items` has are encoded."""
    ids_by_kind, embeddings = defaultdict(set), dict[str, np.ndarray]()
    for item in items:
        if isinstance(item, TextUnit) and not space.schema[item.kind]:
            ids_by_kind[item.kind].add(item.id)
    for kind, ids in ids_by_kind.items():
        rows = space.rows(kind, ids)
        stored_texts = space.objects(kind)["text"].take(rows).to_pylist()
        embeddings.update(zip(stored_texts, space.sentence_vectors(kind)[rows], strict=True))
    if new_texts := [text for text in texts if text not in embeddings]:
        embeddings.update(zip(new_texts, space.encode(new_texts), strict=True))
    return np.array([embeddings[text] for text in texts])


def build_membership(groups: Sequence[Sequence[int]], column_count: int) -> csr_array:
    """Return a matrix of shape (len(groups), column_count), with 1 in the columns that each group lists."""
    columns = np.array([column for group in groups for column in group], int)
    offsets = np.cumsum([0, *map(len, groups)])
    return csr_array((np.ones(len(columns), np.float32), columns, offsets), (len(groups), column_count))


def fuse_with_encoder(scores: np.ndarray, encoder_scores: np.ndarray) -> np.ndarray:
    """Return the weighted mean of lexical `scores` and `encoder_scores`, which have the same shape."""
    return interpolate_scores(encoder_scores, scores, _ENCODER_WEIGHT)


class PairwiseScorer:
    """A weighted mean of the keyword cosine, the latent cosine and any encoder's score, in row blocks.

    Raises InputError for more than `MAX_PAIRS` pairs.
    """

    def __init__(self, rows: TextVectors, columns: TextVectors) -> None:
        if len(rows) * len(columns) > MAX_PAIRS:
            raise InputError(
                f"Cannot compare {len(rows):,} texts with {len(columns):,}: the limit is "
                f"{MAX_PAIRS:,} pairs. Select fewer objects."
            )
        self.rows, self.columns = rows, columns
        self._column_terms = columns.terms.T.tocsr()

    def score_rows(self, indices: Rows = slice(None)) -> np.ndarray:
        """Return the scores of `rows[indices]` against all `columns`."""
        rows, space = self.rows[indices], self.rows.space
        keyword_scores = (rows.terms @ self._column_terms).toarray()
        scores = interpolate_scores(rows.latent @ self.columns.latent.T, keyword_scores, _LATENT_WEIGHT)
        if space.encoder:
            encoder_scores = space.sentence_likeness(rows.embeddings, self.columns.embeddings)
            scores = fuse_with_encoder(scores, encoder_scores)
        return scores.clip(-1, 1)

    def compute_containment(self, indices: Rows = slice(None)) -> np.ndarray:
        """Return the fraction of each row's squared term weights that is on terms of each column's text.

        With an encoder, a paraphrase counts too: the value is at least the encoder's score, if that is high.
        """
        rows = self.rows[indices]
        containment = (rows.terms.power(2) @ self._column_terms.sign()).toarray()
        if not rows.space.encoder:
            return containment
        encoder_scores = rows.space.sentence_likeness(rows.embeddings, self.columns.embeddings)
        return np.maximum(containment, encoder_scores * (encoder_scores >= _MIN_PARAPHRASE_SCORE))

    def count_shared_terms(self, indices: Rows = slice(None)) -> np.ndarray:
        """Return the number of distinct terms that `rows[indices]` share with each of `columns`."""
        return (self.rows.terms[indices].sign() @ self._column_terms.sign()).toarray()

    def iter_blocks(self, max_block_size: int = 4_000_000) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield (rows, scores) for consecutive row blocks of about `max_block_size` scores at most."""
        row_count = max(1, max_block_size // max(1, len(self.columns)))
        for start in range(0, len(self.rows), row_count):
            block = slice(start, min(start + row_count, len(self.rows)))
            yield block, self.score_rows(block)


def create_scorer(
    space: Space, row_texts: Sequence[str | TextUnit], column_texts: Sequence[str | TextUnit]
) -> PairwiseScorer:
    """Return a scorer of `row_texts` against `column_texts`."""
    return PairwiseScorer(*vectorize_texts(space, row_texts, column_texts))
