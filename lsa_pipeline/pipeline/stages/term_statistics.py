"""Per-term sums of one block. Added over all blocks, they give the vocabulary and the global weights.

A statistics table has the columns word, term and SUM_COLUMNS:

    documents    texts that contain the term; compared with `min_documents`
    occurrences  occurrences of the word
    rows         matrix rows that contain the term, composed objects included
    tf           sum of the term's counts, in fixed point
    tf_log_tf    sum of count * log(count), in fixed point
"""

import numpy as np
import pyarrow as pa

from lsa_pipeline.pipeline.blocks import CountMatrix
from lsa_pipeline.text.term_counts import TermCounts
from lsa_pipeline.utils.arrays import find_first_indices, find_indices

# Integer sums are associative, so the division into shards cannot change a weight.
FIXED_POINT_UNIT = 2.0**-24
WEIGHT_COLUMNS = "rows", "tf", "tf_log_tf"
SUM_COLUMNS = "documents", "occurrences", *WEIGHT_COLUMNS


def compute_text_statistics(text_counts: TermCounts, counts: CountMatrix, are_matrix_rows: bool) -> pa.Table:
    """Return a statistics table with a row for each word. A term's sums are on the row of its first word.

    If not `are_matrix_rows`, only the occurrences are set: the other sums come from the composed objects.
    """
    terms, sums = counts.terms, _compute_weight_sums(counts)
    # Bigrams follow the other terms. They have no word, so each serves as its own.
    first_bigram = int(text_counts.word_term_indices.max(initial=-1)) + 1
    term_indices = np.concatenate([text_counts.word_term_indices, np.arange(first_bigram, len(terms))])
    carries_sums = np.zeros(len(term_indices), np.int64)
    carries_sums[find_first_indices(term_indices, len(terms))] = are_matrix_rows
    bigram_counts = sums["tf"][first_bigram:] // _to_fixed_point(np.ones(1))
    return pa.table(
        {
            "word": pa.concat_arrays([pa.array(text_counts.words, pa.string()), terms[first_bigram:]]),
            "term": terms.take(term_indices),
            "documents": sums["rows"][term_indices] * carries_sums,
            "occurrences": np.append(text_counts.word_counts, bigram_counts),
            **{name: sums[name][term_indices] * carries_sums for name in WEIGHT_COLUMNS},
        }
    )


def compute_composed_statistics(counts: CountMatrix, text_counts: CountMatrix) -> pa.Table:
    """Return the statistics table of composed objects, whose own texts have `text_counts`.

    All `counts` affect a term's weight, but only `text_counts` count towards `min_documents`.
    """
    columns = find_indices(text_counts.terms, counts.terms)[text_counts.matrix.indices]
    document_counts = np.bincount(columns, minlength=len(counts.terms))
    return pa.table(
        {
            "word": counts.terms,
            "term": counts.terms,
            "documents": document_counts,
            "occurrences": np.zeros_like(document_counts),
            **_compute_weight_sums(counts),
        }
    )


def sum_by_group(group_indices: np.ndarray, values: np.ndarray, group_count: int) -> np.ndarray:
    """Return the exact int64 sum of `values` in each group. `np.bincount` would round through float64."""
    sums = np.zeros(group_count, np.int64)
    np.add.at(sums, group_indices, values)
    return sums


def _to_fixed_point(values: np.ndarray) -> np.ndarray:
    return np.rint(values / FIXED_POINT_UNIT).astype(np.int64)


def _compute_weight_sums(counts: CountMatrix) -> dict[str, np.ndarray]:
    columns, term_count = counts.matrix.indices, len(counts.terms)
    row_counts = np.bincount(columns, minlength=term_count)
    non_unit = np.flatnonzero(counts.matrix.data != 1)  # most counts are 1, for which tf * log(tf) is 0
    tf = counts.matrix.data[non_unit].astype(np.float32).astype(np.float64)
    return {
        "rows": row_counts,
        "tf": _to_fixed_point(row_counts)
        + sum_by_group(columns[non_unit], _to_fixed_point(tf - 1), term_count),
        "tf_log_tf": sum_by_group(
            columns[non_unit], _to_fixed_point(tf * np.log(tf.clip(1e-300))), term_count
        ),
    }
