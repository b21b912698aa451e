import os

import pytest

from tests.support.servers import get_prefect_environment


@pytest.fixture
def environment(tmp_path):
    """Environment variables for a subprocess, with only the test's Prefect settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return inherited | get_prefect_environment(tmp_path)


@pytest.fixture
def client(prefect_server, environment, tmp_path):
    """A client of the test server, which flows in this process and commands in `environment` now use."""
    from prefect import get_client
    from prefect.settings import temporary_settings

    environment["PREFECT_API_URL"] = prefect_server
    with (
        temporary_settings({"api.url": prefect_server, "home": tmp_path}),
        get_client(sync_client=True) as client,
    ):
        yield client
