"""The interface of a phrase classifier, and the sampling and early stopping that both models share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from lsa_pipeline.apps.skills.classifier.dataset import LABELS, DatasetSplits, Split
from lsa_pipeline.apps.skills.classifier.metrics import compute_metrics
from lsa_pipeline.cache.stage_cache import compute_fingerprint
from lsa_pipeline.text.language_detection import has_non_english_letters

MAX_EPOCHS = 40
MIN_EPOCH_SIZE = 512  # rows, so that a small dataset gets more than one or two updates per epoch

logger = logging.getLogger(__name__)


class Classifier(ABC):
    """A trained phrase classifier.

    Attributes:
        is_multilingual: Whether more than 10% of the letters in its training phrases were not English.
    """

    is_multilingual: bool

    @abstractmethod
    def classify(self, phrases: Sequence[str]) -> np.ndarray:
        """Predict the probability of each label.

        Args:
            phrases: The phrases to classify.

        Returns:
            Probabilities of shape (len(phrases), 3), for skill, soft skill and not a skill.
        """

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The JSON metadata that is saved with `arrays` and `is_multilingual`."""

    @property
    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """The learned parameters, by name."""

    @property
    def fingerprint(self) -> str:
        """A hash of everything that determines the probabilities."""
        digests = {name: xxh3_64_hexdigest(array.tobytes()) for name, array in self.arrays.items()}
        return compute_fingerprint(self.settings, self.is_multilingual, digests)


def compute_skill_mask(classifier: Classifier, phrases: Sequence[str]) -> np.ndarray:
    """Return True for each phrase whose probability of "not a skill" is below 0.5.

    A classifier trained only on English is unreliable for other alphabets, so such phrases are True.
    """
    mask = np.ones(len(phrases), bool)
    rows = [
        row
        for row, phrase in enumerate(phrases)
        if classifier.is_multilingual or not has_non_english_letters(phrase)
    ]
    mask[rows] = classifier.classify([phrases[row] for row in rows])[:, LABELS.index("not a skill")] < 0.5
    return mask


@dataclass(frozen=True)
class LearningCurve:
    """Macro-averaged F1 after each epoch.

    Attributes:
        train: The values on the train split.
        dev: The values on the dev split.
        kept: The one-based epoch whose parameters were selected.
    """

    train: list[float]
    dev: list[float]
    kept: int


def sample_balanced_rows(split: Split, rng: np.random.Generator) -> np.ndarray:
    """Return one epoch's shuffled row indices, equally many for each label; rare labels are oversampled."""
    rows_per_label = max(len(split.labels), MIN_EPOCH_SIZE) // len(LABELS)
    label_rows = (rng.permutation(np.flatnonzero(split.labels == label)) for label in range(len(LABELS)))
    return rng.permutation(np.concatenate([np.resize(rows, rows_per_label) for rows in label_rows]))


def select_best_epoch[Parameters](
    epochs: Iterator[Parameters],
    predict: Callable[[Parameters, np.ndarray], np.ndarray],
    splits: DatasetSplits,
    inputs: tuple[np.ndarray, np.ndarray],
    max_epochs_without_improvement: int,
) -> tuple[Parameters, LearningCurve]:
    """Consume `epochs` until the dev F1 stops improving, and return the parameters with the best one.

    `inputs` holds the second argument of `predict` for the train split and for the dev split.
    """
    train_scores, dev_scores, best_epoch = list[float](), list[float](), 0
    for epoch, parameters in enumerate(islice(epochs, MAX_EPOCHS), 1):
        train_scores.append(compute_metrics(splits.train.labels, predict(parameters, inputs[0])).mean_f1)
        dev_scores.append(compute_metrics(splits.dev.labels, predict(parameters, inputs[1])).mean_f1)
        logger.info("Epoch %d: mean F1 %.3f on train, %.3f on dev", epoch, train_scores[-1], dev_scores[-1])
        # A small dev split produces ties, which go to the later, more confident model.
        if dev_scores[-1] == max(dev_scores):
            best_parameters, best_epoch = parameters, epoch
        if epoch - 1 - np.argmax(dev_scores) >= max_epochs_without_improvement:
            break
    return best_parameters, LearningCurve(train_scores, dev_scores, best_epoch)
