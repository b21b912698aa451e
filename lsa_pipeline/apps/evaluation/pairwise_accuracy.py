"""The `similarity` and `choices` tests: scores of pairs of words or texts."""

import numpy as np

from lsa_pipeline.apps.evaluation.base import EvaluationTest, Metrics, read_cases, report_unknown_texts
from lsa_pipeline.apps.evaluation.baselines import score_pair_baselines
from lsa_pipeline.apps.grading.regression import compute_correlation
from lsa_pipeline.apps.words.similarity import (
    are_single_words,
    compare_pairs,
    find_best_indices,
    select_default_score,
)
from lsa_pipeline.config import Evaluation
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space


def _rank_values(values: np.ndarray) -> np.ndarray:
    """Return ranks, averaged over ties. Importing `scipy.stats.rankdata` would take a second."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[inverse]


def compute_correlations(scores: np.ndarray, judgments: np.ndarray) -> Metrics:
    """Return Pearson's r and Spearman's rho. Scores are rounded for ranking, so that noise breaks no tie."""
    return {
        "Pearson r": compute_correlation(scores, judgments),
        "Spearman rho": compute_correlation(_rank_values(np.round(scores, 6)), _rank_values(judgments)),
    }


_BOOLEANS = ("True", "False")  # the options of a true or false item that lists none


class SimilarityTest(EvaluationTest):
    """Pairs with human similarity ratings. The primary metric is Spearman's for words, else Pearson's."""

    def __init__(self, settings: Evaluation) -> None:
        cases = read_cases(settings, ["first", "second", "rating"])
        self.first, self.second, self.ratings = cases["first"], cases["second"], np.array(cases["rating"])
        self.case_count = len(self.ratings)
        if self.case_count < 3 or not np.ptp(self.ratings):
            raise InputError(f"{settings.path}: expected three pairs or more, not all with the same rating.")

    def compute_metrics(self, space: Space, method: str) -> Metrics:
        score = method if method != "default" else "word" if self._is_word_list(space) else "blended"
        return self._summarize_scores(space, compare_pairs(space, self.first, self.second, score))

    def compute_baseline_metrics(self, space: Space) -> dict[str, Metrics]:
        # BM25 is asymmetric, so both directions are averaged.
        baselines = score_pair_baselines(space, self.first + self.second, self.second + self.first)
        return {
            name: self._summarize_scores(space, scores.reshape(2, -1).mean(0))
            for name, scores in baselines.items()
        }

    def check_coverage(self, space: Space) -> list[str]:
        return report_unknown_texts(space, self.first + self.second, "words or texts")

    def _is_word_list(self, space: Space) -> bool:
        """Decide by majority, since a word list may contain compounds such as "ice cream"."""
        texts = {*self.first, *self.second}
        return sum(are_single_words(space, [text]) for text in texts) > len(texts) / 2

    def _summarize_scores(self, space: Space, scores: np.ndarray) -> Metrics:
        metrics = compute_correlations(scores, self.ratings)
        return dict(reversed(metrics.items())) if self._is_word_list(space) else metrics


def _is_correct(option: str, options: list[str], answer: str) -> bool:
    """`answer` is one of `options`, or several of them on separate lines."""
    return option == answer if answer in options else f"\n{option}\n" in f"\n{answer}\n"


class MultipleChoiceTest(EvaluationTest):
    """Questions with options. If the best options tie, an item earns the expected value of a guess."""

    def __init__(self, settings: Evaluation) -> None:
        cases = read_cases(settings, ["question", "answer"], answer=settings.names.get("answer", "answer"))
        self.questions, self.answers = cases.pop("question"), cases.pop("answer")
        self.options = [
            [text for text in row if text] if answer in row or answer not in _BOOLEANS else list(_BOOLEANS)
            for answer, *row in zip(self.answers, *cases.values(), strict=True)
        ]
        self.case_count, self._option_counts = len(self.questions), list(map(len, self.options))
        repeated_questions = np.array(self.questions, object).repeat(self._option_counts).tolist()
        self._pairs = repeated_questions, [option for options in self.options for option in options]

    def compute_metrics(self, space: Space, method: str) -> Metrics:
        score_names = np.repeat(
            [
                select_default_score(space, [question, *options]) if method == "default" else method
                for question, options in zip(self.questions, self.options, strict=True)
            ],
            self._option_counts,
        )
        scores = np.zeros(len(score_names))
        for name in set(score_names.tolist()):
            scores[score_names == name] = compare_pairs(space, *self._pairs, name)[score_names == name]
        return self._summarize_scores(scores)

    def compute_baseline_metrics(self, space: Space) -> dict[str, Metrics]:
        baselines = score_pair_baselines(space, *self._pairs) | {"chance": np.zeros(sum(self._option_counts))}
        return {name: self._summarize_scores(scores) for name, scores in baselines.items()}

    def check_coverage(self, space: Space) -> list[str]:
        return report_unknown_texts(space, self.questions, "questions")

    def _summarize_scores(self, scores: np.ndarray) -> Metrics:
        item_scores = np.split(scores, np.cumsum(self._option_counts)[:-1])
        credits = [
            np.mean(
                [_is_correct(options[index], options, answer) for index in find_best_indices(option_scores)]
            )
            for option_scores, options, answer in zip(item_scores, self.options, self.answers, strict=True)
        ]
        return {"accuracy": float(np.mean(credits))}
