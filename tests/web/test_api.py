"""The JSON API, and how the service follows the versions of its store."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from unittest.mock import Mock

import httpx
import pytest

from lsa_pipeline import build_space, open_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.config import parse_config
from lsa_pipeline.space import Space
from lsa_pipeline.store import Store
from lsa_pipeline.web.app import create_app
from lsa_pipeline.web.guard import Access, bearer
from lsa_pipeline.web.space_registry import SpaceRegistry
from tests.space import notes_corpus
from tests.support.servers import LOOPBACK, wait_until
from tests.web.services import TOKEN, serve_in_subprocess, serve_in_thread


def write_corpus(store, note_count):
    """Write `note_count` notes beside `store`, and return the configuration that builds them."""
    notes_path = notes_corpus.write_notes(store.parent / "notes.csv", note_count)
    return parse_config({"store": str(store), **notes_corpus.create_settings(notes_path)}, store.parent)


def publish_notes(store, note_count):
    build_space(write_corpus(store, note_count))
    return Store(store).get_version()


@pytest.fixture(scope="module")
def initial_store(tmp_path_factory):
    publish_notes(store := tmp_path_factory.mktemp("served") / "space", 240)
    return store


@pytest.fixture
def store(initial_store, tmp_path):
    return shutil.copytree(initial_store, tmp_path / "space")


@pytest.fixture
def serve(store):
    """A function that starts a server on loopback, and returns a client with the token."""
    with ExitStack() as stack:

        def start_service(poll=0.02, **options):
            app = create_app(store, Access([bearer(TOKEN)]), poll=poll, **options)
            client = stack.enter_context(serve_in_thread(app))
            client.headers["Authorization"], client.spaces = f"Bearer {TOKEN}", app.state.spaces
            return client

        yield start_service


def test_routes_return_the_same_results_as_the_reader(serve, store):
    client, space = serve(), open_space(store)

    def to_dicts(hits):
        return [{"kind": hit.kind, "id": hit.id, "score": hit.score} for hit in hits]

    parameters = {"text": "jury zebra", "top": 3, "where": "grade>=5", "explain": False}
    hits = to_dicts(space.search("jury zebra", top=3, where={"grade": {"min": 5}}))
    expected = {"version": 1, "hits": hits, "unknown_words": ["zebra"], "reason": None}
    assert client.get("/api/search", params=parameters).json() == expected
    assert client.get("/api/search?text=Okonkwo&kind=note").json()["hits"][0]["matched"] == ["okonkwo"]
    results = client.post("/api/search", json={"texts": ["oven", ""], "kind": "shelf"}).json()["results"]
    assert [result["hits"] for result in results] == [to_dicts(space.search("oven", "shelf")), []]
    assert client.get("/api/similar?kind=note&id=code").json()["hits"] == to_dicts(
        space.similar("note", "code")
    )

    embedded = client.post("/api/embed", json={"texts": ["oven", "zebra"]}).json()
    assert (embedded["vectors"], embedded["without_direction"]) == (space.embed(["oven", ""]).tolist(), [1])
    compared = client.post("/api/compare", json={"texts": ["oven"], "others": ["yeast"], "score": "blended"})
    assert compared.json()["scores"] == space.compare("oven", "yeast", "blended").tolist()

    page = client.get("/api/objects/note?where=topic=law&offset=1&limit=2").json()
    assert (page["total"], [record["id"] for record in page["objects"]]) == (60, ["law-7", "law-11"])
    assert client.get("/api/objects/note/a/b c").json()["object"]["text"] == notes_corpus.EDGE_CASES["a/b c"]
    assert len(client.get("/api/objects/shelf/other").json()["parts"]) == len(notes_corpus.EDGE_CASES)
    assert client.get("/api/versions").json()["kinds"] == {"note": 248, "shelf": 13}

    metrics = client.get("/metrics").text
    assert 'lsa_requests_total{route="/api/search",status="200"} 3.0' in metrics
    assert "shelf/other" not in metrics


def test_every_route_except_health_requires_the_token(serve):
    client = serve()
    paths = client.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods if path != "/health"]
    assert len(routes) == 9
    for authorization in "", "Bearer wrong", f"Basic {TOKEN}", TOKEN, "Bearer é".encode():
        for method, path in [*routes, ("get", "/openapi.json"), ("get", "/health/x")]:
            assert client.request(method, path, headers={"Authorization": authorization}).status_code == 401
    assert client.get("/health", headers={"Authorization": ""}).json() == {"status": "ok", "version": 1}


def test_invalid_requests_return_their_status_code_and_cause(serve):
    client = serve(max_body=20_000)
    for response, status, message in [
        (client.get("/api/similar?kind=note&id=cod"), 404, "Did you mean 'code'"),
        (client.get("/api/search?text=a&version=7"), 404, "no version 7"),
        (client.get("/api/search?text=a&where=topik=law"), 400, "Did you mean 'topic'"),
        (client.get("/api/search?text=a&wehre=topic=law"), 422, "wehre"),
        (client.get("/api/objects/note?wehre=topic=law"), 422, "wehre"),
        (client.get("/api/objects/note/name?verison=1"), 422, "verison"),
        (client.get("/api/versions?verison=1"), 422, "verison"),
        (client.post("/api/embed?verison=1", json={"texts": []}), 422, "verison"),
        (client.get("/api/search?text=a&top=1001"), 422, "1000"),
        (client.post("/api/search", json={"texts": ["a"] * 101, "top": 1000}), 400, "100,000"),
        (client.post("/api/embed", json={"texts": ["a"] * 1001}), 422, "1000"),
        (client.post("/api/embed", content="{", headers={"content-type": "application/json"}), 422, "JSON"),
        (client.post("/api/embed", json={"texts": ["a" * 20_000]}), 413, "Too Large"),
        (client.post("/api/embed", content=iter([b" " * 15_000] * 2)), 413, "Too Large"),
    ]:
        assert (response.status_code, response.headers["x-lsa-version"]) == (status, "1")
        assert message in response.text


def test_rate_limit_counts_unauthenticated_requests_separately(serve):
    client = serve(rate="3/hour")
    for headers, status in ({"Authorization": ""}, 401), ({}, 200):
        responses = [client.get("/api/versions", headers=headers) for _ in range(4)]
        assert [response.status_code for response in responses] == [status] * 3 + [429]
    assert responses[-1].headers["retry-after"] == "3600"
    assert client.get("/health").status_code == 200


def test_service_switches_to_a_new_version_without_a_failed_request(serve, store):
    client, old_space = serve(), open_space(store)

    def poll_until_new_version():
        observed = set()

        def has_new_version():
            response = client.get("/api/objects/note?limit=1").raise_for_status().json()
            observed.add((response["version"], response["total"]))
            return response["version"] == 2

        wait_until(has_new_version, "version 2")
        return observed

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(poll_until_new_version) for _ in range(4)]
        publish_notes(store, 260)
        assert set().union(*(future.result() for future in futures)) == {(1, 248), (2, 268)}
    assert len(old_space.ids("note")) == 248

    Store(store).tag("before", 1)
    for pin in "1", "before":
        response = client.get("/api/objects/note", params={"version": pin})
        assert (response.headers["x-lsa-version"], response.json()["total"]) == ("1", 248)
    Store(store).untag("before")
    Store(store).collect_garbage(keep=1, grace=timedelta(0), delete=True)
    assert client.get("/api/objects/note?version=1").status_code == 404


def test_corrupt_version_is_not_served(serve, store, tmp_path):
    client, staged = serve(), shutil.copytree(store, tmp_path / "staged" / "space")
    corrupt_version(publish_notes(staged, 260))
    for directory in "builds", "log":
        for file in sorted((staged / directory).rglob("*.*")):
            if not (target := store / file.relative_to(staged)).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                file.rename(target)
    wait_until(lambda: client.get("/health").json()["status"] == "stale", "the load error")
    for service_client in client, serve():  # a service that starts now also falls back
        assert service_client.get("/api/search?text=jury").json()["version"] == 1
        assert "checksum" in service_client.get("/api/versions").json()["versions"][1]["refused"]
    assert client.get("/api/search?text=jury&version=2").status_code == 503
    Store(store).rollback(1)
    wait_until(lambda: client.get("/health").json() == {"status": "ok", "version": 3}, "the rollback")


def corrupt_version(version):
    notes_corpus.corrupt_file(version, version.manifest.kinds["shelf"].keywords[0])


def test_refresh_loads_the_valid_version_before_a_corrupt_one(store):
    spaces = SpaceRegistry(Store(store))
    publish_notes(store, 250)
    corrupt_version(publish_notes(store, 260))
    spaces.refresh()
    assert (spaces.current.version, list(spaces.load_errors)) == (2, [3])


def test_erased_object_is_not_served_if_the_next_version_is_corrupt(serve, store):
    client = serve(poll=3600)
    assert client.get("/api/objects/note/name").status_code == 200
    erase_objects(write_corpus(store, 240), "note", "name")
    corrupt_version(Store(store).get_version())
    client.spaces.refresh()
    response = client.get("/api/objects/note/name")
    assert (response.status_code, "Okonkwo" in response.text) == (503, False)
    publish_notes(store, 250)
    client.spaces.refresh()
    assert client.get("/api/objects/note/name").status_code == 404


def test_erased_object_is_not_served_while_the_next_version_fails_to_load(serve, store, monkeypatch):
    client = serve(poll=3600)
    erase_objects(write_corpus(store, 240), "note", "name")
    monkeypatch.setattr(Space, "load", Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError):
        client.spaces.refresh()
    assert client.get("/api/objects/note/name").status_code == 503


def test_serve_command_generates_a_token_and_logs_no_query(store, tmp_path):
    with serve_in_subprocess(store, tmp_path, "--api-only", LSA_TOKEN="") as service:
        assert service.url.startswith(f"http://{LOOPBACK}:")
        with httpx.Client(base_url=service.url, trust_env=False, timeout=60) as client:
            assert client.get("/api/search?text=Okonkwo").status_code == 401
            client.headers["Authorization"] = f"Bearer {service.announcement['token']}"
            assert client.get("/api/search?text=Okonkwo&kind=note").json()["hits"][0]["id"] == "name"
            assert client.get("/").status_code == 404
    assert json.loads(service.log_path.read_text()) == service.announcement


def test_least_recently_used_pinned_version_is_evicted(store):
    for note_count in range(250, 254):
        publish_notes(store, note_count)
    registry = SpaceRegistry(Store(store))
    spaces = {number: registry.open_version(number) for number in ("1", "2", "3", "1", "4")}
    assert [registry.open_version(number) is spaces[number] for number in "1342"] == [True, True, True, False]
