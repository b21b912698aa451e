"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

type Command = Callable[..., None]


def combine_options(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Combine Click decorators into one. The help lists them in this order."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def format_examples(*lines: str) -> str:
    """Format a command's `epilog`. The tests run each line on the synthetic example."""
    return "\b\nFor example:\n" + "\n".join(f"  {line}" for line in lines)


def read_text_argument(text: str | None, file: str | None, name: str = "--text") -> str:
    """Return `text` or the text of `file`; exactly one must be set. `name` is the text's option name."""
    if (text is None) == (file is None):
        raise click.UsageError(f"Give either {name} or --file.")
    if file is None:
        return text or ""
    from lsa_pipeline.apps.tables import read_document_text

    return read_document_text(file)


def add_description_options(command: Command) -> Command:
    """Add --text and --file. The command receives `description`."""

    @click.option("--text", help="The description of the system.")
    @click.option("--file", help="A document that describes it: text, Markdown, HTML, DOCX, PPTX or PDF.")
    @wraps(command)
    def with_description(*, text: str | None, file: str | None, **arguments: Any) -> None:
        command(description=read_text_argument(text, file), **arguments)

    return with_description


top_option = click.option(
    "--top", type=click.IntRange(1), default=10, show_default=True, help="The number of results."
)
where_option = click.option(
    "--where",
    metavar="CONDITION",
    multiple=True,
    help="COLUMN=VALUE, COLUMN>=LOW or COLUMN<=HIGH, on a kept column. May be repeated.",
)
passages_option = click.option(
    "--passage-kind", "passage", metavar="KIND", help="The passages' kind, if there are several."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed."
)

execution_options = combine_options(
    click.option(
        "--store", metavar="URL", help="A directory or s3://bucket/prefix; replaces the configuration's."
    ),
    click.option(
        "--workers", type=click.IntRange(1), help="Run on this many local processes, not on threads."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
)

# How to read a table. The command receives `columns`, `encoding` and `sheet`.
file_options = combine_options(
    click.option(
        "--columns",
        metavar="A,B,...",
        callback=lambda _, __, names: tuple(map(str.strip, names.split(","))) if names else (),
        help="The names of the columns of a file that has no header.",
    ),
    click.option(
        "--encoding", default="utf-8", show_default=True, help="The file's encoding, such as cp1252."
    ),
    click.option("--sheet", help="The workbook's sheet to read."),
)


def pop_file_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the values of `file_options` from `options`, and return them."""
    return {name: options.pop(name) for name in ("columns", "encoding", "sheet")}
