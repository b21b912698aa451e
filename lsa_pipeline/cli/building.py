"""Options, input loading, progress bars and output that the commands which run a build share."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from lsa_pipeline.api import BuildOptions, Progress, build_space
from lsa_pipeline.cli.options import combine_options, execution_options
from lsa_pipeline.cli.output import print_json, print_table, sanitize_line
from lsa_pipeline.config import Config, create_config_for_paths, load_config
from lsa_pipeline.pipeline.summary import BuildSummary, format_sections
from lsa_pipeline.store import Store
from lsa_pipeline.utils.arrow import deserialize_parquet, disable_pandas_integration

if TYPE_CHECKING:
    import rich.progress

override_gates_option = click.option("--override-gates", is_flag=True, help="Publish even if a gate fails.")
inputs_argument = click.argument("inputs", nargs=-1, required=True, metavar="CONFIG.yaml | PATH...")
build_options = combine_options(
    inputs_argument,
    execution_options,
    click.option("--prefect", is_flag=True, help="Run as a Prefect flow; implied by PREFECT_API_URL."),
    override_gates_option,
)


class _ProgressBars(Progress):
    def __init__(self, display: rich.progress.Progress) -> None:
        self._display = display

    def start_stage(self, stage: str) -> None:
        self._task, self._total = self._display.add_task(stage, total=None), 0

    def add_tasks(self, task_count: int) -> None:
        self._total += task_count
        self._display.update(self._task, total=self._total + 1)  # full only when the stage ends

    def complete_task(self) -> None:
        self._display.advance(self._task)

    def finish_stage(self, stage: str, seconds: float) -> None:
        self._display.update(self._task, total=1, completed=1)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Show progress bars if standard error is a terminal, and log lines otherwise."""
    if not sys.stderr.isatty():
        yield Progress()
        return
    from rich import console, progress

    columns = "{task.description}", progress.BarColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as display:
        yield _ProgressBars(display)


def is_yaml_path(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def load_inputs(inputs: tuple[str, ...], store: str | None) -> Config:
    """Load the configuration file in `inputs`, or infer a configuration for the data files in it."""
    disable_pandas_integration()
    if any(map(is_yaml_path, inputs)):
        if len(inputs) > 1:
            raise click.UsageError("Give one configuration file, or data files without one.")
        return load_config(inputs[0], store)
    if not store:
        raise click.UsageError("Without a configuration file, say where to publish with --store.")
    return create_config_for_paths(inputs, store)


def run_build_command(
    inputs: tuple[str, ...], store: str | None, prefect: bool, as_json: bool, **options: Any
) -> None:
    """Run a build with `options`, which are fields of `BuildOptions`, and print its summary."""
    config = load_inputs(inputs, store)

    if prefect or os.environ.get("PREFECT_API_URL"):
        from lsa_pipeline.flows.build import run_as_flow

        summary = run_as_flow(config, BuildOptions(**options))
    else:
        with show_progress() as progress:
            summary = build_space(config, progress=progress, **options)
    _print_summary(summary, as_json)


def _print_summary(summary: BuildSummary, as_json: bool) -> None:

    if as_json:
        print_json(summary)
        return
    for section in format_sections(summary):
        if isinstance(section, str):
            click.echo(sanitize_line(section, 2000))
        else:
            print_table(section[0], section[1:])
        click.echo()
    if query := _suggest_query(summary):
        click.echo(f"Try: {sanitize_line(shlex.join(query), 2000)}")


def _suggest_query(summary: BuildSummary) -> list[str]:

    files = [(table, file) for table in summary.manifest.tables for file in table.files if file.rows]
    if not files:
        return []
    table, file = files[0]
    data = Store(summary.store).get_version(summary.version).read(file)
    id = deserialize_parquet(data, ["source"])["source"][0].as_py()
    store = summary.store.removeprefix(os.getcwd() + os.sep)
    return ["lsa", "similar", store, table.source, id] + (
        ["--to", table.target] if table.target != table.source else []
    )
