"""The Prefect events of a publication: one that downstream flows can trigger on, and the asset lineage."""

import re
from collections.abc import Sequence
from uuid import NAMESPACE_URL, uuid5

from lsa_pipeline.flows.labels import get_first_start_time
from prefect.assets import Asset
from prefect.context import AssetContext, FlowRunContext
from prefect.events import emit_event
from prefect.states import Completed

from lsa_pipeline.api import BuildSummary
from lsa_pipeline.config import Config
from lsa_pipeline.filesystem import open_directory
from lsa_pipeline.sources import Source
from lsa_pipeline.store import Store
from lsa_pipeline.utils.hashing import compute_checksum

PUBLISHED_EVENT = "lsa.version.published"
_MAX_KEY_LENGTH = 480  # Prefect allows 512 characters


def get_asset_key(location: str) -> str:
    """Return the Prefect asset key of a store or a source, which is also its resource id in events.

    Args:
        location: A path or a URL.

    Returns:
        The URL without credentials, or a path's `file://` URL. If Prefect would reject it, each character
        that it forbids becomes `_`, and a checksum is appended.
    """
    url = location if "://" in location else f"file://{open_directory(location).url}"
    if url.startswith(("http://", "https://", "postgresql://")):
        url = re.sub(r"(?<=://)[^/]*@|\?.*", "", url)  # a query string can hold a signature or a password
    key = re.sub(r"""[\s\0#?&%"'<>\[\]{}|\\^`]""", "_", url := url.rstrip("/"))[:_MAX_KEY_LENGTH]
    return key if key == url else f"{key}~{compute_checksum(url.encode(errors='replace'))[:8]}"


def emit_publication_events(config: Config, summary: BuildSummary) -> None:
    """Emit the events if this run, or an earlier attempt of it, published the current version."""
    if summary.outcome != "published" and not _is_published_by_earlier_attempt(summary):
        return
    store_key, manifest = get_asset_key(summary.store), summary.manifest
    payload = {
        "store": summary.store,
        "version": summary.version,
        "basis_id": manifest.basis.id,
        "frame_id": manifest.frame_id,
        "objects": {kind: files.count for kind, files in manifest.kinds.items()},
    }
    # A materializing task would also report a build that was superseded or had nothing to publish.
    AssetContext(
        direct_asset_dependencies={
            Asset(key=get_asset_key(url)) for source in config.sources for url in _list_locations(source)
        },
        downstream_assets={Asset(key=store_key)},
        materialized_by="lsa-pipeline",
        materialization_metadata={store_key: payload},
    ).emit_events(Completed())
    emit_event(
        PUBLISHED_EVENT,
        resource={"prefect.resource.id": store_key},
        payload=payload,
        id=uuid5(NAMESPACE_URL, f"{store_key} {summary.version} {manifest.created}"),
    )


def _list_locations(source: Source) -> Sequence[str]:
    if source.database:
        return [str(source.database.resolve())]
    return [f"memory://{source.kind}"] if source.is_stream else source.path


def _is_published_by_earlier_attempt(summary: BuildSummary) -> bool:
    """An attempt that was interrupted after its commit leaves the next one with unchanged input."""
    context = FlowRunContext.get()
    start_time = get_first_start_time(context.flow_run) if context and context.flow_run else None
    if summary.outcome != "unchanged" or not start_time:
        return False
    return Store(summary.store).get_version(summary.version).published_at > start_time
