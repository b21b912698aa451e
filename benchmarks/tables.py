"""Time top-20 neighbor tables at recall 0.95, against faiss, pynndescent and the exact table."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.support.corpora import write_real_paragraphs, write_sentences
from benchmarks.support.harness import time_lsa, write_passages_config
from lsa_pipeline import open_space

RECALL, TOP = 0.95, 20
PEER_NAMES = ["fast-scan", "hnsw", "descent", "exact"]
CORPORA = {
    "sentences": lambda options: write_sentences(options.data, options.scratch, 400_000),
    "paragraphs": lambda options: write_real_paragraphs(options.scratch),
}


def time_table(options, corpus, is_approximate):
    """Build a space with one table. Return it, and the seconds from its vector files to the table's."""
    table = {"from": "passage", "to": "passage", "top": TOP, "approximate": is_approximate}
    config_path = write_passages_config(options.scratch / "tables", corpus, tables=[table])
    seconds = time_lsa("build", config_path).output["timings"]["tables"]
    return open_space(config_path.parent / "space"), seconds


def read_neighbors(space, ids):
    """Return the table as a matrix of indices into `ids`, padded with -1."""
    table, neighbors = space.table("passage", "passage"), np.full((len(ids), TOP), -1)
    sources, targets = (pc.index_in(table[name], ids).to_numpy() for name in ("source", "target"))
    neighbors[sources, table["rank"].to_numpy() - 1] = targets
    return neighbors


def add_arguments(parser):
    parser.add_argument("corpora", nargs="*", choices=CORPORA, help="default: all")
    parser.add_argument("--peers", nargs="*", choices=PEER_NAMES, default=PEER_NAMES)


def run_benchmark(options):
    from benchmarks.peers.neighbor_table import PEERS, RecallSample  # needs the bench group

    for name in options.corpora or CORPORA:
        corpus = CORPORA[name](options)
        space, own_seconds = time_table(options, corpus, is_approximate=True)
        is_nonzero = space.vectors("passage").any(axis=1)
        vectors, ids = space.vectors("passage")[is_nonzero], pa.array(space.ids("passage")).filter(is_nonzero)
        tuning_sample, test_sample = RecallSample(vectors, seed=1), RecallSample(vectors, seed=2)
        print(f"{name}: {len(vectors):,} vectors; recorded recall {space.manifest.tables[0].recall:.3f}")

        def print_result(label, seconds, neighbors, test_sample=test_sample, own_seconds=own_seconds):
            recall = test_sample.measure(neighbors[test_sample.rows])
            print(
                f"  {label:62}{seconds:7.1f} s  recall {recall:.3f}  {seconds / own_seconds:5.1f} times ours"
            )

        print_result("lsa, approximate", own_seconds, read_neighbors(space, ids))
        for peer in options.peers:
            if peer == "exact":
                space, seconds = time_table(options, corpus, is_approximate=False)
                print_result("lsa, exact", seconds, read_neighbors(space, ids))
            else:
                print_result(*PEERS[peer](vectors, tuning_sample, RECALL))
