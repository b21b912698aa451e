"""Time whole builds, from text to vectors and a top-20 table, against scikit-learn and gensim."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.support import corpora
from benchmarks.support.debian_text import ALL_PACKAGES, DICTIONARIES, MANUALS, REFERENCES
from benchmarks.support.harness import (
    PEERS_DIRECTORY,
    reset_directory,
    time_lsa,
    time_process,
    write_passages_config,
)


@dataclass(frozen=True)
class Case:
    corpus: Path
    dimensions: int = 300
    language: str = "english"
    parts: Path | None = None  # a file that links people to passages
    table_fraction: float = 1  # the peer's blocks cost the same, so its table time can be extrapolated


def create_case(name, options):
    """Return the case called `name`, and generate its input. Any other name is the path of a corpus."""
    data, scratch = options.data, options.scratch
    factories = {
        "general": lambda: Case(data / "general"),
        "manuals": lambda: Case(corpora.write_debian_paragraphs(scratch, name, MANUALS)),
        "sections": lambda: Case(corpora.write_debian_passages(scratch, name, MANUALS, 150)),
        "reference": lambda: Case(corpora.write_debian_paragraphs(scratch, name, REFERENCES, 30)),
        "definitions": lambda: Case(corpora.write_debian_paragraphs(scratch, name, DICTIONARIES, 35)),
        "mixed": lambda: Case(corpora.write_debian_passages(scratch, name, ALL_PACKAGES, 400)),
        "small": lambda: Case(corpora.write_sentences(data, scratch, 1_000)),
        "titles": lambda: Case(corpora.write_titles(data, scratch, 50_000)),
        "articles": lambda: Case(corpora.write_long_documents(data, scratch)),
        "russian": lambda: Case(corpora.write_russian_paragraphs(data, scratch), language="russian"),
        "codes": lambda: Case(corpora.write_part_numbers(data, scratch)),
        "people": lambda: Case(
            corpora.write_sentences(data, scratch, 20_000),
            parts=corpora.write_service_records(scratch, 50_000, 20_000),
        ),
        "narrow": lambda: Case(data / "general", dimensions=50),
        "wide": lambda: Case(data / "general", dimensions=1000),
        "large": lambda: Case(corpora.write_synthetic_passages(data, scratch, 500_000), table_fraction=0.02),
    }
    return factories[name]() if name in factories else Case(Path(name).resolve())


def time_build(case, options, *flags, **environment):
    people = {"kind": "person", "id": "person", "parts": "passage", "part_id": "task"}
    config_path = write_passages_config(
        options.scratch / "build",
        case.corpus,
        extra_sources=[people | {"path": str(case.parts)}] if case.parts else [],
        dimensions=case.dimensions,
        language=case.language,
    )
    return time_lsa("build", config_path, *flags, **environment)


def time_peer(case, options, peer_name, python=sys.executable):
    flags = ["--dimensions", case.dimensions, "--table-fraction", case.table_fraction]
    flags += ["--parts", case.parts] if case.parts else []
    script = PEERS_DIRECTORY / "lsa_build.py"
    timing = time_process(python, script, peer_name, case.corpus, options.scratch / "peer", *flags)
    return replace(timing, seconds=timing.seconds + timing.output["extrapolated_seconds"])


def compare_builds(case, options):
    pairs = [
        (time_build(case, options), time_peer(case, options, "scikit-learn")) for _ in range(options.repeats)
    ]
    ours, peer = (
        sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for runs in zip(*pairs, strict=True)
    )
    timings = {"lsa build": ours, "scikit-learn": peer}
    if options.all:
        kernel_cache = reset_directory(options.scratch / "kernels")
        timings["lsa build, first run"] = time_build(case, options, NUMBA_CACHE_DIR=str(kernel_cache))
        timings["lsa build --workers 2"] = time_build(case, options, "--workers", "2")
    if options.gensim_python:
        timings["gensim"] = time_peer(case, options, "gensim", options.gensim_python)
    for label, timing in timings.items():
        print(f"  {label:22}{timing}")
    print(f"  speedup {peer.seconds / ours.seconds:.2f}, memory ratio {ours.peak_mb / peer.peak_mb:.2f}")


def add_arguments(parser):
    parser.add_argument(
        "cases",
        nargs="*",
        default=["general", "manuals", "small"],
        help="case names from docs/benchmarks.md, or directories of Parquet files with `id` and `text`",
    )
    parser.add_argument("--repeats", type=int, default=3, help="the median run is reported")
    parser.add_argument("--all", action="store_true", help="also time a first run, and two worker processes")
    parser.add_argument("--gensim-python", help="a Python with gensim, which has no build after 3.13")


def run_benchmark(options):
    time_build(create_case("small", options), options)  # compiles the kernels
    for name in options.cases:
        print(name)
        compare_builds(create_case(name, options), options)
