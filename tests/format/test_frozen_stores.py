"""Every release reads all of the stores that earlier ones wrote.

A failure here means that users' stores would break. Fix the code, never the archive.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from lsa_pipeline import LsaError, open_space
from lsa_pipeline.store.changes import read_changes
from lsa_pipeline.store.manifest import SPELLING_FORMAT
from tests.contract.support import run_json
from tests.format.answers import assert_includes, collect_answers

ARCHIVES = sorted(Path(__file__).with_name("stores").glob("*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def store(request, tmp_path, monkeypatch):
    """In the working directory, beside its sources, its configuration and its recorded answers."""
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path / "cache"))
    for name in "LSA_ENCODER", "PREFECT_API_URL":
        monkeypatch.delenv(name, raising=False)
    return Path("space")


def list_manifests(directory):
    return [json.loads(path.read_bytes()) for path in sorted(directory.rglob("manifest.json"))]


def list_build_names(store):
    return {path.relative_to(store).parts[1] for path in store.glob("builds/**/*") if path.is_file()}


def list_frozen_formats():
    for archive in ARCHIVES:
        with zipfile.ZipFile(archive) as files:
            names = [name for name in files.namelist() if name.endswith("/manifest.json")]
            yield from (json.loads(files.read(name))["format"] for name in names)


def test_every_format_has_a_frozen_version():
    assert set(list_frozen_formats()) == set(range(1, SPELLING_FORMAT + 1))


def test_every_call_gives_its_recorded_result(store):
    recorded = json.loads(Path("answers.json").read_text())
    assert_includes(collect_answers(store), {key: recorded[key] for key in ("tags", "runs", "versions")})


def test_commands_read_the_frozen_store(store):
    assert_includes(run_json("verify space"), {"ok": True, "versions": [2, 3, 4, 5], "problems": []})
    listed = [(entry["tags"], entry["restores"], entry["updated"]) for entry in run_json("versions space")]
    assert listed == [(["audit"], None, False), ([], None, True), ([], None, False), ([], 3, True)]
    assert run_json("status space")["state"] == "ok"
    assert run_json("diff space 2 3")["kinds"]["task"]["added"] == ["T13"]
    assert read_changes(store, 3).kinds["task"].added == ["T13"]
    assert "singular value" in Path(run_json("report space")["report"]).read_text("utf-8").lower()
    with pytest.raises(LsaError, match="collected"):
        open_space(store, 1)


def test_frozen_store_supports_update_build_rollback_and_gc(store):
    before = open_space(store)
    with open("tasks.csv", "a") as tasks:
        tasks.write("T99,medic,Treat a wound.\n")

    run_json("update space.yaml")
    updated = open_space(store)
    assert updated.basis_id == before.basis_id
    # An update keeps the analyzer, so the readers of an old basis need no upgrade.
    assert updated.manifest.format == (SPELLING_FORMAT if before.manifest.basis.rule.version > 1 else 2)
    np.testing.assert_allclose(updated.vector("task", "T1"), before.vector("task", "T1"), atol=1e-5)
    assert updated.similar("task", "T99", to="trade")[0].id == "medic"
    assert list_manifests(store)[-1]["sentences"]["encoded"] == 1  # the other texts keep their vectors

    run_json("build space.yaml")
    rebuilt = open_space(store)
    assert rebuilt.basis_id != before.basis_id
    assert rebuilt.manifest.format == SPELLING_FORMAT  # a reader with the old analyzer must refuse it
    assert rebuilt.frame_id == updated.frame_id == before.frame_id
    assert rebuilt.vector("task", "T1", aligned=True) @ before.vector("task", "T1", aligned=True) > 0.9
    assert json.loads((store / "current.json").read_text())["version"] == rebuilt.version
    assert sorted(rebuilt.ids("person")) == [
        "007",
        "Kim",
        "Zoë",
    ]  # the sources still contain the erased object

    run_json("rollback space audit")
    run_json("gc space --keep 1 --grace 0s --delete")
    assert_includes(run_json("verify space"), {"ok": True, "versions": [2, 8]})
    assert len(list_build_names(store)) == 1


def test_frozen_store_supports_erasure(store):
    run_json("tag space audit --delete")
    run_json("build space.yaml --force")
    old_builds = list_build_names(store)
    assert run_json("erase space.yaml person Kim")["deleted_versions"] == [2, 3, 4, 5, 6]
    assert sorted(open_space(store).ids("person")) == ["007", "Zoë"]
    assert not old_builds & list_build_names(store)
