"""Search, matching and grading on a space with an encoder."""

import json
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from lsa_pipeline import grade, open_space
from lsa_pipeline.apps.evaluation import Evaluation, evaluate
from lsa_pipeline.apps.workforce import Role, Workforce, find, match, match_text, staff
from lsa_pipeline.cli.main import main
from lsa_pipeline.errors import ConfigError, InputError
from lsa_pipeline.space import ReaderOptions
from tests.support.project import Project
from tests.support.workforce_corpus import SOURCES, TASKS, write_workforce_corpus


def build_workforce_store(directory, encoder, tasks=TASKS, **settings):
    write_workforce_corpus(project := Project(directory), tasks)
    project.run_build(sources=SOURCES, encoder=encoder.name, **settings)
    return project.store


@pytest.fixture(scope="module")
def store(tmp_path_factory, english):
    return build_workforce_store(tmp_path_factory.mktemp("english"), english, shard_size=200)


@pytest.fixture(scope="module")
def space(store):
    return open_space(store).load()


@pytest.fixture(scope="module")
def space_without_encoder(store):
    return open_space(store, encoder="none").load()


@pytest.mark.parametrize(
    ("text", "person"), [("automobile maintenance", "mechanic"), ("hospital care", "nurse"), ("chef", "cook")]
)
def test_search_retrieves_objects_without_shared_words(space, space_without_encoder, text, person):
    assert space_without_encoder.search(text) == []
    assert space.search(text, "person")[0].id == person
    assert find(Workforce(space), text).matches[0].id == person


def test_wordless_query_and_empty_record_match_nothing(space):
    assert [hits.reason for hits in space.search_many(["", " ... "])] == [
        "The query has no words, or only stop words."
    ] * 2
    assert "idle" not in [hit.id for hit in space.search("cars", "person")]
    assert space.scores("cars", "person")[space.rows("person", ["idle"])] == 0
    assert space.similar("person", "idle", ranking="blended") == []
    assert "idle" not in [hit.id for hit in space.similar("person", "cook", ranking="blended")]


def test_identifier_retrieves_its_object(tmp_path, english):
    pumps = {f"p{number}": f"Replace the seal of pump {4700 + number}." for number in range(30)}
    space = open_space(build_workforce_store(tmp_path, english, TASKS | pumps))
    assert [hits[0].id for hits in space.search_many([f"{4700 + n} leaks" for n in range(30)], "task")] == [
        *pumps
    ]


@pytest.mark.parametrize("quantized", [False, True])
def test_top_hits_have_the_highest_scores(store, quantized):
    options = ReaderOptions(min_quantized_entries=0 if quantized else 10**9, scans_before_quantizing=0)
    space, texts = open_space(store, options=options), ["wounds", "fix the lorry's brakes", "chef", "the"]
    ids, where = np.array(space.ids("task")), {"id": ["t1", "t3", "t5", "t7"]}

    def assert_top_hits(hits, scores, allowed=True):
        rows = np.argsort(np.where(allowed, -scores, np.inf))[:3]
        assert [hit.id for hit in hits] == ids[rows].tolist()
        assert [hit.score for hit in hits] == pytest.approx(scores[rows], abs=1e-5)

    for text, batch_hits, scores in zip(
        texts, space.search_many(texts, "task", 3), space.scores_many(texts, "task"), strict=True
    ):
        assert_top_hits(batch_hits, scores)
        assert_top_hits(space.search(text, "task", 3, where), scores, space.mask("task", where))
    for id, scores in zip(["t7", "t2"], space.similarities("task", ["t7", "t2"]), strict=True):
        assert scores[ids == id] == pytest.approx(1, abs=1e-5)
        assert_top_hits(space.similar("task", id, top=3, ranking="blended"), scores, ids != id)


def test_only_blended_rankings_use_the_encoder(space, space_without_encoder):
    for ranking in "cosine", "keyword":
        assert space.search("brakes of cars", ranking=ranking) == space_without_encoder.search(
            "brakes of cars", ranking=ranking
        )
    assert (
        space.similar("task", "t1")
        == space_without_encoder.similar("task", "t1")
        == space_without_encoder.similar("task", "t1", ranking="blended")
    )
    with pytest.raises(InputError, match="keyword"):
        space.similar("task", "t1", ranking="keyword")


def test_compare_weights_the_encoder_by_half(space, space_without_encoder, english):
    texts, others = ["The weather is lovely today.", TASKS["t1"], ""], ["It's so sunny outside!", TASKS["t1"]]
    scores = space.compare(texts, others, "blended")
    assert scores[0, 0] == pytest.approx(
        (0.666 - english.baseline_cosine) / (1 - english.baseline_cosine) / 2, abs=0.01
    )
    assert (scores[1, 1], *scores[2]) == pytest.approx((1, 0, 0), abs=1e-5)
    assert np.array_equal(space.compare(texts, others), space_without_encoder.compare(texts, others))
    assert space.compare([], others, "blended").shape == (0, 2)


def test_encoder_relates_objects_with_orthogonal_latent_vectors(tmp_path, english):
    extra_tasks = {"t9": "Service motor vehicles at a garage.", "t10": "Tow motor vehicles to a garage."}
    store = build_workforce_store(tmp_path, english, TASKS | extra_tasks)
    workforce = Workforce(space := open_space(store))
    assert space.vector("task", "t9") @ space.vector("person", "mechanic") == pytest.approx(0, abs=1e-4)
    best = match(workforce, "task", "t9", "person")[0]
    assert (best.id, best.tasks[0].nearest_id in ("t1", "t2")) == ("mechanic", True)

    arguments = ["similar", str(store), "task", "t9", "--to", "person", "--ranking", "blended", "--json"]
    assert json.loads(CliRunner().invoke(main, arguments).stdout)[0]["id"] == "mechanic"
    (judgments_path := tmp_path / "judged.csv").write_text("id,related\nt9,mechanic\nt10,mechanic\n")
    report = evaluate(space, Evaluation(test="related", path=str(judgments_path), kind="task", to="person"))
    assert report.methods["default"]["MRR"] == 1


def test_paraphrased_answer_outscores_a_wrong_one(space, space_without_encoder):
    reference = "Doctors treat sick people."
    answers = ["Physicians cure ill patients.", "People enjoy the circus.", "", "?"]
    right, wrong, *empty = grade(space, answers, [reference])
    assert right.score > wrong.score
    assert (right.flags, [result.score for result in empty]) == ([], [0, 0])
    right, wrong, *_ = grade(space_without_encoder, answers, [reference])
    assert right.score < wrong.score

    good = [
        "Doctors treat sick people.",
        "Nurses look after those who are unwell.",
        "Surgeons heal injuries.",
    ]
    bad = ["Ships carry heavy cargo.", "Lorries deliver goods that are bulky.", "Trains haul coal."]
    marked = [(text, 5) for text in good] + [(text, 0) for text in bad]
    right, wrong = grade(space, ["Physicians cure diseases.", "Barges transport freight."], marked=marked)
    assert right.score > wrong.score + 1


def test_russian_query_retrieves_english_objects(tmp_path, multilingual):
    space = open_space(build_workforce_store(tmp_path, multilingual))
    queries = ["ремонт автомобильных тормозов", "делать инъекции пациентам", "печь хлеб"]
    assert [hits[0].id for hits in space.search_many(queries, "task")] == ["t1", "t3", "t7"]
    result = match_text(Workforce(space), "Я перевязывала раны. Я ухаживала за больными.", "person")
    assert result.matches[0].id == "nurse"


def test_staffing_uses_words_known_only_to_the_encoder(tmp_path, multilingual):
    workforce = Workforce(open_space(build_workforce_store(tmp_path, multilingual)))
    needs = [
        "Ремонт тормозов легковых и грузовых автомобилей.",
        "Делать инъекции пациентам в палате.",
        "Петь оперные арии.",
    ]
    assert not workforce.space.embed(needs).any()
    roles = staff(workforce, [Role(need, need) for need in needs]).roles
    assert [[person.id for person in role.people] for role in roles] == [["mechanic"], ["nurse"], []]
    assert [(task.status, task.nearest_id) for task in roles[1].people[0].tasks] == [("similar", "t3")]
    [nurse] = match_text(workforce, needs[1], "person", top=1).matches
    assert "t3" in [task.id for task in nurse.having("similar")]


def test_missing_extra_fails_blended_search_until_encoder_is_disabled(
    store, space_without_encoder, monkeypatch
):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    space = open_space(store)
    for call in space.load, lambda: space.search("cars"), lambda: grade(space, ["cars"], ["cars"]):
        with pytest.raises(ConfigError, match=r"(?s)pip install.*LSA_ENCODER"):
            call()
    assert space.search("cars", ranking="keyword")
    assert space.similar("task", "t1", ranking="blended")[0].id == "t2"
    monkeypatch.setenv("LSA_ENCODER", "none")
    assert open_space(store).search("cars") == space_without_encoder.search("cars")
    with pytest.raises(ConfigError, match="without its encoder"):
        open_space(store).encode("cars")


def test_model_copy_is_accepted_and_other_model_is_rejected(store, space, model_copy, multilingual):
    assert open_space(store, encoder=model_copy).search("chef") == space.search("chef")
    with pytest.raises(ConfigError, match="fingerprint mismatch"):
        open_space(store, encoder=multilingual.name).search("chef")
