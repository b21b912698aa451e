import io
import uuid
import zipfile

import fsspec
import pyarrow as pa
import pytest

from lsa_pipeline.config import parse_config
from lsa_pipeline.errors import ConfigError, InputError
from lsa_pipeline.sources import read_shard
from lsa_pipeline.utils.arrow import serialize_parquet
from tests.support.object_stores import start_object_store
from tests.support.sources import plan_source, read_source

ROWS = {f"t{index}": f"Task number {index}" for index in range(30)}
CSV = ("id,text\n" + "".join(f"{id},{text}\n" for id, text in ROWS.items())).encode()
PARQUET = bytes(serialize_parquet(pa.table({"id": list(ROWS), "text": list(ROWS.values())})))


@pytest.fixture(scope="module")
def server():
    with start_object_store() as server, pytest.MonkeyPatch.context() as monkeypatch:
        # Otherwise gcsfs would ask Google for the bucket's type, and both would look for credentials.
        monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
        monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon", "endpoint_url": server.url})
        connection = f"AccountName=account;AccountKey=ZHVtbXk=;BlobEndpoint={server.url}/account"
        monkeypatch.setitem(fsspec.config.conf, "abfs", {"connection_string": connection})
        assert fsspec.get_filesystem_class("gs").__module__ == "gcsfs.core"
        yield server


@pytest.fixture(params=["gs", "abfs", "memory"])
def bucket(request, server):
    """The URL of an empty directory, and a function that writes a file in it."""
    directory = f"input-{uuid.uuid4().hex}"
    url = f"{request.param}://bucket/{directory}"

    def write_object(name, content):
        if request.param == "memory":
            fsspec.filesystem("memory").pipe_file(f"{url}/{name}", content)
        else:
            server.objects[f"{directory}/{name}"] = content

    return url, write_object


def test_files_directories_globs_and_archives_are_read_from_a_url(bucket):
    url, write_object = bucket
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("tasks.csv", CSV)
    for name, content in {
        "csv/all tasks.csv": CSV,
        "parquet/unit=A/0.parquet": PARQUET,
        "manuals/deep/care.md": b"Clean the wound.",
        "parquet2/other.parquet": PARQUET,
        "export.zip": archive.getvalue(),
    }.items():
        write_object(name, content)
    for path in "csv/all tasks.csv", "csv", "*/*.csv", "parquet", "export.zip":
        assert read_source(f"{url}/{path}", shard_bytes=300).texts == ROWS, path
    assert set(read_source(f"{url}/parquet", text="text", keep="unit").get_column("unit")) == {"A"}
    assert read_source(f"{url}/manuals").get_column("text") == ["Clean the wound."]
    with pytest.raises(InputError, match=r"missing\.csv does not exist"):
        plan_source(f"{url}/missing.csv")


def test_a_file_that_changes_after_planning_is_an_error(bucket):
    url, write_object = bucket
    write_object("tasks.csv", CSV)
    [shard] = plan_source(url).shards
    write_object("tasks.csv", CSV.replace(b"Task", b"Duty"))
    with pytest.raises(InputError, match="changed while it was being read"):
        read_shard(shard)


@pytest.mark.parametrize("scheme", ["gs", "abfs"])
def test_a_directory_that_cannot_be_listed_is_an_error(server, scheme):
    server.objects |= {f"{scheme}/a/tasks.csv": CSV, f"{scheme}/b/tasks.csv": CSV}
    server.failing_prefixes.append(f"{scheme}/b")
    with pytest.raises(InputError, match=f"{scheme}/b cannot be read"):
        plan_source(f"{scheme}://bucket/{scheme}")


def test_an_http_url_is_one_file(server):
    server.objects |= {"tasks.csv": CSV, "tasks.parquet": PARQUET}
    assert read_source(f"{server.url}/tasks.parquet").texts == ROWS
    assert read_source(f"{server.url}/tasks.csv?download=1", shard_bytes=300, format="csv").texts == ROWS


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("sftp://user:hunter2@127.0.0.1/tasks.csv", "contains credentials"),
        ("https://127.0.0.1/tasks.csv?sv=1&sig=hunter2", "contains credentials"),
        ("postgresql://user:hunter2@127.0.0.1/hr", "belongs in `database`"),
        ("simplecache::gs://bucket/tasks.csv", "another chain"),
        ("gz://bucket/tasks.csv", "a protocol that fsspec knows"),
    ],
)
def test_an_unusable_url_is_refused_without_its_secret(tmp_path, url, message):
    with pytest.raises(ConfigError, match=message) as error:
        parse_config({"store": "space", "sources": [{"kind": "task", "path": url}]}, tmp_path)
    assert "hunter2" not in str(error.value)
