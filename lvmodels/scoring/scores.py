"""Scores and their standard errors for people who share item parameters and a prior."""

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.data.responses import distinct_patterns
from lvmodels.errors import FitError
from lvmodels.graphs.structure import standard_form
from lvmodels.scoring.evidence import Evidence, n_informed, ordinal_form
from lvmodels.scoring.grids import grid_moments, start_of_modes, suits_a_grid
from lvmodels.scoring.linear import linear_scores, numeric_evidence
from lvmodels.scoring.priors import Normal
from lvmodels.scoring.residuals import locally_independent
from lvmodels.spec.matrices import Matrices

METHODS = ("eap", "map", "ml", "wle")
_CELLS_AT_ONCE = 2**15
_NO_INFORMATION = 1e4  # an error variance, in prior variances, that means "not determined"


def score(
    items: Items, m: Matrices, prior: Normal, values: Floats, method: str
) -> tuple[Floats, Floats]:
    """People x factors: scores and standard errors. Rows without an answer get NaN."""
    values, places = distinct_patterns(items, values)
    try:
        if not items.any_ordinal:
            scores, variances = linear_scores(m, *prior, values, method in ("eap", "map"))
        elif method in ("eap", "map"):
            scores, variances = _ordinal_scores(items, m, prior, values, method)
        else:
            scores, variances = _scores_without_prior(items, m, prior, values, method)
    except np.linalg.LinAlgError:
        raise FitError(
            "These estimates are inadmissible (a negative variance or an impossible correlation), "
            "so they define no scores."
        ) from None
    errors = np.sqrt(np.where(variances > -1e-9, np.abs(variances), np.nan))
    maybe_blank = np.flatnonzero(np.isnan(values[:, 0]))  # one column is far quicker than all
    blank = maybe_blank[np.isnan(values[maybe_blank]).all(axis=1)]
    scores[blank] = errors[blank] = np.nan
    return (scores, errors) if places is None else (scores[places], errors[places])


def _scores_without_prior(
    items: Items, m: Matrices, prior: Normal, values: Floats, method: str
) -> tuple[Floats, Floats]:
    """ML or WLE scores and their variances. The prior only gives the search an origin and units."""
    units = Normal(prior.mean, np.diag(prior.cov.diagonal()))
    scores, variances = _ordinal_scores(items, m, units, values, method)
    endless = variances > _NO_INFORMATION * prior.cov.diagonal()
    scores[endless] = np.copysign(np.inf, scores - prior.mean)[endless]
    variances[endless] = np.inf
    measured = ~np.isnan(values) @ (m.loadings != 0)
    scores[~measured] = variances[~measured] = np.nan
    return scores, variances


def _ordinal_scores(
    items: Items, m: Matrices, prior: Normal, values: Floats, method: str
) -> tuple[Floats, Floats]:
    """Scores and their variances, by way of x, where the factors are `prior.mean + root @ x`."""
    if (m.residual_var < 0).any():
        raise np.linalg.LinAlgError
    n_factors = len(prior.mean)
    on_grid = method == "eap" and suits_a_grid(items, m, prior)
    if method == "eap":
        m, prior = locally_independent(items, m, prior)
    root, uninformed = np.hsplit(np.linalg.cholesky(prior.cov), [n_informed(m)])
    if on_grid:
        x, x_cov = grid_moments(items, *standard_form(m, prior.mean, root), values)
    else:
        x, x_cov = _by_iteration(items, m, prior.mean, root, values, method)
    own = root[:n_factors]
    variances = np.tensordot(x_cov, np.einsum("fr,fs->rsf", own, own), 2)
    variances += (uninformed[:n_factors] ** 2).sum(axis=1)
    return prior.mean[:n_factors] + x @ own.T, variances


def _by_iteration(
    items: Items, m: Matrices, mean: Floats, root: Floats, values: Floats, method: str
) -> tuple[Floats, Floats]:
    """Each person's estimate of x and its covariance: a mode, or for EAP the mean beside it."""
    mode = "map" if method == "eap" else method
    slopes, cuts = ordinal_form(items, m, mean, root)
    x = start_of_modes(items, slopes, cuts, values, mode)
    x_cov = np.empty((*x.shape, x.shape[1]))
    size = max(_CELLS_AT_ONCE // len(slopes), 1)
    for start in range(0, len(values), size):
        rows = slice(start, start + size)
        numeric = numeric_evidence(m, mean, root, values[rows], ~items.ordinal)
        evidence = Evidence(items, slopes, cuts, values[rows], numeric)
        found = evidence.mode(mode, x[rows])
        x[rows], x_cov[rows] = evidence.mean(*found) if method == "eap" else found
    return x, x_cov
