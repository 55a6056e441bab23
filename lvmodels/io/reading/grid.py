"""Find the table in the rows of a text file or a sheet."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain, islice
from statistics import mode

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lvmodels.data.text.words import tidy
from lvmodels.errors import DataError
from lvmodels.io.reading.footer import FOOTER_ROWS, described, summary_rows
from lvmodels.io.reading.header import absent_header, found_header, given_header
from lvmodels.io.reading.rows import SAMPLE_ROWS, Numbered, Row
from lvmodels.io.reading.table import Column, refuse_duplicates

BATCH_ROWS = 500


def columns_of(
    rows: Iterator[Numbered], header: Sequence[int], names: Sequence[str]
) -> list[Column]:
    """The people's columns. The header is searched for unless its lines or names are given."""
    rows = (row for row in rows if "".join(row[1]).strip())
    opening = list(islice(rows, SAMPLE_ROWS + max(header, default=0)))
    if not opening:
        raise DataError("It is empty.")
    sample, names = [Row.of(row) for row in opening], [tidy(name) for name in names]
    if header:
        top, start = given_header(sample, header)
    else:
        top, start = absent_header(sample, names) if names else found_header(sample)
    if not (body := sample[start:]):
        raise DataError(f"It has no rows under the header on line {top.line}.")
    if names:
        _refuse_miscount(names, body)
        top = Row(top.line, names)
    refuse_duplicates(top.filled, "names" if names else f"line {top.line}")

    tail: deque[Numbered] = deque(maxlen=FOOTER_ROWS)
    cells = _cells_by_column(chain(opening[start:], rows), _width(top, body), tail)
    columns = [Column.of(top.at(at) or f"column {at + 1}", text) for at, text in enumerate(cells)]
    if not header and (footer := summary_rows([Row.of(row) for row in tail], body, columns)):
        warnings.warn(
            f"Left out as statistics of the rows above: {described(footer)}.", stacklevel=1
        )
        columns = [column.head(len(column.rows) - len(footer)) for column in columns]
    return [
        column
        for at, column in enumerate(columns)
        if top.at(at) or column.values.str.strip().ne("").any()
    ]


def _refuse_miscount(names: list[str], body: list[Row]) -> None:
    usual = mode(len(row.cells) for row in body)
    if len(names) > usual or all(any(row.cells[len(names) :]) for row in body):
        raise DataError(f"names lists {len(names)} columns, but its rows have {usual} cells.")


def _width(names: Row, body: list[Row]) -> int:
    """The number of cells that each row must have; either side may end in spare delimiters."""
    named = max(position for position, name in enumerate(names.cells, start=1) if name)
    usual = mode(len(row.cells) for row in body)
    spare = not any(any(row.cells[len(names.cells) :]) for row in body)
    return usual if usual >= named and spare else len(names.cells)


def _cells_by_column(
    rows: Iterable[Numbered], width: int, tail: deque[Numbered]
) -> Iterator[pd.Series]:
    """Each column's text. The last rows are also put in `tail`."""
    batches = []
    for batch in batched(rows, BATCH_ROWS, strict=False):
        for line, cells in batch:
            if len(cells) != width:
                raise DataError(
                    f"Line {line} should have {width} cells but has {len(cells)}. Look for "
                    "a stray delimiter or quote, a note under the table, or a cut-off file."
                )
        batches.append(pa.array([cells for _, cells in batch], pa.list_(pa.string(), width)))
        tail.extend(batch[-FOOTER_ROWS:])
    table = pa.chunked_array(batches)
    for position in range(width):
        yield pd.Series(pc.list_element(table, position), dtype="str")
