"""`build_space` and `erase_objects` accept a path, a mapping or a loaded configuration."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from lsa_pipeline import build_space, load_config, open_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.errors import ConfigError
from tests.support.project import Project
from tests.support.synthetic_corpus import generate_topical_texts

SETTINGS = {"store": "space", "sources": [{"kind": "doc", "path": "docs.csv"}], "dimensions": 5}


@pytest.fixture(params=["string", "path", "mapping", "loaded"])
def config(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Project(tmp_path).write_documents(generate_topical_texts(30))
    (path := Path("space.yaml")).write_text(json.dumps(SETTINGS))
    return {"string": str(path), "path": path, "mapping": SETTINGS, "loaded": load_config(path)}[
        request.param
    ]


def test_build_and_erase(config):
    assert [build_space(config).outcome for _ in range(2)] == ["published", "unchanged"]
    assert build_space(config, force=True, update=True).manifest.drift.folded_in_share == 0
    assert erase_objects(config, "doc", ["d0-0", "d0-1"]).erased == {"doc": 2}
    assert len(open_space("space").ids("doc")) == 28


def test_store_argument_replaces_the_configured_store(config, tmp_path):
    summary = build_space(config, Path("other"))
    assert (summary.store, summary.version) == (str(tmp_path / "other"), 1)
    assert erase_objects(config, "doc", "d0-0", store="other").rebuilt.version == 2
    assert not Path("space").exists()


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        (SETTINGS | {"dimension": 5}, {}, "dimension"),
        (SETTINGS, {"workers": 2, "scheduler": "tcp://127.0.0.1:0"}, "not both"),
        (SETTINGS, {"workers": -1}, "workers=-1"),
    ],
)
def test_invalid_arguments_raise_config_error_before_any_write(
    tmp_path, monkeypatch, settings, options, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match=message):
        build_space(settings, **options)
    assert not list(tmp_path.iterdir())


def test_importing_the_package_loads_neither_the_pipeline_nor_the_configuration():
    script = "import sys, lsa_pipeline; assert not {'lsa_pipeline.api', 'pydantic'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
