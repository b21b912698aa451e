"""Timing of calls and of whole processes, and setup of stores and services."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from lsa_pipeline.store import Store

LSA = str(Path(sys.executable).with_name("lsa"))
PEERS_DIRECTORY = Path(__file__).resolve().parents[1] / "peers"
# OPENBLAS_* can pin an old kernel, and a Prefect address would turn a build into a flow. An installed
# package has its bytecode, so a checkout must be allowed to write it.
_EXCLUDED_VARIABLE_PREFIXES = ("OPENBLAS_", "PREFECT_API_URL", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class ProcessTiming:
    seconds: float
    peak_mb: float  # the resident memory of the process and its children
    output: dict  # the standard output, parsed as JSON

    def __str__(self):
        stage_seconds = self.output.get("timings", {})
        stages = ", ".join(f"{name} {seconds:.2f}" for name, seconds in stage_seconds.items())
        return f"{self.seconds:7.2f} s {self.peak_mb:6.0f} MB   {stages}"


def time_call(function, *arguments, **keywords):
    """Return the wall-clock seconds of one call."""
    start_time = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start_time


def get_environment():
    """Return the environment variables for a timed process."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith(_EXCLUDED_VARIABLE_PREFIXES)
    }


def time_process(*command, **environment):
    """Run a command that prints JSON, and sample its memory every 0.1 s. Exit if the command fails."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start_time = time.perf_counter()
        process = psutil.Popen(
            list(map(str, command)), stdout=stdout, stderr=stderr, env=get_environment() | environment
        )
        peak_bytes = 0
        while process.poll() is None:
            with suppress(psutil.Error, FileNotFoundError, StopIteration):
                peak_bytes = max(peak_bytes, _read_peak_resident_bytes(process.pid))
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            sys.exit(f"{command} exited with code {process.returncode}:\n{stderr.read().decode()[-4000:]}")
        return ProcessTiming(seconds, peak_bytes / 1e6, json.load(stdout))


def time_lsa(*arguments, **environment):
    """Return `time_process` of `lsa ARGUMENTS --json`."""
    return time_process(LSA, *arguments, "--json", **environment)


def run_silently(*command):
    """Run a command without sampling its memory, which would disturb the timing of a short process."""
    subprocess.run(list(map(str, command)), env=get_environment(), capture_output=True, check=True)


def _read_peak_resident_bytes(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith("VmHWM")).split()[1])


def print_scores(title, scores):
    print(f"{title:40}", *(f"{name} {score:.3f}" for name, score in scores.items()), sep="  ")


def reset_directory(directory):
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory


def write_config(directory, **settings):
    """Empty `directory`, write a configuration whose store is `directory / "space"`, and return its path."""
    path = reset_directory(directory) / "config.yaml"
    path.write_text(json.dumps({"store": "space", **settings}))
    return path


def write_passages_config(directory, corpus, *, table=True, extra_sources=(), **settings):
    """Return `write_config` for the Parquet files in `corpus`, with a top-20 table if `table` is true."""
    source = {"kind": "passage", "path": f"{corpus}/*.parquet", "id": "id", "text": "text"}
    tables = [{"from": "passage", "to": "passage", "top": 20}] if table else []
    return write_config(directory, **{"sources": [source, *extra_sources], "tables": tables, **settings})


def build_store(config_path):
    """Run `lsa build` on a configuration from `write_config`, and return the store's directory."""
    time_lsa("build", config_path)
    return config_path.parent / "space"


def copy_with_second_version(source_directory, directory):
    """Copy a store to `directory`, publish its current version again, and return the copy."""
    store = Store(shutil.copytree(source_directory, directory))
    with store.begin_transaction() as transaction:
        version = store.get_version()
        shutil.copytree(
            version.directory.url,
            transaction.staging_directory.url,
            copy_function=os.link,
            dirs_exist_ok=True,
        )
        transaction.publish(version.manifest)
    return store


@contextmanager
def start_service(store_url, *arguments, **environment):
    """Run `lsa serve` on a free loopback port, and yield its start-up message, which has `url`."""
    with subprocess.Popen(
        [LSA, "serve", store_url, "--port", "0", "--json", *arguments],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            if not (line := process.stdout.readline()):
                sys.exit(f"`lsa serve {store_url}` exited with code {process.wait()} before it listened.")
            yield json.loads(line)
        finally:
            process.terminate()
