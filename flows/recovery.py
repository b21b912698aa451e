"""What follows a nightly run that does not complete: an alert and, after an interruption, a new run."""

import faulthandler
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from lsa_pipeline.flows.alerts import send_alert
from lsa_pipeline.flows.labels import (
    ALERT_LABEL,
    FIRST_START_LABEL,
    RESUME_COUNT_LABEL,
    get_first_start_time,
    set_label,
)
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.states import Crashed, Scheduled
from prefect.utilities.timeout import timeout

from lsa_pipeline.errors import GateError

DEFAULT_TIMEOUT_HOURS = 23.0  # so that a run that hangs ends before the next night's is due
DEFAULT_RETRY_COUNT, DEFAULT_RETRY_SECONDS = 3, 60
_MAX_CLEANUP_SECONDS = 60
_STDERR_DESCRIPTOR = 2


class RunTimeoutError(TimeoutError):
    """A run exceeded `timeout_hours`."""


@contextmanager
def enforce_timeout(hours: float, *, owns_process: bool) -> Iterator[None]:
    """Raise RunTimeoutError in the block after `hours`. With 0, there is no timeout.

    That exception cannot interrupt a task's thread, for which the build then waits. If the run
    `owns_process`, the process therefore prints its threads' stacks and exits up to a minute later.
    """
    seconds = hours * 3600
    if must_exit := owns_process and seconds > 0:
        exit_delay = seconds + min(seconds, _MAX_CLEANUP_SECONDS)
        faulthandler.dump_traceback_later(exit_delay, file=_STDERR_DESCRIPTOR, exit=True)
    try:
        with timeout(seconds if seconds > 0 else None, RunTimeoutError):
            yield
    finally:
        if must_exit:
            faulthandler.cancel_dump_traceback_later()


def handle_failure(flow: Any, flow_run: FlowRun, state: State) -> None:
    """The flow's `on_failure` hook."""
    error = state.result(raise_on_failure=False)
    if not _claim_alert(flow_run):
        return
    if isinstance(error, RunTimeoutError):
        _report_timeout(flow_run)
        return
    failures = error.redacted_failures if isinstance(error, GateError) else []
    send_alert(
        flow_run, "failed", [f"Error: {type(error).__name__}", *(f"Gate: {line}" for line in failures)]
    )


def handle_crash(flow: Any, flow_run: FlowRun, state: State) -> None:
    """The flow's `on_crashed` hook: its process was terminated or killed, or exited after a timeout."""
    if not _claim_alert(flow_run):
        return
    run_time = datetime.now(UTC) - flow_run.start_time if flow_run.start_time else timedelta()
    if timedelta() < timedelta(hours=_get_timeout_hours(flow_run)) <= run_time:
        _report_timeout(flow_run)
    else:
        _resume_and_report(flow_run, "crashed", "Its process was terminated or killed.")


def handle_cancellation(flow: Any, flow_run: FlowRun, state: State) -> None:
    """The flow's `on_cancellation` hook. A run that a user cancelled is neither reported nor resumed."""
    # A user's request sets the state to Cancelling. A runner that shuts down stops an active run.
    is_eviction = flow_run.state_type in (StateType.PENDING, StateType.RUNNING)
    if is_eviction and _claim_alert(flow_run):
        _resume_and_report(flow_run, "was evicted", "The process that serves the schedule was stopped.")


def recover_orphaned_runs(deployment_id: UUID) -> None:
    """Report and resume the runs that died together with the process that served the deployment."""
    active_runs = FlowRunFilter.model_validate(
        {"deployment_id": {"any_": [deployment_id]}, "state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
    )
    with get_client(sync_client=True) as client:
        for flow_run in client.read_flow_runs(flow_run_filter=active_runs):
            reason = "The process that served the schedule was killed."
            client.set_flow_run_state(flow_run.id, Crashed(message=reason), force=True)
            _resume_and_report(flow_run, "was evicted", reason)


def _claim_alert(flow_run: FlowRun) -> bool:
    """Refresh the labels of `flow_run`, and return false if a hook in another process has reported it."""
    with get_client(sync_client=True) as client:
        current = client.read_flow_run(flow_run.id)
    flow_run.labels, flow_run.start_time = current.labels, current.start_time
    flow_run.run_count = current.run_count
    # The label holds the attempt's number, since a user can retry a failed run under the same id.
    if current.labels.get(ALERT_LABEL) == (attempt := str(current.run_count)):
        return False
    set_label(flow_run.id, ALERT_LABEL, attempt)
    return True


def _get_timeout_hours(flow_run: FlowRun) -> float:
    return float(flow_run.parameters.get("timeout_hours", DEFAULT_TIMEOUT_HOURS))


def _report_timeout(flow_run: FlowRun) -> None:
    limit = timedelta(seconds=round(_get_timeout_hours(flow_run) * 3600))
    send_alert(flow_run, "timed out", [f"Error: {RunTimeoutError.__name__}", f"Timeout: {limit}"])


def _resume_and_report(flow_run: FlowRun, outcome: str, reason: str) -> None:
    successor = None
    try:
        successor = _schedule_successor(flow_run)
    finally:
        next_step = f"It is resumed as the run {successor.name}." if successor else "It is not resumed."
        send_alert(flow_run, outcome, [f"{reason} {next_step}"])


def _schedule_successor(flow_run: FlowRun) -> FlowRun | None:
    """Schedule a run with the same parameters, up to `retries` times in a row. It reuses the cached work."""
    parameters, resume_count = flow_run.parameters, int(flow_run.labels.get(RESUME_COUNT_LABEL, 0))
    if not flow_run.deployment_id or resume_count >= int(parameters.get("retries", DEFAULT_RETRY_COUNT)):
        return None
    now = datetime.now(UTC)
    delay = timedelta(seconds=float(parameters.get("retry_seconds", DEFAULT_RETRY_SECONDS)))
    with get_client(sync_client=True) as client:
        return client.create_flow_run_from_deployment(
            flow_run.deployment_id,
            parameters=parameters,
            state=Scheduled(scheduled_time=now + delay),
            idempotency_key=f"lsa-resume-{flow_run.id}-{flow_run.run_count}",
            labels={
                RESUME_COUNT_LABEL: str(resume_count + 1),
                FIRST_START_LABEL: (get_first_start_time(flow_run) or now).isoformat(),
            },
        )
