"""The `lsa report` command."""

from pathlib import Path

import click

from lsa_pipeline.cli.output import json_option, print_result, version_option, write_file
from lsa_pipeline.cli.store_options import store_argument
from lsa_pipeline.reporting.build_report import render_build_report
from lsa_pipeline.space import Space
from lsa_pipeline.store import Store


@click.command()
@store_argument
@version_option
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="By default report-VERSION.html."
)
@json_option
def report(store: Store, version: str | None, output: Path | None, as_json: bool) -> None:
    """Write a version's build report as one HTML file."""

    space = Space(store.get_version(version))
    output = output or Path(f"report-{space.version}.html")
    write_file(output, render_build_report(space).encode())
    print_result({"version": space.version, "report": str(output)}, f"Wrote {output}.", as_json)
