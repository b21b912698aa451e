"""The executor interface. A stage runs unchanged on threads, on local processes and on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, cast, runtime_checkable

from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.pipeline.progress import Progress


@runtime_checkable  # Prefect derives a schema from `BuildOptions`, which requires `isinstance`
class DaskCluster(Protocol):
    """A Dask cluster manager, such as `SLURMCluster`, `KubeCluster` or `GatewayCluster`."""

    @property
    def scheduler_address(self) -> str: ...


@runtime_checkable
class DaskClient(Protocol):
    """A `distributed.Client`, which is slow to import."""

    def scheduler_info(self) -> object: ...


type Scheduler = str | DaskCluster | DaskClient  # a string is an address, such as tls://host:8786


class Future[T]:
    """The static type of an opaque handle to a result of type `T` that stays on a worker.

    It is never instantiated: each executor has its own representation. Use `as_argument` to pass the
    result to another task, or `Executor.gather_results` to transfer it to the driver.
    """


def as_argument[T](future: Future[T]) -> T:
    """Type `future` as the value that a task receives for it. Use the result only as a task's argument."""
    return cast(T, future)


def as_arguments[T](futures: list[Future[T]]) -> list[T]:
    """Type `futures` as the list of values that a task receives for them, like `as_argument`."""
    return cast(list[T], futures)


class Executor(ABC):
    """Runs tasks on workers. On a cluster, workers can join and leave at any time."""

    @abstractmethod
    def list_workers(self) -> dict[str, int]:
        """Return the thread count of each current worker, sorted by name. Waits until there is a worker."""

    @property
    def worker_count(self) -> int:
        """The current number of workers, each with its own memory."""
        return len(self.list_workers())

    @property
    def thread_count(self) -> int:
        """The current total number of threads of all workers."""
        return sum(self.list_workers().values())

    @abstractmethod
    def submit_tasks[R, *Ts](
        self,
        task: Callable[[*Ts], R],
        calls: Iterable[tuple[*Ts]],
        *,
        progress: Progress | None = None,
        workers: Sequence[str] | None = None,
    ) -> list[Future[R]]:
        """Run `task(*arguments)` for each tuple in `calls`, and keep the results on the workers.

        Calls start in order: reading the shards of a non-seekable file backwards takes quadratic time.

        Args:
            task: A picklable function. It may run again if a worker is lost.
            calls: The argument tuples. A future, alone or in a list, is replaced by its result.
            progress: Its `complete_task` is called once for each call.
            workers: For each call, a name from `list_workers`. Another worker runs the call if that one
                has left or is overloaded.
        """

    @abstractmethod
    def gather_results[R](self, futures: list[Future[R]]) -> list[R]:
        """Wait for `futures`, and transfer their results to the driver."""

    @abstractmethod
    def run_with_broadcast[T, R](self, value: T, callback: Callable[[Future[T]], R]) -> R:
        """Upload `value` once and return `callback(future)`. The workers copy it from each other.

        `callback` must be idempotent: the Dask executor makes up to 5 attempts if a worker is lost.
        """

    @abstractmethod
    def run_on_all_workers(self, task: Callable[[], None]) -> None:
        """Run `task` once in each worker's process."""

    @abstractmethod
    def close(self) -> None:
        """Release the workers."""

    def check_storage_access(self, directories: Sequence[Directory], paths: Sequence[str]) -> None:  # noqa: B027
        """Raise `ClusterError` unless every worker can access the driver's `directories` and `paths`."""

    def run_tasks[R, *Ts](
        self, task: Callable[[*Ts], R], calls: Iterable[tuple[*Ts]], *, progress: Progress | None = None
    ) -> list[R]:
        """Add `calls` to the total of `progress`, submit them, and gather their results."""
        calls = list(calls)
        if progress:
            progress.add_tasks(len(calls))
        return self.gather_results(self.submit_tasks(task, calls, progress=progress))

    def submit_task[R, *Ts](self, task: Callable[[*Ts], R], *arguments: *Ts) -> Future[R]:
        """Run `task(*arguments)`, and keep the result on its worker."""
        return self.submit_tasks(task, [arguments])[0]

    def run_task[R, *Ts](self, task: Callable[[*Ts], R], *arguments: *Ts) -> R:
        """Run `task(*arguments)` on a worker, and return the result."""
        return self.run_tasks(task, [arguments])[0]

    def run_cached[R, *Ts](
        self,
        entry: CacheEntry,
        result_type: type[R],
        compute: Callable[[CacheEntry, *Ts], R],
        *arguments: *Ts,
    ) -> R:
        """Load the result of `entry`. On a cache miss, run `compute(entry, *arguments)` on the driver.

        A worker verifies the cached files, so that the driver does not download them.
        """
        return self.run_task(entry.load_result, result_type) or entry.save_result(compute(entry, *arguments))
