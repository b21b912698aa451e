"""The gates stage: describe the staged files in a manifest, and check them before they are published."""

from datetime import UTC, datetime

from msgspec.structs import replace

from lsa_pipeline import __version__
from lsa_pipeline.errors import GateError
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.gates.checks import Candidate, check_gates
from lsa_pipeline.pipeline.gates.redaction import redact_failures
from lsa_pipeline.pipeline.stages.align_vectors import AlignmentResult
from lsa_pipeline.pipeline.stages.compose_objects import Corpus
from lsa_pipeline.pipeline.stages.list_changes import ChangeResult
from lsa_pipeline.pipeline.stages.measure_drift import DriftResult
from lsa_pipeline.pipeline.stages.plan_input import InputPlan
from lsa_pipeline.pipeline.stages.project_vectors import ProjectionResult
from lsa_pipeline.store.manifest import (
    Embeddings,
    Manifest,
    SkillFiles,
    TableFiles,
    select_format,
)


def check_candidate(
    context: StageContext,
    plan: InputPlan,
    corpus: Corpus,
    projection: ProjectionResult,
    drift: DriftResult | None,
    changes: ChangeResult,
    alignment: AlignmentResult,
    tables: list[TableFiles],
    embeddings: Embeddings | None,
    skills: SkillFiles | None,
) -> Manifest:
    """Return the manifest with the gates' results. Raises GateError if one fails and is not overridden."""
    manifest = Manifest(
        format=select_format(projection.basis, has_extensions=bool(embeddings or skills)),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        package_version=__version__,
        config=context.config.model_dump(mode="json"),
        fingerprint=plan.fingerprint,
        inputs=plan.files,
        sources=plan.source_statistics or corpus.source_statistics,
        basis=projection.basis,
        kinds=dict(projection.catalog.kinds),
        tables=tables,
        timings={},  # complete only at publication
        notices=plan.notices
        + corpus.notices
        + _list_projection_notices(projection, drift)
        + alignment.notices,
        drift=drift.drift if drift else None,
        sentences=embeddings,
        skills=skills,
        frame=alignment.frame,
        changes=changes.files,
    )
    candidate = Candidate(context.staging_directory, manifest, plan.gate_baseline)
    results = list(
        check_gates(context.executor, candidate, context.config.gates, projection.non_finite_count)
    )
    results += [result for gate in context.extensions.gates for result in gate(candidate)]
    failures = "".join(f"\n  {result.name}: {result.detail}" for result in results if not result.passed)
    if failures and not context.options.override_gates:
        state = f"Version {plan.previous.number} stays current" if plan.previous else "Nothing was published"
        raise GateError(
            f"{state}, because the new space failed these gates:{failures}\n"
            "If this is intended, run again with --override-gates.",
            redact_failures(results, context.config.gates),
        )
    return replace(manifest, gates=results)


def _list_projection_notices(projection: ProjectionResult, drift: DriftResult | None) -> list[str]:
    notices = projection.notices + [
        f"{files.without_direction:,} of {files.count:,} {kind} objects have no known term that is "
        "connected to the space. They have zero vectors and appear in no neighbor table."
        for kind, files in projection.catalog.kinds.items()
        if files.without_direction
    ]
    if drift and drift.exceeds_limits:
        notices.append("The input has drifted past max_drift. Run `lsa build` for a new basis.")
    return notices
