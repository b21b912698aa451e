"""The default executor: threads in the driver's process."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import dask.threaded
from dask.system import CPU_COUNT

from lsa_pipeline.pipeline.executors.base import Executor, Future, as_arguments
from lsa_pipeline.pipeline.progress import Progress


class ThreadExecutor(Executor):
    """Runs tasks on Dask's threaded scheduler. It opens no port and copies no data.

    `submit_tasks` blocks until its tasks have finished, and a future is represented by its result.
    """

    def __init__(self, thread_count: int = CPU_COUNT) -> None:
        self._thread_count = thread_count
        self._pool = ThreadPoolExecutor(thread_count)

    def list_workers(self) -> dict[str, int]:
        return {"driver": self._thread_count}

    def submit_tasks[R, *Ts](
        self,
        task: Callable[[*Ts], R],
        calls: Iterable[tuple[*Ts]],
        *,
        progress: Progress | None = None,
        workers: Sequence[str] | None = None,
    ) -> list[Future[R]]:
        # Dask starts independent tasks in an arbitrary order, so each one takes the next call from a queue.
        queue = deque(enumerate(calls))
        results: list[Any] = [None] * len(queue)

        def run_next_call() -> None:
            index, arguments = queue.popleft()
            results[index] = task(*arguments)
            if progress:
                progress.complete_task()

        graph = {("call", index): (run_next_call,) for index in range(len(queue))}
        dask.threaded.get(graph, list(graph), pool=self._pool)
        return results

    def gather_results[R](self, futures: list[Future[R]]) -> list[R]:
        return as_arguments(futures)

    def run_with_broadcast[T, R](self, value: T, callback: Callable[[Future[T]], R]) -> R:
        return callback(cast(Future[T], value))

    def run_on_all_workers(self, task: Callable[[], None]) -> None:
        task()

    def close(self) -> None:
        # Blocks, so that no task of a failed build writes after the build's files are deleted.
        self._pool.shutdown(cancel_futures=True)
