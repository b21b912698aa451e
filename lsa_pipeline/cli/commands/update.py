"""The `lsa update` command."""

from typing import Any

import click

from lsa_pipeline.cli.building import build_options, run_build_command
from lsa_pipeline.cli.output import json_option


@click.command()
@build_options
@json_option
def update(**options: Any) -> None:
    """Add, change and remove objects without a new SVD.

    Unchanged objects keep their vectors. New words take effect at the next `lsa build`.
    """
    run_build_command(**options, update=True, never_rebuild=True)
