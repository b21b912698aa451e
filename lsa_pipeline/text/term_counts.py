"""Document-term count matrices.

The matrix is the product of three sparse incidence matrices: texts x segments, segments x words and
words x terms. So each distinct segment is tokenized once, and each distinct word is stemmed once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, hstack

from lsa_pipeline.text.analyzer import SEPARATOR, TextAnalyzer
from lsa_pipeline.text.byte_flags import combine_byte_flags
from lsa_pipeline.text.spelling import lower_uppercase_prose

type _Factorizer = Callable[[list[str]], tuple[list[str], np.ndarray]]

_NON_ASCII, _NON_LOWERCASE = 1, 2
_BYTE_FLAGS = np.full(256, _NON_LOWERCASE, np.uint8)
_BYTE_FLAGS[ord("a") : ord("z") + 1], _BYTE_FLAGS[128:] = 0, _NON_ASCII


@dataclass(frozen=True)
class TermCounts:
    """The term frequencies of a batch of texts.

    Attributes:
        terms: The distinct terms.
        matrix: The float32 counts, of shape (text_count, term_count), with unsorted column indices.
        words: The distinct unstemmed forms of the terms.
        word_term_indices: The index in `terms` of each word's term, of shape (word_count,).
        word_counts: The occurrences of each word in all texts, of shape (word_count,).
    """

    terms: list[str]
    matrix: csr_array
    words: list[str]
    word_term_indices: np.ndarray
    word_counts: np.ndarray


def count_terms(
    texts: Sequence[str] | pa.Array, analyzer: TextAnalyzer, *, bigrams: bool = False
) -> TermCounts:
    """Count the terms of each text.

    Args:
        texts: An Arrow array uses the compiled pretokenizer, which repays loading Numba from a few megabytes.
        analyzer: Defines the terms.
        bigrams: Also count each pair of adjacent terms as a term.
    """
    needs_order = bigrams or bool(analyzer.phrases)
    if isinstance(texts, pa.Array):
        from lsa_pipeline.text.pretokenizer import pretokenize

        segments, stream, offsets = pretokenize(texts, punctuation=needs_order)
        factorize = _factorize_with_arrow
    else:
        segments, stream, offsets = _split_at_whitespace(texts)
        factorize = _factorize_with_dict
    words, segment_words = _tokenize_segments(segments, analyzer, needs_order, factorize)
    stems, is_term = analyzer.stem_words(words), analyzer.compute_term_mask(words)

    if needs_order:
        # Expand the stream to words, so that each word is a segment. Row indexing preserves column order.
        expanded = segment_words[stream]
        stream, offsets = expanded.indices, expanded.indptr[offsets]
        if analyzer.phrases:
            stream = _merge_phrases(analyzer, words, stems, stream, offsets)
            is_term = np.append(is_term, np.ones(len(words) - len(is_term), bool))
        segment_words = _create_incidence_matrix(np.arange(len(words)), np.arange(len(words) + 1), len(words))
    text_segments = _create_incidence_matrix(stream, offsets, segment_words.shape[0])

    word_counts = np.bincount(stream, minlength=segment_words.shape[0]) @ segment_words
    is_kept = is_term & (word_counts > 0)
    kept_indices, keep_flags = np.flatnonzero(is_kept), is_kept.tolist()
    terms, word_term_indices = factorize(list(compress(stems, keep_flags)))
    word_offsets = np.searchsorted(kept_indices, np.arange(len(words) + 1))
    word_terms = _create_incidence_matrix(word_term_indices, word_offsets, len(terms))
    matrix = text_segments @ (segment_words @ word_terms)
    if bigrams:
        term_indices = np.full(len(words), -1)
        term_indices[kept_indices] = word_term_indices
        matrix = _append_bigrams(matrix, terms, term_indices[stream], offsets)
    kept_words = list(compress(words, keep_flags))
    return TermCounts(
        terms, matrix, kept_words, word_term_indices, word_counts[kept_indices].astype(np.int64)
    )


def _split_at_whitespace(texts: Sequence[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the distinct segments, the texts as a stream of their indices, and the texts' offsets in it."""
    segment_lists = [lower_uppercase_prose(text.replace(SEPARATOR, " ")).split() for text in texts]
    segments, stream = _factorize_with_dict(list(chain.from_iterable(segment_lists)))
    return segments, stream, np.cumsum([0, *map(len, segment_lists)])


def _tokenize_segments(
    segments: list[str], analyzer: TextAnalyzer, punctuation: bool, factorize: _Factorizer
) -> tuple[list[str], csr_array]:
    """Return the distinct words, `SEPARATOR` first, and a matrix that lists each segment's words in order."""
    flags = combine_byte_flags(segments, _BYTE_FLAGS)
    # Most segments are one lowercase ASCII word, which is its own token.
    is_word = flags == 0
    tokens = [SEPARATOR, *compress(segments, is_word.tolist()), SEPARATOR]
    word_count = len(tokens) - 2
    # The analyzer is several times faster on a pure ASCII string, so those segments are tokenized separately.
    masks = [flags == _NON_LOWERCASE, flags & _NON_ASCII > 0]
    for mask in masks:
        text = SEPARATOR.join([*compress(segments, mask.tolist()), ""])
        tokens += analyzer.tokenize(text, punctuation=punctuation)
    words, word_indices = factorize(tokens)
    separators = np.flatnonzero(word_indices[1:] == 0)
    offsets = np.append(np.arange(word_count), separators - np.arange(len(separators)))
    matrix = _create_incidence_matrix(word_indices[word_indices != 0], offsets, len(words))
    order = np.concatenate([np.flatnonzero(mask) for mask in (is_word, *masks)])
    return words, matrix if (order[:-1] < order[1:]).all() else matrix[np.argsort(order, kind="stable")]


def _factorize_with_arrow(values: list[str]) -> tuple[list[str], np.ndarray]:
    """Like `_factorize_with_dict`, but faster and without the GIL. Its first call may import pandas."""
    codes = pa.array(values, pa.large_string()).dictionary_encode().indices.to_numpy()
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return list(compress(values, is_first.tolist())), codes


def _factorize_with_dict(values: list[str]) -> tuple[list[str], np.ndarray]:
    """Return the distinct values in order of first occurrence, and each value's index among them."""
    first_occurrences: dict[str, int] = {}
    first_indices = np.fromiter(map(first_occurrences.setdefault, values, count()), np.int32, len(values))
    codes = np.cumsum(first_indices == np.arange(len(values)), dtype=np.int32) - 1
    return list(first_occurrences), codes[first_indices]


def _create_incidence_matrix(
    column_indices: np.ndarray, row_offsets: np.ndarray, column_count: int
) -> csr_array:
    """Return a CSR matrix whose stored values are all 1. Duplicate entries are summed in products."""
    indices = column_indices.astype(np.int32, copy=False), row_offsets.astype(np.int32)
    return csr_array(
        (np.ones(len(column_indices), np.float32), *indices), shape=(len(row_offsets) - 1, column_count)
    )


def _merge_phrases(
    analyzer: TextAnalyzer, words: list[str], stems: list[str], stream: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return `stream` with each phrase replaced by one new word, padded with separators.

    The new words are appended to `words` and `stems`.
    """
    matches = analyzer.phrase_matcher.find_matches(stems, stream, offsets)
    merged = stream.copy()
    phrase_word_indices: dict[tuple[int, ...], int] = {}
    for start, length, phrase_index in zip(*(array.tolist() for array in matches), strict=True):
        word_indices = tuple(stream[start : start + length].tolist())
        if word_indices not in phrase_word_indices:
            phrase_word_indices[word_indices] = len(words)
            words.append(" ".join([words[index] for index in word_indices]))
            stems.append(analyzer.phrases[phrase_index])
        merged[start] = phrase_word_indices[word_indices]
        merged[start + 1 : start + length] = 0
    return merged


def _append_bigrams(
    matrix: csr_array, terms: list[str], stream: np.ndarray, offsets: np.ndarray
) -> csr_array:
    """Add a column, and a name in `terms`, for each bigram. `stream` has term indices, or -1 for no term."""
    rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    starts = np.flatnonzero((stream[:-1] >= 0) & (stream[1:] >= 0) & (rows[:-1] == rows[1:]))
    keys, columns = np.unique(stream[starts] << 32 | stream[starts + 1], return_inverse=True)
    terms += [f"{terms[key >> 32]} {terms[key & 0xFFFFFFFF]}" for key in keys.tolist()]
    counts = csr_array(
        (np.ones(len(starts), np.float32), (rows[starts], columns)), (matrix.shape[0], len(keys))
    )
    return hstack([matrix, counts], format="csr")
