"""The plan stage: list and fingerprint the input files, and split them into shards."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from lsa_pipeline.cache.spool import Spool
from lsa_pipeline.cache.stage_cache import compute_fingerprint
from lsa_pipeline.config import Config
from lsa_pipeline.encoders import Encoder
from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.filesystem.cache_directory import open_cache_directory
from lsa_pipeline.pipeline.context import BuildOptions, StageContext
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.pipeline.published_shards import PublishedShard
from lsa_pipeline.pipeline.tombstones import Tombstones
from lsa_pipeline.sources import Shard, Source, SourcePlan, plan_sources
from lsa_pipeline.sources.formats import EXAM_BANK_FORMATS
from lsa_pipeline.store import Store, Version
from lsa_pipeline.store.manifest import InputFileRecord, SourceStatistics


@dataclass(frozen=True, kw_only=True)
class InputPlan:
    """What a build reads, and the state of the store when it began."""

    shards: Sequence[Shard | PublishedShard]
    files: list[InputFileRecord]
    notices: list[str]
    tombstones: Tombstones
    encoder: Encoder | None
    previous: Version | None
    gate_baseline: Version | None  # the version that the gates compare the candidate with
    fingerprint: str  # of the files, the settings and the models; stored in the commit log
    legacy_fingerprints: Sequence[str] = ()  # those that release 0.1.0 stored for the same input
    has_pending_erasure: bool = False
    source_statistics: list[SourceStatistics] | None = None  # if set, published instead of those counted


def plan_input(context: StageContext, store: Store) -> InputPlan:
    """Plan the configuration's sources, without the documents that were erased."""
    config, skill_stage = context.config, context.extensions.skill_stage
    # Read in this order: once no erasure is pending, the current version's basis is free of erased objects.
    has_pending_erasure = store.has_pending_erasure()
    previous = store.get_current_version()
    tombstone_sizes = store.list_tombstone_sizes()
    tombstones = Tombstones(store, frozenset(tombstone_sizes))
    encoder = load_prerequisites(config, context.options, context.executor, context.staging_directory)
    complete_plan = plan_source_files(config, config.sources, context.executor, context.spool)
    plan = tombstones.remove_documents(complete_plan)
    models = [encoder.name, encoder.fingerprint] if encoder else []
    models += [skill_stage.fingerprint] if skill_stage else []
    # Commit logs store these fingerprints, so their inputs and encoding must never change. A rollback's hold
    # must outlast an erasure, so the fingerprint covers erased documents, and no tombstone. Release 0.1.0
    # covered the tombstones of its time, and identified an S3 object by its ETag.
    etag_inputs = [(file.path, file.etag or file.fingerprint) for file in complete_plan.files]
    fingerprint, *legacy_fingerprints = (
        compute_fingerprint(inputs, config.get_content_settings(), digests, *models)
        for inputs, digests in [
            ([(file.path, file.fingerprint) for file in complete_plan.files], []),
            (etag_inputs, sorted(name for name, size in tombstone_sizes.items() if not size)),
            (etag_inputs, []),
        ]
    )
    bank_formats = {
        split.file.path: split.format
        for shard in complete_plan.shards
        for split in shard.splits
        if split.format in EXAM_BANK_FORMATS
    }
    return InputPlan(
        shards=plan.shards,
        files=[
            InputFileRecord(
                file.path,
                file.size,
                file.fingerprint,
                file.etag,
                file.snapshot,
                bank_formats.get(file.path, ""),
            )
            for file in plan.files
        ],
        notices=plan.notices,
        tombstones=tombstones,
        encoder=encoder,
        previous=previous,
        gate_baseline=previous,
        fingerprint=fingerprint,
        legacy_fingerprints=legacy_fingerprints,
        has_pending_erasure=has_pending_erasure,
    )


def load_prerequisites(
    config: Config, options: BuildOptions, executor: Executor, output_directory: Directory
) -> Encoder | None:
    """Return the encoder, if any. Raises if it is missing, or if a worker cannot reach a path."""
    if options.scheduler:
        paths = [path for source in config.sources for path in source.path]
        paths += config.skills.files.values() if config.skills else []
        executor.check_storage_access([output_directory, open_cache_directory(config.get_cache_url())], paths)
    return config.load_encoder()


def plan_source_files(
    config: Config, sources: Sequence[Source], executor: Executor, spool: Spool
) -> SourcePlan:
    """Plan `sources`. An S3 object whose ETag the current version records is not downloaded."""
    inputs, has_same_sources = [], False
    with suppress(StoreError):  # a damaged version can still be replaced
        if current := Store(config.store).get_current_version():
            inputs = current.manifest.inputs
            # Settings such as `format` and `encoding` decide whether a file is recognized as an exam bank.
            has_same_sources = current.manifest.config["sources"] == config.get_content_settings()["sources"]
    return plan_sources(
        sources,
        shard_bytes=config.shard_size,
        run=executor.run_tasks,
        known_fingerprints={(file.path, file.size, file.etag): file.fingerprint for file in inputs},
        known_formats={
            (file.path, file.size, file.etag): file.bank_format for file in inputs if has_same_sources
        },
        exclude=[config.store, config.get_cache_url()],
        spool_directory=spool.directory if any(source.is_stream for source in sources) else None,
    )
