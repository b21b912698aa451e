"""An HTML report of a training run, with learning curves and confusion matrices. It contains no phrase."""

from matplotlib.ticker import MaxNLocator

from lsa_pipeline.apps.skills.classifier.base import LearningCurve
from lsa_pipeline.apps.skills.classifier.dataset import LABELS, SPLITS
from lsa_pipeline.apps.skills.classifier.metrics import ClassificationMetrics
from lsa_pipeline.apps.skills.classifier.training import TrainingResult
from lsa_pipeline.reporting.html import render_page
from lsa_pipeline.reporting.plots import Figure, encode_data_url, plot_heat_map, plot_lines


def render_training_report(training: TrainingResult) -> str:
    """Return a self-contained HTML page."""
    return render_page(
        __package__,
        "report.html",
        training=training,
        labels=LABELS,
        counts={name: getattr(training.splits, name).label_counts for name in SPLITS},
        curves={
            name: encode_data_url(_plot_learning_curve(model.curve))
            for name, model in training.models.items()
        },
        matrices={
            name: encode_data_url(_plot_confusion_matrix(model.test))
            for name, model in training.models.items()
        },
    )


def _plot_learning_curve(curve: LearningCurve) -> Figure:
    lines = {"train": curve.train, "dev": curve.dev}
    figure = plot_lines(
        range(1, len(curve.dev) + 1), lines, {}, x_label="epoch", y_label="mean F1", marker_x=curve.kept
    )
    figure.axes[0].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _plot_confusion_matrix(metrics: ClassificationMetrics) -> Figure:
    fractions = metrics.confusion / metrics.confusion.sum(axis=1, keepdims=True)
    row_labels = [f"{label} ({label_metrics.phrases:,})" for label, label_metrics in metrics.labels.items()]
    figure = plot_heat_map(fractions, row_labels, LABELS, colorbar_label="fraction of the row")
    figure.axes[0].set(xlabel="predicted label", ylabel="true label")
    return figure
