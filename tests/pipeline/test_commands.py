"""End-to-end tests of the commands build, plan, update and erase."""

import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from lsa_pipeline import open_space
from lsa_pipeline.cli.main import main
from tests.support.synthetic_corpus import generate_topical_texts

LSA = Path(sys.executable).with_name("lsa")
ROOT = Path(__file__).parents[2]


def invoke_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_the_example_builds_and_its_suggested_query_works(tmp_path):
    def run_command(*command):
        return subprocess.run([LSA, *command], cwd=tmp_path, capture_output=True, text=True, check=True)

    built = run_command("build", ROOT / "configs" / "example.yaml", "--store", "my space")
    assert "Published version 1" in built.stdout
    assert "svd took" in built.stderr
    assert "\x1b" not in built.stderr
    query = shlex.split(built.stdout.rpartition("Try: lsa")[2])
    assert len(json.loads(run_command(*query, "--top", "3", "--json").stdout)) == 3


def test_terminal_shows_progress_bars(project):
    project.write_documents(generate_topical_texts(30))
    controller, terminal = pty.openpty()
    command = [LSA, "build", project.directory / "docs.csv", "--store", project.store]
    with subprocess.Popen(
        command, stderr=terminal, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}
    ) as build:
        os.close(terminal)
        output = b""
        with suppress(OSError):  # raised when the other end of the terminal is closed
            while chunk := os.read(controller, 65536):
                output += chunk
    os.close(controller)
    assert build.returncode == 0
    assert "━" in output.decode()
    assert "took" not in output.decode()


def test_plan_build_update_and_erase_without_a_configuration(project):
    texts = generate_topical_texts(120)
    project.write_documents(texts)
    target = project.directory, "--store", project.store, "--json"
    planned = json.loads(invoke_cli("plan", *target).stdout)
    assert invoke_cli("similar", project.store, "document", "d0-0").exit_code == 1
    built = json.loads(invoke_cli("build", *target).stdout)
    assert planned["objects"] == {"document": 120}
    assert planned["terms"] == built["manifest"]["basis"]["terms"]["rows"]
    assert len(open_space(project.store).table("document", "document")) == 120 * 20
    assert json.loads(invoke_cli("build", *target).stdout)["outcome"] == "unchanged"

    project.write_documents(texts | {"new": texts["d0-0"]})
    assert "0.8% of the objects are folded in" in invoke_cli("update", *target[:-1]).stdout
    assert "Deleted versions: 2." in invoke_cli("erase", project.store, "document", "new").stdout
    assert open_space(project.store).ids("document") == list(texts)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv", "--store", "space"], "missing.csv"),
        (["missing.yaml"], "missing.yaml"),
        (["docs.csv"], "--store"),
    ],
)
def test_invalid_arguments_exit_with_an_error_message(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = invoke_cli("build", *arguments)
    assert result.exit_code
    assert message in result.stderr
    assert not result.stdout
