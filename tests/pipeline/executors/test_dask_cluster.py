"""A cluster that fails as a whole ends the build with an error that a nightly run retries."""

import gc
import threading
import time
import weakref
from contextlib import closing

import numpy as np
import pytest
from distributed.core import Status

from lsa_pipeline.errors import ClusterError
from lsa_pipeline.pipeline.executors import dask_cluster
from tests.support.servers import create_in_process_cluster, wait_until


@pytest.fixture
def cluster(tmp_path):
    with create_in_process_cluster(tmp_path, n_workers=1) as local_cluster:
        yield local_cluster


@pytest.fixture
def executor(cluster):
    with closing(dask_cluster.DaskExecutor(scheduler=cluster.scheduler_address)) as dask_executor:
        yield dask_executor


def test_losing_every_worker_is_an_error_but_a_long_task_is_not(cluster, executor):
    executor.stall_timeout = 2.0  # a worker reports twice a second
    assert executor.run_task(time.sleep, 2.3) is None
    executor.stall_timeout = 0.1
    cluster.sync(cluster.workers[0].close)
    with pytest.raises(ClusterError, match="has 0 workers"):
        executor.run_task(abs, -1)


def test_a_new_worker_takes_the_tasks_that_preferred_the_last_lost_worker(cluster, executor):
    executor.stall_timeout = 20
    futures = executor.submit_tasks(abs, [(-1,)], workers=list(executor.list_workers()))
    assert executor.gather_results(futures) == [1]
    cluster.sync(cluster.workers[0].close)
    wait_until(lambda: cluster.scheduler.unrunnable, "the scheduler to recompute the result")
    cluster.scale(2)
    assert executor.gather_results(futures) == [1]


def test_workers_paused_at_their_memory_limit_are_an_error(cluster, executor):
    executor.stall_timeout = 0.3

    async def pause_worker():
        cluster.workers[0].status = Status.paused

    cluster.sync(pause_worker)
    wait_until(lambda: not cluster.scheduler.running, "the scheduler to register the pause")
    with pytest.raises(ClusterError, match="1 are paused"):
        executor.run_task(abs, -1)


def test_a_closed_connection_is_an_error(executor):
    executor.close()  # as Dask does after its reconnection timeout
    with pytest.raises(ClusterError, match="lost its workers or its scheduler"):
        executor.run_task(abs, -1)


def test_a_broadcast_is_retried_when_its_worker_could_not_be_reached(cluster, executor):
    failures = [OSError("Timed out trying to connect")]  # a plain OSError, as in distributed.comm.connect

    async def scatter(**message):
        if failures:
            raise failures.pop()
        return await cluster.scheduler.scatter(**message)

    cluster.scheduler.handlers["scatter"] = scatter
    assert executor.run_with_broadcast(-3, lambda future: executor.run_task(abs, future)) == 3
    assert not failures


def test_a_worker_of_another_version_runs_no_task_even_if_it_joins_later(executor, monkeypatch):
    driver_versions, driver_thread = dask_cluster.get_package_versions(), threading.current_thread()
    worker_versions = driver_versions | {"pystemmer": "0.1"}
    monkeypatch.setattr(
        dask_cluster,
        "get_package_versions",
        lambda: driver_versions if threading.current_thread() is driver_thread else worker_versions,
    )
    with pytest.raises(ClusterError, match=r"has pystemmer 0\.1"):
        executor.run_task(abs, -1)


def test_a_broadcast_value_is_freed_without_the_garbage_collector(executor):
    """The CLI collects rarely, so a reference cycle would keep every SVD panel on the driver."""
    panel = np.ones(1000)
    reference = weakref.ref(panel)
    gc.disable()
    try:
        assert executor.run_with_broadcast(panel, lambda future: executor.run_task(len, future)) == 1000
        del panel
        wait_until(lambda: reference() is None, "the panel's release", timeout=10)
    finally:
        gc.enable()
