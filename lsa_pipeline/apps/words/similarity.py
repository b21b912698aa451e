"""Similarity among words and texts, and multiple-choice questions answered by it."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.linalg.order_statistics import find_kth_largest_lower_bound
from lsa_pipeline.space import Space, validate_top
from lsa_pipeline.text.arguments import to_text_list
from lsa_pipeline.text.weighting import RELATIVE_NOISE_THRESHOLD, normalize_projections
from lsa_pipeline.utils.arrow import arrow_to_numpy
from lsa_pipeline.utils.results import ResultList, convert_rows

SCORE_NAMES = ("word", "blended", "cosine", "keyword")

_RARE_WORD_RATIO = 10_000  # a word in fewer than one of this many documents has an unreliable vector
_PAIR_BATCH_SIZE = 512
_NORM_CHUNK_ROWS = 256

_word_norms: WeakKeyDictionary[Space, np.ndarray] = WeakKeyDictionary()  # of the scaled term vectors
_TIE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Word:
    """A result of `nearest_words`.

    Attributes:
        word: The term's most frequent surface form.
        score: The cosine of the word vectors.
        documents: The term's document frequency.
    """

    word: str
    score: float
    documents: int


def scale_word_vectors(space: Space, vectors: np.ndarray) -> np.ndarray:
    """Scale each dimension by the square root of its singular value, which works best for words.

    Args:
        space: The space of `vectors`.
        vectors: Latent vectors or term vectors, of shape (row_count, dimensions).

    Returns:
        A new array of the same shape, with unit or zero rows.
    """
    scaled = vectors * np.sqrt(space.singular_values, dtype=np.float32)
    return normalize_projections(scaled, np.full(len(scaled), np.sqrt(space.singular_values[-1])))


def embed_words(space: Space, words: Sequence[str]) -> np.ndarray:
    """Return `scale_word_vectors` of `space.embed(words)`.

    Args:
        space: The space.
        words: Words or texts.

    Returns:
        Shape (len(words), dimensions), with unit rows; zero for an unknown word.
    """
    return scale_word_vectors(space, space.embed(words))


def embed_nonzero(space: Space, text: str) -> np.ndarray:
    """Return the latent vector of `text`. Raise InputError if it is zero."""
    vector = space.embed([text])[0]
    if not vector.any():
        raise InputError(f"The space cannot embed {text[:60]!r}: its words are unknown, or are stop words.")
    return vector


def nearest_words(
    space: Space, text: str, top: int = 10, min_documents: int | None = None
) -> ResultList[Word]:
    """Find the words that are most similar to a word or a text.

    Args:
        space: The space.
        text: The query. If it is a single term, that term is excluded.
        top: The maximum number of words.
        min_documents: The minimum document frequency. The default is one in 10,000 of the documents.

    Returns:
        The words by descending score.

    Raises:
        InputError: `text` has no known word, or `top` is less than 1.
    """
    validate_top(top)
    query = scale_word_vectors(space, embed_nonzero(space, text)[None])[0]
    singular_values, vectors = space.singular_values.astype(np.float32), space.term_vectors
    if (norms := _word_norms.get(space)) is None:
        chunks = (
            vectors[start : start + _NORM_CHUNK_ROWS] for start in range(0, len(vectors), _NORM_CHUNK_ROWS)
        )
        norms = _word_norms[space] = np.sqrt(
            np.concatenate([np.square(chunk) @ singular_values for chunk in chunks])
        )
    frequencies = arrow_to_numpy(space.terms["documents"])
    min_frequency = (
        space.manifest.basis.documents / _RARE_WORD_RATIO if min_documents is None else min_documents
    )
    is_eligible = (frequencies >= min_frequency) & (
        norms > RELATIVE_NOISE_THRESHOLD * np.sqrt(singular_values[-1])
    )
    if len(query_rows := space.term_rows(space.count_terms([text]).terms)) == 1:
        is_eligible[query_rows] = False
    rows = np.flatnonzero(is_eligible)
    scores = ((vectors @ (query * np.sqrt(singular_values)))[rows] / norms[rows]).clip(-1, 1)
    words, (candidates,) = (
        space.terms["word"],
        (scores >= find_kth_largest_lower_bound(scores, top)).nonzero(),
    )
    return ResultList(
        [
            Word(words[rows[index]].as_py(), float(scores[index]), int(frequencies[rows[index]]))
            for index in candidates[np.argsort(-scores[candidates], kind="stable")[:top]]
        ],
        Word,
    )


def are_single_words(space: Space, texts: Sequence[str]) -> bool:
    return all(len(space.rule.tokenize(text)) <= 1 for text in texts)


def select_default_score(space: Space, texts: Sequence[str]) -> str:
    """Return "word" for single words, and "blended" for longer texts or words that only the encoder knows."""
    is_word_list = are_single_words(space, texts)
    return (
        "word"
        if is_word_list and not (space.encoder and space.unknown_words(" . ".join(texts)))
        else "blended"
    )


def compare(
    space: Space, texts: Sequence[str], others: Sequence[str] | None = None, score: str | None = None
) -> np.ndarray:
    """Return the similarity of each of `texts` to each of `others`.

    Args:
        space: The space.
        texts: Words or texts.
        others: Words or texts. The default is `texts`.
        score: "word" for the cosine of `embed_words`, or a score of `Space.compare`. The default is "word"
            for single words, and "blended" for longer texts or words that only the encoder knows.

    Returns:
        Shape (len(texts), len(others)), with values in [-1, 1].

    Raises:
        InputError: `score` is unknown.
    """
    texts = to_text_list(texts)
    others = texts if others is None else to_text_list(others)
    score = score or select_default_score(space, [*texts, *others])
    if score not in SCORE_NAMES:
        raise InputError(f"Unknown score {score!r}. {suggest_name(score, SCORE_NAMES)}")
    if score == "word":
        return (embed_words(space, texts) @ embed_words(space, others).T).clip(-1, 1)
    return space.compare(texts, others, score=score)


def compare_pairs(
    space: Space, texts: Sequence[str], others: Sequence[str], score: str | None = None
) -> np.ndarray:
    """Return the similarity of `texts[i]` to `others[i]`, for each i.

    Args:
        space: The space.
        texts: Words or texts.
        others: The same number of words or texts.
        score: The similarity, as in `compare`.

    Returns:
        Shape (len(texts),).

    Raises:
        InputError: The lengths differ, or `score` is unknown.
    """
    texts, others = to_text_list(texts), to_text_list(others)
    if len(texts) != len(others):
        raise InputError(f"Expected as many `texts` as `others`, found {len(texts):,} and {len(others):,}.")
    score = score or select_default_score(space, [*texts, *others])
    scores = np.empty(len(texts), np.float32)
    for start in range(0, len(texts), _PAIR_BATCH_SIZE):
        batch = slice(start, start + _PAIR_BATCH_SIZE)
        scores[batch] = compare(space, texts[batch], others[batch], score).diagonal()
    return scores


@dataclass(frozen=True)
class Choice:
    """The result of `choose`.

    Attributes:
        chosen: The best option; None if the best options tie, or the best score is 0.
        options: All options.
        scores: Each option's similarity to the question.
    """

    chosen: str | None
    options: list[str]
    scores: list[float]

    def to_arrow(self) -> pa.Table:
        """Return a table with the score of each option."""
        return convert_rows(zip(self.options, self.scores, strict=True), option=str, score=float)


def choose(space: Space, question: str, options: Sequence[str], score: str | None = None) -> Choice:
    """Select the option that is most similar to the question.

    Args:
        space: The space.
        question: A word or a text.
        options: Two or more words or texts.
        score: The similarity, as in `compare`.

    Returns:
        The selected option and all scores.

    Raises:
        InputError: There are fewer than two options, or `score` is unknown.
    """
    options = to_text_list(options)
    if len(options) < 2:
        raise InputError(f"Expected two options or more for {question[:60]!r}, found {len(options)}.")
    scores = compare(space, [question], options, score)[0]
    best_index, *tied_indices = find_best_indices(scores)
    # An unknown option scores 0, and must not win over known options with negative scores.
    is_decided = not tied_indices and abs(scores[best_index]) > _TIE_TOLERANCE
    return Choice(options[best_index] if is_decided else None, options, scores.tolist())


def find_best_indices(scores: np.ndarray) -> np.ndarray:
    """Return the indices that tie for the highest score."""
    return np.flatnonzero(scores >= scores.max() - _TIE_TOLERANCE)
