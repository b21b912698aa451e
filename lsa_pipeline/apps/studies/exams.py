"""The exam study: whether items are more similar to those of their own test than to those of other tests."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from lsa_pipeline.apps.curriculum.content import collect_texts
from lsa_pipeline.apps.curriculum.kind_selection import select_exam_kind
from lsa_pipeline.apps.studies.cross_validation import ItemSample
from lsa_pipeline.apps.studies.permutation_tests import (
    apply_holm_correction,
    create_rng,
    run_one_vs_rest_test,
)
from lsa_pipeline.errors import InputError
from lsa_pipeline.reporting import plots
from lsa_pipeline.space import Space
from lsa_pipeline.utils.results import create_table_method

MIN_ITEMS, MAX_ITEMS, MAX_TESTS, MAX_FOLDS = 3, 500, 300, 100
SIGNIFICANCE_LEVEL = 0.05

# With these counts, a corrected p-value can still be below the significance level.
_MIN_PERMUTATIONS, _PERMUTATIONS_PER_TEST = 1999, 40


@dataclass(frozen=True)
class ExamRow:
    """The results for one test.

    Attributes:
        test: The test's id.
        items: The number of sampled items.
        own: The mean cosine of an item with the other items of this test.
        other: The mean cosine of an item with a sample of the other tests' items.
        items_higher: The fraction of the items for which the first mean exceeds the second.
        p: The permutation p-value, with Holm's correction for the number of tests.
        blind_p: The same in a space built without test labels; None if no temporary space was built.
        significant: Whether both p-values are below 0.05.
        placed: The cross-validated accuracy of assigning the items to this test; None without folds.
        nearest: The id of the most similar other test.
    """

    test: str
    items: int
    own: float
    other: float
    items_higher: float
    p: float
    blind_p: float | None
    significant: bool
    placed: float | None
    nearest: str


@dataclass(frozen=True)
class ExamStudy:
    """The results of `exam_study`.

    Attributes:
        kind: The kind that holds the tests.
        tests: One row for each test.
        higher: The number of tests for which `own` exceeds `other`.
        significant: The number of tests with a significant difference.
        placed: The cross-validated accuracy of the rankings "blended", "cosine" and "keyword".
        too_small: The ids of the tests that were omitted for having too few items.
        cosines: The cosines between the tests' centroids, of shape (len(tests), len(tests)).
        linkage: The SciPy linkage matrix of the centroids.
    """

    kind: str
    tests: list[ExamRow]
    higher: int
    significant: int
    placed: dict[str, float]
    too_small: list[str]
    cosines: np.ndarray
    linkage: np.ndarray

    to_arrow = create_table_method("tests")

    def plot_figures(self) -> dict[str, plots.Figure]:
        """Return a dendrogram and a heat map of the tests, keyed by file stem."""
        from scipy.cluster.hierarchy import leaves_list  # slow to import

        test_ids, order = [row.test for row in self.tests], leaves_list(self.linkage)
        labels = [test_ids[index] for index in order]
        return {
            "exams-tree": plots.plot_dendrogram(self.linkage, test_ids, f"Clusters of {self.kind}"),
            "exams-heat-map": plots.plot_heat_map(
                self.cosines[np.ix_(order, order)], labels, labels, self.kind
            ),
        }


def exam_study(
    space: Space,
    kind: str | None = None,
    *,
    items: int = 100,
    folds: int = 10,
    digits: bool = False,
    seed: int = 0,
) -> ExamStudy:
    """Compare each test's items with each other, and with a sample of the other tests' items.

    Args:
        space: An open space.
        kind: The kind that is composed of exam items; inferred by default.
        items: The maximum sample size for each test, from 3 to 500.
        folds: The number of cross-validation folds, from 2 to 100, or 0 for none. Each fold builds a
            temporary space from the sampled items, with the basis settings of `space`.
        digits: Whether to replace each word with a number, and run the whole study in temporary spaces.
        seed: A non-negative seed for sampling and permutations.

    Returns:
        The statistics of each test, and their totals.

    Raises:
        InputError: If an option is out of range, `kind` is ambiguous or has no parts, or the number of tests
            with enough items is not from 2 to 300.
        NotFoundError: If `kind` is unknown.
    """
    if not MIN_ITEMS <= items <= MAX_ITEMS:
        raise InputError(f"Expected `items` from {MIN_ITEMS} to {MAX_ITEMS}, found {items}.")
    if folds and not 2 <= folds <= MAX_FOLDS:
        raise InputError(f"Expected `folds` from 2 to {MAX_FOLDS}, or 0 for none, found {folds}.")
    kind, rng = select_exam_kind(space, kind), create_rng(seed)
    test_ids, sample = sample_items(space, kind, items, rng)
    if digits:
        sample = sample.replace_words_with_numbers(space, rng)
    vectors = sample.embed_without_labels() if digits else space.embed(sample.texts.tolist())
    masks = [sample.test_indices == index for index in range(len(test_ids))]
    # For each test, the rows of its items and of a control sample from the other tests.
    comparisons = [(np.flatnonzero(mask), rng.permutation(np.flatnonzero(~mask))[:items]) for mask in masks]

    def compute_p_values(item_vectors: np.ndarray) -> list[float]:
        permutation_count = max(_MIN_PERMUTATIONS, _PERMUTATIONS_PER_TEST * len(test_ids))
        raw_p_values = [
            run_one_vs_rest_test(
                item_vectors[np.append(rows, control_rows)], len(rows), permutation_count, rng
            )
            for rows, control_rows in comparisons
        ]
        return apply_holm_correction(np.array(raw_p_values)).tolist()

    p_values = compute_p_values(vectors)
    blind_p_values = (
        p_values if digits else compute_p_values(sample.embed_without_labels()) if folds else None
    )
    is_correct = sample.cross_validate(folds) if folds else {}
    centroids = np.array([vectors[mask].mean(axis=0) for mask in masks]) + 1e-9
    centroids /= np.linalg.norm(centroids, axis=1, keepdims=True)
    cosines, results = centroids @ centroids.T, []
    for index, (rows, control_rows) in enumerate(comparisons):
        item_cosines = vectors[rows] @ vectors[rows].T
        within = (item_cosines.sum(axis=1) - item_cosines.diagonal()) / (len(rows) - 1)
        between = vectors[rows] @ vectors[control_rows].mean(axis=0)
        results.append(
            ExamRow(
                test=test_ids[index],
                items=len(rows),
                own=float(within.mean()),
                other=float(between.mean()),
                items_higher=float(np.mean(within > between)),
                p=p_values[index],
                blind_p=blind_p_values[index] if blind_p_values else None,
                significant=max(p_values[index], (blind_p_values or p_values)[index]) < SIGNIFICANCE_LEVEL,
                placed=float(is_correct["blended"][rows].mean()) if is_correct else None,
                nearest=test_ids[np.argmax(np.where(np.arange(len(test_ids)) == index, -2, cosines[index]))],
            )
        )
    return ExamStudy(
        kind=kind,
        tests=results,
        higher=sum(result.own > result.other for result in results),
        significant=sum(result.significant for result in results),
        placed={ranking: float(mask.mean()) for ranking, mask in is_correct.items()},
        too_small=sorted(set(space.ids(kind)) - set(test_ids)),
        cosines=cosines,
        linkage=plots.compute_linkage(centroids),
    )


def sample_items(
    space: Space, kind: str, max_items: int, rng: np.random.Generator
) -> tuple[list[str], ItemSample]:
    """Return the ids of the tests that have enough items, and up to `max_items` random items of each."""
    if not space.schema.get_part_kinds(kind):
        raise InputError(f"Expected a kind that is composed of items, but {kind!r} has no parts.")
    tests_by_text, texts_by_test = defaultdict(set), defaultdict(list)
    for item, owners in collect_texts(space, kind).items():
        tests_by_text[" ".join(item.text.split())].update(owners)
    # A duplicate item would leak its label. So each text is used once, or not at all if two tests share it.
    for text, tests in sorted(tests_by_text.items()):
        if text and len(tests) == 1:
            texts_by_test[min(tests)].append(text)
    test_ids = sorted(test for test, texts in texts_by_test.items() if len(texts) >= MIN_ITEMS)
    if not 2 <= len(test_ids) <= MAX_TESTS:
        raise InputError(
            f"Expected from 2 to {MAX_TESTS} objects of the kind {kind!r} with {MIN_ITEMS} or more unique "
            f"items, found {len(test_ids):,}."
        )
    samples = [rng.permutation(np.array(texts_by_test[test], object))[:max_items] for test in test_ids]
    test_indices = np.repeat(np.arange(len(test_ids)), list(map(len, samples)))
    return test_ids, ItemSample(np.concatenate(samples), test_indices, space.manifest.config)
