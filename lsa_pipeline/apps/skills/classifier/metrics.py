"""Classification metrics on labeled phrases."""

from dataclasses import dataclass

import numpy as np

from lsa_pipeline.apps.skills.classifier.dataset import LABELS


@dataclass(frozen=True)
class LabelMetrics:
    """Precision, recall and F1 of one label."""

    phrases: int  # the support: how many phrases have this true label
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ClassificationMetrics:
    """A classifier's metrics on one split.

    Attributes:
        balanced_accuracy: Macro-averaged recall; 1/3 for random guessing.
        mean_f1: Macro-averaged F1.
        labels: The metrics of each label.
        confusion: Counts of shape (3, 3), with true labels as rows and predicted labels as columns.
    """

    balanced_accuracy: float
    mean_f1: float
    labels: dict[str, LabelMetrics]
    confusion: np.ndarray


def compute_metrics(labels: np.ndarray, probabilities: np.ndarray) -> ClassificationMetrics:
    """Compare `labels`, which are indices in LABELS, with `probabilities` of shape (len(labels), 3)."""
    # scikit-learn is slow to import, and inference does not need it.
    from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

    predictions, label_indices = probabilities.argmax(axis=1), range(len(LABELS))
    precisions, recalls, f1_scores, supports = precision_recall_fscore_support(
        labels, predictions, labels=label_indices, average=None, zero_division=0
    )
    by_label = {
        label: LabelMetrics(
            int(supports[index]), float(precisions[index]), float(recalls[index]), float(f1_scores[index])
        )
        for index, label in enumerate(LABELS)
    }
    confusion = confusion_matrix(labels, predictions, labels=label_indices)
    return ClassificationMetrics(float(recalls.mean()), float(f1_scores.mean()), by_label, confusion)
