import pytest

from lsa_pipeline.store import Store


@pytest.fixture(params=["local", "s3"])
def store(request, tmp_path):
    """An empty store on each backend."""
    root = tmp_path if request.param == "local" else request.getfixturevalue("s3_bucket")
    return Store(f"{root}/spaces/one")
