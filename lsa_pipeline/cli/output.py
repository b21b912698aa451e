"""Command output: text, JSON or CSV on standard output, or a spreadsheet file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click
import msgspec

from lsa_pipeline.cli.options import Command
from lsa_pipeline.reporting.output_files import translate_write_errors
from lsa_pipeline.utils.spreadsheets import Rows, serialize_csv, serialize_spreadsheet

version_option = click.option("--version", help="A version's number or tag; by default the current one.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

_CONTROL_CHARACTERS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def print_json(result: Any) -> None:
    """Print dataclasses, structs, NumPy's arrays and numbers, and plain values."""
    click.echo(msgspec.json.format(msgspec.json.encode(result, enc_hook=lambda value: value.tolist())))


def print_result(result: Any, message: str, as_json: bool) -> None:
    """Print `result` as JSON if `as_json`, and otherwise `message`."""
    if as_json:
        print_json(result)
    else:
        click.echo(message)


def sanitize_line(value: object, width: int = 100) -> str:
    """Return `value` as one line without control characters, truncated to `width` characters."""
    line = _CONTROL_CHARACTERS.sub(" ", str(value)).strip()
    return line if len(line) <= width else line[: width - 1] + "…"


def print_note(text: str) -> None:
    """Print a one-line message on standard error."""
    click.echo(sanitize_line(text, 1000), err=True)


def print_names(label: str, names: Sequence[str]) -> None:
    """Print `names` after `label` on standard error, unless there are none."""
    if names:
        print_note(f"{label}: {', '.join(names)}.")


def write_file(file: Path, content: bytes) -> None:
    """Write `content` to `file`. Raises InputError if that fails."""
    with translate_write_errors(file):
        file.write_bytes(content)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `header` and `rows` in left-aligned columns."""
    cells = [[sanitize_line(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@dataclass(frozen=True)
class Output:
    """The requested output format of a command's table."""

    as_json: bool = False
    as_csv: bool = False
    file: Path | None = None

    def write_table(self, header: Sequence[str], rows: Rows, result: Any = None) -> None:
        """Print or save the table. The JSON output is `result` if set, and otherwise an object per row."""
        rows = list(rows)
        if self.file:
            write_file(self.file, serialize_spreadsheet(self.file.name, header, rows))
            print_note(f"Wrote {len(rows):,} rows to {self.file}.")
        if self.as_json:
            print_json([dict(zip(header, row, strict=True)) for row in rows] if result is None else result)
        elif self.as_csv:
            click.echo(serialize_csv(header, rows), nl=False)
        elif rows and not self.file:
            print_table(header, ([_format_cell(cell) for cell in row] for row in rows))

    @property
    def is_terminal(self) -> bool:
        """Whether the table is printed as text, where commands show fewer columns and add explanations."""
        return not (self.as_json or self.as_csv or self.file)


def add_output_options(command: Command) -> Command:
    """Add --json, --csv and --output FILE. The command receives them as one argument, `output`."""

    @json_option
    @click.option("--csv", "as_csv", is_flag=True, help="Print the table as CSV.")
    @click.option(
        "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write a .csv or .xlsx file."
    )
    @wraps(command)
    def with_output(*, as_json: bool, as_csv: bool, output: Path | None, **arguments: Any) -> None:
        from lsa_pipeline.utils.arrow import disable_pandas_integration

        disable_pandas_integration()
        if as_json and as_csv:
            raise click.UsageError("Give --json or --csv, not both.")
        if output:
            serialize_spreadsheet(output.name, [], [])  # reject an unknown suffix before the command runs
        command(output=Output(as_json, as_csv, output), **arguments)

    return with_output


def _format_cell(cell: Any) -> object:
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, list | tuple):
        return ", ".join(str(_format_cell(item)) for item in cell)
    return f"{cell:.3f}" if isinstance(cell, float) else "" if cell is None else cell
