"""The `lsa tag` command."""

import click

from lsa_pipeline.cli.options import format_examples
from lsa_pipeline.cli.output import json_option, print_result
from lsa_pipeline.cli.store_options import store_argument
from lsa_pipeline.store import Store


@click.command(
    epilog=format_examples("lsa tag spaces/example audit 1", "lsa tag spaces/example audit --delete")
)
@store_argument
@click.argument("name")
@click.argument("version", required=False)
@click.option("--move", is_flag=True, help="Move the tag if it pins another version.")
@click.option("--delete", is_flag=True, help="Remove the tag.")
@json_option
def tag(store: Store, name: str, version: str | None, move: bool, delete: bool, as_json: bool) -> None:
    """Name a version, and keep it from `lsa gc`.

    VERSION is by default the current one.
    """
    if delete and (version or move):
        raise click.UsageError("--delete takes only the tag's name.")
    if delete:
        store.untag(name)
        print_result({"tag": name, "version": None}, f"Removed the tag {name}.", as_json)
    else:
        number = store.tag(name, version, move=move)
        print_result({"tag": name, "version": number}, f"{name} pins version {number}.", as_json)
