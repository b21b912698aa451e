"""Coverage of a reference answer by each text, overall and for each of its clauses and words."""

from dataclasses import dataclass

import numpy as np
import regex

from lsa_pipeline.apps.grading.answer_batch import AnswerBatch
from lsa_pipeline.space import fuse_encoder_scores, interpolate_scores
from lsa_pipeline.text.sentence_splitter import split_sentences

_CLAUSE_BOUNDARY = regex.compile(r"[,;:]\s+|\n")
_COVERAGE_WEIGHT = 0.8  # the cosine has the remaining weight, and penalizes irrelevant additions
_COVERAGE_THRESHOLD = 0.5


@dataclass(frozen=True)
class ReferenceMatch:
    """The comparison of every text in a batch with one reference."""

    scores: np.ndarray  # (text_count,)
    clauses: np.ndarray  # (clause_count,) of str
    is_clause_missed: np.ndarray  # (text_count, clause_count)
    words: np.ndarray  # (word_count,) of str
    is_word_missed: np.ndarray  # (text_count, word_count)


def match_reference(batch: AnswerBatch, reference_row: int) -> ReferenceMatch:
    """Compare every text in `batch` with the text at `reference_row`."""
    space, columns = batch.space, batch.get_term_columns(reference_row)
    matches, weights = batch.compute_soft_matches(columns), batch.term_weights[columns]
    coverage = matches @ weights / weights.sum()
    reference_vector = batch.vectors[reference_row]
    cosines = (batch.vectors @ reference_vector).clip(0) if reference_vector.any() else coverage
    scores = interpolate_scores(coverage, cosines, _COVERAGE_WEIGHT)
    if space.encoder:
        similarities = space.sentence_likeness(batch.embeddings, batch.embeddings[[reference_row]])[:, 0]
        scores = fuse_encoder_scores(scores, similarities.clip(0))

    clauses = [
        clause
        for line in _CLAUSE_BOUNDARY.split(batch.texts[reference_row])
        for clause in split_sentences(line)
    ]
    clause_counts = space.count_terms(clauses)
    term_indices = {
        batch.terms[column]: index for index, column in enumerate(columns) if not batch.is_stop_word[column]
    }
    # A clause boundary can split a phrase into terms that the whole reference does not contain.
    shared_columns = [column for column, term in enumerate(clause_counts.terms) if term in term_indices]
    indices = [term_indices[clause_counts.terms[column]] for column in shared_columns]
    clause_weights = clause_counts.matrix[:, shared_columns].sign().toarray() * weights[indices]
    spellings = dict(zip(clause_counts.word_term_indices.tolist(), clause_counts.words, strict=True))
    return ReferenceMatch(
        # The square root models markers, who give most of the credit for the first correct points.
        np.sqrt(scores).clip(0, 1),
        np.array(clauses, object),
        matches[:, indices] @ clause_weights.T < _COVERAGE_THRESHOLD * clause_weights.sum(axis=1),
        np.array([spellings[column] for column in shared_columns], object),
        matches[:, indices] < _COVERAGE_THRESHOLD,
    )
