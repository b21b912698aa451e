"""The order of flushes around a commit. Linux has no F_FULLFSYNC, so that call is mocked."""

import errno
import fcntl
import os

import pytest

from lsa_pipeline.errors import StoreError
from lsa_pipeline.store import Store
from tests.support.transactions import publish_versions

F_FULLFSYNC = 51


@pytest.fixture
def system_calls(monkeypatch):
    """In order: the inode of each fsync, "F_FULLFSYNC", and "commit" for the link of a log entry."""
    calls, link = [], os.link

    def record_link(source, target):
        link(source, target)
        if target.parent.name == "log":
            calls.append("commit")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda _, command: calls.append({F_FULLFSYNC: "F_FULLFSYNC"}[command])
    )
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "link", record_link)
    return calls


def test_files_and_new_directories_are_flushed_before_the_commit(tmp_path, system_calls):
    root = tmp_path / "new/parents/store"
    publish_versions(Store(root), "a")
    index = system_calls.index("commit")
    before, after = system_calls[:index], system_calls[index + 1 :]
    paths = [*root.glob("builds/**"), *root.glob("log/*"), root, *root.parents[:3]]
    assert {path.stat().st_ino for path in paths} <= set(before)
    assert before[-1] == "F_FULLFSYNC"
    assert after[:3] == [(root / "log").stat().st_ino, root.stat().st_ino, "F_FULLFSYNC"]
    assert (root / "current.json").stat().st_ino in after[3:]  # it must never be ahead of the durable log


def fail_full_fsync(monkeypatch, error_number):
    def raise_error(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", raise_error)


def test_a_file_system_without_full_fsync_is_usable(tmp_path, monkeypatch):
    fail_full_fsync(monkeypatch, errno.ENOTSUP)
    assert publish_versions(Store(tmp_path), "a").number == 1


def test_an_io_error_in_full_fsync_publishes_nothing(tmp_path, monkeypatch):
    fail_full_fsync(monkeypatch, errno.EIO)
    with pytest.raises(StoreError, match="Input/output error"):
        publish_versions(Store(tmp_path), "a")
    assert Store(tmp_path).get_current_version() is None
