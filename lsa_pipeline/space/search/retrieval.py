"""Batched free-text search over one or more kinds."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Literal, get_args

import numpy as np

from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.space.search.hybrid_scorer import (
    HybridScorer,
    find_top_hits,
    scan_optional_queries,
    score_all_objects,
)
from lsa_pipeline.space.search.keyword_scoring import score_keywords
from lsa_pipeline.space.search.query_parser import Query
from lsa_pipeline.space.search.score_fusion import create_query_scorers
from lsa_pipeline.space.search.top_k import Hit, find_nearest
from lsa_pipeline.space.storage.kind_reader import KindReader
from lsa_pipeline.utils.results import ResultList

Ranking = Literal["blended", "cosine", "keyword"]
"""The rankings of `Space.search`."""

SimilarityMetric = Literal["cosine", "blended"]
"""The rankings of `Space.similar`."""

SearchScope = dict[KindReader, np.ndarray | None]  # the kinds to search, each with a mask of excluded rows

_MAX_SCORING_BATCH_SIZE = 32  # each query's keyword matches stay in memory until its batch is done


class Hits(ResultList[Hit]):
    """A list of hits, best first, with diagnostics of the query. A slice is a plain list.

    Attributes:
        unknown_words: The words that contributed neither a keyword nor a latent score.
        reason: Why the list is empty; None if it is not.
    """

    def __init__(
        self, hits: Iterable[Hit] = (), unknown_words: Iterable[str] = (), reason: str | None = None
    ) -> None:
        super().__init__(hits, Hit)
        self.unknown_words, self.reason = list(unknown_words), reason


def validate_ranking(name: str, choices: tuple[str, ...] = get_args(Ranking)) -> None:
    if name not in choices:
        raise InputError(f"There is no score or ranking called {name!r}. {suggest_name(str(name), choices)}")


def search_queries(queries: list[Query], scope: SearchScope, top: int, ranking: str) -> list[Hits]:
    """Return the `top` hits of each query among all kinds of `scope`."""
    hit_lists: list[list[Hit]] = [[] for _ in queries]
    if ranking == "cosine":
        unknown_words = [query.unknown_words for query in queries]
        nonzero_indices = [index for index, query in enumerate(queries) if query.vector is not None]
        vectors = np.array([queries[index].vector for index in nonzero_indices])
        for kind, excluded_rows in scope.items() if nonzero_indices else ():
            for index, hits in zip(
                nonzero_indices, find_nearest(kind, vectors, top, excluded_rows), strict=True
            ):
                hit_lists[index] += hits
    else:
        unknown_words = []
        batch_size = min(kind.vectors.batch_size for kind in scope) if len(queries) > 1 else 1
        for start in range(0, len(queries), batch_size):
            scorers, unmatched_words = _create_scorers(
                queries[start : start + batch_size], list(scope), ranking
            )
            unknown_words += unmatched_words
            for kind_scorers, excluded_rows in zip(zip(*scorers, strict=True), scope.values(), strict=True):
                for index, hits in enumerate(find_top_hits(kind_scorers, top, excluded_rows), start):
                    hit_lists[index] += hits
    if len(scope) > 1:
        hit_lists = [sorted(hits, key=lambda hit: (-hit.score, hit.id, hit.kind))[:top] for hits in hit_lists]
    return [
        Hits(hits, words, None if hits else _explain_empty_result(query, words, scope))
        for query, hits, words in zip(queries, hit_lists, unknown_words, strict=True)
    ]


def score_queries(queries: list[Query], kind: KindReader, ranking: str) -> Iterator[np.ndarray]:
    """Yield each query's scores for all objects of `kind`."""
    batch_size = min(_MAX_SCORING_BATCH_SIZE, kind.vectors.batch_size)
    for start in range(0, len(queries), batch_size):
        batch = queries[start : start + batch_size]
        if ranking == "cosine":
            for cosines in scan_optional_queries(
                kind.vectors.compute_products, [query.vector for query in batch]
            ):
                yield np.zeros(kind.object_count, np.float32) if cosines is None else cosines
        else:
            yield from score_all_objects(list(chain(*_create_scorers(batch, [kind], ranking)[0])))


def _create_scorers(
    queries: list[Query], kinds: list[KindReader], ranking: str
) -> tuple[list[list[HybridScorer]], list[list[str]]]:
    """Return, for each query, a scorer for each kind, and the words that contribute to no score."""
    postings = {
        kind: kind.inverted_index.get_postings(term for query in queries for term in query.terms)
        for kind in kinds
    }
    scorers, unmatched_words, uses_latent = [], list[list[str]](), ranking == "blended"
    for query in queries:
        matches = [score_keywords(query, kind, postings[kind], is_blended=uses_latent) for kind in kinds]
        query_scorers = create_query_scorers(
            query if uses_latent else query._replace(vector=None), kinds, matches
        )
        for index, kind in enumerate(kinds):
            if named_rows := kind.name_index.find_rows(query.text):
                query_scorers[index] = query_scorers[index]._replace(named_rows=named_rows)
        scorers.append(query_scorers)
        if any(scorer.named_rows for scorer in query_scorers):
            unmatched_words.append([])
            continue
        unmatched_words.append(
            [
                word
                for term, word, column in zip(query.terms, query.words, query.columns.tolist(), strict=True)
                if not (uses_latent and column >= 0)
                and not any(len(postings[kind][term].rows) for kind in kinds)
                and not (uses_latent and any(term in (kind.label_index or ()) for kind in kinds))
            ]
        )
    return scorers, unmatched_words


def _explain_empty_result(query: Query, unknown_words: list[str], scope: SearchScope) -> str:
    if query.embedding is not None:
        return "No object passes the filter, or none has any text."
    if not query.terms:
        return "The query has no words, or only stop words."
    if len(unknown_words) == len(query.terms):
        return "None of the query's words is known."
    if any(excluded_rows is not None for excluded_rows in scope.values()):
        return "No object both passes the filter and is related to the query."
    return "The query has a zero vector in this space, or all the objects do."
