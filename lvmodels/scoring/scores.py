"""Scores and their standard errors for people who share item parameters and a prior."""

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.data.responses import distinct_patterns
from lvmodels.errors import FitError
from lvmodels.likelihood.choice import n_informed
from lvmodels.likelihood.posterior import integrated, without_numeric_shifts
from lvmodels.scoring.evidence import Evidence, ordinal_form
from lvmodels.scoring.linear import linear_scores, numeric_evidence
from lvmodels.scoring.mode_starts import start_of_modes
from lvmodels.scoring.priors import Normal
from lvmodels.scoring.residuals import made_possible
from lvmodels.scoring.rival_modes import move_to_highest
from lvmodels.scoring.shared_errors import SharedErrors, shared_form
from lvmodels.spec.matrices import Matrices

WITHOUT_PRIOR = ("ml", "wle")
METHODS = ("eap", "map", *WITHOUT_PRIOR)
_CELLS_AT_ONCE = 2**15
_NO_INFORMATION = 1e4  # an error variance, in prior variances, that means "not determined"


def score(
    items: Items,
    m: Matrices,
    prior: Normal,
    values: Floats,
    method: str,
    shifts: Floats | None = None,
) -> tuple[Floats, Floats]:
    """People x factors: scores and standard errors. Rows without an answer get NaN.

    `shifts` are people x items, and add to the intercepts.
    """
    values, shifts = without_numeric_shifts(items, values, shifts)
    if shifts is not None and method != "eap":
        return _score_by_shift(items, m, prior, values, method, shifts)
    values, places = distinct_patterns(items, values) if shifts is None else (values, None)
    try:
        if method in WITHOUT_PRIOR:
            scores, variances = _scores_without_prior(items, m, prior, values, method)
        elif not items.any_ordinal:
            scores, variances = linear_scores(m, *prior, values, use_prior=True)
        elif method == "eap":
            scores, variances = _posterior_means(items, m, prior, values, shifts)
        else:
            scores, variances = _modes(items, m, prior, values, method)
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
    """ML or WLE scores and their variances.

    A second-order factor has a likelihood of its own, in which the first-order factors vary about
    their regression on it. Of the prior, only that regression counts.
    """
    scores, variances = _likelihood_modes(items, m, prior, values, method)
    if (is_higher := m.paths.any(axis=0)).any():
        outer, (reduced, disturbances) = ~m.paths.any(axis=1), _without_explained_factors(m, prior)
        on_outer = Normal(prior.mean[outer], prior.cov[np.ix_(outer, outer)])
        higher = _likelihood_modes(items, reduced, on_outer, values, method, disturbances)
        scores[:, is_higher], variances[:, is_higher] = (p[:, is_higher[outer]] for p in higher)
    return scores, variances


def _without_explained_factors(m: Matrices, prior: Normal) -> tuple[Matrices, Floats]:
    """The items' regression on the other factors, and what disturbances add to their covariance."""
    cov, outer = made_possible(prior.cov), ~m.paths.any(axis=1)
    regression = np.diag(1.0 * outer)
    for f in np.flatnonzero(~outer):
        above = m.paths[f] != 0
        regression[f, above] = np.linalg.lstsq(cov[np.ix_(above, above)], cov[above, f])[0]
    on_disturbances = m.loadings @ (np.eye(len(cov)) - regression)
    reduced = m._replace(
        loadings=m.loadings @ regression[:, outer],
        intercepts=m.intercepts + on_disturbances @ prior.mean,
    )
    return reduced, on_disturbances @ cov @ on_disturbances.T


def _likelihood_modes(
    items: Items, m: Matrices, prior: Normal, values: Floats, method: str,
    disturbances: Floats | None = None,
) -> tuple[Floats, Floats]:  # fmt: skip
    """The prior only gives the search an origin and units."""
    if not items.any_ordinal:
        if disturbances is not None:
            m = m._replace(residual_cov=m.residual_cov + disturbances)
        return linear_scores(m, *prior, values, use_prior=False)
    units = Normal(prior.mean, np.diag(prior.cov.diagonal()))
    scores, variances = _modes(items, m, units, values, method, disturbances)
    endless = variances > _NO_INFORMATION * prior.cov.diagonal()
    scores[endless] = np.copysign(np.inf, scores - prior.mean)[endless]
    variances[endless] = np.inf
    measured = ~np.isnan(values) @ (m.loadings != 0)
    scores[~measured] = variances[~measured] = np.nan
    return scores, variances


def _score_by_shift(
    items: Items, m: Matrices, prior: Normal, values: Floats, method: str, shifts: Floats
) -> tuple[Floats, Floats]:
    scores, errors = np.empty((2, len(values), len(prior.mean)))
    distinct, places, counts = np.unique(shifts, False, True, True, axis=0)
    for shift, rows in zip(distinct, np.split(places.argsort(), counts.cumsum()), strict=False):
        shifted = m._replace(thresholds=m.thresholds - shift[:, None])
        scores[rows], errors[rows] = score(items, shifted, prior, values[rows], method)
    return scores, errors


def _posterior_means(
    items: Items, m: Matrices, prior: Normal, values: Floats, shifts: Floats | None
) -> tuple[Floats, Floats]:
    if (m.residual_var < 0).any():
        raise np.linalg.LinAlgError
    under_prior = m._replace(
        paths=0 * prior.cov,
        factor_means=prior.mean,
        factor_cov=made_possible(prior.cov),
        residual_cov=made_possible(m.residual_cov),
    )
    return integrated(items, under_prior, values, shifts)[1:]


def _modes(
    items: Items, m: Matrices, prior: Normal, values: Floats, method: str,
    disturbances: Floats | None = None,
) -> tuple[Floats, Floats]:  # fmt: skip
    """Scores and their variances, by way of x, where the factors are `prior.mean + root @ x`."""
    if (m.residual_var < 0).any():
        raise np.linalg.LinAlgError
    root, uninformed = np.hsplit(np.linalg.cholesky(made_possible(prior.cov)), [n_informed(m)])
    form = ordinal_form(items, m, prior.mean, root)
    sharing = shared_form(items, m, prior.mean, root, disturbances)
    linear = ~items.ordinal & ~sharing[1].any(axis=1) if sharing else ~items.ordinal
    x = start_of_modes(items, form, values, method)
    x_cov = np.empty((*x.shape, x.shape[1]))
    size = max(_CELLS_AT_ONCE // len(items.names), 1)
    for start in range(0, len(values), size):
        rows = slice(start, start + size)
        numeric = numeric_evidence(m, prior.mean, root, values[rows], linear)
        shared = SharedErrors(items, *sharing, values[rows]) if sharing else None
        evidence = Evidence(items, form, values[rows], numeric, shared)
        x[rows], x_cov[rows] = evidence.mode(method, x[rows])
        if method != "wle" and not items.all_log_concave:
            move_to_highest(evidence, method, root, x[rows], x_cov[rows])
    variances = np.tensordot(x_cov, np.einsum("fr,fs->rsf", root, root), 2)
    return prior.mean + x @ root.T, variances + (uninformed**2).sum(axis=1)
