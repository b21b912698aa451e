"""The cognitive structure test: the trainer's pages, and the two pages that a learner's link opens."""

import re
import secrets
from typing import Annotated, Literal

from fastapi import Form, Query, Response
from pydantic import ConfigDict, Field

from lsa_pipeline.apps import tabulation
from lsa_pipeline.apps.curriculum.content import require_texts
from lsa_pipeline.apps.structure import (
    Ratings,
    Respondent,
    propose_terms,
    readings,
    score_cohort,
    space_ratings,
)
from lsa_pipeline.apps.structure.assessments import ASSESSMENT_SCALE, Assessment, AssessmentResponse
from lsa_pipeline.apps.structure.drawing import draw_network
from lsa_pipeline.apps.structure.report import cohort_report
from lsa_pipeline.errors import InputError
from lsa_pipeline.reporting.plots import encode_data_url
from lsa_pipeline.reporting.result_tables import ResultTable
from lsa_pipeline.web.pages.forms import FormModel, drop_blanks
from lsa_pipeline.web.pages.request_context import RequestContext, build_report_response, redirect_to
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page
from lsa_pipeline.web.pages.templating import build_url
from lsa_pipeline.web.request_limits import QueryText

LEARNER_PATH_PATTERN = re.compile(r"/take/(?P<key>[\w-]+)(/[\w-]+)?", re.ASCII)

_MAX_COMPACT_NETWORK_TERMS = 14
_RATINGS_BY_FORM_VALUE = {str(rating): float(rating) for rating in range(1, 8)}

AssessmentNumber = Annotated[int, Field(ge=1, le=2**62)]

router = create_page_router()


class TermSourceForm(FormModel):
    """The course from which terms are proposed."""

    kind: str = ""
    id: str = ""


@router.get("/tests", dependencies=[declare_page("tests", "Structure tests")])
def list_assessments(context: PageContext, form: Annotated[TermSourceForm, Query()]) -> Response:
    context.variables.update(assessments=context.services.assessments.list_assessments())
    if not form.id:
        return context.render_html()
    space = context.space_context.space
    text = "\n\n".join(passage.text for passage in require_texts(space, form.kind, [form.id]))
    return context.render_html(proposed_terms=[proposal.term for proposal in propose_terms(space, text)])


class NewAssessmentForm(FormModel):
    title: str = Field("", max_length=200)
    terms: QueryText = ""  # one on each line
    groups: QueryText = ""  # comma-separated
    occasions: QueryText = ""  # comma-separated


@router.post("/tests", dependencies=[declare_page("tests", "Structure tests")])
def create_assessment(context: PageContext, form: Annotated[NewAssessmentForm, Form()]) -> Response:
    repository = context.services.assessments
    context.variables.update(assessments=repository.list_assessments())
    groups, occasions = (
        list(dict.fromkeys(drop_blanks(names.split(",")))) for names in (form.groups, form.occasions)
    )
    assessment = repository.create_assessment(form.title, form.terms.splitlines(), groups, occasions)
    return redirect_to(build_url("/tests/cohort", test=assessment.number))


class CohortForm(FormModel):
    test: AssessmentNumber
    experts: str | None = None  # the reference group; by default the space provides the reference ratings
    view: Literal["scores", "ratings", "report"] = "scores"


@router.get("/tests/cohort", dependencies=[declare_page("cohort", "Structure test")])
def show_cohort(context: PageContext, form: Annotated[CohortForm, Query()]) -> Response:
    repository, space = context.services.assessments, context.space_context.space
    assessment = context.variables["assessment"] = repository.get_by_number(form.test)
    if not (responses := repository.list_responses(form.test)):
        return context.render_html()
    responding_groups = {response.respondent.group for response in responses}
    context.variables.update(groups=[group for group in assessment.groups if group in responding_groups])
    if form.view == "ratings":
        return context.render_result(lambda: _tabulate_ratings(assessment, responses))
    ratings, reference = assessment.collect_ratings(responses), None
    if form.experts:
        reference = ratings.filter_by("group", form.experts)
    else:
        try:
            reference = space_ratings(space, ratings.terms, ASSESSMENT_SCALE)
        except InputError as error:
            context.variables.update(reference_error=str(error))
    scores = score_cohort(ratings, reference)
    if form.view == "report":
        pairs = [(gap.first, gap.second) for score in scores for gap in score.gaps]
        passage_kinds = context.space_context.passage_kinds
        passages = readings(space, pairs, passage_kinds[0]) if passage_kinds else {}
        return build_report_response(cohort_report(ratings, scores, reference, passages))
    return context.render_result(
        lambda: tabulation.tabulate_structure_scores(scores),
        scored_responses=list(zip(responses, scores, strict=True)),
        network_image=render_network_image(ratings.compute_mean("The mean")),
    )


def _tabulate_ratings(assessment: Assessment, responses: list[AssessmentResponse]) -> ResultTable:
    return ResultTable(
        ["person", "group", "occasion", "first", "second", "rating"],
        [
            [*vars(rating.respondent).values(), rating.first, rating.second, rating.rating]
            for response in responses
            for rating in assessment.list_ratings(response)
        ],
    )


class AssessmentUpdateForm(FormModel):
    test: AssessmentNumber
    action: Literal["open", "close", "delete"] | None = None
    forget: str | None = None  # the token of a response to delete


@router.post("/tests/cohort", dependencies=[declare_page("error", "Nothing was changed")])
def update_assessment(context: PageContext, form: Annotated[AssessmentUpdateForm, Form()]) -> Response:
    repository = context.services.assessments
    if form.action == "delete":
        repository.delete_assessment(form.test)
        return redirect_to("/tests")
    if form.action:
        repository.set_open(form.test, form.action == "open")
    if form.forget:
        repository.delete_response(form.forget)
    return redirect_to(build_url("/tests/cohort", test=form.test))


# A learner's pages are authorized by the key in their path. They declare no query model, because email
# clients add parameters to links.
_QUESTIONNAIRE_PAGE = declare_page("questionnaire", "Structure test", requires_space=False, check_csrf=False)


@router.get("/take/{key}", dependencies=[_QUESTIONNAIRE_PAGE])
def show_questionnaire(context: PageContext, key: str) -> Response:
    _prepare_questionnaire(context, key)
    return context.render_html()


class ResponseForm(FormModel):
    model_config = ConfigDict(extra="ignore")  # the ratings are named pair0, pair1, ...

    response_token: str = Field(alias="receipt", pattern=r"^[A-Za-z0-9_-]{32}$")
    person: str = Field("", max_length=100)
    group: str = ""
    occasion: str = ""


@router.post("/take/{key}", dependencies=[_QUESTIONNAIRE_PAGE])
def submit_response(context: PageContext, key: str, form: Annotated[ResponseForm, Form()]) -> Response:
    # If the response is rejected, these variables render the form again with every rating.
    assessment = _prepare_questionnaire(context, key)
    ratings = context.variables["ratings"] = [
        _RATINGS_BY_FORM_VALUE.get(str(context.form_data.get(f"pair{index}")))
        for index in range(len(assessment.pairs))
    ]
    respondent = Respondent(" ".join(form.person.split()), form.group, form.occasion)
    response = AssessmentResponse(form.response_token, respondent, list(filter(None, ratings)))
    context.services.assessments.add_response(key, response)
    return redirect_to(f"/take/{assessment.key}/{form.response_token}")


def _prepare_questionnaire(context: RequestContext, key: str) -> Assessment:
    """Set the questionnaire's template variables, and return its assessment."""
    assessment = context.services.assessments.get_by_key(key)
    # The token is always new: whoever could choose it through a link could read the learner's result.
    context.variables.update(assessment=assessment, response_token=secrets.token_urlsafe(24), ratings=[])
    return assessment


@router.get(
    "/take/{key}/{receipt}", dependencies=[declare_page("network", "Your network", requires_space=False)]
)
def show_learner_result(context: PageContext, key: str, receipt: str) -> Response:
    """Show one response, without any data from the space or from other learners."""
    repository = context.services.assessments
    assessment = repository.get_by_key(key)
    ratings = assessment.collect_ratings([repository.get_response(assessment.number, receipt)])
    return context.render_html(
        assessment=assessment, score=score_cohort(ratings)[0], network_image=render_network_image(ratings)
    )


def render_network_image(ratings: Ratings) -> str:
    """Plot the network of `ratings`, and return the image as a data URL."""
    figure = draw_network(ratings)
    if len(ratings.terms) <= _MAX_COMPACT_NETWORK_TERMS:
        figure.set_size_inches(5.2, 4.8)  # keeps the labels legible on a phone
    return encode_data_url(figure)
