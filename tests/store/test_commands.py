import json

import pytest

from tests.support.store_commands import corrupt_file, run_lsa, run_lsa_json
from tests.support.transactions import publish_versions


def test_rollback_tag_versions_and_gc_commands(store):
    publish_versions(store, "a", "b", "c")
    assert run_lsa_json("tag", store.url, "good", 1) == {"tag": "good", "version": 1}
    assert run_lsa_json("rollback", store.url, "good") == {"version": 4, "restores": 1}
    rows = [(row["version"], row["current"], row["tags"]) for row in run_lsa_json("versions", store.url)]
    assert rows == [(1, False, ["good"]), (2, False, []), (3, False, []), (4, True, [])]
    assert "current, restores 1" in run_lsa("versions", store.url).stdout
    assert run_lsa_json("gc", store.url, "--keep", 1)["versions"] == []
    assert "10 files" in run_lsa("gc", store.url, "--keep", 1, "--grace", "0s").stdout
    assert run_lsa_json("gc", store.url, "--keep", 1, "--grace", "0s", "--delete")["versions"] == [2, 3]
    assert run_lsa_json("verify", store.url) == {"ok": True, "versions": [1, 4], "problems": []}
    assert run_lsa_json("tag", store.url, "good", "--delete")["version"] is None


@pytest.mark.parametrize("name", ["vectors/0.arrow", "manifest.json"])
@pytest.mark.parametrize("inject_fault", [corrupt_file, lambda directory, name: directory.delete([name])])
def test_verify_finds_a_flipped_byte_and_a_missing_file(store, inject_fault, name):
    publish_versions(store, "a", "b")
    inject_fault(store.get_version(1).directory, name)
    result = run_lsa("verify", store.url, "--json")
    (problem,) = json.loads(result.stdout)["problems"]
    assert result.exit_code == 1
    assert "Version 1" in problem
    assert name in problem
    assert run_lsa_json("verify", store.url, 2)["ok"]
    assert len(run_lsa_json("versions", store.url)) == 2


@pytest.mark.parametrize("inject_fault", [corrupt_file, lambda directory, name: directory.delete([name])])
def test_verify_finds_a_corrupt_log(store, inject_fault):
    publish_versions(store, "a", "b")
    inject_fault(store.directory, "log/0000000001.json")
    result = run_lsa("verify", store.url)
    assert result.exit_code == 1
    assert "log/0000000001.json" in result.stderr


@pytest.mark.parametrize("command", [["versions"], ["verify"], ["gc"], ["rollback", 1], ["tag", "name"]])
def test_a_mistyped_store_is_an_error_and_is_not_created(tmp_path, command):
    result = run_lsa(command[0], tmp_path / "typo", *command[1:])
    assert result.exit_code == 1
    assert "No space is published" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("grace", ["soon", "-1h", ""])
def test_invalid_duration_is_rejected(tmp_path, grace):
    result = run_lsa("gc", tmp_path, f"--grace={grace}")
    assert result.exit_code == 2
    assert "26h" in result.stderr
