"""A build as a Prefect flow: one task for each stage, and the summary as an artifact."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lsa_pipeline.flows.events import emit_publication_events
from lsa_pipeline.flows.labels import record_stage
from prefect import flow, get_client, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.settings import get_current_settings, temporary_settings

from lsa_pipeline.api import BuildOptions, BuildSummary, ConfigSource, load_extensions, resolve_config
from lsa_pipeline.errors import ConfigError, LsaError
from lsa_pipeline.pipeline.runner import run_build
from lsa_pipeline.pipeline.summary import format_markdown

ARTIFACT_KEY = "lsa-build-summary"


def _remove_traceback(record: logging.LogRecord) -> bool:
    """Log an LsaError without its traceback, since its message is complete."""
    if record.exc_info and isinstance(record.exc_info[1], LsaError):
        record.exc_info = None
    return True


for _logger_name in "prefect.flow_runs", "prefect.task_runs":
    logging.getLogger(_logger_name).addFilter(_remove_traceback)


@dataclass(frozen=True)
class _TaskLauncher:
    """Runs each stage as a task that depends on the tasks which produced its inputs.

    Inputs and results can contain personal data. They stay in this process: Prefect receives only the
    states of the upstream tasks, so it has nothing to persist or display.
    """

    finished_tasks: list[tuple[object, State]] = field(default_factory=list)  # (result, state)

    def __call__[Result](self, name: str, stage: Callable[[], Result], inputs: Sequence[object]) -> Result:
        results: list[Result] = []
        record_stage(name)

        # The stage cache reuses results by content, so Prefect must neither cache nor retry one stage.
        @task(name=name, cache_policy=NO_CACHE, persist_result=False, retries=0)
        def run_stage() -> None:
            results.append(stage())

        upstream = [state for result, state in self.finished_tasks if any(result is item for item in inputs)]
        state = run_stage(wait_for=upstream, return_state=True)
        state.result()  # raises the stage's exception
        self.finished_tasks.append((results[0], state))
        return results[0]


def build_in_tasks(config: ConfigSource, options: BuildOptions | None = None) -> BuildSummary:
    """Build and publish a space inside a running flow, with one Prefect task for each stage.

    A publication emits the event `lsa.version.published`, and asset lineage from sources to store.

    Args:
        config: The path of a YAML file, a mapping with the same keys, or the result of `load_config`.
        options: Where and how to run. By default, a full build on threads of this process.

    Returns:
        The build's summary, which is also stored as the artifact `lsa-build-summary`.

    Raises:
        LsaError: As for `lsa_pipeline.build_space`.
    """
    config = resolve_config(config)
    record_stage("setup")
    summary = run_build(
        config, options or BuildOptions(), load_extensions(config), launch_stage=_TaskLauncher()
    )
    emit_publication_events(config, summary)
    create_markdown_artifact(format_markdown(summary), key=ARTIFACT_KEY, description=summary.outcome)
    return summary


def check_server() -> None:
    """Raise ConfigError if the configured Prefect server does not respond."""
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            # The URL is omitted, since it may contain a password.
            raise ConfigError(
                f"The Prefect server at PREFECT_API_URL does not answer ({type(error).__name__})."
            )


def run_as_flow(config: ConfigSource, options: BuildOptions | None = None) -> BuildSummary:
    """Call `build_in_tasks` in a flow of its own, on the configured Prefect server or a temporary one."""
    config, build_options = resolve_config(config), options or BuildOptions()
    # A cluster object or a client cannot be serialized, so it is shown by its type.
    displayed_options = {
        name: value if isinstance(value, str | int | None) else type(value).__name__
        for name, value in vars(build_options).items()
    }

    # Prefect stores and displays a flow's parameters. The configuration can name people, so it is not one.
    @flow(name="lsa-build", persist_result=False, validate_parameters=False)
    def run_flow(store: str, options: dict[str, Any]) -> BuildSummary:
        return build_in_tasks(config, build_options)

    if get_current_settings().api.url:
        check_server()
    # Creating a new database can take longer than Prefect's default timeout of 20 s.
    with temporary_settings(
        {"server.ephemeral.enabled": True, "server.ephemeral.startup_timeout_seconds": 180}
    ):
        return run_flow(config.store, displayed_options)
