"""The current snapshot of a Delta Lake table, from its log."""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from lsa_pipeline.errors import InputError, StoreError
from lsa_pipeline.sources.remote_files import is_remote
from lsa_pipeline.sources.table_files import TableColumn, TableFile, TableSnapshot
from lsa_pipeline.utils.arrow import arrow_to_numpy

# Any other feature may change what the data files mean.
_SUPPORTED_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}


def load_snapshot(root: str) -> TableSnapshot:
    """Read the log of the table at `root`. Raises InputError, or StoreError if remote storage fails."""
    try:
        return _list_live_files(
            root, DeltaTable(_get_table_url(root), storage_options=_get_storage_options(root))
        )
    except (DeltaError, OSError, ValueError) as error:
        error_type = StoreError if is_remote(root) and isinstance(error, OSError) else InputError
        raise error_type(f"The Delta table {root} cannot be read: {error}") from error


def _get_table_url(root: str) -> str:
    return root if is_remote(root) else Path(root).as_uri()


def _get_storage_options(root: str) -> dict[str, str] | None:
    """Use the endpoint that the data files are read from, even if it has no TLS."""
    if not root.startswith("s3://"):
        return None
    from lsa_pipeline.filesystem.s3_client import get_s3_filesystem

    settings = get_s3_filesystem().s3.meta
    if settings.endpoint_url.endswith(".amazonaws.com"):
        return None
    return {
        "aws_endpoint_url": settings.endpoint_url,
        "aws_allow_http": "true",
        "aws_region": settings.region_name or "us-east-1",
    }


def _list_live_files(root: str, table: DeltaTable) -> TableSnapshot:
    features = set(table.protocol().reader_features or ())
    if unsupported := sorted(features - _SUPPORTED_FEATURES):
        raise InputError(
            f"The Delta table {root} uses features that cannot be read: {', '.join(unsupported)}."
        )
    metadata = table.metadata()
    mapping_mode = metadata.configuration.get("delta.columnMapping.mode", "none")
    columns = []
    for field, arrow_field in zip(table.schema().fields, pa.schema(table.schema().to_arrow()), strict=True):
        stored_name = (
            field.name if mapping_mode == "none" else field.metadata["delta.columnMapping.physicalName"]
        )
        is_stored = field.name not in metadata.partition_columns
        field_id = (
            int(field.metadata["delta.columnMapping.id"]) if mapping_mode == "id" and is_stored else None
        )
        columns.append(
            TableColumn(field.name, arrow_field.type, (stored_name,) if is_stored else (), field_id)
        )

    def resolve_path(url: str) -> str:
        path = unquote(url.removeprefix(table.table_uri)).replace("s3a://", "s3://", 1)
        return re.sub("^file:/+", "/", path) if re.match(r"\w+:/|/", path) else f"{root}/{path}"

    bitmaps = {}
    for batch in (
        pa.RecordBatchReader.from_stream(table.deletion_vectors()) if "deletionVectors" in features else ()
    ):
        for url, is_live in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            bitmaps[resolve_path(url)] = np.packbits(~arrow_to_numpy(is_live.values)).tobytes()
    actions = pa.table(table.get_add_actions())
    names = [name for name in ("path", "partition", "deletion_vector") if name in actions.column_names]
    files, shared_columns = {}, tuple(columns)
    for action in actions.select(names).to_pylist():
        path = resolve_path(action["path"])
        if action.get("deletion_vector") and path not in bitmaps:
            raise InputError(f"The Delta table {root} cannot be read: {path} lacks its deletion vector.")
        files[path] = TableFile(
            shared_columns, tuple((action.get("partition") or {}).items()), bitmaps.get(path, b"")
        )
    return TableSnapshot(f"delta:{table.version()}", files)
