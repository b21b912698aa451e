"""Features of each text for the grading regression: content, style and relevance to the subject."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.apps.grading.answer_batch import AnswerBatch
from lsa_pipeline.text.sentence_splitter import split_sentences

_MAX_FEATURE_TERMS = 1000
_MIN_LONG_WORD_LENGTH = 7


@dataclass(frozen=True)
class FeatureGroups:
    """Feature matrices with one row for each text. The matrices of a group have equal weight."""

    content: list[np.ndarray | csr_array]
    style: list[np.ndarray]
    subject: list[np.ndarray]


def extract_features(
    batch: AnswerBatch, example_count: int, reference_scores: np.ndarray | None
) -> FeatureGroups:
    """Compute every text's features. Only the first `example_count` rows determine terms and scaling."""
    frequencies = batch.binary_counts[:example_count].sum(axis=0)
    ranked_columns = sorted(
        np.flatnonzero(frequencies),
        key=lambda column: (-frequencies[column] * batch.term_weights[column], batch.terms[column]),
    )
    columns = np.array(ranked_columns[:_MAX_FEATURE_TERMS], np.int64)
    matches, term_weights = batch.compute_soft_matches(columns), batch.term_weights[columns]

    # The terms of the other marked examples serve as an implicit reference answer.
    other_frequencies = np.tile(frequencies[columns], (len(matches), 1))
    other_frequencies[:example_count] -= batch.binary_counts[:example_count][:, columns].toarray()
    consensus = np.square(other_frequencies) * term_weights * ~batch.is_stop_word[columns]
    subject = [np.sqrt((matches * consensus).sum(axis=1) / consensus.sum(axis=1).clip(1e-9))]
    if reference_scores is not None:
        subject.append(reference_scores)
    content = [batch.vectors, batch.keyword_vectors, matches * np.sqrt(term_weights)]
    if batch.space.encoder:
        content += [batch.embeddings] * len(content)  # a total weight of 0.5, as in all hybrid scores
    return FeatureGroups(
        content,
        [_standardize_features(features, example_count) for features in _extract_style_features(batch)],
        [_standardize_features(subject, example_count)],
    )


def _extract_style_features(batch: AnswerBatch) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the features of length and vocabulary size, and those of word and sentence complexity."""
    has_term, lengths, word_counts = (
        batch.binary_counts,
        batch.deduplicated_lengths,
        batch.word_counts.clip(1),
    )
    distinct_counts = has_term.sum(axis=1)
    weight_sums = has_term @ (batch.in_vocabulary * batch.term_weights)
    word_lengths = [np.array([len(word) for word in set(words)] or [0]) for words in batch.words]
    sentence_counts = np.array([len(set(split_sentences(text))) for text in batch.texts])
    size_features = [
        np.log1p(lengths),
        np.sqrt(lengths),
        np.log1p(distinct_counts),
        np.sqrt(weight_sums),
        distinct_counts / np.sqrt(lengths + 1),
        np.sqrt([(row >= _MIN_LONG_WORD_LENGTH).sum() for row in word_lengths]),
        np.log1p(sentence_counts),
    ]
    complexity_features = [
        np.array([row.mean() for row in word_lengths]),
        weight_sums / (has_term @ batch.in_vocabulary).clip(1),  # mean word rarity
        has_term
        @ (~batch.is_stop_word & ~batch.in_vocabulary)
        / distinct_counts.clip(1),  # mostly misspellings
        batch.counts @ batch.is_stop_word / word_counts,
        np.log1p(lengths / sentence_counts.clip(1)),
        np.sqrt(np.array([text.count(",") + text.count(";") for text in batch.texts]) / word_counts),
    ]
    return size_features, complexity_features


def _standardize_features(features: list[np.ndarray], example_count: int) -> np.ndarray:
    """Return z-scores, clipped to one deviation beyond the examples' range so that extremes gain nothing."""
    matrix = np.column_stack(features).astype(np.float64)
    examples = matrix[:example_count]
    deviations = examples.std(axis=0)
    matrix = matrix.clip(examples.min(axis=0) - deviations, examples.max(axis=0) + deviations)
    return (matrix - examples.mean(axis=0)) / deviations.clip(1e-6)
