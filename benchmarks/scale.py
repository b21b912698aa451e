"""Time large builds of synthetic input: updates, worker processes, growth and limited memory."""

import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.support.corpora import write_short_records, write_synthetic_passages
from benchmarks.support.harness import time_lsa, write_passages_config

DASK = str(Path(sys.executable).with_name("dask"))
CLUSTER_START_TIMEOUT_SECONDS = 120


def write_scale_config(options, passage_count, **settings):
    corpus = write_synthetic_passages(options.data, options.scratch, passage_count)
    return write_passages_config(options.scratch / "scale", corpus, **settings)


def time_command(label, *arguments):
    """Run `lsa ARGUMENTS`, print its timing, and return its seconds."""
    timing = time_lsa(*arguments)
    print(f"{label:34}{timing}")
    return timing.seconds


def update_every_file(corpus):
    """Change 1% of each file's rows: a third of them are edited, a third removed and a third added."""
    rng = np.random.default_rng(0)
    for path in sorted(corpus.glob("*.parquet")):
        ids, texts = pq.read_table(path).to_pydict().values()
        edited, removed, added = rng.choice(len(ids), (3, len(ids) // 300), replace=False)
        for row in edited:
            texts[row] = texts[row][: len(texts[row]) // 2]
        rows = [(ids[row], texts[row]) for row in np.setdiff1d(np.arange(len(ids)), removed)]
        rows += [(f"new-{ids[row]}", texts[row][len(texts[row]) // 2 :]) for row in added]
        pq.write_table(pa.table(list(zip(*rows, strict=True)), ["id", "text"]), path, row_group_size=2500)


def add_file(corpus, row_count):
    texts = pq.read_table(corpus / "000.parquet")["text"].to_pylist()[:row_count]
    columns = {
        "id": [f"added-{row}" for row in range(row_count)],
        "text": [text[len(text) // 3 :] for text in texts],
    }
    pq.write_table(pa.table(columns), corpus / "added.parquet")


def time_updates(options):
    corpus = options.scratch / "update-input"
    shutil.rmtree(corpus, ignore_errors=True)
    shutil.copytree(write_synthetic_passages(options.data, options.scratch, options.passages), corpus)
    config_path = write_passages_config(options.scratch / "scale", corpus)
    build_seconds = time_command("full build", "build", config_path)
    time_command("unchanged input", "build", config_path)
    update_every_file(corpus)
    update_seconds = time_command("update of 1%, in every shard", "update", config_path)
    print(f"that update takes {update_seconds / build_seconds:.1%} of the build's time")
    add_file(corpus, options.passages // 100)
    time_command("update of 1%, in a new file", "update", config_path)


def time_worker_processes(options):
    two_seconds, one_seconds = (
        time_command(
            f"--workers {count}", "build", write_scale_config(options, options.passages), "--workers", count
        )
        for count in (2, 1)
    )
    print(f"two processes are {one_seconds / two_seconds:.2f} times as fast as one")


def time_growth(options):
    small_seconds, large_seconds = (
        time_command(
            f"{count:,} passages, no table", "build", write_scale_config(options, count, table=False)
        )
        for count in (options.passages // 5, options.passages * 2)
    )
    print(f"ten times the text takes {large_seconds / small_seconds:.1f} times as long")


@contextmanager
def start_cluster(log_path, memory_limit):
    """Run a Dask scheduler and two workers on free loopback ports, and yield the scheduler's address."""
    directory = log_path.parent
    common_flags = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
    common_flags.append(f"--scheduler-file={directory / 'scheduler.json'}")
    worker_flags = ["--nworkers=2", "--nthreads=1", f"--memory-limit={memory_limit}"]
    with ExitStack() as stack, log_path.open("w") as log:
        for arguments in (
            ["scheduler", "--port=0"],
            ["worker", *worker_flags, f"--local-directory={directory}"],
        ):
            process = stack.enter_context(subprocess.Popen([DASK, *arguments, *common_flags], stderr=log))
            stack.callback(process.terminate)
        deadline = time.monotonic() + CLUSTER_START_TIMEOUT_SECONDS
        while len(addresses := re.findall(r"Registered to: +(\S+)", log_path.read_text())) < 2:
            if time.monotonic() > deadline or process.poll() is not None:
                sys.exit(f"{len(addresses)} of 2 Dask workers started. See {log_path}.")
            time.sleep(0.2)
        yield addresses[0]


def time_limited_memory(options):
    """Use two workers that together cannot hold the matrix and the vectors."""
    config_path = write_scale_config(options, options.passages * 2, table=False, shard_size="8MB")
    log_path = config_path.with_name("dask.log")
    with start_cluster(log_path, options.worker_memory) as address:
        initial_bytes = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        label = f"2 workers of {options.worker_memory} (driver's MB)"
        time_command(label, "build", config_path, "--scheduler", address)
        sent_bytes = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - initial_bytes
    restart_count = log_path.read_text().count("Restarting worker")
    print(f"{sent_bytes / 1e6:,.0f} MB were sent over loopback; {restart_count} workers were restarted")


def time_approximate_table(options):
    tables = [{"from": "passage", "to": "passage", "approximate": True}]
    timing = time_lsa("build", write_scale_config(options, options.passages, tables=tables))
    label = f"approximate, recall {timing.output['manifest']['tables'][0]['recall']:.3f}"
    print(f"{label:34}{timing}")


def time_short_records(options):
    """Build a tenth of `options.records`, then all of them, each with an approximate table."""
    tables = (
        [] if options.no_table else [{"from": "passage", "to": "passage", "top": 20, "approximate": True}]
    )
    seconds = []
    for count in (options.records // 10, options.records):
        corpus = write_short_records(options.data, options.scratch, count)
        timing = time_lsa("build", write_passages_config(options.scratch / "scale", corpus, tables=tables))
        recalls = "".join(f", recall {table['recall']:.3f}" for table in timing.output["manifest"]["tables"])
        print(f"{f'{count:,} records{recalls}':34}{timing}")
        seconds.append(timing.seconds)
    print(f"ten times the records take {seconds[1] / seconds[0]:.1f} times as long")


def print_file_sizes(directory):
    """Print the size of each part of the published versions and of the stage cache."""
    sizes = Counter()
    for path in directory.glob("space*/**/*"):
        if path.is_file() and (match := re.search(r"(?:builds/[^/]+|(\.work))/([a-z]+)", path.as_posix())):
            sizes[f"{'cache' if match[1] else 'version'} {match[2]}"] += path.stat().st_size
    print("  MB written:", ", ".join(f"{label} {size / 1e6:,.0f}" for label, size in sorted(sizes.items())))


PARTS = {
    "updates": time_updates,
    "processes": time_worker_processes,
    "growth": time_growth,
    "memory": time_limited_memory,
    "approximate": time_approximate_table,
    "records": time_short_records,
}


def add_arguments(parser):
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--passages", type=int, default=500_000, help="growth and memory use twice as many")
    parser.add_argument("--records", type=int, default=10_000_000, help="each takes 2 KB of disk space")
    parser.add_argument("--no-table", action="store_true", help="build the records without a table")
    parser.add_argument("--worker-memory", default="900MB")


def run_benchmark(options):
    for name in options.only:
        PARTS[name](options)
        print_file_sizes(options.scratch / "scale")
