"""`current.json` names a finished, retained version, whatever crashes or races."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import LocalDirectory
from lsa_pipeline.store import Store, SupersededError, current_pointer
from tests.support.transactions import publish_versions, stage_version


def read_pointer(store):
    return json.loads(store.directory.read_small_files(["current.json"])[0])


def collect_old_versions(store):
    return store.collect_garbage(keep=1, grace=timedelta(), delete=True)


@contextmanager
def fail_pointer_writes(error):
    def raise_error(*_):
        raise error

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(current_pointer, "update_file", raise_error)
        yield


def test_pointer_follows_commits_and_rollbacks_but_no_unfinished_build(store):
    with store.begin_transaction() as transaction:
        stage_version(transaction, "aborted")
    assert not store.directory.exists("current.json")
    first = publish_versions(store, "a")
    with store.begin_transaction() as transaction:
        manifest = stage_version(transaction, "b")
        assert read_pointer(store)["version"] == 1
        transaction.publish(manifest)
    assert read_pointer(store)["version"] == 2
    store.rollback(1)
    assert read_pointer(store) == {
        "version": 3,
        "build": first.build_id,
        "directory": f"builds/{first.build_id}",
        "basis_id": "basis",
        "frame_id": "basis",
    }


def test_pointer_is_repaired_after_a_crash_and_before_its_version_is_collected(store):
    publish_versions(store, "a")
    with fail_pointer_writes(KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        publish_versions(store, "b")
    assert (read_pointer(store)["version"], store.get_version().verify_files()) == (1, [])
    with fail_pointer_writes(StoreError("Cannot write")):
        assert publish_versions(store, "c").number == 3
        with pytest.raises(StoreError, match="Cannot write"):
            collect_old_versions(store)
    assert store.get_version(1).verify_files() == []
    assert collect_old_versions(store).versions == [1, 2]
    assert read_pointer(store)["version"] == 3
    for content in None, b"", b'{"version": 9}':
        store.directory.delete(["current.json"])
        if content is not None:
            store.directory.write("current.json", content)
        with store.begin_transaction():
            assert read_pointer(store)["version"] == 3


def test_delayed_writer_never_stores_an_older_version(store, monkeypatch):
    """The writer of version 2 pauses just before its write, and is killed just after it."""
    publish_versions(store, "a")
    is_paused, is_overtaken = threading.Event(), threading.Event()
    update_file = current_pointer.update_file

    def update_slowly(root, name, create_content):
        def create_and_pause():
            content = create_content()
            is_paused.set()
            # A local writer holds the lock, so the other one cannot overtake it.
            is_overtaken.wait(0.3 if isinstance(root, LocalDirectory) else 60)
            return content

        if is_paused.is_set():
            return update_file(root, name, create_content)
        update_file(root, name, create_and_pause)
        raise InterruptedError

    monkeypatch.setattr(current_pointer, "update_file", update_slowly)
    with ThreadPoolExecutor(1) as pool:
        delayed = pool.submit(publish_versions, Store(store.url), "b")
        assert is_paused.wait(60)
        publish_versions(store, "c")
        is_overtaken.set()
        assert isinstance(delayed.exception(), InterruptedError)
    assert read_pointer(store)["version"] == 3


def test_pointer_only_advances_while_builds_and_collections_race(store):
    def publish_and_collect(name):
        own_store, versions = Store(store.url), []
        for index in range(2):
            with suppress(SupersededError):
                publish_versions(own_store, f"{name}{index}")
            collect_old_versions(own_store)
            oldest_retained = own_store.list_versions()[0].number
            versions.append(read_pointer(store)["version"])
            assert versions[-1] >= oldest_retained
        assert versions == sorted(versions)

    publish_versions(store, "first")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(publish_and_collect, "abc"))
    assert read_pointer(store)["version"] == store.get_version().number
