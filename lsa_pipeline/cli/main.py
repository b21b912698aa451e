"""The `lsa` command. Each subcommand's module is imported only when it is needed."""

import atexit
import gc
import logging
import os
import re
import sys
from importlib import import_module
from typing import Any

import click

from lsa_pipeline import __version__
from lsa_pipeline.errors import LsaError, suggest_name

# The headings of `lsa --help`, with each command's summary. Listing them here spares the help all imports.
COMMANDS = {
    "Build a space": {
        "init": "Write a configuration for your data, to start from.",
        "preview": "Show the first records that a build would read.",
        "plan": "Estimate a build's size, memory and time.",
        "build": "Build a space and publish it as a new version.",
        "update": "Add, change and remove objects without a new SVD.",
    },
    "Query a space": {
        "search": "Find objects by free text.",
        "similar": "List the objects nearest to one object.",
        "words": "Compare words and short texts, and find related words.",
        "clusters": "Group a kind's objects, and draw a tree or a map.",
        "serve": "Serve the web application and the HTTP API.",
        "export": "Write the vectors of words or objects for other tools.",
        "sync": "Mirror the current version in PostgreSQL with pgvector.",
    },
    "Match people to work": {
        "people": "Match people to work, staff a mission, or downsize.",
        "synthesize": "Make up 9,000 people from O*NET, to try things at scale.",
    },
    "Teach and test": {
        "courses": "Find overlap, gaps and repeats in courses.",
        "training": "Assemble what each person has yet to learn.",
        "skills": "Find the skills that courses teach and vacancies ask for.",
        "grade": "Grade answers or essays, by references or marked examples.",
        "structure": "Measure what learners know from how they relate terms.",
    },
    "Check quality": {
        "evaluate": "Measure a space against people's judgements.",
        "study": "Rerun the studies that first validated the method.",
        "report": "Write a version's build report as one HTML file.",
        "diff": "Show what changed between two versions.",
    },
    "Operate a store": {
        "schedule": "Build on a schedule, through Prefect.",
        "status": "Show the latest runs, and fail if something is wrong.",
        "versions": "List the published versions, oldest first.",
        "verify": "Check every file against its checksum.",
        "rollback": "Make an older version's files current again.",
        "tag": "Name a version, and keep it from `lsa gc`.",
        "gc": "Delete old versions and what killed builds left.",
        "erase": "Erase objects, and delete every version that held them.",
    },
}
_COMMAND_NAMES = [name for commands in COMMANDS.values() for name in commands]
_BUILD_COMMAND_NAMES = {"plan", "build", "update", "erase"}

_EPILOG = """\b
Start with a directory of documents, or tables with the columns id and text:
  lsa build examples/manual --store spaces/manual
  lsa search spaces/manual "repair a hydraulic leak"

Each command takes --help and --json. A STORE is a directory or an s3:// URL.
"""

# Errors and log lines quote file names and cells, so control characters are removed from them.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class _SanitizingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _CONTROL_CHARACTERS.sub(" ", super().format(record))


def _configure_process(command_name: str) -> None:
    """Apply the process-wide settings that must precede the import of NumPy and Arrow."""
    # Imports allocate many objects and little garbage. Collections, then and at exit, would cost 0.3 s.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # Idle OpenMP and OpenBLAS threads would busy-wait, and take the cores from the next task.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    if command_name in _BUILD_COMMAND_NAMES:
        # Arrow's own allocator retains freed memory between stages, which adds 100 MB to the peak.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


class LazyCommandGroup(click.Group):
    """Imports a command's module when the command is invoked, and turns LsaError into an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMAND_NAMES

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # Options are parsed after the command's imports, which the workers' imports should overlap.
        has_workers = any(argument.partition("=")[0] == "--workers" for argument in args)
        if has_workers and args[0] in _BUILD_COMMAND_NAMES and "numpy" not in sys.modules:
            from lsa_pipeline.pipeline.executors.local_cluster import start_fork_server

            _configure_process(args[0])
            start_fork_server()
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMAND_NAMES:
            _configure_process(cmd_name)
            return getattr(import_module(f"lsa_pipeline.cli.commands.{cmd_name}"), cmd_name)
        if not ctx.resilient_parsing:
            ctx.fail(f"No such command {cmd_name!r}. {suggest_name(cmd_name, _COMMAND_NAMES)}")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMAND_NAMES))
        for heading, summaries in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in summaries.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LsaError as error:
            raise click.ClickException(_CONTROL_CHARACTERS.sub(" ", str(error))) from error
        except ModuleNotFoundError as error:  # as in the client package
            raise click.ClickException(
                f"This command needs {error.name!r}, which is not installed. Install the extra that provides "
                "it, or replace lsa-pipeline-client with the full package, lsa-pipeline."
            ) from error


@click.group(cls=LazyCommandGroup, epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Build Latent Semantic Analysis spaces from your files, publish them as versions, and query them."""
    handler = logging.StreamHandler()
    handler.setFormatter(_SanitizingFormatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logger = logging.getLogger("lsa_pipeline")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    logger.propagate = False
