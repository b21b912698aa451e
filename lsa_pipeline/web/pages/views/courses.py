"""Comparing courses with each other and with work: overlap, gaps and repeats."""

from typing import Annotated

import numpy as np
from fastapi import Query, Response
from pydantic import Field

from lsa_pipeline.apps import curriculum, tabulation
from lsa_pipeline.reporting.result_tables import ResultTable
from lsa_pipeline.web.pages.forms import FormModel, ResultCount, drop_blanks
from lsa_pipeline.web.pages.request_context import validate_download_size
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page

_MAX_AXIS_LENGTH, _MAX_LIST_LENGTH = 16, 25

router = create_page_router()


class SelectionForm(FormModel):
    """A kind, and optionally a subset of its objects."""

    kind: str | None = None
    id: list[str] = []


class ComparisonForm(SelectionForm):
    """Two selections to compare."""

    to: str | None = None
    to_id: list[str] = []


@router.get("/overlap", dependencies=[declare_page("overlap", "Overlap", "composed")])
def show_overlap(context: PageContext, form: Annotated[ComparisonForm, Query()]) -> Response:
    space_context, space = context.space_context, context.space_context.space
    preferred_kinds = space_context.course_kinds + space_context.work_kinds + space_context.composed_kinds
    kind = form.kind or next(name for name in preferred_kinds if name in space_context.composed_kinds)
    target_kind = form.to or next(iter(space_context.work_kinds), kind)
    context.variables.update(kind=kind, target_kind=target_kind)
    label_column = space_context.label_columns.get(target_kind) or space_context.label_columns.get(kind)
    overlap = curriculum.overlap(
        space, kind, target_kind, drop_blanks(form.id), drop_blanks(form.to_id), top=10, label=label_column
    )
    rows, columns = curriculum.select_plot_indices(space, overlap, _MAX_AXIS_LENGTH)

    def tabulate_matrix() -> ResultTable:
        validate_download_size(overlap.scores.size)
        return tabulation.tabulate_overlap_matrix(overlap)

    return context.render_result(
        tabulate_matrix,
        overlap=overlap,
        rows=rows.tolist(),
        columns=columns.tolist(),
        scores=overlap.scores[np.ix_(rows, columns)].tolist(),
    )


class CellForm(FormModel):
    kind: str
    id: str
    to: str
    to_id: str
    top: ResultCount = 10


@router.get("/overlap/cell", dependencies=[declare_page("cell", "Behind the overlap")])
def show_closest_parts(context: PageContext, form: Annotated[CellForm, Query()]) -> Response:
    space = context.space_context.space
    pairs = curriculum.closest_parts(space, form.kind, form.id, form.to, form.to_id, form.top)
    labels = [
        context.space_context.get_label(kind, id, space.record(kind, id))
        for kind, id in ((form.kind, form.id), (form.to, form.to_id))
    ]
    return context.render_result(
        lambda: tabulation.tabulate_closest_parts(pairs), pairs=pairs, form=form, labels=labels
    )


class GapsForm(ComparisonForm):
    top: int = Field(_MAX_LIST_LENGTH, ge=1, le=2000)


@router.get("/gaps", dependencies=[declare_page("gaps", "Gaps", "courses", "work")])
def show_gaps(context: PageContext, form: Annotated[GapsForm, Query()]) -> Response:
    space_context = context.space_context
    kind, target_kind = form.kind or space_context.course_kinds[0], form.to or space_context.work_kinds[0]
    context.variables.update(kind=kind, target_kind=target_kind)
    if not context.form_data:
        return context.render_html()
    coverage = curriculum.coverage(
        space_context.space, kind, target_kind, drop_blanks(form.id), drop_blanks(form.to_id)
    )
    return context.render_result(
        lambda: tabulation.tabulate_coverage(coverage, include_covered=True), coverage=coverage, top=form.top
    )


@router.get("/repeats", dependencies=[declare_page("repeats", "Repeats", "courses")])
def show_repeats(context: PageContext, form: Annotated[SelectionForm, Query()]) -> Response:
    kind = context.variables["kind"] = form.kind or context.space_context.course_kinds[0]
    if not context.form_data:
        return context.render_html()
    repeats = curriculum.repeats(context.space_context.space, kind, drop_blanks(form.id))
    return context.render_result(
        lambda: tabulation.tabulate_repeats(repeats, kind), repeats=repeats, top=_MAX_LIST_LENGTH
    )
