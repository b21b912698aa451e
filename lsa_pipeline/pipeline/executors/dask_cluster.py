"""The executor for Dask workers: local processes, or the workers of a running scheduler."""

import asyncio
import os
import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib.metadata import version
from typing import Any
from unicodedata import unidata_version

import dask
import distributed
import fsspec
from dask.utils import funcname, parse_timedelta
from distributed import Client, KilledWorker, SchedulerPlugin
from distributed.comm import CommClosedError
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_fixed

from lsa_pipeline.errors import ClusterError, ConfigError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.pipeline.executors import tls_preload  # noqa: F401 (the scheduler and workers import it too)
from lsa_pipeline.pipeline.executors.base import Executor, Future, Scheduler
from lsa_pipeline.pipeline.executors.local_cluster import start_local_cluster
from lsa_pipeline.pipeline.progress import Progress, logger

_STALL_TIMEOUT_KEY = "lsa.stall-timeout"  # in Dask's configuration
_DEFAULT_STALL_TIMEOUT = "5 minutes"
_PLACEMENT_ANNOTATION = "lsa_placement"  # marks this package's tasks that prefer a worker
_SCATTER_TIMEOUT_SECONDS = 10
# A version mismatch in any of these packages could give different terms or unreadable arrays.
_CHECKED_PACKAGES = "lsa-pipeline", "distributed", "numpy", "scipy", "pyarrow", "numba", "pystemmer", "regex"
_VERSION_ADVICE = "Install the same versions on the driver and on all workers."


class _ConnectionLostError(ClusterError):
    """A worker or the scheduler became unreachable. A retry may succeed."""


class _DropStalePlacement(SchedulerPlugin):
    """Lets any new worker take a task that became ready while no worker was running.

    When a worker joins, Dask ignores `allow_other_workers`, so the task would wait for its lost worker.
    """

    name, idempotent = "lsa-drop-stale-placement", True

    async def start(self, scheduler: distributed.Scheduler) -> None:
        self._tasks = scheduler.tasks

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "no-worker" and _PLACEMENT_ANNOTATION in (self._tasks[key].annotations or ()):
            self._tasks[key].worker_restrictions = None


class DaskExecutor(Executor):
    """Runs tasks on Dask workers. Any result can be recomputed from storage if its worker is lost.

    Args:
        processes: The number of local single-threaded worker processes to start.
        scheduler: A scheduler's address, a cluster or a client, to use instead of local processes. The
            executor opens its own connection, so closing it cancels its tasks and leaves the cluster running.

    Attributes:
        stall_timeout: Seconds without a running task after which a wait fails. It must cover the time to
            start or replace a worker.

    Raises:
        ClusterError: The scheduler is unreachable, or a worker has different package versions.
        ConfigError: The stall timeout is not a positive duration.
    """

    def __init__(self, *, processes: int | None = None, scheduler: Scheduler | None = None) -> None:
        self.stall_timeout = _read_stall_timeout()
        with ExitStack() as stack:
            if scheduler:
                self._client = stack.enter_context(_connect_client(scheduler))
            else:
                try:
                    self._client = stack.enter_context(start_local_cluster(processes))
                except (OSError, RuntimeError) as error:
                    raise ClusterError(f"Cannot start workers={processes} processes: {error}") from error
            with self._translate_errors(OSError):
                self._client.register_plugin(_DropStalePlacement())
                if scheduler:
                    self._check_worker_versions()
            self._resources = stack.pop_all()

    def list_workers(self) -> dict[str, int]:
        while True:
            with self._translate_errors(OSError):
                if thread_counts := self._client.nthreads():
                    return dict(sorted(thread_counts.items()))
            logger.info("Waiting up to %.0f s for a Dask worker.", self.stall_timeout)
            self._wait_for_worker()

    def submit_tasks[R, *Ts](
        self,
        task: Callable[[*Ts], R],
        calls: Iterable[tuple[*Ts]],
        *,
        progress: Progress | None = None,
        workers: Sequence[str] | None = None,
    ) -> list[Future[R]]:
        if not (calls := list(calls)):
            return []
        # Dask estimates a task's duration from earlier tasks with the same prefix.
        prefix = f"{funcname(task)}-{os.urandom(16).hex()}"
        keys = [f"{prefix}-{index}" for index in range(len(calls))]
        placement: dict[str, Any] = (
            {
                "workers": dict(zip(keys, workers, strict=True)).get,
                "allow_other_workers": True,
                _PLACEMENT_ANNOTATION: True,
            }
            if workers
            else {}
        )
        run_checked = partial(_run_with_version_check, get_package_versions(), task)
        with self._translate_errors(), dask.annotate(**placement):
            futures = self._client.map(run_checked, calls, key=keys, pure=False)
        if progress:
            for future in futures:
                future.add_done_callback(lambda _: progress.complete_task())
        return futures

    def gather_results[R](self, futures: list[Future[R]]) -> list[R]:
        # Dask blocks indefinitely if all workers are lost, or are paused at their memory limit.
        with self._translate_errors():
            pending_results = asyncio.run_coroutine_threadsafe(
                self._client.gather(futures, asynchronous=True), self._client.loop.asyncio_loop
            )
            last_activity_time = time.monotonic()
            while not wait([pending_results], min(self.stall_timeout / 100, 3)).done:
                workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
                if any(worker["metrics"].get("task_counts", {}).get("executing") for worker in workers):
                    last_activity_time = time.monotonic()
                elif time.monotonic() - last_activity_time > self.stall_timeout:
                    paused_count = sum(worker["status"] == "paused" for worker in workers)
                    raise ClusterError(
                        f"No task has run for {self.stall_timeout:.0f} s. The Dask cluster has "
                        f"{len(workers)} workers, of which {paused_count} are paused at their memory limit. "
                        "If workers take longer to start, set DASK_LSA__STALL_TIMEOUT, for example to 2h."
                    )
            return pending_results.result()

    def run_with_broadcast[T, R](self, value: T, callback: Callable[[Future[T]], R]) -> R:
        def broadcast_and_run() -> R:
            # If a worker dies or pauses during the scatter, the scheduler's assertions and lookups fail.
            with self._translate_errors(OSError, AssertionError, KeyError, ValueError):
                (future,) = self._client.scatter([value], hash=False, timeout=_SCATTER_TIMEOUT_SECONDS)
            return callback(future)

        # Dask cannot recompute a scattered value, so it must be sent again if it is lost with a worker.
        # The `retry` decorator would create a reference cycle, which keeps `value` in the driver's memory.
        retrying = Retrying(
            retry=retry_if_exception_type(_ConnectionLostError),
            stop=stop_after_attempt(5),
            wait=wait_fixed(1),
            before_sleep=lambda _: self._wait_for_worker(),
            reraise=True,
        )
        return retrying(broadcast_and_run)

    def check_storage_access(self, directories: Sequence[Directory], paths: Sequence[str]) -> None:
        # A directory with the same path on a worker's local disk does not contain this file.
        probe_name = f"probe-{os.urandom(16).hex()}/probe"
        glob_roots = {re.sub(r"/[^/]*[*?\[].*", "", path) for path in paths}
        # A path that the driver cannot access either is reported when the input is listed.
        required_paths = [f"{directory.url}/{probe_name}" for directory in directories] + [
            root for root in glob_roots if not _find_inaccessible_path([root])
        ]
        self.list_workers()
        try:
            for directory in directories:
                directory.write(probe_name, b"")
            with self._translate_errors(OSError):
                failures = self._client.run(_find_inaccessible_path, required_paths, on_error="ignore")
        finally:
            for directory in directories:
                directory.delete([probe_name])
                directory.get_subdirectory(probe_name.partition("/")[0]).remove_empty_directories()
        for worker, failure in failures.items():
            if failure:
                raise ClusterError(
                    f"The worker {worker} cannot access {failure.replace('/' + probe_name, '')}. Workers "
                    "read and write storage directly: use S3 or a shared mount, with the same AWS settings."
                )

    def run_on_all_workers(self, task: Callable[[], None]) -> None:
        with self._translate_errors():
            self._client.run(task, on_error="ignore")  # a worker may be shutting down

    def close(self) -> None:
        self._resources.close()

    def _wait_for_worker(self) -> None:
        """Run an empty task, because an adaptive cluster starts a worker only for a pending task."""
        with self._translate_errors():
            future = self._client.submit(int, pure=False)
        self.gather_results([future])

    def _check_worker_versions(self) -> None:
        self.list_workers()
        # The first call uses only the standard library, since a worker may not have this package.
        for worker, result in self._client.run(version, "lsa-pipeline", on_error="return").items():
            if isinstance(result, ImportError):
                raise ClusterError(f"The worker {worker} has no lsa-pipeline. {_VERSION_ADVICE}")
        results = self._client.run(
            _run_with_version_check, get_package_versions(), int, (), on_error="return"
        )
        for result in results.values():
            if isinstance(result, Exception) and not isinstance(result, OSError):  # else the worker has left
                raise result

    @contextmanager
    def _translate_errors(self, *extra_connection_errors: type[Exception]) -> Iterator[None]:
        """Convert failures of the cluster to `ClusterError`. A task's own exceptions propagate."""
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                "Workers were killed repeatedly on one task. Increase their memory, or decrease "
                f"shard_size. {error}"
            ) from error
        except Exception as error:
            connection_errors = CancelledError, CommClosedError, ConnectionError, TimeoutError
            if (
                isinstance(error, (connection_errors, extra_connection_errors))
                or self._client.status != "running"
            ):
                raise _ConnectionLostError(
                    f"The Dask cluster lost its workers or its scheduler: {error}"
                ) from error
            raise


@cache
def get_package_versions() -> dict[str, str]:
    """Return this process's versions of everything that must match between the driver and the workers."""
    return {package: version(package) for package in _CHECKED_PACKAGES} | {"Unicode": unidata_version}


def _run_with_version_check[R, *Ts](
    driver_versions: dict[str, str], task: Callable[[*Ts], R], arguments: tuple[*Ts]
) -> R:
    """Check the versions before every task, because workers can join during a build."""
    for name, expected in driver_versions.items():
        if (actual := get_package_versions()[name]) != expected:
            raise ClusterError(
                f"A worker on {socket.gethostname()} has {name} {actual}, and the driver has {expected}. "
                f"{_VERSION_ADVICE}"
            )
    return task(*arguments)


def _find_inaccessible_path(paths: list[str]) -> str | None:
    """Return the first path that this process cannot access, with the type of the error."""
    for path in paths:
        try:
            filesystem, name = fsspec.url_to_fs(path)
            filesystem.invalidate_cache()
            filesystem.info(name)
        except Exception as error:  # each file system has its own exception types
            return f"{path} ({type(error).__name__})"
    return None


def _connect_client(scheduler: Scheduler) -> Client:
    """Open a new connection. An address takes its TLS files from Dask's configuration."""
    if isinstance(scheduler, str):
        address, security = scheduler, None
    elif isinstance(scheduler, Client):
        if scheduler.status != "running":
            raise ClusterError(f"The Dask client must be running, but its status is {scheduler.status!r}.")
        address, security = scheduler.scheduler.address, scheduler.security
    elif hasattr(scheduler, "scheduler_address"):
        address, security = scheduler.scheduler_address, getattr(scheduler, "security", None)
    else:
        raise ConfigError(
            f"scheduler must be an address, a Dask cluster or a Dask client; got {type(scheduler).__name__}."
        )
    try:
        return Client(address, security=security, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:  # the last two for missing TLS settings
        raise ClusterError(f"No Dask scheduler could be reached at {address}: {error}") from error


def _read_stall_timeout() -> float:
    value = dask.config.get(_STALL_TIMEOUT_KEY, _DEFAULT_STALL_TIMEOUT)
    with suppress(ValueError, KeyError, TypeError, IndexError):
        if (seconds := parse_timedelta(value)) > 0:
            return float(seconds)
    raise ConfigError(
        f"The Dask setting {_STALL_TIMEOUT_KEY} (DASK_LSA__STALL_TIMEOUT) must be a positive duration, "
        f"such as 90s or 2h; got {value!r}."
    )
