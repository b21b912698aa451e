"""K-means clusters of a kind's objects, with dendrograms and two-dimensional maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from lsa_pipeline.errors import InputError, NotFoundError, suggest_name
from lsa_pipeline.reporting import plots
from lsa_pipeline.space import Space
from lsa_pipeline.utils.results import convert_rows

MAX_CLUSTERS = 1000
MAX_MAP_POINTS = 2000  # a larger kind is sampled

_MAX_CLUSTER_WORDS = 6
_CHUNK_ROWS = 8192
_MAX_ITERATIONS = 30
_MIN_TSNE_ROWS = 50


@dataclass(frozen=True)
class Cluster:
    """One cluster.

    Attributes:
        number: The 1-based rank by descending size.
        words: The words that most distinguish it from the rest of the kind.
        ids: Its objects, by descending cosine with the centroid.
        scores: Those cosines.
    """

    number: int
    words: list[str]
    ids: list[str]
    scores: list[float]

    @property
    def name(self) -> str:
        """The number and the first three words."""
        return f"{self.number}: {', '.join(self.words[:3])}"


@dataclass(frozen=True)
class Clustering:
    """The result of `cluster`.

    Attributes:
        kind: The clustered kind.
        clusters: The clusters, by descending size.
        unplaced: The ids of the objects with a zero vector, which are in no cluster.
    """

    kind: str
    clusters: list[Cluster]
    unplaced: list[str]

    def to_arrow(self) -> pa.Table:
        """Return a table with the id, score, cluster and cluster words of each clustered object."""
        rows = [
            (id, score, cluster.number, cluster.words)
            for cluster in self.clusters
            for id, score in zip(cluster.ids, cluster.scores, strict=True)
        ]
        return convert_rows(rows, id=str, score=float, cluster=int, words=list[str])


@dataclass(frozen=True)
class MapLayout:
    """The result of `compute_layout`."""

    ids: list[str]  # the most central object of each cluster first
    points: np.ndarray  # shape (len(ids), 2)
    clusters: list[Cluster]  # each object's cluster


def cluster(
    space: Space, kind: str, count: int | None = None, seed: int = 0, *, sample_size: int = 10_000
) -> Clustering:
    """Cluster the objects of a kind with k-means.

    Args:
        space: The space.
        kind: The kind to cluster.
        count: The number of clusters. The default is `sqrt(object_count / 2)`, limited to the range 2 to 20.
        seed: The random seed.
        sample_size: The number of objects on which the initial centroids are fitted.

    Returns:
        The clusters; fewer than `count` if there are fewer distinct vectors.

    Raises:
        InputError: `count` is out of range.
        NotFoundError: `kind` is unknown.
    """
    ids, vectors = np.array(space.ids(kind), object), space.vectors(kind)
    is_nonzero = vectors.any(axis=1)
    # Sorted by id, so that the result does not depend on the order of the input.
    rows = np.flatnonzero(is_nonzero)[np.argsort(ids[is_nonzero])]
    zero_vector_ids, ids, vectors = ids[~is_nonzero].tolist(), ids[rows], vectors[rows]
    count = int(np.clip(round((len(ids) / 2) ** 0.5), 2, 20)) if count is None else count
    if not 2 <= count <= min(len(ids), MAX_CLUSTERS):
        raise InputError(
            f"Cannot make {count:,} clusters: expected from 2 to {MAX_CLUSTERS:,}, "
            f"and no more than the {len(ids):,} {kind} objects with a nonzero vector."
        )
    labels = _fit_kmeans(vectors, count, seed, sample_size)
    groups = sorted((np.flatnonzero(labels == label) for label in np.unique(labels)), key=len, reverse=True)
    centroids = np.array([vectors[group].mean(axis=0) for group in groups])
    # Multiplying by the transposed term vectors reconstructs each term's weight.
    term_weights = (centroids - vectors.mean(axis=0) * (len(groups) > 1)) @ space.term_vectors.T
    clusters = []
    for number, (group, centroid, weights) in enumerate(zip(groups, centroids, term_weights, strict=True), 1):
        scores = (vectors[group] @ centroid / np.linalg.norm(centroid)).clip(-1, 1)
        order, top_terms = np.argsort(-scores, kind="stable"), np.argsort(-weights)[:_MAX_CLUSTER_WORDS]
        words = [
            space.terms["word"][term].as_py() for term in top_terms if weights[term] >= weights.max() / 10
        ]
        clusters.append(Cluster(number, words, ids[group[order]].tolist(), scores[order].tolist()))
    return Clustering(kind, clusters, zero_vector_ids)


def _fit_kmeans(vectors: np.ndarray, count: int, seed: int, sample_size: int) -> np.ndarray:
    """Return labels. The best of four scikit-learn runs on a sample initializes dask-ml on all rows."""
    from sklearn.cluster import KMeans

    sample = vectors[_sample_indices(len(vectors), sample_size, seed)]
    count = min(count, len(set(map(bytes, sample.round(5) + 0))))  # adding 0 converts -0.0 to 0.0
    with threadpool_limits(1, "blas"):  # idle BLAS threads would spin and compete with OpenMP's
        initial_model = KMeans(count, n_init=4, max_iter=_MAX_ITERATIONS, random_state=seed).fit(sample)
    if len(sample) == len(vectors) and initial_model.n_iter_ < _MAX_ITERATIONS:
        return initial_model.labels_

    import dask.array as da
    from dask_ml.cluster import KMeans as DaskKMeans

    model = DaskKMeans(count, init=initial_model.cluster_centers_, max_iter=_MAX_ITERATIONS, tol=1e-4 * count)
    with threadpool_limits(1):  # Dask's threads already occupy all cores
        return np.asarray(model.fit(da.from_array(vectors, (_CHUNK_ROWS, -1), name=False)).labels_)


def get_column_values(space: Space, kind: str, ids: Sequence[str], column: str) -> list[str]:
    """Return each object's value in `column` as a string; "" for a null."""
    if column not in (columns := space.columns(kind)):
        raise NotFoundError(f"The kind {kind!r} has no column {column!r}. {suggest_name(column, columns)}")
    values = space.objects(kind)[column].take(space.rows(kind, ids)).to_pylist()
    return ["" if value is None else str(value) for value in values]


def get_labels(space: Space, kind: str, ids: Sequence[str], column: str = "id") -> list[str]:
    """Return each object's value in `column`, or its id if the value is empty."""
    return [value or id for id, value in zip(ids, get_column_values(space, kind, ids, column), strict=True)]


def object_tree(space: Space, kind: str, ids: Sequence[str] = (), label: str = "id") -> plots.Figure:
    """Plot a dendrogram of objects.

    Args:
        space: The space.
        kind: The kind of the objects.
        ids: The objects. The default is all with a nonzero vector.
        label: The column that labels the leaves.

    Returns:
        The figure.

    Raises:
        InputError: There are too few or too many objects, or one of `ids` has a zero vector.
        NotFoundError: `kind`, an id or `label` is unknown.
    """
    ids, vectors = _select_objects(space, kind, ids, plots.MAX_LABELS)
    return plots.plot_dendrogram(plots.compute_linkage(vectors), get_labels(space, kind, ids, label), kind)


def cluster_tree(space: Space, clustering: Clustering) -> plots.Figure:
    """Plot a dendrogram of the clusters' centroids, for a kind that is too large for `object_tree`.

    Args:
        space: The space.
        clustering: The result of `cluster`.

    Returns:
        The figure.

    Raises:
        InputError: There is only one cluster.
    """
    kind, clusters = clustering.kind, clustering.clusters
    if len(clusters) < 2:
        raise InputError(f"All the {kind} objects have the same vector, so there is no tree to draw.")
    centroids = np.array(
        [space.vectors(kind)[space.rows(kind, group.ids)].mean(axis=0) for group in clusters]
    )
    labels = [f"{group.name} ({len(group.ids):,})" for group in clusters]
    return plots.plot_dendrogram(plots.compute_linkage(centroids), labels, f"Clusters of {kind}")


def project_to_plane(vectors: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return shape (len(vectors), 2): by t-SNE, which preserves neighbors, or for few vectors by PCA."""
    if len(vectors) < _MIN_TSNE_ROWS or vectors.shape[1] <= 2 or np.ptp(vectors, axis=0).max() <= 1e-5:
        return plots.project_principal_components(vectors)
    from sklearn.manifold import TSNE

    return TSNE(perplexity=min(30, len(vectors) / 5), max_iter=500, random_state=seed).fit_transform(vectors)


def compute_layout(
    space: Space, clustering: Clustering, ids: Sequence[str] = (), max_points: int = MAX_MAP_POINTS
) -> MapLayout:
    """Project the objects `ids` to a plane; by default all clustered objects, or a sample of `max_points`."""
    members = {id: (rank, group) for group in clustering.clusters for rank, id in enumerate(group.ids)}
    member_ids = list(members)
    ids = ids or [member_ids[index] for index in _sample_indices(len(members), max_points, 0)]
    ids, vectors = _select_objects(space, clustering.kind, ids, max_points)
    order = sorted(range(len(ids)), key=lambda index: (members[ids[index]][0], members[ids[index]][1].number))
    ids = [ids[index] for index in order]
    return MapLayout(ids, project_to_plane(vectors[order]), [members[id][1] for id in ids])


def object_map(
    space: Space, clustering: Clustering, ids: Sequence[str] = (), label: str = "id"
) -> plots.Figure:
    """Plot objects in two dimensions, colored by cluster. Central objects have priority for labels.

    Args:
        space: The space.
        clustering: The result of `cluster`.
        ids: The objects. The default is all, or a sample of 2,000.
        label: The column that labels the points.

    Returns:
        The figure.

    Raises:
        InputError: There are too few or too many objects, or one of `ids` has a zero vector.
        NotFoundError: An id or `label` is unknown.
    """
    kind, layout = clustering.kind, compute_layout(space, clustering, ids)
    ids, total = layout.ids, sum(len(group.ids) for group in clustering.clusters)
    title = kind if len(ids) == total else f"{kind}: {len(ids):,} of {total:,}"
    labels = get_labels(space, kind, ids if len(ids) <= 100 else ids[: 2 * len(clustering.clusters)], label)
    return plots.plot_scatter(layout.points, labels, [group.name for group in layout.clusters], title)


def _select_objects(
    space: Space, kind: str, ids: Sequence[str], max_count: int
) -> tuple[list[str], np.ndarray]:
    """Return the distinct `ids`, by default all with a nonzero vector, and their vectors."""
    vectors, all_ids = space.vectors(kind), space.ids(kind)
    is_nonzero = np.asarray(vectors.any(axis=1))
    rows = space.rows(kind, dict.fromkeys(ids)) if ids else np.flatnonzero(is_nonzero)
    for row in rows[~is_nonzero[rows]]:
        raise InputError(f"The {kind} {all_ids[row]!r} has no known word, so its vector is zero.")
    if not 2 <= len(rows) <= max_count:
        raise InputError(f"Expected from 2 to {max_count:,} objects for this plot, found {len(rows):,}.")
    return [all_ids[row] for row in rows], vectors[rows]


def _sample_indices(count: int, sample_size: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(count)[:sample_size])
