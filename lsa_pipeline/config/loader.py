"""Loading a configuration from YAML or from a dict, with validation and path resolution."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from lsa_pipeline.config.models import Config
from lsa_pipeline.encoders import is_hub_name
from lsa_pipeline.errors import ConfigError
from lsa_pipeline.filesystem import open_directory
from lsa_pipeline.sources.remote_files import is_remote, unchain_url, validate_url
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.utils.variables import expand_variables


def load_config(path: str | os.PathLike[str], store: str | None = None) -> Config:
    """Read and validate a YAML configuration file.

    Args:
        path: The file. Relative paths in it are resolved against its directory.
        store: Overrides the file's `store`. A relative path is resolved against the working directory.

    Returns:
        The configuration, with environment variables expanded and absolute paths.

    Raises:
        ConfigError: The file is unreadable or invalid, or uses an environment variable that is not set.
    """
    try:
        with open(path, "rb") as file:
            settings = yaml.load(file, _StringScalarLoader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"Cannot read {path}: {error}") from error
    if not isinstance(settings, dict):
        raise ConfigError(f"{path}: expected keys such as `store` and `sources`.")
    if store:
        settings["store"] = open_directory(store).url
    return parse_config(settings, Path(path).absolute().parent, str(path))


def create_config_for_paths(paths: Sequence[str], store: str) -> Config:
    """Create the default configuration for a build without a configuration file.

    Args:
        paths: The input files and directories, which become objects of the kind `document`.
        store: The store's directory or URL.

    Returns:
        A configuration with one source and one neighbor table.

    Raises:
        ConfigError: A path is invalid.
    """
    settings = {
        "store": store,
        "sources": [{"kind": "document", "path": list(paths)}],
        "tables": [{"from": "document", "to": "document"}],
    }
    return parse_config(settings, Path.cwd(), "The command line")


def parse_config(
    settings: Mapping[str, Any], base_directory: Path, origin: str = "The configuration"
) -> Config:
    """Validate `settings`, and resolve the paths in them.

    Args:
        settings: The keys and values of a configuration file.
        base_directory: Relative paths are resolved against it.
        origin: The prefix of error messages, such as the file's name.

    Returns:
        The configuration, with `${VARIABLE}` expanded in paths, and absolute paths.

    Raises:
        ConfigError: A setting is invalid, or uses an environment variable that is not set.
    """
    try:
        config = Config.model_validate(dict(settings))
    except ValidationError as error:
        raise ConfigError(
            "\n".join(f"{origin}: {line}" for line in _format_validation_errors(error))
        ) from None
    config = _PathResolver(base_directory, origin).resolve_config(config)
    if config.work and f"{config.work}/".startswith(f"{config.store}/"):
        raise ConfigError(
            f"{origin}: work={config.work!r} must be outside the store {config.store!r}, "
            "whose readers must not see its files."
        )
    return config


@dataclass(frozen=True)
class _PathResolver:
    base_directory: Path
    origin: str

    def resolve_config(self, config: Config) -> Config:
        resolve = self._resolve_path
        sources = tuple(map(self._resolve_source, config.sources))
        evaluations = tuple(
            gate.model_copy(
                update={"path": resolve(gate.path), "queries": gate.queries and resolve(gate.queries)}
            )
            for gate in config.gates.evaluate
        )
        if skills := config.skills:
            encoder = skills.encoder if skills.encoder == "auto" else self._resolve_model(skills.encoder)
            paths = {key: resolve(path) for key, path in skills.files.items()}
            skills = skills.model_copy(update=paths | {"encoder": encoder})
        return config.model_copy(
            update={
                "store": resolve(config.store),
                "work": resolve(config.work) if config.work else None,
                "sources": sources,
                "gates": config.gates.model_copy(update={"evaluate": evaluations}),
                "encoder": self._resolve_model(config.encoder),
                "skills": skills,
            }
        )

    def _resolve_source(self, source: Source) -> Source:
        if source.database:
            return source.model_copy(
                update={"database": source.database.with_base_directory(str(self.base_directory))}
            )
        if source.is_stream:
            return source
        return source.model_copy(update={"path": tuple(map(self._resolve_source_path, source.path))})

    def _resolve_source_path(self, path: str) -> str:
        path = unchain_url(expand_variables(path, self.origin))
        is_other_url = is_remote(path) and not path.startswith(("s3://", "file://"))
        return validate_url(path) if is_other_url else self._resolve_path(path)

    def _resolve_path(self, path: str) -> str:
        path = expand_variables(path, self.origin)
        return open_directory(path if "://" in path else self.base_directory / os.path.expanduser(path)).url

    def _resolve_model(self, name: str | None) -> str | None:
        name = name and expand_variables(name, self.origin)
        return self._resolve_path(name) if name and not is_hub_name(name, self.base_directory) else name


def _format_validation_errors(validation_error: ValidationError) -> list[str]:
    """Return a line such as `sources[0].kind: message` for each error."""
    errors = validation_error.errors()
    # A list whose items were rejected also has an error for being too short, which would mislead.
    parent_locations = {error["loc"][:depth] for error in errors for depth in range(len(error["loc"]))}
    lines = []
    for error in errors:
        if error["loc"] not in parent_locations:
            location = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error["loc"])
            message = error["msg"].removeprefix("Value error, ")
            lines.append(f"{location[1:]}: {message}" if location else message)
    return lines


class _StringScalarLoader(yaml.SafeLoader):
    """Loads every scalar except null as a string for the models to convert, preserving `007` and `no`."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key, value in node.value:
            if key.value == "where" and isinstance(value, yaml.MappingNode):
                _tag_nulls_as_strings(value)
            if str(key.value) in seen_keys:
                raise yaml.MarkedYAMLError(
                    None, None, f"the key {key.value!r} is given twice", key.start_mark
                )
            seen_keys.add(str(key.value))
        # A key without a value is treated as absent.
        return {
            key: value for key, value in super().construct_mapping(node, deep).items() if value is not None
        }


def _tag_nulls_as_strings(node: yaml.MappingNode) -> None:
    """In a filter, NULL and an empty value are values to match. Dropping them would disable the filter."""
    for _, value in node.value:
        for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            item.tag = item.tag.replace(":null", ":str")


for _tag in "bool", "int", "float", "timestamp", "value":
    _StringScalarLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)
