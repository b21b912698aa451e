"""The explanation of a hit: matched and related words, a snippet and a citation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice
from typing import Any

import numpy as np

from lsa_pipeline.space.search.keyword_scoring import compute_query_weights
from lsa_pipeline.space.search.query_parser import Query
from lsa_pipeline.space.search.top_k import Hit
from lsa_pipeline.space.storage.kind_reader import KindReader
from lsa_pipeline.space.vectorizer import Vectorizer
from lsa_pipeline.text.term_sequences import extract_term_sequences

_SNIPPET_WORDS, _MAX_SNIPPET_CHARACTERS, _WINDOW_WORDS = 30, 300, 10
_MAX_ANALYZED_CHARACTERS = 20_000  # the prefix of a text that is searched for the snippet and related words
_MAX_RELATED_WORDS, _MIN_RELATED_COSINE = 3, 0.2
_RELATED_TERM_WEIGHT = 0.01  # in the selection of a snippet


@dataclass(frozen=True)
class Evidence:
    """A hit with its explanation.

    Attributes:
        kind: The object's kind.
        id: The object's id.
        score: The hit's score.
        matched: The query's words that occur in the object, by descending weight.
        related: The object's other words that contribute most to its latent score.
        snippet: The best-matching excerpt; for an object without text, its kept values.
        source: The result of `format_citation`.
        columns: The kept columns.
    """

    kind: str
    id: str
    score: float
    matched: list[str]
    related: list[str]
    snippet: str
    source: str
    columns: dict[str, Any]


def format_citation(hit: Hit, columns: dict[str, Any]) -> str:
    """Describe where an object comes from.

    Args:
        hit: The object's kind and id.
        columns: Its kept columns.

    Returns:
        "document, heading, page N" for a passage of a document, and otherwise "kind id".
    """
    if not columns.get("document"):
        return f"{hit.kind} {hit.id}"
    page = f"page {columns['page']}" if columns.get("page") else None
    return ", ".join(str(part) for part in (columns["document"], columns.get("heading"), page) if part)


def explain_hits(
    vectorizer: Vectorizer, query: Query, kind: KindReader, hits: Sequence[Hit]
) -> list[Evidence]:
    """Explain `hits`, all of which belong to `kind`."""
    rows = [kind.find_row(hit.id) for hit in hits]
    term_weights, matched_words = _find_matched_words(query, kind, np.array(rows))
    records = list(map(kind.records.read_record, rows))
    kept_columns = [
        {name: value for name, value in record.items() if name not in ("id", "text")} for record in records
    ]
    texts = [
        record["text"] or ", ".join(str(value) for value in columns.values() if value not in (None, ""))
        for record, columns in zip(records, kept_columns, strict=True)
    ]
    tokens = [text[:_MAX_ANALYZED_CHARACTERS].split() for text in texts]
    # The hits have many words in common, so all are stemmed and weighted in one batch.
    windows = _analyze_windows(vectorizer, tokens) if query.terms else [[] for _ in hits]
    surface_forms = [
        {term: word for window in hit_windows for term, word in window.items()} for hit_windows in windows
    ]
    other_terms = sorted(set().union(*surface_forms) - term_weights.keys())
    contributions = _compute_term_contributions(vectorizer, query, other_terms)
    explanations = []
    for index, (hit, words_by_term, columns) in enumerate(
        zip(hits, surface_forms, kept_columns, strict=True)
    ):
        candidate_terms = filter(contributions.__contains__, words_by_term if records[index]["text"] else ())
        related_terms = sorted(candidate_terms, key=contributions.__getitem__, reverse=True)[
            :_MAX_RELATED_WORDS
        ]
        snippet_weights = dict.fromkeys(related_terms, _RELATED_TERM_WEIGHT) | term_weights
        explanations.append(
            Evidence(
                hit.kind,
                hit.id,
                hit.score,
                matched=matched_words[index],
                related=[words_by_term[term] for term in related_terms],
                snippet=_format_snippet(tokens[index], _find_snippet_start(windows[index], snippet_weights)),
                source=format_citation(hit, columns),
                columns=columns,
            )
        )
    return explanations


def _find_matched_words(
    query: Query, kind: KindReader, rows: np.ndarray
) -> tuple[dict[str, float], list[list[str]]]:
    """Return the weight of each query term and, for each of `rows`, the query words that occur in it."""
    if not query.terms:
        return {}, [[] for _ in rows]
    postings = kind.inverted_index.get_postings(query.terms)
    weights = compute_query_weights(query, kind, postings)
    order = np.argsort(-weights, kind="stable").tolist()
    words = [query.words[index] for index in order]
    scores_by_row = np.array([postings[query.terms[index]].get_scores(rows) for index in order]).T.tolist()
    weights_by_term = dict(zip(query.terms, weights.tolist(), strict=True))
    return weights_by_term, [list(compress(words, scores)) for scores in scores_by_row]


def _analyze_windows(vectorizer: Vectorizer, token_lists: list[list[str]]) -> list[list[dict[str, str]]]:
    """Split each list of tokens into disjoint windows, and map each window's terms to their surface forms."""
    window_texts = [
        [" ".join(tokens[start : start + _WINDOW_WORDS]) for start in range(0, len(tokens), _WINDOW_WORDS)]
        for tokens in token_lists
    ]
    windows = map(dict, extract_term_sequences(vectorizer.analyzer, list(chain.from_iterable(window_texts))))
    return [list(islice(windows, len(texts))) for texts in window_texts]


def _compute_term_contributions(vectorizer: Vectorizer, query: Query, terms: list[str]) -> dict[str, float]:
    """Return `global_weight * (term_vector @ query.vector)` for the `terms` that are similar to the query."""
    if query.vector is None:
        return {}
    columns = vectorizer.find_columns(terms)
    vectors = vectorizer.term_vectors.take(columns, 0)
    products = np.vecdot(vectors, query.vector)
    is_related = (columns >= 0) & (products > _MIN_RELATED_COSINE * np.sqrt(np.vecdot(vectors, vectors)))
    contributions = (products * vectorizer.global_weights[columns])[is_related]
    return dict(zip(compress(terms, is_related.tolist()), contributions.tolist(), strict=True))


def _find_snippet_start(windows: list[dict[str, str]], weights: dict[str, float]) -> int:
    """Return the token index of the snippet whose distinct terms have the most weight; the first on a tie."""
    if len(windows) <= (width := _SNIPPET_WORDS // _WINDOW_WORDS):
        return 0
    terms = [window.keys() & weights.keys() for window in windows]
    return _WINDOW_WORDS * max(
        range(len(terms) - width + 1),
        key=lambda start: round(sum(map(weights.__getitem__, set().union(*terms[start : start + width]))), 6),
    )


def _format_snippet(tokens: list[str], start: int) -> str:
    text = " ".join(tokens[start : start + _SNIPPET_WORDS])
    is_truncated = start + _SNIPPET_WORDS < len(tokens) or len(text) > _MAX_SNIPPET_CHARACTERS
    return ("… " if start else "") + text[:_MAX_SNIPPET_CHARACTERS] + (" …" if is_truncated else "")
