"""Importing this module prepares a local worker process, or the server that forks them, for its tasks."""

import gc
from importlib import import_module

# Imports allocate many objects and little garbage, and a task's arrays are freed by reference counting.
gc.set_threshold(200_000)
for _module in (
    "distributed",
    "pyarrow.parquet",
    "lsa_pipeline.pipeline.compositions",
    "lsa_pipeline.pipeline.executors.dask_cluster",
):
    import_module(_module)
import_module("lsa_pipeline.utils.arrow").disable_pandas_integration()
gc.freeze()  # a collection would copy the pages that a forked worker shares
