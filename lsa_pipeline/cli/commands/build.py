"""The `lsa build` command."""

from typing import Any

import click

from lsa_pipeline.cli.building import build_options, run_build_command
from lsa_pipeline.cli.options import format_examples
from lsa_pipeline.cli.output import json_option


@click.command(
    epilog=format_examples(
        "lsa build configs/example.yaml", "lsa build examples/manual --store spaces/manual"
    )
)
@build_options
@click.option("--force", is_flag=True, help="Publish even if input and settings are unchanged.")
@json_option
def build(**options: Any) -> None:
    """Build a space and publish it as a new version."""
    run_build_command(**options)
