"""The stage that computes top-k neighbor tables: exact, incremental or approximate."""
