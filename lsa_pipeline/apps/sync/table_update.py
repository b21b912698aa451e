"""The update of one table: stage its differences in temporary tables, apply them, and index its vectors."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lsa_pipeline.apps.sync.session import Session, quote_identifier
from lsa_pipeline.apps.sync.tables import MirroredTable, format_name
from lsa_pipeline.utils.arrow import numpy_to_arrow

MAX_INDEXED_DIMENSIONS = 2000  # the limit of pgvector's HNSW index
# An insertion into an HNSW index costs several times a row's share of building the index.
_REINDEX_FRACTION = 0.2
_MIN_REINDEX_ROWS = 1000


class RowCounts(NamedTuple):
    total: int
    written: int
    deleted: int


class TableUpdate:
    """Makes one table equal to `table`.

    Args:
        session: The session that owns the temporary tables.
        schema: The name of the table's schema.
        table: The expected definition and rows.
        tolerance: The largest difference of a vector or a score that is not written.
        number: Distinguishes this update's temporary tables from those of others in the session.
    """

    def __init__(
        self, session: Session, schema: str, table: MirroredTable, tolerance: float, number: int
    ) -> None:
        self.table, self._session, self._tolerance = table, session, tolerance
        self._target = quote_identifier(schema, table.name)
        self._index_name = format_name("hnsw", table.name)
        self._qualified_index = quote_identifier(schema, self._index_name)
        self._staged, self._stale = f"staged_{number}", f"stale_{number}"
        self._keys = ", ".join(column.name for column in table.keys)
        self._key_match = " AND ".join(f"staged.{name} = stored.{name}" for name, *_ in table.keys)
        [(self.exists, stored_dimensions)] = session.fetch_rows(
            "SELECT to_regclass($1) IS NOT NULL, "
            "(SELECT atttypmod FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = 'vector')",
            self._target,
        )
        self._changes_dimensions = self.exists and table.dimensions not in (None, stored_dimensions)
        self._row_count = self._staged_count = self._stale_count = 0

    def stage_differences(self) -> None:
        """Send the rows whose hash the table lacks, and the table's hashes that no row has any more."""
        session, table = self._session, self.table
        columns = ", ".join(f"{column.name} {column.transfer_type}" for column in table.keys + table.values)
        session.execute(f"CREATE TEMPORARY TABLE {self._staged} ({columns}, row_hash bigint)")
        session.execute(f"CREATE TEMPORARY TABLE {self._stale} (row_hash bigint)")
        stored = np.zeros(0, np.int64)
        if self.exists:
            stored = np.sort(session.fetch_integers(f"SELECT row_hash FROM {self._target}"))
        is_stale = np.ones(len(stored), bool)
        for batch in table.iter_batches():
            hashes = batch.hashes.view(np.int64)
            indices = np.searchsorted(stored, hashes)
            is_stored = indices < len(stored)
            is_stored[is_stored] = stored[indices[is_stored]] == hashes[is_stored]
            is_stale[indices[is_stored]] = False
            if len(rows := np.flatnonzero(~is_stored)):
                converted = batch.select_rows(rows).append_column("row_hash", numpy_to_arrow(hashes[rows]))
                session.append_rows(self._staged, converted)
            self._row_count += len(hashes)
            self._staged_count += len(rows)
        self._stale_count = int(is_stale.sum())
        session.append_rows(self._stale, pa.table({"row_hash": numpy_to_arrow(stored[is_stale])}))
        session.execute(f"ANALYZE {self._staged} ({self._keys}), {self._stale}")

    def drop_index_if_faster(self) -> None:
        """Drop the vector index if building it again is faster than updating it, and no reader holds it."""
        from adbc_driver_manager import Error

        threshold = max(_MIN_REINDEX_ROWS, _REINDEX_FRACTION * self._row_count)
        if not (self.exists and self.table.dimensions) or self._staged_count < threshold:
            return
        if self._session.fetch_rows(f"SELECT count(*) {self._select_differing_rows()}")[0][0] >= threshold:
            # Other queries queue behind this lock request, so it must not wait for a long transaction.
            self._session.execute("SET lock_timeout = '1s'")
            with suppress(Error):
                self._session.execute(f"DROP INDEX IF EXISTS {self._qualified_index}")
            self._session.execute("RESET lock_timeout")

    def apply_differences(self) -> RowCounts:
        """Write the staged differences. Call it within a transaction."""
        session, table, target = self._session, self.table, self._target
        columns = table.keys + table.values
        if not self.exists:
            definitions = ", ".join(f"{column.name} {column.sql_type}" for column in columns)
            session.execute(f"CREATE TABLE {target} ({definitions}, row_hash bigint NOT NULL DEFAULT 0)")
            # Autovacuum would copy sampled values to pg_statistic, where they would outlast an erasure.
            settings = ", ".join(f"ALTER {column.name} SET STATISTICS 0" for column in table.values)
            session.execute(f"ALTER TABLE {target} {settings}")
        elif self._changes_dimensions:
            session.execute(f"DROP INDEX IF EXISTS {self._qualified_index}")
            session.execute(f"ALTER TABLE {target} ALTER vector TYPE vector({table.dimensions}) USING NULL")
        deleted_count = self._stale_count and session.execute(
            f"DELETE FROM {target} AS stored WHERE row_hash IN (SELECT row_hash FROM {self._stale}) "
            f"AND NOT EXISTS (SELECT FROM {self._staged} AS staged WHERE {self._key_match})"
        )
        names = [*(column.name for column in columns), "row_hash"]
        values = ", ".join(f"staged.{column.name}::{column.sql_type}" for column in columns)
        assignments = ", ".join(f"{name} = excluded.{name}" for name in names[len(table.keys) :])
        written_count = self._staged_count and session.execute(
            f"INSERT INTO {target} ({', '.join(names)}) "
            f"SELECT {values}, staged.row_hash {self._select_differing_rows()}"
            + (f" ON CONFLICT ({self._keys}) DO UPDATE SET {assignments}" if self.exists else "")
        )
        if not self.exists:
            session.execute(f"ALTER TABLE {target} ADD PRIMARY KEY ({self._keys})")
        if written_count or deleted_count:
            self._analyze_keys()
        return RowCounts(self._row_count, written_count, deleted_count)

    def create_index(self) -> None:
        """Create the vector index if it is missing. Readers are not blocked."""
        if self.table.dimensions and self.table.dimensions <= MAX_INDEXED_DIMENSIONS:
            self._session.execute(
                f"CREATE INDEX IF NOT EXISTS {quote_identifier(self._index_name)} ON {self._target} "
                "USING hnsw (vector vector_cosine_ops)"
            )

    def _analyze_keys(self) -> None:
        """Update the planner's statistics, which also replaces the ids that pg_statistic has sampled."""
        session, target = self._session, self._target
        if not self._row_count:  # ANALYZE would keep the old statistics of an empty table
            empty_keys = ", ".join("''" for _ in self.table.keys)
            session.execute(f"INSERT INTO {target} ({self._keys}) VALUES ({empty_keys})")
        session.execute(f"ANALYZE {target} ({self._keys})")
        if not self._row_count:
            session.execute(f"DELETE FROM {target}")

    def _select_differing_rows(self) -> str:
        """Return the FROM and WHERE clauses for the staged rows that are new or exceed the tolerance."""
        if not self.exists or self._changes_dimensions:
            return f"FROM {self._staged} AS staged WHERE true"
        conditions = [f"stored.{self.table.keys[0].name} IS NULL"] + [
            column.differs.format(
                new=f"staged.{column.name}::{column.sql_type}",
                old=f"stored.{column.name}",
                tolerance=float(self._tolerance),
            )
            for column in self.table.values
        ]
        return (
            f"FROM {self._staged} AS staged LEFT JOIN {self._target} AS stored ON {self._key_match} "
            f"WHERE {' OR '.join(conditions)}"
        )
