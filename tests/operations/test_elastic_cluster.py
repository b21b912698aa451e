"""Builds on the user's own cluster: adaptive, with workers that join and retire, and with TLS."""

import dask
import numpy as np
import pytest
from distributed import Client, SchedulerPlugin
from distributed.security import Security

from lsa_pipeline import build_space
from lsa_pipeline.errors import ClusterError, ConfigError
from lsa_pipeline.pipeline import distributed_basis
from lsa_pipeline.pipeline.progress import Progress
from tests.support.project import Project
from tests.support.servers import create_in_process_cluster, wait_until
from tests.support.small_corpus import assert_same_space, build_reference_space, write_project
from tests.support.synthetic_corpus import generate_topical_texts


@pytest.fixture(scope="module")
def reference_space(tmp_path_factory):
    return build_reference_space(tmp_path_factory.mktemp("reference"))


class SvdStepCallbacks(Progress):
    """Calls `callbacks[n]` on the driver after the Lanczos step n."""

    def __init__(self, callbacks):
        self.callbacks, self.step_count, self.stage = dict(callbacks), 0, None

    def start_stage(self, stage):
        self.stage = stage

    def complete_task(self):
        if self.stage == "svd":
            self.step_count += 1
            self.callbacks.pop(self.step_count, lambda: None)()


class TaskRecorder(SchedulerPlugin):
    """Records the (task name, worker) of each finished task."""

    def __init__(self):
        self.tasks = set()

    def transition(self, key, start, finish, *_, worker=None, **__):
        if (start, finish) == ("processing", "memory"):
            self.tasks.add((key.partition("-")[0], worker))


def test_a_build_starts_on_an_adaptive_cluster_without_workers(tmp_path, reference_space):
    with create_in_process_cluster(tmp_path, n_workers=0) as cluster:
        # It retires a worker as soon as it is idle, also between the stages.
        cluster.adapt(minimum=0, maximum=3, interval="50ms", wait_count=1, target_duration="100ms")
        assert not cluster.scheduler.workers
        summary = build_space(write_project(tmp_path), scheduler=cluster)
        wait_until(lambda: not cluster.scheduler.workers, "the cluster to scale down")
    assert_same_space(summary.store, reference_space)


@pytest.mark.parametrize(
    ("word_count", "driver_memory"),
    [(500, "2GB"), (500, "1KB"), (3000, "1KB")],
    ids=["basis on the driver", "basis of terms on the workers", "basis of objects on the workers"],
)
def test_the_svd_uses_workers_that_join_and_survives_retirement(
    tmp_path, monkeypatch, word_count, driver_memory
):
    monkeypatch.setattr(distributed_basis, "MAX_SLICE_LENGTH", 150)
    project, other_project = Project(tmp_path / "cluster"), Project(tmp_path / "threads")
    for target in project, other_project:
        target.write_documents(generate_topical_texts(700, word_count) | {"x": "lone pair", "y": "lone pair"})
    with create_in_process_cluster(tmp_path, n_workers=1) as cluster:
        cluster.scheduler.add_plugin(recorder := TaskRecorder())
        (first_worker,) = cluster.scheduler.workers
        new_workers = set()

        def add_workers():
            cluster.scale(3)
            wait_until(lambda: len(cluster.scheduler.running) == 3, "the new workers")
            new_workers.update(set(cluster.scheduler.workers) - {first_worker})

        def retire_first_worker():
            tasks_before_retirement.update(recorder.tasks)
            assert cluster.sync(cluster.scheduler.retire_workers, [first_worker], close_workers=True)

        tasks_before_retirement = set()
        progress = SvdStepCallbacks({1: add_workers, 3: retire_first_worker})
        options = {"scheduler": cluster, "progress": progress}
        space = project.build_and_open(options, dimensions=12, driver_memory=driver_memory)
    task_names = ["_add_product", *["_subtract_projection"] * (driver_memory == "1KB")]
    assert {(name, worker) for name in task_names for worker in new_workers} <= tasks_before_retirement
    assert not progress.callbacks
    expected = other_project.build_and_open(dimensions=12)
    assert space.manifest.basis.steps == expected.manifest.basis.steps
    assert space.singular_values == pytest.approx(expected.singular_values, rel=1e-5)
    assert np.abs(space.vectors("doc") - expected.vectors("doc")).max() < 2e-3
    assert not space.vectors("doc")[-2:].any()
    assert not list(project.directory.glob("space.work/temporary-*"))


def test_a_tls_cluster_accepts_only_a_driver_with_its_certificate(tmp_path, reference_space):
    security = Security.temporary()
    (certificate := tmp_path / "certificate.pem").write_text(security.tls_client_cert)
    (key := tmp_path / "key.pem").write_text(security.tls_client_key)
    tls_settings = {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": str(certificate),
        "distributed.comm.tls.client.cert": str(certificate),
        "distributed.comm.tls.client.key": str(key),
    }
    with create_in_process_cluster(tmp_path, n_workers=2, protocol="tls://", security=security) as cluster:
        address = cluster.scheduler_address
        assert all(url.startswith("tls://") for url in [address, *cluster.scheduler.workers])
        with pytest.raises(ClusterError, match=f"No Dask scheduler could be reached at {address}"):
            build_space(write_project(tmp_path / "unauthenticated"), scheduler=address)
        with dask.config.set(tls_settings):
            stores = [build_space(write_project(tmp_path / "address"), scheduler=address).store]
        stores.append(build_space(write_project(tmp_path / "cluster"), scheduler=cluster).store)
        with Client(address, security=security, set_as_default=False) as client:
            stores.append(build_space(write_project(tmp_path / "client"), scheduler=client).store)
            assert client.submit(abs, -1).result() == 1  # the user's client stays open
        with pytest.raises(ClusterError, match="status is 'closed'"):
            build_space(write_project(tmp_path / "closed"), scheduler=client)
    for store in stores:
        assert_same_space(store, reference_space)


def test_a_cluster_that_starts_no_worker_is_an_error_after_the_stall_timeout(tmp_path):
    config = write_project(tmp_path)
    with create_in_process_cluster(tmp_path, n_workers=0) as cluster:
        with (
            dask.config.set({"lsa.stall-timeout": "200ms"}),
            pytest.raises(ClusterError, match="has 0 workers"),
        ):
            build_space(config, scheduler=cluster)
        wait_until(lambda: not cluster.scheduler.tasks, "the failed build's tasks to be canceled")
        with dask.config.set({"lsa.stall-timeout": "soon"}), pytest.raises(ConfigError, match="got 'soon'"):
            build_space(config, scheduler=cluster)
    with pytest.raises(ConfigError, match="got int"):
        build_space(config, scheduler=8786)
