"""Count a build's tasks, and the driver's bytes in each SVD step, on 4, 16 and 64 worker processes.

The input is small, and is cut into many shards and partitions. The scheduler runs in another process, as on
a real cluster. The bytes include periodic status requests, of which a slow machine makes more in each step.
"""

import statistics
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
from tornado.iostream import IOStream

from benchmarks.support.corpora import read_general
from benchmarks.support.harness import write_config
from lsa_pipeline import build_space
from lsa_pipeline.pipeline.executors import local_cluster
from lsa_pipeline.pipeline.executors.dask_cluster import DaskExecutor
from lsa_pipeline.pipeline.progress import Progress

PASSAGE_COUNT = 12_000
SHARDS_PER_PARTITION = 4
SHUFFLE_STAGES = "count", "compose", "vocabulary"
SHUFFLE_MODULES = "validate_records", "compose_objects", "partial_sums", "select_vocabulary"
# Each build's approximate shard count and `driver_memory`. The second has no room for the Krylov basis.
BUILDS = (32, "2GB"), (128, "1MB")


class BuildCounters(Progress):
    """Counts the tasks of each stage, and the bytes that this process sends and receives through Dask."""

    def __init__(self):
        self.stage, self.task_counts = None, Counter()
        self.byte_count, self.byte_counts_after_steps = 0, []

    def start_stage(self, stage):
        self.stage = stage

    def complete_task(self):
        if self.stage == "svd":
            self.byte_counts_after_steps.append(self.byte_count)

    @contextmanager
    def install(self):
        def count_tasks(executor, *arguments, submit_tasks=DaskExecutor.submit_tasks, **options):
            futures = submit_tasks(executor, *arguments, **options)
            self.task_counts[self.stage] += len(futures)
            return futures

        def wrap_transfer(transfer):
            def count_bytes(stream, buffer):
                size = transfer(stream, buffer)
                self.byte_count += size or 0
                return size

            return count_bytes

        with (
            patch.object(DaskExecutor, "submit_tasks", count_tasks),
            patch.object(IOStream, "read_from_fd", wrap_transfer(IOStream.read_from_fd)),
            patch.object(IOStream, "write_to_fd", wrap_transfer(IOStream.write_to_fd)),
        ):
            yield self


def serve_cluster(worker_count):
    """Print the address of a new cluster, and run it until standard input closes."""
    local_cluster.start_fork_server()  # forked workers share the memory of their imports
    with local_cluster.start_local_cluster(worker_count) as client:
        print(client.scheduler.address, flush=True)
        sys.stdin.read()


@contextmanager
def start_cluster(worker_count):
    command = [sys.executable, "-c", f"from benchmarks.cluster import *; serve_cluster({worker_count})"]
    root = Path(__file__).parents[1]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=root
    ) as process:
        if not (address := process.stdout.readline().strip()):
            sys.exit(f"The cluster of {worker_count} workers exited with code {process.wait()}.")
        yield address


def measure_build(options, passages, address, shard_count, driver_memory):
    """Build the passages and their articles. Return the counters and the summary."""
    pq.write_table(passages, path := str(options.scratch / "cluster-input.parquet"), row_group_size=10)
    source = {"kind": "passage", "path": path, "id": "id", "text": "text", "group_by": {"article": "source"}}
    settings = {"sources": [source], "dimensions": 10, "driver_memory": driver_memory}
    settings["shard_size"] = passages.nbytes // shard_count
    with ExitStack() as stack:
        for module in SHUFFLE_MODULES:
            name = f"lsa_pipeline.pipeline.stages.{module}.compute_partition_count"
            stack.enter_context(patch(name, return_value=shard_count // SHARDS_PER_PARTITION))
        counters = stack.enter_context(BuildCounters().install())
        config_path = write_config(options.scratch / "cluster", **settings)
        return counters, build_space(config_path, scheduler=address, progress=counters)


def add_arguments(parser):
    parser.add_argument("--workers", type=int, nargs="+", default=[4, 16, 64])


def run_benchmark(options):
    passages = read_general(options.data).select(["id", "text", "source"])[:PASSAGE_COUNT]
    for worker_count in options.workers:
        with start_cluster(worker_count) as address:
            for shard_count, driver_memory in BUILDS:
                counters, summary = measure_build(options, passages, address, shard_count, driver_memory)
                task_counts = {stage: counters.task_counts[stage] for stage in SHUFFLE_STAGES}
                shard_count = len(summary.manifest.kinds["passage"].vectors)
                step_bytes = statistics.median(np.diff(counters.byte_counts_after_steps))
                print(
                    f"{worker_count:3} workers, {shard_count:3} shards: "
                    f"tasks {task_counts}, {sum(task_counts.values()) / shard_count:.1f} for each shard; "
                    f"driver_memory={driver_memory}: {step_bytes / 1e6:.2f} MB in each SVD step; "
                    f"last singular value {summary.manifest.basis.singular_values[-1]:.5f}"
                )
