"""The `lsa status` command."""

from datetime import timedelta

import click

from lsa_pipeline.cli.options import format_examples
from lsa_pipeline.cli.output import json_option, print_json, print_table
from lsa_pipeline.cli.store_options import parse_duration, store_argument
from lsa_pipeline.store import Store
from lsa_pipeline.store.health import check_health


@click.command(epilog=format_examples("lsa status spaces/example --max-age 26h"))
@store_argument
@click.option(
    "--max-age", type=parse_duration, help="Fail unless a run succeeded this recently, such as 26h."
)
@json_option
def status(store: Store, max_age: timedelta | None, as_json: bool) -> None:
    """Show the latest runs, and fail if something is wrong.

    It fails if the last run did, if none succeeded within --max-age, or if the current version is damaged.
    """
    health = check_health(store, max_age)
    if as_json:
        print_json(health)
    else:
        print_table(
            ["started (UTC)", "seconds", "outcome", "version"],
            (
                [
                    f"{run.started:%Y-%m-%d %H:%M:%S}",
                    f"{(run.finished - run.started).total_seconds():.1f}" if run.finished else "",
                    f"{run.outcome}: {run.error}" if run.error else run.outcome,
                    run.version or "",
                ]
                for run in health.runs
            ),
        )
    if health.state != "ok":
        raise click.ClickException(health.reason)
    click.echo(health.reason, err=as_json)
