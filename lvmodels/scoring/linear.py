"""Scores from numeric items, which are linear in the answers."""

import numpy as np

from lvmodels.arrays import Floats, Mask
from lvmodels.data.responses import missing_patterns
from lvmodels.likelihood.gaps import Precision
from lvmodels.spec.matrices import Matrices


def linear_scores(
    m: Matrices, mean: Floats, cov: Floats, values: Floats, use_prior: bool
) -> tuple[Floats, Floats]:
    """Regression scores with a prior, Bartlett's without; and their error variances.

    Both go through the items' covariance, so a residual variance of 0 is no obstacle.
    """
    scores, variances = (np.full((len(values), len(mean)), np.nan) for _ in range(2))
    centre = m.intercepts + m.loadings @ mean
    patterns, members = missing_patterns(~np.isnan(values))
    precision = Precision(m.loadings @ cov @ m.loadings.T + m.residual_cov)
    solutions = precision.solutions(patterns, m.loadings)
    for given, rows, solution in zip(patterns, members, solutions, strict=True):
        loadings, pull = m.loadings[given], solution.T
        if use_prior:
            gain = cov @ pull
            variance = (cov - gain @ loadings @ cov).diagonal()
        else:
            undo = np.linalg.pinv(pull @ loadings, 1e-12, hermitian=True)
            determined = np.isclose((undo @ pull @ loadings).diagonal(), 1.0)
            gain = undo @ pull * np.where(determined, 1.0, np.nan)[:, None]
            variance = (gain @ m.residual_cov[np.ix_(given, given)] * gain).sum(axis=1)
        scores[rows] = mean + (values[rows][:, given] - centre[given]) @ gain.T
        variances[rows] = variance
    return scores, variances


def numeric_evidence(
    m: Matrices, mean: Floats, root: Floats, values: Floats, numeric: Mask
) -> tuple[Floats, Floats]:
    """Each person's log-likelihood of x from the numeric items, as precision and pull."""
    n, r = len(values), root.shape[1]
    precision, pull = np.zeros((n, r, r)), np.zeros((n, r))
    if numeric.any():
        slopes, deviations = m.loadings @ root, values - m.intercepts - m.loadings @ mean
        # A single indicator has no residual, and is given a trace of one.
        residual_cov = m.residual_cov + np.diag(1e-9 * (slopes**2).sum(axis=1))
        for given, rows in zip(*missing_patterns(~np.isnan(values) & numeric), strict=True):
            weighted = np.linalg.solve(residual_cov[np.ix_(given, given)], slopes[given])
            precision[rows] = slopes[given].T @ weighted
            pull[rows] = deviations[rows][:, given] @ weighted
    return precision, pull
