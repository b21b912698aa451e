"""Runs every page's code blocks, and checks that the links, commands, imports and paths in it exist."""

import ast
import pkgutil
import re
from pathlib import Path

import click
import pytest
import yaml

from lsa_pipeline.cli.main import main
from lsa_pipeline.config.loader import load_config
from tests.docs.pages import PAGES, ROOT, SITE_PAGES, list_blocks, parse_lsa_arguments, read_prose
from tests.docs.runner import run_blocks, run_line

EXECUTABLE_LANGUAGES = ("sh", "console", "python")
PAGES_WITH_MODELS = ("docs/encoders.md", "docs/skills.md")
OTHER_LANGUAGES = ("yaml", "sql", "json", "csv", "text")


def find_pages(*languages, skipped=False):
    return [
        page
        for page in PAGES
        if any(bool(block.skip_reason) == skipped for block in list_blocks(page, *languages))
    ]


def resolve_command(arguments):
    """Return the subcommand that the leading `arguments` name, and the remaining arguments."""
    command = main
    while isinstance(command, click.Group) and arguments and re.fullmatch("[a-z]+", arguments[0]):
        name, *arguments = arguments
        command = command.get_command(click.Context(command), name)
        assert command, f"no command {name}"
    return command, arguments


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", find_pages(*EXECUTABLE_LANGUAGES))
def test_commands_and_code_run_in_page_order(page, checkout_directory, request):
    if page in PAGES_WITH_MODELS:  # these fixtures skip where the hub cannot be reached
        request.getfixturevalue("english")
        request.getfixturevalue("multilingual")
    if page not in ("README.md", "docs/index.md"):
        run_line("lsa build configs/example.yaml")
    run_blocks(list_blocks(page))


@pytest.mark.parametrize("page", find_pages(*EXECUTABLE_LANGUAGES, skipped=True))
def test_skipped_blocks_parse(page, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda _, path, *__: path)  # the paths do not exist here
    for block in (block for block in list_blocks(page, *EXECUTABLE_LANGUAGES) if block.skip_reason):
        if block.language == "python":
            for node in ast.walk(ast.parse(block.code, block.location)):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("lsa_pipeline"):
                    exec(ast.unparse(node), {})
            continue
        for arguments in filter(None, (parse_lsa_arguments(line) for line, _ in block.list_commands())):
            command, remaining_arguments = resolve_command(arguments)
            command.make_context(block.location, remaining_arguments)


@pytest.mark.parametrize("page", find_pages("yaml"))
def test_configurations_are_valid(page, checkout_directory):
    """A YAML list extends the example's sources, and a mapping without `store` overrides its keys."""
    example = yaml.safe_load(Path("configs/example.yaml").read_text())
    for block in (block for block in list_blocks(page, "yaml") if not block.skip_reason):
        settings = yaml.safe_load(block.code)
        if isinstance(settings, list):
            settings = example | {"sources": example["sources"] + settings}
        elif "store" not in settings:
            settings = example | settings
        Path("page.yaml").write_text(yaml.safe_dump(settings))
        assert len(load_config("page.yaml").sources) == len(settings["sources"])


@pytest.mark.parametrize("page", PAGES)
def test_every_code_block_is_parsed_and_has_a_known_language(page):
    assert [
        block.location
        for block in list_blocks(page)
        if block.language not in EXECUTABLE_LANGUAGES + OTHER_LANGUAGES
    ] == []
    assert not re.search("```|<!-- (not run|file)", read_prose(page))


@pytest.mark.parametrize("page", PAGES)
def test_link_targets_and_anchors_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = ((ROOT / page).parent / path).resolve() if path else ROOT / page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", [page for page in PAGES if page != "CHANGELOG.md"])
def test_names_in_the_prose_exist(page):
    for span in re.findall(r"`(lsa [^`]*)`", read_prose(page)):
        command, remaining_arguments = resolve_command(span.split()[1:])
        options = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", " ".join(remaining_arguments))) <= options | {
            "--help"
        }, span
    for name in re.findall(r"`(lsa_pipeline(?:\.\w+)+)", read_prose(page)):
        pkgutil.resolve_name(name)
    directories = "benchmarks|configs|docs|docs_site|examples|flows|infra|lsa_pipeline|tests"
    for path in re.findall(rf"(?<![\w/.])(?:{directories})/[\w/.-]*\w", (ROOT / page).read_text("utf-8")):
        assert (ROOT / path).exists(), path


def test_readme_or_api_index_links_to_every_page():
    linked_pages = {
        (Path(index_page).parent / path).as_posix()
        for index_page in ("README.md", "docs/api/index.md")
        for path in re.findall(r"\]\(([\w/-]+\.md)", read_prose(index_page))
    }
    assert set(SITE_PAGES) - linked_pages == set()
