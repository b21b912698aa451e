"""Executes a page's code blocks in the current directory."""

import os
import re
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from lsa_pipeline.cli.main import main
from tests.docs.pages import parse_lsa_arguments
from tests.docs.transcripts import find_missing_lines

_QUOTED_OR_COMMENT_PATTERN = re.compile(r"""'[^']*'|"[^"$`]*"|\s#.*""")


def run_blocks(blocks):
    """Execute `blocks` in order, and return the global namespace of the Python blocks."""
    namespace = {}
    for block in blocks:
        if block.file_name:
            Path(block.file_name).write_text(block.code, "utf-8")
        elif block.skip_reason:
            continue
        elif block.language == "python":
            exec(compile(block.code, block.location, "exec"), namespace)
        elif block.language in ("sh", "console"):
            _run_commands(block)
    return namespace


def run_line(line, expected_output="", location=""):
    """Run the command `line`, assert that it succeeds and prints `expected_output`, and return its output."""
    if _requires_shell(line):
        output = _run_in_shell(line, location)
    else:  # a process for each command would take minutes
        result = CliRunner().invoke(main, parse_lsa_arguments(line), catch_exceptions=False)
        output = result.output
        assert result.exit_code == 0, f"{location}: {line}\n{output}"
    missing_lines = find_missing_lines(expected_output, output)
    assert not missing_lines, f"{location}: {line}\ndid not print {missing_lines} but\n{output}"
    return output


def _run_commands(block):
    commands = [
        (line, output) for line, output in block.list_commands() if not line.startswith("./run pytest")
    ]
    if block.language == "sh" and any(_requires_shell(line) for line, _ in commands):
        _run_in_shell(block.code, block.location)  # its lines may share variables
        return
    for line, expected_output in commands:
        run_line(line, expected_output, block.location)


def _requires_shell(line):
    return not re.match(r"(\./run )?lsa\b", line) or re.search(
        r"[|&;<>$*`~]", _QUOTED_OR_COMMENT_PATTERN.sub("", line)
    )


def _run_in_shell(script, location):
    process = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert process.returncode == 0, f"{location}: {script}\n{process.stdout}"
    return process.stdout
