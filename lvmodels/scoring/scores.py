"""Scores and their standard errors for people who share item parameters and a prior."""

import numpy as np

from lvmodels import limits
from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.data.responses import distinct_patterns
from lvmodels.errors import FitError
from lvmodels.estimation import mixture
from lvmodels.estimation.quadrature import cell_table, grid, node_counts
from lvmodels.graphs.structure import standard_form
from lvmodels.scoring.evidence import Evidence
from lvmodels.scoring.linear import linear_scores, numeric_evidence
from lvmodels.spec.matrices import Matrices

METHODS = ("eap", "map", "ml", "wle")
_CELLS_AT_ONCE = 2**15
_NO_INFORMATION = 1e4  # an error variance, in prior variances, that means "not determined"


def score(
    items: Items, m: Matrices, mean: Floats, cov: Floats, values: Floats, method: str
) -> tuple[Floats, Floats]:
    """People x factors: scores and standard errors. Rows without an answer get NaN."""
    values, places = distinct_patterns(items, values)
    try:
        if items.ordinal.any():
            scores, variances = _ordinal_scores(items, m, mean, cov, values, method)
        else:
            scores, variances = linear_scores(m, mean, cov, values, method in ("eap", "map"))
    except np.linalg.LinAlgError:
        raise FitError(
            "These estimates are inadmissible (a negative variance or an impossible correlation), "
            "so they define no scores."
        ) from None
    errors = np.sqrt(np.where(variances > -1e-9, np.abs(variances), np.nan))
    unsure = np.flatnonzero(np.isnan(values[:, 0]))
    blank = unsure[np.isnan(values[unsure]).all(axis=1)]
    scores[blank] = errors[blank] = np.nan
    return (scores, errors) if places is None else (scores[places], errors[places])


def _ordinal_scores(
    items: Items, m: Matrices, mean: Floats, cov: Floats, values: Floats, method: str
) -> tuple[Floats, Floats]:
    if (m.residual_var < 0).any():
        raise np.linalg.LinAlgError
    has_prior = method in ("eap", "map")
    # Factors with items come first, so the root's first columns are all that answers inform.
    r = 1 + int(np.flatnonzero(m.loadings.any(axis=0)).max(initial=0))
    root, beyond = np.hsplit(np.linalg.cholesky(cov if has_prior else np.diag(cov.diagonal())), [r])
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes, cuts = standard_form(m, mean, root)
    if method == "eap" and r <= limits.QUADRATURE_FACTORS and _suits_a_grid(items, m, slopes):
        x, x_cov = grid_moments(items, slopes, cuts, values)
    else:
        cuts = np.where(items.ordinal[:, None], cuts, np.arange(cuts.shape[1]))
        x, x_cov = np.empty((len(values), r)), np.empty((len(values), r, r))
        size = max(_CELLS_AT_ONCE // len(slopes), 1)
        for start in range(0, len(values), size):
            rows = slice(start, start + size)
            numeric = numeric_evidence(m, mean, root, values[rows], ~items.ordinal)
            evidence = Evidence(items, slopes, cuts, values[rows], numeric)
            x[rows], x_cov[rows] = evidence.mean() if method == "eap" else evidence.mode(method)
    products = np.einsum("fr,fs->rsf", root, root).reshape(r * r, -1)
    scores = mean + x @ root.T
    variances = x_cov.reshape(-1, r * r) @ products + (beyond**2).sum(axis=1)
    if not has_prior:
        measured = ~np.isnan(values) @ (m.loadings != 0)
        endless = variances > _NO_INFORMATION * cov.diagonal()
        scores[endless], variances[endless] = np.copysign(np.inf, scores - mean)[endless], np.inf
        scores[~measured] = variances[~measured] = np.nan
    return scores, variances


def _suits_a_grid(items: Items, m: Matrices, slopes: Floats) -> bool:
    numeric = ~items.ordinal
    residual_cov = m.residual_cov[numeric][:, numeric]
    independent = np.count_nonzero(residual_cov) == np.count_nonzero(residual_cov.diagonal())
    return independent and bool((np.abs(slopes[numeric]) < 10).all())


def grid_moments(
    items: Items, slopes: Floats, cuts: Floats, values: Floats, reach: float = 1.0
) -> tuple[Floats, Floats]:
    """The posterior mean and covariance of x, on a grid widened for anyone near its edge."""
    r = slopes.shape[1]
    on = grid(node_counts(items, slopes, reach), reach)
    table = cell_table(items, slopes, cuts, on.nodes)[0]
    powers = np.vstack([on.nodes, (on.nodes * on.nodes[:, None]).reshape(r * r, -1)]).T
    moments = np.empty((len(values), r + r * r))
    for rows in mixture.blocks(len(values), len(powers)):
        design = mixture.Design.of(items, values[rows])
        moments[rows] = mixture.posterior(design, table, on.log_weights)[1] @ powers
    x = moments[:, :r]
    x_cov = moments[:, r:].reshape(-1, r, r) - x[:, :, None] * x[:, None]
    distance = np.sqrt(np.vecdot(x, x))
    cramped = distance + 3.5 * np.sqrt(np.einsum("nrr->n", x_cov).clip(0) / r) > on.nodes.max()
    if cramped.any() and reach < 8 / r**2 + 1:
        x[cramped], x_cov[cramped] = grid_moments(items, slopes, cuts, values[cramped], 1.5 * reach)
    return x, x_cov
