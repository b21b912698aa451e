"""The Jinja environment, the static files, and the pages' Content Security Policies (CSP)."""

import base64
import hashlib
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from lsa_pipeline.apps.tabulation import TASK_STATUSES

# The menu: each section's paths and labels.
NAVIGATION = {
    "Explore": {
        "/": "Search",
        "/browse": "Browse",
        "/words": "Nearest words",
        "/compare": "Compare texts",
        "/map": "Map",
    },
    "People": {
        "/replace": "Replace a person",
        "/find": "Find people",
        "/group": "Groups",
        "/mission": "Staff a mission",
    },
    "Courses": {
        "/overlap": "Overlap",
        "/gaps": "Gaps",
        "/repeats": "Repeats",
        "/training": "Training documents",
        "/skills": "Skills",
    },
    "Learners": {"/grade": "Grade answers", "/tests": "Structure tests"},
    "Operations": {"/versions": "Versions"},
}

SCRIPT = (files(__package__) / "static" / "script.js").read_bytes()

# The stylesheet is inlined, so that the sign-in form and a learner's test need no unauthenticated URL.
_STYLESHEET = (files(__package__) / "static" / "style.css").read_text("utf-8")
_STYLESHEET_HASH = base64.b64encode(hashlib.sha256(_STYLESHEET.encode()).digest()).decode()

_BASE_CSP = "default-src 'none'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
PAGE_CSP = (
    f"{_BASE_CSP}; style-src 'sha256-{_STYLESHEET_HASH}'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'"
)
REPORT_CSP = f"{_BASE_CSP}; style-src 'unsafe-inline'; form-action 'none'"


def build_url(path: str, /, **parameters: Any) -> str:
    return f"{path}?{urlencode(parameters, doseq=True)}"


templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals.update(
    NAVIGATION=NAVIGATION,
    STYLESHEET=Markup(_STYLESHEET),
    TASK_STATUSES=TASK_STATUSES,
    build_url=build_url,
    build_object_url=lambda kind, id, **parameters: build_url("/object", kind=kind, id=id, **parameters),
    zip=zip,
)
templates.filters.update(
    format_score=lambda value: "–" if value is None else f"{value:z.2f}",
    format_percent=lambda value: f"{value:.1%}" if 0 < value < 0.0095 else f"{value:.0%}",
    format_count=lambda value: f"{value:,}",
    format_time=lambda time: f"{time:%Y-%m-%d %H:%M} UTC",
    pluralize=lambda count, noun, plural=None: f"{count:,} {noun if count == 1 else plural or noun + 's'}",
    to_heat_level=lambda value, maximum=1: min(max(int(8 * value / max(maximum, 0.1)), 0), 7),
)
