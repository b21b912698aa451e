"""The rebuild of an erasure: a full build whose input is the current version and its background files."""

from dataclasses import replace

from msgspec import structs

from lsa_pipeline.encoders import load_recorded_encoder
from lsa_pipeline.errors import InputError
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.erasure.scope import Scope
from lsa_pipeline.pipeline.published_shards import list_published_shards
from lsa_pipeline.pipeline.stages.plan_input import InputPlan, plan_source_files
from lsa_pipeline.pipeline.tombstones import Tombstones
from lsa_pipeline.sources import SourcePlan
from lsa_pipeline.store import SupersededError, Transaction, Version
from lsa_pipeline.store.manifest import Manifest, SourceStatistics


def plan_rebuild(context: StageContext, scope: Scope, tombstones: Tombstones) -> InputPlan:
    """Plan the version of `scope` without its erased objects. Raises InputError if anything else changed."""
    config, version = context.config, scope.contents.version
    encoder = load_recorded_encoder(record) if (record := version.manifest.sentences) else None
    for name, actual, expected in (
        ("encoder model", encoder, version.manifest.sentences),
        ("skills taxonomy, models or settings", context.extensions.skill_stage, version.manifest.skills),
    ):
        if (actual and actual.fingerprint) != (expected and expected.fingerprint):
            raise _create_changed_input_error(version, f"the {name}")
    background = _plan_background(context, scope, tombstones)
    erased_paths = {file.path for file in scope.documents}
    return InputPlan(
        shards=[*list_published_shards(version, config, scope.removed_ids), *background.shards],
        files=[file for file in version.manifest.inputs if file.path not in erased_paths],
        notices=background.notices,
        tombstones=tombstones,
        encoder=encoder,
        previous=version,
        gate_baseline=None,  # a comparison would only report the requested removal
        fingerprint=version.manifest.fingerprint,
        has_pending_erasure=True,  # so that the change lists withhold the removed ids
        source_statistics=_adjust_source_statistics(scope),
    )


def publish_rebuild(
    context: StageContext, transaction: Transaction, tombstones: Tombstones, base: Version, manifest: Manifest
) -> Version:
    """Store `tombstones`, and replace `base`. Raises SupersededError if another commit intervened."""
    store = tombstones.store
    sequence_number = store.add_tombstones(*tombstones.digests - store.list_tombstones())
    if store.list_tombstones() != tombstones.digests:
        raise SupersededError("Another erasure was recorded after this one began.")
    return transaction.publish_erasure(manifest, base.number, sequence_number)


def _plan_background(context: StageContext, scope: Scope, tombstones: Tombstones) -> SourcePlan:
    """Plan the background sources, which a version does not hold, and require them to be unchanged."""
    config, contents = context.config, scope.contents
    indices = [index for index, source in enumerate(config.sources) if source.background]
    if not indices:
        return SourcePlan([], [], [])
    try:
        plan = plan_source_files(
            config, [config.sources[index] for index in indices], context.executor, context.spool
        )
    except InputError as error:
        raise _create_changed_input_error(contents.version, f"the background files ({error})") from error
    plan = tombstones.remove_documents(plan)
    published_paths = {file.path for file in contents.files if not file.source.background}
    expected_paths = {file.path for file in set(contents.files) - scope.documents} - published_paths
    recorded = {file.path: file.fingerprint for file in contents.version.manifest.inputs}
    # A manifest without `etag` fields has the ETag of an S3 object as its fingerprint.
    actual = {file.path: (file.fingerprint, file.etag) for file in plan.files}
    for path in sorted(expected_paths | actual.keys()):
        if recorded.get(path) not in actual.get(path, ()):
            raise _create_changed_input_error(contents.version, f"the background file {path}")
    shards = [replace(shard, source_index=indices[shard.source_index]) for shard in plan.shards]
    return replace(plan, shards=shards)


def _adjust_source_statistics(scope: Scope) -> list[SourceStatistics]:
    """Return the version's record counts less those of erased documents, which no later build reads."""
    contents, statistics = scope.contents, []
    for source, totals in zip(contents.config.sources, contents.version.manifest.sources, strict=True):
        files = [file for file in scope.documents if file.source is source]
        count = len(contents.find_objects(source.kind, "document", {file.name for file in files}))
        if source.id:
            count = len(files)
        elif source.background and files:
            count = totals.kept  # unknown, so the next build's gate expects no minimum
        statistics.append(structs.replace(totals, read=totals.read - count, kept=totals.kept - count))
    return statistics


def _create_changed_input_error(version: Version, subject: str) -> InputError:
    return InputError(
        f"An erasure publishes no other change, but {subject} changed since version {version.number}. "
        "Undo that change, or publish it with `lsa build --force`; then erase again."
    )
