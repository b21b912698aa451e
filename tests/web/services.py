"""Services on loopback, and test data that contains HTML."""

import csv
import json
import re
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx
import uvicorn

from lsa_pipeline import build_space, open_space
from lsa_pipeline.apps.workforce import Workforce
from lsa_pipeline.config import load_config
from lsa_pipeline.web.pages.application import VIEW_MODULES
from tests.conftest import ROOT
from tests.support.servers import LOOPBACK, find_free_port, run_process, wait_until

TOKEN, PASSWORD = "made-up-token", "made-up password"
TAXONOMY = ROOT / "examples" / "skills" / "taxonomy.csv"

# Unless it is escaped, this breaks out of an HTML attribute, a URL and a spreadsheet cell.
MARKUP = "=\"'><img src=x onerror=alert(1)>&amp;#?/"
TASK_WITH_MARKUP = f"Repair hydraulic leaks on aircraft. {MARKUP}"


@dataclass
class Service:
    url: str
    store: Path
    log_path: Path
    announcement: dict

    @cached_property
    def space(self):
        return open_space(self.store)

    @cached_property
    def people(self):
        return Workforce(self.space)


@contextmanager
def serve_in_subprocess(store, directory, *options, **environment):
    """Run `lsa serve` in a subprocess, which is killed without a graceful shutdown on exit."""
    command = [sys.executable, "-c", "from lsa_pipeline.cli.main import main; main()", "serve", store]
    (log_path := directory / "serve.log").unlink(missing_ok=True)
    variables = {
        "LSA_TOKEN": TOKEN,
        "LSA_PASSWORD": PASSWORD,
        "XDG_STATE_HOME": str(directory),
        **environment,
    }
    with run_process([*command, "--port", 0, "--json", *options], log_path, variables) as process:
        wait_until(lambda: re.search(r"\}\n", log_path.read_text()) or process.poll(), "the URL")
        assert process.poll() is None, log_path.read_text()
        announcement = json.loads(log_path.read_text().splitlines()[-1])
        yield Service(announcement["url"], store, log_path, announcement)


@contextmanager
def serve_in_thread(app):
    """Serve `app` on a thread, and yield an HTTP client without credentials."""
    server = uvicorn.Server(uvicorn.Config(app, LOOPBACK, port := find_free_port(), log_config=None))
    (thread := threading.Thread(target=server.run)).start()
    try:
        wait_until(lambda: server.started, "the service")
        with httpx.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False, timeout=60) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


def publish_markup_records(config, records_directory, template_person_id):
    """Publish a task, an occupation and a person with HTML. The person copies `template_person_id`."""

    def append_rows(name, *rows):
        with open(records_directory / name, newline="", encoding="utf-8") as file:
            width = len(next(csv.reader(file)))
        with open(records_directory / name, "a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([*row, *[""] * (width - len(row))] for row in rows)

    def read_template_rows(name):
        with open(records_directory / name, newline="", encoding="utf-8") as file:
            return [row[1:] for row in csv.reader(file) if row[0] == template_person_id]

    append_rows("tasks.csv", [MARKUP, MARKUP, TASK_WITH_MARKUP])
    append_rows("occupations.csv", [MARKUP, f"Title {MARKUP}"])
    append_rows("people.csv", [MARKUP, MARKUP, *read_template_rows("people.csv")[0][1:]])
    append_rows(
        "service_records.csv",
        [MARKUP, MARKUP, 1],
        *([MARKUP, *row] for row in read_template_rows("service_records.csv")),
    )
    build_space(config, update=True, never_rebuild=True)
    return Path(load_config(config).store)


def list_page_routes():
    """Return (method, route) for every page, without the implicit HEAD routes."""
    routes = [route for view in VIEW_MODULES for route in view.router.routes]
    return [(method, route) for route in routes for method in route.methods - {"HEAD"}]
