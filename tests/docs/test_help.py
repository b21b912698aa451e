import click
import pytest
from click.testing import CliRunner

from lsa_pipeline.cli.main import COMMANDS, main
from tests.docs.commands import walk_commands
from tests.docs.runner import run_line


@pytest.mark.usefixtures("built_example")
def test_help_examples_succeed():
    lines = [line.strip() for _, command in walk_commands() for line in (command.epilog or "").splitlines()]
    examples = [line for line in lines if line.startswith("lsa ")]
    assert len(examples) > 30
    for line in examples:
        run_line(line)


def test_no_summary_is_truncated():
    for path, command in walk_commands():
        if isinstance(command, click.Group):
            help_text = CliRunner().invoke(main, [*path, "--help"], terminal_width=78).stdout
            assert [line for line in help_text.splitlines()[1:] if line.endswith("...")] == []


def test_listed_summaries_equal_the_docstrings():
    for summaries in COMMANDS.values():
        for name, summary in summaries.items():
            assert main.get_command(click.Context(main), name).get_short_help_str(200) == summary


def test_every_command_accepts_json():
    for path, command in walk_commands():
        assert isinstance(command, click.Group) or any(
            "--json" in parameter.opts for parameter in command.params
        ), path


def test_misspelled_command_gets_a_suggestion():
    result = CliRunner().invoke(main, ["serach"])
    assert (result.exit_code, "Did you mean 'search'?" in result.stderr) == (2, True)
