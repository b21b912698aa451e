"""Heat maps, dendrograms, scatter plots and line plots, as Matplotlib figures.

Matplotlib, SciPy and scikit-learn take about a second each to import, so functions import them on first use.
"""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np

from lsa_pipeline.errors import InputError

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox

# A `type` alias is evaluated lazily, so annotations can use it without importing Matplotlib.
type Figure = matplotlib.figure.Figure

MAX_LABELS = 300  # per axis; a figure with more is too long to read

_MAX_ANNOTATED_SIZE = 15  # rows or columns of a heat map whose cells show their values
_MAX_LEGEND_ENTRIES = 40
_INCHES_PER_LABEL = 0.19
_MARKERS = "os^Dv"


def plot_heat_map(
    values: np.ndarray,
    row_labels: Sequence[str],
    column_labels: Sequence[str],
    title: str = "",
    colorbar_label: str = "cosine",
) -> Figure:
    """Plot `values`, of shape (len(row_labels), len(column_labels)). Small maps show each cell's value."""
    _validate_label_count(max(values.shape))
    is_annotated = max(values.shape) <= _MAX_ANNOTATED_SIZE
    cell_inches = 0.5 if is_annotated else _INCHES_PER_LABEL
    figure, axes = create_figure(
        5 + cell_inches * len(column_labels), 3.5 + cell_inches * len(row_labels), title
    )
    image = axes.imshow(values, cmap="viridis", aspect="auto", interpolation="nearest")
    axes.set_yticks(range(len(row_labels)), sanitize_labels(row_labels), fontsize=8)
    axes.set_xticks(
        range(len(column_labels)),
        sanitize_labels(column_labels),
        fontsize=8,
        rotation=60,
        ha="right",
        rotation_mode="anchor",
    )
    figure.colorbar(image, label=sanitize_labels([colorbar_label])[0], shrink=0.6)
    if is_annotated:
        for (row, column), value in np.ndenumerate(values):
            color = "black" if np.asarray(image.norm(value)) > 0.6 else "white"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8, color=color)
    return figure


def compute_linkage(vectors: np.ndarray) -> np.ndarray:
    """Return SciPy's average-linkage matrix, by cosine distance, of two or more nonzero `vectors`."""
    from scipy.cluster import hierarchy

    return hierarchy.linkage(vectors.astype(np.float64), "average", "cosine").clip(0)


def plot_dendrogram(linkage: np.ndarray, labels: Sequence[str], title: str = "") -> Figure:
    """Plot a linkage matrix from `compute_linkage`, with one label for each leaf."""
    from scipy.cluster import hierarchy

    _validate_label_count(len(labels))
    figure, axes = create_figure(10, 1.5 + _INCHES_PER_LABEL * len(labels), title)
    hierarchy.dendrogram(
        linkage,
        labels=sanitize_labels(labels, 60),
        orientation="left",
        leaf_font_size=8,
        above_threshold_color="grey",
        ax=axes,
    )
    axes.set_xlabel("1 − cosine")
    axes.spines[["top", "left", "right"]].set_visible(False)
    return figure


def project_principal_components(vectors: np.ndarray) -> np.ndarray:
    """Project two or more `vectors` onto their first two principal components. Returns shape (n, 2)."""
    from sklearn.decomposition import PCA
    from threadpoolctl import threadpool_limits

    # LAPACK's threads synchronize at every step, which is slow on a busy machine. For identical vectors,
    # PCA's explained variance ratio is 0 / 0. The zero column supplies a second component in one dimension.
    with threadpool_limits(1), np.errstate(invalid="ignore"):
        return PCA(2, svd_solver="full").fit_transform(np.pad(vectors, ((0, 0), (0, 1))))


def plot_scatter(
    points: np.ndarray, labels: Sequence[str] = (), groups: Sequence[str] = (), title: str = ""
) -> Figure:
    """Plot `points`, of shape (n, 2), colored by `groups`. Overlapping labels are omitted."""
    from matplotlib import colormaps

    colors = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    figure, axes = create_figure(12 if len(groups) else 9, 8, title)
    group_names, point_groups = list(dict.fromkeys(groups)), np.array(groups)
    marker_size = float(np.clip(12_000 / len(points), 3, 45))
    handles = [
        axes.scatter(
            group_points[:, 0],
            group_points[:, 1],
            s=marker_size,
            color=colors[index % len(colors)],
            marker=_MARKERS[index // len(colors) % len(_MARKERS)],
            linewidths=0,
        )
        for index, group_points in enumerate(
            [points[point_groups == name] for name in group_names] or [points]
        )
    ]
    if group_names:
        figure.legend(
            handles[:_MAX_LEGEND_ENTRIES],
            sanitize_labels(group_names[:_MAX_LEGEND_ENTRIES]),
            loc="outside right center",
            fontsize=8,
            frameon=False,
            markerscale=(45 / marker_size) ** 0.5,
        )
    axes.set(xticks=[], yticks=[])
    axes.margins(0.14, 0.06)
    axes.set_aspect("equal", "datalim")
    figure.draw_without_rendering()
    label_boxes: list[Bbox] = []
    for label, point in zip(sanitize_labels(labels[:MAX_LABELS], 30), points, strict=False):
        annotation = axes.annotate(label, point, (0, 4), textcoords="offset points", ha="center", fontsize=8)
        annotation.set_in_layout(False)
        if (box := annotation.get_window_extent()).count_overlaps(label_boxes):
            annotation.remove()
        else:
            label_boxes.append(box)
    return figure


def plot_lines(
    x: Sequence[float],
    lines: Mapping[str, Sequence[float]],
    baselines: Mapping[str, float],
    *,
    x_label: str,
    y_label: str,
    marker_x: float | None = None,
    title: str = "",
) -> Figure:
    """Plot named `lines` over `x`, dashed horizontal `baselines`, and a vertical line at `marker_x`."""
    figure, axes = create_figure(8, 4.5, title)
    handles = [axes.plot(x, values, "o-", markersize=4)[0] for values in lines.values()]
    handles += [
        axes.axhline(baseline, linestyle="--", linewidth=1, color=f"C{color_index}")
        for color_index, baseline in enumerate(baselines.values(), len(lines))
    ]
    if marker_x is not None:
        axes.axvline(marker_x, color="grey", linestyle=":")
    axes.set(xlabel=sanitize_labels([x_label])[0], ylabel=sanitize_labels([y_label])[0])
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles, sanitize_labels([*lines, *baselines]), loc="outside right center", frameon=False)
    return figure


def encode_data_url(figure: Figure) -> str:
    """Return `figure` as a PNG data URL, for the `src` of an image in a self-contained page."""
    figure.savefig(image := BytesIO(), format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"


def create_figure(width: float, height: float, title: str) -> tuple[Figure, Axes]:
    """Create a figure of `width` x `height` inches with one subplot, without pyplot's global state."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    FigureCanvasAgg(figure)
    axes = figure.add_subplot()
    axes.set_title(sanitize_labels([title], 100)[0])
    return figure, axes


def sanitize_labels(texts: Sequence[str], max_length: int = 45) -> list[str]:
    """Shorten each text to one printable line, and escape dollar signs to disable Matplotlib's mathtext."""
    printable_texts = ("".join(char if char.isprintable() else " " for char in text[:500]) for text in texts)
    return [
        (line if len(line) <= max_length else line[: max_length - 1] + "…").replace("$", r"\$")
        for line in (" ".join(text.split()) for text in printable_texts)
    ]


def _validate_label_count(label_count: int) -> None:
    if label_count > MAX_LABELS:
        raise InputError(
            f"A plot supports at most {MAX_LABELS} labels per axis, found {label_count:,}. Select fewer."
        )
