"""The health check of a store, based on its run records and its current version."""

from datetime import timedelta
from itertools import islice
from typing import Literal

from msgspec import Struct

from lsa_pipeline.errors import NotFoundError
from lsa_pipeline.store.events import get_utc_now
from lsa_pipeline.store.lease import has_expired, is_in_future, list_lease_files
from lsa_pipeline.store.run_history import RunRecord, find_misordered_run, iter_recent_runs
from lsa_pipeline.store.store import Store

MAX_REPORTED_RUNS = 10


class Health(Struct, frozen=True):
    """The result of `check_health`. The field names are the keys of `lsa status --json`."""

    state: Literal["ok", "failing", "stale"]
    reason: str
    version: int | None
    last_success: RunRecord | None
    runs: list[RunRecord]  # the most recent, newest first


def check_health(store: Store, max_age: timedelta | None = None, *, verify_files: bool = True) -> Health:
    """Check whether `store` is being kept up to date. A run with unchanged input counts as a success.

    Args:
        store: The store to check.
        max_age: The state is "stale" if no run has succeeded within this time.
        verify_files: Read and verify every file of the current version.

    Raises:
        NotFoundError: The store has neither a run record nor a version.
    """
    runs = list(islice(iter_recent_runs(store.directory), MAX_REPORTED_RUNS))
    current = store.get_current_version()
    if not runs and not current:
        raise NotFoundError(f"No run is recorded at {store.url}. Check the path or URL, or run `lsa build`.")
    misordered = [run] if (run := find_misordered_run(store.directory)) else []
    # A lease that is dated in the future may be that of a killed build, so it does not count as active.
    if all(_is_expired_or_future(file.modified_time) for file in list_lease_files(store.directory)):
        for run in [*runs, *misordered]:
            if not run.finished and _is_expired_or_future(run.started.timestamp()):
                run.outcome = "killed"
    ended = [run for run in runs if run.outcome != "unfinished"]
    failure = next((run for run in [*ended[:1], *misordered] if run.outcome in ("failed", "killed")), None)
    success = next(filter(_is_past_success, iter_recent_runs(store.directory)), None)
    age = max(get_utc_now() - success.finished, timedelta()) if success and success.finished else None
    reason = "No run has succeeded."
    if age is not None:
        reason = f"The last successful run ended {timedelta(seconds=round(age.total_seconds()))} ago."
    if runs and _is_future_dated(runs[0]):
        reason += " The last run is dated in the future and does not count as a success; check the clocks."

    state: Literal["ok", "failing", "stale"] = "ok"
    if failure:
        outcome = f"failed with {failure.error}" if failure.error else "was killed"
        state, reason = "failing", f"The last run {outcome}. {reason}"
    elif max_age is not None and (age is None or age > max_age):
        state, reason = "stale", f"{reason} One was due within {max_age}; is the schedule running?"
    if verify_files and current and (problems := current.verify_files()):
        remedy = "Roll back, or run `lsa build --force --override-gates`."
        state, reason = "failing", f"{problems[0]} {remedy} {reason}"
    return Health(state, reason, current.number if current else None, success, runs)


def _is_expired_or_future(timestamp: float) -> bool:
    return has_expired(timestamp) or is_in_future(timestamp)


def _is_past_success(run: RunRecord) -> bool:
    return bool(run.finished) and not run.error and not _is_future_dated(run)


def _is_future_dated(run: RunRecord) -> bool:
    return is_in_future((run.finished or run.started).timestamp())
