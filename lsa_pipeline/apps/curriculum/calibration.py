"""Similarity thresholds, estimated from the score distribution of unrelated texts in a space."""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from lsa_pipeline.apps.curriculum.content import TextUnit, find_leaf_links, load_texts
from lsa_pipeline.apps.curriculum.similarity import create_scorer
from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Space
from lsa_pipeline.text.statements import split_statements

SCORE_TOLERANCE = 1e-5  # for rounding, when a score is compared with `Thresholds.repeated`

_MAX_SOURCE_TEXTS, _MAX_POOL_SIZE = 600, 10_000
# The 1 in 2,000 quantile depends on a few sentences. In a small pool, one sampled sentence per text moved it
# by up to 10%, so each text gives as many probes as these limits allow.
_MAX_PROBES_PER_TEXT, _MAX_PROBE_SCORES = 12, 1_200_000
_PROBE_WORD_COUNT = 14  # about the length of a task statement
_FALLBACK_GROUP_COUNT = 5
_DUPLICATE_SCORE = 0.95
_MIN_THRESHOLD = 1e-3  # subjects without common words score 0, which must not count as similar


@dataclass(frozen=True)
class Thresholds:
    """Similarity thresholds for the texts of one kind.

    Attributes:
        related: The score that 1 in 100 sentences reaches against a text on another subject.
        covered: The score that 1 in 2,000 such sentences reaches.
        repeated: The score that 1 in 20 texts reaches against another text of its own document.
    """

    related: float
    covered: float
    repeated: float

    @property
    def relevant(self) -> float:
        """The mean of `related` and `covered`. For descriptions, which are less specific than tasks."""
        return (self.related + self.covered) / 2

    @property
    def paraphrased(self) -> float:
        """Two fifths of the way from `covered` to `repeated`. For the same content in other words."""
        return max(0.6 * self.covered + 0.4 * self.repeated, self.covered)


_thresholds_cache: WeakKeyDictionary[Space, dict[str, Thresholds]] = WeakKeyDictionary()


def calibrate(space: Space, kind: str) -> Thresholds:
    """Estimate similarity thresholds from the scores of unrelated texts. The result is cached per `space`.

    Args:
        space: An open space.
        kind: A kind with at least 4 non-empty texts.

    Returns:
        The thresholds.

    Raises:
        InputError: If `kind` has too few texts.
        NotFoundError: If `kind` is unknown.
    """
    thresholds_by_kind = _thresholds_cache.setdefault(space, {})
    if kind not in thresholds_by_kind:
        thresholds_by_kind[kind] = _estimate_thresholds(space, kind)
    return thresholds_by_kind[kind]


def validate_thresholds(**thresholds: float | None) -> None:
    """Raise InputError, naming the keyword, for a value that is neither None nor in (0, 1]."""
    for name, value in thresholds.items():
        if value is not None and not 0 < value <= 1:
            raise InputError(f"Expected `{name}` above 0 and at most 1, found {value}.")


def _estimate_thresholds(space: Space, kind: str) -> Thresholds:
    """Score sentences, as proxies for tasks, against other documents, as proxies for unrelated courses."""
    units, rng = [unit for unit in load_texts(space, kind) if unit.text], np.random.default_rng(0)
    if len(units) < 4:
        raise InputError(f"Calibration requires 4 or more texts of the kind {kind!r}, found {len(units)}.")
    groups = _assign_groups(space, kind, units)
    # A large kind is sampled by whole documents, because `repeated` requires neighbors within a document.
    max_group_size = max(_MAX_POOL_SIZE // (groups.max() + 1), _MAX_POOL_SIZE // 10)
    order = np.argsort(rng.permutation(groups.max() + 1)[groups], kind="stable")
    index_in_group = np.arange(len(order)) - np.unique(groups[order], return_index=True)[1][groups[order]]
    order = order[index_in_group < max_group_size][:_MAX_POOL_SIZE] if len(order) > _MAX_POOL_SIZE else order
    pool, groups = [units[row] for row in order], groups[order]
    source_rows = rng.permutation(len(pool))[:_MAX_SOURCE_TEXTS]
    probes_per_text = min(_MAX_PROBES_PER_TEXT, max(1, _MAX_PROBE_SCORES // (len(source_rows) * len(pool))))
    probes = [probe for row in source_rows for probe in _sample_probes(pool[row].text, probes_per_text, rng)]
    scores = create_scorer(space, [*probes, *(pool[row] for row in source_rows)], pool).score_rows()
    probe_scores, source_scores = scores[: len(probes)], scores[len(probes) :]

    is_same_group = groups[source_rows, None] == groups
    neighbor_scores = np.where(is_same_group & (source_scores < _DUPLICATE_SCORE), source_scores, 0).max(
        axis=1
    )
    neighbor_scores = neighbor_scores[neighbor_scores > 0]
    median_neighbor_score, repeated = (
        np.quantile(neighbor_scores, [0.5, 0.95]) if len(neighbor_scores) else [_DUPLICATE_SCORE] * 2
    )
    # A group with a text as similar as a typical neighbor covers the same subject, so it is not unrelated.
    is_same_subject = np.zeros((len(source_rows), groups.max() + 1), bool)
    source_indices, pool_rows = np.nonzero(is_same_group | (source_scores > median_neighbor_score))
    is_same_subject[source_indices, groups[pool_rows]] = True
    is_unrelated = ~is_same_subject[:, groups]
    if not is_unrelated.any():  # the kind has one subject, so use the less similar half of the pool
        is_unrelated = source_scores <= np.median(source_scores, axis=1, keepdims=True)
    null_scores = probe_scores[is_unrelated.repeat(probes_per_text, axis=0)]
    related, covered = np.quantile(null_scores, [0.99, 0.9995]).clip(_MIN_THRESHOLD)
    return Thresholds(float(related), float(covered), float(repeated))


def _assign_groups(space: Space, kind: str, units: list[TextUnit]) -> np.ndarray:
    """Return a group code for each text: by document, or else by owner, or else by contiguous range."""

    def iter_groupings() -> Iterator[list[str]]:
        yield [unit.document for unit in units]
        for owner_kind in sorted(
            space.schema.find_owner_kinds(kind), key=space.schema.object_counts.__getitem__
        ):
            links = find_leaf_links(space, owner_kind)
            owners = dict(zip(links["id"].to_pylist(), links["owner"].to_pylist(), strict=True))
            yield [owners.get(unit.id, "") for unit in units]

    for labels in iter_groupings():
        if 2 <= len(set(labels)) <= len(units) / 2:
            return np.unique(labels, return_inverse=True)[1]
    return np.arange(len(units)) * min(_FALLBACK_GROUP_COUNT, len(units) // 2) // len(units)


def _sample_probes(text: str, count: int, rng: np.random.Generator) -> list[str]:
    """Return `count` sentences of about a task's length. None repeats until every candidate has been used."""
    sentences = [sentence for line in text.split("\n") for sentence in split_statements(line)] or [text]
    deviations = np.array([abs(len(sentence.split()) - _PROBE_WORD_COUNT) for sentence in sentences])
    candidates = np.flatnonzero(deviations <= max(deviations.min(), _PROBE_WORD_COUNT // 2))
    start = rng.integers(len(candidates))
    return [sentences[index] for index in candidates.take(start + np.arange(count), mode="wrap")]
