"""The peer of `lsa build`: vectors and a top-20 table from Parquet files, with scikit-learn or gensim.

It imports nothing from this project, so that it can run under another Python.
"""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

TOP_K, BLOCK_ROW_COUNT = 20, 256
timings = {}
start_time = time.perf_counter()


def record_stage(stage):
    timings[stage] = time.perf_counter() - start_time - sum(timings.values())


def fit_scikit_learn(texts, options):
    from scipy.sparse import csr_array, vstack
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

    counts = CountVectorizer(stop_words="english", min_df=2, dtype=np.float32).fit_transform(texts)
    if options.parts:
        owners, parts = (column.to_numpy().astype(np.int32) for column in pq.read_table(options.parts))
        links = csr_array((np.ones(len(parts), np.float32), (owners, parts)), (owners.max() + 1, len(texts)))
        counts = vstack([counts, links @ counts])
    matrix = TfidfTransformer(sublinear_tf=True).fit(counts).transform(counts, copy=False)
    record_stage("count")
    return TruncatedSVD(options.dimensions, random_state=0).fit_transform(matrix)


def fit_gensim(texts, options):
    import re

    from gensim import corpora, matutils, models
    from gensim.parsing.preprocessing import STOPWORDS

    tokens = [
        [word for word in re.findall(r"\w\w+", text.lower()) if word not in STOPWORDS] for text in texts
    ]
    dictionary = corpora.Dictionary(tokens)
    dictionary.filter_extremes(no_below=2, no_above=1.0, keep_n=None)
    weighted = models.TfidfModel(dictionary=dictionary)[[dictionary.doc2bow(document) for document in tokens]]
    matrix = matutils.corpus2csc(weighted, len(dictionary), np.float32)
    record_stage("count")
    # Given a sparse matrix, gensim decomposes it in one piece, which is its fastest mode.
    model = models.LsiModel(matrix, options.dimensions, dictionary, dtype=np.float32, random_seed=0)
    return matrix.T @ model.projection.u.astype(np.float32)


def find_neighbors(vectors, row_count):
    def search_block(first_row):
        scores = vectors[first_row : first_row + BLOCK_ROW_COUNT] @ vectors.T
        rows = np.arange(len(scores))
        scores[rows, first_row + rows] = -np.inf
        best = np.argpartition(scores, -TOP_K, axis=1)[:, -TOP_K:]
        scores = np.take_along_axis(scores, best, axis=1)
        order = np.argsort(-scores, axis=1)
        return np.take_along_axis(best, order, axis=1), np.take_along_axis(scores, order, axis=1)

    with threadpool_limits(1), ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return map(
            np.concatenate, zip(*pool.map(search_block, range(0, row_count, BLOCK_ROW_COUNT)), strict=True)
        )


def main(options):
    files = sorted(options.corpus.glob("*.parquet"))
    table = pa.concat_tables(pq.ParquetFile(file).read(["id", "text"]) for file in files)
    vectors = PEERS[options.peer](table["text"].to_pylist(), options)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    record_stage("svd")
    targets, scores = find_neighbors(vectors[: len(table)], round(len(table) * options.table_fraction))
    record_stage("tables")
    ids, (sources, ranks) = table["id"], np.divmod(np.arange(targets.size), TOP_K)
    options.output.mkdir(parents=True, exist_ok=True)
    np.save(options.output / "vectors.npy", vectors)
    columns = {"source": ids.take(sources), "target": ids.take(targets.ravel()), "rank": ranks + 1}
    pq.write_table(pa.table({**columns, "score": scores.ravel()}), options.output / "table.parquet")
    record_stage("write")
    extrapolated_seconds = timings["tables"] * (len(table) / len(targets) - 1)
    print(json.dumps({"timings": timings, "extrapolated_seconds": extrapolated_seconds}))


PEERS = {"scikit-learn": fit_scikit_learn, "gensim": fit_gensim}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--dimensions", type=int, default=300)
    parser.add_argument("--parts", type=Path, help="Parquet: composed objects and their parts, by row number")
    parser.add_argument("--table-fraction", type=float, default=1, help="the fraction of rows to search")
    main(parser.parse_args())
