"""The labels of a flow run. They outlive its process, so they also describe a run that was killed."""

from datetime import datetime
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.runtime import flow_run as current_run

from lsa_pipeline.pipeline.progress import logger

STAGE_LABEL = "lsa.stage"  # the stage that started last
ALERT_LABEL = "lsa.alerted"  # the number of the attempt whose end has been reported
RESUME_COUNT_LABEL = "lsa.resume-count"  # the number of interrupted runs that this one continues
FIRST_START_LABEL = "lsa.first-start"  # the start of the first of those, in ISO 8601


def set_label(flow_run_id: UUID, name: str, value: str) -> None:
    """Set a label. A failure is only logged, since it must not fail a build."""
    try:
        with get_client(sync_client=True) as client:
            client.update_flow_run_labels(flow_run_id, {name: value})
    except Exception as error:  # Prefect's client propagates its HTTP library's errors
        logger.warning("The label %s was not set: %s.", name, type(error).__name__)


def record_stage(name: str) -> None:
    """Record that the current flow run has started the stage `name`."""
    if current_run.id:
        set_label(UUID(current_run.id), STAGE_LABEL, name)


def get_first_start_time(flow_run: FlowRun) -> datetime | None:
    """Return the start of `flow_run`, or of the first interrupted run that it continues."""
    value = flow_run.labels.get(FIRST_START_LABEL)
    return datetime.fromisoformat(str(value)) if value else flow_run.start_time
