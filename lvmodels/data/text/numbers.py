"""Numbers written as text, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable

import pandas as pd

MINUS = "\N{MINUS SIGN}"
SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
THOUSANDS = {".": f"[,{SPACES}]", ",": f"[.{SPACES}]"}
PATTERNS = {
    mark: (
        rf"[-+{MINUS}]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )
    for mark, thousands in THOUSANDS.items()
}
NUMBER = "(?:" + "|".join(PATTERNS.values()) + ")"
# Wider than NUMBER, so that a list of choices such as 1,2,3 keeps 1,2 from being evidence.
FIGURES = rf"[-+{MINUS}.,{SPACES}]*[0-9][-+0-9.,eE{SPACES}]*"
CODE = "(?:[12]?[1-9]|[123]0)"
TWO_CODES = rf"[0-9]+|{CODE}[.,]{CODE}"
# Empty, or a number as programs write it. Without a point, it is the same under either mark.
PLAIN_INTEGER = r"(?:-?[0-9]{1,15})?"
PLAIN_DECIMAL = r"(?:-?[0-9]{1,15}(?:\.[0-9]+)?)?"


def fitting_marks(text: pd.Series) -> list[str]:
    """The decimal marks with which every value is a number."""
    present = text.dropna()
    return [mark for mark, pattern in PATTERNS.items() if present.str.fullmatch(pattern).all()]


def evident_mark(columns: Iterable[pd.Series], usual: str | None = None) -> str | None:
    """The decimal mark of a file: the one that its columns show, else the usual one.

    None leaves each column to show its own.
    """
    marked = [values for values in columns if values.str.contains("[.,]").any()]
    if usual == "." and not any(values.str.contains(",").any() for values in marked):
        return usual
    shown: set[str] = set()
    hinted, has_doubtful_comma = set(), False
    for values in marked:
        if len(shown) == 1 and not values.str.contains("," if "." in shown else r"\.").any():
            continue  # it could only agree
        figures = values[values.str.fullmatch(FIGURES)].str.strip()
        marks = fitting_marks(figures)
        if len(marks) > 1:
            has_doubtful_comma |= bool(figures.str.contains(",").any())
        # A few figures among words say nothing, and 1,2 may be two ticked boxes.
        elif 2 * len(figures) + 2 >= len(values) and not figures.str.fullmatch(TWO_CODES).all():
            shown.update(marks)
        else:
            hinted.update(marks)
    if shown:
        return shown.pop() if len(shown) == 1 else usual
    if hinted == {"."} and not has_doubtful_comma:
        return "."
    return None if hinted == {","} else usual


def may_list_choices(text: pd.Series) -> bool:
    """Whether every value such as 1,2 could as well be two ticked or ranked boxes."""
    present = text.dropna()
    if not present.str.fullmatch(TWO_CODES).all():
        return False
    pairs = {tuple(map(int, cell.split(","))) for cell in present if "," in cell}
    if all(second == 5 for _, second in pairs) or any(first == second for first, second in pairs):
        return False  # halves, or a box that would be ticked twice
    return all(a < b for a, b in pairs) or any((b, a) in pairs for a, b in pairs)


def has_doubtful_mark(text: pd.Series) -> bool:
    """Whether these are numbers such as 1.234, which differ by the decimal mark."""
    return bool(text.str.contains("[.,]").any()) and len(fitting_marks(text)) > 1


def numbers_in(text: pd.Series, mark: str) -> pd.Series:
    """Each value as a float, or NaN where it is not a number."""
    digits = text.where(text.str.fullmatch(PATTERNS[mark]))
    digits = digits.str.replace(THOUSANDS[mark], "", regex=True)
    digits = digits.str.replace(mark, ".").str.replace(MINUS, "-")
    return _floats(digits)


def plain_numbers(text: pd.Series, decimal: str | None) -> pd.Series | None:
    """The column as floats, if no cell needs any interpreting."""
    if not text.str.fullmatch(PLAIN_DECIMAL if decimal == "." else PLAIN_INTEGER).all():
        return None
    return _floats(text.where(text != ""))


def _floats(digits: pd.Series) -> pd.Series:
    return digits.astype("float64[pyarrow]").astype("float64")


def typed_number(word: str) -> float | None:
    """The number that a user means by a word. Where either mark fits, it is the point."""
    for mark, pattern in PATTERNS.items():
        if re.fullmatch(pattern, word):
            return float(re.sub(THOUSANDS[mark], "", word).replace(mark, ".").replace(MINUS, "-"))
    return None


def parse_numbers(text: pd.Series, decimal: str | None) -> pd.Series | None:
    """The column as floats, if all of it is numbers that can be read in only one way."""
    marks = [mark for mark in fitting_marks(text) if decimal in (None, mark)]
    if not marks or (len(marks) > 1 and text.str.contains("[.,]").any()):
        return None
    return numbers_in(text, marks[0])


def why_not_numbers(text: pd.Series) -> str:
    """What keeps a text column from being read as numbers, and the way to mend it."""
    present = text.dropna()
    words = present[~present.str.fullmatch(NUMBER)]
    if len(words):
        return (
            f"{words.iloc[0]!r} is not a number. Correct it, or declare it missing with "
            f"missing=[{words.iloc[0]!r}]."
        )
    marked = present[present.str.contains("[.,]")]
    if marked.empty:
        return "its numbers are stored as text. Convert them, or give the type 'numeric'."
    if fitting_marks(marked):
        return f"the decimal mark of {marked.iloc[0]!r} is in doubt. Give decimal='.' or ','."
    point, comma = (marked[~marked.str.fullmatch(PATTERNS[mark])].iloc[0] for mark in ",.")
    return f"{point!r} and {comma!r} have different decimal marks. Correct one of them."
