"""The evaluation of one space on one test, with all its dimensions or with several truncations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lsa_pipeline.apps.evaluation.base import EvaluationTest, Metrics
from lsa_pipeline.apps.evaluation.grading_accuracy import GradingTest
from lsa_pipeline.apps.evaluation.pairwise_accuracy import MultipleChoiceTest, SimilarityTest
from lsa_pipeline.apps.evaluation.ranking_accuracy import RelatedObjectsTest, RetrievalTest
from lsa_pipeline.config import Evaluation
from lsa_pipeline.errors import InputError
from lsa_pipeline.reporting.plots import Figure, plot_lines
from lsa_pipeline.space import Space
from lsa_pipeline.utils.results import convert_rows

# Each test's class, and which of the settings `queries`, `kind` and `to` it accepts.
_TEST_TYPES = {
    "retrieval": (RetrievalTest, ("queries", "kind")),
    "related": (RelatedObjectsTest, ("kind", "to")),
    "similarity": (SimilarityTest, ()),
    "choices": (MultipleChoiceTest, ()),
    "grading": (GradingTest, ()),
}
_DEFAULT_DIMENSIONS = (2, 5, 10, 25, 50, 75, 100, 150, 200, 250, 300, 400, 500, 750, 1000, 1500, 2000, 3000)
_RELATIVE_TOLERANCE = 0.01


@dataclass(frozen=True)
class EvaluationReport:
    """The result of `evaluate`.

    Attributes:
        version: The space's version number.
        cases: The number of cases.
        measure: The name of the primary metric.
        score: The primary metric of the primary method; None if all cases get the same score.
        methods: The metrics of each of the space's scoring methods.
        baselines: The metrics of each baseline.
        notices: Descriptions of the cases that the space cannot score.
    """

    version: int
    cases: int
    measure: str
    score: float | None
    methods: dict[str, Metrics]
    baselines: dict[str, Metrics]
    notices: list[str]

    @property
    def best_baseline(self) -> tuple[str, float]:
        """The name and the primary metric of the best baseline."""
        scores = {name: metrics[self.measure] or 0.0 for name, metrics in self.baselines.items()}
        return max(scores.items(), key=lambda item: item[1])

    def to_arrow(self) -> pa.Table:
        """Return a table with one row for each metric of each method and baseline."""
        rows = [
            (method, is_baseline, *item)
            for is_baseline, methods in ((False, self.methods), (True, self.baselines))
            for method, metrics in methods.items()
            for item in metrics.items()
        ]
        return convert_rows(rows, method=str, is_baseline=bool, metric=str, value=float)


def load_test(settings: Evaluation) -> EvaluationTest:
    """Read and validate the files of a test, for use with any number of spaces.

    Args:
        settings: The type of the test, its files and their columns.

    Returns:
        The loaded test.

    Raises:
        InputError: A file is missing or invalid, or a setting does not apply to the test.
    """
    test_class, accepted_settings = _TEST_TYPES[settings.test]
    for name in "queries", "kind", "to":
        if getattr(settings, name) and name not in accepted_settings:
            raise InputError(f"A {settings.test} test does not accept `{name}`.")
    return test_class(settings)


def evaluate(space: Space, test: Evaluation | EvaluationTest) -> EvaluationReport:
    """Evaluate the scoring methods of a space, and the keyword baselines, against human judgments.

    Args:
        space: The space to evaluate.
        test: The settings of a test, or the result of `load_test`.

    Returns:
        The metrics of each method and baseline.

    Raises:
        InputError: The test is invalid, or the space has none of its judged ids.
    """
    test = load_test(test) if isinstance(test, Evaluation) else test
    notices, method_names = test.check_coverage(space), test.list_methods(space)
    methods = {method: test.compute_metrics(space, method) for method in method_names}
    metric_name, score = next(iter(methods[method_names[0]].items()))
    baselines = test.compute_baseline_metrics(space)
    return EvaluationReport(space.version, test.case_count, metric_name, score, methods, baselines, notices)


@dataclass(frozen=True)
class SweepResult:
    """The result of `sweep`.

    Attributes:
        method: The evaluated scoring method.
        dimensions: The evaluated numbers of dimensions, ascending.
        scores: The primary metric for each; None where it is undefined.
        recommended: The smallest number of dimensions that scores within 1% of the best.
        advice: The recommendation as a sentence.
        report: The evaluation with all dimensions.
    """

    method: str
    dimensions: list[int]
    scores: list[float | None]
    recommended: int
    advice: str
    report: EvaluationReport

    def plot(self) -> Figure:
        """Plot the score against the number of dimensions, with the baselines as horizontal lines."""
        baselines = {name: metrics[self.report.measure] for name, metrics in self.report.baselines.items()}
        return plot_lines(
            self.dimensions,
            {self.method: [np.nan if score is None else score for score in self.scores]},
            {name: score for name, score in baselines.items() if score is not None},
            x_label="dimensions",
            y_label=self.report.measure,
            marker_x=self.recommended,
            title=self.advice,
        )

    def to_arrow(self) -> pa.Table:
        """Return a table with the score for each number of dimensions."""
        return convert_rows(zip(self.dimensions, self.scores, strict=True), dimensions=int, score=float)


def sweep(space: Space, test: Evaluation | EvaluationTest, dimensions: Sequence[int] = ()) -> SweepResult:
    """Evaluate truncations of a space, to choose the number of dimensions without building again.

    The leading k dimensions of a build equal those of a build with k.

    Args:
        space: The space to truncate.
        test: The settings of a test, or the result of `load_test`.
        dimensions: The numbers of dimensions to evaluate. The default is a series from 2 to all.

    Returns:
        The scores and a recommendation.

    Raises:
        InputError: The test is invalid, `dimensions` is out of range, or no score is defined.
    """
    test = load_test(test) if isinstance(test, Evaluation) else test
    total = len(space.singular_values)
    dimensions = sorted(set(dimensions or [min(count, total) for count in (*_DEFAULT_DIMENSIONS, total)]))
    for count in dimensions[0], dimensions[-1]:
        space.truncate(count)  # validates the range before any evaluation
    report = evaluate(space, test)
    scores = [
        test.compute_metrics(space.truncate(count), test.sweep_method)[report.measure] for count in dimensions
    ]
    defined_scores = {
        count: score for count, score in zip(dimensions, scores, strict=True) if score is not None
    }
    if not defined_scores:
        raise InputError(
            "All cases get the same score in every truncation. Check that the words are in the vocabulary."
        )
    best = max(defined_scores.values())
    recommended = min(
        count for count, score in defined_scores.items() if score >= best - _RELATIVE_TOLERANCE * abs(best)
    )
    if recommended == dimensions[-1]:
        advice = f"{recommended} dimensions, the most tried, did best. A build with more may do better."
    else:
        score = defined_scores[recommended]
        advice = f"{recommended} dimensions are enough: {report.measure} {score:.3f}; the best is {best:.3f}."
    return SweepResult(test.sweep_method, dimensions, scores, recommended, advice, report)
