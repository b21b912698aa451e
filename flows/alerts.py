"""Alerts about the nightly flow. An error's message can quote a record, so no alert includes one."""

import json
from collections.abc import Callable, Sequence
from typing import cast
from urllib.parse import urlsplit
from uuid import UUID

from lsa_pipeline.flows.labels import STAGE_LABEL
from prefect import get_client
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.client.schemas.objects import FlowRun
from prefect.events.actions import SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger
from prefect.logging.loggers import flow_run_logger
from prefect.settings import get_current_settings
from prefect.types import SecretDict
from tenacity import Retrying, stop_after_attempt, wait_fixed

from lsa_pipeline.errors import ConfigError
from lsa_pipeline.utils.hashing import compute_checksum

_DELIVERY_ATTEMPTS, _DELIVERY_RETRY_SECONDS = 3, 2


def load_notification_block(slug: str) -> NotificationBlock:
    """Load a saved Prefect block. Raises ConfigError if it is missing or cannot send notifications."""
    try:
        block = Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except ValueError as error:
        raise ConfigError(f"Expected a saved block such as slack-webhook/NAME. {error}") from error
    if not isinstance(block, NotificationBlock):
        raise ConfigError(f"The block {slug} does not send notifications.")
    return block


def save_webhook_block(url: str) -> str:
    """Save a block that posts `{"text": ALERT}` to `url`, which it stores as a secret. Return its slug."""
    if urlsplit(url).scheme not in ("http", "https"):
        raise ConfigError("Expected an http:// or https:// URL in LSA_WEBHOOK_URL.")
    name = f"lsa-alerts-{compute_checksum(url.encode())[:8]}"
    block = CustomWebhookNotificationBlock(
        name=name,
        url="{{url}}",
        json_data={"text": "{{body}}"},
        secrets=SecretDict({"url": url}),
        headers=None,
        cookies=None,
    )
    block.save(name, overwrite=True)
    return f"{block.get_block_type_slug()}/{name}"


def send_alert(flow_run: FlowRun, outcome: str, details: Sequence[str] = ()) -> None:
    """Report to the run's `notify` block, if it has one, that the run `outcome`, such as "timed out"."""
    if not (slug := flow_run.parameters.get("notify")):
        return
    lines = [
        f"The run {flow_run.name} of {flow_run.parameters['config']} {outcome}.",
        f"Stage: {flow_run.labels.get(STAGE_LABEL, 'startup')}",
        *details,
        f"Link: {_get_runs_url()}{flow_run.id}",
    ]
    retrying = Retrying(
        stop=stop_after_attempt(_DELIVERY_ATTEMPTS), wait=wait_fixed(_DELIVERY_RETRY_SECONDS), reraise=True
    )
    try:
        notify: Callable[..., object] = load_notification_block(slug).notify
        retrying(notify, "\n".join(lines), subject=f"An LSA build {outcome}")
    except Exception as error:  # each block raises its own library's errors, which can quote a secret URL
        flow_run_logger(flow_run).error("The alert was not sent to %s: %s.", slug, type(error).__name__)


def configure_skip_alert(deployment_id: UUID) -> None:
    """Create, update or delete the automation that reports the deployment's skipped runs.

    The server cancels such a run before any process starts, so no hook of the flow can report it.
    """
    name = f"lsa-skipped-runs-{deployment_id}"
    with get_client(sync_client=True) as client:
        slug = client.read_deployment(deployment_id).parameters.get("notify")
        existing = client.read_automations_by_name(name)
        if not slug:
            for automation in existing:
                client.delete_automation(automation.id)
            return
        body = (
            "The run {{ flow_run.name }} of {{ flow_run.parameters.config }} was skipped.\n"
            "An earlier run is still in progress.\n"
            f"Link: {{{{ {json.dumps(_get_runs_url())} }}}}{{{{ flow_run.id }}}}"
        )
        trigger = EventTrigger(
            expect={"prefect.flow-run.Cancelled"},
            match={"prefect.state-message": "Deployment concurrency limit reached*"},
            match_related={"prefect.resource.id": f"prefect.deployment.{deployment_id}"},
            for_each={"prefect.resource.id"},
        )
        block_id = cast(UUID, load_notification_block(slug)._block_document_id)
        action = SendNotification(block_document_id=block_id, subject="An LSA build was skipped", body=body)
        desired = AutomationCore(name=name, trigger=trigger, actions=[action])
        if not existing:
            client.create_automation(desired)
        elif existing[0].actions != desired.actions:
            client.update_automation(existing[0].id, desired)


def _get_runs_url() -> str:
    """Return the prefix of a run's page in Prefect's UI, without the credentials that the URL may have."""
    url = urlsplit(get_current_settings().ui_url or "")
    return url._replace(netloc=url.netloc.rpartition("@")[2]).geturl().rstrip("/") + "/runs/flow-run/"
