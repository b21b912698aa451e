"""Data that the pages derive once for each version: the roles of its kinds, and the labels of its objects."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.apps.clusters import get_labels
from lsa_pipeline.apps.curriculum import kind_selection
from lsa_pipeline.apps.workforce import Workforce
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space
from lsa_pipeline.utils.arrow import arrow_to_numpy
from lsa_pipeline.utils.concurrency import locked_cached_property

_LABEL_COLUMN_NAMES = ("title", "name", "label", "heading")  # in order of preference


class SpaceContext:
    """A space and its derived data. Templates receive it as `space_context`, and mypy does not check them.

    Attributes:
        columns: The kept columns of each kind.
        all_columns: The kept columns of all kinds, without duplicates.
        label_columns: For each kind, the kept column that labels its objects, or None.
        course_kinds: The kinds that are composed of passages, or else `passage_kinds`.
        compute_cached: `compute_cached(function, *arguments)` memoizes `function(self, *arguments)`.
    """

    def __init__(self, space: Space, person_kind: str | None, task_kind: str | None) -> None:
        self.space, self._person_kind, self._task_kind = space, person_kind, task_kind
        self.object_counts, self.composed_kinds = space.schema.object_counts, space.schema.composed_kinds
        self.columns = {
            kind: [name for name in space.columns(kind) if name not in ("id", "text")] for kind in space.kinds
        }
        self.all_columns = list(dict.fromkeys(name for names in self.columns.values() for name in names))
        self.label_columns = {kind: _find_label_column(names) for kind, names in self.columns.items()}
        named_kinds = [kind for kind in space.kinds if kind.casefold() == "passage"]
        self.passage_kinds = list(dict.fromkeys(named_kinds + kind_selection.list_passage_kinds(space)))
        self.course_kinds = kind_selection.list_course_kinds(space) or self.passage_kinds
        self.work_kinds = kind_selection.list_work_kinds(space)
        # The caches belong to the instance, so that they are discarded with its version.
        self.get_referenced_labels = lru_cache(256)(self._load_referenced_labels)
        self.get_sorted_rows = cache(self._sort_rows)
        self.compute_cached = lru_cache(32)(lambda function, *arguments: function(self, *arguments))

    @locked_cached_property
    def workforce(self) -> Workforce | None:
        """None unless the person kind is unambiguous, because a page must not offer documents as staff."""
        if self._person_kind:
            return Workforce(self.space, self._person_kind, self._task_kind)
        try:
            return Workforce(self.space, task=self._task_kind) if self.space.schema.people_kinds else None
        except InputError:
            return None

    def require_workforce(self) -> Workforce:
        """Return the workforce, for a page that declares the prerequisite "people"."""
        assert self.workforce
        return self.workforce

    @locked_cached_property
    def rating_columns(self) -> list[str]:
        """The numeric columns of the person kind."""
        people = self.space.objects(kind := self.require_workforce().person)
        return [name for name in self.columns[kind] if _is_numeric(people[name].unique())]

    def get_label(self, kind: str, id: str, record: Mapping[str, Any]) -> str:
        """Return the value of the label column in `record`, or else `id`."""
        return str(record.get(self.label_columns[kind] or "") or id)

    def list_attributes(self, kind: str, record: Mapping[str, Any]) -> list[tuple[str, str]]:
        """Return (name, value) for each non-empty kept column other than the label column.

        A reference such as `occupation_id` becomes ("occupation", the label of that occupation).
        """
        attributes = []
        for column in self.columns[kind]:
            if column != self.label_columns[kind] and (value := record.get(column)) not in (None, ""):
                label = self.get_referenced_labels(column).get(str(value))
                attributes.append((column.removesuffix("_id"), label) if label else (column, str(value)))
        return attributes

    def _load_referenced_labels(self, column: str) -> dict[str, str]:
        """Map ids to labels for the kind that a column such as `occupation_id` references, if any."""
        kind = column.removesuffix("_id")
        if kind == column or not (label_column := self.label_columns.get(kind)):
            return {}
        ids = self.space.ids(kind)
        return dict(zip(ids, get_labels(self.space, kind, ids, label_column), strict=True))

    def _sort_rows(self, kind: str) -> np.ndarray:
        """Return the row indices of `kind` sorted by id, or in document order for passages."""
        keys = (
            ["document", "order", "id"] if kind in kind_selection.list_passage_kinds(self.space) else ["id"]
        )
        return arrow_to_numpy(pc.sort_indices(self.space.objects(kind), [(key, "ascending") for key in keys]))


def _find_label_column(columns: list[str]) -> str | None:
    matches = (column for name in _LABEL_COLUMN_NAMES for column in columns if column.casefold() == name)
    return next(matches, None)


def _is_numeric(values: pa.Array) -> bool:
    """Return whether `values` has a non-empty value, and all such values parse as numbers."""
    try:
        return bool([float(value) for value in values.to_pylist() if value not in (None, "")])
    except TypeError, ValueError:
        return False
