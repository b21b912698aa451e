"""Retrieval of candidate entries for a passage, and their features.

The feature names are keys of weights.json, and so part of the extractor's fingerprint:

    opening           cosine with the passage's opening
    nearest phrase    largest cosine with a phrase
    largest share     largest log probability that a phrase's softmax over entries assigns to the entry
    all shares        log of the sum of those probabilities over the phrases
    keywords          TF-IDF cosine with the passage
    name's terms      largest IDF-weighted fraction of a name's terms in one sentence
    name's meaning    the same, with partial credit for similar phrases
    label's meaning   the same for the label, over the whole passage
    label             has an exact, non-nested mention of a label
    rarity            largest IDF of an exact mention
    proper name       has an exact, capitalized mention that does not start a sentence
    latin name        has a capitalized, non-nested ASCII mention
    common word       has a lower-case mention of a capitalized name
    breadth           `KeywordIndex.breadth`
    broad mention     the same, if the entry is mentioned
    company           mean cosine with the other top candidates
    skill cue         largest cosine of the opening with a skill prototype
    aside             largest cosine of the opening with an off-topic prototype
    aside phrase      the same for the entry's nearest phrase
    taxonomy's size   log of the number of entries
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.apps.skills.embeddings import TaxonomyEmbeddings
from lsa_pipeline.apps.skills.keyword_index import KeywordIndex, concatenate_ranges
from lsa_pipeline.apps.skills.passages import Passage
from lsa_pipeline.apps.skills.tokenization import SENTENCE

_BASE_CANDIDATE_COUNT = 80  # plus one for each word
_FITTED_TAXONOMY_SIZE_RANGE = 200, 14_000
_COHERENCE_CANDIDATE_COUNT = 10
_INVERSE_TEMPERATURE = 15  # of a phrase's softmax over the entries
_NULL_ENTRY_COSINE = (
    0.6  # a "no entry" class in that softmax, so that a poor best match gets a low probability
)
_NAMED_FEATURE_MINIMUMS = {"nearest phrase": 0.8, "largest share": -0.1, "all shares": 0.5}
_UNRELATED_COSINE, _SYNONYM_COSINE = 0.3, 0.9  # between a phrase and a term


@dataclass(frozen=True)
class Candidates:
    """The candidate entries for one passage. Each array has shape (candidate_count,)."""

    rows: np.ndarray  # in the taxonomy, ascending
    features: dict[str, np.ndarray]
    nearest_phrase_indices: np.ndarray  # -1 if no phrase has a positive cosine
    is_named: np.ndarray  # the passage contains the label, or another distinctive name


def retrieve_candidates(
    passage: Passage, vectors: np.ndarray, index: KeywordIndex, embeddings: TaxonomyEmbeddings, min_count: int
) -> Candidates:
    """Select at least `min_count` entries and all mentioned ones, and compute their features.

    `vectors` has shape (1 + phrase_count, dimensions): the opening, then at least one phrase.
    """
    cosines = vectors @ embeddings.entry_vectors
    phrase_cosines = cosines[1:]
    probabilities = np.exp(_INVERSE_TEMPERATURE * phrase_cosines)
    probabilities /= probabilities.sum(axis=1, keepdims=True) + np.float32(
        np.exp(_INVERSE_TEMPERATURE * _NULL_ENTRY_COSINE)
    )
    features = {
        "opening": cosines[0],
        "nearest phrase": phrase_cosines.max(axis=0),
        "largest share": np.log(probabilities.max(axis=0)) / _INVERSE_TEMPERATURE,
        "keywords": index.compute_cosines(passage.words.terms),
    }
    retrieval_scores = np.sum([*features.values(), features["keywords"]], axis=0)
    count = min(max(min_count, _BASE_CANDIDATE_COUNT + len(passage.words)), len(retrieval_scores))
    rows = np.union1d(
        np.argpartition(-retrieval_scores, count - 1)[:count],
        index.name_entry_rows[passage.mentions.name_indices],
    )
    nearest_phrases = phrase_cosines[:, rows].argmax(axis=0)
    off_topic_cosines = (vectors @ embeddings.off_topic_prototypes.T).max(axis=1)
    features = {
        **{name: values[rows] for name, values in features.items()},
        "all shares": np.log1p(4 * probabilities[:, rows].sum(axis=0)),
        **_compute_coverage_features(passage, vectors[1:], rows, index, embeddings),
        **_compute_mention_features(passage, rows, index),
        "breadth": index.breadth[rows],
        "company": _compute_coherence(embeddings.entry_vectors[:, rows], retrieval_scores[rows]),
        "skill cue": np.full(len(rows), (embeddings.skill_prototypes @ vectors[0]).max()),
        "aside": np.full(len(rows), off_topic_cosines[0]),
        "taxonomy's size": np.full(
            len(rows), np.log(np.clip(len(retrieval_scores), *_FITTED_TAXONOMY_SIZE_RANGE))
        ),
        "aside phrase": off_topic_cosines[1:][nearest_phrases],
    }
    is_named = np.isin(rows, index.find_named_entries(passage.mentions))
    # Only labels are encoded, so an entry mentioned by another name must not lose by its label's low cosine.
    for name, minimum in _NAMED_FEATURE_MINIMUMS.items():
        features[name][is_named] = features[name][is_named].clip(minimum)
    return Candidates(rows, features, np.where(features["nearest phrase"] > 0, nearest_phrases, -1), is_named)


def _compute_coherence(entry_vectors: np.ndarray, retrieval_scores: np.ndarray) -> np.ndarray:
    """Return the mean cosine with the other top candidates, which separates data from oil "pipelines"."""
    top_indices = np.argsort(-retrieval_scores, kind="stable")[:_COHERENCE_CANDIDATE_COUNT]
    cosines = entry_vectors[:, top_indices].T @ entry_vectors
    cosines[np.arange(len(top_indices)), top_indices] = 0
    return cosines.sum(axis=0) / _COHERENCE_CANDIDATE_COUNT


def _compute_coverage_features(
    passage: Passage,
    phrase_vectors: np.ndarray,
    rows: np.ndarray,
    index: KeywordIndex,
    embeddings: TaxonomyEmbeddings,
) -> dict[str, np.ndarray]:
    starts, stops = index.name_offsets[rows], index.name_offsets[rows + 1]
    names = index.name_matrix[concatenate_ranges(starts, stops)]
    used_columns, compact_indices = np.unique(names.indices, return_inverse=True)
    names = csr_array((names.data, compact_indices, names.indptr), (names.shape[0], len(used_columns)))
    sentence_ids, columns = passage.words.get_segment_ids(SENTENCE), index.get_columns(passage.words.terms)
    is_used = np.isin(columns, used_columns)
    exact_matches = np.zeros((len(used_columns), sentence_ids[-1] + 1), np.float32)
    exact_matches[np.searchsorted(used_columns, columns[is_used]), sentence_ids[is_used]] = 1
    similarities = (
        (phrase_vectors @ embeddings.term_vectors[used_columns].T - _UNRELATED_COSINE)
        / (_SYNONYM_COSINE - _UNRELATED_COSINE)
    ).clip(0, 1)
    soft_matches = exact_matches.T.copy()  # (sentence_count, term_count)
    for sentence_id, row in zip(sentence_ids[passage.phrase_spans[:, 0]], similarities, strict=True):
        np.maximum(soft_matches[sentence_id], row, out=soft_matches[sentence_id])
    label_indices = np.cumsum(stops - starts) - (stops - starts)
    return {
        "name's terms": np.maximum.reduceat((names @ exact_matches).max(axis=1), label_indices),
        "name's meaning": np.maximum.reduceat((names @ soft_matches.T).max(axis=1), label_indices),
        "label's meaning": (names @ soft_matches.max(axis=0))[label_indices],
    }


def _compute_mention_features(
    passage: Passage, rows: np.ndarray, index: KeywordIndex
) -> dict[str, np.ndarray]:
    mentions, texts = passage.mentions, passage.get_span_texts(passage.mentions.spans)
    entry_rows = index.name_entry_rows[mentions.name_indices]
    has_capital = np.array([not text.islower() for text in texts], bool)
    mention_features = {
        "label": mentions.is_exact & ~mentions.is_nested & index.is_label[mentions.name_indices],
        "rarity": mentions.is_exact * index.name_rarity[mentions.name_indices].clip(max=1),
        "proper name": mentions.is_exact
        & has_capital
        & (passage.words.boundaries[mentions.spans[:, 0]] < SENTENCE),
        "latin name": ~mentions.is_nested & has_capital & np.array([text.isascii() for text in texts], bool),
        "common word": mentions.is_case_mismatch,
        # A broad skill is often implied without a mention, and its name often occurs incidentally.
        "broad mention": index.breadth[entry_rows],
    }
    features = {name: np.zeros(len(rows)) for name in mention_features}
    for name, values in mention_features.items():
        np.maximum.at(features[name], np.searchsorted(rows, entry_rows), values)
    return features
