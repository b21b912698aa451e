"""The people and duty studies: whether objects are more similar within occupations than between them."""

from collections import Counter
from dataclasses import dataclass
from textwrap import shorten

import numpy as np
from scipy.sparse import csr_array

from lsa_pipeline.apps.clusters import get_column_values
from lsa_pipeline.apps.curriculum.content import collect_texts
from lsa_pipeline.apps.curriculum.kind_selection import select_duty_kind, select_occupation_kind
from lsa_pipeline.apps.studies.permutation_tests import Contrast, compare_groups, create_rng
from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.reporting.plots import Figure, compute_linkage, plot_dendrogram
from lsa_pipeline.space import Space
from lsa_pipeline.utils.results import create_table_method

_MAX_DUTY_LISTS = 4000  # above this count, whole occupations are sampled
_MAX_DENDROGRAM_LEAVES = 60


@dataclass(frozen=True)
class PeopleStudy:
    """The results of `people_study`.

    Attributes:
        kind: The kind that holds people.
        by: The column that holds each person's occupation.
        people: The number of people with an occupation and a nonzero vector.
        occupations: The number of their distinct occupations.
        contrast: The similarity within and between occupations.
    """

    kind: str
    by: str
    people: int
    occupations: int
    contrast: Contrast

    def plot_figures(self) -> dict[str, Figure]:
        """Return the histograms of the cosines, keyed by file stem."""
        return {"people": self.contrast.plot_histograms("occupation", f"Pairs of {self.kind}")}


@dataclass(frozen=True)
class DutyRow:
    """The results for the duty lists of one name. A mean over no pairs is None.

    Attributes:
        name: The duty's name.
        lists: The number of lists with this name.
        own_occupation: Their mean cosine with the other lists of their own occupations.
        namesakes: Their mean cosine with other occupations' lists of this name.
        others: Their mean cosine with the remaining lists.
        shared: Whether `namesakes` exceeds `own_occupation`.
    """

    name: str
    lists: int
    own_occupation: float | None
    namesakes: float | None
    others: float | None
    shared: bool


@dataclass(frozen=True)
class DutyStudy:
    """The results of `duty_study`.

    Attributes:
        kind: The kind that holds the duty lists.
        by: The column that holds each list's occupation.
        name: The column that holds each list's name, if there is one.
        lists: The number of lists in the study.
        by_occupation: The similarity within and between occupations.
        by_name: The similarity within and between names, for lists of different occupations.
        duties: One row for each repeated name, shared duties first.
        leaves: The labels of the lists of a few occupations.
        linkage: The SciPy linkage matrix of `leaves`.
    """

    kind: str
    by: str
    name: str | None
    lists: int
    by_occupation: Contrast
    by_name: Contrast | None
    duties: list[DutyRow]
    leaves: list[str]
    linkage: np.ndarray

    to_arrow = create_table_method("duties")

    def plot_figures(self) -> dict[str, Figure]:
        """Return the dendrogram and the histograms of the cosines, keyed by file stem."""
        title = f"Pairs of {self.kind}"
        figures = {
            "duties-tree": plot_dendrogram(
                self.linkage, self.leaves, f"The {self.kind} lists of a few occupations"
            ),
            "duties-by-occupation": self.by_occupation.plot_histograms("occupation", title),
        }
        if self.by_name:
            figures["duties-by-name"] = self.by_name.plot_histograms("name", f"{title} across occupations")
        return figures


def people_study(
    space: Space, kind: str | None = None, *, by: str | None = None, pairs: int = 3000, seed: int = 0
) -> PeopleStudy:
    """Test whether people are more similar within an occupation than between occupations.

    Args:
        space: An open space.
        kind: The kind that holds people; inferred by default.
        by: The kept column that holds the occupation. Defaults to the column of occupation ids.
        pairs: The maximum number of pairs to sample, from 2 to 100,000.
        seed: A non-negative seed for sampling and permutations.

    Returns:
        The comparison of both sets of pairs.

    Raises:
        InputError: If an option is out of range, `kind` or `by` is ambiguous, or there are too few people.
        NotFoundError: If `kind` or `by` is unknown.
    """
    kind = space.schema.resolve_person_kind(kind)
    by = by or _infer_occupation_column(space, kind)
    rows, occupations = _select_labeled_rows(space, kind, by)
    contrast = compare_groups(space.vectors(kind)[rows], occupations, pairs, create_rng(seed), by)
    return PeopleStudy(kind, by, len(rows), len(set(occupations)), contrast)


def duty_study(
    space: Space,
    kind: str | None = None,
    *,
    by: str | None = None,
    name: str | None = None,
    pairs: int = 3000,
    seed: int = 0,
) -> DutyStudy:
    """Test whether duty lists are more similar within an occupation, and within a duty name.

    Two lists that share a task are trivially similar, so such pairs are excluded.

    Args:
        space: An open space.
        kind: The kind that holds the duty lists; inferred by default.
        by: The kept column that holds the occupation. Defaults to the column of occupation ids.
        name: The kept column that holds the duty's name. Defaults to the only other kept column.
        pairs: The maximum number of pairs to sample for each comparison, from 2 to 100,000.
        seed: A non-negative seed for sampling and permutations.

    Returns:
        Both comparisons, and statistics for each duty name.

    Raises:
        InputError: If an option is out of range, `kind` or `by` is ambiguous, or there are too few lists.
        NotFoundError: If `kind`, `by` or `name` is unknown.
    """
    kind, rng = select_duty_kind(space, kind), create_rng(seed)
    by = by or _infer_occupation_column(space, kind)
    rows, occupations = _select_labeled_rows(space, kind, by)
    other_columns = [column for column in _list_kept_columns(space, kind) if column != by]
    name = name or (other_columns[0] if len(other_columns) == 1 else None)
    codes = np.unique(occupations, return_inverse=True)[1]
    sample = np.sort(np.argsort(rng.permutation(len(codes))[codes], kind="stable")[:_MAX_DUTY_LISTS])
    rows, occupations, codes = rows[sample], occupations[sample], codes[sample]
    ids, vectors = np.array(space.ids(kind))[rows], space.vectors(kind)[rows]
    names = _read_column(space, kind, name)[rows] if name else ids
    is_disjoint, is_same_occupation = ~_find_shared_tasks(space, kind, ids.tolist()), codes[:, None] == codes
    is_cross_occupation = is_disjoint & ~is_same_occupation

    by_occupation = compare_groups(vectors, occupations, pairs, rng, by, is_disjoint)
    name_codes = np.unique(np.where(names == "", ids, names), return_inverse=True)[1]
    is_same_name, by_name, duties = name_codes[:, None] == name_codes, None, []
    if name and (is_cross_occupation & is_same_name).any():
        by_name = compare_groups(vectors, name_codes, pairs, rng, name, is_cross_occupation)
        masks = (
            is_disjoint & is_same_occupation,
            is_cross_occupation & is_same_name,
            is_cross_occupation & ~is_same_name,
        )
        duties = _summarize_duties(vectors @ vectors.T, names, masks)
    top_names = [duty.name for duty in duties[: max(1, len(duties) // 4)]]
    leaf_rows = _select_dendrogram_rows(codes, np.isin(names, top_names))
    leaves = [
        f"{shorten(title, 28, placeholder='…') if ' ' in title else title}: {duty_name}"
        for title, duty_name in zip(
            _find_titles(space, occupations[leaf_rows].tolist()), names[leaf_rows], strict=True
        )
    ]
    return DutyStudy(
        kind, by, name, len(ids), by_occupation, by_name, duties, leaves, compute_linkage(vectors[leaf_rows])
    )


def _summarize_duties(cosines: np.ndarray, names: np.ndarray, masks: tuple[np.ndarray, ...]) -> list[DutyRow]:
    """Average `cosines` by name over three pair `masks`: same occupation, same name, and neither."""
    totals, duties = [((cosines * mask).sum(axis=1), mask.sum(axis=1)) for mask in masks], []
    for name, list_count in Counter(names.tolist()).items():
        if name and list_count > 1:
            same_occupation, same_name, neither = (
                float(sums[names == name].sum() / count) if (count := counts[names == name].sum()) else None
                for sums, counts in totals
            )
            is_shared = same_occupation is not None and same_name is not None and same_name > same_occupation
            duties.append(DutyRow(name, list_count, same_occupation, same_name, neither, is_shared))
    return sorted(
        duties,
        key=lambda duty: (not duty.shared, (duty.own_occupation or 1) - (duty.namesakes or 0), duty.name),
    )


def _select_dendrogram_rows(occupation_codes: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Return the rows of the occupations with the most lists, preferring those with a shared duty."""
    shared_counts = np.bincount(occupation_codes, is_shared).clip(max=2)
    priority = shared_counts * len(occupation_codes) + np.bincount(occupation_codes)
    return np.lexsort((occupation_codes, -priority[occupation_codes]))[:_MAX_DENDROGRAM_LEAVES]


def _find_shared_tasks(space: Space, kind: str, ids: list[str]) -> np.ndarray:
    """Return a square mask of the pairs of `ids` that share a task text, which can have several ids."""
    rows_by_id, text_codes = {id: row for row, id in enumerate(ids)}, dict[str, int]()
    links = [
        (rows_by_id[owner], text_codes.setdefault(task.text, len(text_codes)))
        for task, owners in collect_texts(space, kind, ids).items()
        for owner in owners
    ]
    incidence = csr_array((np.ones(len(links)), tuple(np.transpose(links))), (len(ids), len(text_codes)))
    return (incidence @ incidence.T).astype(bool).toarray()


def _list_kept_columns(space: Space, kind: str) -> list[str]:
    return [name for name in space.columns(kind) if name not in ("id", "text")]


def _read_column(space: Space, kind: str, column: str) -> np.ndarray:
    return np.array(get_column_values(space, kind, space.ids(kind), column))


def _select_labeled_rows(space: Space, kind: str, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows with a nonzero vector and a value in `column`, in id order, and those values."""
    values, rows = _read_column(space, kind, column), np.argsort(space.ids(kind))
    rows = rows[((values != "") & space.vectors(kind).any(axis=1))[rows]]
    if len(rows) < 3:
        raise InputError(
            f"Expected 3 or more objects of the kind {kind!r} with a value in {column!r}, found {len(rows)}."
        )
    return rows, values[rows]


def _infer_occupation_column(space: Space, kind: str) -> str:
    """Return the only kept column in which more than half of the values are occupation ids."""
    columns = _list_kept_columns(space, kind)
    try:
        occupation_ids = space.ids(select_occupation_kind(space, None))
    except InputError:  # specifying `by` also resolves an ambiguous occupation kind
        occupation_ids = []
    matches = [
        name for name in columns if np.isin(_read_column(space, kind, name), occupation_ids).mean() > 0.5
    ]
    if len(matches) != 1:
        raise InputError(
            f"Cannot infer which column holds the occupation of a {kind}. Add it to `keep` in the "
            f"configuration, and specify it with --by or `by=`. {suggest_name('', columns)}"
        )
    return matches[0]


def _find_titles(space: Space, ids: list[str]) -> list[str]:
    """Return the first kept column of a kind that contains `ids`, if it distinguishes them, or else `ids`."""
    for kind in space.kinds:
        if (columns := _list_kept_columns(space, kind)) and set(ids) <= set(space.ids(kind)):
            titles = get_column_values(space, kind, ids, columns[0])
            return titles if len(set(titles) - {""}) == len(set(ids)) else ids
    return ids
