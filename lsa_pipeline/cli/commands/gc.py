"""The `lsa gc` command."""

from datetime import timedelta

import click

from lsa_pipeline.cli.options import format_examples
from lsa_pipeline.cli.output import json_option, print_json, print_table
from lsa_pipeline.cli.store_options import grace_option, keep_option, store_argument
from lsa_pipeline.store import Store


@click.command(epilog=format_examples("lsa gc spaces/example --keep 7 --grace 24h --delete"))
@store_argument
@keep_option
@grace_option
@click.option("--delete", is_flag=True, help="Delete. Without it, only list what would be deleted.")
@json_option
def gc(store: Store, keep: int, grace: timedelta, delete: bool, as_json: bool) -> None:
    """Delete old versions and what killed builds left."""
    result = store.collect_garbage(keep=keep, grace=grace, delete=delete)
    if as_json:
        return print_json(result)
    verb = "deleted" if delete else "would be deleted"
    outcomes = dict.fromkeys(result.versions, verb) | {
        number: f"kept: {reason}" for number, reason in result.kept.items()
    }
    unfinished = [(f"unfinished build {build}", verb) for build in result.unfinished_builds]
    print_table(["version", "fate"], [*sorted(outcomes.items()), *unfinished])
    click.echo(f"{len(result.files):,} files ({result.bytes / 1e6:,.1f} MB) {verb}.")
    if not delete and (result.files or result.versions):
        click.echo("Run again with --delete to do it.")
