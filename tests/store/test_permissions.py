"""Which local users can read a store and its cache directory."""

import os
import stat

import pytest

from lsa_pipeline.apps.structure.assessments import AssessmentRepository
from lsa_pipeline.filesystem.cache_directory import open_cache_directory
from lsa_pipeline.space.storage.version_files import read_file
from lsa_pipeline.store import Store
from lsa_pipeline.utils.paths import get_user_cache_directory
from tests.support.small_corpus import write_project
from tests.support.store_commands import run_lsa
from tests.support.transactions import publish_versions

CACHE_ENTRY = f"count-{'0' * 32}"


@pytest.fixture(autouse=True)
def default_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def create_legacy_cache_directory(path):
    (path / CACHE_ENTRY).mkdir(parents=True)
    (path / CACHE_ENTRY / "words").touch()
    (path / "lsa-rejects.csv").touch()


@pytest.mark.parametrize("arguments", [["plan"], ["build"], ["build", "--workers", 1]], ids=str)
def test_commands_create_directories_that_others_cannot_read(tmp_path, arguments):
    assert run_lsa(*arguments, write_project(tmp_path)).exit_code == 0
    assert get_mode(tmp_path / "space") == 0o750
    if "build" in arguments:
        assert get_mode(tmp_path / "space.work") == 0o700


def test_subdirectory_creates_its_root_with_the_root_mode(tmp_path):
    open_cache_directory(tmp_path / "parent/work").get_subdirectory("a").get_subdirectory("b").write(
        "c/file", b""
    )
    Store(tmp_path / "parent/store").directory.get_subdirectory("a").put_if_absent("file", b"")
    modes = [get_mode(tmp_path / name) for name in ["parent", "parent/work", "parent/store"]]
    assert modes == [0o755, 0o700, 0o750]


def test_an_existing_store_keeps_its_mode_and_its_readers(tmp_path):
    tmp_path.chmod(0o755)
    publish_versions(Store(tmp_path), "a")
    assert all(get_mode(path) & stat.S_IROTH for path in [tmp_path, *tmp_path.rglob("*")])


def test_existing_cache_directory_keeps_its_mode_and_gets_private_contents(tmp_path):
    (tmp_path / "space").mkdir()
    (cache_path := tmp_path / "space.work").mkdir()
    for _ in range(2):
        for name in [f"{CACHE_ENTRY}/words", "lsa-rejects.csv"]:
            open_cache_directory(cache_path).write(name, b"secret")
    assert get_mode(cache_path) == 0o755
    assert {get_mode(path) for path in cache_path.rglob("*")} == {0o750, 0o640}


@pytest.mark.parametrize(
    ("name", "mode", "expected_mode"),
    [("space.work", 0o755, 0o700), ("space.work", 0o775, 0o775), ("scratch", 0o755, 0o755)],
    ids=["default", "default name with the operator's mode", "configured"],
)
def test_cache_entries_of_an_earlier_release_become_private(tmp_path, name, mode, expected_mode):
    (tmp_path / "space").mkdir()
    create_legacy_cache_directory(cache_path := tmp_path / name)
    (cache_path / "notes.txt").touch()
    cache_path.chmod(mode)
    open_cache_directory(cache_path)
    assert get_mode(cache_path) == expected_mode
    assert [get_mode(cache_path / entry) for entry in [CACHE_ENTRY, "lsa-rejects.csv", "notes.txt"]] == [
        0o750,
        0o640,
        0o644,
    ]


def test_the_cache_of_s3_versions_is_private_in_a_readable_directory(s3_bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path))
    get_user_cache_directory().mkdir()
    version = publish_versions(Store(f"{s3_bucket}/space"), "a")
    read_file(version, version.manifest.basis.terms)
    assert [get_mode(path) for path in get_user_cache_directory().iterdir()] == [0o600]


def test_the_learners_database_is_private_in_a_readable_directory(tmp_path):
    tmp_path.chmod(0o755)
    AssessmentRepository(tmp_path / "structure.sqlite").create_assessment(
        "Engines", ["pump", "valve", "piston", "fuel", "oil"]
    )
    assert [get_mode(path) for path in tmp_path.iterdir()] == [0o600]
