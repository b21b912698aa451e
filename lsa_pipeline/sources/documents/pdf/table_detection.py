"""Grouping horizontally adjacent text on a page, as in a table, into rows of cells."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from lsa_pipeline.sources.documents.page_geometry import Cell, Line
from lsa_pipeline.sources.documents.text_structure import is_list_item

_MAX_CELL_LINE_SPACING = 1.35  # between the baselines within one cell, relative to the font size

type TableRow = list[list[str]]  # the lines of each cell
type _Column = tuple[float, float]  # its left and right edges


def _list_cells(line: Line) -> tuple[Cell, ...]:
    return line.cells or (Cell(line.text, line.left, line.right),)


@dataclass
class _Table:
    lines: list[Line] = field(default_factory=list)
    columns: list[_Column] = field(default_factory=list)  # sorted

    def _find_overlapping_columns(self, cell: Cell) -> list[_Column]:
        return [(left, right) for left, right in self.columns if cell.left < right and left < cell.right]

    def try_add_line(self, line: Line) -> bool:
        """Add `line` and return True if it is below the table's lines and aligned with its columns."""
        overlaps = list(map(self._find_overlapping_columns, _list_cells(line)))
        used_columns = [column for columns in overlaps for column in columns]
        if self.lines and not (max(map(len, overlaps)) < 2 and self._is_continuation(line, used_columns)):
            return False
        widened_columns = [
            (min(cell.left, columns[0][0]), max(cell.right, columns[0][1]))
            if columns
            else (cell.left, cell.right)
            for cell, columns in zip(_list_cells(line), overlaps, strict=True)
        ]
        self.columns = sorted(
            [*(column for column in self.columns if column not in used_columns), *widened_columns]
        )
        self.lines.append(line)
        return True

    def _is_continuation(self, line: Line, used_columns: list[_Column]) -> bool:
        previous = self.lines[-1]
        spacing = (line.y - previous.y) / line.font_size
        if not 0.5 < spacing < 4 or len(set(used_columns)) < len(used_columns):
            return False
        # A line without cells may be body text after the table, unless it is closely spaced or indented.
        is_inside = spacing < _MAX_CELL_LINE_SPACING or line.left >= self.columns[0][1]
        return bool(line.cells or (used_columns and is_inside and line.font_size == previous.font_size))

    def iter_rows(self) -> Iterator[tuple[Line, TableRow]]:
        """Yield each row with its first line."""
        grid = [
            {self.columns.index(self._find_overlapping_columns(cell)[0]): cell for cell in _list_cells(line)}
            for line in self.lines
        ]
        # A centered header may not overlap the short cells below it.
        columns = sorted({column for cells in grid[1:] for column in cells})
        if len(columns) == len(grid[0]):
            grid[0] = dict(zip(columns, grid[0].values(), strict=True))
        columns, start = sorted({*columns, *grid[0]}), 0
        for stop in range(1, len(grid) + 1):
            if stop == len(grid) or self._is_row_start(grid, start, stop, columns[0]):
                row = [
                    [cells[column].text for cells in grid[start:stop] if column in cells]
                    for column in columns
                ]
                yield self.lines[start], row
                start = stop

    def _is_row_start(self, grid: list[dict[int, Cell]], start: int, index: int, first_column: int) -> bool:
        """Whether line `index` starts a row, instead of continuing the row that starts at line `start`.

        The default is a new row, because merging rows would separate values from their labels.
        """
        line, cells, previous_cells = self.lines[index], grid[index], grid[index - 1]
        if line.y - self.lines[index - 1].y > _MAX_CELL_LINE_SPACING * line.font_size:
            is_below_header = index == 1 and self.lines[0].font_weight > 500
            return first_column in cells or is_below_header or (len(cells) > 1 and index == start + 1)
        if first_column not in cells:
            return False
        if list_columns := [column for column, cell in grid[start].items() if is_list_item(cell.text)]:
            return list_columns == [first_column] and is_list_item(cells[first_column].text)
        if len(cells) == 1:
            return (
                first_column not in previous_cells
                or previous_cells[first_column].text.endswith(".")
                or is_list_item(cells[first_column].text)
            )
        # In a column whose cells start in lowercase, a lowercase line is no evidence of wrapping.
        return not any(
            self._is_wrapped(previous_cells[column], cells[column], column, line.font_size)
            for column, first_cell in grid[start].items()
            if not first_cell.text[0].islower() and column in cells and column in previous_cells
        )

    def _is_wrapped(self, previous: Cell, cell: Cell, column: int, font_size: float) -> bool:
        next_word_width = (len(cell.text.partition(" ")[0]) + 1) * font_size * 0.6
        is_full = " " in previous.text and previous.right + next_word_width > self.columns[column][1]
        return previous.text[-1] in ",-" or (is_full and cell.text[0].islower() and previous.text[-1] != ".")


def group_table_rows(lines: list[Line]) -> Iterator[tuple[Line, TableRow | None]]:
    """Yield each line outside a table with None, and each table row with its first line."""
    table = None
    for line in lines:
        if table and table.try_add_line(line):
            continue
        if table:
            yield from table.iter_rows()
        table = _Table() if line.cells else None
        if table:
            table.try_add_line(line)
        else:
            yield line, None
    if table:
        yield from table.iter_rows()
