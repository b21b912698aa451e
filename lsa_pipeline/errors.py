"""The errors that users can act on. Each message states the expected value, the actual one and a remedy."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_NAMES = 20


class LsaError(Exception):
    """Base class of every error that this package raises deliberately."""


class ConfigError(LsaError):
    """The configuration or a command's options are invalid."""


class InputError(LsaError):
    """A source file or an argument is missing or invalid. A retry will fail too."""


class MissingColumnError(InputError):
    """A table lacks a requested column."""


class NotFoundError(LsaError, LookupError):
    """A store, version, kind, object or table does not exist."""


class StoreError(LsaError):
    """Storage could not be read or written, or contains a corrupt file."""


class ClusterError(LsaError):
    """The Dask cluster is unreachable or cannot run the tasks."""


class GateError(LsaError):
    """A build failed a quality gate, so it was not published.

    Attributes:
        redacted_failures: Each failed gate with its figures. Unlike the message, they quote no id or text.
    """

    def __init__(self, message: str, redacted_failures: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.redacted_failures = list(redacted_failures)


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `valid_names` to `name`, or lists some of them."""
    by_casefold = {valid_name.casefold(): valid_name for valid_name in valid_names}
    if matches := get_close_matches(name.casefold(), by_casefold, n=1):
        return f"Did you mean {by_casefold[matches[0]]!r}?"
    listing = ", ".join(map(repr, list(by_casefold.values())[:_MAX_LISTED_NAMES]))
    ellipsis = ", ..." if len(by_casefold) > _MAX_LISTED_NAMES else ""
    return f"Choose from {listing}{ellipsis}." if listing else "There are none."
