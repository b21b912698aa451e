import click

from lsa_pipeline.cli.main import main


def walk_commands(command=main, path=()):
    """Yield (path, command) for `command` and its descendants. A path is a tuple of subcommand names."""
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from walk_commands(command.get_command(context, name), (*path, name))
