"""A logistic model of the probability that an annotator would list a candidate entry."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.special import expit

WEIGHTS_PATH = Path(__file__).with_name("weights.json")  # written by benchmarks/fit_skill_weights.py
SCORE_THRESHOLD = 0.2  # gives a precision of about 0.5 on the validation sentences
_SENTENCE_WORDS, _DESCRIPTION_WORDS = 20, 80  # excluding stop words


@dataclass(frozen=True)
class LogisticModel:
    """Coefficients as pairs [for a sentence, for a description]. The field names are in fingerprints."""

    weights: dict[str, list[float]]  # by feature name
    bias: list[float]

    def predict_probabilities(self, features: dict[str, np.ndarray], word_count: int) -> np.ndarray:
        """Return each candidate's probability, with coefficients interpolated by the passage's length."""
        length_weights = compute_length_weights(word_count)
        coefficients = np.array([self.weights[name] for name in features]) @ length_weights
        return expit(coefficients @ np.array([*features.values()]) + length_weights @ self.bias)


@cache
def load_logistic_model(embedding_type: Literal["encoder", "lsa"]) -> LogisticModel:
    """Load the model that was fitted for `embedding_type`."""
    return LogisticModel(**json.loads(WEIGHTS_PATH.read_bytes())[embedding_type])


def compute_length_weights(word_count: int) -> np.ndarray:
    """Return the interpolation weights of the sentence and the description coefficients."""
    description_weight = np.interp(np.log(word_count), np.log([_SENTENCE_WORDS, _DESCRIPTION_WORDS]), [0, 1])
    return np.array([1 - description_weight, description_weight])
