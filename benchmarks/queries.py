"""Time queries, batches, embedding and a cold start, against scikit-learn, a NumPy scan and bm25s.

The peer is tuned for speed: it uses float32, transposes its components once, and selects on all cores.
"""

import os
import pickle
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import bm25s
import numpy as np
import Stemmer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

from benchmarks.support.corpora import read_general, write_synthetic_passages
from benchmarks.support.harness import LSA, build_store, run_silently, time_call, write_passages_config
from lsa_pipeline import open_space

TOP_K, QUERY_COUNT, MAX_FITTED_TEXTS = 10, 1000, 48_000
PARTS = ["one", "batch", "embed", "cold"]


def build_query_store(options, corpus_name):
    """Return a store of `general`, or of that number of synthetic passages. Later runs reuse it."""
    directory = options.scratch / f"queries-{corpus_name}"
    if not (directory / "space" / "log").exists():
        if corpus_name == "general":
            corpus = options.data / "general"
        else:
            corpus = write_synthetic_passages(options.data, options.scratch, int(corpus_name))
        build_store(write_passages_config(directory, corpus, table=False))
    return directory / "space"


def sample_queries(data_directory):
    """Return the first eight words of passages drawn with a fixed seed."""
    texts = read_general(data_directory)["text"]
    rows = np.random.default_rng(0).choice(len(texts), QUERY_COUNT, replace=False)
    return [" ".join(text.split()[:8]) for text in texts.take(rows).to_pylist()]


class Peer:
    """Scans our vectors, and embeds with an inaccurate SVD. Neither affects the time of a query."""

    def __init__(self, space, cache_path):
        self.vectors = np.array(space.vectors("passage"))
        self.tokenize = partial(bm25s.tokenize, stemmer=Stemmer.Stemmer("english"), show_progress=False)
        if not cache_path.exists():
            texts = space.objects("passage")["text"].to_pylist()
            vectorizer = TfidfVectorizer(sublinear_tf=True, stop_words="english", min_df=2, dtype=np.float32)
            matrix = vectorizer.fit_transform(texts[:MAX_FITTED_TEXTS])
            svd = TruncatedSVD(self.vectors.shape[1], n_iter=0).fit(matrix)
            (index := bm25s.BM25()).index(self.tokenize(texts), show_progress=False)
            cache_path.write_bytes(pickle.dumps((vectorizer, np.ascontiguousarray(svd.components_.T), index)))
        self.vectorizer, self.components, self.keyword_index = pickle.loads(cache_path.read_bytes())

    def embed_texts(self, texts):
        vectors = self.vectorizer.transform(texts) @ self.components
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    def select_top_k(self, queries):
        scores = queries @ self.vectors.T
        best = np.argpartition(scores, -TOP_K, axis=1)[:, -TOP_K:]
        return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1)

    def search_cosine(self, texts):
        queries = self.embed_texts(texts)
        if len(texts) == 1:
            return self.select_top_k(queries)
        with threadpool_limits(1), ThreadPoolExecutor(os.process_cpu_count()) as pool:
            return list(pool.map(self.select_top_k, np.array_split(queries, 8)))

    def search_cosine_without_pool(self, texts):
        return list(map(self.select_top_k, np.array_split(self.embed_texts(texts), 8)))

    def search_blended(self, texts):
        tokens = self.tokenize(texts, return_ids=False)
        return self.search_cosine(texts), self.keyword_index.retrieve(tokens, k=TOP_K, show_progress=False)


def measure_median_ms(function, inputs):
    seconds = [time_call(function, texts) for texts in inputs]
    time.sleep(0.2)  # idle BLAS threads spin briefly, and would slow the next measurement
    return 1000 * statistics.median(seconds)


def compare_calls(label, our_function, peer_function, inputs):
    our_ms, peer_ms = measure_median_ms(our_function, inputs), measure_median_ms(peer_function, inputs)
    print(f"  {label:22}{our_ms:10.2f} ms, peer {peer_ms:10.2f} ms: speedup {peer_ms / our_ms:.2f}")


def time_warm_queries(options, store):
    space = open_space(store).load()
    peer, queries = Peer(space, store.with_name("peer.pickle")), sample_queries(options.data)
    space.search_many(queries[:64], ranking="cosine")  # loads the batch kernel
    single_queries, batches = [[query] for query in queries[:200]], [queries] * options.repeats
    for ranking, peer_search in ("cosine", peer.search_cosine), ("blended", peer.search_blended):
        our_search = partial(space.search_many, top=TOP_K, ranking=ranking)
        if "one" in options.only:
            compare_calls(f"one {ranking} query", our_search, peer_search, single_queries)
        if "batch" in options.only:
            compare_calls(f"{QUERY_COUNT:,} {ranking}", our_search, peer_search, batches)
        if "batch" in options.only and ranking == "cosine":
            compare_calls("  peer without a pool", our_search, peer.search_cosine_without_pool, batches[:1])
    if "embed" in options.only:
        texts = space.objects("passage")["text"][:MAX_FITTED_TEXTS].to_pylist()
        compare_calls(f"embed {len(texts):,}", space.embed, peer.embed_texts, [texts] * options.repeats)


def time_cold_search(store):
    commands = (
        [sys.executable, "-c", "import numpy, scipy.sparse, pyarrow"],
        [LSA, "search", store, "who invented the telephone", "--json"],
    )
    runs = [[time_call(run_silently, *command) for command in commands] for _ in range(11)]
    import_seconds, search_seconds = np.median(runs, axis=0)
    print(f"  cold `lsa search` {search_seconds:.3f} s; the peer's imports alone {import_seconds:.3f} s")


def add_arguments(parser):
    parser.add_argument(
        "corpora", nargs="*", default=["general", "480000"], help="`general`, or a number of passages"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each batch; the median is reported")


def run_benchmark(options):
    for corpus_name in options.corpora:
        print(corpus_name)
        store = build_query_store(options, corpus_name)
        if set(options.only) - {"cold"}:
            time_warm_queries(options, store)
        if "cold" in options.only:
            time_cold_search(store)
