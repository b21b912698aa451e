"""Measure how far aligned vectors move over rebuilds of slightly changed text, and what they cost."""

from collections import Counter
from datetime import timedelta

import numpy as np

from benchmarks.support.nightly import NightlyCorpus, add_corpus_arguments
from lsa_pipeline import open_space
from lsa_pipeline.store import Store


def add_arguments(parser):
    add_corpus_arguments(parser)
    parser.add_argument("--nights", type=int, default=30, help="the number of rebuilds")
    parser.add_argument("--no-table", action="store_true", help="faster, but overstates the stages' share")


def read_vectors(store):
    space = open_space(store)
    return space.vectors("passage"), space.vectors("passage", aligned=True)


def compute_mean_cosine(vectors, others, mask):
    """Omit zero vectors, which have no cosine."""
    return np.vecdot(vectors, others)[mask & vectors.any(axis=1) & others.any(axis=1)].mean()


def run_benchmark(options):
    corpus = NightlyCorpus(options, "alignment", options.nights, table=not options.no_table)
    frame_ids = {corpus.build_version().manifest.frame_id}
    previous_raw, previous = read_vectors(corpus.store)
    first, nightly_cosines, seconds = previous, [], Counter()
    print(f"{len(first):,} objects. Mean cosines of unchanged objects:")
    print("night  unaligned  night before  recorded fit  first night  largest change of a cosine")
    for night in range(1, options.nights + 1):
        is_unchanged = np.ones(len(first), bool)
        is_unchanged[corpus.change_texts()] = False
        summary = corpus.build_version()
        seconds.update(summary.timings)
        frame_ids.add(summary.manifest.frame_id)
        raw, aligned = read_vectors(corpus.store)
        nightly_cosines.append(compute_mean_cosine(aligned, previous, is_unchanged))
        cosine_error = np.abs(aligned[:200] @ aligned.T - raw[:200] @ raw.T).max()
        print(
            f"{night:5} {compute_mean_cosine(raw, previous_raw, is_unchanged):10.3f}"
            f"{nightly_cosines[-1]:14.4f}{summary.manifest.frame.fit.mean_cosine:14.4f}"
            f"{compute_mean_cosine(aligned, first, corpus.is_original):13.4f}  {cosine_error:.1e}"
        )
        previous_raw, previous = raw, aligned
        Store(corpus.store).collect_garbage(keep=1, grace=timedelta(), delete=True)
    print(f"Night before: mean {np.mean(nightly_cosines):.4f}, lowest {min(nightly_cosines):.4f}.")
    print(f"Frames: {len(frame_ids)}. A rebuild takes {seconds.total() / options.nights:.2f} s, of which:")
    for stage in "changes", "align":
        print(f"{stage:8}{seconds[stage] / options.nights:.3f} s, {seconds[stage] / seconds.total():.1%}")
