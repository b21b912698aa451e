"""Alerts, recovery and events, against a real Prefect server and a local webhook."""

import os
import signal
import sys
import threading
import uuid
from pathlib import Path

import pytest
from lsa_pipeline.flows.alerts import save_webhook_block
from lsa_pipeline.flows.build import run_as_flow
from lsa_pipeline.flows.events import PUBLISHED_EVENT, get_asset_key
from lsa_pipeline.flows.nightly import nightly
from lsa_pipeline.flows.recovery import RunTimeoutError
from prefect.assets import Asset
from prefect.settings import temporary_settings
from prefect.states import Cancelling
from werkzeug import Request, Response
from werkzeug.serving import make_server

from lsa_pipeline.errors import GateError, InputError, StoreError
from lsa_pipeline.store import Store, Transaction
from tests.flows.support import read_events
from tests.support.servers import LOOPBACK, run_process, wait_until
from tests.support.small_corpus import write_project

LSA = Path(sys.executable).with_name("lsa")

# Loaded by each process of a schedule. It blocks a task's thread in the plan stage while a file exists.
BLOCKING_SCRIPT = """
import os, sys, time

def block_reading(event, arguments):
    if event == "open" and str(arguments[0]).endswith("docs.csv"):
        with open(f"{arguments[0]}.pid", "w") as file:
            file.write(str(os.getpid()))
        while os.path.exists(f"{arguments[0]}.blocked"):
            time.sleep(0.1)

sys.addaudithook(block_reading)
"""

DOWNSTREAM_SCRIPT = """
import pathlib, sys
from prefect import flow
from prefect.events import DeploymentEventTrigger

@flow
def refresh_cache(store: str, version: int):
    pathlib.Path(store).with_name("downstream.txt").write_text(f"version {version!r}")

if __name__ == "__main__":
    trigger = DeploymentEventTrigger(
        expect={"lsa.version.published"},
        match={"prefect.resource.id": sys.argv[1]},
        parameters={"store": "{{ event.payload.store }}", "version": "{{ event.payload.version }}"},
    )
    refresh_cache.serve("downstream", triggers=[trigger])
"""


class Webhook:
    """Receives the alerts that are sent to the notification block `slug`."""

    def __init__(self):
        self.url, self.slug, self.alerts, self.failure_count = None, None, [], 0

    def receive_request(self, request):
        if self.failure_count:
            self.failure_count -= 1
            return Response(status=503)
        self.alerts.append(request.json["text"])
        return Response()

    def wait_for_alert(self, run):
        """Return the lines of the alert about `run` that are between the first and the link."""
        [alert] = wait_until(lambda: [text for text in self.alerts if str(run.id) in text], "an alert")
        first_line, *lines, link = alert.splitlines()
        assert link.startswith(f"Link: http://{LOOPBACK}:")
        assert link.endswith(f"/runs/flow-run/{run.id}")
        return [first_line.removeprefix(f"The run {run.name} of {run.parameters['config']} "), *lines]


@pytest.fixture
def webhook(client):
    webhook = Webhook()
    server = make_server(LOOPBACK, 0, Request.application(webhook.receive_request))
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    webhook.url = f"http://{LOOPBACK}:{server.port}/{uuid.uuid4().hex}"
    webhook.slug = save_webhook_block(webhook.url)
    yield webhook
    server.shutdown()


def read_runs(client, config):
    runs = client.read_flow_runs(sort="EXPECTED_START_TIME_ASC")
    return [run for run in runs if run.parameters.get("config") == str(config) and not run.auto_scheduled]


def test_bad_input_is_not_retried_and_is_reported_without_its_content(client, webhook, tmp_path):
    config, webhook.failure_count = write_project(tmp_path), 1
    (tmp_path / "docs.csv").write_text("id,topic,text\nQuill,a,one two\nQuill,a,two three\n")
    ui_url = f"http://user:dummy-password@{LOOPBACK}:4200"
    with temporary_settings({"ui_url": ui_url}), pytest.raises(InputError, match="Quill"):
        nightly(str(config), retry_seconds=0, notify=webhook.slug)
    [run] = read_runs(client, config)
    assert webhook.wait_for_alert(run) == ["failed.", "Stage: count", "Error: InputError"]
    assert len(Store(tmp_path / "space").directory.list_files("runs")) == 1


def test_failed_gates_are_reported_with_their_figures_and_without_ids(client, webhook, tmp_path):
    config = write_project(
        tmp_path, gates={"expect": [{"kind": "doc", "id": "d0", "near": "d1", "within": 1}]}
    )
    with pytest.raises(GateError, match="d1 is near") as raised:
        nightly(str(config), notify=webhook.slug)
    figures = str(raised.value).splitlines()[1].partition(": ")[2]
    assert figures.endswith("should be within 1")
    assert webhook.wait_for_alert(*read_runs(client, config)) == [
        "failed.",
        "Stage: gates",
        "Error: GateError",
        f"Gate: gates.expect[0]: {figures}",
    ]


def test_timeout_interrupts_the_driver_and_is_not_retried(client, webhook, tmp_path, monkeypatch):
    monkeypatch.setattr("lsa_pipeline.pipeline.runner.plan_input", lambda *_: wait_until(bool, "the timeout"))
    config = write_project(tmp_path)
    with pytest.raises(RunTimeoutError):
        nightly(str(config), retry_seconds=0, notify=webhook.slug, timeout_hours=3 / 3600)
    [run] = read_runs(client, config)
    outcome, _, *details = webhook.wait_for_alert(run)
    assert (outcome, details) == ("timed out.", ["Error: RunTimeoutError", "Timeout: 0:00:03"])
    assert (run.state_name, Store(tmp_path / "space").list_active_leases()) == ("TimedOut", [])


def test_schedule_reports_each_interruption_and_resumes(client, environment, webhook, tmp_path):
    config, pid_file = write_project(tmp_path), tmp_path / "docs.csv.pid"
    (tmp_path / "sitecustomize.py").write_text(BLOCKING_SCRIPT)
    (block_file := tmp_path / "docs.csv.blocked").touch()
    environment |= {
        "PYTHONPATH": str(tmp_path),
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
        "LSA_WEBHOOK_URL": webhook.url,
    }
    command = [LSA, "schedule", config, "--cron", "0 0 29 2 *", "--name", "interrupted"]

    def start_schedule():
        return run_process(command, tmp_path / "schedule.log", environment)

    def create_run(**parameters):
        deployment = client.read_deployment_by_name("lsa-nightly/interrupted")
        return client.create_flow_run_from_deployment(deployment.id, parameters=parameters)

    def wait_until_blocked():
        pid = int(wait_until(pid_file.read_text, "a run to reach its input", timeout=180))
        pid_file.unlink()
        return read_runs(client, config)[-1], pid

    def assert_resumed(run, outcome):
        first_line, stage, reason = webhook.wait_for_alert(run)
        assert (first_line, stage) == (outcome, "Stage: plan")
        assert reason.endswith(f"It is resumed as the run {read_runs(client, config)[-1].name}.")

    with start_schedule() as process:
        wait_until(lambda: any(d.name == "interrupted" for d in client.read_deployments()), "the deployment")
        create_run(retry_seconds=0)
        run, pid = wait_until_blocked()
        assert webhook.wait_for_alert(create_run()) == [
            "was skipped.",
            "An earlier run is still in progress.",
        ]

        os.kill(pid, signal.SIGKILL)  # as for lack of memory
        assert_resumed(run, "crashed.")

        run, _ = wait_until_blocked()
        process.terminate()  # as Kubernetes evicts a pod
        assert_resumed(run, "was evicted.")
        process.wait(60)

    with start_schedule():
        run, _ = wait_until_blocked()
    # Leaving that block killed every process, as the loss of a node does.
    block_file.unlink()
    with start_schedule():
        assert_resumed(run, "was evicted.")
        wait_until(lambda: read_runs(client, config)[-1].state.is_completed(), "the resumed run", timeout=180)
        assert Store(tmp_path / "space").get_version().number == 1
        assert len(webhook.alerts) == 4

        block_file.touch()
        pid_file.unlink()
        # The blocked thread ignores the exception, so the process must exit by itself.
        run = create_run(timeout_hours=4 / 3600)
        assert webhook.wait_for_alert(run)[0] == "timed out."
        assert read_runs(client, config)[-1].id == run.id

        pid_file.unlink(missing_ok=True)
        create_run()
        run, _ = wait_until_blocked()
        client.set_flow_run_state(run.id, Cancelling())  # as a user does
        wait_until(lambda: client.read_flow_run(run.id).state.is_cancelled(), "the cancellation")
        assert (len(webhook.alerts), read_runs(client, config)[-1].id) == (5, run.id)


def test_publication_triggers_a_second_flow_and_records_lineage(client, environment, tmp_path):
    config, store_key = write_project(tmp_path), get_asset_key(str(tmp_path / "space"))
    (tmp_path / "downstream.py").write_text(DOWNSTREAM_SCRIPT)
    command = [sys.executable, tmp_path / "downstream.py", store_key]
    with run_process(
        command, log := tmp_path / "flow.log", environment | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    ):
        wait_until(lambda: "being served" in log.read_text(), "the downstream deployment")
        summary = run_as_flow(config)
        assert run_as_flow(config).outcome == "unchanged"
        assert wait_until((tmp_path / "downstream.txt").read_text, "the downstream flow") == "version 1"
    wait_until(lambda: len(read_events(client, store_key)) >= 2, "the server to store the events")
    materialization, publication = read_events(client, store_key)
    assert (materialization["event"], publication["event"]) == (
        "prefect.asset.materialization.succeeded",
        PUBLISHED_EVENT,
    )
    assert publication["payload"]["basis_id"] == summary.manifest.basis.id
    related = materialization["related"]
    assert {item["prefect.resource.id"] for item in related if item["prefect.resource.role"] == "asset"} == {
        f"file://{path}" for source in summary.manifest.config["sources"] for path in source["path"]
    }


def test_publication_is_announced_if_its_attempt_failed_after_the_commit(client, tmp_path, monkeypatch):
    def publish_and_fail(transaction, manifest):
        monkeypatch.undo()
        transaction.publish(manifest)
        raise StoreError("The outcome of the commit is unknown.")

    monkeypatch.setattr(Transaction, "publish", publish_and_fail)
    assert nightly(str(write_project(tmp_path)), retry_seconds=0) == 1
    store_key = get_asset_key(str(tmp_path / "space"))
    wait_until(lambda: PUBLISHED_EVENT in [e["event"] for e in read_events(client, store_key)], "the event")


def test_any_path_has_a_valid_and_distinct_asset_key():
    paths = [
        "/data/a b",
        "/data/a_b",
        "/data/a?b",
        "s3://bucket/[ab]{c}%#.csv",
        "/" + "a" * 600,
        "/" + "a" * 601,
    ]
    assert len({Asset(key=get_asset_key(path)).key for path in paths}) == len(paths)


def test_asset_key_has_no_credentials():
    assert get_asset_key("https://user:secret@example.com/a.csv?sig=secret") == "https://example.com/a.csv"
