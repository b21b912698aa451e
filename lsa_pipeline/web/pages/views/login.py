"""Signing in and out, the login challenge, and the generic error page."""

import re
from collections.abc import Mapping
from typing import Annotated

from fastapi import Form, Query, Request, Response
from starlette.requests import HTTPConnection

from lsa_pipeline.web.guard import build_bearer_challenge
from lsa_pipeline.web.pages.forms import FormModel
from lsa_pipeline.web.pages.request_context import RequestContext, redirect_to
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page
from lsa_pipeline.web.responses import build_error_response, is_html_accepted

SIGN_IN_PATH = "/sign-in"

_LOCAL_URL_PATTERN = re.compile(r"/(?![/\\])[!-~]*")  # browsers resolve //host and /\host to another origin
_ERROR_TITLES = {404: "There is no such page", 429: "Too many requests", 503: "The space is not available"}

router = create_page_router()


class SignInForm(FormModel):
    password: str = ""
    next: str = "/"


@router.get(SIGN_IN_PATH, dependencies=[declare_page("sign_in", "Sign in", requires_space=False)])
def show_sign_in_form(context: PageContext, _: Annotated[FormModel, Query()]) -> Response:
    is_signed_in = context.services.sessions.authenticate(context.request)
    return redirect_to("/") if is_signed_in else context.render_html()


@router.post(SIGN_IN_PATH, dependencies=[declare_page("sign_in", "Sign in", requires_space=False)])
def sign_in(context: PageContext, form: Annotated[SignInForm, Form()]) -> Response:
    context.services.sessions.sign_in(context.request, form.password)
    return redirect_to(form.next if _LOCAL_URL_PATTERN.fullmatch(form.next) else "/")


@router.post("/sign-out", dependencies=[declare_page("error", "Still signed in", requires_space=False)])
def sign_out(context: PageContext, _: Annotated[FormModel, Form()]) -> Response:
    context.services.sessions.sign_out(context.request)
    return redirect_to(SIGN_IN_PATH)


def build_login_challenge(request: HTTPConnection) -> Response:
    """Build the 401 response. A browser gets the sign-in form, which then redirects to the requested URL."""
    scope = request.scope
    if not is_html_accepted(scope):
        return build_bearer_challenge(request)
    if scope["path"].startswith("/take/"):
        detail = "This link opens no test. Check it, or ask your trainer for a new one."
        return build_error_response(scope, 401, detail)
    next_url = f"{scope['path']}?{request.url.query}".rstrip("?") if scope["method"] == "GET" else "/"
    context = RequestContext(Request(scope), "sign_in", "Sign in")
    return context.render_html(401, {"WWW-Authenticate": "Bearer"}, next_url=next_url)


def render_error_page(
    request: Request, status_code: int, detail: str, headers: Mapping[str, str] | None
) -> Response:
    """Render an error that occurred outside any page's view."""
    title = _ERROR_TITLES.get(status_code, "That did not work")
    return RequestContext(request, "error", title).render_html(status_code, headers, error=detail)
