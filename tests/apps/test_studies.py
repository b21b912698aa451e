"""The exam, people and duty studies, and their permutation tests."""

import csv
from itertools import combinations

import numpy as np
import pytest

from lsa_pipeline import open_space
from lsa_pipeline.apps.studies import cross_validation, duty_study, exam_study, people_study
from lsa_pipeline.apps.studies.exams import sample_items
from lsa_pipeline.apps.studies.permutation_tests import (
    apply_holm_correction,
    compare_groups,
    run_one_vs_rest_test,
)
from lsa_pipeline.config import BASIS_SETTING_NAMES
from lsa_pipeline.errors import InputError, NotFoundError
from tests.support.topic_corpus import create_settings, run_cli_json


@pytest.fixture(scope="module")
def mmlu_space(shared_data, build_store):
    source = {
        "kind": "question",
        "path": f"{shared_data}/exams/mmlu/*.csv",
        "columns": ["question", "A", "B", "C", "D", "key"],
        "text": "question",
        "answer": "key",
        "group_by": {"paper": "$file"},
    }
    return open_space(build_store(sources=[source]))


def normalize_rows(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def test_exam_study_separates_mmlu_tests(mmlu_space):
    study = exam_study(mmlu_space)
    assert (study.kind, study.higher, study.significant) == ("paper", 57, 57)
    assert 5650 < sum(row.items for row in study.tests) <= 5700  # a few tests repeat their items
    assert study.placed["blended"] >= 0.65
    nearest = {row.test: row.nearest for row in study.tests}
    assert nearest["college_biology_test"] == "high_school_biology_test"


def test_exam_study_separates_mmlu_tests_with_words_as_numbers(mmlu_space):
    rng = np.random.default_rng(0)
    numeric_sample = sample_items(mmlu_space, "paper", 100, rng)[1].replace_words_with_numbers(
        mmlu_space, rng
    )
    assert "".join(numeric_sample.texts).replace(" ", "").isdigit()
    study = exam_study(mmlu_space, digits=True, folds=0)
    assert (study.higher, study.significant) == (57, 57)


def test_random_test_labels_are_not_significant(build_store, tmp_path):
    """The SVD is fitted to the test labels, so only the p-values from the unlabeled space are valid."""
    rng = np.random.default_rng(0)
    rows = [
        [index, " ".join(f"w{word}" for word in rng.integers(600, size=8)), index % 5] for index in range(300)
    ]
    with (tmp_path / "items.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "text", "test"], *rows])
    source = {"kind": "item", "path": str(tmp_path / "items.csv"), "id": "id", "group_by": {"test": "test"}}
    study = exam_study(open_space(build_store(sources=[source], dimensions=10)), folds=3)
    assert max(row.p for row in study.tests) < 0.05
    assert study.significant == 0
    assert max(study.placed.values()) < 0.3  # by chance 0.2


def test_temporary_spaces_use_all_basis_settings(build_store, tmp_path, monkeypatch):
    settings = create_settings(tmp_path, max_terms=30, tolerance=0.05, detect_phrases=True)
    space, temporary_spaces = open_space(build_store(**settings)), []

    def open_and_record(store):
        temporary_spaces.append(open_space(store))
        return temporary_spaces[-1]

    monkeypatch.setattr(cross_validation, "open_space", open_and_record)
    exam_study(space, "subject", folds=2)
    assert len(temporary_spaces) == 3
    for temporary_space in temporary_spaces:
        for name in BASIS_SETTING_NAMES:
            assert temporary_space.manifest.config[name] == space.manifest.config[name]


def test_permutation_test_approximates_exact_test():
    vectors = normalize_rows(np.random.default_rng(1).normal(size=(9, 4)))

    def compute_difference(group_rows):
        other_rows = [row for row in range(9) if row not in group_rows]
        within_mean = np.mean(
            [vectors[row] @ vectors[other_row] for row, other_row in combinations(group_rows, 2)]
        )
        return within_mean - (vectors[list(group_rows)] @ vectors[other_rows].T).mean()

    exact_p_value = np.mean(
        [
            compute_difference(group_rows) >= compute_difference((0, 1, 2, 3))
            for group_rows in combinations(range(9), 4)
        ]
    )
    assert run_one_vs_rest_test(vectors, 4, 20_000, np.random.default_rng(0)) == pytest.approx(
        exact_p_value, abs=0.01
    )
    assert apply_holm_correction(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])


def test_random_groups_have_nominal_false_positive_rate():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(30):
        # Some objects share a common component, so the cosines of their pairs are correlated.
        vectors = normalize_rows(rng.normal(size=(40, 5)) + 3 * (rng.random((40, 1)) < 0.5))
        p_values.append(compare_groups(vectors, np.arange(40) // 10, 300, rng, "group").p)
    assert np.count_nonzero(np.array(p_values) < 0.05) <= 4
    assert 0.3 < np.mean(p_values) < 0.7


def test_people_and_duty_studies_on_onet(workforce_store):
    space = open_space(workforce_store)
    people = people_study(space)
    assert (people.by, people.contrast.within_pairs, people.contrast.between_pairs) == (
        "occupation_id",
        1500,
        1500,
    )
    assert people.contrast.superiority > 0.99
    assert people.contrast.p == 0.001
    assert people_study(space, by="unit", pairs=400).contrast.p > 0.01  # units are assigned at random

    duties = duty_study(space, pairs=1000)
    assert duties.by_occupation.within > 3 * duties.by_occupation.between
    assert duties.by_occupation.p == duties.by_name.p == 0.001
    rows = {row.name: row for row in duties.duties}
    for name in "Training and Teaching Others", "Guiding, Directing, and Motivating Subordinates":
        assert rows[name].namesakes > 2 * rows[name].others
        assert duties.duties.index(rows[name]) < len(rows) / 3
    assert len(duties.plot_figures()["duties-tree"].axes[0].get_yticklabels()) == 60


def test_study_commands_run_on_example_store(example_store, tmp_path):
    exams = run_cli_json("study", "exams", example_store, "--folds", "2", "--pictures", tmp_path / "figures")
    assert exams["higher"] == 3
    people = run_cli_json("study", "people", example_store, "--pictures", tmp_path / "figures")
    assert people["contrast"]["within_pairs"] == 8 * 3  # every pair of each occupation's three people
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {
        "exams-tree",
        "exams-heat-map",
        "people",
    }


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda space: exam_study(space, "tests"), NotFoundError, "Did you mean 'test'"),
        (lambda space: exam_study(space, "item"), InputError, "has no parts"),
        (lambda space: exam_study(space, items=1), InputError, "from 3 to"),
        (lambda space: exam_study(space, folds=1), InputError, "or 0 for none"),
        (lambda space: people_study(space, by="occupation"), NotFoundError, "Did you mean 'occupation_id'"),
        (lambda space: people_study(space, by="id"), InputError, "no pair to compare that has the same id"),
        (lambda space: people_study(space, pairs=0), InputError, "from 2 to"),
        (lambda space: people_study(space, seed=-1), InputError, "seed of 0 or more"),
        (lambda space: duty_study(space), InputError, "Cannot infer the duty kind"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(example_store, call, error, message):
    with pytest.raises(error, match=message):
        call(open_space(example_store))
