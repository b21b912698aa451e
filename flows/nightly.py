"""The flow that a schedule or a work pool runs."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from lsa_pipeline.flows import recovery
from lsa_pipeline.flows.alerts import configure_skip_alert
from lsa_pipeline.flows.build import build_in_tasks
from lsa_pipeline.flows.labels import record_stage
from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.runtime import deployment, flow_run

from lsa_pipeline.api import BuildOptions
from lsa_pipeline.config import load_config
from lsa_pipeline.errors import ClusterError, ConfigError, LsaError, StoreError
from lsa_pipeline.pipeline.progress import logger
from lsa_pipeline.store import Store, garbage_collection

# These are retried. Invalid input, an invalid configuration and a failed gate would only fail again.
TRANSIENT_ERRORS = (StoreError, ClusterError, ConnectionError, TimeoutError)


def get_sync_url() -> str:
    """Return the database's URL. It can hold a password, so it must never become a flow parameter."""
    if not (url := os.environ.get("LSA_SYNC_URL")):
        raise ConfigError("To sync after each build, set LSA_SYNC_URL to a postgresql:// URL.")
    return url


def _is_transient_failure(task: Any, task_run: Any, state: State) -> bool:
    return isinstance(state.result(raise_on_failure=False), TRANSIENT_ERRORS)


@contextmanager
def _forward_logs_to_prefect() -> Iterator[None]:
    """Send this package's log records to the flow run's logger.

    PREFECT_LOGGING_EXTRA_LOGGERS cannot replace this. Prefect reads it once, on import, which a worker does
    before it loads this module; and its handler drops the records of threads that have no run context.
    """
    run_logger = get_run_logger()

    class ForwardingHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            run_logger.log(record.levelno, record.getMessage())

    handler, level, propagate = ForwardingHandler(), logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def _update_skip_alert() -> None:
    """A deployment for a work pool has no process but its runs in which to configure the alert."""
    try:
        if deployment.id:
            configure_skip_alert(UUID(deployment.id))
    except Exception as error:  # a missing block or permission must not prevent the build
        logger.warning("Skipped runs will not be reported: %s.", type(error).__name__)


@flow(
    name="lsa-nightly",
    persist_result=False,
    on_failure=[recovery.handle_failure],
    on_crashed=[recovery.handle_crash],
    on_cancellation=[recovery.handle_cancellation],
)
def nightly(
    config: str,
    store: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    update: bool = False,
    override_gates: bool = False,
    gc: bool = False,
    keep: int = garbage_collection.DEFAULT_KEEP_COUNT,
    grace_hours: float = garbage_collection.DEFAULT_GRACE_PERIOD / timedelta(hours=1),
    retries: int = recovery.DEFAULT_RETRY_COUNT,
    retry_seconds: float = recovery.DEFAULT_RETRY_SECONDS,
    notify: str | None = None,
    timeout_hours: float = recovery.DEFAULT_TIMEOUT_HOURS,
    sync: bool = False,
    sync_kinds: list[str] | None = None,
) -> int:
    """Build and publish a space if its input changed.

    Args:
        config: The path of the YAML file, which is read again at each run.
        store: A directory or S3 URL that replaces the configuration's `store`.
        workers: The number of local worker processes. By default, tasks run on threads.
        scheduler: The address of a Dask cluster to run on.
        update: Keep the basis until the input drifts past max_drift.
        override_gates: Publish even if a gate fails.
        gc: Delete old versions after a successful run.
        keep: The number of newest versions that `gc` keeps.
        grace_hours: The hours for which `gc` keeps a version after a newer one replaced it.
        retries: The maximum number of retries after a storage, cluster or connection error, and of new runs
            after an eviction or a crash.
        retry_seconds: The delay before each retry.
        notify: The saved notification block that receives the alerts, such as slack-webhook/ops.
        timeout_hours: The hours after which the run is stopped, or 0 for no timeout.
        sync: After each build, even a failed one, run `lsa sync` to the database of LSA_SYNC_URL.
        sync_kinds: The kinds to sync; by default those of `lsa sync`.

    Returns:
        The number of the current version.

    Raises:
        LsaError: As for `lsa_pipeline.build_space`, after any retries.
    """
    options = BuildOptions(workers=workers, scheduler=scheduler, update=update, override_gates=override_gates)
    owns_process = bool(deployment.id) and not flow_run.parent_flow_run_id
    retrying_task = partial(
        task,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=retries,
        retry_delay_seconds=retry_seconds,
        retry_condition_fn=_is_transient_failure,
    )

    # The whole build is retried, since it needs a new transaction and executor. Cached stages are reused.
    @retrying_task(name="build")
    def build_version() -> int:
        return build_in_tasks(loaded_config, options).version

    # Also after a build that published nothing or failed, so that rollbacks and erasures reach the database.
    @retrying_task(name="sync")
    def sync_version() -> None:
        from lsa_pipeline.apps.sync import sync_database  # needs the `postgres` extra

        logger.info("%s", sync_database(loaded_config.store, get_sync_url(), kinds=sync_kinds or None))

    @retrying_task(name="collect")
    def collect_garbage() -> None:
        record_stage("collect")
        result = Store(loaded_config.store).collect_garbage(
            keep=keep, grace=timedelta(hours=grace_hours), delete=True
        )
        logger.info("Collected %d versions and %d files.", len(result.versions), len(result.files))

    with _forward_logs_to_prefect(), recovery.enforce_timeout(timeout_hours, owns_process=owns_process):
        _update_skip_alert()
        record_stage("configuration")
        loaded_config = load_config(config, store)
        try:
            version = build_version()
        except Exception:
            if sync:
                # The alert reports the build's stage and error. Prefect records a failure of this task too.
                with suppress(LsaError):
                    sync_version()
            raise
        if sync:
            record_stage("sync")
            sync_version()
        if gc:
            collect_garbage()
    return version
