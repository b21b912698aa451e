"""The state of one page request, the state that requests share, and the responses that a view builds."""

import secrets
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode

from cachetools import TTLCache
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from lsa_pipeline.apps.grading.questions import GradedTable
from lsa_pipeline.apps.skills import Extractor
from lsa_pipeline.apps.structure.assessments import AssessmentRepository
from lsa_pipeline.errors import InputError, NotFoundError
from lsa_pipeline.reporting.result_tables import ResultTable
from lsa_pipeline.space import Space
from lsa_pipeline.utils.spreadsheets import serialize_spreadsheet
from lsa_pipeline.web.pages.sessions import SessionStore, generate_csrf_token
from lsa_pipeline.web.pages.space_context import SpaceContext
from lsa_pipeline.web.pages.templating import PAGE_CSP, REPORT_CSP, templates

MAX_DOWNLOAD_CELLS = 2_000_000  # a larger spreadsheet takes minutes to write


class GradedFile(NamedTuple):
    file_name: str
    grades: GradedTable
    form_data: ImmutableMultiDict  # fills in the form for the next upload


class GradedFileCache:
    """A thread-safe cache of the latest results, each under a random key, so that they have URLs.

    They are never written to disk.
    """

    def __init__(self) -> None:
        self._files: TTLCache[str, GradedFile] = TTLCache(maxsize=20, ttl=3600)
        self._lock = threading.Lock()

    def add_file(self, graded_file: GradedFile) -> str:
        """Cache `graded_file`, and return its key."""
        with self._lock:
            self._files[key := secrets.token_urlsafe(12)] = graded_file
        return key

    def get_file(self, key: str) -> GradedFile:
        with self._lock:
            if not (graded_file := self._files.get(key)):
                raise NotFoundError("These grades are no longer kept. Upload the file again.")
        return graded_file


@dataclass(frozen=True)
class PageServices:
    """The objects that all page requests share."""

    sessions: SessionStore
    assessments: AssessmentRepository
    graded_files: GradedFileCache
    extractor: Extractor | None
    get_space_context: Callable[[Space], SpaceContext]


class RequestContext:
    """One page request. Templates receive it as `context`.

    Attributes:
        form_data: The submitted values before validation, which the template puts back into the form.
        variables: The template variables so far. They are also rendered if the view then raises an error.
    """

    def __init__(
        self, request: Request, template: str, title: str, form_data: ImmutableMultiDict | None = None
    ) -> None:
        self.request, self.template = request, template
        self.form_data: ImmutableMultiDict = request.query_params if form_data is None else form_data
        self.services: PageServices = request.app.state.page_services
        self.variables: dict[str, Any] = {"title": title, "form_data": self.form_data, "error": None}

    @cached_property
    def space_context(self) -> SpaceContext:
        """The context of the request's version. Raises StoreError if that version was erased."""
        space = self.request.app.state.spaces.require_servable(self.request.state.space)
        return self.services.get_space_context(space)

    @cached_property
    def csrf_token(self) -> str:
        return generate_csrf_token(self.request)

    def build_url(self, **replacements: Any) -> str:
        """Return this page's URL with some query parameters replaced. An empty list removes a parameter."""
        scope = self.request.scope
        # The other parameters stay encoded: a query string may have 60 KB, and a page may have 200 links.
        pairs = scope["query_string"].decode("latin-1").split("&")
        unchanged_pairs = [pair for pair in pairs if pair and pair.partition("=")[0] not in replacements]
        return f"{scope['path']}?{'&'.join([*unchanged_pairs, urlencode(replacements, doseq=True)])}"

    def render_html(
        self, status_code: int = 200, headers: Mapping[str, str] | None = None, /, **variables: Any
    ) -> Response:
        """Render the page's template with `variables` in addition to `self.variables`."""
        html = templates.get_template(f"{self.template}.html").render(
            self.variables | variables, context=self
        )
        return HTMLResponse(html, status_code, {"Content-Security-Policy": PAGE_CSP, **(headers or {})})

    def render_result(self, tabulate: Callable[[], ResultTable], /, **variables: Any) -> Response:
        """Render the page, or, if the request has a `download` parameter, `tabulate()` as a spreadsheet."""
        if not (file_format := self.form_data.get("download")):
            return self.render_html(**variables)
        if file_format not in ("csv", "xlsx"):
            raise InputError("A table can be downloaded as csv or xlsx.")
        table, file_name = tabulate(), f"{self.template}.{file_format}"
        validate_download_size(len(table.header) * len(table.rows))
        return build_download_response(file_name, serialize_spreadsheet(file_name, *table))


def validate_download_size(cell_count: int) -> None:
    if cell_count > MAX_DOWNLOAD_CELLS:
        raise InputError(
            f"A download holds {MAX_DOWNLOAD_CELLS:,} cells at most, and this one has {cell_count:,}. "
            "Ask for less, or use the command lsa."
        )


def build_download_response(file_name: str, content: bytes) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")


def build_report_response(html: str) -> Response:
    """Build the response for a self-contained report, which has inline styles and no script."""
    return HTMLResponse(html, headers={"Content-Security-Policy": REPORT_CSP})


def redirect_to(url: str) -> Response:
    return RedirectResponse(url, 303)
