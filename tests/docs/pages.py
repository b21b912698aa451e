"""Parses the Markdown pages into code blocks and prose."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
PAGES = sorted(path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SITE_PAGES = [page for page in PAGES if page.startswith("docs/")]

_BLOCK_PATTERN = re.compile(
    r"^(?: *<!-- (?:not run: (?P<skip_reason>[^\n]+)|file: (?P<file_name>\S+)) -->\n)?"
    r" *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.M | re.S,
)


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    location: str = ""
    skip_reason: str | None = None
    file_name: str | None = None  # the name under which the page says to save the block

    def list_commands(self):
        """Return (command line, expected output) pairs. Only a `console` block has expected output."""
        code = self.code.replace("\\\n", "")
        if self.language == "console":
            return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.M)
        return [(line, "") for line in code.splitlines() if line.strip() and not line.startswith("#")]


def list_blocks(page, *languages):
    text = (ROOT / page).read_text("utf-8")
    blocks = []
    for match in _BLOCK_PATTERN.finditer(text):
        line_number = text.count("\n", 0, match.start("code"))
        fields = match.groupdict() | {"code": dedent(match["code"])}
        blocks.append(Block(**fields, location=f"{page}:{line_number}"))
    return [block for block in blocks if block.language in languages or not languages]


def read_prose(page):
    return _BLOCK_PATTERN.sub("", (ROOT / page).read_text("utf-8"))


def parse_lsa_arguments(line):
    """Return the arguments of `lsa` in `line`, up to any pipe or redirection; None for another program."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    if "lsa" not in line:
        return None
    program = lexer.get_token()
    while program == "./run" or re.match(r"\w+=", program or ""):
        program = lexer.get_token()
    if program != "lsa":
        return None
    arguments = []
    for token in lexer:
        if re.fullmatch(r"[|&;<>]+", token):
            break
        arguments.append(token)
    return arguments
