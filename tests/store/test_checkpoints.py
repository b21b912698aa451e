"""Checkpoints bound the cost of a commit, and never change the snapshot."""

import json

import pytest

from lsa_pipeline.errors import StoreError
from lsa_pipeline.store import Store
from lsa_pipeline.store.checkpoints import CHECKPOINT_INTERVAL, Checkpoint, read_checkpoint, write_checkpoint
from lsa_pipeline.store.commit_log import LogCheckpoint, format_entry_name
from lsa_pipeline.store.events import ConfirmEvent, Snapshot
from lsa_pipeline.store.lease import allocate_sequence_number
from lsa_pipeline.utils.hashing import encode_with_checksum
from tests.support.servers import Moto
from tests.support.store_commands import corrupt_file, run_lsa
from tests.support.transactions import publish_versions

LOG_CHECKPOINT = "checkpoints/log.json"


def append_entries(store, count):
    """Append log entries and sequence numbers as a release without checkpoints does."""
    for directory in store.directory.get_subdirectory("log"), store.directory.get_subdirectory("tickets"):
        start = len(directory.list_files()) + 1
        for number in range(start, start + count):
            directory.write(format_entry_name(number), encode_with_checksum(ConfirmEvent(sequence_number=1)))


def create_checkpoint(store):
    """Commit each type of event, and return the number of the entry at which the checkpoint ends."""
    publish_versions(store, "a", "b", "c")
    store.rollback(2)
    store.delete_versions([1])
    store.add_tombstones(store.compute_tombstone("person", "1"))
    append_entries(store, CHECKPOINT_INTERVAL)
    store.tag("audit", 3)
    return read_checkpoint(store.directory, "log", LogCheckpoint).entry_number


def assert_snapshot_matches_log(store):
    assert Store(store.url).commit_log.read_snapshot() == Snapshot().replay_events(
        store.commit_log.read_events()
    )


def test_snapshot_matches_the_log_after_a_writer_without_checkpoints(store):
    create_checkpoint(store)
    assert_snapshot_matches_log(store)
    assert [version.restored_version for version in Store(store.url).list_versions()] == [None, None, 2]
    append_entries(store, 3)
    assert_snapshot_matches_log(store)
    assert publish_versions(Store(store.url), "d").number == 5
    assert_snapshot_matches_log(store)


@pytest.mark.parametrize("fault", ["flipped", "empty", "foreign", "newer format", "ahead of the log"])
def test_an_invalid_checkpoint_is_ignored_and_replaced(store, fault):
    number = create_checkpoint(store)
    entry_checksum = read_checkpoint(store.directory, "log", LogCheckpoint).entry_checksum
    match fault:
        case "flipped":
            (data,) = store.directory.read_small_files([LOG_CHECKPOINT])
            store.directory.write(LOG_CHECKPOINT, data.replace(b'"audit"', b'"audiu"'))
        case "empty":
            store.directory.write(LOG_CHECKPOINT, b"")
        case "foreign":
            other = Store(f"{store.url}-other")
            assert create_checkpoint(other) == number
            store.directory.write(LOG_CHECKPOINT, other.directory.read(LOG_CHECKPOINT))
        case "newer format":
            newer = LogCheckpoint(
                format=99, entry_number=number, entry_checksum=entry_checksum, snapshot=Snapshot()
            )
            write_checkpoint(store.directory, "log", newer)
        case "ahead of the log":
            store.directory.delete([f"log/{format_entry_name(number)}"])
    assert_snapshot_matches_log(store)
    Store(store.url).tag("later")
    assert read_checkpoint(store.directory, "log", LogCheckpoint).snapshot == Snapshot().replay_events(
        store.commit_log.read_events()
    )


def test_checkpoint_keeps_its_stored_keys(tmp_path):
    create_checkpoint(Store(tmp_path))
    checkpoint = json.loads((tmp_path / LOG_CHECKPOINT).read_bytes())
    assert " ".join(checkpoint) == "format number entry_checksum history checksum"
    assert " ".join(checkpoint["history"]) == (
        "live superseded tags published_builds retired_builds latest newest_input last_erasure"
    )


def test_gap_after_the_checkpoint_aborts_a_commit(store):
    number = create_checkpoint(store)
    append_entries(store, 3)
    store.directory.delete([f"log/{format_entry_name(number + 1)}", f"log/{format_entry_name(number + 2)}"])
    with pytest.raises(StoreError, match=f"{format_entry_name(number + 1)} is missing"):
        Store(store.url).untag("audit")


@pytest.mark.parametrize("inject_fault", [corrupt_file, lambda directory, name: directory.delete([name])])
@pytest.mark.parametrize("arguments", [[], ["audit"]])
def test_verify_checks_the_entries_before_the_checkpoint(store, inject_fault, arguments):
    create_checkpoint(store)
    inject_fault(store.directory, f"log/{format_entry_name(1)}")
    result = run_lsa("verify", store.url, *arguments)
    assert result.exit_code == 1
    assert format_entry_name(1) in result.stderr


def test_a_commit_succeeds_when_checkpoints_cannot_be_written(tmp_path, caplog):
    (tmp_path / "checkpoints").touch()
    store = Store(tmp_path)
    append_entries(store, CHECKPOINT_INTERVAL)
    assert publish_versions(store, "a").number == 1
    assert "checkpoint was not written" in caplog.text


def test_caller_cannot_mutate_the_cached_snapshot(tmp_path):
    store = Store(tmp_path)
    create_checkpoint(store)
    store.get_tags().clear()
    assert store.get_tags() == {"audit": 3}


@pytest.mark.parametrize("checkpoint_number", [1, 5, 500])
def test_sequence_number_is_monotonic_for_any_checkpoint(store, checkpoint_number):
    append_entries(store, 5)
    store.directory.delete([f"tickets/{format_entry_name(2)}"])
    write_checkpoint(store.directory, "tickets", Checkpoint(entry_number=checkpoint_number))
    assert allocate_sequence_number(store.directory) == 6


def test_s3_traffic_does_not_grow_with_the_log(tmp_path, monkeypatch):
    listed_key_counts = []

    def count_request(request, serve):
        response = serve()
        listed_key_counts.append(response.get_data().count(b"<Key>"))
        return response

    def measure_erasure(url, entry_count):
        publish_versions(Store(url), "a")
        append_entries(Store(url), entry_count)
        publish_versions(Store(url), "b")
        listed_key_counts.clear()
        store = Store(url)
        store.add_tombstones(store.compute_tombstone("person", "1"))
        publish_versions(store, "c")
        store.delete_versions([1, 2])
        return len(listed_key_counts), sum(listed_key_counts)

    with Moto(tmp_path) as server:
        bucket = server.create_bucket(monkeypatch)
        server.intercept = count_request
        assert measure_erasure(f"{bucket}/short", 20) == measure_erasure(f"{bucket}/long", 120)


def test_list_names_follows_s3_pagination(tmp_path, monkeypatch):
    def limit_page_size(request, serve):
        request.environ["QUERY_STRING"] += "&max-keys=1"
        return serve()

    with Moto(tmp_path) as server:
        directory = Store(f"{server.create_bucket(monkeypatch)}/space").directory
        for name in "abcd":
            directory.write(name, b"")
        server.intercept = limit_page_size
        assert directory.list_names(start_after="a") == ["b", "c", "d"]
