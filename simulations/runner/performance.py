"""Bias, RMSE, coverage and rejection rates, as means over replications of each row's share."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from lvmodels.errors import ModelError, suggestion

type Truth = float | str | Mapping[Any, float] | None

_ROOTS = ["rmse", "empirical_se", "model_se"]


def require_columns(table: pd.DataFrame, names: Sequence[str]) -> None:
    """Refuse a name that is neither an outcome nor a factor."""
    for name in names:
        if name not in table:
            raise ModelError(f"The study has no outcome {name!r}.{suggestion(name, table)}")


def true_values(table: pd.DataFrame, truth: Truth, by: Sequence[str]) -> Any:
    """The truth behind each row."""
    if truth is None:
        return table.get("truth", np.nan)
    if isinstance(truth, str):
        require_columns(table, [truth])
        return table[truth]
    if not isinstance(truth, Mapping | pd.Series):
        return truth
    if not by:
        raise ModelError("A dict of true values needs by=, the column that holds its keys.")
    keys = table.set_index(list(by)).index
    if unknown := [key for key in keys[table[list(by)].notna().all(axis=1)] if key not in truth]:
        raise ModelError(f"truth has no value for {unknown[0]!r}.{suggestion(unknown[0], truth)}")
    return [truth.get(key, np.nan) for key in keys]


def measures(
    rows: pd.DataFrame, cell: list[pd.Series], replication: pd.Series, level: float, alpha: float
) -> pd.DataFrame:
    """By cell and measure, from rows with truth, estimate, se, lower, upper and pvalue."""
    error = rows["estimate"] - rows["truth"]
    # Where the truth is unknown, the estimates still have a spread.
    spread = rows["estimate"] if rows["truth"].isna().all() else error
    margin = NormalDist().inv_cdf((1 + level) / 2) * rows["se"]
    lower = rows["lower"].fillna(rows["estimate"] - margin)
    upper = rows["upper"].fillna(rows["estimate"] + margin)
    covers = (lower <= rows["truth"]) & (rows["truth"] <= upper)
    n = replication.where(spread.notna()).groupby(cell).transform("nunique")
    deviation = spread - spread.groupby(cell).transform("mean")
    shares = pd.DataFrame(
        {
            "bias": error,
            "rmse": error**2,
            "empirical_se": deviation**2 * n / (n - 1),
            "model_se": rows["se"] ** 2,
            "coverage": covers.where(lower.notna() & upper.notna() & rows["truth"].notna()),
            "rejection": (rows["pvalue"] < alpha).where(rows["pvalue"].notna()),
        },
        dtype=float,
    )
    long = averaged(shares, cell, replication, "measure").rename(columns={"mean": "value"})
    long = long[long["replications"] > 0]
    is_root = long["measure"].isin(_ROOTS)
    long.loc[is_root, "value"] **= 0.5
    long.loc[is_root & (long["value"] > 0), "mcse"] /= 2 * long["value"]  # the delta method
    return long


def averaged(
    values: pd.DataFrame, cell: list[pd.Series], replication: pd.Series, name: str
) -> pd.DataFrame:
    """Each column's mean and its error. Rows of one replication count as one: they are related."""
    each = values.groupby([*cell, replication], sort=False).mean()
    cells = each.groupby(level=list(range(len(cell))), sort=False)
    moments = {"mean": cells.mean(), "mcse": cells.sem(), "replications": cells.count()}
    return pd.concat(moments, axis=1, names=[None, name]).stack().reset_index()
