"""Which cells hold no answer."""

from collections.abc import Iterable, Sequence

import pandas as pd

from lvmodels.data.text.numbers import NUMBER, numbers_in, typed_number
from lvmodels.data.text.words import EXPORTED_MARKERS, as_text, fold, is_text
from lvmodels.io.reading.table import Column

SPREADSHEET_BLANKS = ("#N/A", "#NULL!", "#NV")


def without_declared(
    values: pd.Series, column: Column, declared: Sequence[object], decimal: str | None
) -> pd.Series:
    """Blank what the user declared missing, by code or by word, in values and labels alike."""
    if is_text(values):
        values = values.mask(values.isin(SPREADSHEET_BLANKS))
    if not declared:
        return values
    words = {fold(as_text(entry)) for entry in declared}
    codes = [code for code in map(typed_number, words) if code is not None]
    labelled = [code for code, label in column.labels.items() if fold(label) in words]
    blank = values.isna() if values.dtype.kind == "M" else values.isin([*labelled, *codes])
    if values.dtype.kind != "f":
        text = values.astype("str")
        blank |= text.str.lower().isin(words) | numbers_in(text, decimal or ".").isin(codes)
    return values.mask(blank)


def markers_of(columns: Iterable[Column]) -> set[str]:
    """What the program that wrote the file put for missing, as its numeric columns show."""
    markers: set[str] = set()
    for values in (column.values for column in columns if is_text(column.values)):
        marked = values.isin(EXPORTED_MARKERS)
        if marked.any() and values[~marked].str.strip().str.fullmatch(NUMBER).all():
            markers.update(values[marked])
    return markers


def without_markers(text: pd.Series, markers: set[str]) -> pd.Series:
    """Blank the file's markers among words, but for "NA" beside codes such as "EU"."""
    if text[text != "NA"].str.fullmatch("[A-Z]{2}").any():
        markers = markers - {"NA"}
    return text.mask(text.isin(markers))
