"""Sentence vectors and skills as stages of a build: what is published, reused and erased."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from lsa_pipeline import open_space
from lsa_pipeline.api import BuildOptions, erase_objects
from lsa_pipeline.encoders import ENGLISH_MODEL, Encoder, loading
from lsa_pipeline.errors import ConfigError, InputError, NotFoundError, StoreError
from lsa_pipeline.pipeline.estimation import estimate_build
from lsa_pipeline.pipeline.runner import run_build
from lsa_pipeline.store.store import Store
from lsa_pipeline.utils.arrow import deserialize_ipc
from tests.support.workforce_corpus import RECORDS, SOURCES, TASKS, write_workforce_corpus

pytestmark = pytest.mark.usefixtures("english")

SETTINGS = {
    "sources": SOURCES,
    "encoder": ENGLISH_MODEL,
    "skills": {"taxonomy": "taxonomy.csv", "encoder": "none"},
}
SECRET = "Program the Zzyzx robot in Python."
RUSSIAN = ["Чинить тормоза машин.", "Делать уколы больным.", "Писать программы для серверов.", "Печь хлеб."]


@pytest.fixture(autouse=True)
def _isolate_user_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path / "cache"))


def build_with_models(project, options=None, **settings):
    return open_space(project.run_build(options, **SETTINGS | settings).store)


def read_skills(space, kind):
    return {(row["id"], row["skill"]) for row in space.skills(kind).to_pylist()}


def assert_published(space, english):
    tasks = english.encode([TASKS[id] for id in space.ids("task")])
    np.testing.assert_allclose(space.sentence_vectors("task"), tasks, atol=1e-6)
    mechanic = np.array([3, 1]) @ english.encode([TASKS["t1"], TASKS["t2"]])
    actual = space.sentence_vectors("person")[space.rows("person", ["mechanic", "idle"])]
    np.testing.assert_allclose(actual, [mechanic / np.linalg.norm(mechanic), 0 * mechanic], atol=1e-6)
    assert read_skills(space, "task") == {("t5", "py"), ("t6", "sql"), ("t7", "bake")}
    assert read_skills(space, "person") == {("coder", "py"), ("coder", "sql"), ("cook", "bake")}


@pytest.fixture
def encoded_texts(monkeypatch):
    """Record the texts that are passed to `Encoder.encode`."""
    texts, encode = [], Encoder.encode
    monkeypatch.setattr(
        Encoder,
        "encode",
        lambda self, batch, **options: texts.extend(batch) or encode(self, batch, **options),
    )
    return texts


def test_embeddings_and_skills_are_published_without_changing_the_latent_space(
    project, other_project, english
):
    write_workforce_corpus(project), write_workforce_corpus(other_project)
    tables = [{"from": "person", "to": "task", "top": 3}]
    space, plain = (
        build_with_models(project, tables=tables, shard_size=200),
        other_project.build_and_open(sources=SOURCES, tables=tables, shard_size=200),
    )
    assert len(space.manifest.sentences.kinds["task"].vectors) > 1
    assert_published(space, english)
    [row] = space.skills("person", "cook").to_pylist()
    assert (row["label"], row["type"]) == ("bake bread", "hard")
    assert "Bake bread" in row["evidence"][0]
    assert len(space.skills("person", "idle")) == 0

    assert np.array_equal(space.vectors("person"), plain.vectors("person"))
    assert np.array_equal(space.embed("cars"), plain.embed("cars"))
    assert space.table("person", "task").equals(plain.table("person", "task"))
    assert space.similar("person", "cook", "task") == plain.similar("person", "cook", "task")
    for call in plain.skills, plain.sentence_vectors, plain.encode:
        with pytest.raises(NotFoundError, match="in the configuration"):
            call("task")


def test_own_text_is_one_more_part_at_every_level(project, english):
    write_workforce_corpus(project)
    project.write_documents({"nurse": "Knows SQL.", "new": "Knows Python."}, "resumes.csv")
    project.write_csv("teams.csv", "id,member", [("a", "nurse"), ("a", "new")])
    teams = {"kind": "team", "path": "teams.csv", "id": "id", "parts": "person", "part_id": "member"}
    space = build_with_models(project, sources=[*SOURCES, {"kind": "person", "path": "resumes.csv"}, teams])
    nurse = english.encode(["Knows SQL.", TASKS["t3"], TASKS["t4"]]).sum(axis=0)
    team = nurse / np.linalg.norm(nurse) + english.encode(["Knows Python."])[0]
    np.testing.assert_allclose(space.sentence_vectors("team")[0], team / np.linalg.norm(team), atol=1e-6)
    assert read_skills(space, "team") == {("a", "sql"), ("a", "py")}


def test_estimate_includes_the_encoder(project):
    write_workforce_corpus(project)
    with_encoder, without = (
        estimate_build(project.make_config(sources=SOURCES, encoder=name), BuildOptions())
        for name in (ENGLISH_MODEL, None)
    )
    assert with_encoder.seconds.keys() - without.seconds.keys() == {"encode"}
    assert with_encoder.version_bytes - without.version_bytes == pytest.approx(4 * 384 * 13, abs=1)


def test_worker_processes_on_s3_publish_the_same_results(project, english, s3_bucket):
    write_workforce_corpus(project, TASKS | {"t1": "Sweep the floor."})
    build_with_models(project, store=f"{s3_bucket}/space")
    write_workforce_corpus(project)
    space = build_with_models(project, {"workers": 2}, store=f"{s3_bucket}/space")
    assert (space.manifest.sentences.encoded, space.manifest.skills.extracted) == (1, 1)
    assert_published(space, english)
    assert space.search("hospital", "person")[0].id == "nurse"


@pytest.mark.parametrize("options", [{}, {"update": True, "never_rebuild": True}])
def test_second_build_computes_only_new_texts(project, english, encoded_texts, options):
    write_workforce_corpus(project, TASKS | {"t1": "Sweep the floor.", "t9": "Sweep the floor."})
    assert build_with_models(project).manifest.sentences.encoded == 8
    encoded_texts.clear()
    write_workforce_corpus(project, dict(reversed(TASKS.items())))
    space = build_with_models(project, options, shard_size=200)
    assert encoded_texts == [TASKS["t1"]]
    assert (space.manifest.sentences.encoded, space.manifest.skills.extracted) == (1, 1)
    assert_published(space, english)
    assert build_with_models(project, options).version == 2


def test_changed_model_or_taxonomy_invalidates_its_cached_results(project, multilingual):
    write_workforce_corpus(project)
    build_with_models(project)
    project.write_csv("taxonomy.csv", "id,label", [("roast", "roast meat")])
    space = build_with_models(project)
    assert (space.manifest.sentences.encoded, read_skills(space, "person")) == (0, {("cook", "roast")})
    space = build_with_models(project, encoder=multilingual.name)
    assert (space.manifest.sentences.encoded, space.manifest.skills.extracted) == (8, 0)
    np.testing.assert_allclose(space.sentence_vectors("task"), multilingual.encode(TASKS.values()), atol=1e-6)


def test_damaged_results_are_computed_again_and_damaged_files_are_found(project, english):
    write_workforce_corpus(project)
    build_with_models(project)
    version = Store(project.store).get_version()
    published = sorted(project.store.glob("builds/*/s[ek]*/*/*"))
    for path in [*published, *project.directory.glob("space.work/encode-*/?????????????*")]:
        path.chmod(0o600)
        path.write_bytes(path.read_bytes()[::-1])
    assert len(version.verify_files()) == len(published) == 6
    with pytest.raises(StoreError):
        open_space(project.store).search("hospital")
    space = build_with_models(project, {"force": True, "override_gates": True})
    assert space.manifest.sentences.encoded == 8
    assert_published(space, english)


@pytest.mark.parametrize("method", ["erase", "gc"])
def test_removed_text_leaves_no_stored_result(project, english, method):
    write_workforce_corpus(project, TASKS | {"zzsecret": SECRET}, [*RECORDS, ("cook", "zzsecret", 1)])
    space = build_with_models(project)
    assert ("cook", "py") in read_skills(space, "person")
    vectors = [
        space.sentence_vectors(kind)[space.rows(kind, [id])]
        for kind, id in (("task", "zzsecret"), ("person", "cook"))
    ]
    traces = [b"zzsecret", *(vector.tobytes() for vector in vectors)]
    assert all(trace in project.read_stored_bytes() for trace in traces)
    if method == "erase":
        erase_objects(project.make_config(**SETTINGS), "task", "zzsecret")
    else:
        write_workforce_corpus(project)
        build_with_models(project, {"override_gates": True})
        Store(project.store).collect_garbage(keep=1, grace=timedelta(0), delete=True)
    assert not any(trace in project.read_stored_bytes() for trace in [*traces, b"Zzyzx"])
    kept = [
        deserialize_ipc(pa.py_buffer(path.read_bytes()))
        for path in project.directory.glob("space.work/skills-*/?????????????*")
    ]
    assert sum(map(len, kept)) == len(TASKS) + 1  # and the people's empty text
    space = open_space(project.store)
    assert space.manifest.sentences.encoded == 0
    assert_published(space, english)


def test_only_the_kinds_that_are_named_get_skills(project):
    write_workforce_corpus(project)
    space = build_with_models(
        project, encoder=None, skills=SETTINGS["skills"] | {"kinds": ["task"], "top": 2}
    )
    assert space.skills("task", "t5")["skill"][0].as_py() == "py"
    assert len(space.skills("task", "t5")) == 2
    with pytest.raises(NotFoundError, match="no skills for the kind 'person'"):
        space.skills("person")


@pytest.mark.parametrize("language", ["english", "russian"])
def test_a_model_that_does_not_know_the_texts_language_is_refused(
    project, multilingual, encoded_texts, language
):
    write_workforce_corpus(project, dict(zip(TASKS, [*RUSSIAN, *RUSSIAN], strict=True)))
    with pytest.raises(ConfigError, match=r"words of the task texts.*multilingual"):
        build_with_models(project, language=language)
    assert (encoded_texts, Store(project.store).get_current_version()) == ([], None)
    assert (
        build_with_models(project, language=language, encoder=multilingual.name).encoder == multilingual.name
    )
    assert (
        build_with_models(project, language=language, gates={"encoder_language": False}).encoder
        == ENGLISH_MODEL
    )


def test_a_text_whose_skills_cannot_be_read_is_named(project):
    write_workforce_corpus(project, TASKS | {"t4": "<div>" * 600 + "Python"})
    with pytest.raises(InputError, match="The task 't4': The HTML nests"):
        build_with_models(project, encoder=None)


def test_rollback_restores_embeddings_and_skills_and_allows_an_update(project, english):
    write_workforce_corpus(project)
    build_with_models(project)
    write_workforce_corpus(project, TASKS | {"t5": "Sweep the floor."})
    build_with_models(project)
    Store(project.store).rollback(1)
    assert_published(open_space(project.store), english)
    write_workforce_corpus(project, TASKS | {"t1": "Bake bread.", "t5": "Sweep the floor."})
    space = build_with_models(project, {"update": True, "never_rebuild": True})
    assert read_skills(space, "task") == {("t1", "bake"), ("t6", "sql"), ("t7", "bake")}
    texts = space.objects("task")["text"].to_pylist()
    np.testing.assert_allclose(space.sentence_vectors("task"), english.encode(texts), atol=1e-6)


def test_a_build_that_cannot_run_a_stage_publishes_nothing(project, monkeypatch):
    write_workforce_corpus(project)
    with pytest.raises(ConfigError, match=r"`skills` is set.*build_space"):
        run_build(project.make_config(**SETTINGS))
    monkeypatch.setattr(loading, "_PACKAGES", ("a_package_that_is_absent",))
    with pytest.raises(ConfigError, match="`encoders` extra"):
        build_with_models(project)
    assert Store(project.store).get_current_version() is None
