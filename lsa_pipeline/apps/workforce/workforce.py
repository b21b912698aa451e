"""An index of the people in a space and the tasks on their records."""

from collections.abc import Iterable
from itertools import chain, filterfalse
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct
from scipy.sparse import csc_array, csr_array

from lsa_pipeline.apps.workforce.calibration import Calibration
from lsa_pipeline.apps.workforce.task_list import IDENTICAL_TEXT_SCORE, UNKNOWN_TEXT, TaskList
from lsa_pipeline.apps.workforce.task_owners import TaskOwners
from lsa_pipeline.apps.workforce.term_dictionary import TermDictionary
from lsa_pipeline.errors import InputError, NotFoundError
from lsa_pipeline.space import ENCODER_WEIGHT, Space
from lsa_pipeline.text.arguments import to_text_list
from lsa_pipeline.text.clauses import is_definition, split_clauses
from lsa_pipeline.text.statements import extract_work_statements
from lsa_pipeline.utils.arrow import combine_chunks, numpy_to_arrow
from lsa_pipeline.utils.concurrency import locked_cached_property
from lsa_pipeline.utils.results import ResultList

_MAX_DISTINCT_TEXT_SCORE = 0.9999
_MIN_CONTAINMENT = 0.1  # so that the latent cosine still orders the tasks that share no term


class RecordEntry(Struct, frozen=True):
    """One task on a service record.

    Attributes:
        id: The task's id, or None for a statement of free text.
        text: The task's text.
        share: The fraction of the person's time spent on the task.
    """

    id: str | None
    text: str
    share: float


class Workforce:
    """The people of a space, indexed by task.

    The index is built on first use, so reuse one instance for many queries. It is thread-safe.
    For people who have only text, such as a resume, the statements of that text are their tasks.

    Args:
        space: An open space.
        person: The kind that holds people. Defaults to the kind named "person", or else the only kind with
            weighted parts, or else the only composed kind.
        task: The leaf kind of the records. Required only if there are several.
        similar_at: The minimum similarity of similar tasks, in (0, 1]. By default it is calibrated.

    Raises:
        InputError: If a kind is ambiguous, people are not composed of `task`, or `similar_at` is invalid.
        NotFoundError: If `person` is not a kind of the space.
    """

    def __init__(
        self,
        space: Space,
        person: str | None = None,
        task: str | None = None,
        *,
        similar_at: float | None = None,
    ) -> None:
        if similar_at is not None and not 0 < similar_at <= 1:
            raise InputError(f"Expected `similar_at` above 0 and at most 1, found {similar_at}.")
        self.space, self._configured_threshold = space, similar_at
        self.person: str = space.schema.resolve_person_kind(person)
        self.task: str | None = space.schema.resolve_task_kind(self.person, task)
        self.person_count: int = space.schema.object_counts[self.person]
        self._task_shares: dict[str, csr_array] = {}
        self._attributes: dict[str, pa.RecordBatch] = {}

    @property
    def work_kinds(self) -> list[str]:
        """The task kind and the kinds composed of it, such as duties and occupations, except people."""
        return [
            kind
            for kind in self.space.kinds
            if kind != self.person and (self.task is None or self._has_tasks(kind))
        ]

    def record(self, id: str) -> ResultList[RecordEntry]:
        """Return a person's service record.

        Args:
            id: The person's id.

        Returns:
            The person's tasks, in descending order of time share.

        Raises:
            InputError: If the record is empty or has no known term.
            NotFoundError: If there is no such person.
        """
        task_rows, shares = _get_sparse_row(self.records, self.find_rows_with_records([id])[0])
        columns = self.inventory.ids[task_rows], self.inventory.texts[task_rows], shares
        return ResultList(
            map(RecordEntry, *(column.tolist() for column in columns), strict=True), RecordEntry
        )

    def find_rows(self, ids: Iterable[str]) -> np.ndarray:
        """Return the row of each distinct person in `ids`. Raises NotFoundError for an unknown id."""
        try:
            rows = self.space.rows(self.person, to_text_list(ids))
        except NotFoundError as error:
            raise NotFoundError(f"{error} People who have no record are not in the space.") from None
        return np.fromiter(dict.fromkeys(rows.tolist()), np.int64)

    def find_rows_with_records(self, ids: Iterable[str]) -> np.ndarray:
        """Return `find_rows(ids)`. Raises InputError if one of these people has no usable record."""
        rows = self.find_rows(ids)
        if ids_without_record := self.ids[rows[~self.has_record[rows]]].tolist():
            raise InputError(
                f"The {self.person} {ids_without_record[0]!r} has no record, or none of its words is in the "
                "vocabulary. Add the record and rebuild."
            )
        return rows

    def get_attributes(self, kind: str, rows: np.ndarray) -> list[dict[str, Any]]:
        """Return the id and the kept columns of the objects at `rows`."""
        if kind not in self._attributes:
            table = self.space.objects(kind).drop_columns("text")
            self._attributes[kind] = pa.record_batch(list(map(combine_chunks, table.columns)), table.schema)
        return self._attributes[kind].take(numpy_to_arrow(rows)).to_pylist()

    def get_tasks(self, kind: str, id: str) -> TaskList:
        """Return an object's inventory tasks, or else the statements of its text and of its parts' texts."""
        part_kinds = self.space.schema.get_part_kinds(kind)
        if kind == self.person or self._has_tasks(kind):
            task_rows, _ = _get_sparse_row(self.get_task_shares(kind), self.space.rows(kind, [id])[0])
            return self.inventory.take(task_rows)
        parts = self.space.parts(kind, id).to_pylist() if part_kinds else []
        return TaskList.merge(
            [
                self.embed_tasks(extract_work_statements(self.space.record(kind, id)["text"] or "")),
                *(self.get_tasks(part.get("kind", part_kinds[0]), part["id"]) for part in parts),
            ]
        )

    def embed_clauses(self, statements: list[str]) -> TaskList:
        """Return the distinct clauses of `statements` as tasks. The text of an inventory task stays whole."""
        statements = list(filterfalse(is_definition, statements)) or statements
        clause_lists = ([text] if text in self._text_codes else split_clauses(text) for text in statements)
        return self.embed_tasks(list(dict.fromkeys(chain.from_iterable(clause_lists))))

    def embed_tasks(self, texts: list[str]) -> TaskList:
        """Return `texts` as tasks without ids."""
        return TaskList(
            np.full(len(texts), None),
            np.array(texts, object),
            np.array([self._text_codes.get(text, UNKNOWN_TEXT) for text in texts], np.int64),
            self.terms.encode_texts(texts),
            # Unknown words reduce a vector's norm. Otherwise "inspect croissants" would match any inspection.
            self.space.embed_known(texts),
            self._get_embeddings(texts),
        )

    @property
    def records(self) -> csr_array:
        """Time shares, of shape (person_count, len(inventory)). Each row is stored in descending order."""
        return self.get_task_shares(self.person)

    @locked_cached_property
    def records_by_task(self) -> csc_array:
        """`records` in column-major form, for looking up the people who have a task."""
        return self.records.tocsc()

    @locked_cached_property
    def ids(self) -> np.ndarray:
        """The people's ids, in row order."""
        return np.array(self.space.ids(self.person), object)

    @locked_cached_property
    def rows(self) -> np.ndarray:
        """The rows of all people."""
        return np.arange(self.person_count)

    @locked_cached_property
    def has_record(self) -> np.ndarray:
        """A mask of the people who have at least one task and a nonzero vector."""
        mask = np.diff(self.records.indptr) > 0
        if self.space.manifest.kinds[self.person].without_direction:
            mask &= np.count_nonzero(self.space.vectors(self.person), axis=1) > 0
        return mask

    @locked_cached_property
    def inventory(self) -> TaskList:
        """All objects of the task kind, or else all statements of the people's texts."""
        texts = self._inventory_texts
        return TaskList(
            np.array(self.space.ids(self.task) if self.task else [None] * len(texts), object),
            np.array(texts, object),
            np.array([self._text_codes[text] for text in texts], np.int64),
            self.terms.term_ids,
            self.space.vectors(self.task) if self.task else self.space.embed(texts),
            self._get_embeddings(texts, self.task),
        )

    @locked_cached_property
    def terms(self) -> TermDictionary:
        """The terms of the inventory."""
        return TermDictionary(self.space, self._inventory_texts)

    @locked_cached_property
    def owners(self) -> TaskOwners:
        """The occupations, duties or other objects that own the inventory's tasks."""
        return TaskOwners(self)

    @locked_cached_property
    def calibration(self) -> Calibration:
        """The scores that unrelated people reach in this space."""
        return Calibration(self)

    @locked_cached_property
    def similar_at(self) -> float:
        """The minimum similarity of similar tasks: the configured value, or one calibrated on the space."""
        return self.get_similarity_threshold(1)

    def get_similarity_threshold(self, member_count: int) -> float:
        """Return `similar_at` for the tasks of a group, which has more chance matches than one person."""
        return self._configured_threshold or self.calibration.get_similarity_threshold(member_count)

    def compute_similarity(self, performed: TaskList, required: TaskList) -> np.ndarray:
        """Return how well each performed task covers each required one, from 0 to 1.

        This is the geometric mean of the latent cosine and the share of the required terms in the performed
        task, so that neither suffices alone. An encoder's similarity is averaged in.

        Returns:
            Shape (len(performed), len(required)).
        """
        containments = self.terms.compute_containment(performed.term_ids, required.term_ids)
        cosines = np.maximum(performed.vectors @ required.vectors.T, 0)
        # A long statement has a low cosine with a short task, even if it contains all its terms.
        cosines = np.maximum(cosines, (cosines + np.square(containments)) / 2)
        scores = np.sqrt((_MIN_CONTAINMENT + (1 - _MIN_CONTAINMENT) * containments) * cosines)
        if self.space.encoder:
            # The encoder also takes the weight of the words that the vocabulary lacks.
            known_shares = [np.vecdot(tasks.vectors, tasks.vectors) for tasks in (performed, required)]
            weights = (1 - ENCODER_WEIGHT) * np.outer(*known_shares)
            encoded = self.space.sentence_likeness(performed.embeddings, required.embeddings)
            scores = weights * scores + (1 - weights) * np.maximum(encoded, 0)
        scores = np.minimum(scores, _MAX_DISTINCT_TEXT_SCORE, dtype=np.float32)
        # Two texts outside the inventory have the same code, but need not be identical.
        if (is_known := required.text_codes != UNKNOWN_TEXT).any():
            scores[(performed.text_codes[:, None] == required.text_codes) & is_known] = IDENTICAL_TEXT_SCORE
        return scores

    @locked_cached_property
    def _statements_by_person(self) -> list[list[str]]:
        return [
            extract_work_statements(text or "")
            for text in self.space.objects(self.person)["text"].to_pylist()
        ]

    @locked_cached_property
    def _inventory_texts(self) -> list[str]:
        if self.task:
            return self.space.objects(self.task)["text"].to_pylist()
        return [text for texts in self._statements_by_person for text in texts]

    @locked_cached_property
    def _text_codes(self) -> dict[str, int]:
        """The first inventory row of each distinct text."""
        return {text: row for row, text in reversed(list(enumerate(self._inventory_texts)))}

    def _get_embeddings(self, texts: list[str], kind: str | None = None) -> np.ndarray:
        if not self.space.encoder:
            return np.zeros((len(texts), 0), np.float32)
        return self.space.sentence_vectors(kind) if kind else self.space.encode(texts)

    def _has_tasks(self, kind: str) -> bool:
        return self.task in self.space.schema.find_leaf_kinds(kind)

    def get_task_shares(self, kind: str) -> csr_array:
        """Return each inventory task's share of each object of `kind`, stored in descending order by row."""
        if kind not in self._task_shares:
            self._task_shares[kind] = _normalize_and_sort_rows(self._compute_task_weights(kind))
        return self._task_shares[kind]

    def _compute_task_weights(self, kind: str) -> csr_array:
        if kind != (self.task or self.person):
            part_kinds = filter(self._has_tasks, self.space.schema[kind])
            shares = {part_kind: self.get_task_shares(part_kind) for part_kind in part_kinds}
            return self.space.aggregate_parts(kind, shares).sorted_indices()  # ties keep inventory order
        task_count = len(self._inventory_texts)
        row_lengths = np.ones(task_count, int) if self.task else list(map(len, self._statements_by_person))
        return csr_array(
            (np.ones(task_count), np.arange(task_count), np.cumsum([0, *row_lengths])),
            (len(row_lengths), task_count),
        )


def _get_sparse_row(matrix: csr_array, row: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the column indices and the values of one row, in stored order."""
    span = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[span], matrix.data[span]


def _normalize_and_sort_rows(weights: csr_array) -> csr_array:
    """Scale each row to sum to 1, and store its entries in descending order."""
    entry_rows = np.repeat(np.arange(weights.shape[0]), np.diff(weights.indptr))
    shares = weights.data / weights.sum(axis=1)[entry_rows]
    order = np.argsort(entry_rows - shares / 2, kind="stable")
    return csr_array((shares[order], weights.indices[order], weights.indptr), weights.shape)
