"""The benchmarks' entry point. It runs in a subprocess, since tests do not import the benchmarks."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# `NAME --help` imports the benchmark and exits. One process for all names imports the libraries only once.
PRINT_EACH_HELP = """
import contextlib, runpy, sys
for name in sys.argv[1:]:
    sys.argv[1:] = [name, "--help"]
    with contextlib.suppress(SystemExit):
        runpy.run_module("benchmarks", run_name="__main__")
"""


def run_python(*arguments):
    result = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_entry_point_lists_and_imports_every_benchmark():
    names = [path.stem.replace("_", "-") for path in ROOT.glob("benchmarks/[a-z]*.py")]
    assert "build" in names

    listing = run_python("-m", "benchmarks", "--help")
    assert set(names) <= {line.split()[0] for line in listing.splitlines() if line.strip()}

    usage = " ".join(run_python("-c", PRINT_EACH_HELP, *names).split())
    assert [name for name in names if f"benchmarks {name} [-h] [--data DATA]" not in usage] == []
