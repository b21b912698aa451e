"""Keys, validation and pruning of the stage cache."""

from unittest.mock import Mock

import pyarrow as pa
import pytest

from lsa_pipeline.cache.stage_cache import StageCache, compute_fingerprint, load_or_compute, prune_entries
from lsa_pipeline.filesystem import StoredFile, open_directory


@pytest.fixture
def cache(tmp_path):
    return StageCache(open_directory(tmp_path))


def write_result(entry):
    return entry.write_bytes(pa.py_buffer(b"result"))


def test_the_fingerprint_equals_the_value_that_release_0_1_0_stored():
    assert compute_fingerprint([("docs.csv", "abc")], {"seed": 0}, []) == "75965bfdbf2457d1e47360610babf706"


def test_a_key_depends_on_the_stage_its_version_and_its_inputs(cache):
    for arguments in [("svd", 1, "a"), ("svd", 1, "a"), ("table", 1, "a"), ("svd", 2, "a"), ("svd", 1, "b")]:
        cache.get_entry(*arguments)
    assert len(cache.used_keys) == 4


def test_a_result_is_recomputed_only_if_its_file_is_corrupt(cache, tmp_path):
    entry, compute = cache.get_entry("svd", 1), Mock(wraps=write_result)
    file = load_or_compute(entry, StoredFile, compute)
    assert (load_or_compute(entry, StoredFile, compute), compute.call_count) == (file, 1)
    (tmp_path / file.path).write_bytes(b"corrupt")
    assert (load_or_compute(entry, StoredFile, compute), compute.call_count) == (file, 2)


def test_pruning_deletes_only_unused_entries(cache, tmp_path):
    used_entry, unused_entry = cache.get_entry("svd", 2), StageCache(cache.directory).get_entry("svd", 1)
    for entry in used_entry, unused_entry:
        load_or_compute(entry, StoredFile, write_result)
    (tmp_path / "notes.txt").touch()
    prune_entries(cache.directory, cache.used_keys)
    assert {path.name for path in tmp_path.iterdir()} == {used_entry.key, "notes.txt"}
