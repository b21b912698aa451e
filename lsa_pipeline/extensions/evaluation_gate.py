"""The gates of `gates.evaluate`, which evaluate a candidate space against human judgments."""

from functools import partial

from lsa_pipeline.apps.evaluation import EvaluationTest, evaluate, load_test
from lsa_pipeline.apps.evaluation.base import EXAMPLE_SEPARATOR
from lsa_pipeline.config import Config, EvaluationGate
from lsa_pipeline.errors import InputError
from lsa_pipeline.pipeline.gates.checks import Candidate, Gate
from lsa_pipeline.space import open_candidate
from lsa_pipeline.store.manifest import GateResult


def create_evaluation_gates(config: Config) -> list[Gate]:
    """Return a gate for each entry of `gates.evaluate`. Files are read now, so errors precede the build."""
    return [partial(_check_candidate, settings, load_test(settings)) for settings in config.gates.evaluate]


def _check_candidate(
    settings: EvaluationGate, test: EvaluationTest, candidate: Candidate
) -> list[GateResult]:
    version_number = candidate.previous.number + 1 if candidate.previous else 1
    try:
        report = evaluate(open_candidate(candidate.directory, candidate.manifest, version_number), test)
    except InputError as error:
        return [GateResult(settings.name, False, _strip_example(str(error)))]
    if report.score is None:
        return [GateResult(settings.name, False, f"no {report.measure}: every case gets the same score")]
    if settings.at_least is None:
        baseline_name, threshold = report.best_baseline
        requirement = f"{baseline_name} reaches {threshold:.3f}"
    else:
        threshold, requirement = settings.at_least, f"{settings.at_least:.3f} needed"
    summary = f"{report.measure} {report.score:.3f} on {report.cases:,} cases; {requirement}"
    detail = ". ".join([summary, *map(_strip_example, report.notices)])
    return [GateResult(settings.name, report.score >= threshold - 1e-9, detail)]


def _strip_example(message: str) -> str:
    """Remove quoted input, which may be a person's id or answer: a gate's detail is published."""
    return message.partition(EXAMPLE_SEPARATOR)[0]
