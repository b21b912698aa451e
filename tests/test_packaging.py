import ast
import importlib
import inspect
import pkgutil
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from itertools import chain, product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import s3fs
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import lsa_pipeline

ROOT = Path(__file__).parent.parent
PACKAGES = {"lsa_pipeline": "lsa_pipeline", "flows": "lsa_pipeline/flows"}


CLIENT_SCRIPT = """
import sys, importlib.util, lsa_pipeline.cli.main
assert not any(map(importlib.util.find_spec, ["dask", "prefect", "sklearn", "pandas", "pydantic", "numba"]))
lsa_pipeline.cli.main.main(["search", sys.argv[1], "hydraulic leak", "--kind", "task"], standalone_mode=False)
assert not {"scipy", "numba", "cachetools"} & set(sys.modules), "these would slow a cold start"
space = lsa_pipeline.open_space(sys.argv[1]).load()
space.compare("engine", "pump", "blended")
print([hit.id for hit in space.search("hydraulic leak", "task")])
"""
# Each call is past a threshold at which the full package uses a Numba kernel.
LARGE_INPUT_SCRIPT = """
import sys, lsa_pipeline
space = lsa_pipeline.open_space(sys.argv[1]).load()
print([[hit.id for hit in space.search(query)] for query in ["bcd fgh", "jjk", "cfk ddb", "hhh", "kcb"]])
print(space.embed(["bcd fgh " * 100] * 6000)[-1, :3].round(3), "numba" in sys.modules)
"""
SERVICE_SCRIPT = """
import sys, uvicorn, lsa_pipeline.cli.commands.serve, lsa_pipeline.web.app as web
print(*web.create_app(sys.argv[1], web.Access([])).openapi()["paths"])
"""


def run_command(*command, directory):
    result = subprocess.run(list(map(str, command)), cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """The full wheel and the client's, built from a copy of the source that is then deleted."""
    source, output = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("wheels")
    ignore = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in *PACKAGES, "client":
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=ignore)
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", output]
    run_command(*build, "--wheel", directory=source)
    run_command(*build, "client", directory=source)  # from its sdist, which must not depend on the links
    shutil.rmtree(source)
    return next(output.glob("lsa_pipeline-*.whl")), next(output.glob("lsa_pipeline_client-*.whl"))


def install_and_check(requirement, directory):
    """Install into the environment `directory/venv`, run `pip check`, and return its bin directory."""
    python, uv = directory / "venv/bin/python", [sys.executable, "-m", "uv"]
    run_command(*uv, "venv", "--allow-existing", "--python", sys.executable, "venv", directory=directory)
    options = ["--python", python, "--constraints", ROOT / "constraints.txt"]
    run_command(*uv, "pip", "install", *options, requirement, directory=directory)
    run_command(sys.executable, "-m", "pip", "--python", python, "check", directory=directory)
    return python.parent


def test_each_wheel_holds_every_file_of_its_packages(wheels):
    """An editable install hides a package or a template that pyproject.toml forgets."""
    for path, names in zip(wheels, [PACKAGES, ["lsa_pipeline"]], strict=True):
        expected = {
            f"{PACKAGES[name]}/{file.relative_to(ROOT / name).as_posix()}"
            for name in names
            for file in (ROOT / name).rglob("*")
            if file.is_file() and "__pycache__" not in file.parts
        }
        with zipfile.ZipFile(path) as wheel:
            assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_installed_client_searches_and_serves_a_store(
    wheels, example_store, build_store, s3_bucket, tmp_path, monkeypatch
):
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path / "cache"))
    programs = install_and_check(wheels[1], tmp_path)
    expected = [hit.id for hit in lsa_pipeline.open_space(example_store).search("hydraulic leak", "task")]
    output = run_command(programs / "python", "-c", CLIENT_SCRIPT, example_store, directory=tmp_path)
    assert output.splitlines()[-1] == str(expected)
    result = subprocess.run([programs / "lsa", "build", "space.yaml"], capture_output=True, text=True)
    assert "replace lsa-pipeline-client with the full package" in result.stderr

    words = np.random.default_rng(0).choice(
        ["".join(word) for word in product("bcdfghjk", repeat=3)], (14_000, 8)
    )
    source = {"kind": "doc", "data": pa.table({"text": list(map(" ".join, words))})}
    large_store = build_store(sources=[source], language="none", tolerance=0.1)
    client_output, full_output = (
        run_command(python, "-c", LARGE_INPUT_SCRIPT, large_store, directory=tmp_path)
        for python in (programs / "python", sys.executable)
    )
    assert (client_output.rpartition(" ")[2], full_output.rpartition(" ")[2]) == ("False\n", "True\n")
    assert client_output.rpartition(" ")[0] == full_output.rpartition(" ")[0]
    (pointer := Path(large_store, "current.json")).unlink()
    script = "import sys, lsa_pipeline.store as s; s.Store(sys.argv[1]).collect_garbage(delete=True)"
    run_command(programs / "python", "-c", script, large_store, directory=tmp_path)
    assert pointer.exists()

    install_and_check(f"{wheels[1]}[s3,service]", tmp_path)
    s3fs.S3FileSystem().put(str(example_store), url := f"{s3_bucket}/space", recursive=True)
    assert "/api/search" in run_command(programs / "python", "-c", SERVICE_SCRIPT, url, directory=tmp_path)


def test_installed_package_builds_and_searches_a_store(wheels, tmp_path):
    lsa = install_and_check(wheels[0], tmp_path) / "lsa"
    (tmp_path / "docs.csv").write_text("id,text\na,Weld the pipe.\nb,Weld the oven.\nc,Clean the oven.\n")
    (tmp_path / "space.yaml").write_text("{store: space, sources: [{kind: doc, path: docs.csv}]}")
    assert "Published version 1" in run_command(lsa, "build", "space.yaml", directory=tmp_path)
    assert "Weld the pipe." in run_command(lsa, "search", "space", "weld", directory=tmp_path)


def test_client_requirements_are_those_of_the_full_package():
    full, client = (
        tomllib.loads((ROOT / name).read_text())["project"]
        for name in ("pyproject.toml", "client/pyproject.toml")
    )
    assert client["requires-python"] == full["requires-python"]
    assert set(client["dependencies"]) <= set(full["dependencies"])
    for extra, requirements in client["optional-dependencies"].items():
        full_extra = full["optional-dependencies"].get(extra, [])
        assert set(full_extra) <= set(requirements) <= {*full["dependencies"], *full_extra}


def test_every_signature_can_be_read():
    """Prefect and mocks read them. A module that imports types lazily needs annotations from __future__."""
    unreadable = set()
    for module_info in pkgutil.walk_packages(lsa_pipeline.__path__, "lsa_pipeline."):
        members = vars(importlib.import_module(module_info.name)).values()
        defined = [item for item in members if getattr(item, "__module__", None) == module_info.name]
        methods = [method for item in defined if inspect.isclass(item) for method in vars(item).values()]
        for function in filter(inspect.isfunction, defined + methods):
            try:
                inspect.signature(function)
            except NameError, TypeError:
                unreadable.add(module_info.name)
    assert not unreadable


def test_every_imported_distribution_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = chain(project["dependencies"], *project["optional-dependencies"].values())
    declared = {canonicalize_name(Requirement(requirement).name) for requirement in requirements}
    imported = set()
    for path in chain.from_iterable((ROOT / name).rglob("*.py") for name in PACKAGES):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    distributions = packages_distributions()
    undeclared = {
        name
        for name in imported - sys.stdlib_module_names - {"lsa_pipeline"}
        if declared.isdisjoint(map(canonicalize_name, distributions[name]))
    }
    assert not undeclared
