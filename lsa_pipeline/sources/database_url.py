"""The `database` setting. Its variables are expanded only to connect, and no string form has the password."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import quote, unquote

from lsa_pipeline.errors import ConfigError
from lsa_pipeline.utils.variables import VARIABLE, expand_variables

_SCHEME = re.compile(r"(postgres(?:ql)?|sqlite)(?:\+\w+)?://")  # SQLAlchemy's URLs also name a driver
_SQLITE_PREFIX = "sqlite:///"
_HOST = r"(?:\[[^\]]*\]|[^:/?@,\[\]]*)(?::(?:\d+|\$\{\w+\}))?"
_QUERY = r"\?(?:[^@]*|(?:[^@]*&)?(?:user|host|options|application_name|(?:ssl)?password)=.*)"
_LOCATION = rf"{_HOST}(?:,{_HOST})*(?:/[^/?@]*)?(?:{_QUERY})?\Z"
# A password may not be encoded, so it extends to the first `@` that a valid location follows, or else to the
# last `@`. The lookahead skips a URL that is valid without one, such as `//host:5432/db?user=a@b`.
_USER_PASSWORD = re.compile(
    rf"(?P<prefix>^[^/]*//(?!(?:[^:/?]*@)?{_LOCATION})[^:/]*):(?P<password>.*?(?=@{_LOCATION})|.*)@",
    re.DOTALL | re.IGNORECASE,
)
_PASSWORD_PARAMETER = re.compile(
    r"(?<=[?&])(?:ssl)?password=(?P<password>.*?)(?:&(?=[a-z_]{4,}=)|\Z)", re.DOTALL | re.IGNORECASE
)
_USER = re.compile(r"(?<=^postgresql://)[^:/?]*(?=:[^/]*@|@)")
_ORIGIN = "`database`"
_EXPECTED_FORMS = "postgresql://USER@HOST/DATABASE or sqlite:///PATH"


@dataclass(frozen=True)
class DatabaseUrl:
    """A database's URL as the configuration has it.

    Attributes:
        template: The URL, in which `${NAME}` is an environment variable.
        base_directory: A relative SQLite path starts there.
    """

    template: str = field(repr=False)
    base_directory: str = ""

    @classmethod
    def parse(cls, value: object) -> Self:
        """Validate the setting. Raises ValueError, without the value, which may contain a password."""
        if isinstance(value, cls):
            return value
        if not isinstance(value, str) or not (VARIABLE.match(value) or _SCHEME.match(value)):
            raise ValueError(f"expected {_EXPECTED_FORMS}, or a variable such as ${{HR_DATABASE}}")
        return cls(value)

    def __str__(self) -> str:
        """Return `template` without its passwords. One that is a variable stays."""

        def remove_password(match: re.Match[str]) -> str:
            if VARIABLE.fullmatch(match["password"]):
                return match[0]
            return f"{match['prefix']}@" if match.re is _USER_PASSWORD else ""

        url = _USER_PASSWORD.sub(remove_password, self.template)
        return _PASSWORD_PARAMETER.sub(remove_password, url).rstrip("?&")

    def with_base_directory(self, directory: str) -> Self:
        """Return a copy whose relative path starts at `directory`, unless it has a base directory."""
        anchored = replace(self, base_directory=self.base_directory or directory)
        is_literal_path = self.template.startswith(_SQLITE_PREFIX) and not VARIABLE.search(self.template)
        return anchored.resolve() if is_literal_path else anchored

    def resolve(self) -> Self:
        """Return the URL to connect to. Raises ConfigError for an unset variable or an invalid URL."""
        url = expand_variables(_substitute_passwords(self.template, _expand_password), _ORIGIN).strip()
        if not (match := _SCHEME.match(url)):
            raise ConfigError(f"`database` ({self}) must be {_EXPECTED_FORMS}.")
        location = url[match.end() :]
        if match[1] == "sqlite":
            if not location.startswith("/"):
                raise ConfigError(
                    f"`database` ({self}) must have three slashes before the path: sqlite:///PATH."
                )
            path = os.path.join(self.base_directory, os.path.expanduser(location[1:]))
            return replace(self, template=_SQLITE_PREFIX + os.path.abspath(path))
        url = _substitute_passwords(f"postgresql://{location}", lambda text: quote(unquote(text), safe=""))
        return replace(self, template=_USER.sub(lambda user: user[0].replace("@", "%40"), url))

    @property
    def sqlite_path(self) -> str | None:
        """The file of a resolved SQLite URL."""
        return (
            self.template.removeprefix(_SQLITE_PREFIX) if self.template.startswith(_SQLITE_PREFIX) else None
        )

    def redact_message(self, message: str) -> str:
        """Remove the passwords of a resolved URL from a driver's `message`, which may quote the URL."""
        matches = (
            match
            for pattern in (_USER_PASSWORD, _PASSWORD_PARAMETER)
            for match in pattern.finditer(self.template)
        )
        for password in filter(None, (match["password"] for match in matches)):
            message = message.replace(password, "***").replace(unquote(password), "***")
        return message


def _substitute_passwords(url: str, convert: Callable[[str], str]) -> str:
    def substitute_password(match: re.Match[str]) -> str:
        start, stop = match.span("password")
        text = match.string
        return text[match.start() : start] + convert(match["password"]) + text[stop : match.end()]

    return _PASSWORD_PARAMETER.sub(substitute_password, _USER_PASSWORD.sub(substitute_password, url))


def _expand_password(text: str) -> str:
    """A variable that is the whole password has it verbatim, without percent-encoding."""
    return quote(expand_variables(text, _ORIGIN), safe="") if VARIABLE.fullmatch(text) else text
