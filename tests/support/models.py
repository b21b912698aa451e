"""Real sentence encoders, downloaded by name on first use."""

import pytest

from lsa_pipeline.encoders import ENGLISH_MODEL, MULTILINGUAL_MODEL, load_encoder
from lsa_pipeline.errors import NotFoundError


def download_encoder(name):
    try:
        return load_encoder(name)
    except NotFoundError as error:
        pytest.skip(f"the model hub cannot be reached: {error}")


@pytest.fixture(scope="session")
def english():
    return download_encoder(ENGLISH_MODEL)


@pytest.fixture(scope="session")
def multilingual():
    return download_encoder(MULTILINGUAL_MODEL)
