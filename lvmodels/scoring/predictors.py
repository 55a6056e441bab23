"""Columns of the data as the terms of a regression."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lvmodels.data.covariates import Covariate


def names_of(columns: str | Sequence[str]) -> list[str]:
    """One name or several, as a list without repeats."""
    return [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))


def terms(data: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """An intercept, numbers as they are, and a dummy for each category after the first.

    A missing value is NaN in all of its column's terms.
    """
    by_term = {"intercept": np.ones(len(data))}
    for name in columns:
        covariate = Covariate.learn(data, name)
        numbers = np.where(data[name].isna(), np.nan, covariate.numbers(data))
        if covariate.kind in ("numeric", "date"):
            by_term[name] = numbers
            continue
        for code in np.unique(numbers[~np.isnan(numbers)])[1:].astype(int):
            dummy = np.where(np.isnan(numbers), np.nan, numbers == code)
            by_term[f"{name}[{covariate.labels[code]}]"] = dummy
    return pd.DataFrame(by_term)
