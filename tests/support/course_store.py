"""Session fixtures: the real manuals as courses, under unconventional kind names."""

import pytest

from lsa_pipeline import open_space
from tests.support.manual_cases import TASKS, drop_words, write_courses


@pytest.fixture(scope="session")
def course_store(shared_data, build_store, tmp_path_factory):
    """The course `all` has every chapter, `copy` duplicates one, and `edited` another with words dropped."""
    directory = tmp_path_factory.mktemp("courses")
    sources = write_courses(
        shared_data, directory, {"all": TASKS, "copy": ["FM21-76_Water"], "edited": ["FM21-76_Shelter"]}
    )
    drop_words(directory / "courses" / "edited" / "FM21-76_Shelter.md")
    return build_store(sources=sources)


@pytest.fixture(scope="session")
def course_space(course_store):
    return open_space(course_store)
