"""Documented import paths, signatures and result attributes."""

import inspect
import json
import pickle
from annotationlib import Format
from operator import attrgetter
from pkgutil import resolve_name

import pytest

from lsa_pipeline import LsaError, grade, harmony, open_space
from lsa_pipeline.apps import clusters, curriculum, structure, studies, words, workforce

SPACE_METHODS = (
    "search search_many scores scores_many explain similar similarities nearest embed embed_known compare "
    "ids vectors objects columns links vector record parts rows records mask table encode sentence_vectors "
    "sentence_likeness skills term_rows count_terms weighted unknown_words project load"
)
CALLABLES = {
    "": "open_space grade harmony " + " ".join(f"Space.{name}" for name in SPACE_METHODS.split()),
    ".apps.clusters": "cluster object_tree cluster_tree object_map",
    ".apps.words": "nearest_words compare compare_pairs choose coherence suited_texts",
    ".apps.curriculum": "overlap heat_map tree closest_parts coverage repeats new_system calibrate",
    ".apps.training": "Syllabus Syllabus.for_person save",
    ".apps.evaluation": "evaluate sweep",
    ".apps.export": "export",
    ".apps.transformer": "LsaTransformer LsaTransformer.fit LsaTransformer.transform",
    ".apps.grading.questions": "grade_table",
    ".apps.pictures": "save",
    ".apps.skills": "Extractor Extractor.extract read_taxonomy plain_text",
    ".apps.skills.cloud": "word_cloud",
    ".apps.skills.curriculum": "gap profile recommend skills_by_id",
    ".apps.skills.occupations": "Requirement required_skills",
    ".apps.skills.texts": "read_texts",
    ".apps.skills.classifier": "load_classifier read_examples save_classifier train_classifier",
    # Scale and Rating are arguments of the documented functions, as are Group, Role and Merit below.
    ".apps.structure": "propose_terms interview questionnaire collect space_ratings read_ratings "
    "score_cohort term_map readings effects harmony harmonies Scale Rating Respondent",
    ".apps.structure.drawing": "draw_network draw_map",
    ".apps.structure.report": "cohort_report",
    ".apps.studies": "exam_study people_study duty_study",
    ".apps.workforce": "Need Workforce Workforce.record match match_text replace find profile gaps downsize "
    "staff read_roles Group Role Merit",
    ".apps.tables": "read_columns",
    ".web.app": "create_app",
    ".web.guard": "Access bearer",
    ".web.pages.application": "Application",
    ".flows.build": "build_in_tasks",
    ".flows.nightly": "nightly",
    ".encoders": "load_encoder",
}
SYSTEM = "A drone with a jet engine and a network firewall."


def describe_signature(function):
    """Facts that an existing call relies on: each parameter's position, keyword and default."""
    facts = {"callable"}
    signature = inspect.signature(function, annotation_format=Format.STRING)
    for index, parameter in enumerate(signature.parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            facts.add("**keywords")
        elif parameter.name != "self":
            if parameter.kind is not parameter.POSITIONAL_ONLY:
                facts.add(f"{parameter.name} by keyword")
            if parameter.kind is not parameter.KEYWORD_ONLY:
                facts.add(f"{parameter.name} at {index}")
            if parameter.default is not parameter.empty:
                facts.add(f"{parameter.name}={json.dumps(parameter.default, default=lambda _: '<object>')}")
    return facts


def assert_attributes(result, names):
    missing = []
    for name in names.split():
        try:
            attrgetter(name)(result)
        except AttributeError:
            missing.append(name)
    assert not missing, f"{type(result).__name__} no longer has {missing}"


@pytest.fixture
def space(shared_workspace):
    return open_space("space")


@pytest.mark.parametrize(
    "import_path",
    [f"lsa_pipeline{module}:{name}" for module, names in CALLABLES.items() for name in names.split()],
)
def test_import_keeps_its_signature(import_path, assert_released):
    assert_released(import_path, describe_signature(resolve_name(import_path)))


def test_space_and_its_results(space):
    assert_attributes(space, "version kinds basis_id encoder terms term_vectors rule singular_values")
    assert (space.version, open_space("space", version="first").version) == (2, 1)
    hits = space.search("repair xyzzy", kind="person", where={"years": {"min": 5}})
    assert (hits[0].kind, hits.unknown_words, hits.reason) == ("person", ["xyzzy"], None)
    assert_attributes(hits[0], "id score")
    assert_attributes(
        space.explain(hits, "repair")[0], "kind id score matched related snippet source columns"
    )
    assert {"id", "skill", "label", "type", "score", "evidence"} <= {*space.skills("course").column_names}
    assert {"source", "target", "rank", "score"} <= {*space.table("occupation", "occupation").column_names}
    assert {"owner", "id", "weight"} <= {*space.links("person").column_names}
    assert {"id", "weight"} <= {*space.parts("person", "P001").column_names}
    assert space.record("occupation", "medic")["id"] == "medic"
    with pytest.raises(LsaError):
        space.vector("task", "no-such-id")


def test_grading_results(space):
    from lsa_pipeline.apps.grading.questions import grade_table

    grades = grade(space, ["", "Use a tourniquet."], references=["Press on the wound, or use a tourniquet."])
    assert list(grades[0].flags) == ["empty"]
    assert_attributes(grades[1], "score flags missed missed_words copy_of")
    marked = [("Press on the wound.", 5), ("Use a tourniquet.", 4), ("Dress the wound.", 3)]
    marked += [("Check the pulse.", 1), ("Give medication.", 0)]
    agreement = grade(space, ["Press it."], marked=marked).agreement
    assert_attributes(agreement, "r kappa mean_error mean_error_of_guessing")
    assert grade_table(space, "answers.csv", encoding="utf-8", sheet=None) is not None


def test_workforce_results(space):
    people = workforce.Workforce(space)
    need = workforce.Need("Repair hydraulic leaks on drones.", tasks=["T208"])
    person = workforce.find(people, need, where={"years": {"min": 3}}).matches[0]
    assert_attributes(person, "id score")
    tasks = [task for status in ("shared", "similar", "missing") for task in person.having(status)]
    assert "Repair hydraulic leaks on drones." in [task.text for task in tasks]
    assert len(workforce.staff(people, workforce.read_roles("roles.csv")).roles) == 3


def test_curriculum_results(space, tmp_path):
    from lsa_pipeline.apps.training import Syllabus, save

    assert_attributes(curriculum.calibrate(space, "passage"), "related covered relevant repeated")
    assert_attributes(curriculum.overlap(space, "occupation").pairs[0], "score words sameness merge")
    assert_attributes(curriculum.coverage(space, "chapter", "occupation"), "untaught unneeded")
    document = Syllabus(space, SYSTEM, words=500, relevant_from=0.05).for_person("P001")
    passage_ids = [lesson.passage.id for lesson in reversed(document.lessons)]
    assert passage_ids
    reordered = document.keeping(passage_ids)
    assert [lesson.passage.id for lesson in reordered.lessons] == passage_ids
    save(reordered, tmp_path / "training.html")
    assert "<html" in (tmp_path / "training.html").read_text("utf-8")


def test_word_and_cluster_results(space):
    assert_attributes(words.nearest_words(space, "engine")[0], "word score")
    assert words.compare(space, ["engine", "wound"]).shape == (2, 2)
    assert len(clusters.cluster(space, "occupation", 3).clusters) == 3


def test_evaluation_results(space):
    from lsa_pipeline.apps.evaluation import Evaluation, evaluate, sweep

    options = {"queries": None, "to": None, "names": {}, "columns": [], "encoding": "utf-8", "sheet": None}
    evaluation = Evaluation(test="retrieval", path="judged.csv", kind="task", **options)
    assert 0 < evaluate(space, evaluation).score <= 1
    assert 0 < sweep(space, evaluation).recommended <= 20


def test_study_results(space):
    exams = studies.exam_study(space, "test", folds=0)
    assert_attributes(exams.tests[0], "own other items_higher p blind_p significant placed")


def test_structure_results(shared_workspace):
    result = harmony([[0, -1, -1], [-1, 0, 1], [-1, 1, 0]])
    assert (result.harmony, result.cycles, result.settled) == (1.0, 2, True)
    scores = structure.score_cohort(structure.read_ratings("ratings.csv", structure.Scale(1, 7)))
    assert_attributes(scores[0], "harmony cycles chance chance_harmony correlation overlap alike triads gaps")


def test_skill_results(shared_workspace, tmp_path):
    from lsa_pipeline.apps.pictures import save
    from lsa_pipeline.apps.skills import Extractor, plain_text, read_taxonomy
    from lsa_pipeline.apps.skills.cloud import word_cloud
    from lsa_pipeline.apps.skills.curriculum import gap, profile, recommend, skills_by_id
    from lsa_pipeline.apps.skills.occupations import Requirement, required_skills
    from lsa_pipeline.apps.skills.texts import read_texts

    extractor = Extractor(read_taxonomy("skills/taxonomy.csv"), encoder=None)
    [[skill, *_]] = extractor.extract([text := "<p>You know SQL.</p>"])
    assert_attributes(skill, "id label type score")
    evidence = skill.evidence[0]
    assert plain_text(text)[evidence.start : evidence.end] == evidence.text == "SQL"
    courses = skills_by_id(extractor, read_texts("skills/courses.csv", ["description"], id="id"))
    vacancies = skills_by_id(extractor, read_texts("skills/vacancies.csv", ["description"]))
    skill_gap = gap({"c1": courses["c1"]}, profile(vacancies))
    assert_attributes(skill_gap.missing[0], "share")
    assert_attributes(recommend(courses, skill_gap, top=3)[0], "course gain skills")
    save(word_cloud(skill_gap.missing), tmp_path / "missing.png")
    assert (tmp_path / "missing.png").read_bytes().startswith(b"\x89PNG")
    assert gap(courses, required_skills(extractor, [Requirement("SQL", weight=0.5)])).coverage == 1


def test_classifier_results(shared_workspace, tmp_path):
    from lsa_pipeline.apps.skills import classifier

    examples = classifier.read_examples("skills/phrases.csv")
    training = classifier.train_classifier(examples, ["light"], encoder="encoder")
    assert training.chosen == "light"
    assert 0 < training.models["light"].test.balanced_accuracy <= 1
    classifier.save_classifier(training.classifier, tmp_path / "phrases.npz")
    loaded = classifier.load_classifier(tmp_path / "phrases.npz")
    assert loaded.classify(["Java programming", "free parking"]).shape == (2, 3)


def test_fitted_transformer_survives_pickling(shared_workspace):
    from lsa_pipeline.apps.transformer import LsaTransformer

    transformer = pickle.loads(pickle.dumps(LsaTransformer("space").fit(["engine"])))
    assert transformer.transform(["repair the engine"]).shape == (1, 20)
