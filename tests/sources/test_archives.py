import gzip
import zipfile

import pyarrow as pa
import pytest

from lsa_pipeline.config import parse_config
from lsa_pipeline.errors import InputError
from lsa_pipeline.sources import limits
from lsa_pipeline.utils.arrow import serialize_parquet
from tests.support.sources import plan_source, read_source, write_file

CSV = "id,text\n" + "".join(f"t{index},Task number {index}\n" for index in range(500))


def write_archive(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_archive_gives_the_records_of_the_extracted_directory(tmp_path, compression):
    members = {
        "tasks.csv": CSV,
        "more/tasks.csv.gz": gzip.compress(b"id,text\nz,Zipped twice\n"),
        "unit=A/0.parquet": bytes(serialize_parquet(pa.table({"id": ["p"], "text": ["From Parquet"]}))),
        "manuals/soins d'été.md": "Clean the wound.",
        "__MACOSX/._tasks.csv": b"\0\5",
    }
    for name, content in members.items():
        write_file(tmp_path / "export" / name, content)
    archive = write_archive(tmp_path / "export.ZIP", members | {"empty/": ""}, compression)
    for pattern in "", "/**/*.md", "/tasks.csv":
        expected = read_source(f"{tmp_path}/export{pattern}", shard_bytes=2000).texts
        assert read_source(f"{archive}{pattern}", shard_bytes=2000).texts == expected
    assert len(expected) == 500


def test_an_archive_is_opened_only_if_the_path_names_it(tmp_path):
    write_file(tmp_path / "tasks.csv", CSV)
    for name in "ab":
        write_archive(tmp_path / f"{name}.zip", {"notes.md": "Clean the wound."})
    plan = plan_source(tmp_path)
    assert [file.path for file in plan.files] == [f"{tmp_path}/tasks.csv"]
    assert "Skipped 2 archives" in plan.notices[0]
    assert read_source(tmp_path / "*.zip").get_column("document") == ["a.zip/notes", "b.zip/notes"]


def test_a_chained_url_is_a_path_in_the_archive(tmp_path):
    config = parse_config(
        {"store": "s", "sources": [{"kind": "task", "path": "zip://*.csv::a.zip"}]}, tmp_path
    )
    assert config.sources[0].path == (f"{tmp_path}/a.zip/*.csv",)


def test_member_names_stay_inside_the_archive(tmp_path):
    archive = write_archive(tmp_path / "a.zip", {"../../a.md": "One.", "/b.md": "Two.", "c\\d.md": "Three."})
    assert [file.path for file in plan_source(archive).files] == [
        f"{archive}/{name}.md" for name in ("a", "b", "c/d")
    ]


def test_a_changed_member_leaves_the_other_shards_reusable(tmp_path):
    def list_fingerprints(text):
        archive = write_archive(tmp_path / "a.zip", {"a.csv": f"id,text\nx,{text}\n", "b.csv": CSV})
        return [shard.fingerprint for shard in plan_source(archive, 4000).shards]

    before, after = list_fingerprints("Old"), list_fingerprints("A new text")
    assert before[0] != after[0]
    assert before[1:] == after[1:]


def test_archives_over_a_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARCHIVE_BYTES", limits.MAX_ARCHIVE_BYTES._replace(minimum=limits.MB))
    monkeypatch.setattr(limits, "MAX_ARCHIVE_ENTRIES", 2)
    with pytest.raises(InputError, match=r"a\.zip: the decompressed size is over the limit"):
        plan_source(write_archive(tmp_path / "a.zip", {"a.txt": "a" * 3 * limits.MB}))
    with pytest.raises(InputError, match=r"b\.zip: has at least 3 entries"):
        plan_source(write_archive(tmp_path / "b.zip", dict.fromkeys(["a.md", "b.md", "c.md"], "Text.")))


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [
        (8, 1, "is encrypted"),
        (10, 12, "compression method 12"),
        (16, 0, "tasks.csv is damaged"),
        (25, 0, "tasks.csv is damaged"),
        (0, 0, "is damaged or is not a zip"),
    ],
    ids=["flags", "method", "checksum", "understated size", "signature"],
)
def test_an_unreadable_archive_is_an_error(tmp_path, offset, value, message):
    data = bytearray(write_archive(tmp_path / "a.zip", {"tasks.csv": CSV}).read_bytes())
    data[data.rindex(b"PK\1\2") + offset] = value
    with pytest.raises(InputError, match=message):
        plan_source(write_file(tmp_path / "a.zip", bytes(data)))
