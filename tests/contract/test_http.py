"""The HTTP API, the pages' URLs, and the parameters of shared links and forms."""

import csv
import html
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from urllib.parse import parse_qs, urlencode, urlsplit

import httpx
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from lsa_pipeline.apps.skills import Extractor, read_taxonomy
from lsa_pipeline.web.app import create_app
from lsa_pipeline.web.guard import Access, bearer
from tests.contract.support import (
    TOKEN,
    describe_json,
    find_csrf_token,
    open_client,
    run_json,
    sign_in,
    write_files,
)
from tests.support.synthetic_inputs import INPUT, SETTINGS, create_encoder_files

PASSWORD = "made-up password"
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}

# Each request, and another value for each of its parameters, which must change the response.
SEARCH_CHANGES = {"kind": "task", "top": 1, "where": ["years>=8"], "ranking": "cosine"}
API_REQUESTS = [
    ("GET /api/search", {"text": "repair xyzzy"}, SEARCH_CHANGES | {"text": "wound", "explain": False}),
    ("POST /api/search", {"texts": ["repair", "xyzzy"]}, SEARCH_CHANGES | {"explain": True}),
    (
        "GET /api/similar",
        {"kind": "person", "id": "P001"},
        {"id": "P002", "to": "task", "top": 1, "where": "years>=8", "explain": True},
    ),
    ("POST /api/embed", {"texts": ["engine", "xyzzy"]}, {"texts": ["wound"]}),
    (
        "POST /api/compare",
        {"texts": ["jet engine"], "others": ["engine oil"]},
        {"texts": ["oil"], "others": ["wound"], "score": "keyword"},
    ),
    ("GET /api/objects/person", {}, {"offset": 1, "limit": 1, "where": "years>=8"}),
    ("GET /api/objects/person/P001", {}, {}),
    ("GET /api/versions", {}, {}),
]

# Each shared link, and changes to its parameters, each of which must change the downloaded table.
FILTER = "column=years&sign=>%3D&value=8"
ROLE = "role=medic&posts=2&work=&like_kind=occupation&like=medic&only=&coverage=0&likeness=0"
SYSTEM = "text=A drone with a jet engine and a network firewall."
LINKS = {
    "/?text=repair": ["text=wound", "kind=task", "top=1", "ranking=cosine", FILTER],
    "/browse?kind=person": ["kind=task", FILTER],
    "/object?kind=person&id=P001": ["id=P002", "kind=task&id=T101", "to=task", "top=1"],
    "/words?text=engine": ["text=wound", "top=1"],
    "/compare?text=jet engine&text=engine oil": ["text=wound&text=oil", "score=keyword"],
    "/map?kind=occupation&clusters=2": ["kind=person", "clusters=3"],
    "/replace?person=P001": ["person=P002", "top=1", FILTER],
    "/find?text=repair engines": [
        *("text=treat wounds", "like_kind=occupation&like=medic", "top=1"),
        *(FILTER, "exclude=P001", "rating=test_score"),
    ],
    "/group?member=P001&member=P002": ["member=P003", f"member=&{FILTER}", "view=downsize"],
    "/group?member=P001&view=gaps&text=treat wounds": ["text=scan networks", "like_kind=task&like=T101"],
    "/group?member=P001&member=P002&member=P003&view=downsize": ["transfer=2"],
    "/group?member=P001&member=P002&view=downsize&keep=P001": ["keep=P002"],
    f"/mission?{ROLE}": [
        *("role=nurse", "posts=1", "work=repair engines", "like=nurse", "like_kind=task&like=T101"),
        *("only=years>%3D30", "coverage=100", "posts=20&likeness=99", "column=years&sign=>%3D&value=30"),
        *("rating=test_score", 'pin=["medic","P001"]', "exclude=P020"),
    ],
    f'/mission?{ROLE}&pin=["medic","P002"]': ['swap=["medic","P002","P001"]'],
    "/overlap?kind=chapter&to=occupation": ["kind=test", "to=person", "id=maintenance", "to_id=medic"],
    "/overlap/cell?kind=chapter&id=maintenance&to=occupation&to_id=jet-mechanic": [
        *("id=networks", "to_id=medic", "top=1", "kind=person&id=P001", "to=person&to_id=P001"),
    ],
    "/gaps?kind=chapter&to=occupation": ["kind=test", "to=test", "id=maintenance", "to_id=medic"],
    "/repeats?kind=person&id=P001&id=P009": ["kind=duty&id=medic:0&id=medic:1", "id=P001&id=P017"],
    f"/training?{SYSTEM}": ["text=Treat shock.", "person=P001", "words=20", "passages=task", "edited=1"],
    "/skills?text=SQL": ["text=Python"],
    "/versions": [],
    "/versions/changes?old=1&new=2": ["old=2", "new=1"],
}
# These change the page, and not its download.
PAGE_LINKS = {
    "/browse?kind=task": ["start=25"],
    "/replace?person=P001&top=30": ["beside=P002"],
    "/find?text=repair engines&top=30": ["beside=P002"],
    "/gaps?kind=chapter&to=occupation": ["top=1"],
    f"/training?{SYSTEM}": ["title=Drones"],
    "/tests?kind=chapter&id=maintenance": ["id=first-aid"],
    "/versions/report?version=1": ["version=2"],
    "/suggestions?kind=person": ["kind=task", "text=P001", "column=years"],
}


@pytest.fixture(scope="module")
def state_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("structure")


@pytest.fixture(scope="module")
def browser(contract_directory, state_directory):
    """A client with a session."""
    extractor = Extractor(read_taxonomy(contract_directory / "skills" / "taxonomy.csv"), encoder=None)
    with open_client(
        contract_directory / "space", PASSWORD, state=state_directory, extractor=extractor
    ) as client:
        sign_in(client, PASSWORD)
        yield client


@pytest.fixture(scope="module")
def api_client(contract_directory):
    app = create_app(contract_directory / "space", Access([bearer(TOKEN)]))
    with TestClient(app, headers=AUTHORIZATION) as client:
        yield client


def call_api(client, route, parameters, **query):
    method, path = route.split()
    if method == "GET":
        return client.get(path, params=parameters | query).raise_for_status()
    return client.post(path, params=query, json=parameters).raise_for_status()


def change_link(link, change):
    parts = urlsplit(link)
    query = parse_qs(parts.query, keep_blank_values=True) | parse_qs(change, keep_blank_values=True)
    return f"{parts.path}?{urlencode(query, doseq=True)}"


def get_page_text(client, link):
    """The page without its tags, whose attributes repeat the parameters even if they have no effect."""
    return re.sub(r"<[^>]*>", "", client.get(link).raise_for_status().text)


def download_rows(client, link):
    response = client.get(change_link(link, "download=csv")).raise_for_status()
    assert response.headers["content-disposition"].startswith("attachment")
    return list(csv.reader(response.content.decode("utf-8-sig").splitlines()))


def post_form(client, path, form, **options):
    """Send `form` with the session's CSRF token, and return the redirect's location."""
    form = form | {"csrf_token": find_csrf_token(client.get("/tests").text)}
    response = client.post(path, data=form, follow_redirects=False, **options)
    assert response.status_code == 303
    return response.headers["location"]


@pytest.mark.parametrize(("route", "parameters", "changes"), API_REQUESTS, ids=[r[0] for r in API_REQUESTS])
def test_api_route(route, parameters, changes, api_client, assert_released):
    response = call_api(api_client, route, parameters)
    assert (response.json()["version"], response.headers["X-LSA-Version"]) == (2, "2")
    assert_released(route, describe_json(response.json()))
    for name, value in changes.items():
        changed = call_api(api_client, route, parameters | {name: value}).json()
        assert changed != response.json(), name
        if name == "explain":
            assert_released(f"{route} explain={value}", describe_json(changed))
    for version in "1", "first":
        pinned = call_api(api_client, route, parameters, version=version)
        assert (pinned.json()["version"], pinned.headers["X-LSA-Version"]) == (1, "1")


@pytest.mark.parametrize(
    ("path", "status_code"),
    [
        ("/api/search?text=a&where=no-operator", 400),
        ("/api/search", 422),
        ("/api/search?text=a&unknown=1", 422),
        ("/api/search?text=a&top=1001", 422),
        ("/api/objects/no-such-kind", 404),
        ("/api/objects/task/no-such-id", 404),
        ("/api/versions?version=99", 404),
    ],
)
def test_api_error(path, status_code, api_client):
    response = api_client.get(path)
    assert (response.status_code, "detail" in response.json()) == (status_code, True)


def test_similar_blends_in_the_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, INPUT | create_encoder_files() | {"space.yaml": json.dumps(SETTINGS)})
    run_json("build space.yaml")
    with TestClient(create_app("space", Access([bearer(TOKEN)])), headers=AUTHORIZATION) as client:
        default, cosine, blended = (
            call_api(client, "GET /api/similar", {"kind": "task", "id": "T1"} | ranking).json()
            for ranking in ({}, {"ranking": "cosine"}, {"ranking": "blended"})
        )
    assert default == cosine != blended


def test_authentication_and_limits(contract_directory):
    app = create_app(contract_directory / "space", Access([bearer(TOKEN)]), rate="2/hour", max_body=100)
    with TestClient(app) as client:
        assert client.get("/health").json().items() >= {"status": "ok", "version": 2}.items()
        assert [client.get(path).status_code for path in ("/api/versions", "/metrics")] == [401, 401]
        client.headers.update(AUTHORIZATION)
        assert client.post("/api/embed", json={"texts": ["a" * 200]}).status_code == 413
        assert client.get("/api/versions").status_code == 200
        limited = client.get("/api/versions")
        assert (limited.status_code, "Retry-After" in limited.headers) == (429, True)


def test_metric_names_and_labels(api_client, assert_released):
    api_client.get("/api/versions")
    families = text_string_to_metric_families(api_client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if "_created" not in sample.name]
    assert_released("metrics", {f"{sample.name} {sorted(sample.labels)}" for sample in samples})


def test_openapi_parameters(api_client, assert_released):
    facts = set()
    for path, operations in api_client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            facts.add(route := f"{method} {path}")
            for parameter in operation.get("parameters", []):
                facts.add(f"{route} {parameter['name']}={json.dumps(parameter['schema'].get('default'))}")
    assert_released("openapi", facts)


@pytest.mark.parametrize("link", LINKS)
def test_link_parameters_change_the_download(link, browser, assert_released):
    assert browser.get(link).raise_for_status().headers["content-type"].startswith("text/html")
    rows = download_rows(browser, link)
    assert_released(f"columns of {link}", rows[0])
    assert download_rows(browser, link) == rows
    unchanged = [
        change for change in LINKS[link] if download_rows(browser, change_link(link, change)) == rows
    ]
    assert not unchanged


@pytest.mark.parametrize("link", PAGE_LINKS)
def test_link_parameters_change_the_page(link, browser):
    text = get_page_text(browser, link)
    assert get_page_text(browser, link) == text
    for change in PAGE_LINKS[link]:
        assert get_page_text(browser, change_link(link, change)) != text, change


def test_other_link_parameters(browser):
    assert browser.get("/object?kind=person&id=P001&parts=all").status_code == 200
    assert browser.get("/tests?kind=occupation&id=maintenance").status_code == 404  # it is a chapter
    assert browser.get("/?text=repair&download=xlsx").content.startswith(b"PK")
    assert browser.get("/suggestions?kind=person&text=P001").json()[0].keys() >= {"value", "label"}
    link = f"/training?{SYSTEM}"
    passage_ids = re.findall(r'name="keep"[^>]*value="([^"]+)"', browser.get(link).text)
    assert len(passage_ids) > 1
    edited = change_link(link, urlencode({"edited": 1, "keep": html.unescape(passage_ids[0])}))
    assert len(download_rows(browser, edited)) == 2
    for suffix in "md", "docx", "html":
        assert f".{suffix}" in browser.get(f"{link}&download={suffix}").headers["content-disposition"]


def test_sign_in_leads_to_the_shared_link(contract_directory):
    with open_client(contract_directory / "space", PASSWORD) as client:
        challenge = client.get("/words?text=engine", headers={"Accept": "text/html"})
        assert challenge.status_code == 401
        form = {"password": PASSWORD, "next": "/words?text=engine"}
        response = client.post("/sign-in", data=form | {"csrf_token": find_csrf_token(challenge.text)})
        assert (response.status_code, response.url.raw_path) == (200, b"/words?text=engine")
        assert post_form(client, "/sign-out", {}) == "/sign-in"
        assert client.get("/api/versions").status_code == 401


def test_grading_form(browser, assert_released):
    content = "name,topic,model,text,points\nA1,bleeding,Press on the wound.,Dress the wound.,\n"
    form = {"id": "name", "question": "topic", "reference": "model", "answer": "text", "mark": "points"}
    form |= {"good": "Dress the wound.", "encoding": "utf-16", "sheet": ""}
    link = post_form(browser, "/grade", form, files={"file": ("answers.csv", content.encode("utf-16"))})
    assert link.startswith("/grade?result=")
    header, row = download_rows(browser, f"{link}&start=0")
    assert_released("columns of /grade", header)
    assert {"A1", "bleeding"} <= set(row)
    assert float(row[header.index("score")]) == pytest.approx(1, abs=0.01)


def test_structure_forms_and_schema(browser, state_directory, assert_released):
    form = {"title": "Engines", "terms": "engine\nfuel\nwound", "groups": "a, b", "occasions": "before"}
    link = post_form(browser, "/tests", form)
    assert link == "/tests/cohort?test=1"
    take_url = re.search(r"/take/[\w-]+", browser.get(link).text)[0]
    for person, ratings in ("a", "712"), ("b", "365"):
        form = {"receipt": person * 32, "person": person, "group": person, "occasion": "before"}
        form |= {f"pair{index}": rating for index, rating in enumerate(ratings)}
        assert post_form(browser, take_url, form) == f"{take_url}/{person * 32}"
    assert browser.get(f"{take_url}/{'a' * 32}").status_code == 200

    with closing(sqlite3.connect(state_directory / "structure.sqlite")) as database:
        query = "SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c"
        assert_released("structure.sqlite", {" ".join(row) for row in database.execute(query)})

    scores = download_rows(browser, link)
    assert_released("columns of /tests/cohort", scores[0])
    assert download_rows(browser, f"{link}&experts=a") != scores
    assert get_page_text(browser, f"{link}&view=report") != get_page_text(browser, link)
    post_form(browser, "/tests/cohort", {"test": 1, "forget": "a" * 32})
    assert [row[-1] for row in download_rows(browser, f"{link}&view=ratings")[1:]] == ["3.0", "6.0", "5.0"]
    form |= {"receipt": "c" * 32, "person": "c"}
    post_form(browser, "/tests/cohort", {"test": 1, "action": "close"})
    assert browser.post(take_url, data=form).status_code == 400
    post_form(browser, "/tests/cohort", {"test": 1, "action": "open"})
    assert browser.post(take_url, data=form).status_code == 200
    post_form(browser, "/tests/cohort", {"test": 1, "action": "delete"})
    assert browser.get(link).status_code == 404


def test_serve_reads_its_variables_and_prints_json(shared_workspace, tmp_path, monkeypatch, assert_released):
    for name, value in {"LSA_TOKEN": TOKEN, "LSA_PASSWORD": PASSWORD, "XDG_STATE_HOME": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    command = [sys.executable, "-c", "from lsa_pipeline.cli.main import main; main()"]
    with subprocess.Popen(
        [*command, "serve", "space", "--port", "0", "--json"], stdout=subprocess.PIPE
    ) as process:
        try:
            announcement = json.loads(process.stdout.readline())
            assert_released("serve --json", describe_json(announcement))
            with httpx.Client(base_url=announcement["url"], timeout=60, trust_env=False) as client:
                assert client.get("/api/versions", headers=AUTHORIZATION).status_code == 200
                sign_in(client, PASSWORD)
                post_form(client, "/tests", {"title": "Engines", "terms": "engine\nfuel\nwound"})
        finally:
            process.kill()
    assert len(list(tmp_path.glob("lsa-pipeline/*/structure.sqlite"))) == 1
