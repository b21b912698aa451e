"""JSON responses and exception handlers. An error response also states the version."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Scope

from lsa_pipeline.errors import ConfigError, InputError, LsaError, NotFoundError

logger = logging.getLogger(__name__)


def get_request_version(scope: Scope) -> int:
    """Return the number of the version that serves the request."""
    return scope["state"]["space"].version


def build_json_response(
    content: Any, status_code: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(msgspec.json.encode(content), status_code, headers, "application/json")


def is_html_accepted(scope: Scope) -> bool:
    return "text/html" in Headers(scope=scope).get("accept", "")


def classify_error(error: LsaError) -> int:
    """Return the HTTP status code for `error`, and log it if it is a server error.

    Client errors are not logged, because their messages may quote a query or a record.
    """
    if isinstance(error, NotFoundError | InputError | ConfigError):
        return 404 if isinstance(error, NotFoundError) else 400
    logger.error("%s", error)
    return 503


def build_error_response(
    scope: Scope, status_code: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    """Build an HTML error page if the pages are installed and the client accepts HTML, and else JSON."""
    detail = detail.encode(errors="replace").decode()  # lone surrogates cannot be serialized
    if (render_error_page := scope["app"].state.render_error_page) and is_html_accepted(scope):
        return render_error_page(Request(scope), status_code, detail, headers)
    content = {"version": get_request_version(scope), "detail": detail}
    return build_json_response(content, status_code, headers)


def add_exception_handlers(app: FastAPI) -> None:
    @app.exception_handler(LsaError)
    async def handle_lsa_error(request: Request, error: LsaError) -> Response:
        return build_error_response(request.scope, classify_error(error), str(error))

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        # FastAPI's default handler would echo the input, whatever its size.
        messages = [f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()[:10]]
        return build_error_response(request.scope, 422, "; ".join(messages))

    @app.exception_handler(HTTPException)
    async def handle_http_exception(request: Request, error: HTTPException) -> Response:
        return build_error_response(request.scope, error.status_code, error.detail, error.headers)
