"""The `lsa init` command."""

import logging
from pathlib import Path

import click

from lsa_pipeline.cli.options import format_examples
from lsa_pipeline.cli.output import json_option, print_json, sanitize_line
from lsa_pipeline.errors import ConfigError, InputError
from lsa_pipeline.sources import infer_sources, render_config

logger = logging.getLogger(__name__)


@click.command(epilog=format_examples("lsa init examples/tasks.csv examples/manual -o mine.yaml"))
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--output", "-o", default="lsa.yaml", show_default=True, help="The file to write, or - to print."
)
@click.option("--store", default="spaces/main", show_default=True, help="Where the space will be published.")
@json_option
def init(paths: tuple[str, ...], output: str, store: str, as_json: bool) -> None:
    """Write a configuration for your data, to start from.

    A PATH is a file, a directory, a glob, a URL, or the URL of a database.
    """

    inferred_sources, notices = infer_sources(paths, exclude=[store])
    for notice in notices:
        logger.warning(sanitize_line(notice, 500))
    usable_settings = [source.settings for source in inferred_sources if source.is_usable]
    if not usable_settings:
        raise InputError("Found no text in the given paths: no documents, and no column of sentences.")
    text = render_config(inferred_sources, notices, store, str(Path(output).absolute().parent))
    if output != "-":
        try:
            with open(output, "x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise ConfigError(
                f"Cannot write {output}: {error.strerror}. Name another with --output."
            ) from error
    if as_json:
        print_json({"config": output, "sources": usable_settings, "notices": notices})
    elif output == "-":
        click.echo(text, nl=False)
    else:
        click.echo(f"Wrote {output}. Check it, then run: lsa preview {output}")
