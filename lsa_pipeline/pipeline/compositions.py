"""The order of the stages, from an input plan to a manifest that has passed the gates.

    full build  [phrases] count compose vocabulary svd vectors       FINAL
    update                count compose                vectors drift FINAL
    FINAL       changes align tables [encode] [skills] gates

`runner.py` adds the stages plan and publish. An erasure is a full build with its own plan and publish stages.
"""

from lsa_pipeline.pipeline.context import SkillStage, StageContext
from lsa_pipeline.pipeline.stage_runner import StageRunner
from lsa_pipeline.pipeline.stages.align_vectors import align_vectors
from lsa_pipeline.pipeline.stages.check_candidate import check_candidate
from lsa_pipeline.pipeline.stages.compose_objects import Corpus, compose_objects
from lsa_pipeline.pipeline.stages.compute_svd import compute_svd
from lsa_pipeline.pipeline.stages.count_terms import count_terms, create_analyzer_settings
from lsa_pipeline.pipeline.stages.detect_phrases import detect_phrases
from lsa_pipeline.pipeline.stages.encode_texts import encode_texts
from lsa_pipeline.pipeline.stages.list_changes import list_changes
from lsa_pipeline.pipeline.stages.measure_drift import DriftResult, measure_drift
from lsa_pipeline.pipeline.stages.neighbors.stage import compute_neighbor_tables
from lsa_pipeline.pipeline.stages.plan_input import InputPlan
from lsa_pipeline.pipeline.stages.project_vectors import (
    ProjectionResult,
    project_into_new_basis,
    project_into_published_basis,
)
from lsa_pipeline.pipeline.stages.select_vocabulary import select_vocabulary
from lsa_pipeline.store import Version
from lsa_pipeline.store.manifest import AnalyzerSettings, Manifest, SkillFiles, TableFiles


def run_full_build(runner: StageRunner, plan: InputPlan) -> Manifest:
    """Compute a new basis from `plan`, and stage a version in it."""
    config = runner.context.config
    analyzer_settings = create_analyzer_settings(config)
    if config.detect_phrases:
        analyzer_settings = runner.run(
            "phrases", detect_phrases, plan, analyzer_settings, config.detect_phrases
        )
    corpus = _run_corpus_stages(runner, plan, analyzer_settings, base=None)
    vocabulary = runner.run("vocabulary", select_vocabulary, corpus)
    svd = runner.run("svd", compute_svd, corpus, vocabulary)
    projection = runner.run("vectors", project_into_new_basis, corpus, vocabulary, svd)
    return _run_final_stages(runner, plan, corpus, projection, drift=None)


def run_update(runner: StageRunner, plan: InputPlan, base: Version) -> Manifest | None:
    """Stage a version in the basis of `base`. Returns None if the drift requires a full build instead."""
    corpus = _run_corpus_stages(runner, plan, base.manifest.basis.rule, base)
    projection = runner.run("vectors", project_into_published_basis, corpus, base)
    drift = runner.run("drift", measure_drift, projection, base)
    if drift.exceeds_limits and not runner.context.options.never_rebuild:
        return None
    return _run_final_stages(runner, plan, corpus, projection, drift)


def _run_corpus_stages(
    runner: StageRunner, plan: InputPlan, analyzer_settings: AnalyzerSettings, base: Version | None
) -> Corpus:
    counts = runner.run("count", count_terms, plan, analyzer_settings, base)
    return runner.run("compose", compose_objects, counts)


def _run_final_stages(
    runner: StageRunner,
    plan: InputPlan,
    corpus: Corpus,
    projection: ProjectionResult,
    drift: DriftResult | None,
) -> Manifest:
    changes = runner.run("changes", list_changes, plan, projection)
    alignment = runner.run("align", align_vectors, plan, projection, changes)
    tables = runner.run("tables", _compute_tables, projection)
    embeddings = (
        runner.run("encode", encode_texts, corpus, plan.encoder, plan.previous) if plan.encoder else None
    )
    skill_stage = runner.context.extensions.skill_stage
    skills = runner.run("skills", _extract_skills, corpus, skill_stage) if skill_stage else None
    return runner.run(
        "gates",
        check_candidate,
        plan,
        corpus,
        projection,
        drift,
        changes,
        alignment,
        tables,
        embeddings,
        skills,
    )


# An orchestrator derives dependencies from a stage's arguments, so these two take whole stage results.
def _compute_tables(context: StageContext, projection: ProjectionResult) -> list[TableFiles]:
    return compute_neighbor_tables(context, projection.catalog, projection.base_kinds)


def _extract_skills(context: StageContext, corpus: Corpus, skill_stage: SkillStage) -> SkillFiles:
    return skill_stage(context.text_cache, corpus.blocks, context.staging_directory)
