import pickle
import subprocess
import sys
import time

import pyarrow as pa
import pytest

from lsa_pipeline.errors import ConfigError, StoreError
from lsa_pipeline.filesystem import open_directory
from lsa_pipeline.filesystem.cache_directory import get_default_cache_url
from lsa_pipeline.store import Store
from lsa_pipeline.utils.hashing import compute_checksum
from tests.support.servers import SECRET_KEY


def test_checksum_is_xxh3_128():
    assert compute_checksum(b"") == "99aa06d3014798d86001c324468d497f"


@pytest.mark.parametrize("data", [b"", b"some bytes", pa.py_buffer(b"a buffer")])
def test_written_file_round_trips(directory, data):
    file = directory.write("deep/down/file", data, rows=3)
    assert (file.path, file.size, file.checksum, file.rows) == (
        "deep/down/file",
        len(data),
        compute_checksum(data),
        3,
    )
    assert directory.get_subdirectory("deep").read("down/file").to_pybytes() == bytes(data)


def test_missing_file_is_not_listed_or_read(directory):
    assert not directory.exists("nothing")
    assert directory.list_files() == []
    directory.delete(["nothing"])
    with pytest.raises(FileNotFoundError):
        directory.read("nothing")


def test_listing_matches_complete_directory_names_and_is_not_cached(directory):
    for name in ["a/1", "a/b/2", "ab/3"]:
        directory.write(name, b"12345")
    assert [(file.name, file.size) for file in directory.list_files("a")] == [("a/1", 5), ("a/b/2", 5)]
    open_directory(directory.url).delete(["a/1"])
    assert [file.name for file in directory.list_files()] == ["a/b/2", "ab/3"]
    assert directory.list_files()[0].modified_time == pytest.approx(time.time(), abs=60)


def test_delete_expands_no_wildcards(directory):
    for name in ["a*", "ab"]:
        directory.write(name, b"x")
    directory.delete(["a*"])
    assert [file.name for file in directory.list_files()] == ["ab"]


def test_put_if_absent_keeps_the_first_content(directory):
    directory.put_if_absent("once", b"first")
    with pytest.raises(FileExistsError):
        directory.put_if_absent("once", b"second")
    assert directory.read_small_files(["once"]) == [b"first"]
    assert [file.name for file in directory.list_files()] == ["once"]


def test_path_traversal_is_rejected(directory):
    directory.write("outside", b"x")
    with pytest.raises(StoreError, match="resolves to a path outside"):
        directory.get_subdirectory("inside").delete(["../outside"])
    assert directory.exists("outside")


def test_pickled_handle_works_and_contains_no_credentials(directory):
    directory.write("file", b"x")
    pickled = pickle.dumps(directory)
    assert SECRET_KEY.encode() not in pickled
    assert pickle.loads(pickled).exists("file")


def test_a_failure_is_a_store_error_that_survives_pickling(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Cannot write") as error:
        open_directory(tmp_path).write("file/under", b"x")
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


def test_a_missing_bucket_cannot_be_written(s3_bucket):
    with pytest.raises(StoreError, match="bucket does not exist"):
        open_directory(f"{s3_bucket}-absent/space").write("file", b"x")


@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket/x", "ftp://key:hunter2@host/x", "s3:///hunter2"])
def test_invalid_url_is_rejected_without_leaking_its_secret(url):
    with pytest.raises(ConfigError) as error:
        open_directory(url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("name", ["config.yaml", "config.yaml/space"])
def test_file_path_is_rejected_as_a_store(tmp_path, name):
    (tmp_path / "config.yaml").touch()
    with pytest.raises(ConfigError, match=r"config\.yaml is a file"):
        Store(tmp_path / name)


def test_double_slash_after_the_bucket_is_rejected():
    with pytest.raises(ConfigError, match="one slash"):
        open_directory("s3://bucket//space")


def test_delete_batches_keys_above_the_s3_request_limit(directory):
    names = [f"{index:04d}" for index in range(2001)]
    for name in names[::1000]:
        directory.write(name, b"")
    directory.delete(names[1:])
    assert [file.name for file in directory.list_files()] == names[:1]


def test_special_characters_in_names_round_trip(directory):
    subdirectory, names = directory.get_subdirectory("a b+c%20[d]"), ["#e?f=g&h<i>", "задача/part 1"]
    for name in names:
        subdirectory.write(name, name.encode())
    assert subdirectory.read_small_files([file.name for file in subdirectory.list_files()]) == [
        name.encode() for name in names
    ]
    subdirectory.delete(names)
    assert subdirectory.list_files() == []


def test_default_cache_directory_is_a_sibling_of_the_store(tmp_path):
    assert get_default_cache_url(f"{tmp_path}/space/") == f"{tmp_path}/space.work"
    assert get_default_cache_url("s3://bucket/space/") == "s3://bucket/space.work"
    with pytest.raises(ConfigError, match="work:"):
        get_default_cache_url("s3://bucket/")


def test_local_store_does_not_import_s3fs_pydantic_or_dask(tmp_path):
    program = (
        f"import sys; from lsa_pipeline.store import Store; Store({str(tmp_path)!r}).get_current_version();"
        "print(sorted({'s3fs', 'fsspec', 'pydantic', 'dask'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
