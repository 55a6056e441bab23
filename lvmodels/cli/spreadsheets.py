"""CSV files that a spreadsheet shows as they were written, and never runs."""

import re
import warnings
from pathlib import Path

import pandas as pd

from lvmodels.data.text.words import tidy

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA_START = re.compile(r"""(?:^|(?<=;))(?=['"\s]*[=+\-@])""")
_HARMLESS = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|=~|-")


def inert(cell: object) -> object:
    """Text that would be run as a formula gets the apostrophe that marks text in spreadsheets."""
    if not isinstance(cell, str) or _HARMLESS.fullmatch(cell):
        return cell
    return _FORMULA_START.sub("'", cell)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Without the index, and with the byte order mark that tells Excel it is UTF-8."""
    table = table.copy(deep=False)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(place, table.iloc[:, place].map(inert))
    header = [inert(name) for name in table.columns]
    table.to_csv(path, index=False, header=header, encoding="utf-8-sig", lineterminator="\r\n")


def write_scores(scores: pd.DataFrame, data: pd.DataFrame, id: str | None, path: Path) -> None:
    """A row per row of the data, `with_ids`."""
    write_table(with_ids(scores, data, id), path)


def with_ids(table: pd.DataFrame, data: pd.DataFrame, id: str | None) -> pd.DataFrame:
    """A table on the data's index, led by each row's ID or else its number."""
    first = data.index.to_series(name="row") if id is None else data[tidy(id)]
    if formulas := [value for value in first.dropna() if inert(value) != value]:
        warnings.warn(
            f"{len(formulas)} ID(s) such as {formulas[0]!r} would run as spreadsheet formulas, "
            f"so scores.csv has {inert(formulas[0])} instead. Its rows are in the file's order.",
            stacklevel=2,
        )
    return pd.concat([first, table], axis=1)
