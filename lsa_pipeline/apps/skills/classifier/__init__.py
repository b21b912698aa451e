"""Classifiers of phrases as skill, soft skill or not a skill. See docs/skill-classifier.md."""

from lsa_pipeline.apps.skills.classifier.base import Classifier
from lsa_pipeline.apps.skills.classifier.dataset import LABELS, Example, read_examples
from lsa_pipeline.apps.skills.classifier.serialization import load_classifier, save_classifier
from lsa_pipeline.apps.skills.classifier.training import TrainingResult, train_classifier

__all__ = [
    "LABELS",
    "Classifier",
    "Example",
    "TrainingResult",
    "load_classifier",
    "read_examples",
    "save_classifier",
    "train_classifier",
]
