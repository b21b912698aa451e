"""The `lsa plan` command."""

from typing import Any

import click
from rich.filesize import decimal

from lsa_pipeline.api import BuildOptions
from lsa_pipeline.cli.building import inputs_argument, load_inputs
from lsa_pipeline.cli.options import execution_options
from lsa_pipeline.cli.output import json_option, print_json, print_table, sanitize_line
from lsa_pipeline.pipeline.estimation import estimate_build


@click.command()
@inputs_argument
@execution_options
@json_option
def plan(inputs: tuple[str, ...], store: str | None, as_json: bool, **options: Any) -> None:
    """Estimate a build's size, memory and time.

    It also checks that the sources can be read and the store written.
    """
    config = load_inputs(inputs, store)

    estimate = estimate_build(config, BuildOptions(**options))
    if as_json:
        print_json(estimate)
        return
    click.echo(
        f"The store can be written, and {estimate.files:,} files ({decimal(estimate.input_bytes)}) can be "
        "read.\n"
    )
    stages = ", ".join(f"{stage} {seconds:,.0f}" for stage, seconds in estimate.seconds.items())
    rows = [[kind, f"{count:,} objects"] for kind, count in estimate.objects.items()] + [
        ["matrix", f"{estimate.terms:,} terms, {estimate.matrix_entries:,} entries"],
        ["version", decimal(estimate.version_bytes)],
        [
            "memory",
            f"{decimal(estimate.memory_bytes)}, of which {decimal(estimate.driver_bytes)} on the driver",
        ],
        ["time", f"{sum(estimate.seconds.values()):,.0f} s ({stages})"],
    ]
    print_table(["", "estimate"], rows)
    for notice in estimate.notices:
        click.echo(f"Note: {sanitize_line(notice, 2000)}")
