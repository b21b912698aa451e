"""Authentication, CSRF protection, limits, escaping and logging."""

import re
import shutil
import stat
from contextlib import ExitStack

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from lsa_pipeline.api import erase_objects
from lsa_pipeline.errors import ConfigError
from lsa_pipeline.pipeline.erasure.runner import load_current_config
from lsa_pipeline.store import Store
from lsa_pipeline.web import request_limits
from lsa_pipeline.web.app import create_app
from lsa_pipeline.web.guard import Access, bearer
from lsa_pipeline.web.pages import request_context
from lsa_pipeline.web.pages.application import Application
from tests.support import workforce_corpus
from tests.support.project import Project
from tests.web.services import MARKUP, PASSWORD, TOKEN, list_page_routes, serve_in_thread

OPEN_PATHS = {"/health", "/sign-in"}


class PageClient:
    def __init__(self, http, app):
        self.http, self.app, self.assessments = http, app, app.state.page_services.assessments
        self.get, self.http.headers["Accept"] = http.get, "text/html"

    def get_csrf_token(self):
        return re.search(r'name="csrf_token" value="(.+?)"', self.get("/words").text)[1]

    def post(self, path, files=None, **fields):
        return self.http.post(path, data={"csrf_token": self.get_csrf_token(), **fields}, files=files)

    def sign_in(self, password=PASSWORD, **fields):
        return self.post("/sign-in", password=password, **fields)

    def list_routes(self):
        """Return (method, pattern, path) for every route. Each path refers to an existing object."""
        return [
            (method, route.path, re.sub(r"\{.+?\}", "P001", route.path.replace("{kind}", "person")))
            for route in iter_route_contexts(self.app.routes)
            for method in route.methods
        ]


@pytest.fixture
def serve(example_with_markup, tmp_path):
    with ExitStack() as stack:

        def start_service(store=example_with_markup, https=False, **limits):
            application = Application(PASSWORD, state=tmp_path / "state", https=https)
            app = create_app(store, Access([bearer(TOKEN)]), application=application, **limits)
            return PageClient(stack.enter_context(serve_in_thread(app)), app)

        yield start_service


@pytest.fixture
def anonymous_client(serve):
    return serve()


@pytest.fixture
def signed_in_client(anonymous_client):
    assert anonymous_client.sign_in().status_code == 303
    return anonymous_client


def list_session_routes(method):
    """Return the pages for `method` that use the session, which are all but the learners' pages."""
    return [
        route
        for route_method, route in list_page_routes()
        if route_method == method and not route.path.startswith("/take/")
    ]


def submit_ratings(client, key, person, **overrides):
    receipt = re.search(r'name="receipt" value="(.+?)"', client.get(f"/take/{key}").text)[1]
    fields = {"receipt": receipt, "person": person, "pair0": "7", "pair1": "1", "pair2": "4", **overrides}
    return client.http.post(f"/take/{key}", data=fields)


def test_every_route_returns_401_without_credentials(anonymous_client):
    routes, page_paths = anonymous_client.list_routes(), {route.path for _, route in list_page_routes()}
    assert {pattern for _, pattern, _ in routes} > {"/api/search", "/metrics", *page_paths}
    anonymous_client.get_csrf_token()  # starts an unauthenticated session
    for headers in {}, {"Accept": "*/*"}, {"Authorization": f"Bearer {PASSWORD}"}:
        for method, _, path in [*routes, ("GET", "", "/no-such-page")]:
            if path not in OPEN_PATHS:
                response = anonymous_client.http.request(
                    method, f"{path}?kind=person&id=P002", headers=headers
                )
                assert (response.status_code, "crew" in response.text) == (401, False), path
    anonymous_client.http.headers["Authorization"] = f"Bearer {TOKEN}"
    assert "crew" in anonymous_client.get("/object?kind=person&id=P002").text


def test_assessment_key_authorizes_only_its_own_pages(anonymous_client):
    own_assessment, other_assessment = (
        anonymous_client.assessments.create_assessment(title, ["oil", "fuel", "wound"])
        for title in ("Own", "Other")
    )
    other_result_url = submit_ratings(anonymous_client, other_assessment.key, "Bea").headers["location"]
    submit_ratings(anonymous_client, own_assessment.key, "Cal")
    result = anonymous_client.get(
        submit_ratings(anonymous_client, own_assessment.key, "Ada").headers["location"]
    )
    assert (result.status_code, "Ada" in result.text, "Cal" in result.text) == (200, True, False)
    assert "<a " not in result.text
    assert not anonymous_client.http.cookies

    assert (
        anonymous_client.get(other_result_url.replace(other_assessment.key, own_assessment.key)).status_code
        == 404
    )
    for method, _, path in anonymous_client.list_routes():
        if path not in OPEN_PATHS:
            response = anonymous_client.http.request(
                method, path, headers={"Authorization": f"Bearer {own_assessment.key}"}
            )
            assert response.status_code == 401, path
            response = anonymous_client.http.request(
                method, f"/take/{own_assessment.key}/%2E%2E/%2E%2E{path}"
            )
            assert response.status_code == 401, path
    metrics = anonymous_client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    assert ('route="/take/{key}"' in metrics, own_assessment.key in metrics) == (True, False)


def test_response_is_never_overwritten_and_a_rejected_form_keeps_its_ratings(anonymous_client):
    key = anonymous_client.assessments.create_assessment("Test", ["oil", "fuel", "wound"]).key
    assert submit_ratings(anonymous_client, key, "Ada").status_code == 303
    for response, message in [
        (submit_ratings(anonymous_client, key, " ADA ", pair0="2"), "has already answered"),
        (submit_ratings(anonymous_client, key, "Bea", pair0="2", pair1="9"), "Not rated yet: 1"),
        (submit_ratings(anonymous_client, key, "Bea", pair0="2", group="staff"), "Choose your group"),
    ]:
        assert (response.status_code, message in response.text) == (400, True)
        assert 'name="pair0" value="2" required checked' in response.text
    assert [saved.ratings for saved in anonymous_client.assessments.list_responses(1)] == [[7, 1, 4]]
    assert stat.S_IMODE(anonymous_client.assessments.path.stat().st_mode) == 0o600


def test_response_token_cannot_be_preset_and_a_reused_form_keeps_its_ratings(anonymous_client):
    key, chosen_token = (
        anonymous_client.assessments.create_assessment("Test", ["oil", "fuel", "wound"]).key,
        "r" * 32,
    )
    assert chosen_token not in anonymous_client.get(f"/take/{key}?receipt={chosen_token}").text
    assert submit_ratings(anonymous_client, key, "Ada", receipt=chosen_token).status_code == 303
    repeated_response = submit_ratings(
        anonymous_client, key, "Bea", receipt=chosen_token
    )  # on a shared computer, after the Back button
    assert (repeated_response.status_code, repeated_response.text.count("required checked")) == (400, 3)
    new_token = re.search(r'name="receipt" value="(.+?)"', repeated_response.text)[1]
    assert submit_ratings(anonymous_client, key, "Bea", receipt=new_token).status_code == 303


def test_post_without_a_valid_csrf_token_changes_nothing(signed_in_client):
    signed_in_client.assessments.create_assessment("Test", ["oil", "fuel", "wound"])
    with httpx.Client(trust_env=False) as other:
        other_client = PageClient(other, signed_in_client.app)
        other.base_url = signed_in_client.http.base_url
        tokens = {}, {"csrf_token": "##0"}, {"csrf_token": other_client.get_csrf_token()}
    paths = [route.path for route in list_session_routes("POST")]
    assert len(paths) == 5
    for path in paths:
        for token in tokens:
            response = signed_in_client.http.post(path, data={"test": 1, "action": "delete", **token})
            assert response.status_code == 403, path
    assert len(signed_in_client.assessments.list_assessments()) == 1
    assert signed_in_client.post("/tests/cohort", test=1, action="delete").status_code == 303
    assert not signed_in_client.assessments.list_assessments()


def test_sign_in_attempts_are_limited(anonymous_client):
    assert [anonymous_client.sign_in("wrong guess").status_code for _ in range(6)] == [401] * 5 + [429]
    assert anonymous_client.sign_in().status_code == 429
    with pytest.raises(ConfigError, match="8 characters"):
        Application("short")


def test_session_cookie_is_http_only_and_revoked_by_sign_out(serve):
    client = serve()
    response = client.sign_in(next="//elsewhere.invalid/")
    assert response.headers["location"] == "/"
    assert {"httponly", "samesite=lax"} <= set(response.headers["set-cookie"].lower().split("; "))
    copied_cookies = dict(client.http.cookies)
    assert client.get("/api/versions").is_success
    client.post("/sign-out")
    client.http.cookies = copied_cookies
    assert client.get("/").status_code == 401
    assert "; secure" in serve(https=True).get("/").headers["set-cookie"].lower()


def test_cached_data_is_discarded_with_its_version(serve, example_with_markup, tmp_path):
    (client := serve(store := shutil.copytree(example_with_markup, tmp_path / "space"), poll=3600)).sign_in()
    urls = "/suggestions?kind=person", "/browse?kind=person", "/replace?person=P001", "/map"
    assert all("onerror" in client.get(url).text for url in urls)
    Store(store).rollback(1)
    client.app.state.spaces.refresh()
    assert not any("onerror" in client.get(url).raise_for_status().text for url in urls)


def test_erased_person_appears_on_no_page(serve, example_with_markup, tmp_path):
    (client := serve(store := shutil.copytree(example_with_markup, tmp_path / "space"), poll=3600)).sign_in()
    list_urls = "/suggestions?kind=person", "/browse?kind=person", "/replace?person=P010", "/find?text=tires"
    urls = *list_urls, "/object?kind=person&id=P010", "/api/objects/person?version=1"
    assert all("P002" in client.get(url).text for url in urls)
    erase_objects(load_current_config(str(store)), "person", "P002")
    client.app.state.spaces.refresh()
    for url in *urls, "/versions", "/versions/changes?old=2&new=3", "/versions/report?version=3":
        assert "P002" not in client.get(url).text, url
    assert "P018" in client.get("/replace?person=P010").text


def test_upload_size_and_file_type_are_validated(serve):
    (client := serve(max_body=5000)).sign_in()
    for name, content, status in [
        ("a.csv", b"answer\n" + b"Fit a new seal.\n" * 400, 413),
        ("a.exe", b"answer\nFit a new seal.\n", 400),
        ("a.xlsx", b"not a workbook", 400),
        ("a.csv", b"", 400),
        ("../[a].CSV", b"Answer;id\nFit a new seal.;1\n", 303),
    ]:
        response = client.post("/grade", {"file": (name, content)}, good="Replace the seal.")
        assert (response.status_code, "/tmp" in response.text) == (status, False), name


def test_form_with_two_files_is_rejected(signed_in_client):
    files = [("file", ("a.csv", b"answer\nFit a new seal.\n"))] * 2
    response = signed_in_client.post("/grade", files, good="Replace the seal.")
    assert (response.status_code, "Too many files" in response.text) == (400, True)


def test_pages_accept_head_requests_and_are_absent_from_openapi(signed_in_client):
    assert signed_in_client.http.head("/words?text=oil").status_code == 200
    paths = signed_in_client.get("/openapi.json").json()["paths"]
    assert {path for path in paths if not path.startswith("/api/")} == {"/health", "/metrics"}


def test_encoder_input_is_limited_per_request(serve, english, tmp_path, monkeypatch):
    workforce_corpus.write_workforce_corpus(project := Project(tmp_path))
    project.run_build(sources=workforce_corpus.SOURCES, encoder=english.name)
    monkeypatch.setattr(request_limits, "MAX_ENCODED_CHARACTERS", 60)
    (encoder_client := serve(project.store)).sign_in()
    (default_client := serve()).sign_in()
    texts = [f"Repair the brakes of truck {number}" for number in (100, 200, 300)]  # 30 characters each

    def get_status_codes(client, texts, ranking="blended"):
        file = "a.csv", "\n".join(["Answer", *texts[1:]])
        return [
            client.http.post("/api/search", json={"texts": texts, "ranking": ranking}).status_code,
            client.http.post(
                "/api/compare", json={"texts": texts[:1], "others": texts[1:], "score": ranking}
            ).status_code,
            client.post("/grade", {"file": file}, good=texts[0]).status_code,
        ]

    assert get_status_codes(encoder_client, texts) == [400, 400, 400]
    assert get_status_codes(encoder_client, texts, "cosine") == [200, 200, 400]
    assert (
        get_status_codes(encoder_client, texts[:2] * 2)
        == get_status_codes(default_client, texts)
        == [200, 200, 303]
    )
    table = encoder_client.get("/compare?text=physician&text=doctor&download=csv").text
    assert float(table.splitlines()[1].split(",")[2]) > 0.3, "only the encoder knows these words"
    assert "60 characters at most" in encoder_client.http.post("/api/search", json={"texts": texts}).text


def test_invalid_page_requests_show_their_cause_and_are_not_logged(signed_in_client, caplog, monkeypatch):
    monkeypatch.setattr(request_context, "MAX_DOWNLOAD_CELLS", 20)
    for url, status, message in [
        ("/?text=oil&knid=task", 400, "knid"),
        ("/?text=oil&top=0", 400, "top"),
        ("/?text=oil&column=years&value=3", 400, "The link is incomplete"),
        ("/?text=oil&download=x%22%0D%0A.csv", 400, "csv or xlsx"),
        ("/browse?download=csv", 400, "20 cells at most"),
        ("/browse?kind=persn", 404, "Did you mean"),
        ("/object?kind=person&id=P0011", 404, "Did you mean"),
        ("/object", 400, "kind"),
        ("/words?text=zebra", 400, "zebra"),
        ("/compare?text=oil", 400, "two texts"),
        ("/map?kind=persn", 404, "Did you mean"),
        ("/replace?person=Okonkwo", 404, "Okonkwo"),
        ("/find?text=", 400, "That did not work"),
        ("/group?member=P001&view=gaps", 400, "must be able to do"),
        ("/group?member=P001&view=downsize&transfer=5", 400, "That did not work"),
        ("/mission?pin=x", 400, "pin"),
        ("/overlap?kind=persn", 404, "Did you mean"),
        ("/training?text=oil&edited=1&keep=none", 404, "none"),
        ("/grade?result=old", 404, "no longer kept"),
        ("/tests/cohort?test=9", 404, "no such test"),
        ("/versions/changes?old=1&new=9", 404, "no version 9"),
        ("/versions/report?version=9", 404, "no version 9"),
        ("/no-such-page", 404, "There is no such page"),
    ]:
        response = signed_in_client.get(url)
        assert (response.status_code, message in response.text) == (status, True), url
    assert not caplog.records


def test_no_parameter_value_causes_a_server_error_or_unescaped_markup(signed_in_client):
    default_statuses = {
        "/sign-in": 303,
        "/suggestions": 404,
        **dict.fromkeys(["/object", "/overlap/cell", "/tests/cohort"], 400),
        **dict.fromkeys(["/versions/report", "/versions/changes"], 400),
    }
    reflecting_paths = set()
    for route in list_session_routes("GET"):
        default_status = default_statuses.get(route.path, 200)
        assert signed_in_client.get(route.path).status_code == default_status, route.path
        [form] = route.dependant.query_params
        names = [field.alias or name for name, field in form.field_info.annotation.model_fields.items()]
        for value in MARKUP, "", "\0", "9" * 30:
            for parameters in [*({name: value} for name in names), dict.fromkeys(names, value)]:
                response = signed_in_client.get(route.path, params=parameters)
                assert response.status_code in {default_status, 200, 400, 404}, (route.path, parameters)
                assert "<img src=x" not in response.text or "json" in response.headers["content-type"]
                if value == MARKUP and response.status_code == 200 and "&lt;img src=x" in response.text:
                    reflecting_paths.add(route.path)
    assert reflecting_paths >= {"/", "/find", "/replace"}


def test_unhandled_error_is_logged_without_its_message(signed_in_client, caplog):
    @signed_in_client.app.get("/faulty")
    def raise_error(text: str):
        raise KeyError(text)

    response = signed_in_client.get("/faulty", params={"text": (name := "Okonkwo")})
    assert (response.status_code, "Something went wrong" in response.text) == (500, True)
    assert ("KeyError" in caplog.text, name in caplog.text) == (True, False)
