"""A calibration from a table of item parameters, such as a test's manual gives."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lvmodels import limits
from lvmodels.arrays import Floats
from lvmodels.data.codebook import Codebook
from lvmodels.data.columns import plain
from lvmodels.errors import DataError, ModelError, require_choice
from lvmodels.scoring.calibration import Calibration
from lvmodels.spec.matrices import Matrices

type Categories = Sequence[Any] | Mapping[str, Sequence[Any]] | None

# mirt prints the asymptotes of every binary item; at these values they change nothing.
_IDLE_ASYMPTOTES = {"g": 0.0, "c": 0.0, "guessing": 0.0, "u": 1.0}


def from_item_parameters(
    table: pd.DataFrame,
    categories: Categories = None,
    *,
    link: str = "logit",
    scaling: float = 1.0,
    factor: str = "theta",
) -> Calibration:
    """Two-parameter or graded items with known parameters, on one trait that is N(0, 1).

    Parameters
    ----------
    table
        A row per item, named by the index or a column `item`. The slope is `discrimination`, `a`
        or `a1`. Locations are `location` or `b`, numbered from 1 if there are several, and blank
        beyond an item's last; mirt's intercepts `d` may stand in for them.
    categories
        The answers from low to high, for all items or by item. Binary items default to 0 and 1.
    link
        ``"logit"`` or ``"probit"``.
    scaling
        The constant D that multiplies every slope: 1.7 for tables in the normal metric.
    factor
        The name of the scores' column.

    Examples
    --------
    >>> table = pd.DataFrame({"a": [1.2, 0.8], "b": [-0.5, 1.0]}, index=["q1", "q2"])
    >>> from_item_parameters(table).scores(data)
    """
    require_choice("link", link, ("logit", "probit"))
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise DataError("The item parameters must be a pandas DataFrame with a row per item.")
    if not 0 < scaling < np.inf:
        raise ModelError(f"scaling must be positive, not {scaling}.")
    table = table.set_index("item") if "item" in table else table
    table = table.rename(columns=lambda name: str(name).strip().lower())
    names = _item_names(table)
    slopes, cuts = _slopes_and_cuts(table)
    answers = {name: _answers(name, row, categories) for name, row in zip(names, cuts, strict=True)}
    codebook = Codebook(names, answers, link, None, [], [[]])
    p, items = len(names), codebook.items
    thresholds = np.where(items.has_cut, scaling * cuts[:, : items.n_cuts], 0.0)
    matrices = Matrices(
        loadings=scaling * slopes,
        paths=np.zeros((1, 1)),
        factor_cov=np.eye(1),
        factor_means=np.zeros(1),
        residual_cov=np.eye(p),
        residual_var=np.ones(p),
        intercepts=np.zeros(p),
        thresholds=thresholds,
        extras=np.zeros((p, 0)),
    )
    return Calibration(codebook, (factor,), [matrices], np.ones(1))


def _item_names(table: pd.DataFrame) -> list[str]:
    names = list(table.index)
    limits.enforce(len(names), limits.ITEMS, "items", DataError)
    if not all(isinstance(name, str) for name in names) or table.index.has_duplicates:
        raise DataError("Name each item once, in the table's index or in a column 'item'.")
    if "a2" in table or ("factor" in table and table["factor"].nunique() > 1):
        raise DataError("The table has several factors; give one factor's items at a time.")
    for name, idle in _IDLE_ASYMPTOTES.items():
        if name in table and (table[name].fillna(idle) != idle).any():
            raise DataError(f"Column {name!r} holds asymptotes; 3PL and 4PL items are unsupported.")
    return names


def _slopes_and_cuts(table: pd.DataFrame) -> tuple[Floats, Floats]:
    slopes = _numbers(table, "discrimination|a")
    locations, intercepts = _numbers(table, "location|b"), _numbers(table, "d")
    if slopes.shape[1] != 1 or bool(locations.size) == bool(intercepts.size):
        raise DataError(
            "The table needs one slope (discrimination, a or a1) and either locations (location or "
            f"b, numbered if several) or intercepts (d). Its columns are {list(table.columns)}."
        )
    if (blank := np.isnan(slopes[:, 0])).any():
        raise DataError(f"Item {table.index[blank][0]!r} has no slope.")
    cuts = slopes * locations if locations.size else -intercepts
    # A table of mixed items has `b` for the binary ones beside `b1`, `b2`, ... for the others.
    return slopes, np.take_along_axis(cuts, np.isnan(cuts).argsort(axis=1, kind="stable"), axis=1)


def _numbers(table: pd.DataFrame, stems: str) -> Floats:
    """The columns named by a stem and perhaps a number, in that number's order."""
    matches = (re.fullmatch(rf"(?:{stems})[_ ]?(\d*)", name) for name in table.columns)
    given = table[[m[0] for m in sorted(filter(None, matches), key=lambda m: int(m[1] or 0))]]
    numbers = given.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(numbers) & given.notna().to_numpy(bool)).any():
        row, column = np.argwhere(bad)[0]
        raise DataError(
            f"Item {table.index[row]!r} has {given.columns[column]} = "
            f"{plain(given.iat[row, column])!r}, which is not a finite number."
        )
    return numbers


def _answers(item: str, cuts: Floats, categories: Categories) -> list[Any]:
    cuts = cuts[~np.isnan(cuts)]
    if not len(cuts) or (np.diff(cuts) <= 0).any():
        raise DataError(
            f"Item {item!r} needs locations that increase (decrease, if its slope is negative), or "
            "intercepts that decrease. Partial credit items are not supported."
        )
    given = categories.get(item) if isinstance(categories, Mapping) else categories
    answers = [0, 1] if given is None else [plain(answer) for answer in given]
    if not len(answers) == len(set(answers)) == len(cuts) + 1:
        raise DataError(
            f"Item {item!r} has {len(cuts) + 1} categories. List its answers from low to high in "
            "categories=, for all items or as {item: answers}."
        )
    return answers
