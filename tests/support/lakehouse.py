"""Writers of Iceberg tables and SQLite databases."""

import sqlite3
from contextlib import closing, contextmanager

from pyiceberg.catalog.sql import SqlCatalog


@contextmanager
def create_iceberg_table(root, schema, **properties):
    """Yield an empty table at `root`, in a catalog that lasts as long as the context."""
    with SqlCatalog("test", uri="sqlite:///:memory:", **properties) as catalog:
        catalog.create_namespace("test")
        yield catalog.create_table(
            "test.table", schema, location=root if isinstance(root, str) else root.as_uri()
        )


def run_sqlite(path, script):
    """Run `script` on the database at `path`, and return its URL."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return f"sqlite:///{path}"
