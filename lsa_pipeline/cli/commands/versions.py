"""The `lsa versions` command."""

from typing import Any

import click

from lsa_pipeline.cli.output import json_option, print_json, print_table
from lsa_pipeline.cli.store_options import store_argument
from lsa_pipeline.errors import StoreError
from lsa_pipeline.store import Store, Version


@click.command()
@store_argument
@json_option
def versions(store: Store, as_json: bool) -> None:
    """List the published versions, oldest first."""
    store.get_version()  # raises if the store has no version
    retained, tags = store.list_versions(), store.get_tags()
    rows = [_describe_version(version, tags, current=version is retained[-1]) for version in retained]
    if as_json:
        return print_json(rows)
    print_table(
        ["version", "published (UTC)", "objects", "dimensions", "basis", "notes"],
        (
            [
                row["version"],
                f"{row['published']:%Y-%m-%d %H:%M}",
                f"{sum(row['objects'].values()):,}" if "objects" in row else "",
                row.get("dimensions", ""),
                row.get("basis", "")[:12],
                _format_notes(row),
            ]
            for row in rows
        ),
    )


def _describe_version(version: Version, tags: dict[str, int], *, current: bool) -> dict[str, Any]:
    row = {
        "version": version.number,
        "current": current,
        "published": version.published_at,
        "tags": [name for name, number in tags.items() if number == version.number],
        "restores": version.restored_version,
        "folder": version.directory.url,
    }
    try:
        manifest = version.manifest
    except StoreError as error:  # a damaged version must not prevent choosing a rollback target
        return row | {"error": str(error)}
    return row | {
        "objects": {name: kind.count for name, kind in manifest.kinds.items()},
        "dimensions": len(manifest.basis.singular_values),
        "basis": manifest.basis.id,
        "frame": manifest.frame_id,
        "updated": manifest.drift is not None,
        "bytes": sum(file.size for file in manifest.list_files()),
    }


def _format_notes(row: dict[str, Any]) -> str:
    notes = [
        row["current"] and "current",
        row["restores"] and f"restores {row['restores']}",
        row.get("updated") and "update",
        row.get("error") and "unreadable: run `lsa verify`",
        *(f"tag {name}" for name in row["tags"]),
    ]
    return ", ".join(filter(None, notes))
