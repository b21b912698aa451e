"""Grading an uploaded file of answers."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import Form, Query, Response, UploadFile
from pydantic import Field
from starlette.datastructures import ImmutableMultiDict

from lsa_pipeline.apps import tabulation
from lsa_pipeline.apps.grading.questions import grade_table
from lsa_pipeline.errors import InputError
from lsa_pipeline.sources import read_columns
from lsa_pipeline.web.pages.forms import FormModel, drop_blanks
from lsa_pipeline.web.pages.request_context import GradedFile, redirect_to
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page
from lsa_pipeline.web.pages.templating import build_url, templates
from lsa_pipeline.web.request_limits import QueryText, validate_encoder_input

UPLOAD_SUFFIXES = templates.globals["UPLOAD_SUFFIXES"] = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")

_PAGE_SIZE = 50

router = create_page_router()


class GradesForm(FormModel):
    result: str | None = None  # a key of the GradedFileCache
    start: int = Field(0, ge=0)


@router.get("/grade", dependencies=[declare_page("grades", "Grade answers")])
def show_grades(context: PageContext, form: Annotated[GradesForm, Query()]) -> Response:
    if not form.result:
        return context.render_html()
    file_name, grades, form_data = context.services.graded_files.get_file(form.result)
    return context.render_result(
        lambda: tabulation.tabulate_grades(grades),
        file_name=file_name,
        grades=grades,
        form_data=form_data,
        start=form.start,
        page_size=_PAGE_SIZE,
    )


class UploadForm(FormModel):
    file: UploadFile
    good: list[QueryText] = []  # reference answers
    # The remaining fields are keyword arguments of `grade_table`.
    answer: str = "answer"
    mark: str | None = None
    reference: str | None = None
    question: str | None = None
    id: str | None = None
    sheet: str | None = None
    encoding: str = "utf-8"


@router.post("/grade", dependencies=[declare_page("grades", "Grade answers")])
def grade_upload(context: PageContext, form: Annotated[UploadForm, Form()]) -> Response:
    space, file_name = context.space_context.space, form.file.filename or ""
    if (suffix := Path(file_name).suffix.lower()) not in UPLOAD_SUFFIXES:
        raise InputError(f"Choose a file whose name ends in one of {', '.join(UPLOAD_SUFFIXES)}.")
    options = form.model_dump(exclude={"file", "good"})
    with tempfile.TemporaryDirectory() as directory:
        # The client's file name is not used, because a reader could interpret it as a path or a glob.
        with (path := Path(directory) / f"answers{suffix}").open("wb") as file:
            shutil.copyfileobj(form.file.file, file)
        try:
            if space.encoder:
                hint = "Split the file, or use the command lsa grade."
                validate_encoder_input(space, _read_texts(path, form), hint)
            grades = grade_table(space, path, drop_blanks(form.good), **options)
        except InputError as error:
            raise InputError(str(error).replace(str(path), file_name)) from None
    text_fields = ImmutableMultiDict(
        [(name, value) for name, value in context.form_data.multi_items() if name in {"good", *options}]
    )
    key = context.services.graded_files.add_file(GradedFile(file_name, grades, text_fields))
    return redirect_to(build_url("/grade", result=key))


def _read_texts(path: Path, form: UploadForm) -> list[str]:
    """Return all the texts that grading would encode: the answers and the references."""
    reference = form.reference or "reference"
    table = read_columns(path, [form.answer], optional=[reference], sheet=form.sheet, encoding=form.encoding)
    columns = {form.answer, reference} & {*table.column_names}
    return [*form.good, *(text for column in columns for text in table[column].to_pylist())]
