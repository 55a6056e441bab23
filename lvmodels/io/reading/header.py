"""Tell the rows at the top of a table apart: titles, names, captions and the first person."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lvmodels.data.text.dates import DATE
from lvmodels.data.text.words import EXPORTED_MARKERS, PLACEHOLDERS
from lvmodels.errors import DataError
from lvmodels.io.reading.rows import Row, filled_at, is_figure, resembles

# What a survey tool writes for everyone: a date with its time, or Qualtrics' response ID.
STAMP = re.compile(rf"(?=.*\d:\d\d){DATE}|R_\w+")
QUALTRICS_IMPORT_ID = '{"ImportId"'
SURVEYMONKEY_CAPTIONS = {"Response", "Open-Ended Response"}
FEWEST_CLOSED_ANSWERS = 6

type Header = tuple[Row, int]  # the names, and the position in the sample where the people start


class Captions(NamedTuple):
    """The cells of a row that are out of place, by what stands under them."""

    over_figures: set[str]
    over_choices: set[str]  # a few words that come back, such as "agree" and "disagree"

    @property
    def words(self) -> set[str]:
        return self.over_figures | self.over_choices


def given_header(sample: list[Row], lines: Sequence[int]) -> Header:
    for row in sample:
        if row.line == lines[0]:
            return row, sum(other.line <= max(lines) for other in sample)
    raise DataError(f"header names line {lines[0]}, but no row starts there.")


def absent_header(sample: list[Row], names: list[str]) -> Header:
    """The user's names for a file that is said to have none."""
    first, *below = sample
    captions = _captions(first, below)
    if first.filled == names or (captions and len(captions.words) > 1):
        raise DataError(
            f"Line {first.line} seems to hold column names already. To replace them, give "
            f"header={first.line} as well; otherwise leave names= out."
        )
    return Row(first.line, names), 0


def found_header(sample: list[Row]) -> Header:
    """The names under any titles, joined with a second row of names, and without captions."""
    at = _under_titles(sample)
    names, start = sample[at], at + 1
    _refuse_answers_as_names(names, sample[start:])
    if at and _completes(sample[at - 1], names):
        names = _joined(sample[at - 1], names)
    for count, row in enumerate(sample[start : start + 2], start=1):
        if row.filled[0].startswith(QUALTRICS_IMPORT_ID):
            return names, start + count
    while start + 1 < len(sample) and _is_header(sample[start], names, sample[start + 1 :]):
        names, start = _joined(names, sample[start]), start + 1
    return names, start


def _under_titles(sample: list[Row]) -> int:
    """The position of the first row that is too full for a title."""
    sizes = [len(row.filled) for row in sample]
    wide = [at for at, size in enumerate(sizes) if size > max(sizes) / 2]
    # In a table of three columns, "Survey, wave 1" is wide too.
    first, fuller = sample[wide[0]], next((at for at in wide if sizes[at] > 2), wide[0])
    is_prose = first.cells[0] and not all(cell.isidentifier() for cell in first.filled)
    return fuller if is_prose and _captions(sample[fuller], sample[fuller + 1 :]) else wide[0]


def _refuse_answers_as_names(names: Row, below: list[Row]) -> None:
    half, answers, numbers, headings = len(names.filled) / 2, 0, 0, 0
    for position, name in enumerate(names.cells):
        column = filled_at(below, position)
        answers += name in column and len(set(column)) > 1
        if is_figure(name):
            numbers += any(len(cell) == len(name) and is_figure(cell) for cell in column)
        elif name and column:
            headings += is_figure(column[0])
    mostly_figures = sum(map(is_figure, names.filled)) > half
    if mostly_figures or answers >= min(2, half) or (numbers and not headings):
        repeats = (row.line for row in below if row.cells == names.cells and not mostly_figures)
        repeat = next(repeats, None)
        raise DataError(
            f"Line {names.line} holds {'numbers' if mostly_figures else 'answers'} where the "
            f"column names should be. If the file has no header, name its {len(names.cells)} "
            f"columns with names=[...]; or give the line of the names, as in header={names.line}."
            + (f" Line {repeat} repeats it; delete that if both are names." if repeat else "")
        )


def _captions(row: Row, below: list[Row]) -> Captions | None:
    """The row's words that are out of place, or None if any of its cells is a person's."""
    if any(is_figure(cell) or cell in EXPORTED_MARKERS for cell in row.filled):
        return None
    captions = Captions(set(), set())
    for position, cell in enumerate(row.cells):
        column = [word for word in filled_at(below, position) if word.lower() not in PLACEHOLDERS]
        # The column of a tick box holds nothing but its caption.
        if not cell or cell.lower() in PLACEHOLDERS or set(column) == {cell}:
            continue
        if resembles(cell, column):
            return None
        if sum(map(is_figure, column)) > len(column) / 2:
            captions.over_figures.add(cell)
        elif len(column) >= max(FEWEST_CLOSED_ANSWERS, 2 * len(set(column))):
            captions.over_choices.add(cell)
    captions.over_choices.difference_update(*(other.cells for other in below))
    return captions


def _is_header(row: Row, names: Row, below: list[Row]) -> bool:
    """Whether the row under the names belongs to them. It is never left out on a doubt."""
    lacks_id = not row.cells[0] and all(other.cells[0] for other in below)
    unstamped = {
        cell
        for position, cell in enumerate(row.cells)
        if not STAMP.fullmatch(cell) and all(STAMP.fullmatch(other.at(position)) for other in below)
    }
    named = [(name, row.at(position)) for position, name in enumerate(names.cells) if name]
    echoes = any(_letters(name) == _letters(cell) != "" for name, cell in named)
    gaps = len(_gaps_filled(names, row))
    # These signs hold even where a caption is a number.
    if (
        (lacks_id and not SURVEYMONKEY_CAPTIONS.isdisjoint(row.cells))
        or (lacks_id and unstamped and gaps > 1)
        or (echoes and len(unstamped - {""}) > 1)
    ):
        return True
    if (captions := _captions(row, below)) is None:
        return False
    is_full = all(cell and cell.lower() not in PLACEHOLDERS for _, cell in named)
    # Any one of these can happen to a person.
    signs = len(captions.over_figures) + (len(captions.over_choices) > 1) + (gaps > 1)
    if (
        (is_full and unstamped and len(captions.words | unstamped) > 1)
        or (is_full and echoes and (unstamped or captions.over_figures))
        or (lacks_id and unstamped and (captions.words or (gaps and len(row.filled) > 1)))
        or (gaps and signs > 1)
    ):
        return True
    repeats = len(set(row.filled)) < len(row.filled)
    if (
        len(captions.words) > 1
        or gaps > 1
        or (unstamped and (is_full or repeats))
        or (lacks_id and captions.words and len(row.filled) > 1)
    ):
        raise DataError(
            f"Line {row.line} has words such as {min(captions.words or row.filled)!r} that are "
            f"unlike the answers under them. If it belongs to the header, give "
            f"header=[{names.line}, {row.line}] with the line of the names first; if it holds "
            f"answers, give header={names.line}."
        )
    return False


def _letters(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _gaps_filled(row: Row, by: Row) -> list[int]:
    return [position for position, cell in enumerate(by.cells) if cell and not row.at(position)]


def _completes(upper: Row, lower: Row) -> bool:
    """Whether a sparse row is no title, but names the columns that the next row leaves out."""
    first_named = lower.cells.index(lower.filled[0])
    adjoins = upper.at(first_named) and not any(map(is_figure, upper.filled))
    return bool(adjoins and 0 in _gaps_filled(lower, upper))


def _joined(upper: Row, lower: Row) -> Row:
    """One row of names from two. A cell with gaps after it spans the columns named below."""
    if not _gaps_filled(upper, lower):
        return upper
    if not _gaps_filled(lower, upper) and len(set(lower.filled)) == len(lower.filled):
        return lower
    tops = [upper.at(position) for position in range(max(len(upper.cells), len(lower.cells)))]
    uses = Counter(lower.cells + tops)
    names, question = [], ""
    for position, top in enumerate(tops):
        question, part = top or question, lower.at(position)
        spans = not top or (lower.at(position + 1) and not upper.at(position + 1))
        if not (part and spans) or (top and part in SURVEYMONKEY_CAPTIONS):
            names.append(top)
        else:
            names.append(part if uses[part] == 1 else f"{question} - {part}")
    return Row(upper.line, names)
