import pytest

from lsa_pipeline.filesystem import open_directory


@pytest.fixture(params=["local", "s3"])
def directory(request, tmp_path):
    """An empty directory on each backend."""
    root = tmp_path if request.param == "local" else request.getfixturevalue("s3_bucket")
    return open_directory(f"{root}/spaces/one")
