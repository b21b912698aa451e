"""Start worker processes on this machine. The command line imports this module before NumPy and Dask."""

from __future__ import annotations

import logging
import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

_WORKER_MODULE = "lsa_pipeline.pipeline.executors.worker_preload"
_WORKER_ENVIRONMENT = {
    # By default, malloc returns each freed panel to the operating system, which causes page faults.
    "MALLOC_TRIM_THRESHOLD_": "256000000",
    "MALLOC_MMAP_THRESHOLD_": "32000000",
    **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
}
# Dask holds messages for up to 10 ms to batch them, and an SVD step is a chain of several.
_BATCH_INTERVAL_SECONDS = 0.001
_has_fork_server = False


def start_fork_server() -> None:
    """Start a process that imports the workers' modules once, concurrently with this process's imports.

    Workers are then forked from it. It is global to this process, so a library call must not start it.
    """
    global _has_fork_server
    if multiprocessing.get_start_method() == "forkserver":
        multiprocessing.set_forkserver_preload([_WORKER_MODULE])
        os.environ.update(_WORKER_ENVIRONMENT)  # as Dask does before it starts a worker
        forkserver.ensure_running()
        _has_fork_server = True


@contextmanager
def start_local_cluster(process_count: int | None) -> Iterator[Client]:
    """Run a scheduler and single-threaded workers on the loopback interface, and yield a client."""
    import dask
    from distributed import Client, LocalCluster

    settings = {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",  # by default, each server wakes up every 20 ms
        # None selects the default method. The value "forkserver" would also import pandas.
        "distributed.worker.multiprocessing-method": None if _has_fork_server else "spawn",
        "distributed.nanny.pre-spawn-environ": _WORKER_ENVIRONMENT,
    }
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=process_count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
            preload=[_WORKER_MODULE],
        ) as cluster,
        # The scheduler is in this process, so data that passed through it would be copied twice.
        Client(cluster, set_as_default=False, direct_to_workers=True) as client,
    ):
        for stream in client.scheduler_comm, *cluster.scheduler.stream_comms.values():
            stream.interval = _BATCH_INTERVAL_SECONDS
        yield client
