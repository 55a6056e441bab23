"""A solution's numbers as the labelled tables that users read."""

import numpy as np
import pandas as pd

from lvmodels.estimation.base import ChiSquare
from lvmodels.estimation.robust import RobustML
from lvmodels.estimation.solve import Solution
from lvmodels.problem import Problem


def measures(solution: Solution) -> pd.Series:
    """The indices follow a corrected test (WLSMV, weights, clusters); MLR has robust ones."""
    estimator, point = solution.estimator, solution.point
    test, baseline = solution.test, estimator.baseline()
    if test.obstacle:
        baseline = baseline.withheld(test.obstacle)
    n, n_free, loglik = len(estimator.responses), point.layout.n_free, estimator.loglik(point)
    indices = estimator.for_indices(point, test, baseline)
    by_name = {
        "n": n,
        "npar": n_free,
        "loglik": loglik,
        "aic": 2 * n_free - 2 * loglik,
        "bic": np.log(n) * n_free - 2 * loglik,
        "chisq": test.statistic,
        "df": test.df,
        "pvalue": test.pvalue,
        **_indices(*indices),
        "srmr": estimator.residuals(point)[1],
        "chisq_unscaled": test.unscaled,
        "scaling": test.scaling,
        "baseline_chisq": baseline.statistic,
        "baseline_df": baseline.df,
    }
    if isinstance(estimator, RobustML):
        by_name |= {f"{name}_scaled": value for name, value in _indices(test, baseline).items()}
    series = pd.Series(by_name, dtype=float, name=test.name)
    series.attrs["why_untested"] = test.obstacle
    return series


def _indices(test: ChiSquare, baseline: ChiSquare) -> dict[str, float]:
    misfit, at_baseline = ((t.statistic - t.df) / t.n for t in (test, baseline))
    worst = max(at_baseline, misfit, 1e-300)
    with np.errstate(all="ignore"):
        tli = 1 - np.divide(misfit, test.df) / np.divide(at_baseline, baseline.df)
    return {
        "rmsea": test.rmsea,
        "rmsea_lower": test.rmsea_bound(0.95),
        "rmsea_upper": test.rmsea_bound(0.05),
        "cfi": 1 - max(misfit, 0.0) / worst,
        "tli": tli,
    }


def residual_correlations(problem: Problem, solution: Solution) -> pd.DataFrame:
    """Items x items, stacked by group if there are groups."""
    names, labels = problem.codebook.variables, problem.codebook.group_labels
    by_group = solution.estimator.residuals(solution.point)[0]
    frames = {g: pd.DataFrame(matrix, names, names) for g, matrix in by_group.items()}
    if not labels:
        return frames[0]
    return pd.concat({labels[g]: frame for g, frame in frames.items()}, names=["group", "item"])
