import pytest

from lsa_pipeline import open_space
from tests.support import topic_corpus
from tests.support.course_store import course_space, course_store  # noqa: F401
from tests.support.workforce_store import workforce_store  # noqa: F401


@pytest.fixture(scope="session")
def topic_store(build_store, tmp_path_factory):
    return build_store(**topic_corpus.create_settings(tmp_path_factory.mktemp("topics")))


@pytest.fixture(scope="session")
def topic_space(topic_store):
    return open_space(topic_store)
