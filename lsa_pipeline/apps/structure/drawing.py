"""Figures of a respondent's network and map, and of a cohort's scores, for `apps.pictures.save`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from lsa_pipeline.apps.structure.cohort import RespondentScore
from lsa_pipeline.apps.structure.geometry import compute_pathfinder_networks, term_map
from lsa_pipeline.apps.structure.ratings import Ratings
from lsa_pipeline.apps.structure.spreading_activation import harmonies
from lsa_pipeline.reporting.plots import Figure, create_figure, sanitize_labels

_RELATED_COLOR, _UNRELATED_COLOR, _NODE_COLOR = "#1f5fa8", "#c2571a", "#1c2430"
_LABEL_OFFSETS = [(0, sign * (12 + 15 * step)) for step in range(8) for sign in (1, -1)]


def draw_network(ratings: Ratings) -> Figure:
    """Draw one respondent's links in a circular layout, with the terms ordered by their angle in the map.

    Args:
        ratings: The ratings of exactly one respondent.

    Returns:
        A figure whose title gives the harmony and the number of cycles.

    Raises:
        InputError: If `ratings` has several respondents.
    """
    x, y = term_map(ratings).points.T
    links, result = ratings.links[0], harmonies(ratings.links).get_row(0)
    convergence = f"{'settled' if result.settled else 'did not settle'} in {result.cycles} cycles"
    figure, axes = create_figure(
        8, 7, f"{ratings.respondents[0]}: harmony {result.harmony:.2f}, {convergence}"
    )
    angles = 2 * np.pi * (np.arctan2(y, x).argsort().argsort() + 0.5) / len(x)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    _draw_edges(
        axes,
        points,
        links < 0,
        colors=_UNRELATED_COLOR,
        lw=-1.1 * links[links < 0],
        ls=(0, (4, 4)),
        alpha=0.6,
    )
    _draw_edges(axes, points, links > 0, colors=_RELATED_COLOR, lw=3.5 * links[links > 0] ** 1.5, alpha=0.85)
    _draw_nodes(axes, points)
    for term, point in zip(sanitize_labels(ratings.terms, 40), points, strict=True):
        alignment = "center" if abs(point[0]) < 0.1 else "left" if point[0] > 0 else "right"
        axes.text(1.08 * point[0], 1.08 * point[1], fill(term, 18), ha=alignment, va="center")
    axes.set(xlim=(-1.55, 1.55), ylim=(-1.2, 1.2), aspect="equal")
    handles = [
        Line2D([], [], color=_RELATED_COLOR, lw=3),
        Line2D([], [], color=_UNRELATED_COLOR, ls="--", lw=1),
    ]
    figure.legend(handles, ["related", "unrelated"], loc="outside lower center", ncols=2, frameon=False)
    return figure


def draw_map(ratings: Ratings) -> Figure:
    """Draw one respondent's `term_map`, with the links of their Pathfinder network.

    Args:
        ratings: The ratings of exactly one respondent.

    Returns:
        A figure whose title gives the stress and the number of inconsistent triads.

    Raises:
        InputError: If `ratings` has several respondents.
    """
    layout = term_map(ratings)
    triad_count = len(layout.triads)
    suffix = f", {triad_count:,} inconsistent triad{'s' * (triad_count > 1)}" if triad_count else ""
    figure, axes = create_figure(8, 6, f"{ratings.respondents[0]}: stress {layout.stress:.2f}{suffix}")
    _draw_edges(
        axes,
        layout.points,
        compute_pathfinder_networks(ratings.links)[0],
        colors=_RELATED_COLOR,
        lw=1.2,
        alpha=0.4,
    )
    _draw_nodes(axes, layout.points)
    axes.margins(0.16)
    axes.set_aspect("equal", "datalim")
    figure.draw_without_rendering()
    occupied_boxes = [
        Bbox.from_bounds(x - 4, y - 4, 8, 8) for x, y in axes.transData.transform(layout.points)
    ]
    for term, point in zip(sanitize_labels(layout.terms, 30), layout.points, strict=True):
        label = axes.annotate(
            term, point, (0, 0), textcoords="offset points", ha="center", va="center", in_layout=False
        )
        for offset in _LABEL_OFFSETS:
            label.set_position(offset)
            if not label.get_window_extent().count_overlaps(occupied_boxes):
                break
        occupied_boxes.append(label.get_window_extent())
    return figure


def draw_cohort(scores: Sequence[RespondentScore]) -> Figure:
    """Plot harmony against correlation with the reference, or against cycles if there is no reference."""
    has_reference = any(score.correlation is not None for score in scores)
    series = defaultdict(list)
    for score in scores:
        if (x := score.correlation if has_reference else score.cycles) is not None:
            name = ", ".join(filter(None, (score.group, score.occasion))) or "respondents"
            series[name].append((x, score.harmony))
    figure, axes = create_figure(8, 4.5, "")
    handles = [
        axes.scatter(points[:, 0], points[:, 1], s=26, marker=marker, alpha=0.7, linewidths=0)
        for points, marker in zip(map(np.array, series.values()), cycle("os^Dv"))
    ]
    axes.set(
        xlabel="correlation with the reference" if has_reference else "cycles to settle", ylabel="harmony"
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        handles[:15], sanitize_labels(list(series)[:15], 30), loc="outside right center", frameon=False
    )
    return figure


def _draw_edges(axes: Axes, points: np.ndarray, pair_mask: np.ndarray, **style: Any) -> None:
    if pair_mask.any():
        endpoints = np.column_stack(np.triu_indices(len(points), 1))[pair_mask]
        axes.add_collection(LineCollection(list(points[endpoints]), **style))


def _draw_nodes(axes: Axes, points: np.ndarray) -> None:
    axes.scatter(points[:, 0], points[:, 1], s=50, color=_NODE_COLOR, zorder=3)
    axes.set_axis_off()
