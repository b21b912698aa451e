"""Synthetic corpora, and brute-force reference results."""

from collections import Counter

import numpy as np
import pyarrow.parquet as pq

from lsa_pipeline.store import Store


def generate_topical_texts(count, words=600, length=25, seed=0, topics=12):
    """Return texts by id. Half of each text's words are of one topic, and half follow Zipf's law."""
    random = np.random.default_rng(seed)
    frequencies = 1 / np.arange(1, words + 1)
    texts = {}
    for index in range(count):
        topic_words = random.integers(words // topics, size=length // 2) * topics + index % topics
        common_words = random.choice(words, length - len(topic_words), p=frequencies / frequencies.sum())
        texts[f"d{seed}-{index}"] = " ".join(f"w{word}" for word in [*topic_words, *common_words])
    return texts


def compute_dense_matrix(texts, weighting="log-entropy", min_documents=2):
    bags = [Counter(text.split()) for text in texts]
    document_frequencies = Counter(word for bag in bags for word in bag)
    terms = sorted(word for word, documents in document_frequencies.items() if documents >= min_documents)
    counts = np.array([[bag[term] for term in terms] for bag in bags], float)
    if weighting == "none":
        return counts
    if weighting == "tf-idf":
        rows = counts * (np.log((1 + len(bags)) / (1 + (counts > 0).sum(axis=0))) + 1)
    else:
        probabilities = counts / counts.sum(axis=0)
        entropy = (probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(axis=0)
        rows = np.log1p(counts) * (1 + entropy / np.log(len(bags)))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30)


def compute_brute_force_table(space, source, target, top):
    rows, ids = [], np.array(space.ids(target))
    targets = space.vectors(target).astype(np.float64)
    eligible = targets.any(axis=1)
    for id, vector in zip(space.ids(source), space.vectors(source), strict=True):
        if vector.any():
            scores = (targets * vector).sum(axis=1).clip(-1, 1).astype(np.float32)
            order = np.lexsort((ids, -scores))
            order = order[eligible[order] & ((ids[order] != id) | (source != target))][:top]
            rows += [(id, ids[row], rank, scores[row]) for rank, row in enumerate(order, 1)]
    return rows


def read_table_rows(space, source, target):
    return list(zip(*space.table(source, target).to_pydict().values(), strict=True))


def compute_cosines(space, kind="doc"):
    vectors = space.vectors(kind)[np.argsort(space.ids(kind))]
    return vectors @ vectors.T


def read_terms(store):
    version = Store(store).get_version()
    return pq.read_table(f"{version.directory.url}/{version.manifest.basis.terms.path}")
