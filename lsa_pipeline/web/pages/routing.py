"""The FastAPI route class and dependencies of the pages.

A view declares its page as a dependency, and its parameters as a `Query()` or `Form()` model:

    @router.get("/words", dependencies=[declare_page("words", "Nearest words")])
    def show_nearest_words(context: PageContext, form: Annotated[WordsForm, Query()]) -> Response: ...
"""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response, params
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException

from lsa_pipeline.errors import LsaError
from lsa_pipeline.web.pages.request_context import RequestContext
from lsa_pipeline.web.pages.sessions import has_valid_csrf_token
from lsa_pipeline.web.responses import classify_error

# missing_prerequisite.html explains to the user how to satisfy each of these.
_PREREQUISITES: dict[str, Callable[[RequestContext], object]] = {
    "people": lambda context: context.space_context.workforce,
    "courses": lambda context: context.space_context.course_kinds,
    "work": lambda context: context.space_context.work_kinds,
    "composed": lambda context: context.space_context.composed_kinds,
    "taxonomy": lambda context: context.services.extractor,
}


class MissingPrerequisiteError(Exception):
    """The space or the service lacks something that the page needs. The argument is its name."""


class PageRoute(APIRoute):
    """A route that renders its errors inside its page, so that the form keeps the user's input."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.methods and "GET" in self.methods:
            self.methods.add("HEAD")  # link checkers use it, and FastAPI does not add it

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_page_request(request: Request) -> Response:
            try:
                return await handle_request(request)
            except (MissingPrerequisiteError, RequestValidationError, HTTPException, LsaError) as error:
                if not hasattr(request.state, "page_context"):
                    raise  # the body was rejected, or no version can be served
                return await run_in_threadpool(_render_error, request.state.page_context, error)

        return handle_page_request


def create_page_router() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False, form_limits={"max_files": 1})


def declare_page(
    template: str, title: str, *prerequisites: str, requires_space: bool = True, check_csrf: bool = True
) -> params.Depends:
    """Create the dependency that sets up a page's `RequestContext`. It runs before the form is validated.

    Args:
        template: The template's name without its suffix, which is also the stem of a download's file name.
        title: The page's default title.
        prerequisites: Keys of `_PREREQUISITES`. The first unmet one is explained instead of the page.
        requires_space: False if the page must also work while no version can be served.
        check_csrf: Whether a POST needs the session's CSRF token. It may be False only if a secret in the URL
            authorizes the request instead of a cookie, so that another site has no credential to use.
    """

    def prepare_page(
        request: Request, form_data: Annotated[ImmutableMultiDict, Depends(_read_form_data)]
    ) -> None:
        context = RequestContext(request, template, title, form_data)
        if requires_space:
            context.variables.update(space_context=context.space_context)
        request.state.page_context = context
        for prerequisite in prerequisites:
            if not _PREREQUISITES[prerequisite](context):
                raise MissingPrerequisiteError(prerequisite)
        if request.method == "POST" and check_csrf and not has_valid_csrf_token(request, form_data):
            raise HTTPException(403, "The form has expired, or did not come from here. Send it again.")

    return Depends(prepare_page)


async def _read_form_data(request: Request) -> ImmutableMultiDict:
    return await request.form() if request.method == "POST" else request.query_params


async def _get_page_context(request: Request) -> RequestContext:
    return request.state.page_context


PageContext = Annotated[RequestContext, Depends(_get_page_context)]


def _render_error(
    context: RequestContext,
    error: MissingPrerequisiteError | RequestValidationError | HTTPException | LsaError,
) -> Response:
    if isinstance(error, MissingPrerequisiteError):
        context.template = "missing_prerequisite"
        return context.render_html(prerequisite=str(error))
    if isinstance(error, RequestValidationError):
        # A location is ("query" or "body", field name, ...).
        messages = (f"“{detail['loc'][1]}”: {detail['msg']}." for detail in error.errors()[:5])
        return context.render_html(400, error="\n".join(messages))
    if isinstance(error, HTTPException):
        return context.render_html(error.status_code, error.headers, error=error.detail)
    return context.render_html(classify_error(error), error=str(error))
