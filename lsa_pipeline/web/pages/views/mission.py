"""Staffing a mission. Pinned assignments are URL parameters, so that a shared link includes them."""

import json
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field, Json

from lsa_pipeline.apps import tabulation
from lsa_pipeline.apps.workforce import Need, Role, staff
from lsa_pipeline.space import parse_where
from lsa_pipeline.web.pages.forms import CandidateForm, drop_blanks, zip_rows
from lsa_pipeline.web.pages.request_context import redirect_to
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page
from lsa_pipeline.web.request_limits import QueryText

Percent = Annotated[int, Field(ge=0, le=100)]

router = create_page_router()


class MissionForm(CandidateForm):
    # These six lists have one item for each role.
    role: list[str] = []
    posts: list[int] = []
    work: list[QueryText] = []
    like_kind: list[str] = []
    like: list[str] = []
    only: list[str] = []  # conditions, separated by semicolons

    min_coverage: Percent = Field(0, alias="coverage")
    min_similarity: Percent = Field(33, alias="likeness")
    pin: list[Json[tuple[str, str]]] = []  # role, person id
    swap: Json[tuple[str, str | None, str] | None] = None  # role, outgoing person id, incoming person id

    @property
    def roles(self) -> list[Role]:
        roles: list[Role] = []
        for name, headcount, text, kind, id, conditions in zip_rows(
            self.role, self.posts, self.work, self.like_kind, self.like, self.only
        ):
            if not drop_blanks([name, text, id]):
                continue
            name = name.strip() or id.strip() or f"Role {len(roles) + 1}"
            need = Need(text, like=[(kind, id.strip())] if id.strip() else [])
            # An exclusion overrides a pin. A swap pins everyone, which must not prevent later exclusions.
            pinned_ids = [
                person_id
                for role_name, person_id in self.pin
                if role_name == name and person_id not in drop_blanks(self.exclude)
            ]
            roles.append(
                Role(name, need, headcount, parse_where(drop_blanks(conditions.split(";"))), pinned_ids)
            )
        return roles


@router.get("/mission", dependencies=[declare_page("mission", "Staff a mission", "people")])
def staff_mission(context: PageContext, form: Annotated[MissionForm, Query()]) -> Response:
    if not context.form_data:
        return context.render_html()
    staffing = staff(
        context.space_context.require_workforce(),
        form.roles,
        min_coverage=form.min_coverage / 100,
        min_likeness=form.min_similarity / 100,
        **form.candidate_options,
    )
    if form.swap:
        # Pin everyone else, so that the swap changes no other assignment.
        role_name, outgoing_id, incoming_id = form.swap
        pins = [
            (role.role, person.id)
            for role in staffing.roles
            for person in role.people
            if person.id not in (outgoing_id, incoming_id)
        ]
        encoded_pins = [json.dumps(pin) for pin in [*pins, (role_name, incoming_id)]]
        return redirect_to(context.build_url(pin=encoded_pins, swap=[]))
    return context.render_result(
        lambda: tabulation.tabulate_staffing(staffing), staffing=staffing, pins=set(form.pin), form=form
    )
