"""Authentication and rate limiting, which apply to every path that is not listed as open."""

import hmac
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from lsa_pipeline.errors import ConfigError
from lsa_pipeline.web.responses import build_error_response

# Returns the principal's name, or None if the request has no valid credential of this type.
Authenticator = Callable[[HTTPConnection], str | None]


def bearer(token: str) -> Authenticator:
    """Create an authenticator for the header `Authorization: Bearer TOKEN`.

    Args:
        token: The shared secret. Surrounding whitespace is ignored.

    Returns:
        An authenticator that compares tokens in constant time.

    Raises:
        ConfigError: If `token` is blank.
    """
    if not token.strip():
        raise ConfigError("The token is empty.")

    def authenticate(request: HTTPConnection) -> str | None:
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        is_equal = hmac.compare_digest(credentials.strip().encode("latin-1"), token.strip().encode())
        return "token" if is_equal and scheme.lower() == "bearer" else None

    return authenticate


def build_bearer_challenge(request: HTTPConnection) -> Response:
    """Build the 401 response that requests a bearer token."""
    detail = "Send the service's token in the header `Authorization: Bearer TOKEN`."
    return build_error_response(request.scope, 401, detail, {"WWW-Authenticate": "Bearer"})


@dataclass(frozen=True)
class Access:
    """The service's authentication policy.

    Attributes:
        authenticators: Functions that take a request and return the principal's name, or None if they do not
            recognize it. The first name is used.
        open_paths: Paths that are exempt from authentication and from the rate limit.
        challenge: Builds the response to an unauthenticated request.
    """

    authenticators: Sequence[Authenticator]
    open_paths: frozenset[str] = frozenset({"/health"})
    challenge: Callable[[HTTPConnection], Response] = build_bearer_challenge


class RateLimiter:
    """A fixed-window request limit for each pair of principal and client address."""

    def __init__(self, rate: str) -> None:
        try:
            self._limit = parse(rate)
        except ValueError:
            raise ConfigError(f"Expected a rate such as 100/second or 600/minute, found {rate!r}.") from None
        self._counter = FixedWindowRateLimiter(MemoryStorage())

    def check_request(self, request: HTTPConnection, principal: str) -> Response | None:
        """Count the request, and return a 429 response if it exceeds the limit."""
        if self._counter.hit(self._limit, principal, request.client.host if request.client else ""):
            return None
        headers = {"Retry-After": str(self._limit.get_expiry())}
        return build_error_response(request.scope, 429, f"The rate limit is {self._limit}.", headers)


class AuthenticationMiddleware:
    """Rejects requests before routing, so that their body is not read and no path's existence is revealed."""

    def __init__(self, app: ASGIApp, access: Access, rate_limiter: RateLimiter) -> None:
        self._app, self._access, self._rate_limiter = app, access, rate_limiter

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self._app
        if scope["type"] != "lifespan" and scope["path"] not in self._access.open_paths:
            request = HTTPConnection(scope)
            principals = (authenticate(request) for authenticate in self._access.authenticators)
            principal = scope["state"]["caller"] = next(filter(None, principals), None)
            # Unauthenticated requests have a separate counter, so they cannot exhaust a principal's quota.
            rejection = self._rate_limiter.check_request(request, principal or "")
            handler = rejection or (self._app if principal else self._access.challenge(request))
        await handler(scope, receive, send)
