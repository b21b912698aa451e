"""Builds the documentation site, and compares its generated references with the code."""

import ast
import inspect
import json
import pkgutil
import re
import shutil
import subprocess
import sys
from importlib import import_module

import pytest
from selectolax.lexbor import LexborHTMLParser

import lsa_pipeline
from lsa_pipeline import errors
from tests.docs.commands import walk_commands
from tests.docs.pages import ROOT, SITE_PAGES, list_blocks, read_prose


def list_modules_with_exports():
    """Return the names of the modules below `lsa_pipeline` that define `__all__`."""
    paths = [
        path
        for path in ROOT.glob("lsa_pipeline/**/*.py")
        if re.search("^__all__", path.read_text("utf-8"), re.M)
    ]
    names = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for path in paths
    }
    return sorted(names - {"lsa_pipeline"})


def list_documented_imports():
    """Return the dotted paths that the pages' Python blocks import, and those that tests/contract pins."""
    statements = [
        node
        for page in SITE_PAGES
        for block in list_blocks(page, "python")
        for node in ast.walk(ast.parse(block.code))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lsa_pipeline")
    ]
    pinned_paths = json.loads((ROOT / "tests/contract/snapshots/imports.json").read_text("utf-8"))
    return {path.replace(":", ".") for path in pinned_paths} | {
        f"{statement.module}.{alias.name}" for statement in statements for alias in statement.names
    }


def build_site(project_directory):
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    return subprocess.run(
        command, cwd=project_directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


@pytest.fixture(scope="module")
def html_pages(tmp_path_factory):
    """The parsed pages of the site, by relative path. It is built in a copy, since a build writes a cache."""
    directory = tmp_path_factory.mktemp("site")
    for name in "docs", "docs_site", "flows", "lsa_pipeline":
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "mkdocs.yml", directory)
    process = build_site(directory)
    assert process.returncode == 0, process.stdout
    site_directory = directory / "build" / "site"
    return {
        path.relative_to(site_directory).as_posix(): LexborHTMLParser(path.read_text("utf-8"))
        for path in site_directory.rglob("*.html")
    }


@pytest.fixture(scope="module")
def reference_paths(html_pages):
    """The dotted paths that have a heading in the API reference."""
    return {heading.id for page in html_pages.values() for heading in page.css(".doc-heading")}


@pytest.mark.parametrize("module_name", list_modules_with_exports())
def test_api_reference_lists_exactly_the_names_in_all(module_name, reference_paths):
    member_paths = {path for path in reference_paths if path.rpartition(".")[0] == module_name}
    exported_paths = {f"{module_name}.{name}" for name in import_module(module_name).__all__}
    assert exported_paths - member_paths == set()
    # A submodule can have a section of its own.
    assert all(inspect.ismodule(pkgutil.resolve_name(path)) for path in member_paths - exported_paths)


def test_api_index_links_every_top_level_export(html_pages):
    links = html_pages["api/index.html"].css("article td:first-child a.autorefs")
    targets = {link.text(): pkgutil.resolve_name(link.attributes["href"].partition("#")[2]) for link in links}
    assert targets == {
        name: getattr(lsa_pipeline, name) for name in lsa_pipeline.__all__ if name != "__version__"
    }


def test_api_reference_covers_every_documented_import(reference_paths):
    # The top-level package only re-exports, so its names are listed under the packages that define them.
    top_level_aliases = {
        f"lsa_pipeline.{name}": f"lsa_pipeline.{package}.{name}"
        for package, name in re.findall(r"\[lsa_pipeline\.([\w.]+)\.(\w+)\]", read_prose("docs/api/index.md"))
    }
    expected_paths = {
        re.sub(r"^lsa_pipeline\.\w+", lambda match: top_level_aliases.get(match[0], match[0]), path)
        for path in list_documented_imports()
    }
    assert expected_paths - reference_paths == set()


def test_error_hierarchy_lists_every_error_class(reference_paths):
    (diagram,) = list_blocks("docs/api/errors.md", "text")
    class_names = {name for name, _ in inspect.getmembers(errors, inspect.isclass) if name.endswith("Error")}
    assert class_names <= set(re.findall(r"\w+Error", diagram.code))
    assert {f"lsa_pipeline.errors.{name}" for name in class_names} <= reference_paths


def test_cli_reference_has_every_command_and_option(html_pages):
    page = html_pages["cli.html"]
    for path, command in walk_commands():
        section = page.css_first(f"#{'-'.join(['lsa', *path])} + div" if path else "article .highlight")
        options = {
            name for option in command.params if not getattr(option, "hidden", False) for name in option.opts
        }
        assert {name for name in options if name.startswith("--")} <= set(
            re.findall(r"--[\w-]+", section.text())
        )


def test_navigation_lists_every_page():
    listed_pages = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text("utf-8"))
    assert sorted(f"docs/{page}" for page in listed_pages) == SITE_PAGES


def test_pages_load_no_external_resource(html_pages):
    for path, page in html_pages.items():
        policy = page.css_first('meta[http-equiv="Content-Security-Policy"]').attributes["content"]
        assert policy.startswith("default-src 'self'"), path
        urls = [
            node.attributes.get("src") or node.attributes["href"] for node in page.css("[src], link[href]")
        ]
        assert [url for url in urls if "//" in url] == [], path


def test_strict_build_fails_on_a_broken_anchor(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/index.md").write_text("# Title\n\n[Link](index.md#missing)\n")
    (tmp_path / "mkdocs.yml").write_text("site_name: test\n")
    process = build_site(tmp_path)
    assert process.returncode != 0
    assert "anchor does not exist" in process.stdout
