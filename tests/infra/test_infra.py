"""The deployment files, checked by the tools that will read them. No container is run."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from lsa_pipeline.flows import TELEMETRY_OPT_OUT

from lsa_pipeline.cli.commands.schedule import schedule
from lsa_pipeline.cli.commands.serve import serve
from lsa_pipeline.config.loader import load_config
from tests.support.servers import LOOPBACK, find_free_port, run_process, wait_until

INFRA = Path(__file__).parents[2] / "infra"
SECRETS = {"LSA_S3_USER": "dummy", "LSA_S3_PASSWORD": "dummy-password", "LSA_PREFECT_LOGIN": "dummy:dummy"}


def require_programs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"not on PATH: {', '.join(missing)}")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def compose_config(secrets):
    command = [
        "docker-compose",
        "-f",
        INFRA / "compose.yaml",
        "--profile",
        "web",
        "config",
        "--format",
        "json",
    ]
    return run(*command, env={"PATH": os.environ["PATH"], **secrets})


def assert_schedule_command(command):
    assert command[:2] == ["lsa", "schedule"]
    options = schedule.make_context("schedule", command[2:]).params
    assert (options["scheduler"], options["update"]) == ("tcp://scheduler:8786", True)


def test_the_image_is_not_root_and_has_telemetry_off():
    final_stage = (INFRA / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    assert re.findall(r"^USER (\d+)", final_stage, re.M) == ["10001"]
    assert [name for name, value in TELEMETRY_OPT_OUT.items() if f"{name}={value}" not in final_stage] == []


def test_the_image_loads_the_encoders_that_it_is_built_with(english, tmp_path):
    [command] = re.findall(r"^RUN /opt/lsa/bin/python (.*)", (INFRA / "Dockerfile").read_text(), re.M)
    for names, succeeds in ("", True), (english.name, True), (f"{english.name} {tmp_path}", False):
        result = run("sh", "-c", f"{sys.executable} {command}", env=os.environ | {"ENCODERS": names})
        assert (result.returncode == 0) == succeeds, result.stderr


def test_the_deployed_configuration_is_valid(monkeypatch):
    monkeypatch.setenv("LSA_BUCKET", "bucket")
    assert load_config(INFRA / "space.yaml").get_cache_url() == "s3://bucket/spaces/documents.work"


@require_programs("docker-compose")
def test_compose_is_valid_and_keeps_dask_inside():
    result = compose_config(SECRETS)
    assert result.returncode == 0, result.stderr
    compose = json.loads(result.stdout)
    services = compose["services"]
    for name in "scheduler", "worker":
        assert "ports" not in services[name]
        assert [compose["networks"][network].get("internal") for network in services[name]["networks"]] == [
            True
        ]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {LOOPBACK}
    assert_schedule_command(services["nightly"]["command"])
    assert services["nightly"]["stop_grace_period"] == "1m30s"
    assert not services["nightly"]["environment"]["LSA_SYNC"]
    urls = {"LSA_WEBHOOK_URL": f"http://{LOOPBACK}/hook", "LSA_SYNC_URL": f"postgresql://{LOOPBACK}/lsa"}
    variables = json.loads(compose_config(SECRETS | urls).stdout)["services"]["nightly"]["environment"]
    assert variables.items() >= (urls | {"LSA_SYNC": "true"}).items()


@require_programs("docker-compose")
@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing):
    result = compose_config(SECRETS | {missing: ""})
    assert result.returncode != 0
    assert missing in result.stderr


@require_programs("kubectl")
def test_pods_have_resources_and_probes_and_nothing_is_exposed():
    objects = list(yaml.safe_load_all(run("kubectl", "kustomize", INFRA, check=True).stdout))
    pods = {
        o["metadata"]["name"]: o["spec"]["template"]["spec"] for o in objects if o["kind"] == "Deployment"
    }
    assert set(pods) == {"prefect", "scheduler", "worker", "nightly", "web"}
    accounts = {name: pod["serviceAccountName"] for name, pod in pods.items() if "serviceAccountName" in pod}
    assert accounts == {"nightly": "builder", "worker": "builder", "web": "reader"}
    assert {o["metadata"]["name"] for o in objects if o["kind"] == "ServiceAccount"} == {"builder", "reader"}
    for pod in pods.values():
        assert pod["terminationGracePeriodSeconds"] == 90
        (container,) = pod["containers"]
        assert container["image"] == "lsa-pipeline:local"
        assert {"readinessProbe", "livenessProbe"} <= container.keys()
        assert {"requests", "limits"} <= container["resources"].keys()
    assert {o["spec"].get("type", "ClusterIP") for o in objects if o["kind"] == "Service"} == {"ClusterIP"}
    policies = [o["spec"] for o in objects if o["kind"] == "NetworkPolicy"]
    assert {"podSelector": {}, "policyTypes": ["Ingress"]} in policies
    peers = [peer for policy in policies for rule in policy.get("ingress", []) for peer in rule["from"]]
    assert [peer for peer in peers if peer.keys() != {"podSelector"}] == [
        {"namespaceSelector": {"matchLabels": {"lsa-client": "true"}}}
    ]
    serve_options = serve.make_context("serve", pods["web"]["containers"][0]["args"][2:]).params
    assert (
        serve_options["store"].replace("$(LSA_BUCKET)", "${LSA_BUCKET}") in (INFRA / "space.yaml").read_text()
    )
    assert_schedule_command(pods["nightly"]["containers"][0]["args"])


@pytest.fixture
def kubectl(tmp_path):
    """Calls kubectl on a real API server, which has no nodes."""
    etcd, peers, port = (
        f"http://{LOOPBACK}:{find_free_port()}",
        f"http://{LOOPBACK}:{find_free_port()}",
        find_free_port(),
    )
    (tmp_path / "tokens.csv").write_text("dummy,admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", tmp_path / "key", check=True)
    etcd_command = ["etcd", f"--data-dir={tmp_path}/etcd", f"--listen-peer-urls={peers}"]
    etcd_command += [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    api_options = {
        "etcd-servers": etcd,
        "bind-address": LOOPBACK,
        "advertise-address": LOOPBACK,
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "cert-dir": tmp_path,
        "token-auth-file": tmp_path / "tokens.csv",
        "service-account-key-file": tmp_path / "key",
        "service-account-signing-key-file": tmp_path / "key",
        "service-account-issuer": f"https://{LOOPBACK}:{port}",
        "service-cluster-ip-range": "10.0.0.0/24",
    }
    connection = [f"--server=https://{LOOPBACK}:{port}", "--token=dummy", f"--kubeconfig={os.devnull}"]
    connection += [f"--certificate-authority={tmp_path}/apiserver.crt", f"--cache-dir={tmp_path}/cache"]

    def call(*arguments, **options):
        return run("kubectl", *connection, *arguments, **options)

    api_command = ["kube-apiserver", *(f"--{name}={value}" for name, value in api_options.items())]
    with run_process(etcd_command, tmp_path / "etcd.log"), run_process(api_command, tmp_path / "api.log"):
        wait_until(lambda: call("get", "--raw=/readyz").returncode == 0, "the Kubernetes API server")
        yield call


@require_programs("kubectl", "kube-apiserver", "etcd", "openssl")
def test_the_api_server_accepts_the_manifests_at_the_restricted_level(kubectl):
    kubectl("apply", "-f", INFRA / "kubernetes" / "namespace.yaml", check=True)
    manifests = kubectl("kustomize", INFRA, check=True).stdout
    dry_run = ["apply", "--dry-run=server", "--warnings-as-errors", "-f", "-"]
    result = kubectl(*dry_run, input=manifests)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("deployment.apps/") == 5
    for right, wrong in ("livenessProbe", "livenesProbe"), ("runAsNonRoot: true", "runAsNonRoot: false"):
        assert kubectl(*dry_run, input=manifests.replace(right, wrong)).returncode != 0
