"""Stop text that was meant as numbers, dates or ordered answers from passing as nominal."""

import pandas as pd
from pandas.api.types import infer_dtype

from lvmodels.data.text.dates import DATE, why_not_dates
from lvmodels.data.text.numbers import NUMBER, has_doubtful_mark, why_not_numbers
from lvmodels.data.text.words import fold, outside_order, tidy_text, without_placeholders
from lvmodels.errors import DataError


def written_numbers(column: pd.Series) -> pd.Series:
    """The column as numbers, NaN where it has none. Text such as 1.234 alone is asked about."""
    if infer_dtype(column) == "string":
        text = tidy_text(column.drop_duplicates().astype("str"))
        if has_doubtful_mark(text):
            raise DataError(f"Column {column.name!r} holds text, and {why_not_numbers(text)}")
    return pd.to_numeric(column, errors="coerce")


def refuse_unread_text(column: pd.Series) -> None:
    """Refuse a text column that is mostly numbers, dates or words of the given order.

    `read` leaves such a column as text, so that one which nobody uses does not block the file.
    Call this on each column that a model uses. Other text and other dtypes pass.

    Raises
    ------
    DataError
        Naming the column, the value in the way and the remedy.
    """
    if infer_dtype(column) not in ("string", "mixed", "mixed-integer"):
        return
    text = without_placeholders(tidy_text(column.astype("str"))).dropna().reset_index(drop=True)
    for held, pattern, why_not in (
        ("numbers", NUMBER, why_not_numbers),
        ("dates", DATE, why_not_dates),
    ):
        if text.str.fullmatch(pattern).mean() > 0.5:
            raise DataError(
                f"Column {column.name!r} seems to hold {held}, but {why_not(text)} If its "
                "values name groups, make it categorical or give it the type 'nominal'."
            )
    order = column.attrs.get("order", [])
    listed = text.str.lower().isin([fold(word) for word in order])
    if listed.mean() > 0.5 and text[listed].nunique() > 1 and not listed.all():
        raise DataError(outside_order(column.name, text[~listed].iloc[0], order))
