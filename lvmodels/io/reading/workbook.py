"""Excel and OpenDocument workbooks."""

import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetVisibleEnum,
)

from lvmodels.data.text.numbers import evident_mark
from lvmodels.data.text.words import as_text
from lvmodels.errors import DataError
from lvmodels.io.reading.grid import columns_of
from lvmodels.io.reading.table import Table


def read_workbook(
    path: Path,
    header: Sequence[int] = (),
    names: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | int | None = None,
) -> Table:
    try:
        with CalamineWorkbook.from_path(path) as book:
            chosen = _only_table(book) if sheet is None else _named_sheet(book, sheet)
            rows = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise DataError(f"It is damaged, locked or not a workbook ({error}).") from None
    decimal = decimal or evident_mark(map(_text_cells, zip(*rows, strict=True)), ".")
    text = ([_cell_text(cell, decimal) for cell in row] for row in rows)
    return Table(columns_of(enumerate(text, start=1), header, names), decimal)


def _named_sheet(book: CalamineWorkbook, sheet: str | int) -> CalamineSheet:
    names = book.sheet_names
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        sheet = names[sheet]
    if str(sheet) not in names:
        raise DataError(f"It has no sheet {sheet!r}, only {', '.join(map(repr, names))}.")
    return book.get_sheet_by_name(str(sheet), load_merged_cells=False)


def _only_table(book: CalamineWorkbook) -> CalamineSheet:
    """The one visible sheet that holds more than notes."""
    sheets = [
        _named_sheet(book, about.name)
        for about in book.sheets_metadata
        if about.visible == SheetVisibleEnum.Visible
    ]
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1:
        names = ", ".join(repr(sheet.name) for sheet in tables)
        raise DataError(f"It has tables on the sheets {names}. Choose one with sheet=.")
    return tables[0] if tables else _named_sheet(book, 0)


def _text_cells(column: Sequence[object]) -> pd.Series:
    return pd.Series(list({cell for cell in column if isinstance(cell, str)}), dtype="str")


def _cell_text(cell: object, decimal: str | None) -> str:
    """The cell as in a CSV file, since numbers and words mix in a sheet's columns too."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        text = as_text(cell).replace(".", decimal or ",")
        # Where text leaves the mark in doubt, a true number must not look like 1,234 or 1,2.
        return text + "000" if decimal is None and re.search(r",\d{1,3}$", text) else text
    return cell.value if isinstance(cell, CellError) else str(cell)
