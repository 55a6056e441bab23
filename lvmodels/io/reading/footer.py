"""Find rows of means, totals and notes under a table, by their arithmetic and their labels."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from lvmodels.data.text.numbers import numbers_in, typed_number
from lvmodels.data.text.words import PLACEHOLDERS
from lvmodels.errors import DataError
from lvmodels.io.reading.rows import DIGITS, Row, filled_at, is_figure, resembles
from lvmodels.io.reading.table import Column

FOOTER_ROWS, UNMARKED_ROWS = 15, 4
N_CHECKED = 8  # columns
FEWEST_PEOPLE = 5  # among fewer, a person's answers are often the others' mean or sum
# Other labels, in any language, are known by the arithmetic of their rows.
STATISTIC = re.compile(
    r"(?:(?:grand |sub)?totals?|sum(?:me|a)?|somme|gesamt|means?|average|avg|mittelwert|moyenne"
    r"|median?|mode|m|sd|std\.? ?(?:dev\w*)?|standard ?\w+|variance|n|count|anzahl"
    r"|min(?:imum)?|max(?:imum)?)[.:]?",
    re.IGNORECASE,
)
FIRST_NAMES = {"max", "min", "m", "n"}  # or initials
POSITION = re.compile("median|mode|min|max", re.IGNORECASE)
N_MOMENTS, N_STATISTICS = 6, 9


class Check(NamedTuple):
    """How a row's numbers relate to those of the people above it."""

    matches: bool  # they are one statistic of their columns
    is_computed: bool  # and nobody else has such numbers, so that it is no coincidence
    is_impossible: bool  # they lie far outside their columns' range or between their whole numbers


def summary_rows(tail: list[Row], sample: list[Row], columns: list[Column]) -> list[Row]:
    """The last rows, if they are beyond doubt statistics of the rest. A doubt is refused."""
    n_rows = len(columns[0].rows)
    suspects: list[Row] = []
    for row in islice(reversed(tail), n_rows - 1):
        if _is_person(row, _above(row, sample)):
            break
        suspects.insert(0, row)
    numbers_at = cache(lambda position: _numbers(columns[position]))
    for place, first in enumerate(suspects):
        footer, people = suspects[place:], _above(first, sample)
        check = partial(_check, numbers_at, n_people=n_rows - len(footer))
        if not _starts_footer(footer, people, check):
            continue
        is_labelled = len(footer) > 1 or (
            _is_named(first) and _label(first).lower() not in FIRST_NAMES
        )
        is_sure = check(first).is_computed or (is_labelled and _is_odd(first, people))
        if is_sure and all(
            _label(row) and (_is_named(row) or _is_odd(row, people)) and check(row).matches
            for row in footer
        ):
            return footer
        raise DataError(
            f"The end of the table, {described(footer)}, seems to hold summaries or notes. "
            "Delete them; if they are people, give the line of the names, as in header=1, to read "
            "every row under it."
        )
    return []


def _starts_footer(rows: list[Row], people: list[Row], check: Callable[..., Check]) -> bool:
    """Whether the first row is no person, by its label, its first cell and its numbers."""
    first, *others = rows
    is_odd, label = _is_odd(first, people), _label(first)
    is_first_name = label.lower() in FIRST_NAMES and not (others and _is_named(others[0]))
    is_named = _is_named(first) and (is_odd or not is_first_name)
    if first.filled == [label]:
        return is_named or (is_odd and _are_ids(filled_at(people, 0)))
    if is_named or is_odd:
        numbers = check(first)
        return (is_named and is_odd) or numbers.matches or numbers.is_impossible
    # Its numbers are the only sign. Cheap tests come first, since most such rows are people.
    return (
        len(rows) <= UNMARKED_ROWS
        and _has_new_numbers(first, people)
        and check(first, n_columns=2).matches
        and check(first).is_computed
        and all(_is_named(row) or check(row).matches or check(row).is_impossible for row in others)
    )


def described(rows: Sequence[Row]) -> str:
    return ", ".join(f"line {row.line} ({_label(row) or row.filled[0]!r})" for row in rows)


def _label(row: Row) -> str:
    words = (cell for cell in row.filled if cell.lower() not in PLACEHOLDERS)
    return next((word for word in words if not is_figure(word)), "")


def _above(row: Row, sample: list[Row]) -> list[Row]:
    return [other for other in sample if other.line < row.line]


def _is_named(row: Row) -> bool:
    return STATISTIC.fullmatch(row.filled[0]) is not None


def _are_ids(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) > 1 and all(map(DIGITS.search, cells))


def _is_person(row: Row, above: list[Row]) -> bool:
    """Whether the row starts as the others do, or gives one of their answers in words."""
    first, firsts = row.cells[0], filled_at(above, 0)
    if _is_named(row) and _label(row) not in filled_at(above, row.cells.index(_label(row))):
        return False
    is_fraction = re.fullmatch(r"-?\d+[.,]\d+", first)
    if first in firsts or (not is_fraction and _are_ids(firsts) and resembles(first, firsts)):
        return True
    return any(
        cell in filled_at(above, position)
        for position, cell in enumerate(row.cells)
        if cell and cell.lower() not in PLACEHOLDERS and not is_figure(cell)
    )


def _is_odd(row: Row, people: list[Row]) -> bool:
    """Whether the row starts with a gap or with words, where people have none."""
    if not (first := row.cells[0]):
        return all(other.cells[0] for other in people)
    is_worded = not DIGITS.search(first) or (" " in first and not is_figure(first))
    coded = sum(bool(DIGITS.search(other.cells[0])) for other in people)
    return is_worded and coded > 0.9 * len(people) and not resembles(first, filled_at(people, 0))


def _has_new_numbers(row: Row, people: list[Row]) -> bool:
    new = (
        cell
        for position, cell in enumerate(row.cells)
        if is_figure(cell) and not any(other.at(position) == cell for other in people)
    )
    return next(new, None) is not None and next(new, None) is not None


def _check(
    numbers_at: Callable[[int], np.ndarray], row: Row, n_people: int, n_columns: int = N_CHECKED
) -> Check:
    cells = [(at, cell) for at, cell in enumerate(row.cells) if typed_number(cell) is not None]
    if not cells:
        return Check(False, False, False)
    compared = [_compared(cell, numbers_at(at)[:n_people]) for at, cell in cells[:n_columns]]
    matching, new, impossible = (np.array(part) for part in zip(*compared, strict=True))
    # A person's answers may well be the medians or extremes, so those need their label.
    if not POSITION.match(_label(row)):
        matching = matching[:, :N_MOMENTS]
    best = matching[:, matching.sum(axis=0).argmax()]
    fewest = 1 if _is_named(row) else 2
    matches = bool(best.mean() >= 2 / 3 and best.sum() >= fewest)
    is_impossible = bool(impossible.mean() > 0.5 and impossible.sum() >= fewest)
    is_telling = (n_people >= FEWEST_PEOPLE or is_impossible) and (best & new).sum() > 1
    return Check(matches, bool(matches and is_telling), is_impossible)


def _numbers(column: Column) -> np.ndarray:
    return numbers_in(column.values.str.strip().str.replace(",", "."), ".").to_numpy()[column.rows]


def _compared(cell: str, above: np.ndarray) -> tuple[np.ndarray, bool, bool]:
    """Which statistics the cell equals, whether it is new to its column, and out of its reach."""
    value = typed_number(cell.replace(",", ".")) or typed_number(cell) or 0.0
    above = above[np.isfinite(above)]
    if len(above) < 2:
        return np.zeros(N_STATISTICS, bool), True, len(above) == 0
    low, high, sd = above.min(), above.max(), above.std(ddof=1)
    statistics = [above.mean(), sd, above.std(), sd**2, above.sum(), len(above)]
    statistics += [np.median(above), low, high]
    decimals = re.search(r"[.,](\d*)$", cell)
    rounding = 0.5 * 10.0 ** -len(decimals[1] if decimals else "")
    # Rounded as coarsely as the answers are, a mean would equal too many of them.
    matching = np.isclose(statistics, value, rtol=1e-9, atol=rounding if rounding < sd / 5 else 0)
    matching &= sd > 0 or value != low
    is_between = value % 1 != 0 and not (above % 1).any()
    is_beyond = len(above) >= FEWEST_PEOPLE and not low - 2 * sd - 1 <= value <= high + 2 * sd + 1
    return matching, value not in above, is_between or is_beyond
