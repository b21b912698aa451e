"""An approximate join: each row is compared only with the members of the clusters that it probes."""

import numpy as np

from lsa_pipeline.linalg.top_k.tile_join import JoinOperand, join_tiles

CLUSTER_DTYPE = np.int16  # NumPy sorts it with a radix sort
MAX_CLUSTER_COUNT = np.iinfo(CLUSTER_DTYPE).max
NO_CLUSTER = -1


def join_clusters(
    left: JoinOperand, probes: np.ndarray, right: JoinOperand, labels: np.ndarray, *, exclude_self: bool
) -> None:
    """Join each row of `left` with the rows of `right` in its probed clusters, and update both heaps.

    Args:
        left: The probing rows.
        probes: Shape (left row count, probe count): each row's clusters, nearest first, or `NO_CLUSTER`.
        right: The members. If it is `left`, each member's first probe must be its cluster or `NO_CLUSTER`.
        labels: Shape (right row count,): each row's cluster, or `NO_CLUSTER` if it is not a member.
        exclude_self: Whether vectors of equal rank are the same object, and thus not neighbors.
    """
    cluster_count = int(labels.max(initial=NO_CLUSTER)) + 1
    members, member_offsets = _sort_by_cluster(labels, cluster_count)
    # The nearest clusters go first, since they raise the thresholds most. Within a cluster every pair of
    # members occurs twice, so only the rows collect neighbors.
    passes = (probes[:, :1], right.with_heaps(None) if right is left else right), (probes[:, 1:], right)
    for pass_probes, pass_right in passes:
        indices, offsets = _sort_by_cluster(pass_probes.ravel(), cluster_count)
        tiles = np.column_stack([offsets[:-1], offsets[1:], member_offsets[:-1], member_offsets[1:]])
        rows = indices // max(1, pass_probes.shape[1])
        tiles = tiles[offsets[:-1] < offsets[1:]]
        join_tiles(left, rows, pass_right, members, tiles, exclude_self=exclude_self, may_repeat=exclude_self)


def _sort_by_cluster(labels: np.ndarray, cluster_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of `labels` sorted by cluster, and where each cluster starts and the last stops."""
    indices = np.flatnonzero((labels != NO_CLUSTER) & (labels < cluster_count))
    clusters = labels[indices]
    offsets = np.zeros(cluster_count + 1, np.intp)
    np.cumsum(np.bincount(clusters, minlength=cluster_count), out=offsets[1:])
    return indices[np.argsort(clusters, kind="stable")], offsets
