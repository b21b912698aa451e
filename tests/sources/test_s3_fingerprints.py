"""An S3 object's fingerprint is the hash of its content, whatever its ETag."""

import pyarrow as pa
import pytest
from xxhash import xxh3_128_hexdigest

from lsa_pipeline.config.loader import parse_config
from lsa_pipeline.errors import InputError
from lsa_pipeline.filesystem.s3_client import get_s3_filesystem
from lsa_pipeline.pipeline.runner import run_build
from lsa_pipeline.sources.plan import plan_sources
from lsa_pipeline.sources.read import read_shard
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.store.store import Store
from lsa_pipeline.utils.arrow import serialize_parquet
from tests.support.servers import Moto
from tests.support.sources import plan_source, write_file

CONTENTS = {
    "t.csv": b"text\nSome words\n",
    "t.md": b"Some words.",
    "t.parquet": bytes(serialize_parquet(pa.table({"text": ["Some words"]}))),
}


def upload_multipart(url, content):
    """Upload `content` so that its ETag differs from that of a single PUT of the same bytes."""
    filesystem = get_s3_filesystem()
    bucket, key, _ = filesystem.split_path(url)
    request = {"Bucket": bucket, "Key": key}
    request["UploadId"] = filesystem.call_s3("create_multipart_upload", **request)["UploadId"]
    etag = filesystem.call_s3("upload_part", PartNumber=1, Body=content, **request)["ETag"]
    parts = {"Parts": [{"PartNumber": 1, "ETag": etag}]}
    filesystem.call_s3("complete_multipart_upload", MultipartUpload=parts, **request)


def plan_with_known(path, known):
    source = Source(kind="thing", path=str(path))
    return plan_sources([source], shard_bytes=16_000_000, known_fingerprints=known)


@pytest.mark.parametrize("name", CONTENTS)
def test_a_new_etag_changes_no_fingerprint_but_stops_a_running_build(s3_bucket, tmp_path, name):
    url, content = f"{s3_bucket}/{name}", CONTENTS[name]
    get_s3_filesystem().pipe_file(url, content)
    before = plan_source(url)
    upload_multipart(url, content)
    after, local = plan_source(url), plan_source(write_file(tmp_path / name, content))
    assert before.files[0].etag != after.files[0].etag
    assert {plan.files[0].fingerprint for plan in (before, after, local)} == {xxh3_128_hexdigest(content)}
    assert before.shards[0].fingerprint == after.shards[0].fingerprint
    assert read_shard(after.shards[0]).read_count == 1
    with pytest.raises(InputError, match="changed while"):
        read_shard(before.shards[0])


def test_an_object_of_several_requests_is_hashed_whole(s3_bucket, monkeypatch):
    monkeypatch.setattr("lsa_pipeline.sources.input_files.S3_REQUEST_BYTES", 4)
    get_s3_filesystem().pipe_file(f"{s3_bucket}/t.md", CONTENTS["t.md"])
    assert plan_source(s3_bucket).files[0].fingerprint == xxh3_128_hexdigest(CONTENTS["t.md"])


def test_only_objects_with_an_unknown_etag_are_downloaded(tmp_path, monkeypatch):
    with Moto(tmp_path) as server:
        bucket, requests = server.create_bucket(monkeypatch), []
        for name in "a.md", "b.md":
            get_s3_filesystem().pipe_file(f"{bucket}/{name}", b"A note.")
        known = {(file.path, file.size, file.etag): file.fingerprint for file in plan_source(bucket).files}
        get_s3_filesystem().pipe_file(f"{bucket}/b.md", b"A vote.")
        server.intercept = lambda request, serve: (requests.append(request.path), serve())[1]
        files = plan_with_known(bucket, known).files
    assert [file.fingerprint for file in files] == list(map(xxh3_128_hexdigest, [b"A note.", b"A vote."]))
    assert {path.rpartition("/")[2] for path in requests if path.endswith(".md")} == {"b.md"}


def test_a_local_file_is_always_hashed(tmp_path):
    path = write_file(tmp_path / "a.md", "A note.")
    [file] = plan_with_known(path, {(str(path), 7, ""): "stale"}).files
    assert file.fingerprint == xxh3_128_hexdigest(b"A note.")


def test_rolled_back_input_stays_unpublished_under_a_new_etag(s3_bucket, tmp_path):
    filesystem, url = get_s3_filesystem(), f"{s3_bucket}/docs.csv"
    config = parse_config({"store": "space", "sources": [{"kind": "doc", "path": url}]}, tmp_path)
    accepted = b"id,text\na,repair jet engines\nb,inspect jet engines\nz,treat patients\n"
    rejected = accepted + b"c,repair engines\n"
    for content in accepted, rejected:
        filesystem.pipe(url, content)
        run_build(config)
    Store(config.store).rollback(1)
    etag = filesystem.info(url)["ETag"]
    upload_multipart(url, rejected)
    assert filesystem.info(url)["ETag"] != etag
    assert run_build(config).outcome == "unchanged"
