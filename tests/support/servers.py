"""Real servers on loopback, as pytest fixtures: S3, Prefect and a Dask cluster."""

import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager, suppress

import pytest
from lsa_pipeline.flows import TELEMETRY_OPT_OUT

LOOPBACK = "127.0.0.1"
ACCESS_KEY = "dummy-access-key"
SECRET_KEY = "dummy-secret-key"


def find_free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, description, timeout=90):
    """The first true value of `condition()`. A refused connection counts as false."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"Waited {timeout} s for {description}")


def is_responding(url):
    with urllib.request.urlopen(url, timeout=5) as reply:
        return reply.status == 200


@contextmanager
def run_process(command, log, environment=None):
    """A process in a group of its own, all of which is killed at the end."""
    with open(log, "ab") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | (environment or {}),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class S3Server:
    """Keeps its address and its objects when it is stopped and started again."""

    def __init__(self, directory, host=LOOPBACK):
        self.directory, self.host, self.port = directory, host, find_free_port()
        self.endpoint = f"http://{host}:{self.port}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        self._serving = ExitStack()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._serving.enter_context(self._serve())

    def stop(self):
        self._serving.close()

    def create_bucket(self, monkeypatch):
        """Point the environment at this server, and return the URL of an empty bucket."""
        import s3fs

        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()  # a cached client would keep an earlier test's endpoint
        bucket = f"test-{uuid.uuid4().hex[:12]}"
        s3fs.S3FileSystem().mkdir(bucket)
        return f"s3://{bucket}"


class Minio(S3Server):
    @contextmanager
    def _serve(self):
        command = ["minio", "server", self.directory / "objects", "--address", f"{self.host}:{self.port}"]
        command += ["--certs-dir", self.directory / "certs"]
        settings = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
        settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
        with run_process(command, self.directory / "minio.log", settings):
            wait_until(lambda: is_responding(f"{self.endpoint}/minio/health/cluster"), "MinIO")
            yield


class Moto(S3Server):
    """The embedded stand-in. A test can set `intercept(request, serve) -> response` to make it misbehave."""

    intercept = staticmethod(lambda request, serve: serve())

    @contextmanager
    def _serve(self):
        from moto.server import create_backend_app
        from werkzeug import Request, Response
        from werkzeug.serving import make_server

        backend, one_at_a_time = create_backend_app("s3"), threading.Lock()

        @Request.application
        def application(request):
            # Moto checks a condition and writes in two steps, where S3 does both at once.
            with one_at_a_time:
                return self.intercept(request, lambda: Response.from_app(backend, request.environ, True))

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server(self.host, self.port, application, threaded=True)
        thread = threading.Thread(target=server.serve_forever, args=[0.02], daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.shutdown()
            thread.join()


def create_s3_server(directory, host=LOOPBACK):
    return (Minio if shutil.which("minio") else Moto)(directory, host)


def get_prefect_environment(home):
    """Keeps Prefect away from the user's own profile, server and database."""
    return TELEMETRY_OPT_OUT | {
        "PREFECT_HOME": str(home),
        "PREFECT_PROFILES_PATH": str(home / "profiles.toml"),
    }


@contextmanager
def start_prefect(home):
    port = find_free_port()
    api = f"http://{LOOPBACK}:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", LOOPBACK, "--port", port]
    settings = get_prefect_environment(home) | {
        "PREFECT_API_URL": api,
        "PREFECT_SERVER_UI_ENABLED": "false",
        # As in infra/settings.env.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
    }
    with run_process(command, home / "server.log", settings):
        wait_until(lambda: is_responding(f"{api}/health"), "the Prefect server", timeout=180)
        yield api


def build_dask_command(role, host, *arguments):
    listening = ["--host", host, "--dashboard-address", f"{host}:0", "--no-dashboard"]
    return [sys.executable, "-m", f"distributed.cli.dask_{role}", *listening, *arguments]


@contextmanager
def start_dask(directory, environment, host=LOOPBACK, workers=(([], LOOPBACK), ([], LOOPBACK))):
    """A scheduler and single-thread workers, each given as (the start of its command line, its host)."""
    from distributed import Client

    scheduler_file, log_path = directory / f"scheduler-{uuid.uuid4().hex}.json", directory / "dask.log"
    with ExitStack() as processes:
        command = build_dask_command("scheduler", host, "--port", 0, "--scheduler-file", scheduler_file)
        processes.enter_context(run_process(command, log_path, environment))
        wait_until(lambda: scheduler_file.read_text().rstrip().endswith("}"), "the Dask scheduler")
        address = json.loads(scheduler_file.read_text())["address"]
        for prefix, worker_host in workers:
            options = ["--nthreads", 1, "--local-directory", directory]
            command = [*prefix, *build_dask_command("worker", worker_host, address, *options)]
            processes.enter_context(run_process(command, log_path, environment))
        with Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(len(workers), timeout=90)
        yield address


def create_in_process_cluster(directory, **options):
    """A scheduler and single-thread workers in this process, which communicate over loopback."""
    from distributed import LocalCluster

    defaults = {
        "threads_per_worker": 1,
        "processes": False,
        "protocol": "tcp://",
        "host": LOOPBACK,
        "dashboard_address": f"{LOOPBACK}:0",
        "worker_dashboard_address": f"{LOOPBACK}:0",
        "scheduler_kwargs": {"dashboard": False},
        "memory_limit": 0,
        "local_directory": directory,
    }
    return LocalCluster(**defaults | options)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with create_s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3_bucket(s3_server, monkeypatch):
    """The s3:// URL of an empty bucket, with the AWS variables set. MinIO if it is on PATH, or else moto."""
    return s3_server.create_bucket(monkeypatch)


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """The API URL of a `prefect server start`. PREFECT_API_URL is left for the test to set."""
    with start_prefect(tmp_path_factory.mktemp("prefect")) as api:
        yield api


@pytest.fixture(scope="module")
def dask_cluster(tmp_path_factory, s3_server):
    """The address of a separately started scheduler with two workers, which can reach `s3_bucket`."""
    with start_dask(tmp_path_factory.mktemp("dask"), s3_server.environment) as address:
        yield address
