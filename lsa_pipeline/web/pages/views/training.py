"""Assembling a training document, whose passages the trainer can remove and reorder."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from lsa_pipeline.apps import tabulation
from lsa_pipeline.apps.training import RENDERERS, Syllabus
from lsa_pipeline.apps.training.outline import NOTICE, build_outline
from lsa_pipeline.apps.training.selection import DEFAULT_WORD_BUDGET
from lsa_pipeline.web.pages.forms import FormModel
from lsa_pipeline.web.pages.request_context import build_download_response
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page
from lsa_pipeline.web.request_limits import QueryText

router = create_page_router()


class TrainingForm(FormModel):
    text: QueryText = ""
    person: str = ""
    title: str = Field("Training for the new system", max_length=200)
    words: int = Field(DEFAULT_WORD_BUDGET, ge=1, le=20_000)
    passages: str | None = None  # the passage kind
    edited: bool = False  # distinguishes an empty selection in `keep` from no selection
    keep: list[str] = []  # passage ids, in order


@router.get("/training", dependencies=[declare_page("training", "Training documents", "courses")])
def assemble_document(context: PageContext, form: Annotated[TrainingForm, Query()]) -> Response:
    if not context.form_data:
        return context.render_html()
    space_context, person_id = context.space_context, form.person.strip()
    syllabus = Syllabus(
        space_context.space,
        form.text,
        words=form.words,
        title=form.title,
        passage=form.passages or space_context.passage_kinds[0],
        person=space_context.workforce.person if space_context.workforce else None,
    )
    full_document = syllabus.for_person(person_id) if person_id else syllabus.for_novice()
    document = full_document.keeping(form.keep) if form.edited else full_document
    if (file_format := context.form_data.get("download")) in RENDERERS:
        return build_download_response(f"training.{file_format}", RENDERERS[file_format](document))
    return context.render_result(
        lambda: tabulation.tabulate_lessons(document),
        document=document,
        removed_lessons=[lesson for lesson in full_document.lessons if lesson not in document.lessons],
        outline=build_outline(document),
        notice=NOTICE,
    )
