"""`lsa status` with clock skew, and with a corrupt current version."""

import os
import time
from contextlib import contextmanager, suppress
from datetime import timedelta

import msgspec
import pytest

from lsa_pipeline.errors import InputError
from lsa_pipeline.store import Store, garbage_collection, run_history
from lsa_pipeline.store.events import generate_token, get_utc_now
from lsa_pipeline.store.health import check_health
from tests.support.store_commands import corrupt_file, run_lsa
from tests.support.transactions import publish_versions

YEAR = timedelta(days=365)
MAX_AGE = timedelta(hours=26)


@contextmanager
def shift_clock(offset):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_history, "get_utc_now", lambda: get_utc_now() + offset)
        yield


def record_run(store, *, offset=timedelta(), fails=False):
    with shift_clock(offset), suppress(InputError), store.record_run() as run:
        if fails:
            raise InputError("bad input")
        run.finish("unchanged")


def write_legacy_record(store, run):
    """Earlier releases named a record by `run.started` alone."""
    store.directory.write(
        f"runs/{run.started:%Y%m%dT%H%M%S%f}-{generate_token()}.json", msgspec.json.encode(run)
    )


@pytest.mark.parametrize("offsets", [(YEAR, timedelta()), (timedelta(), -YEAR), (timedelta(), YEAR)])
def test_last_run_determines_the_state_despite_clock_skew(store, offsets):
    record_run(store, offset=offsets[0])
    record_run(store, offset=offsets[1], fails=True)
    assert check_health(store).state == "failing"
    record_run(store)
    assert check_health(store, MAX_AGE).state == "ok"


def test_a_future_dated_success_does_not_satisfy_max_age(store):
    record_run(store, offset=-2 * MAX_AGE)
    record_run(store, offset=YEAR)
    result = check_health(store, MAX_AGE)
    assert result.state == "stale"
    assert "dated in the future" in result.reason


def test_a_future_dated_record_of_an_earlier_release_hides_no_failure(store):
    write_legacy_record(store, run_history.RunRecord(get_utc_now() + YEAR, get_utc_now() + YEAR, "published"))
    time.sleep(1.1)  # the resolution of LastModified on S3
    write_legacy_record(
        store, run_history.RunRecord(get_utc_now(), get_utc_now(), "failed", error="InputError")
    )
    assert check_health(store).state == "failing"
    record_run(store)
    assert check_health(store, MAX_AGE).state == "ok"


def test_a_killed_run_with_a_future_dated_lease_is_reported(tmp_path):
    store = Store(tmp_path)
    with shift_clock(YEAR), store.record_run(), store.begin_transaction():
        (lease_path,) = tmp_path.glob("leases/*")
        os.utime(lease_path, ((get_utc_now() + YEAR).timestamp(),) * 2)
        assert "was killed" in check_health(store).reason


def test_gc_keeps_the_last_record_rather_than_the_future_dated_one(store, monkeypatch):
    publish_versions(store, "a")
    record_run(store, offset=YEAR)
    record_run(store, fails=True)
    monkeypatch.setattr(garbage_collection, "MAX_RUN_RECORDS", 1)
    store.collect_garbage(delete=True)
    assert [run.outcome for run in run_history.iter_recent_runs(store.directory)] == ["failed"]


@pytest.mark.parametrize("name", ["vectors/0.arrow", "manifest.json"])
@pytest.mark.parametrize("inject_fault", [corrupt_file, lambda directory, name: directory.delete([name])])
def test_status_fails_while_the_current_version_is_corrupt(store, inject_fault, name):
    inject_fault(publish_versions(store, "a", "b").directory, name)
    record_run(store)
    result = run_lsa("status", store.url)
    assert result.exit_code == 1
    assert name in result.stderr
    store.rollback(1)
    assert run_lsa("status", store.url).exit_code == 0
