"""Limits on the work that one request to the API or to a page may cause."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space

MAX_TEXTS, MAX_TOP, MAX_QUERY_CHARACTERS = 1000, 1000, 20_000
MAX_HITS, MAX_EXPLAINED_HITS, MAX_CONDITIONS = 100_000, 1000, 100
MAX_ENCODED_CHARACTERS = 200_000  # encoding this many takes one core a few seconds

QueryText = Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS)]


def validate_encoder_input(space: Space, texts: Iterable[str], hint: str) -> None:
    """Raise InputError, ending with `hint`, if `texts` exceed MAX_ENCODED_CHARACTERS for the space's encoder.

    The encoder deduplicates and truncates its input, so each distinct text counts once, and for at most
    MAX_QUERY_CHARACTERS. A space without an encoder has no limit.
    """
    character_count = sum(min(len(text), MAX_QUERY_CHARACTERS) for text in set(texts)) if space.encoder else 0
    if character_count > MAX_ENCODED_CHARACTERS:
        raise InputError(
            f"This space's sentence encoder accepts {MAX_ENCODED_CHARACTERS:,} characters at most in one "
            f"request, and this request has {character_count:,}. {hint}"
        )
