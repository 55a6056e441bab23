"""Single columns of a user's data frame, read and checked."""

import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats
from lvmodels.data.text.unread import refuse_unread_text, written_numbers
from lvmodels.errors import DataError, suggestion

_MOST_LISTED = 12


def column(data: pd.DataFrame, name: str, role: str) -> pd.Series:
    """The one column of that name."""
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"The data must be a pandas DataFrame, not {type(data).__name__}.")
    if name not in data.columns:
        for label in data.columns:
            if isinstance(label, str) and unicodedata.normalize("NFC", label) == name:
                return column(data, label, role)  # the same letters, with their accents apart
            if str(label) == name:
                raise DataError(f"Rename the column {label!a} ({role}) to the text {name!a}.")
        raise DataError(
            f"The data have no column {name!r} ({role}).{suggestion(name, data.columns)}"
        )
    series = data[name]
    if isinstance(series, pd.DataFrame):
        raise DataError(f"The data have {series.shape[1]} columns named {name!r}.")
    return series


def plain(value: Any) -> Any:
    """A value as a built-in that prints and saves cleanly: 3 rather than np.float64(3.0)."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def listed(values: Sequence[Any]) -> str:
    """The first few values for a message, as in "7, 8 and 9"."""
    *first, last = map(repr, values)
    if len(first) >= _MOST_LISTED:
        first, last = first[: _MOST_LISTED - 1], f"{len(values) - _MOST_LISTED + 1} more"
    return f"{', '.join(first)} and {last}" if first else last


def levels(series: pd.Series) -> list[Any]:
    """The values that occur, in category order or else sorted."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        used = list(series.cat.remove_unused_categories().cat.categories)
    else:
        used = sorted(series.dropna().unique(), key=lambda value: (isinstance(value, str), value))
    return [plain(value) for value in used]


def item_numbers(series: pd.Series) -> Floats:
    """An item's answers as numbers, through the file's own codes if they are labelled."""
    item = series.name
    if series.dtype.kind not in "iufb":
        codes = series.attrs.get("codes", {}).get(item, {})
        answers = series.astype(object).map(lambda answer: codes.get(answer, answer))
        numbers = written_numbers(answers)
        if (words := numbers.isna() & series.notna()).any():
            refuse_unread_text(series)
            raise DataError(
                f"Item {item!r} has the answer {series[words].iloc[0]!r} (row "
                f"{series.index[words][0]}), which is not a number. If it means no answer, declare "
                "it with lv.read(..., missing=[...]) or --missing. If answers are words, give "
                "their order with lv.read(..., order=[...]), --order or an ordered Categorical, "
                "and declare the item ordered."
            )
        series = numbers
    values = series.to_numpy(dtype=float)
    if series.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise DataError(f"Item {item!r} is infinite in row {series.index[infinite][0]}.")
    return values


def has_users_order(series: pd.Series) -> bool:
    """Whether this is an ordered Categorical other than the one that a file's codes gave."""
    if not (isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered):
        return False
    if not (codes := series.attrs.get("codes", {}).get(series.name)):
        return True
    numbers = [codes.get(level) for level in levels(series)]
    return None in numbers or any(a > b for a, b in pairwise(numbers))


def numeric_answers(series: pd.Series) -> Floats:
    """A numeric item's answers. A file's codes must not overrule the order given to its labels."""
    numbers = item_numbers(series)
    if has_users_order(series) and any(isinstance(level, str) for level in levels(series)):
        codes = series.attrs.get("codes", {}).get(series.name, {})
        if coded := {level: plain(codes[level]) for level in levels(series) if level in codes}:
            raise DataError(
                f"Item {series.name!r} is numeric, but its categories are in another order than "
                f"the file's codes, {coded}. Declare the item ordered, or recode it as numbers."
            )
    return numbers
