"""The PostgreSQL driver. ADBC streams a binary COPY as Arrow batches."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
from adbc_driver_manager import dbapi
from adbc_driver_postgresql import StatementOptions
from adbc_driver_postgresql.dbapi import connect

from lsa_pipeline.errors import InputError, StoreError
from lsa_pipeline.sources.database_url import DatabaseUrl
from lsa_pipeline.sources.tabular.sql.base import format_subquery

_BATCH_BYTES = 2_000_000
# Without these, libpq waits for hours for a server that has disappeared. The URL's own values override them.
_DEFAULT_PARAMETERS = "connect_timeout=30&keepalives_idle=60&keepalives_interval=10&client_encoding=UTF8"
# ADBC reports no SQLSTATE for a failed connection, nor for an error after the first row.
_PERMANENT_ERROR = re.compile(
    r"authentication failed|no password supplied|pg_hba|does not exist| URI\b|invalid "
    r"|\bERROR: (?!canceling|deadlock|could not|out of memory)"
)
# These sections quote rows, or the query, whose words must not be matched as the error's.
_ERROR_DETAILS = re.compile(r"\b(?:DETAIL|CONTEXT|LINE \d+|Query was):.*", re.DOTALL)
_NATIVE_TYPES = "boolean", "smallint", "integer", "bigint", "real", "double precision"
_DATE_TYPES = "date", "timestamp without time zone", "timestamp with time zone"
# The range of Python's datetime. ADBC returns `infinity` as an integer that has overflowed.
_MIN_DATE, _MAX_DATE = "'0001-01-01 00:00+00'", "'9999-12-31 23:59:59.999999+00'"
_TABLES_QUERY = """
    SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
    AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(pg_class.oid, 'SELECT')
"""


class _Transaction:
    def __init__(self, connection: dbapi.Connection) -> None:
        self._connection = connection
        with connection.cursor() as cursor:
            # Otherwise a scan of a large table may start in the middle, which would change every shard.
            for statement in (
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                "SET LOCAL synchronize_seqscans = off",
                "SET LOCAL max_parallel_workers_per_gather = 0",
            ):
                cursor.adbc_statement.set_sql_query(statement)
                cursor.adbc_statement.execute_update()
            cursor.execute("SELECT txid_current_snapshot()::text")
            self.snapshot = f"postgresql:{cursor.fetchall()[0][0]}"

    def list_tables(self) -> list[tuple[str, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(_TABLES_QUERY)
            return sorted(cursor.fetchall())

    def list_columns(self, query: str) -> list[str]:
        with self._connection.cursor() as cursor:
            return cursor.adbc_execute_schema(f"SELECT * FROM {format_subquery(query)} AS source").names

    def read_rows(
        self, query: str, indices: Sequence[int], row_limit: int | None
    ) -> Generator[pa.RecordBatch]:
        aliases = ", ".join(f"c{index}" for index in range(len(self.list_columns(query))))
        names = [f"c{index}" for index in indices]
        type_names = self._list_types(f"{format_subquery(query, 0)} AS source({aliases})", names)
        columns = ", ".join(map(_format_column, names, type_names, strict=True))
        with self._connection.cursor() as cursor:
            cursor.adbc_statement.set_options(
                **{StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(_BATCH_BYTES)}
            )
            cursor.execute(f"SELECT {columns} FROM {format_subquery(query, row_limit)} AS source({aliases})")
            reader = cursor.fetch_record_batch()
            yield pa.RecordBatch.from_pylist([], reader.schema)
            yield from reader

    def _list_types(self, empty_table: str, names: Sequence[str]) -> Sequence[str]:
        """Return the SQL type of each column, which Arrow's does not determine: `money` is an int64."""
        # COALESCE replaces a domain with its base type.
        columns = ", ".join(f"pg_typeof(COALESCE({name}, NULL))::text AS {name}" for name in names)
        with self._connection.cursor() as cursor:
            cursor.execute(f"SELECT {columns} FROM (SELECT) AS one_row LEFT JOIN {empty_table} ON true")
            return cursor.fetchall()[0]


def _format_column(name: str, type_name: str) -> str:
    """Return the expression to select. The server formats the types that ADBC returns in a binary form."""
    if type_name in _NATIVE_TYPES:
        return name
    if type_name in _DATE_TYPES:
        return (
            f"CASE WHEN {name} < {_MIN_DATE} THEN {_MIN_DATE} WHEN {name} > {_MAX_DATE} THEN {_MAX_DATE} "
            f"ELSE {name} END"
        )
    if type_name == "money":  # its text has the currency symbol of the server's locale
        return f"{name}::numeric::text"
    return f"{name}::text[]" if type_name.endswith("[]") else f"{name}::text"


@contextmanager
def connect_postgresql(database: DatabaseUrl, action: str = "read") -> Iterator[dbapi.Connection]:
    """Connect in autocommit mode, and translate the errors of the whole context.

    Args:
        database: A resolved URL.
        action: The verb of error messages: "Cannot read URL".

    Raises:
        StoreError: The failure is transient, such as a dropped connection.
        InputError: A retry would fail too.
    """
    location, _, parameters = database.template.partition("?")
    url = f"{location}?{_DEFAULT_PARAMETERS}&{parameters}".rstrip("&")
    try:
        with connect(url, autocommit=True) as connection:
            yield connection
    except (dbapi.Error, OSError, pa.ArrowException) as error:
        message = " ".join(_ERROR_DETAILS.sub("", database.redact_message(str(error))).split())
    else:
        return
    # Raised outside the handler, so that the driver's error, which may have the password, is not its context.
    error_type = InputError if _PERMANENT_ERROR.search(message) else StoreError
    raise error_type(f"Cannot {action} {database}: {message}") from None


@contextmanager
def begin_transaction(database: DatabaseUrl) -> Iterator[_Transaction]:
    """Begin a read-only transaction at a resolved URL."""
    with connect_postgresql(database) as connection:
        yield _Transaction(connection)
