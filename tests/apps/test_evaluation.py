import json

import bm25s
import numpy as np
import pytest

from lsa_pipeline import open_space
from lsa_pipeline.apps.evaluation import Evaluation, evaluate, load_test, sweep
from lsa_pipeline.apps.evaluation.baselines import build_object_baselines, build_text_baselines
from lsa_pipeline.apps.evaluation.ranking_accuracy import compute_ranking_metrics
from lsa_pipeline.config.loader import load_config
from lsa_pipeline.errors import ConfigError, InputError
from lsa_pipeline.pipeline.runner import run_build
from lsa_pipeline.store.store import Store
from tests.support import evaluation_data
from tests.support.topic_corpus import create_settings, generate_documents, run_cli, run_cli_json, write_csv

DOCTOR_JUDGMENTS = [["doctor", f"medicine {number}"] for number in range(20)]


def test_ranking_metrics_match_manual_calculation():
    expected = {"MAP": (1 / 2 + 2 / 3 + 3 / 12) / 4, "P@10": 0.2, "MRR": 0.5}
    expected["9-point precision"] = (5 * 2 / 3 + 2 * 3 / 12) / 9
    assert compute_ranking_metrics(np.array([2, 3, 12]), relevant_count=4) == pytest.approx(expected)
    assert set(compute_ranking_metrics(np.array([]), relevant_count=4).values()) == {0}


def test_baselines_match_independent_implementations(topic_space):
    texts, query = [row[1] for row in generate_documents()], "oven flour zzyzx doctor"
    actual = {
        name: (query_rows @ document_rows.T).toarray()[0]
        for name, (query_rows, document_rows) in build_text_baselines(topic_space, [query], texts).items()
    }
    peer = bm25s.BM25()
    stems = [
        topic_space.rule.stem_words(text)
        for text in bm25s.tokenize(
            [query, *texts], return_ids=False, stopwords="en_plus", show_progress=False
        )
    ]
    peer.index(stems[1:], show_progress=False)
    expected = peer.get_scores(stems[0])
    assert actual["BM25"] / actual["BM25"].max() == pytest.approx(expected / expected.max(), abs=1e-5)
    shared = [len({*stems[0]} & {*text}) / (4 * len({*text})) ** 0.5 for text in stems[1:]]
    assert actual["word overlap"] == pytest.approx(shared)
    query_rows, document_rows = build_text_baselines(topic_space, ["oven flour"], texts)["unreduced cosine"]
    assert (query_rows @ document_rows.T).toarray() == pytest.approx(
        topic_space.compare("oven flour", texts, "keyword"), abs=1e-5
    )


def test_composed_object_baseline_includes_part_terms(topic_space):
    queries, subjects = build_object_baselines(topic_space, ["oven"], "subject")["word overlap"]
    scores = dict(zip(topic_space.ids("subject"), (queries @ subjects.T).toarray()[0], strict=True))
    assert scores == pytest.approx({"cooking": 12**-0.5, "cars": 0, "medicine": 0, "none": 0})


def test_retrieval_outperforms_keywords_on_synonyms(topic_store, tmp_path):
    rows = [["q1", id, 1] for _, id in DOCTOR_JUDGMENTS] + [["q1", "cars 1", 0], ["q2", "gone", 2]]
    judged = write_csv(tmp_path / "judged.csv", "query id relevance", rows)
    queries = write_csv(tmp_path / "queries.csv", "id text", [["q1", "doctor"], ["q2", "qwerty"]])
    report = run_cli_json(
        "evaluate", topic_store, "retrieval", judged, "--queries", queries, "--kind", "note"
    )
    assert (report["cases"], report["score"], len(report["notices"])) == (2, 0.5, 2)
    assert {metrics["MAP"] for metrics in report["baselines"].values()} == {0.05}


def test_related_test_excludes_the_query_object(topic_space, tmp_path):
    rows = [["cars 0", f"cars {number}"] for number in range(20)]
    test = Evaluation(test="related", path=write_csv(tmp_path / "r.csv", "id related", rows), kind="note")
    assert set(evaluate(topic_space, test).methods["cosine"].values()) == {1}
    across = write_csv(tmp_path / "a.csv", "id related", [["cars 0", "cars"], ["gone", "cooking"]])
    report = evaluate(topic_space, Evaluation(test="related", path=across, kind="note", to="subject"))
    assert report.methods["cosine"]["MRR"] == report.baselines["BM25"]["MRR"] == 0.5


def test_tied_options_earn_the_expected_value_of_a_guess(topic_space, tmp_path):
    rows = [["doctor", "axle", "physician", "oven", "B"], ["qwerty", "axle", "oven", "", "A"]]
    path = write_csv(tmp_path / "items.csv", "question A B C answer", rows)
    report = evaluate(topic_space, Evaluation(test="choices", path=path))
    assert report.score == 0.75
    assert report.best_baseline[1] == pytest.approx((1 / 3 + 1 / 2) / 2)


def test_any_of_several_correct_options_earns_credit(topic_space, tmp_path):
    rows = [["doctor", "axle", "physician", "oven", "B C"], ["doctor", "", "", "", "TRUE"]]
    path = write_csv(tmp_path / "items.csv", "question A B C answer", rows)
    report = evaluate(topic_space, Evaluation(test="choices", path=path))
    assert report.score == 0.75
    assert report.best_baseline[1] == pytest.approx((2 / 3 + 1 / 2) / 2)


def test_sweep_equals_builds_with_fewer_dimensions(topic_store, topic_space, build_store, tmp_path):
    pairs = [["doctor", "physician", 9], ["oven", "axle", 1], ["tire", "fuel", 7], ["ward", "yeast", 2]]
    pairs += [["fever", "pulse", 6], ["dough", "onion", 5]]
    test = Evaluation(test="similarity", path=write_csv(tmp_path / "p.csv", "first second rating", pairs))
    smaller = open_space(build_store(**create_settings(tmp_path, dimensions=4)))
    assert sweep(topic_space, test, [4]).scores == pytest.approx([evaluate(smaller, test).score])

    queries = DOCTOR_JUDGMENTS + [
        [word, f"{topic} {n}"] for word, topic in (("oven", "cooking"), ("axle", "cars")) for n in range(20)
    ]
    arguments = [
        "evaluate",
        topic_store,
        "retrieval",
        write_csv(tmp_path / "j.csv", "query id", queries),
        "--kind=note",
    ]
    result = run_cli_json(
        *arguments, *(f"--dimensions={n}" for n in (1, 2, 3, 6)), "--picture", tmp_path / "s.png"
    )
    assert (result["recommended"], result["scores"][2]) == (3, 1)
    assert (tmp_path / "s.png").exists()
    assert "from 1 to 6" in run_cli(*arguments, "--dimensions=7").stderr


@pytest.mark.parametrize(
    ("test", "content", "message"),
    [
        ("similarity", "first,second,rating\na,b,1\nc,d,high\n", "row 3: the rating 'high' is not a number"),
        ("similarity", "first,second,rating\na,b,1\nc,,2\n", "row 3: the second is empty"),
        ("similarity", "first,second,ratings\na,b,1\n", "Did you mean 'ratings'"),
        ("retrieval", "query,id\n1,a\n", "queries are numbers"),
        ("retrieval", "query,id,relevance\noven,a,0\n", "judges no object as relevant"),
        ("choices", "question,A,B,answer\nq,x,y,C\n", "row 2: the answer 'C' names none"),
        ("grading", "answer,mark\na,1\nb,2\n", "fewer than three"),
        ("grading", "answer,mark\n", "no rows"),
    ],
)
def test_invalid_files_are_rejected(tmp_path, test, content, message):
    (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        load_test(Evaluation(test=test, path=str(tmp_path / "bad.csv")))


def test_evaluation_gate_blocks_publishing_and_cannot_be_skipped(tmp_path):
    def write_config(rows, **gate):
        write_csv(tmp_path / "judged.csv", "query id", rows)
        gates = {"evaluate": [{"test": "retrieval", "path": "judged.csv", "kind": "note", **gate}]}
        (tmp_path / "c.yaml").write_text(json.dumps(create_settings(tmp_path, store="space", gates=gates)))
        return tmp_path / "c.yaml"

    assert "0.900 needed" in run_cli("build", write_config([["oven", "cars 1"]], at_least=0.9)).stderr
    error_output = run_cli("build", write_config([["oven", "P-1234"]])).stderr
    assert "no note has any of its ids" in error_output
    assert "P-1234" not in error_output
    assert "does not exist" in run_cli("build", write_config(DOCTOR_JUDGMENTS, queries="absent.csv")).stderr
    with pytest.raises(ConfigError, match=r"gates\.evaluate"):
        run_build(load_config(write_config(DOCTOR_JUDGMENTS)))
    assert Store(tmp_path / "space").get_current_version() is None

    assert run_cli("build", write_config([*DOCTOR_JUDGMENTS, ["Okonkwo", "blank"]])).exit_code == 0
    passed = open_space(tmp_path / "space").manifest.gates[-1]
    assert (passed.name, passed.passed) == ("retrieval on judged.csv", True)
    assert passed.detail.endswith("1 of 2 queries have no known word")
    assert run_cli("erase", tmp_path / "space", "note", "cars 1").exit_code == 0


def test_similarity_correlates_with_human_ratings(general_store, shared_data, tmp_path):
    def compute_score(path, **settings):
        return evaluate(space, Evaluation(test="similarity", path=str(path), **settings)).score

    space, directory = open_space(general_store), shared_data / "similarity"
    assert compute_score(evaluation_data.write_lee_ratings(shared_data, tmp_path)) >= 0.68
    names = {"first": "# Word 1", "second": "Word 2", "rating": "Human (mean)"}
    assert compute_score(directory / "wordsim353.tsv", names=names) >= 0.65
    assert compute_score(directory / "men3000.txt", columns=["first", "second", "rating"]) >= 0.69


@pytest.mark.parametrize(("references", "min_score"), [(True, 0.45), (False, 0.55)])
def test_grading_correlates_with_human_marks(general_store, shared_data, tmp_path, references, min_score):
    path = evaluation_data.write_mohler_marks(shared_data, tmp_path, references=references)
    report = evaluate(open_space(general_store), Evaluation(test="grading", path=str(path)))
    assert report.score >= max(min_score, report.best_baseline[1])


def test_med_retrieval_matches_published_figures(shared_data, build_store, tmp_path):
    texts, queries, judged = map(str, evaluation_data.write_collection(shared_data, tmp_path, "med"))
    space = open_space(build_store(sources=[{"kind": "document", "path": texts}]))
    report = evaluate(space, Evaluation(test="retrieval", path=judged, queries=queries))
    assert report.baselines["BM25"]["MAP"] == pytest.approx(0.54, abs=0.015)
    assert report.score > report.methods["cosine"]["MAP"] > report.best_baseline[1]
