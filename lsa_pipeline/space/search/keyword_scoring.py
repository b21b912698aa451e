"""Keyword scores of a query, from the postings of its terms.

An object with text is scored by BM25, divided by the query's maximum possible score. A composed object is
scored by the cosine of its log counts with those of the query, which are weighted by a power of the idf.
"""

from collections.abc import Mapping

import numpy as np

from lsa_pipeline.space.search.query_parser import Query
from lsa_pipeline.space.storage.inverted_index import SparseScores
from lsa_pipeline.space.storage.kind_reader import KindReader
from lsa_pipeline.text.bm25 import compute_idf

Postings = Mapping[str, SparseScores]

# A term that contains a digit and occurs in at most this many objects is an identifier, and is boosted.
_MAX_IDENTIFIER_FREQUENCY, _IDENTIFIER_BOOST = 10, 3.0
# For composed objects. In a blend, the lower exponent keeps one rare word from outweighing all others.
_IDF_EXPONENT, _BLENDED_IDF_EXPONENT = 2.0, 1.5
_LABEL_WEIGHT = 0.2  # the share of titles and descriptions in the keyword score of a blend


def compute_query_weights(
    query: Query, kind: KindReader, postings: Postings, idf_exponent: float = _IDF_EXPONENT
) -> np.ndarray:
    """Return the normalized weight of each of `query.terms`."""
    frequencies = [len(postings[term].rows) for term in query.terms]
    idf = compute_idf(np.array(frequencies), kind.object_count)
    weights = np.log1p(query.counts) * (idf**idf_exponent if kind.is_composed else idf)
    for index, term in enumerate(query.terms):
        if 0 < frequencies[index] <= _MAX_IDENTIFIER_FREQUENCY and any(map(str.isdigit, term)):
            weights[index] *= _IDENTIFIER_BOOST
    return (weights / (np.sqrt(weights @ weights) if kind.is_composed else weights.sum())).astype(np.float32)


def score_keywords(query: Query, kind: KindReader, postings: Postings, *, is_blended: bool) -> SparseScores:
    """Return the scores of the objects that contain one of `query.terms`; in a blend, also in a label."""
    exponent = _BLENDED_IDF_EXPONENT if is_blended else _IDF_EXPONENT
    weights = compute_query_weights(query, kind, postings, exponent)
    fields = [(postings, weights)]
    if is_blended and kind.label_index:
        label_postings = kind.label_index.get_postings(query.terms)
        fields = [(postings, (1 - _LABEL_WEIGHT) * weights), (label_postings, _LABEL_WEIGHT * weights)]
    totals = np.zeros(kind.object_count, np.float32)
    for field_postings, field_weights in fields:
        for term, weight in zip(query.terms, field_weights, strict=True):
            np.add.at(totals, field_postings[term].rows, field_postings[term].scores * weight)
    (rows,) = (totals > 0).nonzero()
    return SparseScores(rows, totals.take(rows))
