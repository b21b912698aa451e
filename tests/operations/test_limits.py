"""The limits of Arrow and of buckets with versioning."""

import logging

import pyarrow as pa
import pyarrow.parquet as pq
import s3fs

from lsa_pipeline import build_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.config import load_config
from lsa_pipeline.filesystem import open_directory
from lsa_pipeline.pipeline.stages import compose_objects
from lsa_pipeline.space.storage.version_files import concatenate_tables
from lsa_pipeline.utils.arrow import deserialize_ipc, serialize_ipc
from tests.support.small_corpus import write_project
from tests.support.sources import plan_source, read_source


def test_rows_can_be_taken_from_over_2_gb_of_text():
    block = pa.table({"text": ["x" * 100_000] * 999 + ["last"]})
    assert concatenate_tables([block] * 22).take([21_999]).to_pylist() == [{"text": "last"}]


def test_a_column_of_over_2_billion_values_can_be_written():
    table = pa.table({"nulls": pa.Array.from_buffers(pa.null(), 2**31, [None])})
    assert len(deserialize_ipc(serialize_ipc(table))) == 2**31


def test_a_small_parquet_file_of_repeated_text_is_sharded_by_its_decoded_size(tmp_path):
    pq.write_table(pa.table({"text": ["word " * 200] * 4000}), file := tmp_path / "repeats.parquet")
    assert file.stat().st_size < 10_000
    assert len(plan_source(file, shard_bytes=100_000).shards) == 6  # 4 MB, and each may grow eightfold
    assert len(read_source(file, shard_bytes=100_000).objects) == 4000


def test_composed_objects_are_split_into_blocks_by_bytes_too(tmp_path, monkeypatch):
    monkeypatch.setattr(compose_objects, "MAX_BYTES_PER_BLOCK", 10_000)
    topics = build_space(write_project(tmp_path)).manifest.kinds["topic"]
    assert topics.count == 8
    assert len(topics.objects) > 1


def test_an_erasure_reports_directories_in_versioned_buckets(tmp_path, s3_bucket, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lsa_pipeline"), "propagate", True)
    config = load_config(write_project(tmp_path, work=f"{s3_bucket}/work"))
    assert not open_directory(config.work).has_versioning()
    s3fs.S3FileSystem().make_bucket_versioned(s3_bucket.removeprefix("s3://"))
    build_space(config)
    assert erase_objects(config, "doc", "d1").copies_kept_at == [config.work]
    assert f"noncurrent object versions in {config.work}" in caplog.text
