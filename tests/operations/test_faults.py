"""Fault injection: after any failure, readers see a complete version and the next build succeeds."""

import inspect
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

import pytest
from distributed import Client, WorkerPlugin

from lsa_pipeline import build_space, open_space
from lsa_pipeline.config import load_config
from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem.local import write_atomically
from lsa_pipeline.filesystem.s3 import S3Directory
from lsa_pipeline.pipeline import distributed_basis
from lsa_pipeline.pipeline.executors import shuffle
from lsa_pipeline.pipeline.executors.dask_cluster import DaskExecutor
from lsa_pipeline.pipeline.progress import Progress
from lsa_pipeline.pipeline.stages import compose_objects, partial_sums
from lsa_pipeline.store import Store, lease
from tests.support.servers import create_s3_server
from tests.support.small_corpus import (
    DOCUMENT_COUNT,
    assert_same_space,
    build_reference_space,
    write_input,
    write_project,
)


def kill_on_trigger(scheduler, trigger_file):
    """The first worker to start a task whose key starts with the file's text deletes it, and is killed."""

    class KillOnTrigger(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            with suppress(FileNotFoundError):
                if finish == "executing" and key.startswith(trigger_file.read_text()):
                    trigger_file.unlink()
                    os.kill(os.getpid(), signal.SIGKILL)

    with Client(scheduler, set_as_default=False) as client:
        client.register_plugin(KillOnTrigger(), name="kill-on-trigger")


def test_a_worker_killed_in_each_stage_changes_nothing(tmp_path, dask_cluster):
    trigger_file = tmp_path / "kill-trigger"
    interrupted_stages = []

    class TriggerInEachStage(Progress):
        def start_stage(self, stage):
            trigger_file.touch()

        def finish_stage(self, stage, seconds):
            if not trigger_file.exists():
                interrupted_stages.append(stage)

    settings = {"detect_phrases": True}
    config = load_config(write_project(tmp_path / "faulty", **settings))
    build_space(config)  # the gates then have a version to compare with
    write_input(tmp_path / "faulty", extra_document_count=1)
    shutil.rmtree(config.get_cache_url())
    kill_on_trigger(dask_cluster, trigger_file)
    assert build_space(config, scheduler=dask_cluster, progress=TriggerInEachStage()).version == 2
    # The publish stage runs only on the driver.
    assert interrupted_stages == [
        "plan",
        "phrases",
        "count",
        "compose",
        "vocabulary",
        "svd",
        "vectors",
        "changes",
        "align",
        "tables",
        "gates",
    ]
    assert_same_space(
        config.store, build_reference_space(tmp_path / "reference", extra_document_count=1, **settings)
    )


def test_a_worker_killed_in_the_shuffles_and_the_split_basis_changes_nothing(
    tmp_path, dask_cluster, monkeypatch
):
    monkeypatch.setattr(compose_objects, "MAX_LINKS_PER_BLOCK", 100)
    expected = build_reference_space(tmp_path / "reference")
    monkeypatch.setattr(shuffle, "MAX_PARTITION_ROWS", 300)
    monkeypatch.setattr(shuffle, "MAX_FAN_OUT", 3)
    monkeypatch.setattr(partial_sums, "MAX_BROADCAST_BLOCKS", 0)
    monkeypatch.setattr(distributed_basis, "MAX_SLICE_LENGTH", 100)
    # Each function is given with the number of its earlier submissions.
    targets = {
        ("_route_file", 0),  # the map step of the check for unique ids
        ("_route_batch", 0),  # the second round of a shuffle
        ("_sum_block", 0),  # composition
        ("_merge_statistics", 0),  # the reduce step of the vocabulary
        ("_subtract_projection", 4),  # orthogonalization, after blocks have been stored
        ("_write_panels", 0),  # the term vectors
    }
    trigger_file, submission_counts, submit_tasks = (
        tmp_path / "kill-trigger",
        Counter(),
        DaskExecutor.submit_tasks,
    )

    def trigger_and_submit(executor, task, calls, **options):
        calls = list(calls)
        # A map task of a shuffle receives its function as an argument.
        for function in filter(inspect.isfunction, [task, *(calls[0] if calls else ())]):
            if (target := (function.__name__, submission_counts[function.__name__])) in targets:
                assert not trigger_file.exists(), f"no worker was killed before {target}"
                targets.remove(target)
                write_atomically(trigger_file, task.__name__.encode())
            submission_counts[function.__name__] += 1
        return submit_tasks(executor, task, calls, **options)

    monkeypatch.setattr(DaskExecutor, "submit_tasks", trigger_and_submit)
    kill_on_trigger(dask_cluster, trigger_file)
    summary = build_space(write_project(tmp_path / "faulty", driver_memory="1KB"), scheduler=dask_cluster)
    assert (targets, trigger_file.exists()) == (set(), False)
    assert_same_space(summary.store, expected)


def test_the_store_stays_valid_when_the_driver_is_killed_at_random_times(tmp_path, monkeypatch):
    config = load_config(write_project(tmp_path))
    store, generator = Store(config.store), random.Random(0)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.operations.warm_driver"])

    def run_driver(timeout):
        driver = context.Process(target=build_space, args=[config])
        driver.start()
        start_time = time.monotonic()
        driver.join(timeout)
        driver.kill()
        driver.join()
        return driver.exitcode, time.monotonic() - start_time

    build_space(config)
    write_input(tmp_path, extra_count := 1)
    exit_code, build_seconds = run_driver(200)
    assert exit_code == 0
    kill_count, expected = (
        0,
        [build_reference_space(tmp_path / f"reference{extra_count}", extra_count) for extra_count in (0, 1)],
    )
    while kill_count < 20:
        write_input(tmp_path, extra_count := 1 - extra_count)
        exit_code, seconds = run_driver(generator.uniform(0, build_seconds))
        assert exit_code in (0, -signal.SIGKILL)
        kill_count += exit_code != 0
        build_seconds = build_seconds if exit_code else seconds
        assert_same_space(store.url, expected[len(open_space(store.url).ids("doc")) - DOCUMENT_COUNT])
        build_space(config)
        assert_same_space(store.url, expected[extra_count])

    monkeypatch.setattr(lease, "LEASE_SECONDS", 0)
    assert store.collect_garbage(keep=100, delete=True).unfinished_builds  # some were killed while writing
    remaining_builds = {file.name.split("/")[1] for file in store.directory.list_files("builds")}
    assert remaining_builds == {version.build_id for version in store.list_versions()}


def test_a_build_recovers_from_an_s3_outage_during_each_type_of_write(tmp_path, monkeypatch):
    with create_s3_server(tmp_path) as server:
        bucket = server.create_bucket(monkeypatch)
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
        config = load_config(write_project(tmp_path, bucket))
        build_space(config)
        get_url, stop_lock = S3Directory._get_url, threading.Lock()
        url_fragments = [".work/", "/vectors/doc/part-00001", "/tables/", "/manifest.json", "/log/"]
        for extra_count, url_fragment in enumerate(url_fragments, 1):

            def inject_outage(write, url_fragment=url_fragment):
                def stop_server_and_write(self, name, data):
                    if url_fragment in get_url(self, name):
                        with stop_lock:
                            server.stop()
                    return write(self, name, data)

                return stop_server_and_write

            write_input(bucket, extra_count)
            with monkeypatch.context() as patch:
                patch.setattr(S3Directory, "_put", inject_outage(S3Directory._put))
                patch.setattr(S3Directory, "put_if_absent", inject_outage(S3Directory.put_if_absent))
                with pytest.raises(StoreError):
                    build_space(config)
            server.start()
            current = Store(config.store).get_version()
            assert (current.number, current.verify_files()) == (extra_count, [])
            assert build_space(config).version == extra_count + 1
        assert_same_space(config.store, build_reference_space(tmp_path / "reference", extra_count))


def run_isolated(program, directory, pytestconfig, *namespaces):
    """Run the module `program` of this package as root in new namespaces, which are destroyed on exit."""
    unshare = [
        "unshare",
        "--map-root-user",
        "--mount",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        *namespaces,
    ]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot create Linux namespaces with `unshare`")
    command = [*unshare, sys.executable, "-m", f"tests.operations.{program}", directory]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-5000:]
    return result.stdout


def test_a_build_recovers_from_a_full_disk(tmp_path, pytestconfig):
    assert int(run_isolated("full_disk", tmp_path, pytestconfig)) >= 5


@pytest.mark.skipif(not shutil.which("ip"), reason="not on PATH: ip")
def test_s3_to_s3_through_prefect_on_separate_hosts_equals_the_local_build(tmp_path, pytestconfig):
    store_copy = run_isolated("separate_hosts", tmp_path, pytestconfig, "--net").strip()
    assert_same_space(store_copy, build_reference_space(tmp_path / "local"))
