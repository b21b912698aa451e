"""Writers of one sheet with merged, hidden and formatted cells, in each workbook format."""

import struct
import zipfile
from dataclasses import dataclass, field

import openpyxl
import xlwt
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter


@dataclass(frozen=True)
class Cell:
    value: object
    number_format: str = "General"
    displayed: str = ""  # ODS stores it
    is_struck: bool = False


@dataclass
class SheetSpec:
    rows: list  # of values or cells; None is an empty cell
    merged: list = field(default_factory=list)  # zero-based (top, bottom, left, right)
    hidden_rows: tuple = ()
    hidden_columns: tuple = ()

    def get_cells(self):
        return {
            (row, column): value if isinstance(value, Cell) else Cell(value, displayed=str(value))
            for row, values in enumerate(self.rows)
            for column, value in enumerate(values)
            if value is not None
        }


def write_archive(path, parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def write_xlsx_sheet(path, spec):
    book = openpyxl.Workbook()
    sheet = book.active
    for (row, column), cell in spec.get_cells().items():
        target = sheet.cell(row + 1, column + 1, cell.value)
        target.number_format, target.font = cell.number_format, Font(strike=cell.is_struck)
    for top, bottom, left, right in spec.merged:
        sheet.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    for row in spec.hidden_rows:
        sheet.row_dimensions[row + 1].hidden = True
    for column in spec.hidden_columns:
        sheet.column_dimensions[get_column_letter(column + 1)].hidden = True
    book.save(path)
    return path


def write_xls_sheet(path, spec):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for (row, column), cell in spec.get_cells().items():
        value = xlwt.Formula(cell.value[1:]) if str(cell.value).startswith("=") else cell.value
        sheet.write(
            row, column, value, xlwt.easyxf(f"font: struck_out {cell.is_struck:d}", cell.number_format)
        )
    sheet.merged_ranges.extend(spec.merged)
    for row in spec.hidden_rows:
        sheet.row(row).hidden = True
    for column in spec.hidden_columns:
        sheet.col(column).hidden = True
    book.save(path)
    return path


def write_ods_sheet(path, spec):
    cells, width = spec.get_cells(), max(map(len, spec.rows))
    spans = {
        (top, left): f' table:number-rows-spanned="{bottom - top + 1}"'
        f' table:number-columns-spanned="{right - left + 1}"'
        for top, bottom, left, right in spec.merged
    }

    def format_cell(position):
        if not (cell := cells.get(position)):
            return "<table:table-cell/>"
        if str(cell.value).startswith("="):
            return f'<table:table-cell table:formula="of:{cell.value}"/>'
        value_type = '"string"' if isinstance(cell.value, str) else f'"float" office:value="{cell.value}"'
        attributes = spans.get(position, "") + ' table:style-name="struck"' * cell.is_struck
        paragraph = f"<text:p>{cell.displayed or cell.value}</text:p>"
        return f"<table:table-cell office:value-type={value_type}{attributes}>{paragraph}</table:table-cell>"

    hidden = ' table:visibility="collapse"'
    xml = (
        '<office:automatic-styles><style:style style:name="struck">'
        '<style:text-properties style:text-line-through-style="solid"/></style:style>'
        '</office:automatic-styles><table:table table:name="Data">'
    )
    xml += "".join(
        f"<table:table-column{hidden * (index in spec.hidden_columns)}/>" for index in range(width)
    )
    for row in range(len(spec.rows)):
        content = "".join(format_cell((row, column)) for column in range(width))
        xml += f"<table:table-row{hidden * (row in spec.hidden_rows)}>{content}</table:table-row>"
    parts = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "META-INF/manifest.xml": "<m/>"}
    return write_archive(path, parts | {"content.xml": xml + "</table:table>"})


def pack_xlsb_record(record_type, payload=b""):
    header = [record_type] if record_type < 128 else [record_type & 127 | 128, record_type >> 7]
    return bytes([*header, len(payload)]) + payload


def pack_xlsb_text(value):
    return struct.pack("<I", len(value)) + value.encode("utf-16-le")


def write_xlsb_sheet(path, spec):
    pack, cells = pack_xlsb_record, spec.get_cells()
    styles = list(dict.fromkeys((cell.number_format, cell.is_struck) for cell in cells.values()))
    count = struct.pack("<I", len(styles))
    style_records = [
        pack(615, count),
        *(
            pack(44, struct.pack("<H", 164 + index) + pack_xlsb_text(code))
            for index, (code, _) in enumerate(styles)
        ),
        *(pack(43, struct.pack("<HH", 220, flags)) for flags in (0, 8)),
        pack(617, count),
        *(pack(47, struct.pack("<2xHH10x", 164 + index, font)) for index, (_, font) in enumerate(styles)),
    ]
    records = [pack(148, bytes(16))]
    records += [pack(60, struct.pack("<4IH", index, index, 2000, 0, 1)) for index in spec.hidden_columns]
    records.append(pack(145))
    for (row, column), cell in cells.items():
        records.append(pack(0, struct.pack("<I7xB5x", row, 0x10 * (row in spec.hidden_rows))))
        head = struct.pack("<II", column, styles.index((cell.number_format, cell.is_struck)))
        is_text = isinstance(cell.value, str)
        records.append(
            pack(6, head + pack_xlsb_text(cell.value))
            if is_text
            else pack(5, head + struct.pack("<d", cell.value))
        )
    records += [pack(146), *(pack(176, struct.pack("<4I", *bounds)) for bounds in spec.merged)]
    sheet_record = pack(156, struct.pack("<II", 0, 1) + pack_xlsb_text("r1") + pack_xlsb_text("Data"))
    links = '<Relationships><Relationship Id="r1" Target="worksheets/sheet1.bin"/></Relationships>'
    parts = {
        "xl/workbook.bin": sheet_record + pack(144) + pack(132),
        "xl/_rels/workbook.bin.rels": links,
        "xl/styles.bin": b"".join(style_records),
        "xl/worksheets/sheet1.bin": b"".join(records),
    }
    return write_archive(path, parts)


SHEET_WRITERS = {
    "xlsx": write_xlsx_sheet,
    "xls": write_xls_sheet,
    "ods": write_ods_sheet,
    "xlsb": write_xlsb_sheet,
}
