import gzip
import json
import os
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from lsa_pipeline.cli.main import main
from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.read import read_shard
from tests.conftest import ROOT
from tests.support.sources import plan_source, read_source, write_file

ROWS = "id,text\n" + "".join(f"{n},the text of row {n}\n" for n in range(1000))


def plan_fingerprints(path, shard_bytes=2000, **settings):
    return {shard.fingerprint for shard in plan_source(path, shard_bytes, **settings).shards}


def test_a_large_file_gives_near_equal_shards_and_an_edit_changes_one(tmp_path):
    path = write_file(tmp_path / "t.csv", ROWS)
    shards = plan_source(path, 5000).shards
    assert len(shards) == 5
    assert all(3500 < shard.text_bytes < 5100 for shard in shards)
    assert read_shard(pickle.loads(pickle.dumps(shards[1]))) == read_shard(shards[1])
    before = plan_fingerprints(path)
    assert before.isdisjoint(plan_fingerprints(path, text="text"))
    write_file(path, ROWS.replace("row 500", "row 5oo"))
    assert len(plan_fingerprints(path) - before) == 1


def test_adding_a_file_changes_few_batches(tmp_path):
    for number in range(1000):
        write_file(tmp_path / f"{number:04}.txt", f"Note {number} is about thirty bytes.")
    before = plan_fingerprints(tmp_path)
    write_file(tmp_path / "0100a.txt", "One more note.")
    assert 15 < len(before) < 40
    assert len(plan_fingerprints(tmp_path) - before) <= 2


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.md", "t.parquet"])
@pytest.mark.parametrize("preserves_mtime", [False, True])
def test_a_file_that_changes_after_planning_is_an_error(tmp_path, name, preserves_mtime):
    path = write_file(tmp_path / name, "text\nabc\n" if name != "t.jsonl" else '{"text": "abc"}')
    if name == "t.parquet":
        pq.write_table(pa.table({"text": ["abc"]}), path, compression="none")
    [shard], mtime_ns = plan_source(path).shards, path.stat().st_mtime_ns
    write_file(path, path.read_bytes().replace(b"abc", b"abd"))
    os.utime(path, ns=(mtime_ns, mtime_ns if preserves_mtime else mtime_ns + 1000))
    with pytest.raises(InputError, match="changed while"):
        read_shard(shard)


def test_hidden_files_are_skipped_and_unknown_formats_are_reported(tmp_path):
    for name in "a.txt", "sub/b.md", ".hidden.txt", "~$lock.docx", "photo.png", "store/c.txt":
        write_file(tmp_path / "data [old]" / name, "Some text.")
    plan = plan_source(tmp_path / "data [old]", exclude=[str(tmp_path / "data [old]" / "store")])
    assert [os.path.basename(file.path) for file in plan.files] == ["a.txt", "b.md"]
    assert [notice.split(": ")[-1] for notice in plan.notices] == ["photo.png"]
    links = read_source(tmp_path / "data [old]" / "**" / "*.md", group_by={"course": "$folder"}).links
    assert links == [("course", "sub", "sub/b", 1)]
    with pytest.raises(InputError, match=r"does not exist. Did you mean 'a.txt'"):
        plan_source(tmp_path / "data [old]" / "aa.txt")
    with pytest.raises(InputError, match="No file to read"):
        plan_source(tmp_path / "*.pdf")


def test_files_with_equal_names_get_distinct_ids_in_any_order(tmp_path):
    paths = [write_file(tmp_path / year / "exam.txt", year) for year in ("2023", "2024")]
    assert (
        read_source(paths).texts
        == read_source(paths[::-1]).texts
        == {"2023/exam": "2023", "2024/exam": "2024"}
    )


def test_an_unreadable_table_counts_toward_max_rejects_by_size(tmp_path):
    write_file(tmp_path / "good.csv", ROWS)
    write_file(tmp_path / "bad.csv.gz", gzip.compress(ROWS.encode())[:-100])
    with pytest.raises(InputError, match=r"(?s)more than `max_rejects`.*bad\.csv\.gz"):
        plan_source(tmp_path, max_rejects=0.01)


def test_s3_is_read_like_a_directory_and_a_change_is_detected(tmp_path, s3_bucket):
    import s3fs

    write_file(tmp_path / "in" / "t.csv", ROWS)
    write_file(tmp_path / "in" / "packed.csv.gz", gzip.compress(b"text\nPacked\n"))
    write_file(tmp_path / "in" / "sub" / "n.md", "A note.")
    pq.write_table(pa.table({"text": ["Stored"]}), tmp_path / "in" / "p.parquet")
    filesystem = s3fs.S3FileSystem()
    filesystem.put(str(tmp_path / "in"), f"{s3_bucket}/in", recursive=True)
    assert read_source(f"{s3_bucket}/in", 9000).texts == read_source(tmp_path / "in").texts
    assert read_source(f"{s3_bucket}/in/*.parquet").texts == {"p:1": "Stored"}
    [shard] = plan_source(f"{s3_bucket}/in/sub/n.md").shards
    filesystem.pipe_file(f"{s3_bucket}/in/sub/n.md", b"A vote.")
    with pytest.raises(InputError, match="changed while"):
        read_shard(shard)


def test_init_writes_a_configuration_that_preview_reads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(main, ["init", str(ROOT / "examples")]).exit_code == 0
    result = CliRunner().invoke(main, ["preview", "lsa.yaml", "--json", "--rows", "2"])
    by_kind = {source["kind"]: source for source in json.loads(result.stdout)}
    assert [task["id"] for task in by_kind["task"]["objects"]] == ["T101", "T102"]
    assert by_kind["item"]["objects"][0]["text"].endswith("\nIsolate it from the network")
    assert by_kind["person"]["parts"]["person"][0]["id"] == "P001"
    assert "T101" in CliRunner().invoke(main, ["preview", "lsa.yaml"]).stdout
    assert "File exists" in CliRunner().invoke(main, ["init", str(ROOT / "examples")]).stderr
