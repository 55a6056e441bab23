"""The likelihoods, gradients and traits of people who differ from a model by their offsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.errors import FitError
from lvmodels.graphs.structure import factor_moments
from lvmodels.likelihood import choice
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import gauss_hermite
from lvmodels.likelihood.integrator import Integrator
from lvmodels.likelihood.personal import PersonalLikelihood, runs
from lvmodels.likelihood.propagation import Propagation
from lvmodels.likelihood.quadrature import Quadrature
from lvmodels.moderation.offsets import Ladders, Offsets, moved, moved_pullback
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

_AT_ONCE = 2048
_PLACED_NODES = 9
_STEEPER = 1.2  # the grid allows for slopes this much above the model's
_ROUGH_NODES, _ROUGH_REACH = 0.55, 0.8  # shares of the usual, where only sums over people matter


class Evaluation(NamedTuple):
    """By person: the log-likelihood, and each factor's prior and posterior, in the model's units.

    With derivatives, also the gradient in the person's offsets and in the free parameters.
    """

    loglik: Floats
    prior_means: Floats
    prior_variances: Floats
    means: Floats
    variances: Floats
    by_offset: Floats
    by_theta: Floats

    def placement(self, rows: Ints) -> Floats:
        """The mean and SD of these people's first factor, standardised by their priors."""
        sd = np.sqrt(self.prior_variances[rows, 0])
        shift = self.means[rows, 0] - self.prior_means[rows, 0]
        return np.array([shift, np.sqrt(self.variances[rows, 0].clip(1e-4 * sd**2))]) / sd


@dataclass(frozen=True)
class Population:
    """A model whose people each have their own offsets. Every item has one slope, on its site."""

    layout: Layout
    integrator: Integrator

    @classmethod
    def of(cls, layout: Layout) -> Population:
        """With the grid for one factor, and else propagation."""
        items, pattern = layout.items, layout.pattern
        no_values = np.empty((0, len(items.names)))
        if isinstance(exact := choice.integrator(items, pattern, no_values, 1), Quadrature):
            return cls(layout, exact)
        return cls(layout, Propagation(items, pattern, no_values, split_numeric=False))

    @property
    def width(self) -> int:
        """How many offsets a person has."""
        return Offsets.width(self.layout.items, self.layout.n_first_order)

    def evaluate(
        self, groups: Sequence[Matrices], values: Floats, group: Ints, offsets: Floats
    ) -> Evaluation:
        """Everyone's part without derivatives, given each group's matrices."""
        return self._evaluate(groups, values, group, offsets, False, None)

    def differentiate(
        self, groups: Sequence[Matrices], values: Floats, group: Ints, offsets: Floats,
        near: Evaluation | None,
    ) -> Evaluation:  # fmt: skip
        """With derivatives, on fewer nodes: with one factor, around the posteriors of `near`."""
        on_grid = isinstance(self.integrator, Quadrature)
        return self._evaluate(groups, values, group, offsets, True, near if on_grid else None)

    def _evaluate(
        self, groups: Sequence[Matrices], values: Floats, group: Ints, offsets: Floats,
        derivatives: bool, near: Evaluation | None,
    ) -> Evaluation:  # fmt: skip
        n, layout = len(values), self.layout
        widths = (self.width, layout.n_free) if derivatives else (0, 0)
        people = Evaluation(
            np.empty(n),
            *np.empty((4, n, len(layout.factors))),
            *(np.zeros((n, width)) for width in widths),
        )
        for g in np.unique(group).tolist():
            part, members = _Group(self, groups[g], g, derivatives), np.flatnonzero(group == g)
            for rows in np.split(members, range(_AT_ONCE, len(members), _AT_ONCE)):
                theirs = Offsets.of(offsets[rows], layout.items)
                part.fill(people, rows, values[rows], theirs, near and near.placement(rows))
        return people


class _Group:
    """One group's form, and how the factors' offsets reach its items."""

    def __init__(self, population: Population, m: Matrices, g: int, derivatives: bool) -> None:
        layout, integrator = population.layout, population.integrator
        self.integrator, self.m, self.ladders = integrator, m, Ladders.of(layout.items)
        self.columns, self.moves = layout.placements[g].columns, None
        if derivatives:
            self.form, self.moves = integrator.linearised(m, layout.directions[g])
        else:
            self.form = integrator.form(m)
        steep = self.form._replace(slopes=_STEEPER * self.form.slopes)
        is_rough = derivatives and isinstance(integrator, Quadrature)
        grid = integrator.grid(steep, *(_ROUGH_NODES, _ROUGH_REACH) * is_rough)
        if grid is None:
            raise FitError("These estimates are inadmissible, so they define no likelihood.")
        self.grid, k = grid, layout.n_first_order
        self.mean, cov = factor_moments(m)
        self.sd = np.sqrt(cov.diagonal())
        # A higher-order factor moves as its regression on the first-order ones says.
        self.carried = np.linalg.lstsq(cov[:k, :k], cov[:k])[0] * self.sd[:k, None]
        self.on_items, self.residual_sds = np.ones((1, len(m.loadings))), np.ones(len(m.loadings))
        if isinstance(integrator, Propagation):
            self.on_items, self.residual_sds = integrator.reach_of_factors(m)
            self.on_items = self.on_items[:k]

    def fill(
        self,
        people: Evaluation,
        rows: Ints,
        values: Floats,
        offsets: Offsets,
        placement: Floats | None,
    ) -> None:
        """Evaluate these rows."""
        form, n = self.form, len(rows)
        by_item = offsets._replace(
            mean=offsets.mean @ self.on_items,
            log_sd=offsets.log_sd @ self.on_items,
            location=offsets.location * self.residual_sds,
        )
        base = np.tile(form.slopes[:, 0], (n, 1)), np.tile(form.cuts, (n, 1, 1))
        slopes, cuts = moved(*base, by_item, self.ladders)
        extras = np.broadcast_to(form.extras, (n, *form.extras.shape))
        grid, posteriors, gradients = self.grid, [], []
        if placement is not None:
            grid = gauss_hermite(_PLACED_NODES)
        for run in runs(self.integrator, grid, n):
            theirs = Form(slopes[run, :, None], cuts[run], extras[run], form.correlations)
            placed = None if placement is None else (placement[0, run], placement[1, run])
            likelihood = PersonalLikelihood(
                self.integrator, theirs, grid, values[run], self.moves is not None, placed
            )
            people.loglik[rows[run]] = likelihood.integral.loglik
            posteriors.append(self.integrator.factor_posterior(self.m, grid, likelihood.integral))
            if self.moves is not None:
                gradients.append(likelihood.gradient)
        means, variances = map(np.concatenate, zip(*posteriors, strict=True))
        if placement is not None:
            centres, scales = placement[:, :, None]
            uninformed = self.sd**2 - self.carried[0] ** 2
            means = self.mean + centres * self.carried[0] + scales * (means - self.mean)
            variances = uninformed + scales**2 * (variances - uninformed)
        spread = np.ones_like(means)
        spread[:, : offsets.log_sd.shape[1]] = np.exp(offsets.log_sd)
        people.prior_means[rows] = self.mean + offsets.mean @ self.carried
        people.prior_variances[rows] = (self.sd * spread) ** 2
        people.means[rows] = people.prior_means[rows] + spread * (means - self.mean)
        people.variances[rows] = spread**2 * variances
        if gradients:
            gradient = Form(*map(np.concatenate, zip(*gradients, strict=True)))
            self._chain(people, rows, [*base, *by_item], gradient)

    def _chain(self, people: Evaluation, rows: Ints, arguments: list[Floats], by: Form) -> None:
        """From the gradient in people's forms to those in their offsets and the free parameters."""
        assert self.moves is not None
        inputs = *arguments, *self.ladders, by.slopes[:, :, 0], by.cuts
        by_slope, by_cut, *parts = moved_pullback(*map(np.ascontiguousarray, inputs))
        by_item = Offsets(*parts)
        people.by_offset[rows] = by_item._replace(
            mean=by_item.mean @ self.on_items.T,
            log_sd=by_item.log_sd @ self.on_items.T,
            location=by_item.location * self.residual_sds,
        ).flat()
        in_form = by_slope, by_cut, by.extras, np.zeros((len(rows), 2)), by.correlations
        flat = np.hstack([part.reshape(len(rows), -1) for part in in_form])
        people.by_theta[rows[:, None], self.columns] = flat @ self.moves.T
