"""Find the table in the rows of a text file or a sheet."""

import re
from collections.abc import Iterator, Sequence
from itertools import batched, chain, islice, takewhile
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lvmodels.errors import DataError
from lvmodels.io.reading.numbers import is_number
from lvmodels.io.reading.table import Column, refuse_duplicates, tidy

SAMPLE_ROWS = 100
BATCH_ROWS = 500
QUALTRICS_CAPTIONS = {"Response ID", "ResponseID", "Start Date"}
SUMMARY = re.compile(r"(grand )?totals?:?|sum|mean|average|summe|gesamt|mittelwert", re.IGNORECASE)

type Numbered = tuple[int, list[str]]  # a line number and the cells on that line


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def columns_of(rows: Iterator[Numbered], header: Sequence[int]) -> list[Column]:
    """The columns under the header, which is searched for unless its lines are given."""
    rows = (row for row in rows if "".join(row[1]).strip())
    opening = list(islice(rows, SAMPLE_ROWS + max(header, default=0)))
    if not opening:
        raise DataError("It is empty.")
    sample = [Row(line, [tidy(cell) for cell in cells]) for line, cells in opening]
    names, start = _given_header(sample, header) if header else _found_header(sample)
    refuse_duplicates(names.filled, f"line {names.line}")
    if start == len(sample):
        raise DataError(f"It has no rows under the header on line {names.line}.")

    cells = _cells_by_column(chain(opening[start:], rows), _width(names, sample[start:]))
    columns = []
    for position, text in enumerate(cells):
        name = names.cells[position] if position < len(names.cells) else ""
        column = Column.of(name or f"column {position + 1}", text)
        if name or column.values.str.strip().ne("").any():
            columns.append(column)
    if not header:
        _refuse_summary_row(columns)
    return columns


def _given_header(sample: list[Row], lines: Sequence[int]) -> tuple[Row, int]:
    """The row of names, and the position in the sample at which the data start."""
    for row in sample:
        if row.line == lines[0]:
            return row, sum(other.line <= max(lines) for other in sample)
    raise DataError(f"header names line {lines[0]}, but no row starts there.")


def _found_header(sample: list[Row]) -> tuple[Row, int]:
    """As `_given_header`: the fullest row above the first that holds answers."""
    half = max(len(row.filled) for row in sample) / 2

    def above_data(row: Row) -> bool:
        return len(row.filled) <= max(half, 2) or _could_be_names(row, sample)

    wide = [row for row in sample if len(row.filled) > half]
    candidates = [wide[0], *takewhile(above_data, wide)]
    names = max(candidates, key=lambda row: len(row.filled))
    if sum(map(is_number, names.filled)) > len(names.filled) / 2:
        raise DataError(
            f"Line {names.line} holds numbers where the column names should be. Add a row of "
            f"names, or give the line that has them, as in header={names.line}."
        )
    start = sample.index(names) + 1
    start += _qualtrics_rows(sample[start : start + 2])
    _refuse_second_header(names, sample[start:])
    return names, start


def _could_be_names(row: Row, sample: list[Row]) -> bool:
    """Whether no cell is a number or comes back in its column, as answers do."""
    cells = {(position, cell) for position, cell in enumerate(row.cells) if cell}
    return not any(map(is_number, row.filled)) and all(
        cells.isdisjoint(enumerate(other.cells)) for other in sample if other is not row
    )


def _qualtrics_rows(rows: list[Row]) -> int:
    """How many of the rows under the names are Qualtrics' question texts and import IDs."""
    for count, row in enumerate(rows, start=1):
        if row.filled[0].startswith('{"ImportId"'):
            return count
    return int(bool(rows) and not QUALTRICS_CAPTIONS.isdisjoint(rows[0].cells))


def _refuse_second_header(names: Row, body: list[Row]) -> None:
    """Refuse a first row with different words where all others have numbers."""
    if len(body) < 2 or any(map(is_number, body[0].filled)):
        return
    first, *others = body
    captions = {
        cell
        for cell, *below in zip(first.cells, *(row.cells for row in others), strict=False)
        if cell and sum(map(is_number, below)) > len(below) / 2
    }
    if len(captions) > 1:
        raise DataError(
            f"Line {first.line} has words such as {min(captions)!r} above columns of numbers. "
            f"If it belongs to the header, give header=[{names.line}, {first.line}] with the "
            f"line of the names first; if it holds answers, give header={names.line}."
        )


def _refuse_summary_row(columns: list[Column]) -> None:
    """Refuse a last row of totals, which would pass for a respondent."""
    for column in columns:
        last = column.rows[-1]
        if word := column.values.iloc[last].strip():
            if SUMMARY.fullmatch(word) and np.count_nonzero(column.rows == last) == 1:
                raise DataError(
                    f"The last row starts with {word!r}, so it seems to sum up the others. "
                    "Delete it; if it is a respondent, give header to read every row below."
                )
            return


def _width(names: Row, body: list[Row]) -> int:
    """The number of cells that each row must have; either side may end in spare delimiters."""
    named = max(position for position, name in enumerate(names.cells, start=1) if name)
    usual = mode(len(row.cells) for row in body)
    spare = not any(any(row.cells[len(names.cells) :]) for row in body)
    return usual if usual >= named and spare else len(names.cells)


def _cells_by_column(rows: Iterator[Numbered], width: int) -> Iterator[pd.Series]:
    batches = []
    for batch in batched(rows, BATCH_ROWS, strict=False):
        for line, cells in batch:
            if len(cells) != width:
                raise DataError(
                    f"Line {line} should have {width} cells but has {len(cells)}. Look for "
                    "a stray delimiter or quote, a note under the table, or a cut-off file."
                )
        batches.append(pa.array([cells for _, cells in batch], pa.list_(pa.string(), width)))
    table = pa.chunked_array(batches)
    for position in range(width):
        yield pd.Series(pc.list_element(table, position), dtype="str")
