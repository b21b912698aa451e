"""Error handling for output paths that the user specifies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from lsa_pipeline.errors import InputError


@contextmanager
def translate_write_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Convert an OSError in the block to an InputError that names `path` and the cause."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
