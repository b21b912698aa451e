"""The coherence of a text, and the selection of texts that match a learner's knowledge."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from lsa_pipeline.apps.words.similarity import embed_nonzero
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space
from lsa_pipeline.text.arguments import to_text_list
from lsa_pipeline.text.sentence_splitter import split_sentences
from lsa_pipeline.utils.results import ResultList, create_table_method

Fit = Literal["too close", "suited", "too far"]

_MAX_SUITED_DEVIATION = 0.15
_TOPIC_CANDIDATE_COUNT = 50


@dataclass(frozen=True)
class SentencePair:
    """Two adjacent sentences and their cosine."""

    sentence: str
    following: str
    score: float


@dataclass(frozen=True)
class Coherence:
    """The result of `coherence`.

    Attributes:
        mean: The mean cosine of adjacent sentences.
        steps: Each pair of adjacent sentences, with its cosine.
        skipped: The sentences without a known word.
    """

    mean: float
    steps: list[SentencePair]
    skipped: list[str]

    to_arrow = create_table_method("steps")


@dataclass(frozen=True)
class TextSuitability:
    """A result of `suited_texts`.

    Attributes:
        id: The object's id, or the text's 1-based index.
        score: The cosine with the learner's writing.
        fit: "suited" within 0.15 of the target; otherwise "too close" or "too far".
    """

    id: str
    score: float
    fit: Fit


def coherence(space: Space, text: str | Sequence[str]) -> Coherence:
    """Measure the cosine of each sentence with the next.

    Args:
        space: The space.
        text: A text to split into sentences, or a list of segments, such as paragraphs.

    Returns:
        The cosines and their mean.

    Raises:
        InputError: Fewer than two sentences have a known word.
    """
    segments = split_sentences(text) if isinstance(text, str) else to_text_list(text)
    vectors = space.embed(segments)
    is_nonzero = np.asarray(vectors.any(axis=1))
    if is_nonzero.sum() < 2:
        raise InputError(f"Expected two sentences or more with a known word, found {is_nonzero.sum()}.")
    known_segments, vectors = list(compress(segments, is_nonzero)), vectors[is_nonzero]
    scores = np.einsum("ij,ij->i", vectors[:-1], vectors[1:]).clip(-1, 1)
    pairs = list(map(SentencePair, known_segments, known_segments[1:], scores.tolist(), strict=False))
    return Coherence(float(scores.mean()), pairs, list(compress(segments, ~is_nonzero)))


def suited_texts(
    space: Space,
    writing: str,
    *,
    kind: str | None = None,
    texts: Sequence[str] | None = None,
    topic: str | None = None,
    target: float = 0.5,
    top: int = 10,
) -> ResultList[TextSuitability]:
    """Select the texts whose cosine with a learner's writing is closest to `target`.

    Args:
        space: The space.
        writing: A text by the learner.
        kind: The kind whose objects are the candidates. Pass either this or `texts`.
        texts: The candidate texts.
        topic: If given, only the 50 candidates that are most similar to it are considered.
        target: The ideal cosine, between 0 and 1.
        top: The maximum number of results.

    Returns:
        The candidates by ascending distance from `target`.

    Raises:
        InputError: An argument is invalid, or `writing` or `topic` has no known word.
    """
    if top < 1 or not 0 < target < 1:
        raise InputError(f"Expected `top` from 1 and `target` between 0 and 1, found {top} and {target}.")
    if kind is not None and texts is None:
        ids, vectors = space.ids(kind), space.vectors(kind)
    elif texts is not None and kind is None:
        vectors = space.embed(texts)
        ids = [str(row + 1) for row in range(len(vectors))]
    else:
        raise InputError("Give either a kind or texts to choose from.")
    rows = np.flatnonzero(vectors.any(axis=1))
    if topic:
        topic_scores = (vectors @ embed_nonzero(space, topic))[rows]
        rows = rows[np.argsort(-topic_scores, kind="stable")[:_TOPIC_CANDIDATE_COUNT]]
    scores = (vectors @ embed_nonzero(space, writing)).clip(-1, 1)
    rows = rows[np.argsort(np.abs(scores[rows] - target), kind="stable")[:top]]
    return ResultList(
        [TextSuitability(ids[row], float(scores[row]), _classify_fit(scores[row] - target)) for row in rows],
        TextSuitability,
    )


def _classify_fit(deviation: float) -> Fit:
    return (
        "suited" if abs(deviation) <= _MAX_SUITED_DEVIATION else "too close" if deviation > 0 else "too far"
    )
