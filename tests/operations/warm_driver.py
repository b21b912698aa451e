"""Run a build on import, so that a driver forked afterwards spends no time on imports or compilation."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.small_corpus import build_reference_space

with TemporaryDirectory() as directory:
    build_reference_space(Path(directory))
