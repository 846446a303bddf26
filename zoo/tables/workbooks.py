"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from .layout import HEAD, Sheet, as_rows, find_header, headed
from .names import listed
from .numerals import table_mark
from .source import Source


def read_workbook(source: Source, wanted: Sequence[str]) -> Sheet:
    """The sheet that was asked for, or else the visible one that has the most of the wanted columns."""
    try:
        with CalamineWorkbook.from_path(source.path) as book:
            grids = {name: _grid(book, name, source) for name in _sheet_names(book, source.sheet)}
    except CalamineError as error:
        raise ValueError(f"it is not a workbook, or is damaged: {error!s:.200}") from None
    heads = {name: as_rows(grid.iloc[:HEAD]) for name, grid in grids.items() if not grid.empty}
    if not heads:
        raise ValueError("it is empty; a hidden sheet is read only if the option sheet names it")
    headers = {name: find_header(rows, wanted) for name, rows in heads.items()}
    most = max(header.matched for header in headers.values())
    name, *rivals = (name for name, header in headers.items() if header.matched == most)
    if rivals and most:
        raise ValueError(f"the sheets {listed([name, *rivals])} all have these columns; choose with the option sheet")
    sheet = headed(grids[name].iloc[headers[name].end :], headers[name], heads[name])
    return sheet._replace(mark=table_mark(cells.iloc[:50].tolist() for _, cells in sheet.table.items()))


def _sheet_names(book: CalamineWorkbook, sheet: str | int | None) -> list[str]:
    visible = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
    if sheet is None:
        return visible
    known = {str(number): name for number, name in enumerate(visible, 1)} | {name: name for name in book.sheet_names}
    if str(sheet) not in known:
        raise ValueError(f"there is no sheet {sheet!r:.60}; the sheets are {listed(book.sheet_names)}")
    return [known[str(sheet)]]


def _grid(book: CalamineWorkbook, name: str, source: Source) -> pd.DataFrame:
    """A sheet's cells by row number, with a cell that is merged down a column repeated in each of its rows."""
    has_merges = source.path.suffix.lower() != ".ods"  # calamine cannot see those of OpenDocument
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]  # a merge may lie beyond the cells that are filled
    grid = pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name="row"), dtype=object)
    return grid.iloc[source.skip_rows or 0 :]
