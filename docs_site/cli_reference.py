"""A Markdown extension that generates the command-line reference from each command's `--help` output."""

from collections.abc import Iterator

import click
from markdown import Extension, Markdown
from markdown.preprocessors import Preprocessor

from lsa_pipeline.cli.main import COMMANDS, main

PLACEHOLDER = "<!-- generated: command reference -->"
_HELP_WIDTH = 88


class CliReferenceExtension(Extension):
    """Replaces a line that equals `PLACEHOLDER` with the reference."""

    def extendMarkdown(self, md: Markdown) -> None:
        # A higher priority runs earlier. The output has code fences, whose preprocessor has priority 25.
        md.preprocessors.register(_PlaceholderPreprocessor(md), "cli_reference", 35)


class _PlaceholderPreprocessor(Preprocessor):
    def run(self, lines: list[str]) -> list[str]:
        if PLACEHOLDER not in lines:
            return lines
        index = lines.index(PLACEHOLDER)
        return [*lines[:index], *"\n\n".join(_render_sections()).splitlines(), *lines[index + 1 :]]


def _render_sections() -> Iterator[str]:
    root_context = click.Context(main, info_name="lsa", terminal_width=_HELP_WIDTH, **main.context_settings)
    yield _render_help(root_context)
    for heading, command_names in COMMANDS.items():
        yield f"## {heading}"
        for command_name in command_names:
            yield from _render_command(root_context, command_name, heading_level=3)


def _render_command(parent_context: click.Context, command_name: str, heading_level: int) -> Iterator[str]:
    """Yield the section of the subcommand `command_name`, then those of its own subcommands."""
    command = parent_context.command.get_command(parent_context, command_name)
    context = click.Context(command, parent_context, command_name, **command.context_settings)
    yield f"{'#' * heading_level} {context.command_path}"
    yield _render_help(context)
    if isinstance(command, click.Group):
        for subcommand_name in command.list_commands(context):
            yield from _render_command(context, subcommand_name, heading_level + 1)


def _render_help(context: click.Context) -> str:
    return f"```text\n{context.get_help()}\n```"
