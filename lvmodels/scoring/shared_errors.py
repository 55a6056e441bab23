"""Errors that several items share, integrated out of the likelihood of x, the standardised factors.

They are correlated residuals, or the disturbances of first-order factors. An item's predictor is
`slopes @ x + error`, and its family adds the rest of its residual. Expectation propagation puts a
normal term `pull * predictor - precision * predictor^2 / 2` in the place of each ordinal answer.

The errors' "covariance" is what the predictors have beyond their families' own residuals. That of
correlated residuals has a zero diagonal, and so negative eigenvalues, which the algebra allows.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.items import Items
from lvmodels.graphs.structure import standard_form
from lvmodels.likelihood.cells import Cells, answer_rows
from lvmodels.likelihood.choice import covarying_items
from lvmodels.likelihood.form import Form
from lvmodels.scoring.residuals import made_possible
from lvmodels.spec.matrices import Matrices

_TOLERANCE = 1e-5  # of a sweep's change in the terms' slopes
_UNDAMPED_SWEEPS, _MOST_SWEEPS = 8, 60
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


def shared_form(
    items: Items, m: Matrices, mean: Floats, root: Floats, disturbances: Floats | None
) -> tuple[Form, Floats] | None:
    """The standard form and the errors' covariance; None if no ordinal item shares an error."""
    if disturbances is None:
        if not items.ordinal[covarying_items(m)].any():
            return None
        disturbances = np.zeros_like(m.residual_cov)
    error_cov = made_possible(m.residual_cov) - np.diag(m.residual_var) + disturbances
    # A single indicator has no residual, and is given a trace of one.
    trace = 1e-6 * (disturbances.diagonal() + np.vecdot(m.loadings @ root, m.loadings @ root))
    noisy = m._replace(residual_var=np.where(m.residual_var > 0, m.residual_var, trace))
    sd = np.sqrt(noisy.residual_var)
    form = Form(*standard_form(noisy, mean, root), m.extras)
    return (form, error_cov / sd / sd[:, None]) if error_cov.any() else None


class _Given(NamedTuple):
    """People x items: what the normal terms make of each predictor, given x."""

    mean: Floats
    slope: Floats  # of the item's own term, at that mean
    cavity_mean: Floats  # without the item's own term
    cavity_var: Floats


class SharedErrors:
    """The answers to the `involved` items, which are those with a row in the errors' covariance."""

    def __init__(self, items: Items, form: Form, error_cov: Floats, values: Floats) -> None:
        self.involved: Mask = error_cov.any(axis=1)
        at = self.involved
        self.items = items = Items(
            tuple(compress(items.names, at)),
            tuple(compress(items.n_categories, at)),
            tuple(compress(items.family_names, at)),
        )
        self.slopes, cuts, values = form.slopes[at], form.cuts[at, : items.n_cuts], values[:, at]
        self._pool = Form(self.slopes, cuts, form.extras[at, : items.n_extras]).pool
        self.answered = ~np.isnan(values)
        self._rows = answer_rows(items, values)
        self.is_normal = np.array([family.has_normal_residual for family in items.families])
        # The errors are `_effects` times independent variables, whose "variances" are `_signs`.
        sizes, axes = np.linalg.eigh(error_cov[np.ix_(at, at)])
        kept = np.abs(sizes) > 1e-12 * np.abs(sizes).max()
        self._effects = axes[:, kept] * np.sqrt(np.abs(sizes[kept]))
        self._signs = np.diag(np.sign(sizes[kept]))
        # A numeric answer's term is exact, and never changes.
        numeric = self.answered & ~items.ordinal
        self._precision, self._pull = numeric.astype(float), np.zeros(values.shape)
        if numeric.any():
            zero, one = cuts[:, :2].T
            self._pull = np.where(numeric, zero + (one - zero) * values, 0.0)

    def derivatives(self, people: Ints, x: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood's gradient in x, and its information."""
        given = self._settled(people, x)
        return given.slope @ self.slopes, self.information(self._precision[people])[0]

    def loglik(self, people: Ints, x: Floats) -> Floats:
        """The log-likelihood, but for a constant."""
        given, precision = self._settled(people, x), self._precision[people]
        # Each true term over its stand-in, under the cavity; then the stand-ins' own integral.
        by_item = self._tilted(people, given)[0] + 0.5 * given.slope**2 * given.cavity_var
        by_item += 0.5 * np.log1p(precision * given.cavity_var)
        numeric = -0.5 * given.slope**2
        by_item = np.where(self.items.ordinal, by_item, numeric) * self.answered[people]
        of_errors = np.vecdot(given.slope, given.mean - x @ self.slopes.T)
        return by_item.sum(axis=1) - 0.5 * (
            of_errors + np.linalg.slogdet(self._inner(precision))[1]
        )

    def information(self, precision: Floats) -> tuple[Floats, Floats]:
        """What answers this precise say of x; and their slopes, net of what the errors absorb."""
        weighted = self._effects.T * precision[:, None]
        absorbed = np.linalg.solve(self._inner(precision), weighted @ self.slopes)
        net_slopes = self.slopes - self._effects @ absorbed
        return self.slopes.T * precision[:, None] @ net_slopes, net_slopes

    def _inner(self, precision: Floats) -> Floats:
        """The posterior precision of the variables behind the errors."""
        return self._signs + self._effects.T * precision[:, None] @ self._effects

    def _settled(self, people: Ints, x: Floats) -> _Given:
        """Sweep each person's terms, from where they last were, until they stop changing."""
        explained = x @ self.slopes.T
        active = np.arange(len(people))
        for sweep in range(_MOST_SWEEPS):
            who = people[active]
            given = self._given(who, explained[active])
            _, slope, curvature = self._tilted(who, given)
            # Where guessing bends a likelihood upwards, the term only matches its slope.
            curvature = np.maximum(curvature, 0.0)
            shrinkage = np.maximum(1 - curvature * given.cavity_var, 1e-3)
            is_approximate = self.answered[who] & self.items.ordinal
            step = is_approximate * (1.0 if sweep < _UNDAMPED_SWEEPS else 0.5)
            precision = curvature / shrinkage
            pull = slope + precision * (given.cavity_mean + given.cavity_var * slope)
            change = np.abs(slope - given.slope) + np.abs(precision - self._precision[who])
            self._precision[who] += step * (precision - self._precision[who])
            self._pull[who] += step * (pull - self._pull[who])
            active = active[(step * change).max(axis=1) > _TOLERANCE]
            if not len(active):
                break
        return self._given(people, explained)

    def _given(self, people: Ints, explained: Floats) -> _Given:
        precision, pull = self._precision[people], self._pull[people]
        levers = self._effects @ np.linalg.inv(self._inner(precision))
        mean = explained + np.matvec(levers, (pull - precision * explained) @ self._effects)
        variance = np.vecdot(levers, self._effects)
        slope, cavity_var = pull - precision * mean, variance / (1 - precision * variance)
        return _Given(mean, slope, mean - cavity_var * slope, cavity_var)

    def _tilted(self, people: Ints, given: _Given) -> tuple[Floats, Floats, Floats]:
        """Each answer's log-probability under its cavity, with its slope and minus its curvature.

        A normal residual just grows by the cavity's variance. Any other takes a quadrature.
        """
        is_normal, rows = self.is_normal, self._rows[people]
        sd = np.sqrt(np.maximum(1 + given.cavity_var * is_normal, 1e-12))
        nodes, weights = (np.zeros(1), np.ones(1)) if is_normal.all() else (_NODES, _NODE_WEIGHTS)
        spread = np.sqrt(np.maximum(given.cavity_var, 0.0)) * ~is_normal
        predictor = given.cavity_mean / sd + spread * nodes[:, None, None]
        parameters = self._pool.take(self.items.row_parameters.T).take(rows, axis=1) / sd
        cells = Cells(self.items, rows, predictor, parameters[:, None]).with_derivatives()
        peak = cells.logp.max(axis=0)
        shares = np.exp(cells.logp - peak) * (weights / weights.sum())[:, None, None]
        total = shares.sum(axis=0)
        slope = (shares * cells.slope).sum(axis=0) / total
        bend = (shares * (cells.curvature + (cells.slope - slope) ** 2)).sum(axis=0) / total
        return peak + np.log(total), slope / sd, -bend / sd**2
