"""The metrics of the store that the service reads: the age of its version, and the outcome of its runs."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from lsa_pipeline.errors import LsaError
from lsa_pipeline.store.health import Health, check_health
from lsa_pipeline.web.space_registry import SpaceRegistry

logger = logging.getLogger(__name__)

_OUTCOMES = ("published", "unchanged", "superseded", "failed", "killed")
_READ_TIMEOUT_SECONDS = 5  # below Prometheus's scrape timeout, so that an outage loses no other metric


class StoreCollector(Collector):
    """Reads the store's run records at each scrape. Concurrent scrapes share one read."""

    def __init__(self, spaces: SpaceRegistry) -> None:
        self._spaces, self._lock = spaces, threading.Lock()
        self._pending_read: Future[tuple[Health, float]] | None = None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            state = self._start_read().result(_READ_TIMEOUT_SECONDS)
        except (LsaError, TimeoutError) as error:
            logger.warning("The store's metrics were not read: %r", error)
            state = None
        yield GaugeMetricFamily("lsa_store_readable", "1 if this scrape could read the store", bool(state))
        if not state:
            return
        health, publication_time = state
        age = max(0, time.time() - publication_time)
        yield GaugeMetricFamily("lsa_version_age_seconds", "Time since the current version's commit", age)
        last_outcome = next((run.outcome for run in health.runs if run.outcome != "unfinished"), None)
        outcomes = GaugeMetricFamily(
            "lsa_last_run_outcome", "1 for the outcome of the last run that ended", labels=["outcome"]
        )
        for outcome in _OUTCOMES:
            outcomes.add_metric([outcome], outcome == last_outcome)
        yield outcomes
        finished = health.last_success.finished if health.last_success else None
        yield GaugeMetricFamily(
            "lsa_last_success_timestamp_seconds",
            "The end of the last successful run, or 0",
            finished.timestamp() if finished else 0,
        )

    def _start_read(self) -> Future[tuple[Health, float]]:
        with self._lock:
            if not self._pending_read or self._pending_read.done():
                self._pending_read = Future()
                # A thread pool would delay the process's exit until a blocked read returned.
                threading.Thread(target=self._read_store, args=[self._pending_read], daemon=True).start()
            return self._pending_read

    def _read_store(self, future: Future[tuple[Health, float]]) -> None:
        store = self._spaces.store
        try:
            publication_time = store.get_version().published_at.timestamp()
            future.set_result((check_health(store, verify_files=False), publication_time))
        except Exception as error:
            future.set_exception(error)
