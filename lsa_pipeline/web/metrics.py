"""The outermost middleware, which observes every request."""

import logging
import time
import traceback

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lsa_pipeline.web.responses import build_error_response, get_request_version
from lsa_pipeline.web.space_registry import SpaceRegistry
from lsa_pipeline.web.store_metrics import StoreCollector

logger = logging.getLogger(__name__)

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_SECURITY_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),  # a URL may contain a query text or an assessment's key
]
_INTERNAL_ERROR_MESSAGE = "Something went wrong in the service. Its log says where."


class MetricsMiddleware:
    """Binds each request to the current version, sets response headers, and records metrics and errors."""

    def __init__(self, app: ASGIApp, spaces: SpaceRegistry, registry: CollectorRegistry) -> None:
        self._app, self._spaces = app, spaces
        self._request_counter = Counter(
            "lsa_requests", "Requests handled", ["route", "status"], registry=registry
        )
        self._latency_histogram = Histogram(
            "lsa_request_seconds", "Request latency", ["route"], registry=registry, buckets=_LATENCY_BUCKETS
        )
        Gauge("lsa_version", "The version being served", registry=registry).set_function(
            lambda: spaces.current.version
        )
        Gauge("lsa_refused_versions", "Newer versions that failed to load", registry=registry).set_function(
            lambda: len(spaces.load_errors)
        )
        ProcessCollector(registry=registry)
        registry.register(StoreCollector(spaces))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        scope.setdefault("state", {})["space"] = self._spaces.current
        status_code, start_time = 0, time.perf_counter()

        async def send_with_headers(message: Message) -> None:
            nonlocal status_code
            if message["type"] == "http.response.start":
                status_code = message["status"]
                version_header = b"x-lsa-version", b"%d" % get_request_version(scope)
                message["headers"] = [*message.get("headers", []), version_header, *_SECURITY_HEADERS]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            # Not re-raised: the server would also log the message, which may quote a query or a record.
            logger.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            if not status_code:
                response = build_error_response(scope, 500, _INTERNAL_ERROR_MESSAGE)
                await response(scope, receive, send_with_headers)
        finally:
            # The label is the route's pattern, because the path may contain a person's id.
            route = getattr(scope.get("route"), "path", "none")
            self._request_counter.labels(route, status_code).inc()
            self._latency_histogram.labels(route).observe(time.perf_counter() - start_time)
