"""Installation of the HTML pages in the service."""

import os
import secrets
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import HTTPConnection

from lsa_pipeline.apps.skills import Extractor
from lsa_pipeline.apps.structure.assessments import AssessmentRepository
from lsa_pipeline.utils.hashing import compute_checksum
from lsa_pipeline.web.guard import Access
from lsa_pipeline.web.pages.request_context import GradedFileCache, PageServices
from lsa_pipeline.web.pages.sessions import SESSION_SECONDS, SessionStore
from lsa_pipeline.web.pages.space_context import SpaceContext
from lsa_pipeline.web.pages.templating import SCRIPT
from lsa_pipeline.web.pages.views import (
    courses,
    explore,
    grading,
    login,
    mission,
    people,
    skills,
    structure,
    suggestions,
    training,
    versions,
)

VIEW_MODULES = (
    login,
    explore,
    suggestions,
    people,
    mission,
    courses,
    training,
    skills,
    grading,
    structure,
    versions,
)


class Application:
    """The HTML pages. Pass an instance to `create_app`.

    Args:
        password: The password for signing in, of at least 8 characters.
        state: The directory of the database of structure tests and responses, which are never written to the
            store. By default, a directory for the store's URL under `$XDG_STATE_HOME/lsa-pipeline`.
        extractor: The skill extractor of the Skills page.
        person_kind: The kind that contains the people. By default it is inferred.
        task_kind: The kind of the people's tasks, if their records contain several kinds.
        https: Whether the session cookie has the Secure attribute. Set it behind a TLS proxy.

    Raises:
        ConfigError: If `password` is too short.
    """

    def __init__(
        self,
        password: str,
        *,
        state: str | os.PathLike[str] | None = None,
        extractor: Extractor | None = None,
        person_kind: str | None = None,
        task_kind: str | None = None,
        https: bool = False,
    ) -> None:
        self._sessions, self._extractor = SessionStore(password), extractor
        self._state_directory, self._https_only = state, https
        self._get_space_context = lru_cache(1)(lambda space: SpaceContext(space, person_kind, task_kind))
        # Caching the keys keeps SQLite reads off the event loop. The views still look up every key.
        self._known_assessment_keys: set[str] = set()

    def extend_access(self, access: Access) -> Access:
        """Return `access` extended to signed-in sessions, and to learners on their assessment's paths."""
        return replace(
            access,
            authenticators=[*access.authenticators, self._sessions.authenticate, self._authenticate_learner],
            open_paths=access.open_paths | {login.SIGN_IN_PATH},
            challenge=login.build_login_challenge,
        )

    def install(self, app: FastAPI) -> None:
        """Add the pages' routes, services and session middleware to `app`. `create_app` calls this."""
        spaces = app.state.spaces
        store_id = compute_checksum(spaces.store.url.encode())[:12]
        state_home = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
        state_directory = Path(self._state_directory or state_home / "lsa-pipeline" / store_id)
        self._assessments = AssessmentRepository(state_directory / "structure.sqlite")
        _ = self._get_space_context(spaces.current).workforce  # fail at startup if a kind is unknown
        app.state.render_error_page = login.render_error_page
        app.state.page_services = PageServices(
            self._sessions, self._assessments, GradedFileCache(), self._extractor, self._get_space_context
        )
        for view in VIEW_MODULES:
            app.include_router(view.router)
        app.add_route("/script.js", _get_script, include_in_schema=False)
        app.add_middleware(
            SessionMiddleware,
            secret_key=secrets.token_urlsafe(32),
            session_cookie=f"lsa-{store_id}",  # browsers share cookies between the ports of a host
            max_age=SESSION_SECONDS,
            https_only=self._https_only,
        )

    def _authenticate_learner(self, request: HTTPConnection) -> str | None:
        match = structure.LEARNER_PATH_PATTERN.fullmatch(request.scope["path"])
        if match and (match["key"] in self._known_assessment_keys or self._assessments.has_key(match["key"])):
            self._known_assessment_keys.add(match["key"])
            return "learner"
        return None


async def _get_script(_: Request) -> Response:
    return Response(SCRIPT, media_type="text/javascript")
