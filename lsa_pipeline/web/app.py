"""The factory of the FastAPI application."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from lsa_pipeline import __version__
from lsa_pipeline.store import Store
from lsa_pipeline.web.api import routes
from lsa_pipeline.web.guard import Access, AuthenticationMiddleware, RateLimiter
from lsa_pipeline.web.metrics import MetricsMiddleware
from lsa_pipeline.web.responses import add_exception_handlers, build_json_response
from lsa_pipeline.web.space_registry import SpaceRegistry

if TYPE_CHECKING:  # the API must run without the pages' dependencies
    from lsa_pipeline.web.pages.application import Application


def create_app(
    store: str | os.PathLike[str],
    access: Access,
    *,
    application: Application | None = None,
    rate: str = "2000/second",
    max_body: int = 4_000_000,
    poll: float = 1.0,
) -> FastAPI:
    """Load the store's newest valid version, and create the service for it.

    Args:
        store: The store's path or URL.
        access: How requests are authenticated.
        application: The HTML pages. With None, only the API is served.
        rate: The request limit for each principal and client address, such as "600/minute".
        max_body: The maximum size of a request body, in bytes.
        poll: The interval between checks for a new version, in seconds.

    Returns:
        The FastAPI application. Authentication, limits and metrics also apply to routes that are added to it.

    Raises:
        ConfigError: If `rate` cannot be parsed.
        LsaError: If no version of the store can be loaded, or `application` names an unknown kind.
    """
    rate_limiter, spaces, metrics = RateLimiter(rate), SpaceRegistry(Store(store)), CollectorRegistry()

    @asynccontextmanager
    async def poll_during_lifespan(_: FastAPI) -> AsyncIterator[None]:
        with spaces.poll_in_background(poll):
            yield

    app = FastAPI(
        title="lsa-pipeline",
        version=__version__,
        lifespan=poll_during_lifespan,
        # These two pages would load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        # Spans would contain query texts.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.spaces, app.state.max_body, app.state.render_error_page = spaces, max_body, None
    # AuthenticationMiddleware verifies the token. This dependency only declares the scheme in OpenAPI.
    app.include_router(routes.router, dependencies=[Depends(HTTPBearer(auto_error=False))])
    add_exception_handlers(app)

    @app.get("/health", name="health")
    async def get_health(request: Request) -> Response:
        """Return `ok`, or `stale` if a newer version failed to load. No token is required."""
        return build_json_response(
            {"status": "stale" if spaces.load_errors else "ok", "version": request.state.space.version}
        )

    @app.get("/metrics", name="metrics", response_class=Response)
    def get_metrics() -> Response:  # runs in a thread, since it reads the store
        """Return the metrics in the Prometheus text format."""
        return Response(generate_latest(metrics), media_type=CONTENT_TYPE_LATEST)

    # The middleware that is added last is the outermost.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=max_body)
    app.add_middleware(
        AuthenticationMiddleware,
        access=application.extend_access(access) if application else access,
        rate_limiter=rate_limiter,
    )
    if application:
        application.install(app)
    app.add_middleware(MetricsMiddleware, spaces=spaces, registry=metrics)
    return app
