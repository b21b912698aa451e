"""The erasures, tags, rollbacks and assessments of an earlier release survive an upgrade.

A failure here means that users' stores would break. Fix the code, never the archive.
"""

import csv
import json
import shutil
import zipfile
from pathlib import Path

import pytest
import s3fs

from lsa_pipeline import open_space
from tests.contract.support import open_client, run_json, sign_in
from tests.format.answers import assert_includes, collect_answers
from tests.format.write_history import ARCHIVE_DIRECTORY, BUCKET, PASSWORD
from tests.support.servers import Moto

ARCHIVES = sorted(ARCHIVE_DIRECTORY.glob("*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def archive(request, tmp_path, monkeypatch):
    """Unpacked in the working directory, with `local.yaml` for the store and the sources there."""
    shutil.unpack_archive(request.param, tmp_path / "unpacked")
    monkeypatch.chdir(tmp_path / "unpacked")
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    Path("local.yaml").write_text(Path("s3.yaml").read_text().replace(f"{BUCKET}/", ""))
    return request.param


@pytest.fixture
def filesystem(archive, tmp_path, monkeypatch):
    """The archive's files at their original S3 URLs, which the input's fingerprint includes."""
    with Moto(tmp_path) as server, zipfile.ZipFile(archive) as files:
        server.create_bucket(monkeypatch)
        filesystem = s3fs.S3FileSystem(use_listings_cache=False)
        filesystem.mkdir(BUCKET)
        filesystem.pipe({f"{BUCKET}/{name}": files.read(name) for name in files.namelist()})
        yield filesystem
        filesystem.rm(BUCKET, recursive=True)  # moto shares its objects among the servers of a process


def test_archive_verifies_and_gives_its_recorded_results(archive):
    formats = {json.loads(path.read_bytes())["format"] for path in Path("space").rglob("manifest.json")}
    assert formats == {int(archive.stem.rpartition("-")[2])}
    assert_includes(run_json("verify space"), {"ok": True, "versions": [2, 3, 4]})
    assert_includes(collect_answers("space"), json.loads(Path("answers.json").read_text()))


def test_erasure_and_tag_survive_a_build(archive):
    tagged_basis = open_space("space", "audit").basis_id
    with open("tasks.csv", "a") as tasks:
        tasks.write("T99,medic,Treat a wound.\n")
    assert run_json("build local.yaml")["version"] == 5
    assert "Erased" in Path("records.csv").read_text("utf-8")
    assert sorted(open_space("space").ids("person")) == ["007", "Kim", "Zoë"]
    run_json("gc space --keep 1 --grace 0s --delete")
    assert_includes(run_json("verify space"), {"ok": True, "versions": [2, 5]})
    assert open_space("space", "audit").load().basis_id == tagged_basis


def test_rollback_survives_a_new_erasure(filesystem):
    run_json(f"tag {BUCKET}/space audit --delete")
    run_json("erase s3.yaml person Kim")
    assert run_json("build s3.yaml")["outcome"] == "unchanged"


def test_rollback_stays_current_until_the_input_changes(filesystem):
    run_json("build s3.yaml")
    assert "T13" not in open_space(f"{BUCKET}/space").ids("task")
    filesystem.pipe(f"{BUCKET}/tasks.csv", Path("tasks.csv").read_bytes() + b"T99,medic,Treat a wound.\n")
    run_json("build s3.yaml")
    assert {"T13", "T99"} <= set(open_space(f"{BUCKET}/space").ids("task"))


def test_structure_sqlite_keeps_its_links_and_responses(archive):
    recorded = json.loads(Path("structure.json").read_text())
    with open_client("space", PASSWORD, state="state") as client:
        assert "Engines" in client.get(recorded["take_url"]).text
        assert [client.get(url).status_code for url in recorded["result_urls"].values()] == [200, 200]
        form = {"receipt": "r" * 32, "person": "Lee", "group": "learner", "occasion": "before"}
        form |= {f"pair{index}": str(index + 1) for index in range(6)}
        assert client.post(recorded["take_url"], data=form, follow_redirects=False).status_code == 303
        sign_in(client, PASSWORD)
        download = client.get("/tests/cohort?test=1&view=ratings&download=csv").content.decode("utf-8-sig")
    rows = list(csv.DictReader(download.splitlines()))
    assert_includes(rows[:12], list(csv.DictReader(recorded["ratings_csv"].splitlines())))
    assert [row["person"] for row in rows] == ["Zoë"] * 6 + ["Kim"] * 6 + ["Lee"] * 6
