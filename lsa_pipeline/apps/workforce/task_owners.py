"""The occupations, duties or other objects that give each task its context."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csc_array, csr_array, eye_array, vstack

from lsa_pipeline.apps.workforce.array_operations import find_entries, reduce_row_maxima, select_top_rows
from lsa_pipeline.space import fuse_encoder_scores, is_title_column
from lsa_pipeline.utils.concurrency import locked_cached_property

if TYPE_CHECKING:
    from lsa_pipeline.apps.workforce.task_list import TaskList
    from lsa_pipeline.apps.workforce.workforce import Workforce

_MAX_OWNERS_PER_TASK = 16  # a task that more objects share does not indicate any of them
_SOFTMAX_TEMPERATURE = 0.1  # as a fraction of the best score
_SCORE_SMOOTHING = 0.02
_BEST_OWNER_COUNT = 12


class TaskOwners:
    """The objects whose search scores stand for the tasks that they own, and each person's share in them.

    They are the work kinds with titles or descriptions; else the one with the fewest objects; else the
    people's own records.

    Attributes:
        kinds: The owners' kinds. An owner's index is its position in the concatenation of these kinds.
        are_records: Whether each person is the only owner of their record.
        tasks: Shape (owner_count, task_count), positive where an owner has a task.
        affinities: Shape (person_count, owner_count), with 1 for a person's main owner.
    """

    def __init__(self, workforce: Workforce) -> None:
        self._space, self.kinds = workforce.space, _select_owner_kinds(workforce)
        self.are_records, self._has_free_text = self.kinds == [workforce.person], workforce.task is None
        self._terms, self._labels = workforce.terms, dict[int, str]()
        if self.are_records:
            self.tasks = workforce.records
            self.affinities = eye_array(workforce.person_count, dtype=np.float32, format="csr")
            return
        self.tasks = tasks = vstack(
            [workforce.get_task_shares(kind) for kind in self.kinds], format="csr"
        ).copy()
        owner_counts = np.bincount(tasks.indices, minlength=tasks.shape[1])
        tasks.data = (owner_counts[tasks.indices] <= _MAX_OWNERS_PER_TASK).astype(np.float32)
        tasks.eliminate_zeros()
        self.affinities = csr_array(workforce.records @ tasks.T, dtype=np.float32)
        data, offsets = self.affinities.data, self.affinities.indptr
        data /= np.repeat(reduce_row_maxima(data, offsets), np.diff(offsets))
        np.sqrt(data, out=data)

    def score_owners(self, texts: list[str]) -> Iterator[np.ndarray]:
        """Yield each text's non-negative scores, of shape (owner_count,), on a scale common to all texts."""
        if self._has_free_text:
            return self._score_free_text(texts)
        batches = (self._space.scores_many(texts, kind) for kind in self.kinds)
        return (np.maximum(np.concatenate(scores), 0) for scores in zip(*batches, strict=True))

    def _score_free_text(self, texts: list[str]) -> Iterator[np.ndarray]:
        """Use fixed weights, since those of the blended ranking depend on the query for a kind of texts."""
        space, [kind] = self._space, self.kinds
        batches = space.scores_many(texts, kind, "keyword"), space.scores_many(texts, kind, "cosine")
        embeddings = space.encode(texts) if space.encoder else None
        for index, (keyword_scores, cosines) in enumerate(zip(*batches, strict=True)):
            # The geometric mean, so that neither one word nor a loosely related topic suffices.
            cosines = np.maximum(cosines, _SCORE_SMOOTHING * (keyword_scores > 0))
            scores = np.sqrt((keyword_scores + _SCORE_SMOOTHING) * cosines)
            if embeddings is not None:
                [encoded] = space.sentence_likeness(embeddings[[index]], space.sentence_vectors(kind))
                scores = fuse_encoder_scores(scores, encoded)
            yield np.maximum(scores, 0, dtype=np.float32)

    def score_term_coverage(self, required: TaskList) -> np.ndarray:
        """Return each owner's BM25 score. Unlike the search score, it needs most of the terms to be high."""
        return self._terms.score_postings(self._postings, required.term_ids)

    def compute_agreement(self, owner_scores: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Return how close the owners at `indices` are to those with the best `owner_scores`, from 0 to 1.

        It is the squared cosine with the best ones, averaged under a softmax.
        """
        weights = np.exp((owner_scores / max(float(owner_scores.max()), 1e-9) - 1) / _SOFTMAX_TEMPERATURE)
        best, vectors = select_top_rows(weights, _BEST_OWNER_COUNT), self._vectors
        is_dense = len(indices) > len(vectors)
        cosines = vectors[best] @ (vectors if is_dense else vectors[indices]).T
        agreements = weights[best] @ np.square(np.maximum(cosines, 0)) / weights.sum()
        return agreements[indices] if is_dense else agreements

    @locked_cached_property
    def _postings(self) -> csc_array:
        records = (record for kind in self.kinds for record in self._space.objects(kind).to_pylist())
        labels = [f"{_find_title(record) or ''}\n{record['text'] or ''}" for record in records]
        return self._terms.index_groups(self.tasks, labels)

    @locked_cached_property
    def _vectors(self) -> np.ndarray:
        return np.concatenate([self._space.vectors(kind) for kind in self.kinds])

    def score_tasks(self, owner_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the task rows of the best owners, with each one's score as a fraction of the best."""
        best = select_top_rows(owner_scores, _BEST_OWNER_COUNT)[::-1]  # the best is assigned last
        entries, counts = find_entries(self.tasks.indptr, best)
        return self.tasks.indices[entries], (owner_scores[best] / owner_scores.max()).repeat(counts)

    def score_people(self, owner_scores: np.ndarray) -> np.ndarray:
        """Return each person's highest product of an affinity and its owner's score."""
        if self.are_records:
            return owner_scores
        # Most people have one owner, so a gather and a short scatter are faster than a reduction by row.
        main_owners, (rows, indices, affinities) = self._affinity_layers
        scores = np.append(owner_scores, np.float32(0)).take(main_owners)
        np.maximum.at(scores, rows, affinities * owner_scores.take(indices))
        return scores

    def find_best_owners(self, owner_scores: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the owner that gives each person at `rows` their score, or -1, and the affinity to it."""
        entries, counts = find_entries(self.affinities.indptr, rows)
        indices, affinities = self.affinities.indices[entries], self.affinities.data[entries]
        order = np.lexsort((affinities * owner_scores[indices], np.arange(len(rows)).repeat(counts)))
        best = np.where(counts > 0, np.append(order, 0)[counts.cumsum() - 1], -1)
        return np.append(indices, -1)[best], np.append(affinities, 0)[best]

    @locked_cached_property
    def _affinity_layers(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each person's main owner, or -1, and the coordinates and values of the other affinities."""
        entries = self.affinities.tocoo()
        rows, indices = (coordinates.astype(np.intp) for coordinates in entries.coords)
        main_owners, is_main = np.full(entries.shape[0], -1), entries.data == 1
        main_owners[rows[is_main]] = indices[is_main]
        is_other = main_owners[rows] != indices
        return main_owners, (rows[is_other], indices[is_other], entries.data[is_other])

    def get_label(self, index: int) -> str:
        """Return the kind, the title and the id of the owner at `index`."""
        if index not in self._labels:
            row = index
            for kind in self.kinds:
                if row < (object_count := self._space.schema.object_counts[kind]):
                    break
                row -= object_count
            [record] = self._space.records(kind, [row])
            title = _find_title(record)
            self._labels[index] = f"{title} ({record['id']})" if title else f"the {kind} {record['id']}"
        return self._labels[index]


def _find_title(record: dict[str, Any]) -> str | None:
    return next((value for name, value in record.items() if value and is_title_column(name)), None)


def _select_owner_kinds(workforce: Workforce) -> list[str]:
    if workforce.task is None:
        return [workforce.person]
    space, schema = workforce.space, workforce.space.schema
    kinds = [
        kind
        for kind in workforce.work_kinds
        if kind != workforce.task and not schema.is_composed_of(kind, [workforce.person])
    ]
    # A kind that owns few of the performed tasks, such as one system's task list, cannot rank all people.
    is_performed = np.bincount(workforce.records.indices, minlength=workforce.records.shape[1]) > 0
    complete_kinds = [
        kind
        for kind in kinds
        if is_performed[np.unique(workforce.get_task_shares(kind).indices)].sum() >= 0.9 * is_performed.sum()
    ]
    labeled_kinds = [kind for kind in kinds if space.has_labels(kind)]
    if set(labeled_kinds) & set(complete_kinds):
        return labeled_kinds
    if not complete_kinds:
        return [workforce.person]
    return [*labeled_kinds, min(complete_kinds, key=schema.object_counts.__getitem__)]
