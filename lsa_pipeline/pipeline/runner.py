"""Run one build as a transaction: plan, choose between no change, an update and a full build, and publish."""

from contextlib import ExitStack

from msgspec.structs import replace

from lsa_pipeline.cache.stage_cache import prune_entries
from lsa_pipeline.config import Config
from lsa_pipeline.errors import ConfigError, StoreError
from lsa_pipeline.pipeline.compositions import run_full_build, run_update
from lsa_pipeline.pipeline.context import BuildOptions, Extensions, StageContext
from lsa_pipeline.pipeline.gates.freshness import check_freshness
from lsa_pipeline.pipeline.progress import Progress, logger
from lsa_pipeline.pipeline.stage_runner import StageLauncher, StageRunner, open_executor
from lsa_pipeline.pipeline.stages.plan_input import InputPlan, plan_input
from lsa_pipeline.pipeline.summary import BuildSummary, Outcome
from lsa_pipeline.store import Store, SupersededError, Transaction, Version
from lsa_pipeline.store.manifest import Manifest


def run_build(
    config: Config,
    options: BuildOptions = BuildOptions(),  # noqa: B008 (it is frozen)
    extensions: Extensions = Extensions(),  # noqa: B008 (it is frozen)
    *,
    progress: Progress | None = None,
    launch_stage: StageLauncher | None = None,
) -> BuildSummary:
    """Build and publish with the given `extensions`. `lsa_pipeline.build_space` is the public form.

    `launch_stage` lets an orchestrator wrap the call of each stage.
    """
    extensions.validate(config)
    store = Store(config.store)
    cache_url = config.get_cache_url()  # raises, before any write, if there is no location for the cache
    with (
        store.record_run() as run_record,
        store.begin_transaction() as transaction,
        ExitStack() as cleanup,  # runs after the executor has closed, when no task can write to the spool
        open_executor(options) as executor,
    ):
        store.record_cache_directory(cache_url)
        context = StageContext(
            config, options, extensions, executor, transaction.staging_directory, progress or Progress()
        )
        runner = StageRunner(context, launch_stage)
        cleanup.callback(context.spool.close)
        outcome, version = _run_stages(runner, store, transaction)
        run_record.finish(outcome, version.number)
        return BuildSummary(outcome, store.url, version.number, version.manifest, runner.timings)


def _run_stages(runner: StageRunner, store: Store, transaction: Transaction) -> tuple[Outcome, Version]:
    options = runner.context.options
    plan = runner.run("plan", plan_input, store)
    check_freshness(runner.context.config, plan.shards, override=options.override_gates)
    if _is_up_to_date(store, plan, options):
        transaction.confirm_unchanged()
        if runner.context.spool.is_used and _is_only_build(store, transaction):
            runner.context.spool.delete_all()
        return "unchanged", store.get_version()
    manifest = (options.update and _try_update(runner, plan)) or run_full_build(runner, plan)
    return runner.run("publish", _publish_version, store, transaction, manifest, runner.timings)


def _is_only_build(store: Store, transaction: Transaction) -> bool:
    return all(lease.build_id == transaction.lease.build_id for lease in store.list_active_leases())


def _is_up_to_date(store: Store, plan: InputPlan, options: BuildOptions) -> bool:
    """Whether the planned input is already published, or is held back by a rollback."""
    fingerprints, previous = {plan.fingerprint, *plan.legacy_fingerprints}, plan.previous
    if options.force or not previous or not any(map(store.is_up_to_date, fingerprints)):
        return False
    is_published = previous.manifest.fingerprint in fingerprints
    if plan.has_pending_erasure:
        if is_published:
            return False
        raise StoreError(
            f"The input was rolled back, and an erasure has not finished, so version "
            f"{previous.number} may still hold erased objects. Run that `lsa erase` command again."
        )
    if problems := previous.verify_files():
        raise StoreError(
            f"The input is unchanged. {problems[0]} Replace it with `lsa rollback`, or with "
            "`lsa build --force --override-gates`."
        )
    # A full build replaces a version that only folded this input in, unless a rollback restored it.
    is_folded_in = is_published and previous.manifest.drift is not None
    return options.update or not is_folded_in or previous.restored_version is not None


def _try_update(runner: StageRunner, plan: InputPlan) -> Manifest | None:
    """Run an update, or log why a full build is required and return None."""
    context, base = runner.context, plan.previous
    if not base:
        reason = "nothing is published yet"
    elif plan.has_pending_erasure:
        reason = "an erasure has not finished, and needs a new basis"
    elif changed_settings := [
        name
        for name, value in context.config.get_basis_settings().items()
        if base.manifest.config.get(name) != value
    ]:
        reason = f"{', '.join(changed_settings)} changed since version {base.number}"
    elif manifest := run_update(runner, plan, base):
        return manifest
    else:
        reason = "the input has drifted past max_drift"
        context.cache.used_keys.clear()  # entries that only the abandoned update used can be pruned
    if context.options.never_rebuild:
        raise ConfigError(f"Cannot update, because {reason}. Run `lsa build`.")
    logger.info("Building in full, because %s.", reason)
    return None


def _publish_version(
    context: StageContext,
    store: Store,
    transaction: Transaction,
    manifest: Manifest,
    timings: dict[str, float],
) -> tuple[Outcome, Version]:
    """Commit `manifest`. Unless another build is running, delete the cache entries that were not used."""
    try:
        version = transaction.publish(replace(manifest, timings=dict(timings)))
    except SupersededError as error:
        if not (current := store.get_current_version()):
            raise
        logger.info("%s", error)
        return "superseded", current
    try:
        if _is_only_build(store, transaction):
            prune_entries(context.cache.directory, context.cache.used_keys)
    except StoreError as error:
        logger.warning("Unused cache entries could not be deleted. The next build will retry. %s", error)
    return "published", version
