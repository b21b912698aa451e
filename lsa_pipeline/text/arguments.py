"""Validation of the texts that callers pass."""

from collections.abc import Iterable

from lsa_pipeline.errors import InputError


def to_text_list(texts: str | Iterable[str]) -> list[str]:
    """Return one string, or any iterable of strings, as a list. Raises InputError for any other item."""
    text_list = [texts] if isinstance(texts, str) else list(texts)
    for index, text in enumerate(text_list):
        if not isinstance(text, str):
            raise InputError(f"Expected text, found {type(text).__name__} at position {index}.")
    return text_list
