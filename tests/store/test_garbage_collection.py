from datetime import timedelta

import msgspec
import pytest

from lsa_pipeline.errors import InputError, NotFoundError, StoreError
from lsa_pipeline.store import garbage_collection, lease
from lsa_pipeline.store.run_history import iter_recent_runs
from tests.support.transactions import publish_versions, stage_version


def collect_all_garbage(store):
    return store.collect_garbage(keep=1, grace=timedelta(0), delete=True)


def list_version_numbers(store):
    return [version.number for version in store.list_versions()]


def test_dry_run_deletes_nothing_and_predicts_the_deletions(store):
    publish_versions(store, "a", "b", "c")
    before = store.directory.list_files()
    dry_run = store.collect_garbage(keep=2, grace=timedelta(0))
    assert store.directory.list_files() == before
    result = store.collect_garbage(keep=2, grace=timedelta(0), delete=True)
    deleted_names = {file.name for file in before} - {file.name for file in store.directory.list_files()}
    assert (dry_run.versions, len(deleted_names)) == ([1], 5)
    assert set(dry_run.files) == set(result.files) == deleted_names


def test_current_tagged_and_recently_superseded_versions_are_retained(store):
    publish_versions(store, "a", "b", "c")
    store.tag("audit", 1)
    assert store.collect_garbage(keep=1, delete=True).kept == {
        1: "tagged audit",
        2: "superseded within the grace period",
        3: "current",
    }
    collect_all_garbage(store)
    assert [(version.number, version.verify_files()) for version in store.list_versions()] == [
        (1, []),
        (3, []),
    ]


def test_files_referenced_by_a_rollback_are_retained(store):
    publish_versions(store, "a", "b")
    store.rollback(1)
    assert collect_all_garbage(store).versions == [1, 2]
    assert store.get_version().verify_files() == []


def test_reading_a_collected_version_raises_not_found(store):
    old_version = publish_versions(store, "a")
    terms = old_version.manifest.basis.terms
    publish_versions(store, "b")
    collect_all_garbage(store)
    for operation in [
        lambda: old_version.read(terms),
        lambda: store.get_version(1),
        lambda: store.rollback(1),
    ]:
        with pytest.raises(NotFoundError, match=r"Version 1 .* was collected"):
            operation()
    assert publish_versions(store, "c").number == 3


def test_version_of_a_newer_format_is_not_partially_deleted(store):
    with store.begin_transaction() as transaction:
        later = transaction.publish(msgspec.structs.replace(stage_version(transaction, "a"), format=99))
    later.directory.write("unknown/0.arrow", b"personal data")
    publish_versions(store, "b")
    before = later.directory.list_files()
    with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
        collect_all_garbage(store)
    assert later.directory.list_files() == before


def test_active_lease_protects_staged_files_and_the_base_version(store):
    publish_versions(store, "a", "b")
    with store.begin_transaction() as earlier, store.begin_transaction() as transaction:
        manifest = stage_version(transaction, "d")
        earlier.publish(stage_version(earlier, "c"))
        assert collect_all_garbage(store).versions == [1]
        assert transaction.publish(manifest).verify_files() == []


def test_build_with_an_expired_lease_is_collected_and_cannot_publish(store, monkeypatch):
    with store.begin_transaction() as expired:
        stage_version(expired, "a")
        monkeypatch.setattr(lease, "LEASE_SECONDS", -5)
        assert collect_all_garbage(store).unfinished_builds == [expired.lease.build_id]
        assert store.directory.list_files("builds") == store.directory.list_files("leases") == []
        with pytest.raises(StoreError, match="lease expired"):
            expired.publish(stage_version(expired, "a"))


def test_foreign_files_are_never_deleted(store):
    old_prefix = f"builds/{publish_versions(store, 'a').build_id}"
    publish_versions(store, "b")
    foreign_names = [
        "notes.txt",
        "builds/mine/x.parquet",
        f"{old_prefix}/objects/extra.parquet",
        "leases/x",
        "runs/x.json",
    ]
    for name in foreign_names:
        store.directory.write(name, b"not the pipeline's")
    assert len(collect_all_garbage(store).files) == 5
    assert collect_all_garbage(store).files == []
    assert all(map(store.directory.exists, foreign_names))


def test_directory_that_is_not_a_store_is_rejected(store):
    store.directory.write("builds/0000000001-0123456789ab/x.parquet", b"x")
    with pytest.raises(NotFoundError):
        collect_all_garbage(store)


def test_an_interrupted_collection_is_finished_by_the_next(store, monkeypatch):
    old = publish_versions(store, "a")
    publish_versions(store, "b")

    def raise_store_error(self, names):
        raise StoreError("connection lost")

    with monkeypatch.context() as patch:
        patch.setattr(type(store.directory), "delete", raise_store_error)
        with pytest.raises(StoreError):
            collect_all_garbage(store)
    assert (list_version_numbers(store), len(old.directory.list_files())) == ([2], 5)
    collect_all_garbage(store)
    assert old.directory.list_files() == []


def test_tag_committed_during_a_collection_protects_its_version(store, monkeypatch):
    publish_versions(store, "a", "b")
    commit = store.commit_log.commit

    def tag_then_commit(create_event):
        monkeypatch.setattr(store.commit_log, "commit", commit)
        store.tag("late", 1)
        return commit(create_event)

    monkeypatch.setattr(store.commit_log, "commit", tag_then_commit)
    assert collect_all_garbage(store).versions == []
    assert store.get_version("late").verify_files() == []


def test_only_the_latest_run_records_are_retained(store, monkeypatch):
    publish_versions(store, "a")
    for number in range(3):
        with store.record_run() as run:
            run.finish("published", number)
    monkeypatch.setattr(garbage_collection, "MAX_RUN_RECORDS", 2)
    collect_all_garbage(store)
    assert [run.version for run in iter_recent_runs(store.directory)] == [2, 1]


def test_delete_versions_includes_their_rollbacks_and_superseded_builds(store):
    publish_versions(store, "a", "b")
    store.rollback(1)
    with store.begin_transaction() as superseded:
        stage_version(superseded, "with the person")
        store.add_tombstones(store.compute_tombstone("person", "1"))
        publish_versions(store, "c")
        assert store.delete_versions([1]).versions == [1, 3]
        assert superseded.staging_directory.list_files() == []
    assert list_version_numbers(store) == [2, 4]
    assert len(store.directory.list_files("builds")) == 10


def test_delete_versions_rejects_a_tagged_or_current_version(store):
    publish_versions(store, "a", "b", "c")
    store.tag("audit", 2)
    with pytest.raises(InputError, match=r"'audit' \(version 2\)"):
        store.delete_versions([1, 2])
    with pytest.raises(InputError, match="current"):
        store.delete_versions([1, 3])
    assert [version.verify_files() for version in store.list_versions()] == [[], [], []]
