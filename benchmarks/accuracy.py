"""Compare the SVD with ARPACK's in float64, and nearest occupations with O*NET's Related Occupations."""

import numpy as np
import pyarrow.parquet as pq
from scipy.sparse.linalg import svds

from benchmarks.support.harness import build_store, write_config, write_passages_config
from benchmarks.support.onet import create_occupation_sources
from lsa_pipeline import open_space
from lsa_pipeline.store import Store
from lsa_pipeline.text.term_counts import count_terms
from lsa_pipeline.text.weighting import apply_weights
from tests.support.retrieval_data import group_pairs, read_onet_rows

TOP_K, BLOCK_ROW_COUNT = 10, 1000


def build_general_matrix(options):
    """Build a space of `general`, and return it with the weighted matrix that it decomposes."""
    store = build_store(write_passages_config(options.scratch / "accuracy", options.data / "general"))
    space = open_space(store)
    basis = space.manifest.basis
    terms = pq.read_table(f"{Store(store).get_version().directory.url}/{basis.terms.path}")
    columns_by_term = {term: column for column, term in enumerate(terms["term"].to_pylist())}
    counts = count_terms(space.objects("passage")["text"].combine_chunks(), space.rule)
    columns = np.array([columns_by_term.get(term, -1) for term in counts.terms])
    return space, apply_weights(counts.matrix, columns, terms["weight"].to_numpy(), basis.weighting)


def find_neighbors(vectors):
    """Yield the indices of each row's TOP_K + 1 nearest rows, which include the row itself."""
    for start in range(0, len(vectors), BLOCK_ROW_COUNT):
        scores = vectors[start : start + BLOCK_ROW_COUNT] @ vectors.T
        yield from map(set, np.argpartition(scores, -TOP_K - 1)[:, -TOP_K - 1 :])


def compare_with_arpack(options):
    space, matrix = build_general_matrix(options)
    left_vectors, singular_values, _ = svds(
        matrix.astype(np.float64), len(space.singular_values), rng=0, return_singular_vectors="u"
    )
    exact_vectors = (left_vectors * singular_values).astype(np.float32)
    exact_vectors /= np.linalg.norm(exact_vectors, axis=1, keepdims=True)
    pairs = zip(find_neighbors(exact_vectors), find_neighbors(space.vectors("passage")), strict=True)
    recall = np.mean([(len(expected & actual) - 1) / TOP_K for expected, actual in pairs])
    error = np.abs(space.singular_values / np.sort(singular_values)[::-1] - 1).max()
    print(f"largest relative error of a singular value {error:.4%}; recall of the exact top 10 {recall:.3f}")


def evaluate_related_occupations(options):
    sources = create_occupation_sources(options.data)
    tables = [{"from": "occupation", "to": "occupation", "top": TOP_K}]
    store = build_store(write_config(options.scratch / "accuracy", sources=sources, tables=tables))
    related_ids = group_pairs((row[0], row[2]) for row in read_onet_rows(options.data, "Related Occupations"))
    pairs = open_space(store).table("occupation", "occupation").to_pylist()
    precision = np.mean([pair["target"] in related_ids[pair["source"]] for pair in pairs])
    print(f"O*NET related occupations: precision at {TOP_K} {precision:.4f}")


def run_benchmark(options):
    evaluate_related_occupations(options)
    compare_with_arpack(options)
