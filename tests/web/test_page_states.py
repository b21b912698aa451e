"""Browser tests of keyboard navigation, slow and empty responses, missing prerequisites and restarts."""

import re

import pytest

from lsa_pipeline import build_space, open_space
from lsa_pipeline.apps.structure.assessments import AssessmentRepository
from lsa_pipeline.config import parse_config
from lsa_pipeline.web.app import create_app
from lsa_pipeline.web.guard import Access
from lsa_pipeline.web.pages.application import Application
from lsa_pipeline.web.pages.templating import NAVIGATION
from tests.web.browser import NARROW_VIEWPORT, WIDE_VIEWPORT, open_tab
from tests.web.services import PASSWORD, TAXONOMY, serve_in_subprocess, serve_in_thread

FOCUSED_ELEMENT_TEXT = "document.activeElement.innerText"


@pytest.fixture(scope="module")
def url(example_with_markup, tmp_path_factory):
    application = Application(PASSWORD, state=tmp_path_factory.mktemp("state"))
    with serve_in_thread(create_app(example_with_markup, Access([]), application=application)) as client:
        yield str(client.base_url)


@pytest.fixture(scope="module")
def signed_in_tab(browser, url):
    with open_tab(browser, url, "state") as tab:
        tab.open("/")
        tab.page.locator("[type=password]:focus").wait_for()
        with tab.expect_navigation():
            tab.page.keyboard.type(f"{PASSWORD}\n")
        yield tab


@pytest.fixture
def tab(signed_in_tab):
    yield signed_in_tab
    signed_in_tab.page.unroute_all()
    signed_in_tab.page.set_viewport_size(WIDE_VIEWPORT)


def move_focus_to(tab, text):
    for _ in range(60):
        tab.page.keyboard.press("Tab")
        if tab.page.evaluate(FOCUSED_ELEMENT_TEXT) == text:
            assert tab.page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
            return
    pytest.fail(f"The Tab key never reaches {text!r}")


def test_pages_are_operable_by_keyboard(tab):
    keys = tab.page.keyboard
    tab.open("/")
    move_focus_to(tab, "Replace a person")
    with tab.expect_navigation():
        keys.press("Enter")
    move_focus_to(tab, "Skip to the page")
    keys.press("Enter")
    keys.press("Tab")
    with tab.expect_navigation():
        keys.type("P002\n")
    move_focus_to(tab, second := tab.get_texts(".candidates a")[1])
    with tab.expect_navigation():
        keys.press("Enter")
    assert tab.get_texts("#beside h3") == [f"{second}, task by task"]

    tab.open("/overlap")
    cells = tab.page.locator(".heat-map tbody tr").nth(1).locator("a")
    move_focus_to(tab, tab.get_texts(".heat-map a")[0])
    for key in "ArrowDown", "ArrowRight", "ArrowRight", "ArrowLeft":
        keys.press(key)
    cell_url = cells.nth(1).get_attribute("href")
    with tab.expect_navigation():
        keys.press("Enter")
    assert tab.page.url == tab.url + cell_url

    tab.page.set_viewport_size(NARROW_VIEWPORT)
    assert not tab.page.get_by_role("link", name="Versions").is_visible()
    move_focus_to(tab, "Menu")
    keys.press("Enter")
    move_focus_to(tab, "Versions")


def test_slow_response_shows_the_loading_indicator(tab):
    blocked_routes = []
    tab.open("/")
    tab.page.route("**/?text=*", lambda route: blocked_routes.append(route))
    tab.get_field("Words").fill("engine")
    submit_script = """async () => {
        document.querySelector("[role=search] button").click();
        const status = document.querySelector("[role=status]");
        await new Promise(resolve => new MutationObserver(resolve).observe(status, { childList: true }));
        return status.innerText;
    }"""
    assert tab.page.evaluate(submit_script) == "Working…"
    with tab.expect_navigation():
        blocked_routes[0].continue_()
    assert (tab.get_texts("[role=status]"), len(tab.get_texts(".score"))) == ([""], 10)


def test_empty_results_and_errors_are_explained(tab):
    tab.open("/?text=zebra")
    tab.verify_page("nothing-found")
    assert tab.get_texts(".empty-state h2") == ["Nothing was found"]
    tab.open("/replace?person=P001&column=years&sign=>%3D&value=99")
    assert tab.get_texts(".empty-state h2") == ["Nobody else passes the filter"]
    tab.open("/browse?kind=person&start=500")
    assert len(tab.get_texts("tbody tr")) == 25
    tab.open("/replace?person=P0011")
    tab.verify_page("failed", 404)
    assert "Did you mean" in tab.get_texts("[role=alert]")[0]
    assert tab.get_field("Person").input_value() == "P0011"


def test_unmatched_text_shows_the_threshold_and_links_to_the_nearest_people(tab):
    def get_occupations(selector):
        return {
            text.removeprefix("occupation ") for text in tab.get_texts(f"{selector} .attribute:first-child")
        }

    tab.open("/mission")
    tab.get_field("The work").fill("Fly a helicopter to move supplies.")
    tab.click_button("Assign people")
    tab.verify_page("mission-unfilled")
    assert tab.get_texts("#result h2") == ["0 of 1 post filled"]
    assert re.search(r"(?s)plausible match.*Nearest, but not suitable: P0", tab.get_texts(".notice")[-1])
    tab.get_field("The work").fill("Stop bleeding and treat injured patients for shock.")
    tab.click_button("Assign people")
    assert tab.get_texts("#result h2") == ["1 of 1 post filled"]
    assert get_occupations(".assigned") == {"Field medic"}

    tab.open("/group?member=P001&view=gaps&text=Design a mesh topology for routers.")
    tab.verify_page("gaps-unfilled")
    tab.follow_link("see who comes nearest")
    assert tab.get_texts("#beside td")[1] == "Design a mesh topology for routers."
    assert get_occupations(".candidates [aria-current]") == {"Network technician"}


def test_exclusion_overrides_a_pinned_assignment(tab):
    tab.open("/mission")
    tab.get_field("Which one").fill("medic")
    tab.get_field("Posts").fill("2")
    tab.click_button("Assign people")
    first, _ = tab.get_texts(".assigned a")
    tab.get_field("Fixed").check()
    tab.page.get_by_text("Filters and options").click()
    tab.get_field("Person").fill(first)
    tab.click_button("Assign people")
    assert (tab.get_texts("#result h2"), first in tab.get_texts("#result a")) == (
        ["2 of 2 posts filled"],
        False,
    )


def test_document_space_shows_missing_prerequisites_and_published_skills(new_tab, tmp_path):
    source = {"kind": "course", "path": str(TAXONOMY.with_name("courses.csv")), "id": "id"}
    skills = {"taxonomy": str(TAXONOMY), "kinds": ["course"], "encoder": "none"}
    settings = {"store": "space", "sources": [source | {"text": "description"}], "skills": skills}
    build_space(config := parse_config(settings, tmp_path))
    app = create_app(config.store, Access([]), application=Application(PASSWORD, state=tmp_path))
    with serve_in_thread(app) as client:
        (tab := new_tab(str(client.base_url))).open("/")
        tab.sign_in()
        paths_by_hint = {}
        for path in (path for links in NAVIGATION.values() for path in links):
            tab.open(path)
            assert tab.status_code == 200, tab.text
            if "not here yet" in tab.text:
                paths_by_hint.setdefault(*tab.get_texts("#result h2"), []).append(path)
        assert paths_by_hint == {
            "Add people": ["/replace", "/find", "/group", "/mission"],
            "Add manuals or courses": ["/overlap", "/gaps", "/repeats", "/training"],
            "Add a taxonomy of skills": ["/skills"],
        }
        tab.open("/replace")
        tab.verify_page("missing-prerequisite")
        tab.open("/object?kind=course&id=c1")
        tab.verify_page("object-skills")
        labels = open_space(config.store).skills("course", "c1")["label"].to_pylist()
        assert tab.get_texts("#skills div > b") == labels != []


def test_generated_password_is_printed_once_and_responses_survive_sigkill(
    new_tab, example_with_markup, tmp_path
):
    key = (
        AssessmentRepository(tmp_path / "structure.sqlite")
        .create_assessment("Test", ["oil", "fuel", "wound"])
        .key
    )
    serve_arguments = example_with_markup, tmp_path, "--state", tmp_path
    with serve_in_subprocess(*serve_arguments, LSA_PASSWORD="") as first:
        (tab := new_tab(first.url)).open(f"/take/{key}")
        tab.get_field("Your name").focus()
        with tab.expect_navigation():  # a rating for each pair, from the keyboard
            tab.page.keyboard.type("Ada")
            for key in ["Tab", "Space", "Tab", "ArrowRight", "Tab", "ArrowLeft", "Enter"]:
                tab.page.keyboard.press(key)
        result, harmony = tab.page.url.removeprefix(first.url), tab.get_texts(".statistics dd")[0]
    with serve_in_subprocess(*serve_arguments, LSA_PASSWORD="") as second:
        (tab := new_tab(second.url)).open(result)
        assert tab.get_texts(".statistics dd")[0] == harmony
        tab.open("/tests/cohort?test=1")
        tab.sign_in(first.announcement["password"])
        assert tab.status_code == 401
        tab.sign_in(password := second.announcement["password"])
        assert tab.get_texts("tbody td")[:2] == ["Ada", harmony]
    assert (second.log_path.read_text().count(password), second.announcement["token"]) == (1, None)
