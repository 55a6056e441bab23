"""Labels and numbers in strict JSON, such that they come back equal."""

import math
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd

from lvmodels.errors import DataError

_LONGEST_SCALE = 20


def encode_label(label: Any) -> Any:
    """Text, numbers and truth values stand for themselves; other labels name their type."""
    match label:
        case datetime() | np.datetime64():
            return {"timestamp": pd.Timestamp(label).isoformat()}
        case np.generic():
            return encode_label(label.item())
        case float() if not math.isfinite(label):
            return {"number": str(label)}
        case None | str() | int() | float():
            return label
        case date():
            return {"date": label.isoformat()}
        case pd.Interval():
            return {"interval": encode_labels([label.left, label.right]), "closed": label.closed}
        case pd.Period():
            return {"period": str(label), "frequency": label.freqstr}
        case tuple():
            return {"tuple": encode_labels(label)}
    raise DataError(
        f"The label {label!r} is a {type(label).__name__}, which cannot be saved. Convert its "
        "column to text or numbers, and fit again."
    )


def decode_label(saved: Any) -> Any:
    """The inverse of `encode_label`."""
    match saved:
        case {"timestamp": text}:
            return pd.Timestamp(text)
        case {"number": text}:
            return float(text)
        case {"date": text}:
            return date.fromisoformat(text)
        case {"interval": [left, right], "closed": closed}:
            return pd.Interval(decode_label(left), decode_label(right), closed)
        case {"period": text, "frequency": frequency}:
            return pd.Period(text, frequency)
        case {"tuple": parts}:
            return tuple(decode_labels(parts))
    return saved


def encode_labels(labels: Iterable[Any]) -> list[Any]:
    """Each of several labels."""
    return [encode_label(label) for label in labels]


def decode_labels(saved: Iterable[Any]) -> list[Any]:
    """The inverse of `encode_labels`."""
    return [decode_label(label) for label in saved]


def encode_numbers(numbers: pd.Series) -> dict[str, Any]:
    """Named numbers, of which some may be NaN or infinite."""
    return dict(zip(numbers.index, encode_labels(numbers), strict=True))


def decode_numbers(saved: dict[str, Any], name: str | None = None) -> pd.Series:
    """The inverse of `encode_numbers`."""
    return pd.Series(decode_labels(saved.values()), list(saved), dtype=float, name=name)


def rounded_range(low: float, high: float) -> tuple[float, float]:
    """A range widened to round numbers, since a measure's extremes each belong to one person."""
    is_whole = not (low % 1 or high % 1)
    if low == high or (is_whole and high - low <= _LONGEST_SCALE):
        return low, high
    step = 10.0 ** math.floor(math.log10(high - low)) / 2
    low, high = math.floor(low / step) * step, math.ceil(high / step) * step
    # Whole ends would tell whoever checks new answers that the measure is a count.
    return (low, high) if is_whole or low % 1 or high % 1 else (low, high + 0.5)
