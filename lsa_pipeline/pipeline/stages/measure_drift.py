"""The drift stage of an update: measure how far the input has moved from the corpus of the basis."""

from typing import NamedTuple

from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.stages.neighbors.vector_partitions import VectorFiles
from lsa_pipeline.pipeline.stages.project_vectors import ProjectionResult
from lsa_pipeline.store import Version
from lsa_pipeline.store.manifest import Drift


class DriftResult(NamedTuple):
    """The drift since the last full build, and whether it exceeds `max_drift`."""

    drift: Drift
    exceeds_limits: bool


def measure_drift(context: StageContext, projection: ProjectionResult, base: Version) -> DriftResult:
    """Add the fraction of objects that were added, changed or removed since `base` to its own drift."""
    manifest, catalog, limits = base.manifest, projection.catalog, context.config.max_drift
    dimensions = len(manifest.basis.singular_values)
    changed_count = sum(
        catalog.count_changed_objects(
            kind, VectorFiles(base.directory, manifest.kinds[kind].vectors, dimensions)
        )
        if kind in manifest.kinds
        else files.count
        for kind, files in catalog.kinds.items()
    )
    changed_share = changed_count / sum(files.count for files in catalog.kinds.values())
    folded_in_share = min(changed_share + (manifest.drift.folded_in_share if manifest.drift else 0), 1)
    unknown_increase = projection.unknown_share - manifest.basis.unknown_share
    return DriftResult(
        Drift(folded_in_share, projection.unknown_share),
        exceeds_limits=folded_in_share > limits.folded_in or unknown_increase > limits.unknown_words,
    )
