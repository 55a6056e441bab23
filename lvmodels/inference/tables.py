"""A solution's numbers as the labelled tables that users read."""

import numpy as np
import pandas as pd

from lvmodels.estimation.solve import Solution
from lvmodels.problem import Problem


def measures(solution: Solution) -> pd.Series:
    """Where a test is corrected (WLSMV, weights, clusters), the indices use the corrected one."""
    estimator, point = solution.estimator, solution.point
    test, baseline = solution.test, estimator.baseline()
    if test.obstacle:
        baseline = baseline.withheld(test.obstacle)
    n, n_free, loglik = len(estimator.responses), point.layout.n_free, estimator.loglik(point)
    misfit = max(test.statistic - test.df, 0.0)
    worst = max(baseline.statistic - baseline.df, misfit, 1e-300)
    with np.errstate(all="ignore"):
        ratio, baseline_ratio = (np.divide(t.statistic, t.df) for t in (test, baseline))
        tli = (baseline_ratio - ratio) / (baseline_ratio - 1)
    by_name = {
        "n": n,
        "npar": n_free,
        "loglik": loglik,
        "aic": 2 * n_free - 2 * loglik,
        "bic": np.log(n) * n_free - 2 * loglik,
        "chisq": test.statistic,
        "df": test.df,
        "pvalue": test.pvalue,
        "rmsea": test.rmsea,
        "rmsea_lower": test.rmsea_bound(0.95),
        "rmsea_upper": test.rmsea_bound(0.05),
        "cfi": 1 - misfit / worst,
        "tli": tli,
        "srmr": estimator.residuals(point)[1],
        "chisq_unscaled": test.unscaled,
        "scaling": test.scaling,
        "baseline_chisq": baseline.statistic,
        "baseline_df": baseline.df,
    }
    series = pd.Series(by_name, dtype=float, name=test.name)
    series.attrs["why_untested"] = test.obstacle
    return series


def residual_correlations(problem: Problem, solution: Solution) -> pd.DataFrame:
    """Items x items, stacked by group if there are groups."""
    names, labels = problem.codebook.variables, problem.codebook.group_labels
    by_group = solution.estimator.residuals(solution.point)[0]
    frames = {g: pd.DataFrame(matrix, names, names) for g, matrix in by_group.items()}
    if not labels:
        return frames[0]
    return pd.concat({labels[g]: frame for g, frame in frames.items()}, names=["group", "item"])
