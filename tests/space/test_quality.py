"""Ranking quality on real data.

The `held_out` tests use queries that no constant was tuned on: never tune on them. The others use the
tuning data, so they detect regressions only and do not measure generalization.
"""

import csv

import pytest
from threadpoolctl import threadpool_limits

from lsa_pipeline import open_space
from tests.support import retrieval_data


@pytest.fixture(autouse=True)
def limit_threads():
    with threadpool_limits(1):  # thousands of small products, whose threads stall on a busy machine
        yield


def test_blended_ranking_outperforms_bm25_on_abstracts_and_titles(shared_data, tmp_path):
    metrics_by_corpus = {
        name: retrieval_data.measure_collection(tmp_path / name, *collection)
        for name, *collection in retrieval_data.load_classic_collections(shared_data)
    }
    assert (metrics_by_corpus["MED"]["blended"] + metrics_by_corpus["Cranfield"]["blended"]) / 2 >= 0.53
    assert all(metrics["blended"] >= metrics["bm25s"] for metrics in metrics_by_corpus.values())


def test_blended_ranking_matches_bm25_on_short_records(shared_data, tmp_path):
    _, *labels = next(retrieval_data.load_short_record_collections(shared_data))
    metrics = retrieval_data.measure_collection(tmp_path / "build", *labels)
    assert metrics["blended"] >= metrics["bm25s"] > 1.4 * metrics["cosine"]


def test_new_tasks_find_their_occupations(shared_data, onet_store):
    space, rows = open_space(onet_store), retrieval_data.read_onet_rows(shared_data, "Emerging Tasks")
    queries = [(row[2], {row[0]}) for row in rows if row[3] == "New"]
    ids = space.ids("occupation")
    assert (
        retrieval_data.compute_mean_average_precision(
            lambda text: space.scores(text, "occupation"), ids, queries
        )
        >= 0.32
    )


def test_held_out_exam_answers_find_their_questions(shared_data, tmp_path):
    questions, queries = {}, []
    for path in sorted((shared_data / "exams" / "mmlu").glob("high_school_*.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            for index, (question, *options, _) in enumerate(csv.reader(file)):
                questions[f"{path.stem}-{index}"] = question
                queries.append((" ".join(options), {f"{path.stem}-{index}"}))
    metrics = retrieval_data.measure_collection(tmp_path / "build", questions, queries)
    assert metrics["blended"] >= metrics["bm25s"]


def test_held_out_questions_find_their_student_answers(shared_data, tmp_path):
    with (shared_data / "essays" / "beetle.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    answers = {row["id"]: row["student_answer"] for row in rows}
    queries = retrieval_data.group_pairs(
        (f"{row['question']} {row['reference_answer']}", row["id"]) for row in rows
    )
    metrics = retrieval_data.measure_collection(tmp_path / "build", answers, list(queries.items()))
    assert metrics["blended"] >= metrics["bm25s"]
