"""Build a space, or erase objects from it. This is the one module that wires extensions into the pipeline."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lsa_pipeline.config import Config, load_config, parse_config
from lsa_pipeline.pipeline.context import BuildOptions, Extensions
from lsa_pipeline.pipeline.erasure.runner import ErasureResult, merge_erasure_config, run_erasure
from lsa_pipeline.pipeline.executors.base import Scheduler
from lsa_pipeline.pipeline.progress import Progress
from lsa_pipeline.pipeline.runner import run_build
from lsa_pipeline.pipeline.summary import BuildSummary

__all__ = [
    "BuildOptions",
    "BuildSummary",
    "ConfigSource",
    "ErasureResult",
    "Progress",
    "build_space",
    "erase_objects",
    "load_extensions",
    "resolve_config",
]

type ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config


def resolve_config(config: ConfigSource, store: str | os.PathLike[str] | None = None) -> Config:
    """Return the validated configuration that `config` denotes.

    Args:
        config: The path of a YAML file, a mapping with the same keys, or a loaded configuration. Relative
            paths start at the file's directory, or for a mapping at the current directory.
        store: A directory or S3 URL that replaces the configuration's `store`.

    Returns:
        The configuration, with absolute paths.

    Raises:
        ConfigError: If the file cannot be read, or a setting is invalid.
    """
    store_url = os.fspath(store) if store else None
    if isinstance(config, str | os.PathLike):
        return load_config(config, store_url)
    if isinstance(config, Config) and not store_url:
        return config
    # dict() of a Config is shallow, so only the top-level settings are validated again.
    return parse_config(dict(config) | ({"store": store_url} if store_url else {}), Path.cwd())


def load_extensions(config: Config) -> Extensions:
    """Load the evaluation gates and the skill stage, so that an error in their files precedes the build.

    Args:
        config: The configuration, whose `gates.evaluate` and `skills` settings select the extensions.

    Returns:
        The extensions to pass to the pipeline.

    Raises:
        InputError: If a file of judgements or the taxonomy cannot be read.
    """
    # Each extension is imported only if it is configured, since its packages are slow to import.
    gates, skill_stage = [], None
    if config.gates.evaluate:
        from lsa_pipeline.extensions.evaluation_gate import create_evaluation_gates

        gates = create_evaluation_gates(config)
    if config.skills:
        from lsa_pipeline.extensions.skill_extraction import SkillExtractionStage

        skill_stage = SkillExtractionStage(config)
    return Extensions(gates, skill_stage)


def build_space(
    config: ConfigSource,
    store: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Scheduler | None = None,
    *,
    force: bool = False,
    update: bool = False,
    never_rebuild: bool = False,
    override_gates: bool = False,
    progress: Progress | None = None,
) -> BuildSummary:
    """Build a space from its sources, check it, and publish it as a new version of the store.

    Args:
        config: The path of a YAML file, a mapping with the same keys, or the result of `load_config`.
            Relative paths start at the file's directory, or for a mapping at the current directory.
        store: A directory or S3 URL that replaces the configuration's `store`.
        workers: The number of local worker processes. By default, tasks run on threads of this process.
        scheduler: The Dask cluster to run on: a scheduler's address, a cluster object or a
            `distributed.Client`. It may have no workers yet, and is left running. Excludes `workers`.
        force: Publish even if the input and the settings are unchanged.
        update: Fold the objects into the current basis, without a new SVD. Falls back to a full build if
            the store is empty, a basis setting changed, or the drift exceeds `max_drift`.
        never_rebuild: With `update`, never fall back: accept any drift, and otherwise raise ConfigError.
        override_gates: Publish even if a gate fails.
        progress: Receives the progress of each stage. By default, stages are logged at the INFO level.

    Returns:
        The outcome (`published`, `unchanged` or `superseded`), the number and the manifest of the current
        version, and the seconds that each stage took.

    Raises:
        ConfigError: If the configuration or the combination of arguments is invalid.
        InputError: If a source cannot be read, or has more rejected records than `max_rejects` allows.
        GateError: If a gate fails. The previous version stays current.
        StoreError: If the store or the cache directory cannot be read or written.
        ClusterError: If the Dask cluster is unreachable, or its workers differ from the driver.
    """
    config = resolve_config(config, store)
    options = BuildOptions(workers, scheduler, force, override_gates, update, never_rebuild)
    return run_build(config, options, load_extensions(config), progress=progress)


def erase_objects(
    config: ConfigSource,
    kind: str,
    ids: str | Iterable[str],
    *,
    store: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Scheduler | None = None,
    override_gates: bool = False,
    unpublished: bool = False,
    progress: Progress | None = None,
) -> ErasureResult:
    """Erase objects and the parts that only they own, and delete every version that held them.

    The current version is rebuilt from its own objects, so no other change is published. Later builds omit
    the erased objects, even if the sources still have them. The call is safe to repeat after a failure.

    Args:
        config: As for `build_space`. Only `store`, `work`, `gates` and `driver_memory` are taken from it;
            all other settings are those of the current version.
        kind: The kind of the objects.
        ids: The id of one object, or the ids of several. A document's name selects all its passages.
        store: A directory or S3 URL that replaces the configuration's `store`.
        workers: The number of local worker processes. By default, tasks run on threads of this process.
        scheduler: As for `build_space`.
        override_gates: Publish the rebuilt version even if a gate fails.
        unpublished: Accept ids that no retained version holds, such as those of background texts.
        progress: Receives the progress of each stage. By default, stages are logged at the INFO level.

    Returns:
        The rebuilt version, the deleted versions, and the locations where copies may remain.

    Raises:
        NotFoundError: If `kind` or an id is unknown.
        InputError: If the erasure is refused, for example because a tag pins a version that must be deleted.
        GateError: If the rebuilt version fails a gate. Nothing is erased.
        StoreError: If the store cannot be read or written.
    """
    config = resolve_config(config, store)
    options = BuildOptions(workers, scheduler, override_gates=override_gates)
    extensions = load_extensions(merge_erasure_config(config))
    return run_erasure(config, kind, ids, options, extensions, unpublished=unpublished, progress=progress)
