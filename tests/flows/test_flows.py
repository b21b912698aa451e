"""The flows, against a real Prefect server."""

import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner
from lsa_pipeline.flows import TELEMETRY_OPT_OUT
from lsa_pipeline.flows.build import build_in_tasks, run_as_flow
from lsa_pipeline.flows.nightly import nightly
from lsa_pipeline.flows.schedule import release_concurrency_slot
from prefect import flow
from prefect.settings import temporary_settings

from lsa_pipeline import open_space
from lsa_pipeline.api import BuildOptions
from lsa_pipeline.cli.main import main
from lsa_pipeline.config.loader import load_config, parse_config
from lsa_pipeline.errors import GateError, StoreError
from lsa_pipeline.store.run_history import iter_recent_runs
from lsa_pipeline.store.store import Store
from lsa_pipeline.store.transaction import Transaction
from tests.flows.support import list_flow_runs, query_server, read_log_messages
from tests.support.servers import LOOPBACK, find_free_port, run_process, wait_until
from tests.support.small_corpus import assert_same_space, build_reference_space, write_input, write_project

LSA = Path(sys.executable).with_name("lsa")
PREFECT = [sys.executable, "-m", "prefect"]


def list_outcomes(directory):
    return [run.error or run.outcome for run in iter_recent_runs(Store(directory / "space").directory)][::-1]


def wait_for_task_runs(client, flow_run, count):
    """Return the completed task runs of `flow_run` in order, once the server has recorded `count`."""

    def list_completed():
        filters = {"flow_runs": {"id": {"any_": [flow_run["id"]]}}}
        tasks = query_server(client, "task_runs", sort="EXPECTED_START_TIME_ASC", **filters)
        return [task for task in tasks if task["state_type"] == "COMPLETED"]

    wait_until(lambda: len(list_completed()) == count, "the server to record the tasks")
    return list_completed()


def read_task_graph(client, flow_run, count):
    """Return the names of each task's parents, from the graph that Prefect's UI draws."""
    names = {
        task["id"]: task["name"].rpartition("-")[0] for task in wait_for_task_runs(client, flow_run, count)
    }
    url = f"{str(client.api_url).rstrip('/')}/flow_runs/{flow_run['id']}/graph-v2"
    nodes = httpx.get(url).raise_for_status().json()["nodes"]
    return {names[id]: {names[parent["id"]] for parent in node["parents"]} for id, node in nodes}


def test_one_task_for_each_stage_and_the_summary_as_an_artifact(client, tmp_path):
    summary = run_as_flow(load_config(write_project(tmp_path)), BuildOptions())
    assert_same_space(summary.store, build_reference_space(tmp_path / "direct"))
    (run,) = list_flow_runs(client, tmp_path)
    assert (run["state_type"], set(run["parameters"])) == ("COMPLETED", {"store", "options"})
    tasks = wait_for_task_runs(client, run, len(summary.timings))
    assert [task["name"].rpartition("-")[0] for task in tasks] == list(summary.timings)
    (artifact,) = query_server(client, "artifacts", flow_runs={"id": {"any_": [run["id"]]}})
    assert "Published version 1" in artifact["data"]


def test_task_graph_shows_the_dependencies_of_a_build_and_an_update(client, tmp_path):
    config = write_project(tmp_path, detect_phrases=True)
    build = run_as_flow(config)
    update = run_as_flow(config, BuildOptions(force=True, update=True))
    build_run, update_run = list_flow_runs(client, tmp_path)
    common = {"plan": set(), "compose": {"count"}, "tables": {"vectors"}, "publish": {"gates"}}
    common |= {"changes": {"plan", "vectors"}, "align": {"plan", "vectors", "changes"}}
    assert read_task_graph(client, build_run, len(build.timings)) == common | {
        "phrases": {"plan"},
        "count": {"plan", "phrases"},
        "vocabulary": {"compose"},
        "svd": {"compose", "vocabulary"},
        "vectors": {"compose", "vocabulary", "svd"},
        "gates": {"plan", "compose", "vectors", "changes", "align", "tables"},
    }
    assert read_task_graph(client, update_run, len(update.timings)) == common | {
        "count": {"plan"},
        "vectors": {"compose"},
        "drift": {"vectors"},
        "gates": {"plan", "compose", "vectors", "drift", "changes", "align", "tables"},
    }


def test_prefect_neither_persists_nor_shows_stage_results(client, tmp_path):
    (tmp_path / "docs.csv").write_text("id,text\nQuill,one two\nb,two three\nc,three one\n")
    (tmp_path / "people.csv").write_text("id,doc\np,Quill\nQuill,missing\n")  # a reject names Quill
    person = {"kind": "person", "id": "id", "parts": "doc", "part_id": "doc", "max_rejects": 0.5}
    sources = [
        {"kind": "doc", "path": str(tmp_path / "docs.csv")},
        person | {"path": str(tmp_path / "people.csv")},
    ]
    results_directory = tmp_path / "results"

    @flow(persist_result=False)
    def run_user_flow(store):
        return build_in_tasks({"store": store, "sources": sources, "language": "none"}, BuildOptions())

    with temporary_settings(
        {"results.persist_by_default": True, "results.local_storage_path": results_directory}
    ):
        summary = run_user_flow(str(tmp_path / "space"))
    assert "Quill" in (tmp_path / "space.work" / "lsa-rejects.csv").read_text()
    (run,) = list_flow_runs(client, tmp_path)
    tasks = wait_for_task_runs(client, run, len(summary.timings))
    assert [task["state"]["data"] for task in tasks] == [None] * len(tasks)
    assert not list(results_directory.rglob("*"))
    artifacts = query_server(client, "artifacts", flow_runs={"id": {"any_": [run["id"]]}})
    assert "Quill" not in json.dumps([run, tasks, artifacts, read_log_messages(client, run)])


def test_a_flow_encodes_and_extracts(client, tmp_path, english, multilingual, monkeypatch):
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "docs.csv").write_text("id,text\na,Write Python code.\nb,Write a poem.\nc,Read a poem.")
    (tmp_path / "skills.csv").write_text("label\nPython\nwelding")
    settings = {"encoder": english.name, "skills": {"taxonomy": "skills.csv"}}
    config = parse_config(
        {"store": "space", "sources": [{"kind": "doc", "path": "docs.csv"}], **settings}, tmp_path
    )
    space = open_space(run_as_flow(config, BuildOptions()).store)
    assert space.search("software")[0].id == "a"
    assert space.skills("doc").select(["id", "label"]).to_pylist() == [{"id": "a", "label": "Python"}]


def test_failed_gate_fails_the_flow_run_and_raises_gate_error(client, tmp_path):
    gates = {"expect": [{"kind": "doc", "id": "d0", "near": "d1", "within": 1}]}
    with pytest.raises(GateError, match="d1 is near"):
        run_as_flow(load_config(write_project(tmp_path, gates=gates)), BuildOptions())
    assert [run["state_type"] for run in list_flow_runs(client, tmp_path)] == ["FAILED"]
    assert Store(tmp_path / "space").get_current_version() is None


HOST_AUDIT_SCRIPT = """
import sys

def print_host(event, arguments):
    if event == "socket.getaddrinfo":
        sys.stderr.write(f"host: {arguments[0]}\\n")  # one write, so that log lines cannot split it
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        sys.stderr.write(f"host: {arguments[1][0]}\\n")

sys.addaudithook(print_host)
"""


def test_without_a_server_a_temporary_one_runs_and_nothing_leaves_the_machine(environment, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HOST_AUDIT_SCRIPT)  # the server's process loads it too
    default_environment = {
        name: value for name, value in environment.items() if name not in TELEMETRY_OPT_OUT
    }
    command = [LSA, "build", write_project(tmp_path), "--prefect", "--json"]
    result = subprocess.run(
        command, env=default_environment | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["version"] == 1
    hosts = {line.split()[1].strip("b'") for line in result.stderr.splitlines() if line.startswith("host:")}
    assert hosts == {LOOPBACK}


CANCELLATION_SCRIPT = """
import os, signal, sys
from lsa_pipeline.flows.nightly import nightly
from lsa_pipeline.pipeline import compositions

# Prefect cancels a run with SIGTERM.
compositions.compute_neighbor_tables = lambda *_, **__: os.kill(os.getpid(), signal.SIGTERM)
nightly(sys.argv[1], retry_seconds=0)
"""


def test_cancelled_run_is_not_retried_and_leaves_no_staged_files(client, environment, tmp_path):
    command = [sys.executable, "-c", CANCELLATION_SCRIPT, write_project(tmp_path)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert list_outcomes(tmp_path) == ["TerminationSignal"], result.stderr
    store = Store(tmp_path / "space")
    assert (
        store.get_current_version(),
        store.directory.list_files("builds"),
        store.list_active_leases(),
    ) == (None, [], [])


def test_transient_error_is_retried_and_old_versions_are_deleted(client, tmp_path, monkeypatch):
    build_reference_space(tmp_path)
    write_input(tmp_path, extra_document_count=1)

    def fail_once(transaction, manifest):
        monkeypatch.undo()
        raise StoreError("Storage went away.")

    monkeypatch.setattr(Transaction, "publish", fail_once)
    assert nightly(str(tmp_path / "space.yaml"), retry_seconds=0, gc=True, keep=1, grace_hours=0) == 2
    assert list_outcomes(tmp_path) == ["published", "StoreError", "published"]
    assert [version.number for version in Store(tmp_path / "space").list_versions()] == [2]
    (run,) = list_flow_runs(client, tmp_path)
    wait_until(lambda: "svd ..." in read_log_messages(client, run), "the pipeline's log to reach the server")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cron", "nightly"], "Expected cron"),
        (["--cron", "0 2 * * *", "--timezone", "Mars/Olympus"], "Expected a time zone"),
        (["--cron", "0 2 * * *", "--notify", "slack-webhook/absent"], "Expected a saved block"),
    ],
)
def test_a_bad_schedule_is_refused_at_once(client, tmp_path, options, message):
    result = CliRunner().invoke(main, ["schedule", str(write_project(tmp_path)), *options])
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_cron_schedule_fires_and_publishes(client, environment, tmp_path):
    health_port = find_free_port()  # as infra/kubernetes/nightly.yaml probes it
    environment |= {
        "PREFECT_RUNNER_POLL_FREQUENCY": "2",
        "PREFECT_RUNNER_SERVER_ENABLE": "true",
        "PREFECT_RUNNER_SERVER_HOST": LOOPBACK,
        "PREFECT_RUNNER_SERVER_PORT": str(health_port),
    }
    # Prefect takes a sixth field for seconds, which avoids a wait of up to a minute.
    command = [LSA, "schedule", write_project(tmp_path), "--cron", "* * * * * */10", "--name", "often"]
    with run_process(command, tmp_path / "schedule.log", environment):
        ended = wait_until(
            # Runs that are due while the first is running are cancelled.
            lambda: [run for run in list_flow_runs(client, tmp_path) if run["end_time"] and run["run_count"]],
            "a scheduled run",
            timeout=200,
        )
        assert ended[0]["state_type"] == "COMPLETED", (tmp_path / "schedule.log").read_text()
        assert ended[0]["auto_scheduled"]
        assert httpx.get(f"http://{LOOPBACK}:{health_port}/health").status_code == 200
    assert Store(tmp_path / "space").get_version().number == 1

    # While one run holds the deployment's slot, the server cancels the next.
    from prefect.states import Pending

    deployment = client.read_deployment_by_name("lsa-nightly/often")

    def is_run_admitted():
        run = client.create_flow_run_from_deployment(deployment.id)
        client.set_flow_run_state(run.id, Pending())
        return not client.read_flow_run(run.id).state.is_cancelled()

    for _ in range(2):  # a new `lsa schedule` takes the slot back from a dead run
        release_concurrency_slot("lsa-nightly/often")
        assert [is_run_admitted(), is_run_admitted()] == [True, False]


def test_the_deployment_file_runs_on_a_work_pool(client, environment, tmp_path, pytestconfig):
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.workers.process import ProcessWorker

    def run_prefect(*arguments):
        result = subprocess.run(
            [*PREFECT, *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr

    template = ProcessWorker.get_default_base_job_template()
    client.create_work_pool(WorkPoolCreate(name="lsa", type="process", base_job_template=template))
    (tmp_path / "prefect.yaml").write_text((pytestconfig.rootpath / "prefect.yaml").read_text())
    environment["LSA_CONFIG"] = str(write_project(tmp_path))
    run_prefect("--no-prompt", "deploy", "--all")
    deployment = client.read_deployment_by_name("lsa-nightly/nightly")
    assert deployment.global_concurrency_limit.limit == 1
    run = client.create_flow_run_from_deployment(deployment.id)
    run_prefect("worker", "start", "--pool", "lsa", "--run-once")
    assert client.read_flow_run(run.id).state.is_completed()
    assert list_outcomes(tmp_path) == ["published"]
