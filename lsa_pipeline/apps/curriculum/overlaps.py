"""The overlap of courses, tests and occupations, its plots, and candidates for merging."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lsa_pipeline.apps.clusters import get_labels
from lsa_pipeline.apps.curriculum.content import TextUnit, require_texts
from lsa_pipeline.apps.curriculum.descriptions import split_descriptions
from lsa_pipeline.apps.curriculum.merging import MERGE_THRESHOLD, compute_sameness
from lsa_pipeline.apps.curriculum.similarity import create_scorer, fuse_with_encoder
from lsa_pipeline.errors import InputError
from lsa_pipeline.linalg.order_statistics import find_kth_largest
from lsa_pipeline.reporting import plots
from lsa_pipeline.space import Space
from lsa_pipeline.utils.results import ResultList, create_table_method

MAX_MATRIX_SIZE = 25_000_000
MAX_TOP = 10_000

_MAX_COMMON_WORDS = 5


@dataclass(frozen=True)
class Pair:
    """Two overlapping objects.

    Attributes:
        id: The row object's id.
        label: The row object's label.
        other_id: The column object's id.
        other_label: The column object's label.
        score: The cosine of their vectors, fused with the encoder's score if the space has one.
        sameness: The mean similarity of parts across the two objects, relative to that within each, at most
            1. Boilerplate is weighted down. None between different kinds, or if an object has fewer than two
            similar parts.
        merge: Whether `sameness` makes them candidates for merging.
        words: The words that contribute most to both objects.
    """

    id: str
    label: str
    other_id: str
    other_label: str
    score: float
    sameness: float | None
    merge: bool
    words: list[str]


@dataclass(frozen=True)
class Axis:
    """The objects along one axis of a score matrix.

    Attributes:
        kind: Their kind.
        ids: Their ids.
        labels: Their labels, in the order of `ids`.
    """

    kind: str
    ids: list[str]
    labels: list[str]

    def get_vectors(self, space: Space) -> np.ndarray:
        """Return the objects' vectors in `space`, of shape (len(ids), dimensions)."""
        return space.vectors(self.kind)[space.rows(self.kind, self.ids)]


@dataclass(frozen=True)
class Overlap:
    """The pairwise similarity of two sets of objects.

    Attributes:
        rows: The first set.
        columns: The second set; the same object as `rows` if a set is compared with itself.
        scores: The values of `Pair.score`, of shape (len(rows.ids), len(columns.ids)).
        pairs: The best pairs, in descending order of score.
    """

    rows: Axis
    columns: Axis
    scores: np.ndarray
    pairs: list[Pair]

    to_arrow = create_table_method("pairs")


@dataclass(frozen=True)
class PartPair:
    """Two similar parts of different objects.

    Attributes:
        part: A part of the first object.
        other: A part of the second object.
        score: Their similarity.
    """

    part: TextUnit
    other: TextUnit
    score: float


def overlap(
    space: Space,
    kind: str,
    to: str | None = None,
    ids: Sequence[str] = (),
    to_ids: Sequence[str] = (),
    *,
    top: int = 20,
    label: str | None = None,
) -> Overlap:
    """Compare the objects of a kind with each other, or with those of another kind.

    Args:
        space: An open space.
        kind: The kind of the rows.
        to: The kind of the columns; `kind` by default.
        ids: The row objects; all by default.
        to_ids: The column objects. Defaults to the row objects within one kind, and otherwise to all.
        top: The maximum number of pairs, from 1 to 10,000.
        label: A kept column that labels the objects, in whichever kind has it; the id by default.

    Returns:
        The score matrix and the best pairs.

    Raises:
        InputError: If `top` is out of range, there is only one object, or there are over 25 million pairs.
        NotFoundError: If a kind, an id or `label` is unknown.
    """
    _validate_top(top)
    to = to or kind
    labeled_kinds = [name for name in (kind, to) if label in space.columns(name)] or [kind]
    rows = _build_axis(space, kind, ids, label if kind in labeled_kinds else None)
    is_symmetric = to == kind and not to_ids
    columns = rows if is_symmetric else _build_axis(space, to, to_ids, label if to in labeled_kinds else None)
    if is_symmetric and len(rows.ids) < 2:
        raise InputError(f"Overlap requires two or more objects of the kind {kind!r}, or a second kind.")
    if len(rows.ids) * len(columns.ids) > MAX_MATRIX_SIZE:
        raise InputError(
            f"{len(rows.ids):,} by {len(columns.ids):,} objects exceeds the limit of {MAX_MATRIX_SIZE:,} "
            "pairs. Select fewer ids, or add an entry to `tables` in the configuration."
        )
    row_vectors, column_vectors = rows.get_vectors(space), columns.get_vectors(space)
    scores = row_vectors @ column_vectors.T
    if space.encoder:
        embeddings = (
            space.sentence_vectors(axis.kind)[space.rows(axis.kind, axis.ids)] for axis in (rows, columns)
        )
        scores = fuse_with_encoder(scores, space.sentence_likeness(*embeddings))
    scores = scores.clip(-1, 1)
    is_eligible = np.outer(row_vectors.any(axis=1), column_vectors.any(axis=1))
    if is_symmetric:
        is_eligible = np.triu(is_eligible, 1)
    elif to == kind:
        is_eligible &= np.array(rows.ids)[:, None] != np.array(columns.ids)
    cells = np.flatnonzero(is_eligible)
    cell_scores = scores.ravel()[cells]
    cells = cells[cell_scores >= find_kth_largest(cell_scores, top)]
    cells = cells[np.argsort(-scores.ravel()[cells], kind="stable")[:top]]
    index_pairs = [divmod(cell, len(columns.ids)) for cell in cells.tolist()]
    id_pairs = [(rows.ids[row], columns.ids[column]) for row, column in index_pairs]
    sameness_values = compute_sameness(space, kind, id_pairs) if to == kind else [None] * len(id_pairs)
    pairs = [
        Pair(
            id=rows.ids[row],
            label=rows.labels[row],
            other_id=columns.ids[column],
            other_label=columns.labels[column],
            score=float(scores[row, column]),
            sameness=sameness,
            merge=sameness is not None and sameness >= MERGE_THRESHOLD,
            words=_find_common_words(space, row_vectors[row], column_vectors[column]),
        )
        for (row, column), sameness in zip(index_pairs, sameness_values, strict=True)
    ]
    return Overlap(rows, columns, scores, pairs)


def closest_parts(
    space: Space, kind: str, id: str, to: str, to_id: str, top: int = 10
) -> ResultList[PartPair]:
    """Explain the overlap of two objects by greedily pairing their most similar passages, tasks or items.

    Args:
        space: An open space.
        kind: The first object's kind.
        id: The first object's id.
        to: The second object's kind.
        to_id: The second object's id.
        top: The maximum number of pairs, from 1 to 10,000.

    Returns:
        The pairs, in descending order of score. Each part occurs at most once.

    Raises:
        InputError: If `top` is out of range, an object has no text, or there are over 25 million pairs.
        NotFoundError: If a kind or an id is unknown.
    """
    _validate_top(top)
    parts, other_parts = (
        list(split_descriptions(space, require_texts(space, owner_kind, [owner])))
        for owner_kind, owner in ((kind, id), (to, to_id))
    )
    if len(parts) * len(other_parts) > MAX_MATRIX_SIZE:
        raise InputError(
            f"{len(parts):,} by {len(other_parts):,} parts exceeds the limit of {MAX_MATRIX_SIZE:,} pairs."
        )
    scorer = create_scorer(space, parts, other_parts)
    scores, pairs = scorer.score_rows(), list[PartPair]()
    while len(pairs) < top and scores.max() > 0:
        row, column = divmod(int(scores.argmax()), len(other_parts))
        pairs.append(PartPair(parts[row], other_parts[column], float(scores[row, column])))
        scores[row], scores[:, column] = 0, 0
    return ResultList(pairs, PartPair)


def _validate_top(top: int) -> None:
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"Expected `top` to be from 1 to {MAX_TOP:,}, found {top}.")


def _build_axis(space: Space, kind: str, ids: Sequence[str], label: str | None) -> Axis:
    ids = list(dict.fromkeys(ids)) or sorted(space.ids(kind))
    return Axis(kind, ids, get_labels(space, kind, ids, label or "id"))


def _find_common_words(space: Space, vector: np.ndarray, other_vector: np.ndarray) -> list[str]:
    # Multiplying by the term vectors reconstructs each term's weight in an object.
    weights = (space.term_vectors @ vector).clip(0) * (space.term_vectors @ other_vector).clip(0)
    term_rows = np.flatnonzero(weights > weights.max() / 100)
    words = space.terms["word"].take(term_rows[np.argsort(-weights[term_rows], kind="stable")]).to_pylist()
    return [word for word in words if len(word) > 2 or not word.isdigit()][:_MAX_COMMON_WORDS]


def heat_map(space: Space, found: Overlap, most: int = 60) -> plots.Figure:
    """Plot the score matrix of an overlap, with similar objects adjacent.

    Args:
        space: The space that `found` was computed in.
        found: The result of `overlap`.
        most: The maximum number of objects on each axis. Those in the most similar pairs are selected.

    Returns:
        A figure for `lsa_pipeline.apps.pictures.save`.

    Raises:
        InputError: If all vectors on an axis are zero, or an axis would have more than 300 labels.
    """
    rows, columns = select_plot_indices(space, found, most)
    title = _format_title(found.rows, len(rows))
    if found.columns is not found.rows:
        title += f" against {_format_title(found.columns, len(columns))}"
    return plots.plot_heat_map(
        found.scores[np.ix_(rows, columns)],
        [found.rows.labels[row] for row in rows],
        [found.columns.labels[column] for column in columns],
        title,
    )


def tree(space: Space, found: Overlap, most: int = 60) -> plots.Figure:
    """Plot one dendrogram of the objects on both axes of `heat_map`.

    Args:
        space: The space that `found` was computed in.
        found: The result of `overlap`.
        most: The maximum number of objects from each axis.

    Returns:
        A figure for `lsa_pipeline.apps.pictures.save`.

    Raises:
        InputError: If fewer than 2 objects have a nonzero vector, or there would be more than 300 labels.
    """
    leaves, has_two_kinds = {}, found.rows.kind != found.columns.kind
    for axis, indices in zip(
        (found.rows, found.columns), select_plot_indices(space, found, most), strict=True
    ):
        prefix = f"{axis.kind}: " if has_two_kinds else ""
        for index, vector in zip(indices, axis.get_vectors(space)[indices], strict=True):
            leaves[axis.kind, axis.ids[index]] = prefix + axis.labels[index], vector
    if len(leaves) < 2:
        raise InputError(
            f"A dendrogram requires two or more objects with nonzero vectors, found {len(leaves)}."
        )
    labels, vectors = zip(*leaves.values(), strict=True)
    title = (
        f"{found.rows.kind} and {found.columns.kind}"
        if has_two_kinds
        else _format_title(found.rows, len(leaves))
    )
    return plots.plot_dendrogram(plots.compute_linkage(np.array(vectors)), labels, title)


def select_plot_indices(space: Space, overlap: Overlap, max_count: int = 60) -> tuple[np.ndarray, np.ndarray]:
    """Select the rows and columns of a score matrix to display.

    Args:
        space: The space that `overlap` was computed in.
        overlap: The result of `overlap`.
        max_count: The maximum number of indices on each axis.

    Returns:
        The row indices and the column indices, each in dendrogram order.

    Raises:
        InputError: If all vectors on an axis are zero.
    """
    from scipy.cluster.hierarchy import leaves_list  # slow to import

    def select_indices(axis: Axis, scores: np.ndarray) -> np.ndarray:
        vectors = axis.get_vectors(space)
        indices = np.flatnonzero(vectors.any(axis=1))
        if not len(indices):
            raise InputError(f"No selected {axis.kind} has a known word, so there is nothing to plot.")
        if overlap.columns is overlap.rows:
            priority = (scores - 2 * np.eye(len(scores), dtype=np.float32)).max(axis=1)
        else:  # prefer the nearest neighbor of each object on the other axis, even if its score is low
            priority = (scores / scores.max(axis=0).clip(1e-6)).max(axis=1) + 1e-3 * scores.max(axis=1)
        indices = indices[np.argsort(-priority[indices], kind="stable")[:max_count]]
        return indices[leaves_list(plots.compute_linkage(vectors[indices]))] if len(indices) > 1 else indices

    rows = select_indices(overlap.rows, overlap.scores)
    return rows, rows if overlap.columns is overlap.rows else select_indices(
        overlap.columns, overlap.scores[rows].T
    )


def _format_title(axis: Axis, plotted_count: int) -> str:
    if plotted_count == len(axis.ids):
        return axis.kind
    return f"{axis.kind} (the closest {plotted_count} of {len(axis.ids):,})"
