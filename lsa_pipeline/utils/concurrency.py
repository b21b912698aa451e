"""A thread-safe cached property, and a shared thread pool for functions that release the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any


class locked_cached_property[T]:
    """Like `functools.cached_property`, but one thread computes the value while the others wait for it."""

    def __init__(self, getter: Callable[[Any], T]) -> None:
        self._getter, self._name, self.__doc__ = getter, getter.__name__, getter.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        attributes = vars(instance)
        with attributes.setdefault(f"{self._name} lock", threading.Lock()):
            if self._name not in attributes:
                attributes[self._name] = self._getter(instance)
        return attributes[self._name]


def get_thread_count() -> int:
    """Return the number of threads that `map_in_threads` uses, including the caller's."""
    return min(8, os.process_cpu_count() or 1)


@cache
def _get_thread_pool(_process_id: int) -> ThreadPoolExecutor:
    """Return the process's pool. A forked process inherits no threads, so it needs a new pool."""
    return ThreadPoolExecutor(max(1, get_thread_count() - 1), "lsa-reader")


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `function(item)` for each of `items`, in order.

    The calling thread processes items too, so it never blocks on a saturated pool.
    """
    results: dict[int, R] = {}
    pending_indices = iter(range(len(items)))

    def process_pending() -> None:
        for index in pending_indices:
            results[index] = function(items[index])

    thread_count = min(get_thread_count(), len(items))
    futures = [_get_thread_pool(os.getpid()).submit(process_pending) for _ in range(thread_count - 1)]
    try:
        process_pending()
    finally:
        started_futures = [future for future in futures if not future.cancel()]
    for future in started_futures:
        future.result()
    return [results[index] for index in range(len(items))]
