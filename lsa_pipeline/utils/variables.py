"""Environment variables in settings."""

import os
import re

from lsa_pipeline.errors import ConfigError

VARIABLE = re.compile(r"\$\{(\w+)\}")


def expand_variables(text: str, origin: str) -> str:
    """Replace each `${NAME}`. Raises ConfigError, with the prefix `origin`, if NAME is unset or empty."""

    def get_variable(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise ConfigError(f"{origin}: the environment variable {match[1]} is not set.")
        return os.environ[match[1]]

    return VARIABLE.sub(get_variable, text)
