import subprocess
import sys

from click.testing import CliRunner

from lsa_pipeline.cli.main import main
from lsa_pipeline.cli.output import print_table


def test_a_users_label_in_a_header_cannot_steer_the_terminal(capsys):
    print_table(["kind", "two\nlines\x07"], [["a", 1]])
    assert capsys.readouterr().out == "kind  two lines\na     1\n"


def test_a_file_name_in_an_error_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "\x1b]0;title\x07.csv").write_text("no,such\ncolumns,here\n")
    result = CliRunner().invoke(main, ["build", str(tmp_path), "--store", str(tmp_path / "space")])
    assert (result.exit_code, " ]0;title .csv" in result.stderr) == (1, True)


def test_help_imports_no_numerical_library():
    script = (
        "import sys; from lsa_pipeline.cli.main import main; main(['--help'], standalone_mode=False); "
        "print(sorted({'numpy', 'pyarrow'} & set(sys.modules)))"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert shown.stdout.splitlines()[-1] == "[]"


def test_a_missing_package_is_named_without_a_traceback(monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "lsa_pipeline.cli.commands.preview", raising=False)
    monkeypatch.setitem(sys.modules, "lsa_pipeline.config", None)
    result = CliRunner().invoke(main, ["preview", str(tmp_path / "lsa.yaml")])
    assert (result.exit_code, "which is not installed" in result.stderr) == (1, True)
