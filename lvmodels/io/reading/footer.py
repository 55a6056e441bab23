"""Find rows of means, totals and notes under a table, by their arithmetic and their labels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from lvmodels.errors import DataError
from lvmodels.io.reading.missing import PLACEHOLDERS
from lvmodels.io.reading.numbers import typed_number
from lvmodels.io.reading.rows import DIGITS, Row, filled_at, is_figure, resembles
from lvmodels.io.reading.table import Column

FOOTER_ROWS = 15
COLUMNS_CHECKED = 8
FEWEST_PEOPLE = 5  # among fewer, a person's answers are often the others' mean or sum
# Other labels, in any language, are known by the arithmetic of their rows.
STATISTIC = re.compile(
    r"(?:(?:grand |sub)?totals?|sum(?:me|a)?|somme|gesamt|means?|average|avg|mittelwert|moyenne"
    r"|median?|mode|m|sd|std\.? ?(?:dev\w*)?|standard ?\w+|variance|n|count|anzahl"
    r"|min(?:imum)?|max(?:imum)?)[.:]?",
    re.IGNORECASE,
)
FIRST_NAMES = {"max", "min", "m", "n"}  # or initials
N_STATISTICS = 9


class Check(NamedTuple):
    """How a row's numbers relate to those of the people above it."""

    matches: bool  # they are one statistic of their columns
    is_computed: bool  # and nobody else has such numbers, so that it is no coincidence
    is_impossible: bool  # they lie outside their columns' range or between their whole numbers


def summary_rows(tail: list[Row], sample: list[Row], columns: list[Column]) -> list[Row]:
    """The last rows, if they are beyond doubt statistics of the rest. A doubt is refused."""
    n_rows = len(columns[0].rows)
    suspects: list[Row] = []
    for row in reversed(tail[-(n_rows - 1) :] if n_rows > 1 else []):
        if _is_person(row, [other for other in sample if other.line < row.line]):
            break
        suspects.insert(0, row)
    numbers = _Numbers(columns)
    for place, first in enumerate(suspects):
        footer = suspects[place:]
        people = [other for other in sample if other.line < first.line]
        n_people, label = n_rows - len(footer), _label(first)
        is_foreign = _stands_for_an_id(first, people)
        is_named = bool(STATISTIC.fullmatch(label))
        is_bare = first.filled == [label]
        if not (is_foreign or is_named or _has_new_numbers(first, people)):
            continue
        check = numbers.check(first, n_people)
        if not is_foreign and label.lower() in FIRST_NAMES and len(footer) == 1:
            is_named = False
        if not (
            check.is_computed
            or (is_named and (is_foreign or check.matches))
            or ((is_named or is_foreign) and (check.is_impossible or is_bare))
        ):
            continue
        if (check.is_computed or (is_named and is_foreign and len(footer) > 1)) and all(
            (STATISTIC.fullmatch(_label(row)) or _stands_for_an_id(row, people))
            and numbers.check(row, n_people).matches
            for row in footer
        ):
            return footer
        raise DataError(
            f"The end of the table, {described(footer)}, seems to hold summaries or notes. "
            "Delete them; if they are people, give the line of the names, as in header=1, to read "
            "every row under it."
        )
    return []


def described(rows: Sequence[Row]) -> str:
    return ", ".join(f"line {row.line} ({_label(row) or row.filled[0]!r})" for row in rows)


def _label(row: Row) -> str:
    words = (cell for cell in row.filled if cell.lower() not in PLACEHOLDERS)
    return next((word for word in words if not is_figure(word)), "")


def _is_person(row: Row, above: list[Row]) -> bool:
    """Whether the row starts as the others do, or gives one of their answers in words."""
    first, label = row.cells[0], _label(row)
    if STATISTIC.fullmatch(label) and label not in filled_at(above, row.cells.index(label)):
        return False
    if not re.fullmatch(r"-?\d+[.,]\d+", first) and resembles(first, filled_at(above, 0)):
        return True
    return any(
        cell in filled_at(above, position)
        for position, cell in enumerate(row.cells)
        if cell and cell.lower() not in PLACEHOLDERS and not is_figure(cell)
    )


def _stands_for_an_id(row: Row, people: list[Row]) -> bool:
    """Whether the row has a label, where each person starts with a number or code of their own."""
    ids = filled_at(people, 0)
    are_ids = len(set(ids)) == len(people) > 1 and all(map(DIGITS.search, ids))
    return are_ids and bool(_label(row)) and row.filled[0] == _label(row)


def _has_new_numbers(row: Row, people: list[Row]) -> bool:
    """A cheap test, which spares most files the arithmetic."""
    new = (
        cell
        for position, cell in enumerate(row.cells)
        if is_figure(cell) and not any(other.at(position) == cell for other in people)
    )
    return next(new, None) is not None and next(new, None) is not None


class _Numbers:
    """The numbers of the columns, each parsed when it is first needed."""

    def __init__(self, columns: list[Column]) -> None:
        self._columns = columns
        self._parsed: dict[int, np.ndarray] = {}

    def check(self, row: Row, n_people: int) -> Check:
        cells = [(at, cell) for at, cell in enumerate(row.cells) if typed_number(cell) is not None]
        if not cells:
            return Check(False, False, False)
        compared = [_compared(cell, self._of(at, n_people)) for at, cell in cells[:COLUMNS_CHECKED]]
        matching, new, impossible = (np.array(part) for part in zip(*compared, strict=True))
        best = matching[:, matching.sum(axis=0).argmax()]
        matches = bool(best.mean() >= 2 / 3)
        is_computed = matches and n_people >= FEWEST_PEOPLE and bool((best & new).sum() > 1)
        return Check(matches, is_computed, bool(impossible.mean() > 0.5))

    def _of(self, position: int, n_people: int) -> np.ndarray:
        column = self._columns[position]
        if position not in self._parsed:
            text = column.values.str.replace(",", ".")
            self._parsed[position] = pd.to_numeric(text, errors="coerce").to_numpy(float)
        numbers = self._parsed[position][column.rows[:n_people]]
        return numbers[np.isfinite(numbers)]


def _compared(cell: str, above: np.ndarray) -> tuple[np.ndarray, bool, bool]:
    """Which statistics the cell equals, whether it is new to its column, and out of its reach."""
    value = typed_number(cell.replace(",", ".")) or typed_number(cell) or 0.0
    if len(above) < 2:
        return np.zeros(N_STATISTICS, bool), True, len(above) == 0
    low, high, sd = above.min(), above.max(), above.std(ddof=1)
    statistics = [above.mean(), sd, above.std(), sd**2, above.sum(), len(above)]
    statistics += [np.median(above), low, high]
    decimals = re.search(r"[.,](\d*)$", cell)
    rounding = 0.5 * 10.0 ** -len(decimals[1] if decimals else "")
    # Rounded as coarsely as the answers are, a mean would equal too many of them.
    matching = np.isclose(statistics, value, rtol=1e-9, atol=rounding if rounding < sd / 5 else 0)
    is_between = value % 1 != 0 and not (above % 1).any()
    return matching, value not in above, is_between or not low <= value <= high
