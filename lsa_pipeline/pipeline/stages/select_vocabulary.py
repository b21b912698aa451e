"""The vocabulary stage: select and weight the terms. Only the selected terms reach the driver."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.errors import InputError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.executors.base import Executor, as_arguments
from lsa_pipeline.pipeline.executors.shuffle import Partition, Shuffler, compute_partition_count
from lsa_pipeline.pipeline.stages.compose_objects import Corpus
from lsa_pipeline.pipeline.stages.term_statistics import (
    FIXED_POINT_UNIT,
    SUM_COLUMNS,
    WEIGHT_COLUMNS,
    sum_by_group,
)
from lsa_pipeline.text.weighting import Weighting, compute_global_weights
from lsa_pipeline.utils.arrays import factorize_values, find_first_indices
from lsa_pipeline.utils.arrow import serialize_parquet

STAGE_VERSION = 1  # increase when the same statistics and settings give another result


class Vocabulary(Struct, frozen=True):
    """The selected terms, most frequent first. `file` is the Parquet file to publish."""

    file: StoredFile
    notices: list[str]


def select_vocabulary(context: StageContext, corpus: Corpus) -> Vocabulary:
    """Select and weight the terms of `corpus`. Raises InputError if no term has a positive weight."""
    return context.run_cached(
        "vocabulary",
        STAGE_VERSION,
        Vocabulary,
        compute_vocabulary,
        corpus.term_statistics,
        sum(block.row_count for block in corpus.matrix_blocks),
        context.config.min_documents,
        context.config.max_terms,
        context.config.weighting,
    )


def compute_vocabulary(
    entry: CacheEntry,
    executor: Executor,
    statistics_files: list[StoredFile],
    row_count: int,
    min_documents: int,
    max_terms: int,
    weighting: Weighting,
) -> Vocabulary:
    """Write the vocabulary of a matrix with `row_count` rows to `entry`."""
    terms, threshold = select_frequent_terms(
        executor, entry.directory, statistics_files, min_documents, max_terms
    )
    if not len(terms):
        raise InputError(
            f"No term occurs in min_documents={min_documents} or more texts, so the vocabulary is empty. "
            "Add texts, or lower min_documents."
            if threshold == min_documents
            else f"More than max_terms={max_terms:,} terms tie for the highest document frequency. "
            "Raise max_terms."
        )
    row_counts, tf, tf_log_tf = (terms[name].to_numpy() for name in WEIGHT_COLUMNS)
    weights = compute_global_weights(
        weighting, row_count, row_counts, tf * FIXED_POINT_UNIT, tf_log_tf * FIXED_POINT_UNIT
    )
    if not weights.any():
        raise InputError(
            "Every term is spread evenly over the texts, so all log-entropy weights are zero. "
            "Add texts that differ, or set `weighting: tf-idf`."
        )
    table = terms.drop_columns(list(WEIGHT_COLUMNS)).append_column("weight", pa.array(weights))
    notice = f"max_terms ({max_terms:,}) leaves out terms in fewer than {threshold:,} texts."
    file = entry.write_bytes(serialize_parquet(table), len(table))
    return Vocabulary(file, [notice] if threshold > min_documents else [])


def select_frequent_terms(
    executor: Executor,
    cache_directory: Directory,
    statistics_files: list[StoredFile],
    min_documents: int,
    max_terms: int,
) -> tuple[pa.Table, int]:
    """Return the summed statistics of the most frequent terms, and the document frequency threshold used.

    The threshold is the lowest one from `min_documents` up that leaves at most `max_terms` terms. Terms
    with equal frequency are thus kept or dropped together, and spelling never decides.
    """
    partition_count = compute_partition_count(sum(file.rows for file in statistics_files))
    with Shuffler(executor, cache_directory) as shuffler:
        partitions = shuffler.partition_by_key(statistics_files, "term", partition_count)
        calls = [(partition, min_documents) for partition in partitions if partition.segments]
        merged = as_arguments(executor.submit_tasks(_merge_statistics, calls))
        histogram: Counter[int] = sum(executor.run_tasks(_compute_histogram, zip(merged)), Counter())
        threshold = _find_threshold(histogram, min_documents, max_terms)
        terms = pa.concat_tables(executor.run_tasks(_filter_terms, [(table, threshold) for table in merged]))
    # With frequent terms first, the sparse products find most of their panel rows in the CPU cache.
    return terms.sort_by([("documents", "descending"), ("term", "ascending")]), threshold


def _find_threshold(histogram: Counter[int], min_documents: int, max_terms: int) -> int:
    term_count = 0
    for document_count in sorted(histogram, reverse=True):
        term_count += histogram[document_count]
        if term_count > max_terms:
            return document_count + 1
    return min_documents


def _merge_statistics(partition: Partition, min_documents: int) -> pa.Table:
    """Return one row for each term in `min_documents` or more texts, with its most frequent word."""
    table = pa.concat_tables(partition.read_tables())
    terms, term_codes = factorize_values(table["term"])
    sums = {name: sum_by_group(term_codes, table[name].to_numpy(), len(terms)) for name in SUM_COLUMNS}
    is_selected = sums["documents"] >= min_documents

    words, word_codes = factorize_values(table["word"])
    word_counts = sum_by_group(word_codes, table["occurrences"].to_numpy(), len(words))
    word_terms = term_codes[find_first_indices(word_codes, len(words))]
    max_counts = np.zeros(len(terms), np.int64)
    np.maximum.at(max_counts, word_terms, word_counts)
    top_words = np.flatnonzero((word_counts == max_counts[word_terms]) & is_selected[word_terms])
    # Among the equally frequent words of a term, the first in sort order is chosen.
    is_tied = np.bincount(word_terms[top_words], minlength=len(terms))[word_terms[top_words]] > 1
    top_words[is_tied] = top_words[is_tied][pc.sort_indices(words.take(top_words[is_tied])).to_numpy()]
    selected = np.flatnonzero(is_selected)
    display_words = top_words[find_first_indices(word_terms[top_words], len(terms))[selected]]
    return pa.table(
        {
            "term": terms.take(selected),
            "word": words.take(display_words),
            **{name: sums[name][selected] for name in SUM_COLUMNS},
        }
    )


def _compute_histogram(table: pa.Table) -> Counter[int]:
    """Count the terms by their document frequency."""
    frequencies, term_counts = np.unique(table["documents"].to_numpy(), return_counts=True)
    return Counter(dict(zip(frequencies.tolist(), term_counts.tolist(), strict=True)))


def _filter_terms(table: pa.Table, min_documents: int) -> pa.Table:
    return table.filter(pc.greater_equal(table["documents"], min_documents))
