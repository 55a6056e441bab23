"""Rows of a text file or a sheet, and what makes a cell resemble the others in its column."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from lvmodels.data.text.dates import DATE
from lvmodels.data.text.numbers import NUMBER
from lvmodels.data.text.words import tidy

SAMPLE_ROWS = 100
FIGURE = re.compile(f"{NUMBER}|{DATE}")
DIGITS = re.compile(r"\d+")

type Numbered = tuple[int, list[str]]  # a line number and the cells on that line


class Row(NamedTuple):
    line: int
    cells: list[str]

    @classmethod
    def of(cls, numbered: Numbered) -> Self:
        return cls(numbered[0], [tidy(cell) for cell in numbered[1]])

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def at(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


def filled_at(rows: Iterable[Row], position: int) -> list[str]:
    return [cell for row in rows if (cell := row.at(position))]


def is_figure(cell: str) -> bool:
    """Whether the cell is a number or a date."""
    return FIGURE.fullmatch(cell) is not None


def resembles(cell: str, column: Sequence[str]) -> bool:
    """Whether the column has this cell, or one that differs only in digits, as IDs do."""
    if not DIGITS.search(cell):
        return cell in column
    shape = DIGITS.sub("0", cell)
    return any(DIGITS.sub("0", other) == shape for other in column)
