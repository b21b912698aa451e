"""Keep tables in PostgreSQL with pgvector equal to a store's current version."""

from lsa_pipeline.apps.sync.runner import (
    DEFAULT_SCHEMA,
    DEFAULT_TOLERANCE,
    SyncResult,
    TableSync,
    sync_database,
)

__all__ = ["DEFAULT_SCHEMA", "DEFAULT_TOLERANCE", "SyncResult", "TableSync", "sync_database"]
