"""The `lsa erase` command."""

import os
from typing import Any

import click

from lsa_pipeline import sources
from lsa_pipeline.api import erase_objects
from lsa_pipeline.cli.building import is_yaml_path, load_inputs, override_gates_option, show_progress
from lsa_pipeline.cli.options import execution_options, file_options, format_examples, pop_file_settings
from lsa_pipeline.cli.output import json_option, print_json, sanitize_line
from lsa_pipeline.pipeline.erasure.runner import load_current_config


@click.command(epilog=format_examples("lsa erase spaces/example person P023 P024"))
@click.argument("target", metavar="STORE | CONFIG.yaml")
@click.argument("kind")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option(
    "--ids",
    "ids_path",
    metavar="FILE",
    help="More ids: a table with the column id, or a .txt file with one id on each line.",
)
@file_options
@execution_options
@override_gates_option
@click.option("--unpublished", is_flag=True, help="Accept ids that no kept version holds.")
@json_option
def erase(
    target: str,
    kind: str,
    ids: tuple[str, ...],
    ids_path: str | None,
    store: str | None,
    unpublished: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Erase objects, and delete every version that held them.

    It rebuilds the current version without them and the parts that only they own. It publishes no other
    change, whatever the sources now hold.
    """

    if not (ids or ids_path):
        raise click.UsageError("Give at least one ID, or --ids FILE.")
    file_settings = pop_file_settings(options)
    all_ids = [*ids, *(_read_ids(ids_path, file_settings) if ids_path else ())]
    config = load_inputs((target,), store) if is_yaml_path(target) else load_current_config(target)
    with show_progress() as progress:
        result = erase_objects(config, kind, all_ids, unpublished=unpublished, progress=progress, **options)
    if as_json:
        print_json(result)
        return
    if result.rebuilt:
        click.echo(
            sanitize_line(f"Published version {result.rebuilt.version} of {result.rebuilt.store}.", 2000)
        )
    counts = ", ".join(f"{count:,} {name}" for name, count in result.erased.items())
    click.echo(f"Removed from the current version: {counts or 'nothing'}.")
    click.echo(f"Deleted versions: {', '.join(map(str, result.deleted_versions)) or 'none'}.")
    click.echo("Later builds leave these objects out. Remove them from your sources and readers' caches too.")
    click.echo("Exports still hold them, and so does a database until the next `lsa sync`.")
    for url in result.uncleared_work_directories:
        click.echo(
            sanitize_line(f"Not cleared: the working directory {url}, which may still hold them.", 2000)
        )
    if result.builds_running:
        click.echo(
            "Another build may be running. When it has ended, run this again to clear its working files."
        )


def _read_ids(path: str, settings: dict[str, Any]) -> list[str]:
    if os.path.splitext(path)[1].lower() in ("", ".txt"):
        settings |= {"format": "csv", "columns": settings["columns"] or ("id",)}
    return [id for id in sources.read_columns(path, ["id"], **settings)["id"].to_pylist() if id]
