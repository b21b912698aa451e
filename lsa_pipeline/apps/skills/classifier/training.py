"""Training of phrase classifiers, and their evaluation on held-out phrases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from lsa_pipeline.apps.skills.classifier.base import Classifier, LearningCurve
from lsa_pipeline.apps.skills.classifier.dataset import DatasetSplits, Example, split_examples
from lsa_pipeline.apps.skills.classifier.metrics import ClassificationMetrics, compute_metrics
from lsa_pipeline.apps.skills.classifier.mlp import fit_mlp
from lsa_pipeline.encoders import ENGLISH_MODEL, MULTILINGUAL_MODEL, Encoder, load_encoder
from lsa_pipeline.errors import InputError, suggest_name

MODEL_NAMES = ("light", "bilstm")


@dataclass(frozen=True)
class TrainedModel:
    """A classifier with its learning curve, and its metrics on the dev and test splits."""

    classifier: Classifier
    curve: LearningCurve
    dev: ClassificationMetrics
    test: ClassificationMetrics


@dataclass(frozen=True)
class TrainingResult:
    """The result of `train_classifier`.

    Attributes:
        splits: The deduplicated train, dev and test phrases.
        models: The trained models, by name.
    """

    splits: DatasetSplits
    models: dict[str, TrainedModel]

    @property
    def chosen(self) -> str:
        """The name of the model with the best mean F1 on the dev split. The test split has no influence."""
        return max(self.models, key=lambda name: self.models[name].dev.mean_f1)

    @property
    def classifier(self) -> Classifier:
        """The classifier of the `chosen` model."""
        return self.models[self.chosen].classifier


def train_classifier(
    examples: Sequence[Example],
    models: Sequence[str] = ("light",),
    *,
    encoder: Encoder | str | None = None,
    seed: int = 0,
) -> TrainingResult:
    """Split labeled phrases, then train and evaluate each model.

    Args:
        examples: Up to 200,000 labeled phrases.
        models: One or both of "light" and "bilstm".
        encoder: The encoder of the "light" model, or its name or directory. By default, the English or the
            multilingual model, according to the alphabet of the phrases.
        seed: Seed of the splits, the initial weights and the sampling.

    Returns:
        The splits and the trained models.

    Raises:
        InputError: If an example or model name is invalid, or a split would lack a label.
        ConfigError: If the extra that a model requires is not installed.
    """
    splits = split_examples(examples, seed)
    # All dependencies are loaded before any training, so that a missing one fails early.
    if not (fit_functions := {name: _load_fit_function(name, splits, encoder) for name in models}):
        raise InputError(f"Expected models to contain {' or '.join(MODEL_NAMES)}, but it is empty.")
    trained_models = {}
    for name, fit in fit_functions.items():
        classifier, curve = fit(splits, seed)
        metrics = (
            compute_metrics(split.labels, classifier.classify(split.phrases))
            for split in (splits.dev, splits.test)
        )
        trained_models[name] = TrainedModel(classifier, curve, *metrics)
    return TrainingResult(splits, trained_models)


def _load_fit_function(
    name: str, splits: DatasetSplits, encoder: Encoder | str | None
) -> Callable[[DatasetSplits, int], tuple[Classifier, LearningCurve]]:
    if name == "bilstm":
        from lsa_pipeline.apps.skills.classifier.bilstm import fit_bilstm  # needs an optional extra

        return fit_bilstm
    if name != "light":
        raise InputError(f"There is no model {name!r}. {suggest_name(name, MODEL_NAMES)}")
    if encoder is None or isinstance(encoder, str):
        encoder = load_encoder(encoder or (MULTILINGUAL_MODEL if splits.is_multilingual else ENGLISH_MODEL))
    return partial(fit_mlp, encoder)
