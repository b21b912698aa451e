"""The `grading` test: agreement with human marks."""

from collections.abc import Iterator

import numpy as np
from xxhash import xxh3_64_intdigest

from lsa_pipeline.apps.evaluation.base import EvaluationTest, Metrics, read_cases, report_unknown_texts
from lsa_pipeline.apps.evaluation.baselines import build_text_baselines
from lsa_pipeline.apps.evaluation.pairwise_accuracy import compute_correlations
from lsa_pipeline.apps.grading import grade
from lsa_pipeline.apps.grading.questions import QuestionGroup, group_by_question
from lsa_pipeline.config import Evaluation
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space

_FOLD_COUNT = 5
_NEIGHBOR_COUNT = 5


class GradingTest(EvaluationTest):
    """Scores answers against references or, if the file has none, by 5-fold cross-validation on the marks."""

    def __init__(self, settings: Evaluation) -> None:
        cases = read_cases(
            settings, ["answer", "mark"], ["question", "reference"], may_be_empty=["answer", "reference"]
        )
        self.answers, self.marks = np.array(cases["answer"], object), np.array(cases["mark"])
        self.case_count, self.is_supervised = len(self.marks), "reference" not in cases
        locations = [f"{settings.path}, answer {index + 1:,}" for index in range(self.case_count)]
        self.questions = group_by_question(locations, cases.get("question"), cases.get("reference"))
        for question in self.questions:
            if len(question.rows) < 3 if self.is_supervised else not question.references:
                problem = "fewer than three marked answers" if self.is_supervised else "no reference"
                raise InputError(f"{settings.path}: the question {question.name[:60]!r} has {problem}.")
        if not np.ptp(self.marks):
            raise InputError(f"{settings.path}: every answer has the same mark.")

    def list_methods(self, space: Space) -> tuple[str, ...]:
        return ("default",)

    def compute_metrics(self, space: Space, method: str) -> Metrics:
        scores = np.empty(self.case_count)
        for question in self.questions:
            rows = np.array(question.rows)
            if self.is_supervised:
                for test_indices, train_indices in self._split_folds(question):
                    marked = zip(
                        self.answers[rows[train_indices]], self.marks[rows[train_indices]], strict=True
                    )
                    grades = grade(space, self.answers[rows[test_indices]].tolist(), marked=marked)
                    scores[rows[test_indices]] = [result.score for result in grades]
            else:
                grades = grade(space, self.answers[rows].tolist(), question.references)
                scores[rows] = [result.score for result in grades]
        return self._summarize_scores(scores)

    def compute_baseline_metrics(self, space: Space) -> dict[str, Metrics]:
        scores: dict[str, np.ndarray] = {}
        for question in self.questions:
            answers = self.answers[question.rows].tolist()
            baselines = build_text_baselines(
                space, answers if self.is_supervised else question.references, answers
            )
            similarities = {
                name: (queries @ texts.T).toarray() for name, (queries, texts) in baselines.items()
            }
            if self.is_supervised:
                similarities["mean mark"] = np.zeros((len(answers), len(answers)))
            for name, matrix in similarities.items():
                predictions = (
                    self._predict_knn(question, matrix) if self.is_supervised else matrix.max(axis=0)
                )
                scores.setdefault(name, np.empty(self.case_count))[question.rows] = predictions
        return {name: self._summarize_scores(values) for name, values in scores.items()}

    def check_coverage(self, space: Space) -> list[str]:
        return report_unknown_texts(space, self.answers.tolist(), "answers")

    def _split_folds(self, question: QuestionGroup) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield test and training indices into `question.rows`, by hash, so that row order has no effect."""
        hashes = [xxh3_64_intdigest(answer.encode()) for answer in self.answers[question.rows]]
        order = np.argsort(np.array(hashes, np.uint64), kind="stable")
        for fold in range(min(_FOLD_COUNT, len(order))):
            yield order[fold::_FOLD_COUNT], np.setdiff1d(order, order[fold::_FOLD_COUNT])

    def _predict_knn(self, question: QuestionGroup, similarities: np.ndarray) -> np.ndarray:
        """Return the weighted mean mark of the nearest training answers, or of all if none is similar."""
        marks, predictions = self.marks[question.rows], np.empty(len(question.rows))
        for test_indices, train_indices in self._split_folds(question):
            scores = similarities[np.ix_(test_indices, train_indices)]
            thresholds = np.sort(scores, axis=1)[:, -_NEIGHBOR_COUNT:][:, :1]
            weights = scores * (scores >= thresholds) + 1e-9
            predictions[test_indices] = weights @ marks[train_indices] / weights.sum(axis=1)
        return predictions

    def _summarize_scores(self, scores: np.ndarray) -> Metrics:
        error = {"mean error": float(np.abs(scores - self.marks).mean())} if self.is_supervised else {}
        return compute_correlations(scores, self.marks) | error
