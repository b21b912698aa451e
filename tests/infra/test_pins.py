"""The pinned versions in constraints.txt, and the hosted CI workflow."""

import re
import shutil
import subprocess
import tomllib
from itertools import chain
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PINS = (ROOT / "constraints.txt").read_text().splitlines()


def test_each_line_is_an_exact_version_without_a_url():
    assert [pin for pin in PINS if not re.fullmatch(r"[a-z0-9-]+==[\w.!+]+( ; [^/@#]+)?", pin)] == []


def test_pins_satisfy_every_requirement_of_pyproject():
    versions = {
        canonicalize_name(pin.name): str(pin.specifier).removeprefix("==")
        for pin in map(Requirement, PINS)
        if not pin.marker or pin.marker.evaluate()
    }
    entries = chain(
        PYPROJECT["build-system"]["requires"],
        PYPROJECT["project"]["dependencies"],
        *PYPROJECT["project"]["optional-dependencies"].values(),
        *PYPROJECT["dependency-groups"].values(),
    )
    unpinned = [
        str(requirement)
        for requirement in map(Requirement, (entry for entry in entries if isinstance(entry, str)))
        if not (version := versions.get(canonicalize_name(requirement.name)))
        or version not in requirement.specifier
    ]
    assert not unpinned, "Run .ci/pin."


def test_image_installs_existing_extras_with_the_pins():
    [extras] = re.findall(
        r'--constraint /source/constraints.txt\s+"/source\[(.*)\]"',
        (ROOT / "infra/Dockerfile").read_text().replace("\\\n", ""),
    )
    assert set(extras.split(",")) <= PYPROJECT["project"]["optional-dependencies"].keys()
    assert "!constraints.txt" in (ROOT / "infra/Dockerfile.dockerignore").read_text().splitlines()


@pytest.mark.skipif(not shutil.which("uv"), reason="not on PATH: uv")
def test_run_installs_the_pinned_version_and_resolves_an_unpinned_package(tmp_path):
    for name in "run", ".python-version":
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".uv/bin").mkdir(parents=True)
    (tmp_path / ".uv/bin/uv").symlink_to(shutil.which("uv"))
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.14"\ndependencies = ["idna", "six"]'
    )
    for version in "1.15.0", "1.16.0":
        (tmp_path / "constraints.txt").write_text(f"six=={version} ; python_version >= '3'\nunused==1\n")
        command = [tmp_path / "run", "python", "-c", "import idna, six; print(six.__version__)"]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert result.stdout.strip() == version, result.stderr


@pytest.mark.skipif(not shutil.which("actionlint"), reason="not on PATH: actionlint")
def test_hosted_workflow_is_valid_and_calls_the_ci_script(tmp_path):
    text = (ROOT / ".github/workflows/ci.yml").read_text()
    [job] = yaml.safe_load(text)["jobs"].values()
    assert job["steps"][-1]["run"] == ".ci/run"
    assert job["container"]["image"] == f"python:{(ROOT / '.python-version').read_text().strip()}"
    for workflow, is_valid in (text, True), (text.replace("runs-on", "run-on"), False):
        result = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
        assert (result.returncode == 0) == is_valid, result.stdout
