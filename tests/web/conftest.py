import os
import shutil
from contextlib import ExitStack

import pytest

from lsa_pipeline import build_space
from tests.conftest import ROOT
from tests.support.workforce_store import workforce_store  # noqa: F401
from tests.web.browser import open_tab
from tests.web.services import publish_markup_records


@pytest.fixture(scope="session")
def example_with_markup(tmp_path_factory):
    """Version 1 is the example, and version 2 adds records that contain HTML."""
    directory = tmp_path_factory.mktemp("markup")
    for name in "examples", "configs":
        shutil.copytree(ROOT / name, directory / name)
    build_space(config := directory / "configs" / "example.yaml")
    return publish_markup_records(config, directory / "examples", "P001")


@pytest.fixture(scope="session")
def workforce_with_markup(workforce_store, tmp_path_factory):  # noqa: F811
    directory = shutil.copytree(workforce_store.parent, tmp_path_factory.mktemp("markup") / "workforce")
    return publish_markup_records(directory / "config.yaml", directory, "P0001")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--no-proxy-server", "--disable-gpu"]
        )


@pytest.fixture
def new_tab(browser):
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(open_tab(browser, url, "state"))
