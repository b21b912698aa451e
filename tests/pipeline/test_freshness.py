"""A source's `max_age`, and the redacted descriptions of failed gates."""

import os
import pickle
import shutil
import time
from types import SimpleNamespace

import pytest
import s3fs

from lsa_pipeline import build_space
from lsa_pipeline.errors import ConfigError, GateError
from lsa_pipeline.store import Store
from lsa_pipeline.store.health import check_health

ROWS = ["one two", "two three", "three one"]


def write_export(path, age_hours=0, rows=ROWS):
    path.write_text("id,text\n" + "".join(f"{path.stem}{index},{row}\n" for index, row in enumerate(rows)))
    os.utime(path, (time.time() - age_hours * 3600,) * 2)


def build_exports(directory, gates=None, override_gates=False, **settings):
    source = {"kind": "doc", "path": str(directory / "*.csv")} | settings
    config = {"store": str(directory / "space"), "language": "none", "sources": [source]}
    return build_space(config | {"gates": gates or {}}, override_gates=override_gates)


def test_stale_source_fails_the_run_even_if_it_is_unchanged(tmp_path):
    write_export(tmp_path / "a.csv", age_hours=30)
    write_export(tmp_path / "b.csv", age_hours=50)
    assert build_exports(tmp_path).outcome == "published"
    assert build_exports(tmp_path, max_age="31h").outcome == "unchanged"
    with pytest.raises(GateError, match=r"sources\[0\] \(doc\).* 1 day, 6:0.* old, and max_age is 1 day, 2:"):
        build_exports(tmp_path, max_age="26h")
    assert check_health(Store(tmp_path / "space")).state == "failing"
    assert build_exports(tmp_path, max_age="26h", override_gates=True).outcome == "unchanged"
    write_export(tmp_path / "a.csv")
    assert build_exports(tmp_path, max_age="26h").outcome == "unchanged"


def test_file_in_an_archive_has_the_age_of_the_archive(tmp_path):
    write_export(tmp_path / "a.csv", age_hours=50)
    archive = shutil.make_archive(str(tmp_path / "exports/all"), "zip", tmp_path, "a.csv")
    assert build_exports(tmp_path, path=archive, max_age="1h").version == 1
    os.utime(archive, (0, 0))
    with pytest.raises(GateError, match="stale"):
        build_exports(tmp_path, path=archive, max_age="1h")


def test_s3_object_has_the_age_of_its_upload(tmp_path, s3_bucket, monkeypatch):
    write_export(tmp_path / "a.csv", age_hours=50)
    s3fs.S3FileSystem().put_file(tmp_path / "a.csv", f"{s3_bucket}/a.csv")
    assert build_exports(tmp_path, path=f"{s3_bucket}/*.csv", max_age="1h").version == 1
    later_clock = SimpleNamespace(time=lambda: time.time() + 7200)
    monkeypatch.setattr("lsa_pipeline.pipeline.gates.freshness.time", later_clock)
    with pytest.raises(GateError, match="stale"):
        build_exports(tmp_path, path=f"{s3_bucket}/*.csv", max_age="1h")


@pytest.mark.parametrize("max_age", ["26", 26, "soon", "-1h", "0h", "h", "1e99d"])
def test_max_age_needs_a_positive_number_and_a_unit(tmp_path, max_age):
    with pytest.raises(ConfigError, match=r"sources\[0\].max_age"):
        build_exports(tmp_path, max_age=max_age)


def test_redacted_failures_have_figures_but_no_id_or_file_name(tmp_path):
    write_export(path := tmp_path / "Quill.csv", rows=ROWS * 20)
    build_exports(tmp_path, path=str(path))
    write_export(path, rows=ROWS * 2)
    expectations = [
        {"kind": "doc", "id": "Quill0", "near": near, "within": 1} for near in ("Quill1", "Quill9")
    ]
    with pytest.raises(GateError, match="Quill") as raised:
        build_exports(tmp_path, {"expect": expectations}, path=str(path))
    failures = pickle.loads(pickle.dumps(raised.value)).redacted_failures
    assert [failure.partition(": ")[0] for failure in failures] == [
        "size of doc",
        "records of sources[0] (doc)",
        "gates.expect[0]",
        "gates.expect[1]",
    ]
    assert "6 records kept; version 1 has 60" in failures[1]
    assert "should be within 1" in failures[2]
    assert "Quill" not in str(failures)
