"""Tell R's row names, which have no cell in the header, from rows that end in a spare delimiter."""

import re
from collections.abc import Sequence
from itertools import pairwise

from lvmodels.errors import DataError
from lvmodels.io.reading.rows import DIGITS, Numbered, is_figure

# R quotes a row's number, and no other number.
QUOTED_ROW_NUMBER = re.compile(r'"\d+"(?!.*"\d+")')
IDENTIFIER = re.compile(
    r"(?i:(?<![a-z])(?:[a-z]?id|n[or]?|row|obs|pp?n?|vpn?|key|#)(?![a-z])|id$|nr$|ident|index|code"
    r"|n[uú]m|case|fall|lfd|serial|record|token|person|resp|subj|particip|teiln|proband|student"
    r"|pupil|patient|user|e-?mail)|I[Dd]|No\b"
)
NAME = re.compile("nam|nom|naam", re.IGNORECASE)
# In fewer rows, answers often count from 1 or all differ, and in fewer than twice as many ascend.
FEWEST_ROWS = 4


def has_row_names(
    opening: list[Numbered], sample: str, delimiter: str, header: Sequence[int]
) -> bool:
    """Whether each row starts with a name that the header leaves out. A doubt is refused."""
    rows = [cells for _, cells in opening if cells]
    if len(rows) < 2 or not opening[0][1] or not all(rows[0]):
        return False
    names, *body = rows
    firsts = [cells[0] for cells in body]
    if any(len(cells) != len(names) + 1 for cells in body) or len(set(firsts)) < len(firsts):
        return False
    second_line = "".join(sample.splitlines()[1:2])
    quotes = (sample[0] == '"') + second_line.startswith('"')  # R quotes both or neither
    ends_empty = not any(cells[-1].strip() for cells in body)
    looks_like_r = quotes == 2 or delimiter in "\t "
    if QUOTED_ROW_NUMBER.match(second_line) or (looks_like_r and not ends_empty):
        return True
    if ends_empty and (
        header
        or quotes == 1
        or (len(body) < FEWEST_ROWS and not looks_like_r)
        or not _has_unnamed_identifier(names, body)
    ):
        return False
    raise DataError(
        f"Line 2 has one cell more than the header, so {firsts[0]!r} may be a row name or belong "
        f"to {names[0]!r}. Give header=1 and names=[...], starting with a name for that cell."
        + (" If the rows only end in a spare delimiter, give header=1 alone." * ends_empty)
    )


def _has_unnamed_identifier(names: list[str], body: list[list[str]]) -> bool:
    """Whether the rows start with more identifiers than the header has names for."""
    firsts, seconds = ([cells[at].strip() for cells in body] for at in (0, 1))
    are_words = all(firsts) and not any(map(is_figure, firsts))
    if not (IDENTIFIER.search(names[0]) or (are_words and NAME.search(names[0]))):
        return are_words or _are_serial(firsts)
    return _are_serial(seconds) and not any(map(IDENTIFIER.search, names[1:2]))


def _are_serial(cells: list[str]) -> bool:
    """Whether they ascend as 1, 2, 3 or P07, P12, P13 do."""
    if len({DIGITS.sub("0", cell) for cell in cells}) > 1:
        return False
    numbers = [int(runs[0]) for cell in cells if len(runs := DIGITS.findall(cell[:99])) == 1]
    steps = {after - before for before, after in pairwise(numbers)}
    return steps == {1} or (len(numbers) >= 2 * FEWEST_ROWS and min(steps) > 0)
