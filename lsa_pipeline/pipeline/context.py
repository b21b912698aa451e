"""What the stages of one build share: options, extensions, the executor and the cache."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from lsa_pipeline.cache.spool import Spool
from lsa_pipeline.cache.stage_cache import CacheEntry, StageCache
from lsa_pipeline.config import Config
from lsa_pipeline.errors import ConfigError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.filesystem.cache_directory import open_cache_directory
from lsa_pipeline.pipeline.blocks import Block
from lsa_pipeline.pipeline.executors.base import Executor, Scheduler
from lsa_pipeline.pipeline.gates.checks import Gate
from lsa_pipeline.pipeline.progress import Progress
from lsa_pipeline.pipeline.text_result_cache import TextResultCache
from lsa_pipeline.store.manifest import SkillFiles


@dataclass(frozen=True)
class BuildOptions:
    """How to run a build, as opposed to what to build.

    Attributes:
        workers: The number of single-threaded local worker processes. None uses threads of this process.
        scheduler: The Dask cluster to run on: an address, a cluster object or a client. Excludes `workers`.
        force: Publish even if the input and the settings are unchanged.
        override_gates: Publish even if a gate fails.
        update: Fold the objects into the current basis, unless the drift exceeds `max_drift`.
        never_rebuild: With `update`, keep the basis whatever the drift.
    """

    workers: int | None = None
    scheduler: Scheduler | None = None
    force: bool = False
    override_gates: bool = False
    update: bool = False
    never_rebuild: bool = False

    def __post_init__(self) -> None:
        if self.workers and (self.workers < 0 or self.scheduler):
            raise ConfigError(
                f"Set a positive number of workers or a scheduler, not both; got workers={self.workers}."
            )


class SkillStage(Protocol):
    """The skill extraction stage. `fingerprint` covers its taxonomy, models and settings."""

    fingerprint: str

    def __call__(
        self, cache: TextResultCache, blocks: Mapping[str, list[Block]], staging_directory: Directory, /
    ) -> SkillFiles: ...


@dataclass(frozen=True)
class Extensions:
    """The gates and stages that packages above the pipeline implement. `lsa_pipeline.api` supplies them."""

    gates: Sequence[Gate] = ()
    skill_stage: SkillStage | None = None

    def validate(self, config: Config) -> None:
        """Raise ConfigError if a setting of `config` requires an extension that is missing."""
        for setting, is_missing in (
            ("skills", config.skills and not self.skill_stage),
            ("gates.evaluate", config.gates.evaluate and not self.gates),
        ):
            if is_missing:
                raise ConfigError(
                    f"`{setting}` is set, but the build was started without that extension. "
                    "Call `lsa_pipeline.build_space`."
                )


@dataclass(frozen=True)
class StageContext:
    """The first argument of every stage. It holds no stage's result."""

    config: Config
    options: BuildOptions
    extensions: Extensions
    executor: Executor
    staging_directory: Directory
    progress: Progress

    @cached_property
    def cache(self) -> StageCache:
        """The stage cache. Its directory is created on first access."""
        return StageCache(open_cache_directory(self.config.get_cache_url()))

    @cached_property
    def spool(self) -> Spool:
        return Spool(self.config.get_cache_url())

    @property
    def text_cache(self) -> TextResultCache:
        return TextResultCache(self.executor, self.cache, self.progress)

    def run_cached[*Inputs, Result](
        self,
        stage: str,
        version: int,
        result_type: type[Result],
        compute: Callable[[CacheEntry, Executor, *Inputs], Result],
        *inputs: *Inputs,
    ) -> Result:
        """Return the cached result of `compute(entry, executor, *inputs)`, or compute it on the driver.

        The cache key is derived from `stage`, `version` and `inputs`. `compute` receives no other data, so
        it cannot depend on a setting that the key omits.
        """
        entry = self.cache.get_entry(stage, version, *inputs)
        return self.executor.run_cached(entry, result_type, compute, self.executor, *inputs)
