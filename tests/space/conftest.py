import pytest

from lsa_pipeline import open_space
from tests.space import notes_corpus


@pytest.fixture(scope="session")
def notes(tmp_path_factory):
    return notes_corpus.write_notes(tmp_path_factory.mktemp("notes") / "notes.csv")


@pytest.fixture(scope="session")
def store(build_store, notes):
    return build_store(**notes_corpus.create_settings(notes, shard_size=9000))


@pytest.fixture(scope="session")
def space(store):
    return open_space(store)
