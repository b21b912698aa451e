"""The kernel cache is optional, and is never in a directory that another user can write."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from lsa_pipeline.utils import jit
from tests.conftest import ROOT

# Remounts the arguments before "--" read-only, which binds root too, then runs the rest.
READ_ONLY_SCRIPT = """
while [ "$1" != -- ]; do mount --bind "$1" "$1"; mount -o remount,bind,ro "$1"; shift; done
shift; exec "$@"
"""
BUILD_AND_QUERY = """
import sys
from lsa_pipeline import build_space, open_space
from lsa_pipeline.space import ReaderOptions
from lsa_pipeline.utils import jit

build_space(sys.argv[1], "space")
space = open_space("space", options=ReaderOptions(min_quantized_entries=0))
results = [space.search("worn brakes and tires", "task") for _ in range(5)]
assert results[0] and results[0] == results[-1]
assert "lsa_pipeline.linalg.top_k.quantized_index" in sys.modules
assert jit.find_cache_directory() is None, jit.find_cache_directory()
"""
CALL_KERNEL = """
import json, pyarrow
from lsa_pipeline.pipeline import string_hashing
string_hashing.hash_strings(pyarrow.array(["a"]))
statistics = string_hashing.update_hashes.stats
print(json.dumps([statistics.cache_path, statistics.cache_hits.total()]))
"""


@pytest.fixture
def run_read_only(tmp_path):
    """Run Python on a read-only copy of the package, with a read-only home directory."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot create Linux namespaces with `unshare`")
    install, home, temporary = (tmp_path / name for name in ("install", "home", "tmp"))
    shutil.copytree(ROOT / "lsa_pipeline", install / "lsa_pipeline", ignore=lambda *_: ["__pycache__"])
    home.mkdir()
    temporary.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    environment |= {"HOME": str(home), "PYTHONPATH": str(install), "TMPDIR": str(temporary)}

    def run(*arguments):
        command = [*unshare, "sh", "-ec", READ_ONLY_SCRIPT, "sh", install, home, "--", sys.executable, "-c"]
        result = subprocess.run(
            [*command, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_builds_and_quantized_queries_work_without_any_cache_directory(run_read_only, tmp_path):
    (tmp_path / "tmp").chmod(0o777)
    run_read_only(BUILD_AND_QUERY, ROOT / "configs" / "example.yaml")


def test_the_temporary_directory_is_a_cache_only_while_it_is_private(run_read_only, tmp_path):
    directory = tmp_path / "tmp" / "lsa-kernels-0"
    cache_path, hit_count = json.loads(run_read_only(CALL_KERNEL))
    assert (os.path.dirname(cache_path), hit_count) == (str(directory), 0)
    assert json.loads(run_read_only(CALL_KERNEL)) == [cache_path, 1]
    directory.chmod(0o777)
    assert json.loads(run_read_only(CALL_KERNEL)) == [None, 0]


@pytest.mark.parametrize(
    ("parent_mode", "mode", "expected"),
    [
        (0o755, 0o700, True),
        (0o1777, 0o700, True),
        (0o777, 0o700, False),
        (0o775, 0o700, False),
        (0o755, 0o770, False),
    ],
)
def test_a_directory_that_others_can_write_or_rename_is_rejected(tmp_path, parent_mode, mode, expected):
    directory = tmp_path / "parent" / "cache"
    directory.mkdir(parents=True)
    directory.chmod(mode)
    directory.parent.chmod(parent_mode)
    assert jit._is_private(directory) == expected


def test_a_symlink_and_another_users_directory_are_rejected(tmp_path, monkeypatch):
    (directory := tmp_path / "cache").mkdir(0o700)
    (link := tmp_path / "link").symlink_to(directory)
    assert (jit._is_private(directory), jit._is_private(link)) == (True, False)
    monkeypatch.setattr(os, "geteuid", lambda: directory.stat().st_uid + 1)
    assert not jit._is_private(directory)


def test_no_kernel_uses_numbas_own_cache():
    sources = (ROOT / "lsa_pipeline").rglob("*.py")
    assert [path.name for path in sources if re.search(r"jit\([^)]*\bcache=", path.read_text())] == ["jit.py"]
