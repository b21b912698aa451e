from pathlib import Path

import pytest

from lsa_pipeline.api import build_space
from lsa_pipeline.config import parse_config
from tests.support.completeness import MISSING_DATA_REASON

pytest_plugins = ["tests.support.models", "tests.support.servers", "tests.support.postgres", "pytester"]

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared_data():
    data = ROOT.parent / "shared" / "data"
    if not data.is_dir():
        pytest.skip(MISSING_DATA_REASON)
    return data


@pytest.fixture(scope="session")
def build_store(tmp_path_factory):
    """Return a function that builds a new store from configuration keys, and returns its path."""

    def build(**settings):
        directory = tmp_path_factory.mktemp("built")
        build_space(parse_config({"store": "space", **settings}, directory))
        return directory / "space"

    return build


@pytest.fixture(scope="session")
def example_store(tmp_path_factory):
    store = tmp_path_factory.mktemp("example") / "space"
    build_space(ROOT / "configs" / "example.yaml", store)
    return store


@pytest.fixture(scope="session")
def general_store(shared_data, build_store):
    return build_store(
        sources=[{"kind": "passage", "path": f"{shared_data}/general/*.parquet", "id": "id", "text": "text"}],
        tables=[{"from": "passage", "to": "passage", "top": 20}],
    )


@pytest.fixture(scope="session")
def onet_store(shared_data, build_store):
    tasks = {"path": f"{shared_data}/onet/db_29_0_excel/Task Statements.xlsx"}
    return build_store(
        sources=[
            {**tasks, "kind": "task", "id": "Task ID", "text": "Task", "keep": "Task Type"},
            {
                **tasks,
                "kind": "occupation",
                "id": "O*NET-SOC Code",
                "parts": "task",
                "part_id": "Task ID",
                "keep": "Title",
            },
        ],
        tables=[{"from": "occupation", "to": "occupation", "top": 20}],
    )
