"""What given parameters make of any people's answers: their likelihood, and their factors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Mask
from lvmodels.data.items import Items
from lvmodels.data.responses import distinct_patterns, missing_patterns
from lvmodels.errors import FitError
from lvmodels.graphs.structure import factor_moments, implied_moments
from lvmodels.likelihood import choice, mixture, personal
from lvmodels.likelihood.bundles import BundledTable, Bundler
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.gaps import Precision
from lvmodels.likelihood.grid import Grid
from lvmodels.likelihood.integrator import Integral, Integrator
from lvmodels.likelihood.propagation import SiteIntegral
from lvmodels.likelihood.quadrature import Quadrature
from lvmodels.likelihood.shifted import cuts_and_effects, with_effects
from lvmodels.spec.matrices import Matrices
from lvmodels.threads import in_threads

_STEEPEST_NUMERIC = 10.0  # on a grid: the SD that an item's factors give it, over its residual's
_MOST_ON_RIM = 2e-3  # of a posterior, before the grid is widened for it
#: With three factors, a table of more rows is only for those whom propagation errs on by more than
#: such a grid does.
_MOST_ROWS_ON_CUBE, _GRID_ERROR = 150, 3e-4
_CELLS_AT_ONCE, _MOST_CELLS = 2**20, 2**27  # of a table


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
        loglik, order = (
            np.empty(len(values)),
            np.concatenate(missing_patterns(~np.isnan(values))[1]),
        )
        loglik[order] = Precision(cov).of_people(values[order] - mean, np.ones(len(order)))[0]
        if np.isneginf(loglik).any():
            raise np.linalg.LinAlgError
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
        integrator, exact = choice.integrator(items, m, values, most_on_grid), None
        if n_informed == most_on_grid == 3 and len(items.row_item) > _MOST_ROWS_ON_CUBE:
            quick = choice.integrator(items, m, values, 0)
            if isinstance(integrator, Quadrature) and quick.n_sites == 3:
                integrator, exact = quick, integrator
        return _integrated(integrator, m, values, shifts, exact)


def _integrated(
    integrator: Integrator,
    m: Matrices,
    values: Floats,
    shifts: Floats | None,
    exact: Integrator | None = None,
    reach: float = 1,
) -> Integrated:
    form = integrator.form(m)
    grid = integrator.grid(form, reach, reach)
    if grid is None:
        raise np.linalg.LinAlgError("The matrices imply no distribution.")
    n = len(values)
    people = Integrated(np.empty(n), *np.empty((2, n, len(m.factor_means))))
    cramped, errors = np.empty(n, bool), np.zeros(n)
    if shifts is None:
        runs = mixture.short_blocks(n, integrator.size(grid))
        integral_of = _shared_integrals(integrator, form, grid, values)
    else:
        runs = list(personal.runs(integrator, grid, n))
        integral_of = _personal_integrals(integrator, m, grid, values, shifts)

    def fill(rows: slice) -> None:
        integral = integral_of(rows)
        people.loglik[rows] = integral.loglik
        if isinstance(integral, SiteIntegral):
            errors[rows] = integral.error(grid)
            people.loglik[rows] += errors[rows]
        people.means[rows], people.variances[rows] = integrator.factor_posterior(m, grid, integral)
        by_site = [mixture.expectations(shares, grid.on_rim[None]) for shares in integral.shares]
        cramped[rows] = np.max(by_site, axis=0) > _MOST_ON_RIM

    # Personal tables may have a graph to compile, which only one thread can do.
    list(in_threads(fill, runs, values.size * grid.nodes.shape[1] * (shifts is None)))
    # More dimensions afford less widening.
    wider_table = len(integrator.items.row_item) * grid.nodes.shape[1] * 1.5 ** len(grid.counts)
    cramped &= reach < 1 + 8 / len(grid.counts) ** 2 and wider_table <= _MOST_CELLS
    if cramped.any():
        shifts = None if shifts is None else shifts[cramped]
        _mend(
            people, cramped, _integrated(integrator, m, values[cramped], shifts, exact, 1.5 * reach)
        )
    if exact and (rough := ~cramped & (np.abs(errors) > _GRID_ERROR)).any():
        _mend(people, rough, _integrated(exact, m, values[rough], None))
    return people


def _mend(people: Integrated, rows: Mask, better: Integrated) -> None:
    for part, mended in zip(people, better, strict=True):
        part[rows] = mended


def _logp(items: Items, form: Form, nodes: Floats) -> Floats:
    """A small table comes with the derivatives that fits have compiled, and a large one in runs."""
    size = _CELLS_AT_ONCE // len(items.row_item)
    if nodes.shape[1] <= size:
        return form.table(items, nodes).with_derivatives().logp
    logp = np.empty((len(items.row_item), nodes.shape[1]))
    for start in range(0, nodes.shape[1], size):
        logp[:, start : start + size] = form.table(items, nodes[:, start : start + size]).logp
    return logp


def _shared_integrals(
    integrator: Integrator, form: Form, grid: Grid, values: Floats
) -> Callable[[slice], Integral]:
    items = integrator.items
    logp = _logp(items, form, grid.nodes)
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
