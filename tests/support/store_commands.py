"""Running `lsa` commands in the test process, and corrupting stored files."""

import json

from click.testing import CliRunner

from lsa_pipeline.cli.main import main


def run_lsa(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_lsa_json(*arguments):
    result = run_lsa(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def corrupt_file(directory, name):
    data = bytearray(directory.read(name))
    data[len(data) // 2] ^= 1
    directory.write(name, bytes(data))
