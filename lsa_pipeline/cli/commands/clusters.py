"""The `lsa clusters` command group."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from lsa_pipeline.apps import pictures, tabulation
from lsa_pipeline.apps.clusters import cluster, cluster_tree, get_labels, object_map, object_tree
from lsa_pipeline.cli.options import Command, combine_options, format_examples
from lsa_pipeline.cli.output import (
    Output,
    add_output_options,
    json_option,
    print_note,
    print_result,
    version_option,
)
from lsa_pipeline.reporting.plots import MAX_LABELS
from lsa_pipeline.space import Space, open_space

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_clustering_options = combine_options(
    click.option("--count", type=int, help="How many clusters; by default up to 20, by the kind's size."),
    click.option("--label", metavar="COLUMN", default="id", help="The column to show objects by."),
    version_option,
)


@click.group()
def clusters() -> None:
    """Group a kind's objects, and draw a tree or a map."""


@clusters.command("list")
@click.argument("store")
@click.argument("kind")
@_clustering_options
@add_output_options
def list_clusters(
    store: str, kind: str, count: int | None, label: str, version: str | None, output: Output
) -> None:
    """List the clusters with their words. JSON, CSV and files give every object's cluster."""

    space = open_space(store, version)
    clustering = cluster(space, kind, count)
    if clustering.unplaced:
        print_note(f"{len(clustering.unplaced):,} objects have no known word, and are in no cluster.")
    if output.is_terminal:
        summary = (
            [group.number, len(group.ids), group.words, get_labels(space, kind, group.ids[:2], label)]
            for group in clustering.clusters
        )
        output.write_table(["cluster", "size", "words", "most central"], summary)
        return
    output.write_table(
        *tabulation.tabulate_clusters(clustering, lambda ids: get_labels(space, kind, ids, label)), clustering
    )


def _make_plot_command(draw: Callable[..., Figure]) -> Command:
    """Make a command that saves the figure which `draw(space, **options)` returns."""

    @click.argument("store")
    @click.argument("kind")
    @click.argument("picture")
    @click.option("--id", "ids", multiple=True, help="Draw only this object. May be repeated.")
    @_clustering_options
    @json_option
    @wraps(draw)
    def save_plot(store: str, picture: str, version: str | None, as_json: bool, **options: Any) -> None:
        pictures.validate_image_path(picture)
        pictures.save(draw(open_space(store, version), **options), picture)
        print_result({"picture": picture}, f"Wrote {picture}.", as_json)

    return save_plot


@clusters.command()
@_make_plot_command
def tree(space: Space, kind: str, ids: tuple[str, ...], count: int | None, label: str) -> Figure:
    """Draw a dendrogram (.png, .svg or .pdf).

    It shows clusters if --count is given or the kind has over 300 objects, and objects otherwise.
    """
    if ids and count is not None:
        raise click.UsageError("Give --id for a tree of objects or --count for one of clusters, not both.")
    if ids or (count is None and len(space.ids(kind)) <= MAX_LABELS):
        return object_tree(space, kind, ids, label)
    return cluster_tree(space, cluster(space, kind, count))


@clusters.command(
    "map", epilog=format_examples("lsa clusters map spaces/example occupation map.svg --label title")
)
@_make_plot_command
def draw_map(space: Space, kind: str, ids: tuple[str, ...], count: int | None, label: str) -> Figure:
    """Draw a map (.png, .svg or .pdf), coloured by cluster."""

    return object_map(space, cluster(space, kind, count), ids, label)
