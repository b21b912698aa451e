"""Run an erasure: republish the current version without the objects, and delete every stored copy."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from lsa_pipeline.cache.stage_cache import prune_entries
from lsa_pipeline.config import Config, parse_config
from lsa_pipeline.errors import LsaError, NotFoundError, StoreError
from lsa_pipeline.filesystem import open_directory
from lsa_pipeline.filesystem.cache_directory import get_default_cache_url
from lsa_pipeline.filesystem.permissions import CACHE_SUFFIX
from lsa_pipeline.pipeline.compositions import run_full_build
from lsa_pipeline.pipeline.context import BuildOptions, Extensions, StageContext
from lsa_pipeline.pipeline.erasure.planning import plan_erasure
from lsa_pipeline.pipeline.erasure.rebuild import plan_rebuild, publish_rebuild
from lsa_pipeline.pipeline.erasure.scope import Scope
from lsa_pipeline.pipeline.progress import Progress, logger
from lsa_pipeline.pipeline.stage_runner import StageRunner, open_executor
from lsa_pipeline.pipeline.stages.reference_terms import delete_reference_terms
from lsa_pipeline.pipeline.stages.validate_records import REJECTS_FILE
from lsa_pipeline.pipeline.summary import BuildSummary
from lsa_pipeline.pipeline.tombstones import Tombstones
from lsa_pipeline.store import Store, SupersededError

_MAX_ATTEMPTS = 3
# The settings that an erasure takes from the caller. All others are the current version's.
_EXECUTION_SETTINGS = {"store", "work", "gates", "driver_memory"}
_UNFINISHED_MESSAGE = (
    "The erasure is recorded but not finished, and older versions still hold the objects. Run it again."
)


@dataclass(frozen=True)
class ErasureResult:
    """The result of `erase_objects`.

    Attributes:
        rebuilt: The version that replaced the current one, or None if the store has no version.
        deleted_versions: The numbers of the versions that held an erased object, or may have.
        builds_running: The number of concurrent builds. They cannot publish the objects, but may still
            write them to the cache directory.
        copies_kept_at: The directories on buckets with versioning, where noncurrent copies remain.
        erased: By kind, the number of objects that were removed from the current version.
        uncleared_work_directories: The cache directories that were unreachable, or that a copy of the
            store uses.
    """

    rebuilt: BuildSummary | None
    deleted_versions: list[int]
    builds_running: int
    copies_kept_at: list[str]
    erased: dict[str, int]
    uncleared_work_directories: list[str]


def load_current_config(store_url: str) -> Config:
    """Return the configuration of the store's current version, adjusted if the store has moved."""
    store = Store(store_url)
    settings = store.get_version().manifest.config
    cache_url = settings.get("work")
    if cache_url and not any("://" in url for url in (cache_url, store.url, settings["store"])):
        moved_url = os.path.normpath(os.path.join(store.url, os.path.relpath(cache_url, settings["store"])))
        cache_url = moved_url if os.path.isdir(moved_url) and not os.path.isdir(cache_url) else cache_url
    return Config.model_validate({**settings, "store": store.url, "work": cache_url})


def merge_erasure_config(config: Config) -> Config:
    """Return the current version's configuration, with the execution settings of `config`."""
    if not (current := Store(config.store).get_current_version()):
        return config
    settings = current.manifest.config | config.model_dump(mode="json", include=_EXECUTION_SETTINGS)
    # A manifest has neither tables nor passwords, and background sources are read again.
    inputs = {
        source.model_dump_json(): source
        for source in config.sources
        if source.is_stream and source.background
    }
    recorded = parse_config(settings, Path.cwd())
    sources = tuple(inputs.get(source.model_dump_json(), source) for source in recorded.sources)
    return recorded.model_copy(update={"sources": sources})


def run_erasure(
    config: Config,
    kind: str,
    ids: str | Iterable[str],
    options: BuildOptions,
    extensions: Extensions,
    *,
    unpublished: bool = False,
    progress: Progress | None = None,
) -> ErasureResult:
    """Erase with the given `extensions`. `lsa_pipeline.api.erase_objects` is the public form."""
    store = Store(config.store)
    requested = {unicodedata.normalize("NFC", id.strip()) for id in ([ids] if isinstance(ids, str) else ids)}
    cache_urls = _list_cache_directories(store, config)
    summary, used_keys = None, set[str]()
    for _ in range(_MAX_ATTEMPTS):
        plan = plan_erasure(store, config, kind, requested, unpublished=unpublished)
        if not plan.scope:
            store.add_tombstones(*plan.digests)
            break
        try:
            summary, used_keys = _rebuild_version(
                merge_erasure_config(config),
                options,
                extensions,
                progress or Progress(),
                plan.scope,
                Tombstones(store, plan.digests),
            )
            break
        except SupersededError as error:
            logger.info("%s Planning the erasure again.", error)
    else:
        raise StoreError(f"Other builds published during {_MAX_ATTEMPTS} attempts. {_UNFINISHED_MESSAGE}")

    # The directories come first: the versions that are deleted next may be the only record of them.
    cleared, uncleared = _clear_cache_directories(store, cache_urls, config.get_cache_url(), used_keys)
    store.delete_versions(plan.versions_to_delete)
    store.delete_orphaned_removal_lists()
    delete_reference_terms(store)
    versioned = [url for url in [store.url, *cleared] if open_directory(url).has_versioning()]
    for url in versioned:
        logger.warning(
            "The bucket has versioning. To finish, delete the noncurrent object versions in %s.", url
        )
    return ErasureResult(
        rebuilt=summary,
        deleted_versions=sorted(plan.versions_to_delete),
        builds_running=len(store.list_active_leases()),
        copies_kept_at=versioned,
        erased={kind: len(ids) for kind, ids in plan.scope.removed_ids.items()} if plan.scope else {},
        uncleared_work_directories=uncleared,
    )


def _rebuild_version(
    config: Config,
    options: BuildOptions,
    extensions: Extensions,
    progress: Progress,
    scope: Scope,
    tombstones: Tombstones,
) -> tuple[BuildSummary, set[str]]:
    """Publish the version of `scope` without its objects. Returns the summary and the cache keys used.

    The tombstones are stored only after the gates have passed.
    """
    extensions.validate(config)
    with (
        tombstones.store.begin_transaction() as transaction,
        ExitStack() as cleanup,  # runs after the executor has closed
        open_executor(options) as executor,
    ):
        runner = StageRunner(
            StageContext(config, options, extensions, executor, transaction.staging_directory, progress)
        )
        cleanup.callback(runner.context.spool.close)
        with _append_to_error("Nothing was erased."):
            manifest = run_full_build(runner, runner.run("plan", plan_rebuild, scope, tombstones))
        manifest = replace(manifest, timings=dict(runner.timings))
        with _append_to_error(_UNFINISHED_MESSAGE):
            version = runner.run(
                "publish", publish_rebuild, transaction, tombstones, scope.contents.version, manifest
            )
    summary = BuildSummary(
        "published", tombstones.store.url, version.number, version.manifest, runner.timings
    )
    return summary, runner.context.cache.used_keys


@contextmanager
def _append_to_error(state: str) -> Iterator[None]:
    """Add the erasure's `state` to the message of any LsaError that ends it."""
    try:
        yield
    except SupersededError:
        raise
    except LsaError as error:
        raise type(error)(f"{error}\n{state}") from error


def _list_cache_directories(store: Store, config: Config) -> set[str]:
    """Return the URL of every cache directory that a build of this store is known to have used."""
    urls = {config.get_cache_url(), *store.list_cache_directories()}
    for version in store.list_versions():
        try:
            settings = version.manifest.config
        except StoreError, NotFoundError:  # the manifest is damaged or was just deleted
            continue
        urls.add(settings.get("work") or get_default_cache_url(settings["store"]))
    return urls


def _clear_cache_directories(
    store: Store, urls: set[str], current_url: str, used_keys: set[str]
) -> tuple[list[str], list[str]]:
    """Delete all cache entries but `used_keys` in `current_url`. Returns the cleared and uncleared URLs."""
    cleared, uncleared = [], []
    for url in sorted(urls):
        store.record_cache_directory(url)
        try:
            adjacent_url = url.removesuffix(CACHE_SUFFIX)
            is_foreign = url != current_url and adjacent_url not in (url, store.url)
            if is_foreign and Store(adjacent_url).get_current_version():
                raise StoreError(f"The store {adjacent_url} uses it. If that is a copy, erase there too.")
            directory = open_directory(url)
            prune_entries(directory, used_keys if url == current_url else [])
            directory.delete([REJECTS_FILE])
            cleared.append(url)
        except LsaError as error:
            logger.warning(
                "The cache directory %s was not cleared, and may hold erased objects. %s", url, error
            )
            uncleared.append(url)
    return cleared, uncleared
