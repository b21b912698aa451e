"""Planning the sources that are not files: SQL queries, and tables in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.database_url import DatabaseUrl
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.tabular.column_mapping import map_columns
from lsa_pipeline.sources.tabular.sql import sqlite
from lsa_pipeline.sources.tabular.sql.base import ReadTransaction
from lsa_pipeline.sources.tabular.streams import SpooledStream, SpoolSettings, spool_stream
from lsa_pipeline.utils.extras import require_extra

_MEMORY_BATCH_ROWS = 8192


def spool_sources(
    sources: Sequence[Source],
    settings: SpoolSettings,
    run: Callable[[Callable[..., Any], list[tuple[Any, ...]]], list[Any]],
) -> dict[int, SpooledStream]:
    """Spool each stream among `sources`, and return them by index. `run` is as for `plan_sources`.

    One task reads all queries of a database, in one transaction. A table in memory is read in this process.
    """
    streams, queries_by_database = {}, defaultdict[DatabaseUrl, dict[int, Source]](dict)
    for index, source in enumerate(sources):
        if source.database:
            queries_by_database[source.database.resolve()][index] = source.remove_input()
        elif source.is_stream:
            streams[index] = _spool_table(source, settings)
    calls = [(database, queries, settings) for database, queries in queries_by_database.items()]
    for results in run(_spool_queries, calls) if calls else ():
        streams |= results
    return streams


def begin_transaction(database: DatabaseUrl) -> AbstractContextManager[ReadTransaction]:
    """Connect to a resolved URL."""
    if path := database.sqlite_path:
        return sqlite.begin_transaction(path)
    require_extra("postgres", "adbc_driver_postgresql", f"Reading {database}")
    from lsa_pipeline.sources.tabular.sql import postgresql

    return postgresql.begin_transaction(database)


def _spool_queries(
    database: DatabaseUrl, sources: dict[int, Source], settings: SpoolSettings
) -> dict[int, SpooledStream]:
    streams = {}
    with begin_transaction(database) as transaction:
        for index, source in sources.items():
            assert source.query
            with _locate_errors(source):
                layout = map_columns(source, transaction.list_columns(source.query))
                indices = list(layout.columns.values())
                with closing(transaction.read_rows(source.query, indices, settings.row_limit)) as batches:
                    file, spans = spool_stream(source, layout, batches, settings)
            streams[index] = SpooledStream(file._replace(snapshot=transaction.snapshot), spans)
    return streams


def _spool_table(source: Source, settings: SpoolSettings) -> SpooledStream:
    with _locate_errors(source):
        if source.data is None:
            raise InputError(
                "a version does not store its sources' tables. Pass the configuration that has `data`."
            )
        layout = map_columns(source, source.data.table.column_names)
        table = source.data.table.select(list(layout.columns.values()))[: settings.row_limit]
        starts = range(0, max(1, len(table)), _MEMORY_BATCH_ROWS)
        return spool_stream(
            source, layout, (table.slice(start, _MEMORY_BATCH_ROWS) for start in starts), settings
        )


@contextmanager
def _locate_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except UnreadableFileError as error:
        raise InputError(f"{source.path[0]}: {error.reason}.") from None
    except InputError as error:
        raise type(error)(f"{source.path[0]}: {error}") from None
