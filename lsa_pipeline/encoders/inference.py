"""Natural language inference (NLI): a cross-encoder that estimates whether one text contradicts another."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lsa_pipeline.encoders.encoder import Encoder
from lsa_pipeline.encoders.loading import load_classifier_body
from lsa_pipeline.encoders.model_files import SAFETENSORS_FILE
from lsa_pipeline.errors import InputError

INFERENCE_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
_LABEL = "contradiction"
_HEAD_TENSORS = "dense.weight", "dense.bias", "out_proj.weight", "out_proj.bias"
_MAX_TEXT_TOKEN_COUNT = 128  # NLI models are trained on single sentences


@dataclass(frozen=True)
class InferenceModel:
    """A loaded, thread-safe NLI model. `load_inference_model` creates one."""

    _body: Encoder
    _head: tuple[np.ndarray, ...] = field(repr=False)  # the values of _HEAD_TENSORS
    _label_index: int  # of _LABEL among the head's outputs

    def predict_contradiction(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Return the probability that each hypothesis contradicts its premise, of shape (pair_count,).

        Each pair is a premise and a hypothesis, of which only the first 128 tokens each are read. A pair
        with an empty text has the probability 0.
        """
        tokenize = self._body._tokenizer.split_into_windows
        premises = tokenize([premise for premise, _ in pairs], "", truncate=True)
        hypotheses = tokenize([hypothesis for _, hypothesis in pairs], "", truncate=True)
        rows = [row for row in range(len(pairs)) if premises[row] and hypotheses[row]]
        states = self._body._embed_windows([_join_pair(premises[row][0], hypotheses[row][0]) for row in rows])
        dense_weight, dense_bias, output_weight, output_bias = self._head
        odds = np.exp(np.tanh(states @ dense_weight.T + dense_bias) @ output_weight.T + output_bias)
        probabilities = np.zeros(len(pairs))
        probabilities[rows] = odds[:, self._label_index] / odds.sum(axis=1)
        return probabilities


def load_inference_model(name_or_directory: str | os.PathLike[str]) -> InferenceModel:
    """Load an NLI model of the RoBERTa family, as `load_encoder` loads a sentence encoder.

    Raises:
        ConfigError: The `encoders` extra is not installed.
        NotFoundError: The model is not a directory and cannot be downloaded.
        InputError: The model is not such a model, or its files are corrupt.
    """
    body = load_classifier_body(name := os.fspath(name_or_directory))
    from safetensors import safe_open  # part of the optional extra

    spec, head = body._spec, ()
    indices = {label.lower(): int(index) for index, label in spec.architecture.get("id2label", {}).items()}
    if spec.weights_path.name == SAFETENSORS_FILE and _LABEL in indices:
        with safe_open(spec.weights_path, "numpy") as weights:
            if set(weights.keys()) >= set(names := [f"classifier.{tensor}" for tensor in _HEAD_TENSORS]):
                head = tuple(weights.get_tensor(tensor).astype(np.float32) for tensor in names)
    if not head:
        raise InputError(
            f"Expected an inference model of the RoBERTa family with {SAFETENSORS_FILE} and the label "
            f"{_LABEL!r}, such as {INFERENCE_MODEL}. {name} has "
            f"model_type={spec.architecture.get('model_type')!r} and the labels {list(indices)}."
        )
    return InferenceModel(body, head, indices[_LABEL])


def _join_pair(premise: list[int], hypothesis: list[int]) -> list[int]:
    """Convert two sequences `<s> text </s>` to RoBERTa's `<s> premise </s></s> hypothesis </s>`."""
    first, second = (ids[1:-1][:_MAX_TEXT_TOKEN_COUNT] for ids in (premise, hypothesis))
    return [premise[0], *first, premise[-1], premise[-1], *second, premise[-1]]
