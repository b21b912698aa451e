"""The `lsa sync` command."""

from typing import Any

import click

from lsa_pipeline.apps.sync import DEFAULT_SCHEMA, DEFAULT_TOLERANCE, sync_database
from lsa_pipeline.cli.output import json_option, print_json, print_table, sanitize_line
from lsa_pipeline.utils.arrow import disable_pandas_integration


@click.command()
@click.argument("store")
@click.argument("url", metavar="POSTGRESQL_URL", envvar="LSA_SYNC_URL")
@click.option("--kind", "kinds", multiple=True, help="Mirror this kind; repeatable. By default, all kinds.")
@click.option("--schema", default=DEFAULT_SCHEMA, show_default=True, help="The schema for the tables.")
@click.option(
    "--tolerance",
    type=float,
    default=DEFAULT_TOLERANCE,
    show_default=True,
    help="Do not write a vector or a score that moved by at most this distance. The default keeps rankings "
    "exact, so every vector is written after a full build.",
)
@click.option("--keep-index", is_flag=True, help="Never drop the vector index to rebuild it. Slower.")
@json_option
def sync(store: str, url: str, as_json: bool, **options: Any) -> None:
    """Mirror the current version in PostgreSQL with pgvector.

    It writes objects, aligned vectors and neighbor tables in one transaction, and only the rows that differ.
    To keep the password off the command line, set LSA_SYNC_URL instead of POSTGRESQL_URL.
    """
    disable_pandas_integration()
    result = sync_database(store, url, **options)
    if as_json:
        return print_json(result)
    print_table(
        ["table", "rows", "written", "deleted"],
        (
            [table.name, *(f"{count:,}" for count in (table.rows, table.written, table.deleted))]
            for table in result.tables
        ),
    )
    click.echo(sanitize_line(result, 2000))
