"""The reference terms: the aligned vector that each frequent term had when it was first recorded.

A chain of rotations, each fitted only to the previous version, drifts: a direction that leaves the truncated
SVD and later returns is mapped to another direction of the frame. Fitting to the reference terms as well
prevents that.

They derive from earlier bases, which may have been computed with an object that is later erased. An erasure
therefore deletes them, and the next build takes them from the version before it.
"""

import numpy as np

from lsa_pipeline.errors import NotFoundError, StoreError
from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.pipeline.stages.plan_input import InputPlan
from lsa_pipeline.sources import Shard
from lsa_pipeline.store import Store
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.utils.arrow import deserialize_ipc, get_vector_matrix


def may_store_reference_terms(plan: InputPlan) -> bool:
    """Return false during an erasure, and if ids are row numbers, which are erased by garbage collection."""
    return not plan.has_pending_erasure and all(
        shard.source.id or all(split.is_document for split in shard.splits)
        for shard in plan.shards
        if isinstance(shard, Shard)
    )


def read_reference_terms(build: BuildFiles, file: StoredFile | None) -> np.ndarray | None:
    """Return the vectors of the first terms of the build's vocabulary, unless they are deleted or damaged."""
    try:
        return get_vector_matrix(deserialize_ipc(build.read(file, verify=True))) if file else None
    except (StoreError, NotFoundError) as error:
        if error.__cause__:  # storage is unavailable
            raise
        return None


def delete_reference_terms(store: Store) -> None:
    """Delete the reference terms of every version."""
    for version in store.list_versions():
        if (frame := version.manifest.frame) and frame.reference_terms:
            version.directory.delete([frame.reference_terms.path])
