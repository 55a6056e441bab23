"""Single columns of a user's data frame, read and checked."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats
from lvmodels.errors import DataError, suggestion
from lvmodels.io.reading.unread import refuse_unread_text

# What surveys conventionally use for "don't know", "refused" and "not asked".
_MISSING_CODES = frozenset(
    sign * code
    for sign in (1, -1)
    for code in (7, 8, 9, 66, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9998, 9999)
)
_MOST_SCALE_POINTS = 15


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
    found = data[name]
    if isinstance(found, pd.DataFrame):
        raise DataError(f"The data have {found.shape[1]} columns named {name!r}.")
    return found


def plain(value: Any) -> Any:
    """A value as a built-in that prints and saves cleanly: 3 rather than np.float64(3.0)."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def levels(series: pd.Series) -> list[Any]:
    """The values that occur, in category order or else sorted."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        found = list(series.cat.remove_unused_categories().cat.categories)
    else:
        found = sorted(series.dropna().unique(), key=lambda value: (isinstance(value, str), value))
    return [plain(value) for value in found]


def item_numbers(series: pd.Series) -> Floats:
    """An item's answers as numbers, through the file's own codes if they are labelled."""
    item = series.name
    if series.dtype.kind not in "iufb":
        codes = series.attrs.get("codes", {}).get(item, {})
        answers = series.astype(object).map(lambda answer: codes.get(answer, answer))
        numbers = pd.to_numeric(answers, errors="coerce")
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


def refuse_stray_code(item: str, distinct: Floats, ordinal: bool) -> None:
    """Refuse a value that looks like an undeclared code for "no answer"; `distinct` is sorted."""
    if (stray := _stray_code(distinct, ordinal)) is not None:
        raise _stray_error(item, stray)


def refuse_new_code(item: str, values: Floats, low: float, high: float) -> None:
    """Refuse such a code in new rows, where it lies well outside the range that was fitted."""
    is_scale = not (low % 1 or high % 1)
    margin = (high - low) * (0.25 if is_scale else 1.0)  # new people may top a continuous measure
    for value in np.unique(values[(values < low - margin) | (values > high + margin)]):
        if value in _MISSING_CODES:
            raise _stray_error(item, value)


def _stray_error(item: str, value: float) -> DataError:
    code = plain(value)
    return DataError(
        f"Item {item!r} has the value {code}, far from its other answers. If it means no "
        f"answer, declare it with lv.read(..., missing=[{code}]) or --missing={code}. If it is "
        "a real answer, recode it, or fit the item as a pandas ordered Categorical."
    )


def _stray_code(distinct: Floats, ordinal: bool) -> float | None:
    """The first of a few values that are negative codes, or that a wide gap sets apart."""
    if len(distinct) < 3:
        return None
    negative = distinct[distinct < 0]
    if 0 < len(negative) < len(distinct) - 1 and _are_codes(negative):
        return float(negative[0])
    gaps = np.diff(distinct)
    is_scale = ordinal or (len(distinct) <= _MOST_SCALE_POINTS and not (distinct % 1).any())
    step = gaps.min()
    for cut in np.flatnonzero(gaps >= 2 * step if is_scale else gaps == gaps.max()):
        below, above = distinct[: cut + 1], distinct[cut + 1 :]
        for outer, rest in ((below, above), (above, below)):
            if len(rest) < 2 or len(outer) > max(len(rest), 3):
                continue
            beyond = gaps[cut] / np.ptp(rest)  # the gap, in ranges of the other answers
            if _are_codes(outer) and np.abs(outer).min() >= 66 and beyond >= 1:
                return float(outer[0])
            if is_scale and (beyond >= 3 or _is_off_scale(outer, rest, ordinal)):
                return float(outer[0])
    return None


def _are_codes(values: Floats) -> bool:
    return all(value in _MISSING_CODES for value in values)


def _is_off_scale(outer: Floats, rest: Floats, ordinal: bool) -> bool:
    """Whether a few values, set apart from a short scale, are small codes such as -1 or 9."""
    if outer[-1] < 0 <= rest[0]:
        return outer[0] != -rest[-1]  # a bipolar scale may have no midpoint
    gap = outer[0] - rest[-1]
    if not _are_codes(outer):
        return False
    if rest[0] == 1 and rest[-1] == len(rest):
        return gap >= 3 or outer[-1] > 7
    # Counts start at 0, and their tails have gaps.
    return gap >= (3 if ordinal else 5)
