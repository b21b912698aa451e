"""Run a sync: select the tables, stage their differences, and commit them in one transaction."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from lsa_pipeline import sources
from lsa_pipeline.apps.sync.session import MAX_IDENTIFIER_BYTES, Session, quote_identifier
from lsa_pipeline.apps.sync.table_update import TableUpdate
from lsa_pipeline.apps.sync.tables import MirroredTable, describe_neighbors_table, describe_objects_table
from lsa_pipeline.errors import ConfigError, InputError
from lsa_pipeline.space import Schema
from lsa_pipeline.store import Store, Version
from lsa_pipeline.utils.results import create_table_method

DEFAULT_SCHEMA = "lsa"
DEFAULT_TOLERANCE = 1e-6  # about the rounding error of float32
_STATE_TABLE = "current_version"
_URL_SCHEMES = ("postgresql:", "postgres:", "postgresql+")


@dataclass(frozen=True)
class TableSync:
    """The row counts of one table.

    Attributes:
        name: The table's name within the schema.
        rows: The number of rows that it now has.
        written: The number that were inserted or updated.
        deleted: The number that were deleted.
    """

    name: str
    rows: int
    written: int
    deleted: int


@dataclass(frozen=True)
class SyncResult:
    """The result of `sync_database`. Its string form is one line without personal data.

    Attributes:
        version: The version that the database now holds.
        basis_id: That version's `basis_id`.
        frame_id: The reference frame of the vectors.
        schema: The name of the database schema.
        tables: The counts of each table.
    """

    version: int
    basis_id: str
    frame_id: str
    schema: str
    tables: list[TableSync]

    to_arrow = create_table_method("tables")

    def __str__(self) -> str:
        return (
            f"The schema {self.schema} holds version {self.version}: "
            f"{sum(table.written for table in self.tables):,} rows written, "
            f"{sum(table.deleted for table in self.tables):,} deleted."
        )


class _Selection(msgspec.Struct):
    """The mirrored kinds and neighbor tables. The state table stores it as JSON."""

    kinds: list[str] = []
    neighbors: list[tuple[str, str]] = []

    def describe_tables(self, version: Version) -> list[MirroredTable]:
        tables = [describe_objects_table(version, kind) for kind in self.kinds]
        return tables + [describe_neighbors_table(version, *kinds) for kinds in self.neighbors]


def sync_database(
    store: str | os.PathLike[str],
    url: str,
    *,
    kinds: Sequence[str] | None = None,
    schema: str = DEFAULT_SCHEMA,
    tolerance: float = DEFAULT_TOLERANCE,
    keep_index: bool = False,
) -> SyncResult:
    """Make a PostgreSQL schema equal to the current version: objects, aligned vectors and neighbors.

    All rows change in one transaction. The call is safe to repeat, and concurrent calls run in turn.

    Args:
        store: The store's directory or `s3://` URL.
        url: `postgresql://USER:PASSWORD@HOST/DATABASE`. The server needs the extension pgvector.
        kinds: The kinds to mirror, with the neighbor tables among them. The default is all kinds. A table
            of an earlier sync is always included, so that erasures reach it; drop it to exclude it.
        schema: The schema for the tables. It is created if necessary, and mirrors one store.
        tolerance: A row is not written if only its vector or score differs, by at most this Euclidean
            distance. That bounds the error of every cosine between a stored vector and a query.
        keep_index: Update the vector index even if dropping and building it would be faster.

    Returns:
        The version, and the row counts of each table.

    Raises:
        ConfigError: An argument is invalid.
        NotFoundError: The store has no version, or a kind is unknown.
        InputError: The schema has another store's tables or foreign ones, or the server refuses the
            credentials or a statement.
        StoreError: The database or the store is unavailable. A retry may succeed.
    """
    database = _parse_url(store, url)
    if not 0 <= tolerance <= 2:
        raise ConfigError(f"Expected a tolerance from 0 to 2, found tolerance={tolerance}.")
    if not 0 < len(schema.encode()) <= MAX_IDENTIFIER_BYTES or "\0" in schema:
        raise ConfigError(f"Expected a name of 1 to {MAX_IDENTIFIER_BYTES} bytes, found schema={schema!r}.")
    opened_store = Store(store)
    opened_store.get_version()  # fails before connecting if the store has no version
    with sources.connect_postgresql(database, "sync to") as connection:
        session = Session(connection)
        _prepare_session(session, schema)
        # Read while holding the lock, so that a sync never replaces a later version.
        version = opened_store.get_version()
        updates, selection = _plan_updates(session, opened_store, version, schema, kinds, tolerance)
        for update in updates:
            update.stage_differences()
        for update in () if keep_index else updates:
            update.drop_index_if_faster()
        with session.begin_transaction():
            _write_state(session, opened_store, version, schema, selection)
            tables = [TableSync(update.table.name, *update.apply_differences()) for update in updates]
        # Within the transaction, an index would also include the rows that it replaced.
        for update in updates:
            update.create_index()
    return SyncResult(version.number, version.manifest.basis.id, version.manifest.frame_id, schema, tables)


def _parse_url(store: str | os.PathLike[str], url: str) -> sources.DatabaseUrl:
    """No message quotes an argument, since either may hold the password."""
    if os.fspath(store).startswith(_URL_SCHEMES) or not url.startswith(_URL_SCHEMES):
        raise ConfigError("Expected the store, followed by a URL such as postgresql://USER@HOST/DATABASE.")
    return sources.DatabaseUrl(url).resolve()


def _prepare_session(session: Session, schema: str) -> None:
    """Wait for other syncs of `schema`, and make the type `vector` available."""
    # Without this, the server would finish the statement of a killed client while holding the lock.
    # Some platforms lack the setting.
    session.execute(
        "DO $$BEGIN SET client_connection_check_interval = '1s'; EXCEPTION WHEN others THEN NULL; END$$"
    )
    session.execute("SET client_min_messages = error")
    # The joins are on unique keys, which need few statistics. A few rows are then looked up by index.
    session.execute("SET default_statistics_target = 10; SET random_page_cost = 1.1; SET jit = off")
    session.fetch_rows("SELECT pg_advisory_lock(hashtextextended($1, 0))::text", f"lsa sync {schema}")
    query = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
    if not session.fetch_rows(query):
        session.execute("CREATE EXTENSION IF NOT EXISTS vector")
    session.fetch_rows("SELECT set_config('search_path', $1, false)", session.fetch_rows(query)[0][0])


def _plan_updates(
    session: Session,
    store: Store,
    version: Version,
    schema: str,
    kinds: Sequence[str] | None,
    tolerance: float,
) -> tuple[list[TableUpdate], _Selection]:
    """Select the requested tables, and those of earlier syncs that still exist."""
    query = (
        "SELECT relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
        "WHERE nspname = $1"
    )
    existing_names = {name for (name,) in session.fetch_rows(query, schema)}
    previous = _read_selection(session, store, schema) if _STATE_TABLE in existing_names else _Selection()
    validate_kind = Schema(version.manifest, version.number).validate_kind
    requested = [kinds] if isinstance(kinds, str) else kinds or version.manifest.kinds
    selected_kinds = {*map(validate_kind, requested)} | {
        kind for kind in previous.kinds if describe_objects_table(version, kind).name in existing_names
    }
    pairs = {(table.source, table.target) for table in version.manifest.tables}
    selected_pairs = {pair for pair in pairs if selected_kinds.issuperset(pair)} | {
        pair for pair in previous.neighbors if describe_neighbors_table(version, *pair).name in existing_names
    }
    selection = _Selection(sorted(selected_kinds), sorted(selected_pairs))
    tables, owned_names = selection.describe_tables(version), previous.describe_tables(version)
    for name in existing_names.intersection(table.name for table in tables):
        if name not in (table.name for table in owned_names):
            raise InputError(
                f"Nothing was synced, because {quote_identifier(schema, name)} exists and no sync created "
                "it. Choose another schema with --schema."
            )
    updates = [TableUpdate(session, schema, table, tolerance, index) for index, table in enumerate(tables)]
    return updates, selection


def _read_selection(session: Session, store: Store, schema: str) -> _Selection:
    """Return the selection of the last sync. Raises InputError if that mirrored another store."""
    query = f"SELECT store, store_id, tables::text FROM {quote_identifier(schema, _STATE_TABLE)}"
    for url, store_id, selection in session.fetch_rows(query):
        if url != store.url and store_id != store.commit_log.read_log_id():
            raise InputError(
                f"Nothing was synced, because the schema {schema!r} mirrors {url}, and {store.url} is "
                "another store. Choose another schema with --schema, or drop this one."
            )
        return msgspec.json.decode(selection, type=_Selection)
    return _Selection()


def _write_state(
    session: Session, store: Store, version: Version, schema: str, selection: _Selection
) -> None:
    table = quote_identifier(schema, _STATE_TABLE)
    # Even with IF NOT EXISTS, creating a schema requires a privilege on the database.
    if not session.fetch_rows("SELECT 1 FROM pg_namespace WHERE nspname = $1", schema):
        session.execute(f"CREATE SCHEMA {quote_identifier(schema)}")
    session.execute(
        f"CREATE TABLE IF NOT EXISTS {table} (version bigint, basis_id text, frame_id text, "
        "synced_at timestamptz, store text, store_id text PRIMARY KEY, tables jsonb)"
    )
    session.execute(f"DELETE FROM {table}")
    session.execute(
        f"INSERT INTO {table} VALUES ($1, $2, $3, now(), $4, $5, $6::text::jsonb)",
        version.number,
        version.manifest.basis.id,
        version.manifest.frame_id,
        store.url,
        store.commit_log.read_log_id(),
        msgspec.json.encode(selection).decode(),
    )
