"""The `lsa verify` command."""

import click

from lsa_pipeline.cli.output import json_option, print_result
from lsa_pipeline.cli.store_options import store_argument
from lsa_pipeline.errors import StoreError
from lsa_pipeline.store import Store


@click.command()
@store_argument
@click.argument("version", required=False)
@json_option
def verify(store: Store, version: str | None, as_json: bool) -> None:
    """Check every file against its checksum.

    It checks the log too, and all versions unless VERSION is given.
    """
    store.commit_log.read_events()  # other reads skip the entries that the checkpoint covers
    requested_version = store.get_version(version)
    selected_versions = [requested_version] if version else store.list_versions()
    # A rollback shares its files with an older version.
    versions_by_build = {selected.build_id: selected for selected in selected_versions}
    problems = [problem for selected in versions_by_build.values() for problem in selected.verify_files()]
    numbers = [selected.number for selected in selected_versions]
    print_result(
        {"ok": not problems, "versions": numbers, "problems": problems},
        "\n".join(problems) or f"Every file is intact in version {', '.join(map(str, numbers))}.",
        as_json,
    )
    if problems:
        raise StoreError("The store is damaged. Roll back, or run `lsa build --force --override-gates`.")
