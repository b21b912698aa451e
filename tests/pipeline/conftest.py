import pytest

from tests.support.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def other_project(tmp_path):
    return Project(tmp_path / "other")
