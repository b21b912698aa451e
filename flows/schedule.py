"""Run the nightly flow on a cron schedule, from this process."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import prefect
from lsa_pipeline.flows.alerts import configure_skip_alert, load_notification_block, save_webhook_block
from lsa_pipeline.flows.build import check_server
from lsa_pipeline.flows.nightly import get_sync_url, nightly
from lsa_pipeline.flows.recovery import recover_orphaned_runs
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from lsa_pipeline.config import load_config
from lsa_pipeline.errors import ConfigError
from lsa_pipeline.utils.hashing import compute_checksum

SINGLE_RUN_LIMIT = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)


def create_nightly_deployment(
    config: Path, cron: str, timezone: str, name: str | None = None, **parameters: Any
) -> RunnerDeployment:
    """Create a deployment of `nightly` with `parameters`, for `serve_deployment`.

    Raises ConfigError for an invalid schedule, configuration, server or notification block, so that the
    error does not first appear in a scheduled run.
    """
    try:
        schedule = CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        problem = error.errors()[0]
        expected = (
            "a time zone such as Europe/Paris" if "timezone" in problem["loc"] else "cron such as '0 2 * * *'"
        )
        raise ConfigError(f"Expected {expected}, found {problem['input']!r}.") from None
    loaded_config = load_config(config, parameters.get("store"))
    loaded_config.get_cache_url()  # raises if there is no location for the cache
    if not get_current_settings().api.url:
        raise ConfigError(
            "A schedule needs a Prefect server. Run `prefect server start`, "
            "and set PREFECT_API_URL=http://127.0.0.1:4200/api."
        )
    check_server()
    if parameters.get("notify"):
        load_notification_block(parameters["notify"])
    elif webhook_url := os.environ.get("LSA_WEBHOOK_URL"):
        parameters["notify"] = save_webhook_block(webhook_url)
    if parameters.get("sync"):
        get_sync_url()
    if parameters.get("store"):
        parameters["store"] = loaded_config.store  # runs start in another directory
    return RunnerDeployment.from_flow(
        nightly,
        # The checksum keeps two files with the same name from replacing each other's deployment.
        name=name or f"{config.stem}-{compute_checksum(loaded_config.store.encode())[:6]}",
        schedules=[schedule],
        concurrency_limit=SINGLE_RUN_LIMIT,
        parameters={"config": str(config.absolute()), **parameters},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def release_concurrency_slot(deployment: str) -> None:
    """Release the slot of a run that crashed together with the Prefect server.

    By default, Prefect keeps its leases in memory, so that slot would never expire, and every later run
    would be cancelled. If the run is in fact alive, this is safe too, since builds can overlap.
    """
    with prefect.get_client(sync_client=True) as client, suppress(ObjectNotFound):
        if limit := client.read_deployment_by_name(deployment).global_concurrency_limit:
            client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))


def serve_deployment(deployment: RunnerDeployment) -> None:
    """Start each run in a process of its own, until interrupted. The schedule is then paused."""
    deployment_id = deployment.apply(_sync=True)  # type: ignore[call-arg]
    configure_skip_alert(deployment_id)
    recover_orphaned_runs(deployment_id)
    release_concurrency_slot(deployment.full_name)
    prefect.serve(deployment, print_starting_message=False)
