"""Browser tests of every page, on the example and on 9,000 people. Both have records that contain HTML."""

import io
import re
from dataclasses import dataclass

import docx
import pytest

from lsa_pipeline.apps import curriculum, words, workforce
from lsa_pipeline.apps.grading.questions import grade_table
from lsa_pipeline.apps.skills import Extractor, read_taxonomy
from lsa_pipeline.apps.structure import harmony
from lsa_pipeline.apps.training import Syllabus
from tests.conftest import ROOT
from tests.web.browser import open_tab
from tests.web.services import MARKUP, TASK_WITH_MARKUP, TAXONOMY, list_page_routes, serve_in_subprocess

MAINTENANCE_TEXT = "Repair hydraulic leaks on aircraft. Inspect jet engines."
MEDICAL_TEXT = "Stop severe bleeding with a tourniquet. Clean and bandage wounds."
COVERED_ROUTES = set()


@dataclass
class Dataset:
    name: str
    store: str
    person: str
    group: tuple[str, str]
    course: str


EXAMPLE = Dataset("example", "example_with_markup", "P001", ("occupation_id", "medic"), "chapter")
SCALE = Dataset("scale", "workforce_with_markup", "P0001", ("unit", "U11"), "manual")


@pytest.fixture(scope="module", params=[EXAMPLE, SCALE], ids=lambda dataset: dataset.name)
def dataset(request):
    return request.param


@pytest.fixture(scope="module")
def service(dataset, request, tmp_path_factory):
    options = "--taxonomy", TAXONOMY, "--encoder", "none"
    with serve_in_subprocess(
        request.getfixturevalue(dataset.store), tmp_path_factory.mktemp("site"), *options
    ) as service:
        initial_log = service.log_path.read_text()
        yield service
        assert service.log_path.read_text() == initial_log, "no query or record may reach the log"


@pytest.fixture(scope="module")
def signed_in_tab(browser, service, dataset):
    """One tab for all the tests, because opening a tab takes longer than most tests."""
    with open_tab(browser, service.url, dataset.name, audit=dataset is EXAMPLE) as tab:
        tab.open("/")
        tab.sign_in()
        yield tab


@pytest.fixture
def cookies(signed_in_tab):
    return signed_in_tab.page.context.cookies()


@pytest.fixture
def tab(signed_in_tab, cookies, request):
    tab = signed_in_tab
    tab.requested_routes, tab.errors, tab.accepts_dialogs = set(), [], False
    yield tab
    tab.page.context.add_cookies(cookies)
    assert not tab.errors
    for route in getattr(request.function, "routes", ()):
        method, path = route.split()
        pattern = re.sub(r"\{\w+\}", "[^/]+", path)
        assert any(
            requested_method == method and re.fullmatch(pattern, requested_path)
            for requested_method, requested_path in tab.requested_routes
        ), route


def mark_covered_routes(*routes):
    """Declare the routes that a test covers. The `tab` fixture asserts that it requested them."""

    def mark(test):
        test.routes = [route if " " in route else f"GET {route}" for route in routes]
        COVERED_ROUTES.update(test.routes)
        return test

    return mark


def get_column(rows, name):
    return [row[name] for row in rows]


def format_scores(scores):
    return [f"{score:.2f}".replace("-0.00", "0.00") for score in scores]


def set_filter(tab, name, value):
    tab.get_field("Column").select_option(name)
    tab.get_field("Value").fill(value)


def test_every_page_route_is_covered():
    assert {f"{method} {route.path}" for method, route in list_page_routes()} == COVERED_ROUTES


@mark_covered_routes("/sign-in", "POST /sign-in", "POST /sign-out")
def test_sign_in_redirects_to_the_shared_link(tab, dataset):
    tab.open(f"/replace?person={dataset.person}")
    tab.get_button("Copy link").click()
    link, result = tab.page.evaluate("navigator.clipboard.readText()"), tab.get_texts(".candidates li")
    tab.page.context.clear_cookies()
    tab.open(link)
    tab.verify_page("sign-in", 401)
    tab.sign_in("not the password")
    tab.verify_page("sign-in-failed", 401)
    tab.sign_in()
    assert tab.get_texts(".candidates li") == result != []
    tab.click_button("Sign out")
    tab.open(link)
    assert tab.status_code == 401


@mark_covered_routes("/", "/object")
def test_search_results_match_the_reader_and_link_to_objects(tab, service):
    tab.open("/")
    tab.verify_page("home")
    tab.get_field("Words").fill(TASK_WITH_MARKUP)
    tab.click_button("Search")
    tab.verify_page("search")
    hits = service.space.search(TASK_WITH_MARKUP)
    assert tab.get_texts(".score") == format_scores(hit.score for hit in hits)
    assert get_column(tab.download_table(), "id") == [hit.id for hit in hits]
    assert "hydraulic" in tab.get_texts("mark")[0]

    tab.get_field("task").check()
    tab.page.get_by_text("Filters and options").click()
    tab.get_field("Rank by").select_option("keyword")
    tab.click_button("Search")
    assert set(tab.get_texts(".kind")) == {"task"}
    tab.follow_link(TASK_WITH_MARKUP)
    assert (tab.page.title(), tab.get_texts(".prose")) == (f"{MARKUP} · LSA", [TASK_WITH_MARKUP])
    tab.verify_page("object-task")


@mark_covered_routes("/browse", "/object", "/suggestions")
def test_browse_links_to_an_object_with_its_parts_and_neighbors(tab, service, dataset):
    tab.open("/browse")
    tab.follow_link("person")
    tab.verify_page("browse")
    assert tab.get_texts("tbody td:first-child") == sorted(service.space.ids("person"))[:25]
    tab.page.get_by_text("Filter", exact=True).click()
    set_filter(tab, "occupation_id", "onerror")
    tab.page.locator("#suggestions option:only-child").wait_for(state="attached")
    tab.get_field("Value").fill(tab.page.locator("#suggestions option").get_attribute("value"))
    tab.click_button("Apply")
    assert get_column(tab.download_table(), "id") == [MARKUP]
    tab.follow_link(MARKUP)
    tab.verify_page("object")
    assert f"Title {MARKUP}" in tab.get_texts(".attributes")[0]
    assert len(tab.get_texts("#parts li")) == len(service.space.parts("person", MARKUP))
    rows = tab.download_table()
    assert rows[0]["id"] == dataset.person
    for kind in service.space.kinds:
        nearest = [hit.id for hit in service.space.similar("person", MARKUP, kind, 5)]
        assert [row["id"] for row in rows if row["kind"] == kind] == nearest


@mark_covered_routes("/words", "/compare")
def test_nearest_words_and_text_comparison_match_the_library(tab, service):
    tab.open("/words")
    tab.get_field("A word").fill("engine")
    tab.click_button("Find words")
    tab.verify_page("words")
    nearest = [neighbor.word for neighbor in words.nearest_words(service.space, "engine", 20)]
    assert tab.get_texts(".list a") == nearest == get_column(tab.download_table(), "word")

    tab.open("/compare")
    tab.get_button("+ Add a text").click()
    for index, text in enumerate(texts := [MAINTENANCE_TEXT, TASK_WITH_MARKUP, MEDICAL_TEXT]):
        tab.get_field("Text", index).fill(text)
    tab.click_button("Compare")
    tab.verify_page("compare")
    assert tab.get_texts("tbody td") == format_scores(words.compare(service.space, texts).ravel())
    assert get_column(tab.download_table(), "") == texts


@mark_covered_routes("/map")
def test_cluster_map_plots_every_object_and_links_to_it(tab, service):
    tab.open("/map")
    tab.verify_page("map")
    assert sorted(get_column(tab.download_table(), "id")) == sorted(service.space.ids("occupation"))
    assert f"Title {MARKUP}" in (names := tab.get_texts(".map title"))
    tab.follow_link(tab.page.locator(".map circle").last)
    assert tab.get_texts("h1") == names[-1:]


@mark_covered_routes("/replace")
def test_replacement_page_lists_candidates_and_their_task_statuses(tab, service, dataset):
    tab.open("/replace")
    tab.verify_page("replace-empty")
    tab.get_field("Person").fill(dataset.person)
    tab.click_button("Find replacements")
    tab.verify_page("replace")
    matches = workforce.replace(service.people, dataset.person)
    assert tab.get_texts(".candidates a") == [person.id for person in matches]
    assert tab.get_texts("#beside .tag") == [
        *["shared"] * len(service.people.record(dataset.person)),
        "extra",
    ]
    assert tab.get_texts("#beside td")[-1] == TASK_WITH_MARKUP
    tab.follow_link(matches[1].id)
    assert tab.get_texts("#beside .tag")[: len(matches[1].tasks)] == [
        task.status for task in matches[1].tasks
    ]
    assert get_column(tab.download_table(), "status") == [
        task.status for person in matches for task in person.tasks
    ]


@mark_covered_routes("/find")
def test_find_page_applies_exclusions_and_offers_only_numeric_ratings(tab, service):
    best = workforce.find(service.people, MAINTENANCE_TEXT).matches[0].id
    tab.open("/find")
    tab.get_field("The work").fill(MAINTENANCE_TEXT)
    tab.page.get_by_text("Filters and options").click()
    tab.get_field("Person").fill(best)
    assert not {"occupation_id", "unit"} & set(options := tab.get_texts("[name=rating] option"))
    assert {"years", "grade"} & set(options)
    tab.click_button("Find people")
    tab.verify_page("find")
    matches = [
        person.id for person in workforce.find(service.people, MAINTENANCE_TEXT, exclude=[best]).matches
    ]
    assert (
        tab.get_texts(".candidates a")
        == matches
        == list(dict.fromkeys(get_column(tab.download_table(), "id")))
    )


@mark_covered_routes("/group")
def test_group_profile_gaps_and_downsizing_match_the_library(tab, service, dataset):
    group = workforce.Group([MARKUP], dict([dataset.group]))
    tab.open("/group")
    set_filter(tab, *dataset.group)
    tab.get_field("Person").fill(MARKUP)
    tab.click_button("Show")
    tab.verify_page("group")
    profile = workforce.profile(service.people, group)
    assert tab.get_texts(".statistics dd")[0] == str(len(profile.members))
    assert get_column(tab.download_table(), "task") == [task.text for task in profile.tasks]

    tab.get_field("Its gaps").check()
    tab.get_field("What the group").fill(need := f"{MAINTENANCE_TEXT} Configure routers and the firewall.")
    tab.click_button("Show")
    tab.verify_page("group-gaps")
    gaps = workforce.gaps(service.people, group, need)
    assert tab.get_texts(".candidates a") == [person.id for person in gaps.fillers]
    assert get_column(tab.download_table(), "people") == [str(task.people) for task in gaps.tasks]

    tab.get_field("What the group").fill("")
    tab.get_field("A downsizing").check()
    tab.get_field("How many").fill("2")
    tab.get_field("Person", 1).fill(MARKUP)
    tab.click_button("Show")
    tab.verify_page("group-downsize")
    transferred_ids = [
        person.id for person in workforce.downsize(service.people, group, 2, keep=[MARKUP]).transfers
    ]
    assert (
        tab.get_texts("#result .list a")
        == transferred_ids
        == list(dict.fromkeys(get_column(tab.download_table(), "id")))
    )


@mark_covered_routes("/mission")
def test_mission_page_assigns_people_and_swaps_in_an_alternate(tab, service):
    roles = [workforce.Role(MARKUP, MAINTENANCE_TEXT, 2), workforce.Role("Medic", MEDICAL_TEXT, 1)]
    tab.open("/mission")
    tab.get_button("+ Add a role").click()
    for index, role in enumerate(roles):
        tab.get_field("Role", index).fill(role.name)
        tab.get_field("Posts", index).fill(str(role.headcount))
        tab.get_field("The work", index).fill(role.need)
    tab.click_button("Assign people")
    tab.verify_page("mission")
    staffed = workforce.staff(service.people, roles).roles
    team, alternate = [person.id for role in staffed for person in role.people], staffed[0].alternates[0].id
    assert (tab.get_texts(".assigned a"), len(team)) == (team, 3)

    tab.click_button(f"Swap for {alternate}")
    assert sorted(tab.get_texts(".assigned a")) == sorted([alternate, *team[1:]])
    assert {row["id"] for row in tab.download_table() if row["place"] == "assigned"} == {alternate, *team[1:]}
    tab.follow_link("Release everyone")
    assert tab.get_texts(".assigned a") == team
    tab.get_field("Only people where", 1).fill("occupation_id=none such")
    tab.click_button("Assign people")
    assert "2 of 3 posts filled" in tab.text


@mark_covered_routes("/overlap", "/overlap/cell", "/gaps")
def test_heat_map_links_to_closest_parts_and_gaps(tab, service, dataset):
    tab.open("/overlap")
    tab.verify_page("overlap")
    overlap = curriculum.overlap(service.space, dataset.course, "occupation")
    assert get_column(tab.download_table(), dataset.course) == overlap.rows.ids
    best, cells = overlap.pairs[0], tab.get_texts(".heat-map a")
    tab.follow_link(tab.page.locator(".heat-map a").nth(cells.index(*format_scores([best.score]))))
    tab.verify_page("cell")
    parameters = tab.page.evaluate("Object.fromEntries(new URLSearchParams(location.search))")
    cell = overlap.scores[
        overlap.rows.ids.index(parameters["id"]), overlap.columns.ids.index(parameters["to_id"])
    ]
    assert format_scores([cell]) == format_scores([best.score])
    parts = curriculum.closest_parts(service.space, **parameters)
    assert tab.get_texts(".source") == [text.source for pair in parts for text in (pair.part, pair.other)]
    assert get_column(tab.download_table(), "other text") == [pair.other.text for pair in parts]

    tab.follow_link("What is not taught")
    tab.verify_page("gaps")
    covered = curriculum.coverage(
        service.space, dataset.course, "occupation", [parameters["id"]], [parameters["to_id"]]
    )
    lists = [covered.taught, covered.uncertain, covered.untaught]
    lists += [covered.needed, covered.uncertain_passages, covered.unneeded]
    assert tab.get_texts(".statistics dd") == [f"{len(items):,}" for items in lists]
    assert get_column(tab.download_table(), "finding").count("untaught") == len(covered.untaught)


@mark_covered_routes("/repeats")
def test_repeats_page_lists_the_repeated_courses(tab, service, dataset):
    tab.open("/repeats")
    tab.click_button("Find repeats")
    tab.verify_page("repeats")
    repeats = curriculum.repeats(service.space, dataset.course)
    assert len(tab.get_texts("#result li")) == len(repeats.courses)
    assert ("Nothing is taught twice" in tab.text) == (not repeats.list_pairs())


@mark_covered_routes("/training")
def test_training_document_is_trimmed_reordered_and_downloaded(tab, service):
    tab.open("/training")
    tab.get_field("The new system").fill(
        system := f"{MAINTENANCE_TEXT} {MEDICAL_TEXT} Open the airway and treat shock. Configure routers."
    )
    tab.get_field("For").fill(MARKUP)
    tab.get_field("Title").fill(MARKUP)
    tab.get_field("Word limit").fill("1000")
    tab.click_button("Assemble")
    lessons = Syllabus(service.space, system, words=1000).for_person(MARKUP).lessons
    sources = [lesson.passage.source for lesson in lessons]
    assert tab.get_texts(".lessons .checkbox") == sources
    tab.page.locator(".lessons input").first.uncheck()
    tab.page.get_by_label("Move up").nth(2).click()
    tab.verify_page("training")
    selected_lessons = [lessons[2], lessons[1], *lessons[3:]]
    assert get_column(tab.download_table(), "source") == [
        lesson.passage.source for lesson in selected_lessons
    ]
    document_text = "".join(
        paragraph.text
        for paragraph in docx.Document(io.BytesIO(tab.download_file(tab.get_button("Word")))).paragraphs
    )
    # A bullet is a paragraph style in the document, not a character.
    passage_texts = ["".join(lesson.passage.text.replace("•", "").split()) for lesson in lessons[:3]]
    offsets = ["".join(document_text.split()).find(text) for text in passage_texts]
    assert offsets[0] == -1 < offsets[2] < offsets[1]
    assert b"<img" not in tab.download_file(tab.get_button("Web course"))
    tab.get_button("Copy link").click()
    tab.open(tab.page.evaluate("navigator.clipboard.readText()"))
    assert tab.get_texts(".lessons .checkbox:has(:checked)") == [
        lesson.passage.source for lesson in selected_lessons
    ]


@mark_covered_routes("/skills")
def test_skill_evidence_is_highlighted_in_the_text(tab):
    text = "Learn to analyse data in Python and to query it with SQL. &lt;img src=x onerror=alert(1)&gt;"
    tab.open("/skills")
    tab.get_field("Course description").fill(text)
    tab.click_button("Find skills")
    tab.verify_page("skills")
    [skills] = Extractor(read_taxonomy(TAXONOMY), encoder=None).extract([text])
    assert get_column(tab.download_table(), "skill") == [skill.label for skill in skills]
    assert "SQL" in "".join(tab.get_texts("mark[title*=SQL]"))
    assert "<img src=x" in tab.text


@mark_covered_routes("/grade", "POST /grade")
def test_uploaded_file_is_graded_and_the_form_keeps_its_values(tab, service, tmp_path):
    answers = (ROOT / "examples" / "answers.csv").read_text() + "A9,leak,,=<img src=x> Fit a new seal.\n"
    (file := tmp_path / "<img src=x>.csv").write_text(answers)
    tab.open("/grade")
    tab.get_field("File").set_input_files(file)
    tab.click_button("Grade")
    tab.verify_page("grade")
    graded = grade_table(service.space, file).answers
    assert tab.get_texts(".score") == format_scores(row.grade.score for row in graded)
    assert get_column(tab.download_table(), "answer") == [row.answer for row in graded]

    file.write_text("id,reply\n1,Bandage the wound.\n")
    tab.get_field("File").set_input_files(file)
    tab.click_button("Grade")
    tab.verify_page("grade-failed", 400)
    assert all(word in tab.get_texts("[role=alert]")[0] for word in (file.name, "'answer'", "reply"))

    tab.get_field("File").set_input_files(file)
    tab.get_field("Good answer").fill("Stop the bleeding </textarea> first.")
    tab.page.get_by_text("My columns have other names").click()
    tab.get_field("Answer column").fill("reply")
    tab.click_button("Grade")
    assert len(tab.get_texts(".score")) == 1
    assert tab.get_field("Good answer").input_value() == "Stop the bleeding </textarea> first."
    assert tab.get_field("Answer column").input_value() == "reply"


@mark_covered_routes(
    *("/tests", "POST /tests", "/tests/cohort", "POST /tests/cohort"),
    *("/take/{key}", "POST /take/{key}", "/take/{key}/{receipt}"),
)
def test_assessment_is_created_answered_scored_and_deleted(tab, service, dataset, cookies):
    tab.open("/tests")
    tab.get_field("Which one").fill(service.space.ids(dataset.course)[0])
    tab.click_button("Suggest")
    tab.verify_page("tests")
    assert len(tab.get_field("Terms").input_value().splitlines()) >= 5
    tab.get_field("Title").fill(MARKUP)
    tab.get_field("Terms").fill("engine\nturbine\nwound\nbleeding")
    tab.get_field("Groups").fill("trainees, experts")
    tab.click_button("Make the test")
    tab.verify_page("cohort-empty")
    cohort, link = tab.page.url, tab.get_texts("#link")[0]

    tab.page.context.clear_cookies()
    expert = "Ada 王"  # a glyph that is missing from the plot's font must not be logged
    for person, group in (MARKUP, "trainees"), (expert, "experts"):
        tab.open(link)
        tab.get_field("Your name").fill(person)
        tab.get_field(group).check()
        for pair in tab.page.locator(".scale").all():
            related = set(pair.locator("b").all_inner_texts()) in (
                {"engine", "turbine"},
                {"wound", "bleeding"},
            )
            pair.get_by_label("7" if related else "1").check()
        if person == MARKUP:
            tab.verify_page("take")
        tab.click_button("Finish and see my network")
    tab.verify_page("network")
    expected = harmony([[0, 1, -1, -1], [1, 0, -1, -1], [-1, -1, 0, 1], [-1, -1, 1, 0]]).harmony
    assert tab.get_texts(".statistics dd")[:1] == format_scores([expected])
    assert tab.page.evaluate("document.querySelector('img').naturalWidth") > 300

    tab.page.context.add_cookies(cookies)
    tab.open(cohort)
    tab.get_field("Compare everyone").select_option("experts")
    tab.click_button("Compare")
    tab.verify_page("cohort")
    assert get_column(rows := tab.download_table(), "person") == [MARKUP, expert]
    assert float(rows[0]["correlation"]) == pytest.approx(1)
    assert tab.download_file(tab.get_link("Every rating")).count(b"\n") == 13
    tab.follow_link("Full report")
    tab.verify_page("cohort-report")

    tab.open(cohort)
    tab.get_button("Delete the test").click()  # the confirmation dialog is dismissed
    tab.accepts_dialogs = True
    tab.click_button(f"Delete the response of {expert}")
    assert tab.get_texts("[name=experts] option") == ["The space", "trainees"]
    assert tab.get_texts("tbody a") == [MARKUP]
    tab.click_button("Close the test")
    tab.open(link)
    assert "This test is closed" in tab.text
    tab.open(cohort)
    tab.click_button("Delete the test")
    tab.open(link)
    assert tab.status_code == 404


@mark_covered_routes("/versions", "/versions/report", "/versions/changes")
def test_versions_page_links_to_changes_and_the_build_report(tab, service):
    tab.open("/versions")
    tab.verify_page("versions")
    assert tab.get_texts(".statistics dd")[0] == "2"
    assert all(gate.name in tab.text for gate in service.space.manifest.gates)
    assert get_column(tab.download_table(), "version") == ["2", "1"]
    tab.follow_link("What changed since version 1")
    tab.verify_page("changes")
    added = [(row["kind"], row["id"]) for row in tab.download_table() if row["change"] == "added"]
    assert added == [("task", MARKUP), ("occupation", MARKUP), ("person", MARKUP)]
    tab.open("/versions")
    tab.follow_link("Build report")
    tab.verify_page("report")
