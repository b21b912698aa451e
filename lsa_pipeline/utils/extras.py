"""Checking for the packages of an optional extra."""

from importlib.util import find_spec

from lsa_pipeline.errors import ConfigError


def require_extra(extra: str, module_name: str, subject: str) -> None:
    """Raise ConfigError, which starts with `subject`, unless the module of `extra` is installed."""
    if find_spec(module_name) is None:
        raise ConfigError(
            f'{subject} needs the `{extra}` extra: run `pip install ".[{extra}]"` in a clone of '
            f"lsa-pipeline, or `./run --extra {extra} lsa ...`."
        )
