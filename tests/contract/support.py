"""Running the CLI in this process, and describing JSON values as sets of facts."""

import json
import re
import shlex

from click.testing import CliRunner

from lsa_pipeline.cli.main import main

TOKEN = "made-up-token"
CONFIG = """
store: space
dimensions: 20
skills: {taxonomy: skills/taxonomy.csv, kinds: [course], encoder: none}
sources:
  - {kind: task, path: tasks.csv, id: task_id, text: task}
  - {kind: occupation, path: tasks.csv, id: occupation_id, parts: task, part_id: task_id}
  - {kind: occupation, path: occupations.csv, id: occupation_id, keep: [title, field]}
  - {kind: duty, path: duties.csv, id: duty_id, parts: task, part_id: task_id,
     keep: [occupation_id, activity]}
  - {kind: person, path: service_records.csv, id: person_id, parts: task, part_id: task_id, weight: hours}
  - {kind: person, path: people.csv, id: person_id, keep: [occupation_id, years, test_score]}
  - {kind: passage, path: manual, group_by: {chapter: $file}}
  - {kind: item, path: exams/*.csv, text: question, answer: key, group_by: {test: $file}}
  - {kind: course, path: skills/courses.csv, id: id, text: description}
tables:
  - {from: occupation, to: occupation, top: 5}
gates:
  expect: [{kind: occupation, id: medic, near: nurse}]
"""

_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def run_command(command_line, exit_code=0, stdin=None):
    """Run `lsa COMMAND_LINE`, assert its `exit_code`, and return its standard output."""
    result = CliRunner().invoke(main, shlex.split(command_line), input=stdin, catch_exceptions=False)
    assert result.exit_code == exit_code, f"lsa {command_line}: {result.stderr}"
    return result.stdout


def run_json(command_line, exit_code=0, stdin=None):
    return json.loads(run_command(f"{command_line} --json", exit_code, stdin))


def write_files(directory, contents):
    """`contents` maps each relative path to its text or bytes."""
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)


def describe_json(value, path="$"):
    """Every key path in `value`, with the JSON type of each value that is not null."""
    facts = {path if value is None else f"{path}: {_JSON_TYPES[type(value)]}"}
    if isinstance(value, dict):
        for key, item in value.items():
            facts |= describe_json(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            facts |= describe_json(item, f"{path}[]")
    return facts


def find_csrf_token(html):
    return re.search(r'name="csrf_token"[^>]*value="([^"]+)"', html)[1]


def sign_in(client, password):
    """Open a session in the HTTP `client`, and return the CSRF token for its forms."""
    form = {"password": password, "csrf_token": find_csrf_token(client.get("/sign-in").text)}
    assert client.post("/sign-in", data=form, follow_redirects=False).status_code == 303
    return find_csrf_token(client.get("/tests").text)


def open_client(store, password, **options):
    """An HTTP client of the service in this process. `options` are those of `Application`."""
    from fastapi.testclient import TestClient

    from lsa_pipeline.web.app import create_app
    from lsa_pipeline.web.guard import Access, bearer
    from lsa_pipeline.web.pages.application import Application

    return TestClient(
        create_app(store, Access([bearer(TOKEN)]), application=Application(password, **options))
    )
