"""A multilayer perceptron with one hidden layer, on sentence embeddings. Requires the `encoders` extra."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from lsa_pipeline.apps.skills.classifier.base import (
    Classifier,
    LearningCurve,
    sample_balanced_rows,
    select_best_epoch,
)
from lsa_pipeline.apps.skills.classifier.dataset import LABELS, DatasetSplits
from lsa_pipeline.encoders import Encoder, is_hub_name, load_encoder
from lsa_pipeline.errors import InputError

HIDDEN_SIZE = 256
EARLY_STOPPING_EPOCHS = 8
_INPUT_SCALE = 10  # the components of a unit vector are too small for the initial weights
_L2_PENALTY = 0.03


@dataclass(frozen=True)
class MlpClassifier(Classifier):
    """The model called "light"."""

    encoder: Encoder
    parameters: dict[str, np.ndarray]
    is_multilingual: bool

    def classify(self, phrases: Sequence[str]) -> np.ndarray:
        return _predict_probabilities(self.parameters, self.encoder.encode(phrases))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return self.parameters

    @property
    def settings(self) -> dict[str, Any]:
        name = self.encoder.name
        # From another working directory, a relative path would be interpreted as a model name on the hub.
        name = name if is_hub_name(name) else os.path.abspath(os.path.expanduser(name))
        return {"model": "light", "encoder": name, "fingerprint": self.encoder.fingerprint}


def restore_mlp(
    encoder_name: str,
    encoder_fingerprint: str,
    is_multilingual: bool,
    arrays: Mapping[str, np.ndarray],
    encoder: Encoder | str | None,
) -> MlpClassifier:
    """Rebuild a saved classifier. Raise KeyError for a missing array, and ValueError for a wrong size."""
    if isinstance(encoder, str):
        encoder = None if encoder in ("auto", "none") else load_encoder(encoder)
    if encoder is None or encoder.fingerprint != encoder_fingerprint:
        encoder = load_encoder(encoder_name)
    if encoder.fingerprint != encoder_fingerprint:
        raise InputError(
            f"The encoder {encoder_name} has changed since the classifier was trained: expected fingerprint "
            f"{encoder_fingerprint}, found {encoder.fingerprint}. Train the classifier again."
        )
    parameters = {name: arrays[name].reshape(shape) for name, shape in _get_parameter_shapes(encoder).items()}
    return MlpClassifier(encoder, parameters, is_multilingual)


def fit_mlp(encoder: Encoder, splits: DatasetSplits, seed: int) -> tuple[MlpClassifier, LearningCurve]:
    """Train on the train split, with early stopping on the dev split."""
    from sklearn.neural_network import MLPClassifier  # slow to import, and not needed for inference

    vectors, rng = encoder.encode(splits.train.phrases), np.random.default_rng(seed)

    def train_epochs() -> Iterator[dict[str, np.ndarray]]:
        network = MLPClassifier(
            (HIDDEN_SIZE,), alpha=_L2_PENALTY, batch_size=64, random_state=rng.integers(2**32)
        )
        while True:
            rows = sample_balanced_rows(splits.train, rng)
            network.partial_fit(
                _INPUT_SCALE * vectors[rows], splits.train.labels[rows], classes=range(len(LABELS))
            )
            named_values = zip(
                _get_parameter_shapes(encoder), [*network.coefs_, *network.intercepts_], strict=True
            )
            yield {name: np.array(values, np.float32) for name, values in named_values}

    inputs = vectors, encoder.encode(splits.dev.phrases)
    parameters, curve = select_best_epoch(
        train_epochs(), _predict_probabilities, splits, inputs, EARLY_STOPPING_EPOCHS
    )
    return MlpClassifier(encoder, parameters, splits.is_multilingual), curve


def _get_parameter_shapes(encoder: Encoder) -> dict[str, tuple[int, ...]]:
    return {
        "hidden.weight": (encoder.dimensions, HIDDEN_SIZE),
        "output.weight": (HIDDEN_SIZE, len(LABELS)),
        "hidden.bias": (HIDDEN_SIZE,),
        "output.bias": (len(LABELS),),
    }


def _predict_probabilities(parameters: dict[str, np.ndarray], vectors: np.ndarray) -> np.ndarray:
    hidden = np.maximum(_INPUT_SCALE * vectors @ parameters["hidden.weight"] + parameters["hidden.bias"], 0)
    return softmax(hidden @ parameters["output.weight"] + parameters["output.bias"], axis=1)
