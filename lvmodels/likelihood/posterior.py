"""What given parameters make of any people's answers: their likelihood, and their factors."""

from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.data.responses import distinct_patterns, missing_patterns
from lvmodels.errors import FitError
from lvmodels.graphs.structure import factor_moments, implied_moments
from lvmodels.likelihood import choice, mixture
from lvmodels.likelihood.integrator import Integrator
from lvmodels.likelihood.propagation import SiteIntegral
from lvmodels.spec.matrices import Matrices

_STEEPEST_NUMERIC = 10.0  # on a grid: the SD that an item's factors give it, over its residual's
_MOST_ON_RIM = 2e-3  # of a posterior, before the grid is widened for it


class Integrated(NamedTuple):
    """Each person's marginal log-likelihood, and their factors' posterior means and variances."""

    loglik: Floats
    means: Floats
    variances: Floats


def marginal_loglik(items: Items, m: Matrices, values: Floats) -> Floats:
    """Each person's log-likelihood of the answers that they gave."""
    try:
        if items.any_ordinal:
            distinct, places = distinct_patterns(items, values)
            loglik = integrated(items, m, distinct).loglik
            return loglik if places is None else loglik[places]
        mean, cov = implied_moments(m)
        loglik = np.empty(len(values))
        for given, rows in zip(*missing_patterns(~np.isnan(values)), strict=True):
            root = np.linalg.cholesky(cov[np.ix_(given, given)])
            white = np.linalg.solve(root, (values[rows] - mean)[:, given].T)
            log_norm = np.log(root.diagonal() * np.sqrt(2 * np.pi)).sum()
            loglik[rows] = -0.5 * (white**2).sum(axis=0) - log_norm
        return loglik
    except np.linalg.LinAlgError:
        raise FitError("These estimates are inadmissible, so they define no likelihood.") from None


def integrated(items: Items, m: Matrices, values: Floats) -> Integrated:
    """Integrate the factors out as exactly as can be afforded.

    Raises `LinAlgError` if the matrices imply no distribution.
    """
    cov = factor_moments(m)[1]
    explained = np.vecdot(m.loadings @ cov, m.loadings)
    nearly_exact = ~items.ordinal & (explained >= _STEEPEST_NUMERIC**2 * m.residual_var)
    n_informed = choice.n_informed(m)
    is_singular = np.linalg.eigvalsh(cov[:n_informed, :n_informed])[0] <= 0
    most_on_grid = 0 if nearly_exact.any() or is_singular else choice.MOST_ON_GRID
    with np.errstate(all="ignore"):
        return _integrated(choice.integrator(items, m, values, most_on_grid), m, values)


def _integrated(
    integrator: Integrator, m: Matrices, values: Floats, reach: float = 1
) -> Integrated:
    form = integrator.form(m)
    grid = integrator.grid(form, reach, reach)
    if grid is None:
        raise np.linalg.LinAlgError("The matrices imply no distribution.")
    logp = form.table(integrator.items, grid.nodes).with_derivatives().logp
    n, n_sites = len(values), integrator.n_sites
    people = Integrated(np.empty(n), *np.empty((2, n, len(m.factor_means))))
    cramped = np.empty(n, bool)
    for rows in mixture.blocks(n, n_sites * (logp.shape[1] + 2 * n_sites)):
        design = mixture.Design.of(integrator.items, values[rows])
        integral = integrator.integrate(design, logp, form, grid)
        people.loglik[rows] = integral.loglik
        if isinstance(integral, SiteIntegral):
            people.loglik[rows] += integral.error(grid)
        people.means[rows], people.variances[rows] = integrator.factor_posterior(m, grid, integral)
        cramped[rows] = (integral.shares @ grid.on_rim).max(axis=0) > _MOST_ON_RIM
    if cramped.any() and reach < 1 + 8 / len(grid.counts) ** 2:  # more dimensions afford less
        wider = _integrated(integrator, m, values[cramped], 1.5 * reach)
        for part, mended in zip(people, wider, strict=True):
            part[cramped] = mended
    return people
