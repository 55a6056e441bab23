"""Scores and their standard errors for people who share item parameters and a prior."""

import numpy as np

from lvmodels import limits
from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.data.responses import distinct_patterns
from lvmodels.errors import FitError
from lvmodels.graphs.structure import standard_form
from lvmodels.scoring.evidence import Evidence
from lvmodels.scoring.grids import grid_moments, start_of_modes, suits_a_grid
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
    if method == "eap" and r <= limits.QUADRATURE_FACTORS and suits_a_grid(items, m, slopes):
        x, x_cov = grid_moments(items, slopes, cuts, values)
    else:
        cuts = np.where(items.ordinal[:, None], cuts, np.arange(cuts.shape[1]))
        mode = "map" if method == "eap" else method
        x, x_cov = start_of_modes(items, slopes, cuts, values, mode), np.empty((len(values), r, r))
        size = max(_CELLS_AT_ONCE // len(slopes), 1)
        for start in range(0, len(values), size):
            rows = slice(start, start + size)
            numeric = numeric_evidence(m, mean, root, values[rows], ~items.ordinal)
            evidence = Evidence(items, slopes, cuts, values[rows], numeric)
            found = evidence.mode(mode, x[rows])
            x[rows], x_cov[rows] = evidence.mean(*found) if method == "eap" else found
    products = np.einsum("fr,fs->rsf", root, root).reshape(r * r, -1)
    scores = mean + x @ root.T
    variances = x_cov.reshape(-1, r * r) @ products + (beyond**2).sum(axis=1)
    if not has_prior:
        measured = ~np.isnan(values) @ (m.loadings != 0)
        endless = variances > _NO_INFORMATION * cov.diagonal()
        scores[endless], variances[endless] = np.copysign(np.inf, scores - mean)[endless], np.inf
        scores[~measured] = variances[~measured] = np.nan
    return scores, variances
