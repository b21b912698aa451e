"""The `lsa schedule` command."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from lsa_pipeline.cli.options import execution_options
from lsa_pipeline.cli.output import json_option, print_result
from lsa_pipeline.cli.store_options import grace_option, keep_option
from lsa_pipeline.utils.durations import parse_duration


@click.command()
@click.argument("config", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--cron", required=True, help="When to run, such as '0 2 * * *'.")
@click.option("--timezone", default="UTC", show_default=True, help="The time zone of --cron.")
@click.option("--name", help="The deployment's name; by default made from the file's name and the store.")
@execution_options
@click.option("--update", is_flag=True, help="Keep the basis until the input drifts past max_drift.")
@click.option("--gc", is_flag=True, help="Collect old versions after each successful run.")
@keep_option
@grace_option
@click.option("--retries", type=click.IntRange(0), default=3, show_default=True, help="For transient errors.")
@click.option(
    "--timeout", type=parse_duration, default="23h", show_default=True, help="For each run; 0 for none."
)
@click.option(
    "--notify", metavar="BLOCK", help="The Prefect notification block for alerts, such as slack-webhook/ops."
)
@click.option(
    "--sync", is_flag=True, envvar="LSA_SYNC", help="After each build, sync the database at LSA_SYNC_URL."
)
@click.option("--sync-kind", "sync_kinds", multiple=True, metavar="KIND", help="Sync only this kind.")
@json_option
def schedule(
    config: Path,
    cron: str,
    timezone: str,
    grace: timedelta,
    timeout: timedelta,
    as_json: bool,
    **options: Any,
) -> None:
    """Build on a schedule, through Prefect.

    It uses the Prefect server at PREFECT_API_URL, and runs until it is stopped.
    Without --notify, alerts are posted to the URL in LSA_WEBHOOK_URL, if that is set.
    """
    if options["workers"] and options["scheduler"]:
        raise click.UsageError("Give --workers or --scheduler, not both.")
    if options["sync_kinds"] and not options["sync"]:
        raise click.UsageError("--sync-kind needs --sync.")
    from lsa_pipeline.flows.schedule import create_nightly_deployment, serve_deployment

    hour = timedelta(hours=1)
    options |= {"grace_hours": grace / hour, "timeout_hours": timeout / hour}
    deployment = create_nightly_deployment(config, cron, timezone, **options)
    print_result(
        {"deployment": deployment.full_name, "cron": cron, "timezone": timezone},
        f"Serving {deployment.full_name} at '{cron}' ({timezone}). Stopping this pauses it.\n"
        f"To run it now: prefect deployment run {deployment.full_name}",
        as_json,
    )
    serve_deployment(deployment)
