"""Give a column the dtype that says what it is: numeric, ordinal, nominal or a date."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lvmodels.data.text.dates import parse_dates, plain_dates, why_not_dates
from lvmodels.data.text.numbers import (
    NUMBER,
    may_list_choices,
    numbers_in,
    parse_numbers,
    plain_numbers,
    typed_number,
    why_not_numbers,
)
from lvmodels.data.text.words import (
    as_text,
    fold,
    is_text,
    outside_order,
    tidy,
    tidy_text,
    without_placeholders,
)
from lvmodels.errors import DataError
from lvmodels.io.reading.missing import without_declared, without_markers
from lvmodels.io.reading.table import Column

TYPES = ("numeric", "ordinal", "nominal", "date")
TRUTH = {"false": 0.0, "true": 1.0}
TOO_LONG_FOR_FLOAT = "[0-9]{16,}"


@dataclass(frozen=True)
class Rules:
    """What the user and the rest of the file say about one column."""

    type: str | None = None
    missing: Sequence[object] = ()
    order: Sequence[object] = ()
    order_must_fit: bool = False
    markers: set[str] = field(default_factory=set)
    decimal: str | None = None
    day_first: bool | None = None


class Meaning(NamedTuple):
    values: pd.Series  # aligned with the column's distinct values
    codes: dict[Any, float] | None = None


def as_identifiers(column: Column) -> Meaning:
    text = column.values.astype(object).map(as_text, na_action="ignore").astype("str").str.strip()
    return Meaning(text.mask(text == ""))


def interpret(column: Column, rules: Rules) -> Meaning:
    values = without_declared(_tidied(column, rules), column, rules.missing, rules.decimal)
    if rules.order and (ordered := _in_given_order(values, column.labels, rules)) is not None:
        return Meaning(ordered)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _from_categories(values, column, rules)
    if is_text(values):
        values = _parsed(values, rules)
    if is_text(values):
        return _from_words(values, column.labels, rules)
    if rules.type == "date" and values.isna().all():
        values = plain_dates(values)
    is_date = values.dtype.kind == "M"
    if rules.type and is_date != (rules.type == "date"):
        held = "dates" if is_date else "numbers"
        raise DataError(f"Column {column.name!r} holds {held}, so it cannot be {rules.type!r}.")
    return Meaning(values) if is_date else _from_numbers(values, column, rules.type)


def _tidied(column: Column, rules: Rules) -> pd.Series:
    """Most columns of a text file are plain numbers, which skip the slow steps for words."""
    if not is_text(column.values):
        return column.values
    spelling_matters = rules.order or column.labels or rules.type == "nominal"
    numbers = None if spelling_matters else plain_numbers(column.values, rules.decimal)
    return tidy_text(column.values) if numbers is None else numbers


def _parsed(text: pd.Series, rules: Rules) -> pd.Series:
    """The text as numbers or dates if all of it is, or else unchanged."""
    answers = without_placeholders(text)
    if answers.str.lower().dropna().isin(TRUTH).all():
        return answers.str.lower().map(TRUTH).astype("float64")
    if rules.type != "numeric" and answers.str.fullmatch(TOO_LONG_FOR_FLOAT).any():
        return answers
    if rules.decimal is None and rules.type in (None, "nominal") and may_list_choices(answers):
        return answers
    numbers = parse_numbers(answers, rules.decimal)
    if numbers is not None:
        # Nominal codes 1.1 and 1.10, or 01 and 1, are different groups.
        merged = rules.type == "nominal" and numbers.nunique() < answers.nunique()
        return answers if merged else numbers
    dates = parse_dates(answers, rules.day_first) if rules.type != "nominal" else None
    return text if dates is None else dates


def _from_words(text: pd.Series, labels: Mapping[Any, str], rules: Rules) -> Meaning:
    refusal = f"Column {text.name!r} cannot be read as {rules.type!r}: "
    answers = without_placeholders(text)
    if rules.type == "date":
        raise DataError(refusal + why_not_dates(answers))
    if rules.type == "numeric" or (rules.type == "ordinal" and _mostly_numbers(answers)):
        raise DataError(refusal + why_not_numbers(answers))
    if rules.type == "ordinal":
        raise DataError(
            f"{refusal}words such as {answers.dropna().iloc[0]!r} have no order of their own. "
            f"List them from low to high in order={{{text.name!r}: [...]}}."
        )
    text = without_markers(text, rules.markers)
    if labels:
        return Meaning(_labelled(text, _names(text, labels), ordered=False))
    return Meaning(text.astype("category") if rules.type == "nominal" else text)


def _mostly_numbers(text: pd.Series) -> bool:
    return bool(text.dropna().str.fullmatch(NUMBER).mean() > 0.5)


def _from_numbers(numbers: pd.Series, column: Column, given_type: str | None) -> Meaning:
    labels = _numeric_labels(column.labels)
    present = np.unique(numbers.dropna())
    whole = bool(np.all((present == present.round()) & (np.abs(present) < 2**53)))
    kind = given_type or _type_in_file(present, labels, column.measure, whole)
    if kind == "numeric":
        return Meaning(numbers.astype("int64") if whole and not numbers.hasnans else numbers)
    codes = (present.astype("int64") if whole else present).tolist()
    names = _names(numbers, labels) if numbers.isin(labels).any() else {c: c for c in codes}
    return Meaning(
        _labelled(numbers, names, ordered=kind == "ordinal"),
        {names[code]: code for code in codes},
    )


def _numeric_labels(labels: Mapping[Any, str]) -> dict[float, str]:
    """Labels by number, also where a text variable holds the codes."""
    codes = pd.to_numeric(np.array(list(labels), dtype=object), errors="coerce")
    return {c: label for c, label in zip(codes, labels.values(), strict=True) if pd.notna(c)}


def _type_in_file(
    present: np.ndarray, labels: Mapping[float, str], measure: str | None, whole: bool
) -> str:
    if not len(present):
        return "numeric"
    if measure == "ordinal":
        return "ordinal"
    # A few labels, as on the ends of a scale or on "90 and older", do not make categories.
    mostly_labelled = np.isin(present, list(labels)).mean() > 0.5
    return "nominal" if mostly_labelled or (measure == "nominal" and whole) else "numeric"


def _names(values: pd.Series, labels: Mapping[Any, str]) -> dict[Any, str]:
    """A name of its own for each code that occurs, in the order of the codes."""
    codes = sorted(values.dropna().unique().tolist())
    names = {code: labels.get(code) or as_text(code) for code in codes}
    uses = Counter(names.values())
    return {c: name if uses[name] == 1 else f"{name} ({as_text(c)})" for c, name in names.items()}


def _labelled(values: pd.Series, names: Mapping[Any, Any], ordered: bool) -> pd.Series:
    return _categorical(pd.Index(list(names)).get_indexer(values), list(names.values()), ordered)


def _categorical(positions: Any, categories: Sequence[object], ordered: bool) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(positions, categories, ordered=ordered))


def _from_categories(values: pd.Series, column: Column, rules: Rules) -> Meaning:
    """A stored categorical keeps its categories, less those declared missing."""
    if rules.type in (None, "nominal") or (rules.type == "ordinal" and values.cat.ordered):
        declared = column.values[values.isna()].dropna().tolist()
        kept = [category for category in values.cat.categories if category not in declared]
        ordered = values.cat.ordered and rules.type != "nominal"
        return Meaning(values.cat.set_categories(kept, ordered=ordered))
    return interpret(Column(column.name, values.astype("str"), column.rows), rules)


def _in_given_order(values: pd.Series, labels: Mapping[Any, str], rules: Rules) -> pd.Series | None:
    """The column as the user's ordered answers, or None if a general order is not its own."""
    has_words = bool(labels) or values.dtype.kind not in "fM"
    if not (rules.order_must_fit or (has_words and rules.type in (None, "ordinal"))):
        return None
    order = [tidy(as_text(word)) for word in rules.order]
    text, decimal = values.astype("str"), rules.decimal or "."
    if values.dtype.kind == "f":
        text, decimal = text.str.removesuffix(".0"), "."
    shown = values.map(labels).astype("str").fillna(text) if labels else text
    positions = _positions(shown, order, decimal)
    if rules.order_must_fit and labels and (positions < 0).all():  # the order lists the codes
        positions = _positions(text, order, decimal)
    outside = without_placeholders(shown[positions < 0]).dropna()
    if not rules.order_must_fit and (len(outside) or (positions < 0).all()):
        return None
    if len(outside):
        raise DataError(outside_order(values.name, outside.iloc[0], order))
    return _categorical(positions, order, ordered=True)


def _positions(text: pd.Series, order: Sequence[str], decimal: str) -> np.ndarray:
    """Each answer's position in the order, or -1. Case does not matter, and 4.0 is 4."""
    positions = pd.Index([fold(word) for word in order]).get_indexer(text.str.lower())
    codes = [typed_number(word) for word in order]
    if any(code is not None for code in codes):
        numbers = numbers_in(text, decimal)
        for position, code in enumerate(codes):
            positions[(positions < 0) & (numbers == code)] = position
    return positions
