"""Search, browsing, the object page, nearest words, text comparison and the cluster map."""

from itertools import chain
from typing import Annotated, Literal, NamedTuple

import numpy as np
from fastapi import Query, Response
from pydantic import Field

from lsa_pipeline.apps import clusters, tabulation, words
from lsa_pipeline.errors import InputError
from lsa_pipeline.reporting.result_tables import ResultTable, tabulate_hits
from lsa_pipeline.space import Hit, Ranking
from lsa_pipeline.web.pages.forms import FilterForm, FormModel, ResultCount, drop_blanks
from lsa_pipeline.web.pages.request_context import validate_download_size
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page
from lsa_pipeline.web.pages.space_context import SpaceContext
from lsa_pipeline.web.request_limits import QueryText

_PAGE_SIZE, _DEFAULT_PART_COUNT, _DEFAULT_NEIGHBOR_COUNT = 25, 50, 5
_MAX_COMPARED_TEXTS, _MAX_MAP_POINTS = 20, 1000

router = create_page_router()


class SearchForm(FilterForm):
    text: QueryText = ""
    kind: list[str] = []
    top: ResultCount = 10
    ranking: Ranking = "blended"


@router.get("/", dependencies=[declare_page("search", "Search")])
def search_objects(context: PageContext, form: Annotated[SearchForm, Query()]) -> Response:
    if not form.text.strip():
        return context.render_html()
    space = context.space_context.space
    hits = space.search(form.text, form.kind, form.top, form.where, form.ranking)
    evidence = space.explain(hits, form.text)
    return context.render_result(lambda: tabulate_hits(evidence), hits=hits, evidence=evidence, top=form.top)


class BrowseForm(FilterForm):
    kind: str | None = None
    start: int = Field(0, ge=0)


@router.get("/browse", dependencies=[declare_page("browse", "Browse")])
def list_objects(context: PageContext, form: Annotated[BrowseForm, Query()]) -> Response:
    space = context.space_context.space
    kind = form.kind or space.kinds[0]
    mask, sorted_rows = space.mask(kind, form.where), context.space_context.get_sorted_rows(kind)
    rows = sorted_rows if mask.all() else sorted_rows[mask[sorted_rows]]
    start = form.start if form.start < len(rows) else 0  # the link may be from a version with more objects

    def tabulate_objects() -> ResultTable:
        table = space.objects(kind).take(rows)
        validate_download_size(table.num_rows * table.num_columns)
        return ResultTable(table.column_names, [list(row.values()) for row in table.to_pylist()])

    return context.render_result(
        tabulate_objects,
        kind=kind,
        records=space.records(kind, rows[start : start + _PAGE_SIZE].tolist()),
        total=len(rows),
        start=start,
        page_size=_PAGE_SIZE,
    )


class ObjectForm(FormModel):
    kind: str
    id: str
    to: str | None = None  # show only the neighbors of this kind
    top: ResultCount = _DEFAULT_NEIGHBOR_COUNT
    parts: Literal["all"] | None = None


@router.get("/object", dependencies=[declare_page("object", "Object")])
def show_object(context: PageContext, form: Annotated[ObjectForm, Query()]) -> Response:
    space, kind, id = context.space_context.space, form.kind, form.id
    context.variables.update(kind=kind, id=id, record=space.record(kind, id), target_kind=form.to)
    if space.schema[kind] and not form.to:
        parts = sorted(space.parts(kind, id).to_pylist(), key=lambda part: -part["weight"])
        total_weight = sum(part["weight"] for part in parts) or 1
        weighted_parts = [
            Hit(part.get("kind", space.schema[kind][0]), part["id"], part["weight"] / total_weight)
            for part in (parts if form.parts else parts[:_DEFAULT_PART_COUNT])
        ]
        context.variables.update(parts=space.explain(weighted_parts), part_count=len(parts))
    if space.manifest.skills and kind in space.manifest.skills.kinds and not form.to:
        context.variables.update(skills=space.skills(kind, id).to_pylist())
    neighbors = {
        target_kind: space.explain(space.similar(kind, id, target_kind, form.top, ranking="blended"))
        for target_kind in ([form.to] if form.to else sorted(space.kinds, key=lambda name: name != kind))
    }
    columns = ["score", "kind", "id", "snippet", "source"]
    return context.render_result(
        lambda: tabulate_hits(chain(*neighbors.values())).select_columns(columns), neighbors=neighbors
    )


class WordsForm(FormModel):
    text: QueryText = ""
    top: ResultCount = 20


@router.get("/words", dependencies=[declare_page("words", "Nearest words")])
def show_nearest_words(context: PageContext, form: Annotated[WordsForm, Query()]) -> Response:
    if not form.text.strip():
        return context.render_html()
    space = context.space_context.space
    neighbors = words.nearest_words(space, form.text, form.top)
    return context.render_result(
        lambda: tabulation.tabulate_words(neighbors),
        neighbors=neighbors,
        unknown_words=space.unknown_words(form.text),
    )


class CompareForm(FormModel):
    text: Annotated[list[QueryText], Field(max_length=_MAX_COMPARED_TEXTS)] = []
    score: str | None = None


@router.get("/compare", dependencies=[declare_page("compare", "Compare texts")])
def compare_texts(context: PageContext, form: Annotated[CompareForm, Query()]) -> Response:
    if not (texts := drop_blanks(form.text)):
        return context.render_html()
    if len(texts) < 2:
        raise InputError("Give two texts or more.")
    space = context.space_context.space
    rows = list(zip(texts, words.compare(space, texts, score=form.score).tolist(), strict=True))
    return context.render_result(
        lambda: ResultTable(["", *texts], [[text, *scores] for text, scores in rows]),
        rows=rows,
        unknown_words=space.unknown_words(" . ".join(texts)),
    )


class MapForm(FormModel):
    kind: str | None = None
    clusters: int | None = Field(None, ge=2, le=20)


class _ClusterMap(NamedTuple):
    """A clustering in two dimensions. Coordinates are percentages of the plot's width and height."""

    clustering: clusters.Clustering
    points: list[tuple[str, str, int, float, float]]  # id, label, cluster number, x, y
    centers: dict[int, list[float]]  # the median point of each cluster number


@router.get("/map", dependencies=[declare_page("map", "Map")])
def show_cluster_map(context: PageContext, form: Annotated[MapForm, Query()]) -> Response:
    space_context, space = context.space_context, context.space_context.space
    kind = context.variables["kind"] = form.kind or (space_context.work_kinds + space.kinds)[0]
    label_column = space_context.label_columns.get(kind) or "id"
    cluster_map = space_context.compute_cached(_compute_cluster_map, kind, form.clusters, label_column)
    return context.render_result(
        lambda: tabulation.tabulate_clusters(
            cluster_map.clustering, lambda ids: clusters.get_labels(space, kind, ids, label_column)
        ),
        cluster_map=cluster_map,
    )


def _compute_cluster_map(
    space_context: SpaceContext, kind: str, cluster_count: int | None, label_column: str
) -> _ClusterMap:
    space = space_context.space
    clustering = clusters.cluster(space, kind, cluster_count)
    layout = clusters.compute_layout(space, clustering, max_points=_MAX_MAP_POINTS)
    minimum, extent = layout.points.min(axis=0), np.ptp(layout.points, axis=0)
    # The points are centered, and span 88% of each axis.
    coordinates = (
        (50 + 88 * (layout.points - minimum - extent / 2) / extent.clip(1e-6)).astype(float).round(1)
    )
    cluster_numbers = [cluster.number for cluster in layout.clusters]
    labels = clusters.get_labels(space, kind, layout.ids, label_column)
    centers = {
        number: np.median(coordinates[np.equal(cluster_numbers, number)], axis=0).tolist()
        for number in set(cluster_numbers)
    }
    points = list(zip(layout.ids, labels, cluster_numbers, *coordinates.T.tolist(), strict=True))
    return _ClusterMap(clustering, points, centers)
