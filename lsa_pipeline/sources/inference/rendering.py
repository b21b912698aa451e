"""Writing inferred sources as a configuration file."""

import json
import os

from lsa_pipeline.sources.database_url import DatabaseUrl
from lsa_pipeline.sources.inference.settings import InferredSource
from lsa_pipeline.sources.remote_files import is_remote


def render_config(
    inferred_sources: list[InferredSource], notices: list[str], store: str, config_directory: str
) -> str:
    """Render the result of `infer_sources` as a configuration file.

    Args:
        inferred_sources: The sources.
        notices: Messages to include as comments.
        store: The path or URL of the store.
        config_directory: The directory of the configuration file. Local paths are made relative to it.

    Returns:
        The YAML text.
    """

    def format_comment(text: str) -> str:
        return "# " + " ".join("".join(char if char.isprintable() else " " for char in text).split())

    def to_relative_path(path: str) -> str:
        return path if is_remote(path) else os.path.relpath(path, config_directory)

    lines = [
        "# Inferred settings. Run `lsa preview`, then `lsa build`. Paths are relative to this file.",
        *map(format_comment, notices),
        f"store: {json.dumps(to_relative_path(store), ensure_ascii=False)}",
        "language: english  # a Snowball language, or none",
        "dimensions: 300",
        "",
        "# Only ids, text and titles are published. Add `keep: [column, ...]` to a source to publish more.",
        "sources:",
    ]
    for source in inferred_sources:
        settings = dict(source.settings)
        if paths := list(map(to_relative_path, settings.get("path", ()))):
            settings["path"] = paths[0] if len(paths) == 1 else paths
        elif path := DatabaseUrl(settings["database"]).sqlite_path:
            settings["database"] = f"sqlite:///{to_relative_path(path)}"
        lines += [f"  {format_comment(comment)}" for comment in source.comments]
        for index, (key, value) in enumerate(settings.items()):
            prefix = ("  " if source.is_usable else "  # ") + ("  " if index else "- ")
            lines.append(f"{prefix}{key}: {json.dumps(value, ensure_ascii=False)}")
        lines.append("")
    kinds = [
        json.dumps(source.settings["kind"], ensure_ascii=False)
        for source in inferred_sources
        if source.is_usable
    ]
    lines += ["# The nearest objects of one kind to each object of another.", "tables:"]
    lines += [f"  - {{from: {kind}, to: {kind}, top: 20}}" for kind in dict.fromkeys(kinds)]
    return "\n".join(lines) + "\n"
