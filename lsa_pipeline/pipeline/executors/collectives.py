"""Placement of data on a changing set of workers, and tree-shaped broadcast and reduction among them.

In both trees a worker exchanges data with a bounded number of others, and none passes through the driver.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import batched

from lsa_pipeline.pipeline.executors.base import Executor, Future, as_arguments

BRANCHING_FACTOR = 4


def assign_workers(previous: Sequence[str], thread_counts: Mapping[str, int]) -> list[str]:
    """Distribute items of equal cost over the workers in proportion to `thread_counts`, moving few.

    Args:
        previous: Each item's current worker, which may have left, or "" for a new item.
        thread_counts: The result of `Executor.list_workers`.
    """
    total_threads, loads = sum(thread_counts.values()), Counter[str]()
    assigned: dict[int, str] = {}
    for index, worker in enumerate(previous):
        if worker in thread_counts and loads[worker] * total_threads < len(previous) * thread_counts[worker]:
            assigned[index] = worker
            loads[worker] += 1
    heap = sorted((loads[worker] / count, worker) for worker, count in thread_counts.items())
    for index in range(len(previous)):
        if index not in assigned:
            assigned[index] = worker = heap[0][1]
            loads[worker] += 1
            heapq.heapreplace(heap, (loads[worker] / thread_counts[worker], worker))
    return [assigned[index] for index in range(len(previous))]


def submit_broadcast[T](
    executor: Executor, combine: Callable[[list[T]], T], parts: list[Future[T]], workers: Sequence[str]
) -> list[list[Future[T]]]:
    """Return, for each of `workers`, the futures that its task should pass to `combine` in place of `parts`.

    A few workers fetch `parts` themselves. More get a copy of `combine(parts)` from a tree of tasks, so
    `combine([value])` must return `value`.
    """
    remaining = list(dict.fromkeys(workers))
    if len(remaining) <= BRANCHING_FACTOR:
        return [parts] * len(workers)
    copies: dict[str, list[Future[T]]] = {}
    sources = [parts]
    while remaining:
        level = remaining[: len(sources) * BRANCHING_FACTOR]
        calls = [(as_arguments(sources[index // BRANCHING_FACTOR]),) for index in range(len(level))]
        sources = [[future] for future in executor.submit_tasks(combine, calls, workers=level)]
        copies |= zip(level, sources, strict=True)
        remaining = remaining[len(level) :]
    return [copies[worker] for worker in workers]


def submit_reduction[T](
    executor: Executor, combine: Callable[[list[T]], T], parts: list[Future[T]], workers: Sequence[str]
) -> Future[T]:
    """Reduce `parts`, which are on `workers`, to one value on `workers[0]`. The order is fixed."""
    while len(parts) > 1:
        workers = workers[::BRANCHING_FACTOR]
        calls = [(as_arguments(list(group)),) for group in batched(parts, BRANCHING_FACTOR, strict=False)]
        parts = executor.submit_tasks(combine, calls, workers=workers)
    return parts[0]
