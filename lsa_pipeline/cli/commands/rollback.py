"""The `lsa rollback` command."""

import click

from lsa_pipeline.cli.output import json_option, print_result
from lsa_pipeline.cli.store_options import store_argument
from lsa_pipeline.store import Store


@click.command()
@store_argument
@click.argument("version")
@json_option
def rollback(store: Store, version: str, as_json: bool) -> None:
    """Make an older version's files current again.

    They become a new version. Builds publish nothing while their input and settings are those of the
    version that was rolled back.
    """
    restored = store.rollback(version)
    print_result(
        {"version": restored.number, "restores": restored.restored_version},
        f"Version {restored.number} is current, with the files of version {restored.restored_version}. "
        "It holds until the input or the settings change.",
        as_json,
    )
