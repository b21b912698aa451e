"""The nightly flow's sync and a database source's lineage, against real Prefect and PostgreSQL servers."""

import json

import pyarrow as pa
import pytest
from click.testing import CliRunner
from lsa_pipeline.flows.build import run_as_flow
from lsa_pipeline.flows.events import get_asset_key
from lsa_pipeline.flows.nightly import nightly

from lsa_pipeline import LsaError, build_space, open_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.apps.sync import sync_database
from lsa_pipeline.cli.main import main
from lsa_pipeline.errors import InputError
from tests.flows.support import list_flow_runs, query_server, read_events, read_log_messages
from tests.support.postgres import PASSWORD
from tests.support.servers import wait_until
from tests.support.small_corpus import write_project


def test_sync_follows_every_build_and_prefect_never_sees_the_password(
    client, postgres_server, postgres_url, tmp_path, monkeypatch, capfd
):
    config = str(write_project(tmp_path))
    monkeypatch.setenv("LSA_SYNC_URL", postgres_url.replace(PASSWORD, f"{PASSWORD}-wrong"))
    with pytest.raises(LsaError):
        nightly(config, sync=True, retry_seconds=0)
    monkeypatch.setenv("LSA_SYNC_URL", postgres_url)
    assert nightly(config, sync=True, sync_kinds=["doc"]) == 1  # it has nothing to publish
    synced_ids = postgres_server.run_sql(postgres_url, "SELECT id FROM lsa.objects_doc").split()
    assert sorted(synced_ids) == sorted(open_space(tmp_path / "space").ids("doc"))

    runs = list_flow_runs(client, tmp_path)
    assert [(run["state_type"], run["labels"]["lsa.stage"]) for run in runs] == [
        ("FAILED", "sync"),
        ("COMPLETED", "sync"),
    ]
    wait_until(lambda: "Completed" in "".join(read_log_messages(client, runs[1])[-1:]), "the logs")
    records = [runs, query_server(client, "task_runs"), [read_log_messages(client, run) for run in runs]]
    assert PASSWORD not in json.dumps(records) + "".join(capfd.readouterr())


def test_erasure_reaches_the_database_although_the_next_build_fails(
    client, postgres_server, postgres_url, tmp_path, monkeypatch
):
    config = write_project(tmp_path)
    monkeypatch.setenv("LSA_SYNC_URL", postgres_url)
    build_space(config)
    sync_database(tmp_path / "space", postgres_url)
    erased_id, *remaining_ids = open_space(tmp_path / "space").ids("doc")
    erase_objects(config, "doc", erased_id)
    for path in tmp_path.glob("*.csv"):
        path.unlink()
    with pytest.raises(InputError):
        nightly(str(config), sync=True)
    synced_ids = postgres_server.run_sql(postgres_url, "SELECT id FROM lsa.objects_doc").split()
    assert sorted(synced_ids) == sorted(remaining_ids)
    assert [run["labels"]["lsa.stage"] for run in list_flow_runs(client, tmp_path)] == ["plan"]


def test_lineage_names_a_database_source_without_its_credentials(client, postgres_url, tmp_path, monkeypatch):
    monkeypatch.setenv("HR_DATABASE", postgres_url)
    query = (
        "SELECT * FROM (VALUES ('a', 'weld pipe'), ('b', 'weld oven'), ('c', 'oven pipe')) AS t (id, text)"
    )
    sources = [
        {"kind": "task", "database": "${HR_DATABASE}", "query": query},
        {"kind": "my note", "data": pa.table({"id": ["n"], "text": ["oven"]})},
    ]
    summary = run_as_flow({"store": str(tmp_path / "space"), "sources": sources})
    events = wait_until(lambda: read_events(client, get_asset_key(summary.store)), "the events")
    related = events[0]["related"]
    assert {item["prefect.resource.id"] for item in related if item["prefect.resource.role"] == "asset"} == {
        f"postgresql://{postgres_url.partition('@')[2]}",
        get_asset_key("memory://my note"),
    }


def test_schedule_refuses_to_sync_without_a_url(client, tmp_path, monkeypatch):
    monkeypatch.delenv("LSA_SYNC_URL", raising=False)
    result = CliRunner().invoke(
        main, ["schedule", str(write_project(tmp_path)), "--cron", "0 2 * * *", "--sync"]
    )
    assert (result.exit_code, "set LSA_SYNC_URL" in result.stderr) == (1, True)
