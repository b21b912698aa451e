"""Detection of off-topic, keyword-stuffed and copied answers, which need review whatever their score."""

from itertools import batched

import numpy as np

from lsa_pipeline.apps.grading.answer_batch import AnswerBatch
from lsa_pipeline.space import interpolate_scores

# Shorter answers are often identical, or plain lists, for legitimate reasons.
_MIN_COPY_WORD_COUNT, _MIN_STUFFING_WORD_COUNT = 10, 7
_MIN_KEYWORD_RUN_LENGTH = 15  # consecutive words without a stop word
_MIN_COPIED_TRIGRAM_FRACTION = 0.7
_CHUNK_ROW_COUNT = 256
# Word counts, and the hybrid score that unrelated texts of those lengths rarely reach.
_BASELINE_SCORE_BY_LENGTH = (10, 150), (0.06, 0.15)
_MAX_RELEVANCE_THRESHOLD = 0.25
_MIN_THRESHOLD_FACTOR = 0.7
_PARAPHRASE_THRESHOLD = 0.5  # encoder similarity; 1% of answers on another topic of the same course reach it
_MIN_EXAMPLE_COUNT = 5


def compute_relevance(batch: AnswerBatch, marks: np.ndarray, reference_rows: range) -> np.ndarray:
    """Return each text's similarity to the subject, scaled so that a value below 1 is off topic.

    The first `len(marks)` rows of `batch` are the marked examples.
    """
    # Examples with the lowest mark may be off topic themselves, so they are used only if others are few.
    example_rows = np.flatnonzero(marks > marks.min(initial=np.inf))
    example_rows = example_rows if len(example_rows) >= _MIN_EXAMPLE_COUNT else np.arange(len(marks))
    exemplar_rows = np.append(example_rows, reference_rows).astype(np.int64)
    vectors, keyword_vectors = batch.vectors[exemplar_rows].T, batch.keyword_vectors[exemplar_rows].T.tocsr()
    best_scores, is_paraphrase = np.empty(len(batch.texts)), np.zeros(len(batch.texts), bool)
    for rows in map(np.array, batched(range(len(batch.texts)), _CHUNK_ROW_COUNT, strict=False)):
        is_other_text = rows[:, None] != exemplar_rows
        scores = interpolate_scores(
            batch.vectors[rows] @ vectors, (batch.keyword_vectors[rows] @ keyword_vectors).toarray(), 0.5
        )
        best_scores[rows] = (scores * is_other_text).max(axis=1).clip(0)
        if batch.space.encoder:
            similarities = batch.space.sentence_likeness(
                batch.embeddings[rows], batch.embeddings[exemplar_rows]
            )
            is_paraphrase[rows] = (similarities * is_other_text).max(axis=1) >= _PARAPHRASE_THRESHOLD
    thresholds = np.interp(
        np.minimum(batch.word_counts, np.median(batch.word_counts[exemplar_rows])), *_BASELINE_SCORE_BY_LENGTH
    )
    if len(example_rows) >= _MIN_EXAMPLE_COUNT:
        thresholds = np.maximum(
            thresholds, min(0.4 * np.median(best_scores[example_rows]), _MAX_RELEVANCE_THRESHOLD)
        )
    relevance = np.maximum(best_scores / thresholds, is_paraphrase)
    # Where an example with a good mark falls below the threshold, good answers vary more than it assumes.
    good_rows = np.flatnonzero(marks > marks.max(initial=0) / 2)
    return relevance / max(relevance[good_rows].min(initial=1), _MIN_THRESHOLD_FACTOR)


def detect_keyword_stuffing(batch: AnswerBatch, exemplar_rows: range) -> np.ndarray:
    """Return a mask of the texts that list keywords without function words, or repeat a few terms.

    The thresholds are relative to `exemplar_rows` (examples and references), since a question may ask for
    just such a list.
    """
    word_counts, stop_words = batch.word_counts.clip(1), batch.space.rule.stop_words
    run_lengths = np.array([_measure_longest_keyword_run(words, stop_words) for words in batch.words])
    is_keyword_list = (
        (run_lengths >= _MIN_KEYWORD_RUN_LENGTH) | (run_lengths == word_counts) if stop_words else False
    )
    term_counts = (batch.counts @ ~batch.is_stop_word).clip(1)
    # Guiraud's index: in normal text, the number of distinct terms is well above the root of their count.
    diversity = batch.binary_counts @ ~batch.is_stop_word / np.sqrt(term_counts)
    unique_fractions = batch.deduplicated_lengths / word_counts
    return (word_counts >= _MIN_STUFFING_WORD_COUNT) & (
        (is_keyword_list & (run_lengths > 1.5 * np.quantile(run_lengths[exemplar_rows], 0.9)))
        | (unique_fractions < 0.6 * np.median(unique_fractions[exemplar_rows]))
        | (
            (term_counts >= _MIN_STUFFING_WORD_COUNT)
            & (diversity < min(1.3, 0.7 * np.median(diversity[exemplar_rows])))
        )
    )


def _measure_longest_keyword_run(words: list[str], stop_words: frozenset[str]) -> int:
    stop_indices = [index for index, word in enumerate(words) if word in stop_words]
    return int(np.diff([-1, *stop_indices, len(words)]).max()) - 1


def find_near_copies(batch: AnswerBatch, answer_rows: range) -> dict[int, int]:
    """Map the row of each answer whose trigrams are mostly in one other text to that text's row."""
    trigrams, source_rows = batch.trigrams, dict[int, int]()
    postings, trigram_counts = trigrams.T.tocsr(), np.diff(trigrams.indptr)
    eligible_rows = (row for row in answer_rows if batch.deduplicated_lengths[row] >= _MIN_COPY_WORD_COUNT)
    for rows in map(np.array, batched(eligible_rows, _CHUNK_ROW_COUNT, strict=False)):
        overlaps = (trigrams[rows] @ postings).toarray()
        overlaps[np.arange(len(rows)), rows] = 0
        is_copy = overlaps.max(axis=1) >= _MIN_COPIED_TRIGRAM_FRACTION * trigram_counts[rows]
        source_rows.update(
            zip(rows[is_copy].tolist(), overlaps.argmax(axis=1)[is_copy].tolist(), strict=True)
        )
    return source_rows
