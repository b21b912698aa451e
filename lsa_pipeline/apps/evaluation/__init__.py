"""Evaluation of a space against human judgments, always alongside keyword baselines."""

from lsa_pipeline.apps.evaluation.base import EvaluationTest
from lsa_pipeline.apps.evaluation.runner import EvaluationReport, SweepResult, evaluate, load_test, sweep
from lsa_pipeline.config import Evaluation

__all__ = [
    "Evaluation",
    "EvaluationReport",
    "EvaluationTest",
    "SweepResult",
    "evaluate",
    "load_test",
    "sweep",
]
