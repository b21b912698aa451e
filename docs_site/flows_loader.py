"""A Griffe extension that adds `flows/` to the API reference as `lsa_pipeline.flows`.

Griffe reads source directories, so it does not see the `package-dir` mapping in pyproject.toml.
"""

from pathlib import Path

import griffe

_FLOWS_DIRECTORY = Path(__file__).parents[1] / "flows"


class FlowsLoader(griffe.Extension):
    """Attaches the modules of `flows/` to the loaded package `lsa_pipeline`."""

    def on_package(self, *, pkg: griffe.Module, loader: griffe.GriffeLoader, **_: object) -> None:
        if pkg.name != "lsa_pipeline":
            return
        flows = _attach_module(pkg, "flows", _FLOWS_DIRECTORY / "__init__.py", loader)
        for path in _FLOWS_DIRECTORY.glob("[!_]*.py"):
            _attach_module(flows, path.stem, path, loader)


def _attach_module(
    parent: griffe.Module, name: str, path: Path, loader: griffe.GriffeLoader
) -> griffe.Module:
    source = path.read_text("utf-8")
    module = griffe.visit(name, path, source, parent=parent, docstring_parser=loader.docstring_parser)
    parent.set_member(name, module)
    return module
