"""Password authentication, sessions and CSRF tokens."""

import secrets
import threading

from argon2 import PasswordHasher, profiles
from argon2.exceptions import VerifyMismatchError
from cachetools import TTLCache
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from starlette.datastructures import FormData, ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from wtforms import Form
from wtforms.csrf.session import SessionCSRF

from lsa_pipeline.errors import ConfigError

SESSION_SECONDS = 12 * 3600
MIN_PASSWORD_LENGTH = 8

_ADDRESS_ATTEMPT_LIMIT, _GLOBAL_ATTEMPT_LIMIT = parse("5/minute"), parse("60/minute")
_MAX_SESSIONS = 10_000


class _CsrfForm(Form):
    class Meta:
        csrf, csrf_class = True, SessionCSRF
        csrf_secret = secrets.token_bytes(32)
        csrf_time_limit = None  # a token expires with its session


def generate_csrf_token(request: HTTPConnection) -> str:
    return _CsrfForm(meta={"csrf_context": request.session}).csrf_token.current_token


def has_valid_csrf_token(request: HTTPConnection, form_data: ImmutableMultiDict) -> bool:
    text_fields = FormData(
        [(name, value) for name, value in form_data.multi_items() if isinstance(value, str)]
    )
    return _CsrfForm(text_fields, meta={"csrf_context": request.session}).validate()


class SessionStore:
    """The active sessions. A cookie contains only a session id, so signing out revokes every copy of it."""

    def __init__(self, password: str) -> None:
        if len(password) < MIN_PASSWORD_LENGTH:
            raise ConfigError(f"Expected a password of {MIN_PASSWORD_LENGTH} characters or more.")
        self._hasher = PasswordHasher.from_parameters(profiles.RFC_9106_LOW_MEMORY)
        self._password_hash = self._hasher.hash(password)
        self._verification_lock = threading.Lock()  # each verification allocates 64 MB
        self._attempts = MovingWindowRateLimiter(MemoryStorage())
        self._sessions: TTLCache[str, bool] = TTLCache(_MAX_SESSIONS, SESSION_SECONDS)
        self._sessions_lock = threading.Lock()

    def authenticate(self, request: HTTPConnection) -> str | None:
        """Return the principal's name if the request has an active session."""
        with self._sessions_lock:
            return "person" if request.session.get("id", "") in self._sessions else None

    def sign_in(self, request: HTTPConnection, password: str) -> None:
        """Start a session with a new id, or raise HTTPException with status 401 or 429.

        An attempt is counted before it is verified, so concurrent attempts cannot exceed the limits.
        """
        address = request.client.host if request.client else ""
        if not (
            self._attempts.hit(_ADDRESS_ATTEMPT_LIMIT, address) and self._attempts.hit(_GLOBAL_ATTEMPT_LIMIT)
        ):
            raise HTTPException(
                429, "Too many attempts. Wait a minute, then try again.", {"Retry-After": "60"}
            )
        try:
            with self._verification_lock:
                self._hasher.verify(self._password_hash, password)
        except VerifyMismatchError:
            raise HTTPException(401, "That is not the password.") from None
        self._attempts.clear(_ADDRESS_ATTEMPT_LIMIT, address)
        self.sign_out(request)
        request.session["id"] = secrets.token_urlsafe(32)
        with self._sessions_lock:
            self._sessions[request.session["id"]] = True

    def sign_out(self, request: HTTPConnection) -> None:
        with self._sessions_lock:
            self._sessions.pop(request.session.get("id", ""), None)
        request.session.clear()
