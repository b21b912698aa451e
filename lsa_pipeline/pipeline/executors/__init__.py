"""Executors, which run the tasks of a stage on threads, on local processes or on a Dask cluster."""
