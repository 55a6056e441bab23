"""What given parameters make of any people's answers: their likelihood, and their factors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.data.responses import distinct_patterns, missing_patterns
from lvmodels.errors import FitError
from lvmodels.graphs.structure import factor_moments, implied_moments
from lvmodels.likelihood import choice, mixture, personal
from lvmodels.likelihood.bundles import BundledTable, Bundler
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import Grid
from lvmodels.likelihood.integrator import Integral, Integrator
from lvmodels.likelihood.propagation import SiteIntegral
from lvmodels.likelihood.quadrature import Quadrature
from lvmodels.likelihood.shifted import cuts_and_effects, with_effects
from lvmodels.spec.matrices import Matrices
from lvmodels.threads import in_threads

_STEEPEST_NUMERIC = 10.0  # on a grid: the SD that an item's factors give it, over its residual's
_MOST_ON_RIM = 2e-3  # of a posterior, before the grid is widened for it


class Integrated(NamedTuple):
    """Each person's marginal log-likelihood, and their factors' posterior means and variances."""

    loglik: Floats
    means: Floats
    variances: Floats


def without_numeric_shifts(
    items: Items, values: Floats, shifts: Floats | None
) -> tuple[Floats, Floats | None]:
    """Take people x items shifts of the intercepts out of numeric answers, and keep any others."""
    if shifts is None:
        return values, None
    ordinal = shifts * items.ordinal
    return values - (shifts - ordinal), ordinal if ordinal.any() else None


def marginal_loglik(
    items: Items, m: Matrices, values: Floats, shifts: Floats | None = None
) -> Floats:
    """Each person's log-likelihood of the answers that they gave, with any shifted intercepts."""
    values, shifts = without_numeric_shifts(items, values, shifts)
    try:
        if shifts is not None:
            return integrated(items, m, values, shifts).loglik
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


def integrated(
    items: Items, m: Matrices, values: Floats, shifts: Floats | None = None
) -> Integrated:
    """Integrate the factors out as exactly as can be afforded.

    Raises `LinAlgError` if the matrices imply no distribution.
    """
    cov = factor_moments(m)[1]
    explained = np.vecdot(m.loadings @ cov, m.loadings)
    nearly_exact = ~items.ordinal & (explained >= _STEEPEST_NUMERIC**2 * m.residual_var)
    n_informed = choice.n_informed(m)
    is_singular = np.linalg.eigvalsh(cov[:n_informed, :n_informed])[0] <= 0
    most_on_grid = 0 if nearly_exact.any() or is_singular else choice.MOST_ON_GRID
    if shifts is not None:  # each person has a table of their own
        most_on_grid = min(most_on_grid, 1)
    with np.errstate(all="ignore"):
        return _integrated(choice.integrator(items, m, values, most_on_grid), m, values, shifts)


def _integrated(
    integrator: Integrator, m: Matrices, values: Floats, shifts: Floats | None, reach: float = 1
) -> Integrated:
    form = integrator.form(m)
    grid = integrator.grid(form, reach, reach)
    if grid is None:
        raise np.linalg.LinAlgError("The matrices imply no distribution.")
    n = len(values)
    people = Integrated(np.empty(n), *np.empty((2, n, len(m.factor_means))))
    cramped = np.empty(n, bool)
    if shifts is None:
        runs = mixture.blocks(n, integrator.size(grid))
        integral_of = _shared_integrals(integrator, form, grid, values)
    else:
        runs = list(personal.runs(integrator, grid, n))
        integral_of = _personal_integrals(integrator, m, grid, values, shifts)

    def fill(rows: slice) -> None:
        integral = integral_of(rows)
        people.loglik[rows] = integral.loglik
        if isinstance(integral, SiteIntegral):
            people.loglik[rows] += integral.error(grid)
        people.means[rows], people.variances[rows] = integrator.factor_posterior(m, grid, integral)
        by_site = [mixture.expectations(shares, grid.on_rim[None]) for shares in integral.shares]
        cramped[rows] = np.max(by_site, axis=0) > _MOST_ON_RIM

    # Personal tables may have a graph to compile, which only one thread can do.
    list(in_threads(fill, runs, values.size * grid.nodes.shape[1] * (shifts is None)))
    if cramped.any() and reach < 1 + 8 / len(grid.counts) ** 2:  # more dimensions afford less
        shifts = None if shifts is None else shifts[cramped]
        wider = _integrated(integrator, m, values[cramped], shifts, 1.5 * reach)
        for part, mended in zip(people, wider, strict=True):
            part[cramped] = mended
    return people


def _shared_integrals(
    integrator: Integrator, form: Form, grid: Grid, values: Floats
) -> Callable[[slice], Integral]:
    items = integrator.items
    logp = form.table(items, grid.nodes).with_derivatives().logp
    if isinstance(integrator, Quadrature) and (bundler := Bundler.if_quicker(items, values)):
        table = BundledTable(bundler, logp, grid.log_weights)
        return lambda rows: Integral.on_one_site(*table.posterior(rows))
    return lambda rows: integrator.integrate(
        mixture.Design.of(items, values[rows]), logp, form, grid
    )


def _personal_integrals(
    integrator: Integrator, m: Matrices, grid: Grid, values: Floats, shifts: Floats
) -> Callable[[slice], Integral]:
    form = integrator.form(with_effects(m, np.ones((len(m.intercepts), 1))))
    cuts, per_unit = cuts_and_effects(form.cuts, 1)

    def integral_of(rows: slice) -> Integral:
        moved = cuts - shifts[rows, :, None] * per_unit
        slopes, extras = (
            np.broadcast_to(a, (len(moved), *a.shape)) for a in (form.slopes, m.extras)
        )
        forms = Form(slopes, moved, extras, form.correlations)
        return personal.PersonalLikelihood(integrator, forms, grid, values[rows], True).integral

    return integral_of
