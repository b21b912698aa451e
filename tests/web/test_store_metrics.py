"""The metrics of the version's age and of the last run."""

import threading
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from lsa_pipeline import build_space
from lsa_pipeline.errors import InputError
from lsa_pipeline.web import store_metrics
from lsa_pipeline.web.app import create_app
from lsa_pipeline.web.guard import Access, bearer
from tests.support.small_corpus import write_project

TOKEN = "dummy-token-of-the-metrics-test"


def scrape_metrics(client):
    text = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).raise_for_status().text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {sample.labels.get("outcome", sample.name): sample.value for sample in samples}


def test_metrics_follow_the_runs_and_survive_a_blocked_store(tmp_path, monkeypatch):
    start_time = time.time()
    build_space(config := write_project(tmp_path))
    client = TestClient(create_app(tmp_path / "space", Access([bearer(TOKEN)])))
    first = scrape_metrics(client)
    assert (first["published"], first["failed"], first["lsa_store_readable"]) == (1, 0, 1)
    assert 0 < first["lsa_version_age_seconds"] < time.time() - start_time

    build_space(config)
    second = scrape_metrics(client)
    assert (second["published"], second["unchanged"]) == (0, 1)
    assert second["lsa_version_age_seconds"] > first["lsa_version_age_seconds"]
    assert second["lsa_last_success_timestamp_seconds"] > first["lsa_last_success_timestamp_seconds"]

    (tmp_path / "docs.csv").unlink()
    with pytest.raises(InputError):
        build_space(config)
    third = scrape_metrics(client)
    assert (third["unchanged"], third["failed"]) == (0, 1)
    assert third["lsa_last_success_timestamp_seconds"] == second["lsa_last_success_timestamp_seconds"]

    released = threading.Event()
    monkeypatch.setattr(store_metrics, "check_health", lambda *_, **__: released.wait())
    monkeypatch.setattr(store_metrics, "_READ_TIMEOUT_SECONDS", 0.01)
    blocked = scrape_metrics(client)
    released.set()
    assert (blocked["lsa_store_readable"], blocked["lsa_version"]) == (0, 1)
    assert "lsa_version_age_seconds" not in blocked
