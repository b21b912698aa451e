"""The drivers of SQL sources."""
