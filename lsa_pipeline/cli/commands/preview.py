"""The `lsa preview` command."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import click

from lsa_pipeline.cli.output import json_option, print_json, print_table, sanitize_line
from lsa_pipeline.config import load_config
from lsa_pipeline.errors import InputError
from lsa_pipeline.sources import FILE_COLUMN, ROW_COLUMN, ShardRecords, plan_sources, read_shard

logger = logging.getLogger(__name__)

_PREVIEW_BYTES = 2_000_000
_PREVIEW_QUERY_ROWS = 10_000


@dataclass
class _Preview:
    """What the first shards of a source hold."""

    kind: str
    objects: list[dict[str, Any]] = field(default_factory=list)
    parts: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by the kind that they make up
    read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    rejects: list[str] = field(default_factory=list)
    omitted: Counter[str] = field(default_factory=Counter)  # content that is not a record, by reason

    def add_records(self, records: ShardRecords, rows: int) -> None:

        tables = [(self.objects, records.objects)]
        tables += [(self.parts.setdefault(links.kind, []), links.table) for links in records.links]
        for sample_rows, table in tables:
            if table is not None:
                sample_rows += (
                    table.slice(0, rows - len(sample_rows))
                    .drop_columns([FILE_COLUMN, ROW_COLUMN])
                    .to_pylist()
                )
        self.read += records.read_count
        self.omitted.update(records.omitted)
        self.rejects += map(str, records.rejects)
        for reason, count in records.dropped.items():
            self.dropped[reason] = self.dropped.get(reason, 0) + count


@click.command()
@click.argument("config_path", metavar="CONFIG")
@click.option(
    "--rows", type=click.IntRange(1), default=5, show_default=True, help="Records to show of each source."
)
@json_option
def preview(config_path: str, rows: int, as_json: bool) -> None:
    """Show the first records that a build would read."""

    config = load_config(config_path)
    exclude = [config.store, config.get_cache_url()]
    plan = plan_sources(
        config.sources, shard_bytes=_PREVIEW_BYTES, exclude=exclude, row_limit=max(rows, _PREVIEW_QUERY_ROWS)
    )
    for notice in plan.notices:
        logger.warning(sanitize_line(notice, 500))
    previews = [_Preview(source.kind) for source in config.sources]
    for shard in plan.shards:
        source_preview = previews[shard.source_index]
        if max(map(len, [source_preview.objects, *source_preview.parts.values()])) < rows:
            source_preview.add_records(read_shard(shard), rows)
    if as_json:
        print_json(previews)
    else:
        for source_preview in previews:
            _print_preview(source_preview, rows)
    for source, source_preview in zip(config.sources, previews, strict=True):
        if source_preview.rejects and not source.max_rejects:
            raise InputError(f"The build would stop at {sanitize_line(source_preview.rejects[0], 500)}")


def _print_preview(source_preview: _Preview, rows: int) -> None:
    counts = [
        f"{source_preview.read:,} read so far",
        *(f"{count:,} dropped ({reason})" for reason, count in source_preview.dropped.items()),
    ]
    click.secho(
        f"{source_preview.kind}: {', '.join(counts)}, {len(source_preview.rejects):,} rejected", bold=True
    )
    if source_preview.omitted:
        omissions = ", ".join(f"{count:,} {reason}" for reason, count in source_preview.omitted.items())
        click.echo(f"Omitted from the files: {omissions}")
    for kind, records in [("", source_preview.objects), *source_preview.parts.items()]:
        if records:
            if kind:
                click.echo(f"Parts of each {kind}:")
            print_table(
                list(records[0]),
                [["" if value is None else value for value in record.values()] for record in records],
            )
    for reject in source_preview.rejects[:rows]:
        click.echo(f"Rejected: {sanitize_line(reject, 500)}")
    click.echo()
