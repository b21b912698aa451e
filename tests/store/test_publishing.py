import subprocess
import sys
import time
from contextlib import ExitStack

import msgspec
import pytest

from lsa_pipeline.errors import InputError, NotFoundError, StoreError
from lsa_pipeline.store import Store, SupersededError, lease
from lsa_pipeline.store.run_history import iter_recent_runs
from lsa_pipeline.store.version import BuildFiles
from tests.support.transactions import publish_versions, stage_version


def read_fingerprints(store):
    return {version.number: version.manifest.fingerprint for version in Store(store.url).list_versions()}


def test_versions_are_numbered_and_keep_their_files(store):
    assert store.get_current_version() is None
    with pytest.raises(NotFoundError, match="No space is published"):
        store.get_version()
    publish_versions(store, "a", "b")
    assert read_fingerprints(store) == {1: "a", 2: "b"}
    assert store.get_current_version().number == 2
    assert (store.is_up_to_date("a"), store.is_up_to_date("b")) == (False, True)
    first = store.get_version(1)
    assert first.read(first.manifest.basis.terms).to_pybytes().startswith(b"terms.parquet of a")
    with pytest.raises(NotFoundError, match="no version 3"):
        store.get_version(3)


def test_aborted_transaction_is_invisible_and_leaves_no_files(store):
    with store.begin_transaction() as transaction:
        stage_version(transaction, "a")
        assert store.get_current_version() is None
        assert store.list_active_leases() == [transaction.lease]
    assert store.directory.list_files("builds") == store.list_active_leases() == []


@pytest.mark.parametrize(("content", "message"), [(None, "is missing"), (b"short", "has 5 bytes")])
def test_build_with_a_missing_or_truncated_file_is_not_published(store, content, message):
    with store.begin_transaction() as transaction:
        manifest = stage_version(transaction, "a")
        transaction.staging_directory.delete(["vectors/0.arrow"])
        if content:
            transaction.staging_directory.write("vectors/0.arrow", content)
        with pytest.raises(StoreError, match=f"vectors/0.arrow {message}"):
            transaction.publish(manifest)
    assert store.get_current_version() is None


def test_files_outside_the_manifest_are_not_published(store):
    with store.begin_transaction() as transaction:
        transaction.staging_directory.write("objects/1.parquet.0123.partial", b"left by a killed worker")
        version = transaction.publish(stage_version(transaction, "a"))
    assert len(version.directory.list_files()) == len(version.manifest.list_files()) + 1


def test_a_slower_build_of_older_input_never_replaces_a_newer_one(store):
    with store.begin_transaction() as slow:
        manifest = stage_version(slow, "old")
        publish_versions(Store(store.url), "new")
        with pytest.raises(SupersededError):
            slow.publish(manifest)
    assert read_fingerprints(store) == {1: "new"}
    assert slow.staging_directory.list_files() == []


def test_confirm_event_supersedes_an_earlier_build(store):
    publish_versions(store, "a")
    with store.begin_transaction() as slow:
        with store.begin_transaction() as later:
            later.confirm_unchanged()
        with pytest.raises(SupersededError):
            slow.publish(stage_version(slow, "a change that was undone"))


def test_unchanged_input_without_concurrent_builds_commits_nothing(store):
    publish_versions(store, "a")
    with store.begin_transaction() as transaction:
        transaction.confirm_unchanged()
    assert len(store.commit_log.read_events()) == 1


def test_overlapping_builds_that_finish_in_order_are_both_published(store):
    with store.begin_transaction() as first, store.begin_transaction() as second:
        first.publish(stage_version(first, "a"))
        second.publish(stage_version(second, "b"))
    assert read_fingerprints(store) == {1: "a", 2: "b"}


PUBLISHER_SCRIPT = """
import sys
from lsa_pipeline.store import Store, SupersededError
from tests.support.transactions import stage_version

store = Store(sys.argv[1])
for _ in range(5):
    with store.begin_transaction() as transaction:
        manifest = stage_version(transaction, str(transaction.lease.sequence_number))
        print("ready", flush=True)
        input()
        try:
            number = transaction.publish(manifest).number
        except SupersededError:
            number = 0
    store.tag(f"sequence-{transaction.lease.sequence_number}", number or None)
    print(transaction.lease.sequence_number, number, flush=True)
"""


def test_concurrent_publishers_lose_no_commit(store, pytestconfig):
    outcomes = []
    with ExitStack() as stack:
        command = [sys.executable, "-c", PUBLISHER_SCRIPT, store.url]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        processes = [
            stack.enter_context(subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes))
            for _ in range(8)
        ]
        for _ in range(5):
            assert [process.stdout.readline() for process in processes] == ["ready\n"] * 8
            for process in processes:
                process.stdin.write("go\n")
            outcomes += [tuple(map(int, process.stdout.readline().split())) for process in processes]

    assert sorted(sequence_number for sequence_number, _ in outcomes) == list(range(1, 41))
    published = [(number, str(sequence_number)) for sequence_number, number in sorted(outcomes) if number]
    assert (
        list(read_fingerprints(store).items()) == published
    )  # every reported version, in the order of its input
    assert store.get_current_version().manifest.fingerprint == "40"
    assert len(store.get_tags()) == 40
    assert [version.verify_files() for version in store.list_versions()] == [[]] * len(published)
    assert len(store.directory.list_files("builds")) == 5 * len(published)


def test_rollback_stays_current_until_the_input_changes(store):
    publish_versions(store, "a", "b", "c")
    assert store.rollback(2).directory.url == store.get_version(2).directory.url
    assert store.rollback(1).restored_version == 1
    assert [store.is_up_to_date(fingerprint) for fingerprint in "abcd"] == [True, True, True, False]
    publish_versions(store, "d")
    assert read_fingerprints(store) == {1: "a", 2: "b", 3: "c", 4: "b", 5: "a", 6: "d"}
    assert not store.is_up_to_date("c")


def test_rollback_supersedes_a_running_build_of_the_same_input(store):
    publish_versions(store, "good", "bad")
    with store.begin_transaction() as same_input, store.begin_transaction() as new_input:
        store.rollback(1)
        with pytest.raises(SupersededError, match="rolled back"):
            same_input.publish(stage_version(same_input, "bad"))
        assert new_input.publish(stage_version(new_input, "fixed")).number == 4


def test_rollback_rejects_a_corrupt_or_current_version(store):
    publish_versions(store, "a", "b")
    store.get_version(1).directory.delete(["terms.arrow"])
    with pytest.raises(StoreError, match="is missing"):
        store.rollback(1)
    with pytest.raises(InputError, match="already the current"):
        store.rollback(2)
    assert store.get_current_version().number == 2


def test_tags_are_validated_resolved_moved_and_deleted(store):
    publish_versions(store, "a", "b")
    store.tag("audit", 1)
    assert store.get_version("audit").number == 1
    with pytest.raises(InputError, match="pins version 1"):
        store.tag("audit", 2)
    with pytest.raises(InputError, match="A tag is a letter"):
        store.tag("2")
    with pytest.raises(NotFoundError, match="Did you mean 'audit'"):
        store.get_version("audti")
    assert store.tag("audit", move=True) == 2
    store.untag("audit")
    assert store.get_tags() == {}


def test_a_build_that_began_before_an_erasure_cannot_publish(store):
    with store.begin_transaction() as before:
        manifest = stage_version(before, "with the person")
        store.add_tombstones(store.compute_tombstone("person", "Ada Quill"))
        with pytest.raises(SupersededError, match="erased"):
            before.publish(manifest)
    assert publish_versions(store, "without").number == 1
    assert Store(store.url).list_tombstones() == {Store(store.url).compute_tombstone("person", "Ada Quill")}
    for file in store.directory.list_files():
        assert b"Quill" not in file.name.encode() + store.directory.read(file.name).to_pybytes()


def test_tombstones_differ_by_store_kind_and_id(tmp_path):
    first, second = Store(tmp_path / "one"), Store(tmp_path / "other")
    assert (
        len(
            {
                first.compute_tombstone("a", "bc"),
                first.compute_tombstone("ab", "c"),
                second.compute_tombstone("a", "bc"),
            }
        )
        == 3
    )


def test_missing_salt_is_an_error(store):
    store.add_tombstones(store.compute_tombstone("person", "1"))
    store.directory.delete(["salt"])
    with pytest.raises(StoreError, match="could reappear"):
        Store(store.url).compute_tombstone("person", "1")


def test_a_lease_is_renewed_while_its_build_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1.0)
    monkeypatch.setattr(lease, "RENEWAL_INTERVAL_SECONDS", 0.05)
    store = Store(tmp_path)
    with store.begin_transaction() as transaction:
        time.sleep(1.2)
        assert store.list_active_leases() == [transaction.lease]


def test_newer_format_requires_an_upgrade(store):
    with store.begin_transaction() as transaction:
        transaction.publish(
            msgspec.structs.replace(
                stage_version(transaction, "a"), format=99, kinds={}, sources="another shape"
            )
        )
    with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
        _ = store.get_version().manifest


def test_run_record_omits_the_error_message(store):
    with store.record_run() as run:
        assert next(iter_recent_runs(store.directory)).outcome == "unfinished"
        run.finish("published", publish_versions(store, "a").number)
    with pytest.raises(InputError), store.record_run():
        raise InputError("Duplicate id 'Ada Quill'")
    runs = [(run.outcome, run.version, run.error) for run in iter_recent_runs(store.directory)]
    assert runs == [("failed", None, "InputError"), ("published", 1, None)]


def test_staged_files_are_readable_and_verified_before_publication(store):
    with store.begin_transaction() as transaction:
        manifest = stage_version(transaction, "a")
        files = BuildFiles(transaction.staging_directory, manifest, 1)
        assert files.read(manifest.basis.terms, verify=True).to_pybytes().startswith(b"terms.parquet of a")
        transaction.staging_directory.delete(["terms.arrow"])
        (problem,) = files.verify_files()
        assert "terms.arrow is missing" in problem
