"""The operator's pages: the version history, build reports, and differences between versions."""

from typing import Annotated

from fastapi import Query, Response

from lsa_pipeline.apps.diff import compare_versions
from lsa_pipeline.reporting.build_report import render_build_report
from lsa_pipeline.reporting.result_tables import ResultTable
from lsa_pipeline.store.health import check_health
from lsa_pipeline.web.pages.forms import FormModel
from lsa_pipeline.web.pages.request_context import build_report_response
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page

_NEIGHBOR_SAMPLE_SIZE = 200  # objects of each kind whose neighbors are compared; the page shows only the mean

router = create_page_router()


@router.get("/versions", dependencies=[declare_page("versions", "Versions")])
def list_versions(context: PageContext, _: Annotated[FormModel, Query()]) -> Response:
    spaces = context.request.app.state.spaces
    entries = spaces.list_versions()[::-1]
    return context.render_result(
        lambda: ResultTable(
            ["version", "published", "tags", "refused"], [list(vars(entry).values()) for entry in entries]
        ),
        versions=entries,
        health=check_health(spaces.store, verify_files=False),
    )


class ReportForm(FormModel):
    version: str


@router.get("/versions/report", dependencies=[declare_page("error", "No report")])
def show_build_report(context: PageContext, form: Annotated[ReportForm, Query()]) -> Response:
    space = context.request.app.state.spaces.open_version(form.version)
    return build_report_response(render_build_report(space))


class ChangesForm(FormModel):
    old: str
    new: str


@router.get("/versions/changes", dependencies=[declare_page("changes", "What changed")])
def show_changes(context: PageContext, form: Annotated[ChangesForm, Query()]) -> Response:
    old_space, new_space = map(context.request.app.state.spaces.open_version, (form.old, form.new))
    diff = compare_versions(old_space, new_space, sample=_NEIGHBOR_SAMPLE_SIZE)
    return context.render_result(
        lambda: ResultTable(
            ["kind", "id", "change"],
            [
                [kind, id, change]
                for kind, kind_diff in diff.kinds.items()
                for change, ids in kind_diff.changes.items()
                for id in ids
            ],
        ),
        diff=diff,
    )
