"""The second paper's analyses of its outcomes, and the values that it reports."""

import numpy as np
import pandas as pd
from scipy import stats

from lvmodels.arrays import Floats

PAPERS_METHODS = ("MGM", "SGM", "MMGM")
METHODS = (*PAPERS_METHODS, "two-step")
LABELS = {
    "reliability_index": "reliability index",
    "raw_difference": "raw difference",
    "rmsd": "RMSD",
    "true_mean": "group mean",
    "true_sd": "group SD",
}
_BY_METHOD = {
    "mean reliability index": (0.84, 0.84, 0.84),
    "SD of reliability index": (0.05, 0.05, 0.05),
    "mean model-based reliability": (0.70, 0.70, 0.70),
    "r(group mean, reliability index)": (0.02, 0.02, 0.02),
    "r(group SD, reliability index)": (0.74, 0.73, 0.73),
    "r(group mean, raw difference)": (-0.91, 0.93, 0.93),
    "r(group SD, raw difference)": (-0.01, 0.01, 0.01),
    "r(group mean, RMSD)": (-0.01, -0.01, -0.01),
    "r(group SD, RMSD)": (0.57, 0.41, 0.41),
    "t of mean RMSD against MGM": (None, -2.94, -2.94),
    "ANCOVA interaction": (None, -0.082, -0.082),
    "ANCOVA crossover SD": (None, 1.00, 1.00),
}
PUBLISHED = {
    "ANOVA of reliability index: F": 1.41,
    "ANOVA of reliability index: p": 0.24,
    "ANOVA of raw difference: F": 0.27,
    "ANOVA of raw difference: p": 0.77,
} | {
    f"{quantity}: {method}": value
    for quantity, values in _BY_METHOD.items()
    for method, value in zip(PAPERS_METHODS, values, strict=True)
    if value is not None
}


def statistics(table: pd.DataFrame) -> pd.Series:
    """Every statistic of the paper's results, with a group in a data set as the unit."""
    scored = table.dropna(subset="rmsd")
    by_method = {method: rows for method, rows in scored.groupby("method")}
    described = {m: _describe(by_method[m]) for m in METHODS}
    for method in METHODS[1:]:
        described[method] |= _against(by_method[method], by_method["MGM"])
    values = {
        f"{quantity}: {method}": described[method][quantity]
        for quantity in described["SGM"]
        for method in METHODS
        if quantity in described[method]
    }
    for outcome in ("reliability_index", "raw_difference"):
        test = stats.f_oneway(*(by_method[method][outcome] for method in PAPERS_METHODS))
        values[f"ANOVA of {LABELS[outcome]}: F"] = test.statistic
        values[f"ANOVA of {LABELS[outcome]}: p"] = test.pvalue
    return pd.Series(values)


def _describe(rows: pd.DataFrame) -> dict[str, float]:
    r = rows[list(LABELS)].corr()
    return {
        "mean reliability index": rows["reliability_index"].mean(),
        "SD of reliability index": rows["reliability_index"].std(),
        "mean model-based reliability": rows["model_reliability"].mean(),
        "mean overall reliability index": rows["overall_reliability_index"].mean(),
        "mean RMSD": rows["rmsd"].mean(),
    } | {
        f"r({LABELS[cause]}, {LABELS[outcome]})": r.at[cause, outcome]
        for outcome in ("reliability_index", "raw_difference", "rmsd")
        for cause in ("true_mean", "true_sd")
    }


def _against(rows: pd.DataFrame, mgm: pd.DataFrame) -> dict[str, float]:
    """With a dummy and a product for each approach, the ANCOVA fits each its own line."""
    slope, intercept = rmsd_line(rows) - rmsd_line(mgm)
    return {
        "t of mean RMSD against MGM": stats.ttest_ind(rows["rmsd"], mgm["rmsd"]).statistic,
        "ANCOVA interaction": slope,
        "ANCOVA crossover SD": -intercept / slope,
    }


def rmsd_line(rows: pd.DataFrame) -> Floats:
    """The slope and intercept of RMSD on the group's standard deviation."""
    return np.polyfit(rows["true_sd"], rows["rmsd"], 1)
