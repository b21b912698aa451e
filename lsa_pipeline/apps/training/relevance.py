"""Finding and ranking the passages that are worth reading about a system."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lsa_pipeline.apps.curriculum.content import TextUnit, is_reference_matter, smooth_scores
from lsa_pipeline.apps.curriculum.similarity import PairwiseScorer, vectorize_texts
from lsa_pipeline.apps.training.topics import Topic
from lsa_pipeline.space import Space

_MAX_CANDIDATES = 2000
_MIN_PASSAGE_WORDS = 8  # a shorter passage is a caption or an isolated heading
# The fractions of squared term weights that a passage must contain, of a topic and of its key phrase.
_MIN_TOPIC_CONTAINMENT, _MIN_KEY_CONTAINMENT = 0.4, 0.6
_MAX_TOPIC_PASSAGES = 3  # that are selected for a topic alone, without matching the whole description
# A document is a source for a topic if one passage matches both the topic's sentence and the whole
# description, or if its passages match those or the topic on average. Both are in units of `relevant_from`.
_MIN_SOURCE_SCORE, _MIN_SOURCE_MEAN_SCORE = 1.25, 0.65
_RANK_DECAY = 0.9  # a factor on a passage's priority, for each better passage on the same topic


@dataclass(frozen=True)
class Candidate:
    """A relevant passage.

    Attributes:
        row: Its index among the passages.
        relevance: Its highest score with a topic or with the whole description.
        statement: The sentence of its best topic.
        topics: The topics that it covers.
    """

    row: int
    relevance: float
    statement: str
    topics: list[Topic]


def rank_candidates(
    space: Space,
    description: str,
    topics: Sequence[Topic],
    passages: Sequence[TextUnit],
    relevant_from: float,
) -> list[Candidate]:
    """Return the relevant `passages`, which are in document order, with each topic's best one first."""
    queries, key_phrases, statements, whole, vectors = vectorize_texts(
        space,
        [topic.query for topic in topics],
        [topic.key_phrase for topic in topics],
        [topic.statement for topic in topics],
        [description],
        passages,
    )
    scorer, key_scorer, statement_scorer = (
        PairwiseScorer(rows, vectors) for rows in (queries, key_phrases, statements)
    )
    whole_scores = PairwiseScorer(whole, vectors).score_rows()[0]
    is_readable = np.array([_is_readable(passage) for passage in passages])
    documents = np.unique([passage.document or passage.id for passage in passages], return_inverse=True)[1]
    is_about_system = smooth_scores(whole_scores, passages) >= relevant_from

    is_candidate, best_topics = np.zeros(len(passages), bool), np.zeros(len(passages), int)
    best_scores, topics_by_row, first_rows = np.full(len(passages), -1.0), dict[int, list[Topic]](), []
    for block, scores in scorer.iter_blocks():
        context_scores = (statement_scorer.score_rows(block) + whole_scores) / 2 * is_readable
        is_source = _find_sources(scores, context_scores, documents, relevant_from) & is_readable
        covers = (
            is_source
            & (scores >= relevant_from)
            & (scorer.compute_containment(block) >= _MIN_TOPIC_CONTAINMENT)
            & (key_scorer.compute_containment(block) >= _MIN_KEY_CONTAINMENT)
        )
        is_candidate |= is_source.any(axis=0) & is_about_system
        best_topics = np.where(
            scores.max(axis=0) > best_scores, block.start + scores.argmax(axis=0), best_topics
        )
        best_scores = np.maximum(best_scores, scores.max(axis=0))
        for topic, topic_scores, is_covering in zip(topics[block], scores, covers, strict=True):
            rows = np.flatnonzero(is_covering)
            # `whole_scores` would favor an overview that only mentions the topic over the section on it.
            first_rows += rows[np.argsort(-topic_scores[rows], kind="stable")[:1]].tolist()
            rows = rows[np.argsort(-(topic_scores + whole_scores / 2)[rows], kind="stable")]
            is_candidate[rows[:_MAX_TOPIC_PASSAGES]] = True
            for row in rows.tolist():
                topics_by_row.setdefault(row, []).append(topic)
    ranked_rows = _rank_with_diversity(np.flatnonzero(is_candidate), best_scores + whole_scores, best_topics)
    return [
        Candidate(
            row,
            float(max(best_scores[row], whole_scores[row])),
            topics[best_topics[row]].statement,
            topics_by_row.get(row, []),
        )
        for row in list(dict.fromkeys([*first_rows, *ranked_rows.tolist()]))[:_MAX_CANDIDATES]
    ]


def _is_readable(passage: TextUnit) -> bool:
    return not passage.document or (
        len(passage.text.split()) >= _MIN_PASSAGE_WORDS and not is_reference_matter(passage)
    )


def _find_sources(
    scores: np.ndarray, context_scores: np.ndarray, documents: np.ndarray, relevant_from: float
) -> np.ndarray:
    """Return whether each passage's document is a source for each topic, in shape (topic, passage).

    This excludes a manual on another subject, which has a topic's words in a few passages.
    """
    order = np.argsort(documents, kind="stable")
    _, starts, counts = np.unique(documents[order], return_index=True, return_counts=True)
    max_scores = np.maximum.reduceat(context_scores[:, order], starts, axis=1)
    mean_scores = np.maximum(
        *(np.add.reduceat(values[:, order], starts, axis=1) / counts for values in (scores, context_scores))
    )
    is_source = (max_scores >= _MIN_SOURCE_SCORE * relevant_from) | (
        mean_scores >= _MIN_SOURCE_MEAN_SCORE * relevant_from
    )
    return is_source[:, documents]


def _rank_with_diversity(rows: np.ndarray, priority: np.ndarray, topic_indices: np.ndarray) -> np.ndarray:
    """Sort `rows` by priority, decayed by rank within a topic, so that none consumes the whole budget."""
    rows = rows[np.lexsort((-priority[rows], topic_indices[rows]))]
    ranks = np.arange(len(rows)) - topic_indices[rows].searchsorted(topic_indices[rows])
    return rows[np.argsort(-priority[rows] * _RANK_DECAY**ranks, kind="stable")]
