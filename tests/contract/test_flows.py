"""The names that a Prefect server stores, and that users' deployments and automations refer to."""

from pathlib import Path

import pytest

from tests.contract.support import describe_json, run_json
from tests.support.servers import get_prefect_environment


@pytest.fixture
def prefect_client(prefect_server, tmp_path, monkeypatch):
    for name, value in (get_prefect_environment(tmp_path) | {"PREFECT_API_URL": prefect_server}).items():
        monkeypatch.setenv(name, value)
    from prefect import get_client
    from prefect.settings import temporary_settings

    with (
        temporary_settings({"api.url": prefect_server, "home": tmp_path}),
        get_client(sync_client=True) as client,
    ):
        yield client


def test_build_names_its_flow_and_artifact(private_workspace, prefect_client):
    earlier_ids = {artifact.id for artifact in prefect_client.read_artifacts()}
    assert run_json("build manual --store mine --prefect")["version"] == 1
    [artifact] = (artifact for artifact in prefect_client.read_artifacts() if artifact.id not in earlier_ids)
    flow = prefect_client.read_flow(prefect_client.read_flow_run(artifact.flow_run_id).flow_id)
    assert (flow.name, artifact.key) == ("lsa-build", "lsa-build-summary")


def test_schedule_names_its_deployment(private_workspace, prefect_client, monkeypatch, assert_released):
    deployments = []
    monkeypatch.setattr("prefect.serve", lambda deployment, **_: deployments.append(deployment))
    result = run_json("schedule space.yaml --cron '0 2 * * *' --name contract")
    assert result["deployment"] == "lsa-nightly/contract"
    assert_released("schedule --json", describe_json(result))
    [deployment] = deployments
    assert deployment.entrypoint == "lsa_pipeline.flows.nightly.nightly"
    assert Path(deployment.parameters["config"]).samefile("space.yaml")
    assert_released("deployment parameters", deployment.parameters)
