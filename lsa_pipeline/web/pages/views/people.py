"""Replacing a person, finding people, and analyzing a group."""

from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import Query, Response

from lsa_pipeline.apps import tabulation, workforce
from lsa_pipeline.errors import InputError
from lsa_pipeline.web.pages.forms import CandidateForm, FilterForm, RequirementForm, ResultCount, drop_blanks
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page

router = create_page_router()


class ReplacementForm(FilterForm):
    person: str = ""
    top: ResultCount = 10
    beside: str | None = None  # the id of the selected candidate


@router.get("/replace", dependencies=[declare_page("replace", "Replace a person", "people")])
def find_replacements(context: PageContext, form: Annotated[ReplacementForm, Query()]) -> Response:
    if not (person_id := form.person.strip()):
        return context.render_html()
    people = context.space_context.require_workforce()
    matches = workforce.replace(people, person_id, top=form.top, where=form.where)
    if selected := _select_match(matches, form.beside):
        matched_texts = {task.nearest_text for task in selected.tasks if task.status != "missing"}
        context.variables.update(
            extra_tasks=[entry for entry in people.record(selected.id) if entry.text not in matched_texts]
        )
    return context.render_result(
        lambda: tabulation.tabulate_matches(matches), person_id=person_id, matches=matches, selected=selected
    )


class FindPeopleForm(RequirementForm, CandidateForm):
    top: ResultCount = 10
    beside: str | None = None


@router.get("/find", dependencies=[declare_page("find", "Find people", "people")])
def find_people(context: PageContext, form: Annotated[FindPeopleForm, Query()]) -> Response:
    if not context.form_data:
        return context.render_html()
    people = context.space_context.require_workforce()
    result = workforce.find(people, form.need or "", top=form.top, **form.candidate_options)
    return context.render_result(
        lambda: tabulation.tabulate_matches(result.matches),
        matches=result.matches,
        unknown_words=result.unknown_words,
        selected=_select_match(result.matches, form.beside),
    )


class GroupForm(RequirementForm, FilterForm):
    member: list[str] = []
    view: Literal["profile", "gaps", "downsize"] = "profile"
    transfer: int = 1
    keep: list[str] = []
    beside: str | None = None


@router.get("/group", dependencies=[declare_page("group", "Groups", "people")])
def analyze_group(context: PageContext, form: Annotated[GroupForm, Query()]) -> Response:
    if not context.form_data:
        return context.render_html()
    people = context.space_context.require_workforce()
    group = workforce.Group(drop_blanks(form.member), form.where)
    if form.view == "gaps":
        if not form.need:
            raise InputError("To see gaps, say what the group must be able to do.")
        gaps = workforce.gaps(people, group, form.need)
        return context.render_result(
            lambda: tabulation.tabulate_group_gaps(gaps),
            gaps=gaps,
            selected=_select_match(gaps.fillers, form.beside),
        )
    if form.view == "downsize":
        downsizing = workforce.downsize(
            people, group, form.transfer, keep=drop_blanks(form.keep), target=form.need
        )
        return context.render_result(
            lambda: tabulation.tabulate_downsizing(downsizing), downsizing=downsizing
        )
    profile = workforce.profile(people, group, top=5)
    return context.render_result(lambda: tabulation.tabulate_group_tasks(profile.tasks), profile=profile)


def _select_match(matches: Sequence[workforce.Match], person_id: str | None) -> workforce.Match | None:
    """Return the match whose tasks are shown in detail: that of `person_id`, or else the first."""
    return next((match for match in matches if match.id == person_id), matches[0] if matches else None)
