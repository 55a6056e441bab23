"""A solution's numbers as the labelled tables that users read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.estimation.solve import Solution
from lvmodels.graphs.structure import factor_moments, implied_moments
from lvmodels.linalg import correlations
from lvmodels.problem import Problem
from lvmodels.spec.matrices import Matrices


def parameters(problem: Problem, groups: Sequence[Matrices], covariance: Floats) -> pd.DataFrame:
    """A row per parameter and group. A fixed parameter's standard error is 0."""
    layout, labels = problem.layout, problem.codebook.group_labels or [None]
    table = layout.table
    with np.errstate(all="ignore"):  # a negative variance has no root
        errors = np.append(np.sqrt(covariance.diagonal()), 0.0)
        standard = [standardised(layout.items, matrices) for matrices in groups]
    return pd.DataFrame(
        {
            "lhs": [row.lhs for row in table],
            "op": [row.op for row in table],
            "rhs": [row.rhs for row in table],
            "group": [labels[row.group] for row in table],
            "label": [row.label for row in table],
            "free": [row.free >= 0 for row in table],
            "est": layout.read(groups),
            "se": errors[[row.free for row in table]],
            "std": layout.read(standard),
        }
    )


def standardised(items: Items, m: Matrices) -> Matrices:
    """Factors and latent responses at unit variance, with covariances as correlations."""
    residual_var = m.residual_var * items.link_sd**2
    item_var = implied_moments(m)[1].diagonal() - m.residual_var + residual_var
    item_sd, factor_sd = np.sqrt(item_var), np.sqrt(factor_moments(m)[1].diagonal())
    factor_cov, residual_cov = correlations(m.factor_cov), correlations(m.residual_cov)
    np.fill_diagonal(factor_cov, m.factor_cov.diagonal() / factor_sd**2)
    np.fill_diagonal(residual_cov, residual_var / item_var)
    return Matrices(
        loadings=m.loadings * factor_sd / item_sd[:, None],
        paths=m.paths * factor_sd / factor_sd[:, None],
        factor_cov=factor_cov,
        factor_means=m.factor_means / factor_sd,
        residual_cov=residual_cov,
        residual_var=residual_cov.diagonal(),
        intercepts=m.intercepts / item_sd,
        thresholds=m.thresholds / item_sd[:, None],
    )


def measures(solution: Solution) -> pd.Series:
    """Where a test is corrected (WLSMV, weights, clusters), the indices use the corrected one."""
    estimator, point = solution.estimator, solution.point
    test, baseline = solution.test, estimator.baseline()
    n, n_free, loglik = len(estimator.responses), point.layout.n_free, estimator.loglik(point)
    misfit = max(test.statistic - test.df, 0.0)
    worst = max(baseline.statistic - baseline.df, misfit, 1e-300)
    with np.errstate(all="ignore"):
        ratio, baseline_ratio = (np.divide(t.statistic, t.df) for t in (test, baseline))
        tli = (baseline_ratio - ratio) / (baseline_ratio - 1)
    found = {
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
    return pd.Series(found, dtype=float, name=test.name)


def residual_correlations(problem: Problem, solution: Solution) -> pd.DataFrame:
    """Items x items, stacked by group if there are groups."""
    names, labels = list(problem.layout.items.names), problem.codebook.group_labels
    by_group = solution.estimator.residuals(solution.point)[0]
    frames = {g: pd.DataFrame(matrix, names, names) for g, matrix in by_group.items()}
    if not labels:
        return frames[0]
    return pd.concat({labels[g]: frame for g, frame in frames.items()}, names=["group", "item"])
