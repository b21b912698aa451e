"""The packing of sparse sheets, which all workbook formats share.

calamine allocates the whole rectangle around a sheet's cells: 550 GB for one cell at XFD1048576. So the cells
of a sparse sheet are first rewritten into consecutive positions, and their coordinates are kept separately.
"""

from array import array
from typing import NamedTuple

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.limits import check_count
from lsa_pipeline.sources.tabular.excel.presentation import SheetPresentation

PACKED_WIDTH = 256  # the column count of an XLS sheet
_MAX_COLUMN_COUNT = 16_384
_DENSE_PADDING_CELLS = 2_000_000  # for all the sheets of a workbook


class CellCoordinates:
    """The original zero-based row and column of each packed cell."""

    def __init__(self) -> None:
        self.rows, self.columns = array("q"), array("q")

    def add_cell(self, row: int, column: int) -> tuple[int, int]:
        """Return the cell's packed row and column."""
        if column >= _MAX_COLUMN_COUNT:
            check_count("columns", column + 1, _MAX_COLUMN_COUNT)
        self.rows.append(row)
        self.columns.append(column)
        return divmod(len(self.rows) - 1, PACKED_WIDTH)


class PackedWorkbook(NamedTuple):
    data: bytes
    coordinates: dict[int, CellCoordinates]  # by sheet index, of the packed sheets only
    presentations: dict[int, SheetPresentation]  # by sheet index


class WorkbookBudget:
    """Running totals over all sheets. `add_usage` raises UnreadableFileError when one exceeds its limit."""

    def __init__(self, stored_bytes: int, sheet_count: int) -> None:
        self._max_cells = limits.MAX_WORKBOOK_CELLS.compute_limit(stored_bytes)
        self._max_text_bytes = min(
            limits.MAX_WORKBOOK_BYTES.compute_limit(stored_bytes), limits.MAX_DECOMPRESSED_BYTES
        )
        self._padding_cells = _DENSE_PADDING_CELLS // max(sheet_count, 1)
        self.max_sheet_text_bytes = self._max_text_bytes // max(sheet_count, 1)
        self._cell_count = self._text_bytes = 0

    def add_usage(self, cell_count: int = 0, text_bytes: int = 0) -> None:
        self._cell_count += cell_count
        check_count("cells", self._cell_count, self._max_cells)
        self._text_bytes += text_bytes
        check_count("bytes of text in its cells", self._text_bytes, self._max_text_bytes)

    def is_sparse(self, cell_count: int, row_count: int, column_count: int) -> bool:
        # Each column of a dense sheet has a fixed cost, so a wide one gets no padding.
        padding_cells = self._padding_cells if column_count <= PACKED_WIDTH else 0
        return row_count * column_count > 2 * cell_count + padding_cells
