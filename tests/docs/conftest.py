import shutil

import pytest

from tests.docs.pages import ROOT
from tests.docs.runner import run_line


@pytest.fixture
def checkout_directory(tmp_path, monkeypatch):
    """Change to a directory that has a copy of examples/ and configs/, and no ../shared/data."""
    directory = tmp_path / "clone"
    for name in "examples", "configs":
        shutil.copytree(ROOT / name, directory / name)
    monkeypatch.chdir(directory)
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path / "cache"))
    return directory


@pytest.fixture
def built_example(checkout_directory):
    """Build spaces/example in `checkout_directory`, as the README's first command does."""
    run_line("lsa build configs/example.yaml")
