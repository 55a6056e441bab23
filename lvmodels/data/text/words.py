"""Words as they are compared, and those that stand for no answer."""

import unicodedata
from collections.abc import Sequence

import pandas as pd

from lvmodels.errors import suggestion

EXPORTED_MARKERS = ("NA", "NaN", "nan", "NULL", "null", "<NA>", ".", "*")
# "None" is not among them: next to 1, 2 and 3 it may well mean zero.
PLACEHOLDERS = {marker.lower() for marker in EXPORTED_MARKERS} | {"n/a", "n.a."}


def is_text(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.StringDtype)


def tidy(word: object) -> str:
    """A name or label without stray spaces, and with accents in one encoding."""
    return unicodedata.normalize("NFC", str(word)).strip()


def tidy_text(values: pd.Series) -> pd.Series:
    """`tidy` for a column; empty cells become missing."""
    text = values.str.strip()
    if not text.dropna().str.isascii().all():
        text = text.str.normalize("NFC")
    return text.mask(text == "")


def fold(word: object) -> str:
    """The form in which a user's word is compared with those of the file."""
    return tidy(word).lower()


def as_text(cell: object) -> str:
    """A stored value as a person would type it: 7.0 is "7"."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def without_placeholders(text: pd.Series) -> pd.Series:
    """Blank "NA" and its kin, for a column in which they cannot be answers."""
    return text.mask(text.str.lower().isin(PLACEHOLDERS))


def outside_order(name: object, answer: str, order: Sequence[str]) -> str:
    return (
        f"Column {name!r} has the answer {answer!r}, which is not in the given order."
        f"{suggestion(answer, order)} Correct it, add it to the order, or declare it missing "
        f"with missing=[{answer!r}]."
    )
