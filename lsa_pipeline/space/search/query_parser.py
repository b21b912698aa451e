"""The analysis of query text into terms, their surface forms and a latent vector."""

from itertools import compress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lsa_pipeline.space.storage.embeddings import VersionEncoder
from lsa_pipeline.space.vectorizer import Vectorizer
from lsa_pipeline.text.term_sequences import extract_term_sequences


class Query(NamedTuple):
    text: str
    terms: list[str]  # distinct, in order of first occurrence
    words: list[str]  # each term's first surface form
    counts: np.ndarray
    columns: np.ndarray  # each term's index in the vocabulary, or -1
    vector: np.ndarray | None  # the unit latent vector; None if the projection is zero
    term_vectors: np.ndarray  # of the whole vocabulary
    embedding: np.ndarray | None = None  # None without an encoder, or for a text without a word
    baseline_cosine: float = 0.0  # of `embedding` with that of an unrelated text

    @property
    def unknown_words(self) -> list[str]:
        return list(compress(self.words, (self.columns < 0).tolist()))


_last_queries = WeakKeyDictionary[Vectorizer, Query]()


def parse_queries(vectorizer: Vectorizer, texts: list[str]) -> list[Query]:
    """Return a query for each text, without a sentence embedding."""
    if len(texts) != 1:
        return _parse_batch(vectorizer, texts)
    # A search, its explanation and its unknown words all parse the same text.
    if not (query := _last_queries.get(vectorizer)) or query.text != texts[0]:
        query = _last_queries[vectorizer] = _parse_batch(vectorizer, texts)[0]
    return [query]


def _parse_batch(vectorizer: Vectorizer, texts: list[str]) -> list[Query]:
    terms: list[str] = []
    word_lists: list[list[str]] = []
    spans = []
    for sequence in extract_term_sequences(vectorizer.analyzer, texts):
        words_by_term: dict[str, list[str]] = {}
        for term, word in sequence:
            words_by_term.setdefault(term, []).append(word)
        spans.append(slice(len(terms), len(terms) + len(words_by_term)))
        terms += words_by_term
        word_lists += words_by_term.values()
    words, counts = [forms[0] for forms in word_lists], np.array(list(map(len, word_lists)), np.float32)
    columns = vectorizer.find_columns(terms)
    vectors = vectorizer.project_spans(vectorizer.compute_weights(counts, columns, 0), columns, spans)
    return [
        Query(
            text,
            terms[span],
            words[span],
            counts[span],
            columns[span],
            vector if is_nonzero else None,
            vectorizer.term_vectors,
        )
        for text, span, vector, is_nonzero in zip(
            texts, spans, vectors, vectors.any(axis=1).tolist(), strict=True
        )
    ]


def add_embeddings(queries: list[Query], encoder: VersionEncoder) -> list[Query]:
    """Return `queries` with the sentence embeddings of their texts."""
    # An encoder returns a nonzero embedding even for pure punctuation, so such texts are blanked.
    texts = [query.text if any(map(str.isalnum, query.text)) else "" for query in queries]
    embeddings = encoder.encode(texts, "query")
    baseline = encoder.model.baseline_cosine
    return [
        query._replace(embedding=embedding, baseline_cosine=baseline) if embedding.any() else query
        for query, embedding in zip(queries, embeddings, strict=True)
    ]


def embed_with_unknown_penalty(vectorizer: Vectorizer, texts: list[str]) -> np.ndarray:
    """Return the latent vectors of `texts`, each scaled by `norm(known weights) / norm(all weights)`."""
    vectors = np.zeros((len(texts), vectorizer.term_vectors.shape[1]), np.float32)
    for vector, query in zip(vectors, parse_queries(vectorizer, texts), strict=True):
        if query.vector is not None:
            squares = (
                vectorizer.compute_weights(query.counts, query.columns, vectorizer.unknown_term_weight) ** 2
            )
            vector[:] = query.vector * (squares[query.columns >= 0].sum() / squares.sum()) ** 0.5
    return vectors
