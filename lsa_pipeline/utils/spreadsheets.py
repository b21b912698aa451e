"""Serialization of tables as CSV and XLSX files, with protection against formula injection."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

import msgspec

from lsa_pipeline.errors import InputError

Rows = Iterable[Sequence[object]]

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_LENGTH = 1_048_576, 16_384, 32_767


def _to_cell_value(value: object) -> str | float | None:
    """Convert `value` to a number or a string, or to None for an empty cell."""
    if hasattr(value, "tolist"):  # NumPy scalars and arrays
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return "; ".join(str(_to_cell_value(item)) for item in value)
    return msgspec.json.encode(value).decode() if isinstance(value, dict) else str(value)


def serialize_csv(header: Sequence[str], rows: Rows) -> bytes:
    """Return UTF-8 CSV. A string that a spreadsheet would evaluate is prefixed with an apostrophe."""
    writer = csv.writer(stream := io.StringIO())
    for row in (header, *rows):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell
            for cell in map(_to_cell_value, row)
        )
    return stream.getvalue().encode()


def serialize_xlsx(header: Sequence[str], rows: Rows) -> bytes:
    """Return a workbook with one sheet, in which every string is a cell of type string.

    Raises:
        InputError: The table exceeds one of Excel's limits.
    """
    from xlsxwriter import Workbook

    with Workbook(stream := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet, bold = workbook.add_worksheet(), workbook.add_format({"bold": True})
        for row_index, row in enumerate((header, *rows)):
            for column_index, cell in enumerate(map(_to_cell_value, row)):
                write_cell = sheet.write_string if isinstance(cell, str) else sheet.write
                if write_cell(row_index, column_index, cell, None if row_index else bold):
                    raise InputError(
                        f"Row {row_index + 1:,} does not fit a sheet, which is limited to {_MAX_ROWS:,} "
                        f"rows, {_MAX_COLUMNS:,} columns and {_MAX_CELL_LENGTH:,} characters in a cell. "
                        "Use CSV."
                    )
        sheet.freeze_panes(1, 0)
        sheet.autofit(480)
    return stream.getvalue()


def serialize_spreadsheet(file_name: str, header: Sequence[str], rows: Rows) -> bytes:
    """Serialize a table in the format that the extension of `file_name` selects: .csv or .xlsx."""
    if file_name.lower().endswith(".xlsx"):
        return serialize_xlsx(header, rows)
    if file_name.lower().endswith(".csv"):
        # Without the byte order mark, Excel decodes the file with the system's code page.
        return b"\xef\xbb\xbf" + serialize_csv(header, rows)
    raise InputError(f"Expected a file name that ends in .csv or .xlsx, found {file_name!r}.")
