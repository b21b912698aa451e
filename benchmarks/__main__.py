"""Run one benchmark. `python -m benchmarks NAME --help` lists its options."""

import argparse
import ast
import sys
import tempfile
from importlib import import_module
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parent


def read_descriptions():
    """Return each benchmark's docstring by name, without importing its module."""
    return {
        path.stem.replace("_", "-"): ast.get_docstring(ast.parse(path.read_bytes()))
        for path in sorted(PACKAGE_DIRECTORY.glob("[a-z]*.py"))
    }


def resolve_path(text):
    return Path(text).resolve()


def add_common_arguments(parser):
    parser.add_argument(
        "--data",
        type=resolve_path,
        default=PACKAGE_DIRECTORY.parents[1] / "shared" / "data",
        help="the directory of the data sets (default: %(default)s)",
    )
    parser.add_argument(
        "--scratch",
        type=resolve_path,
        default=Path(tempfile.gettempdir()) / "lsa-benchmarks",
        help="the directory for generated input and stores, which later runs reuse (default: %(default)s)",
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    subparsers = parser.add_subparsers(metavar="NAME", required=True)
    for name, description in read_descriptions().items():
        subparser = subparsers.add_parser(name, help=description.splitlines()[0], description=description)
        if sys.argv[1:2] == [name]:
            module = import_module(f"benchmarks.{name.replace('-', '_')}")
            add_common_arguments(subparser)
            if hasattr(module, "add_arguments"):
                module.add_arguments(subparser)
            subparser.set_defaults(run_benchmark=module.run_benchmark)
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)
    options.run_benchmark(options)


if __name__ == "__main__":
    main()
