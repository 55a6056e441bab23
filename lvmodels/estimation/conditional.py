"""Marginal maximum likelihood for ordinal and mixed items in a model with regressions."""

from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Mask
from lvmodels.data.responses import Responses
from lvmodels.estimation import propagation_error
from lvmodels.estimation.base import ChiSquare, Estimator, Point
from lvmodels.estimation.group_part import DIFFERENCE, GroupPart
from lvmodels.estimation.marginal import MarginalML, MarginalPoint
from lvmodels.likelihood import choice
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import finer, grid
from lvmodels.likelihood.integrator import Integrator
from lvmodels.likelihood.propagation import Propagation
from lvmodels.likelihood.shared import SharedLikelihood
from lvmodels.likelihood.shifted import ShiftedLikelihood, Shifts, cuts_and_effects, with_effects
from lvmodels.spec.layout import Layout
from lvmodels.spec.paths import PathLayout

_UNTESTED = (
    "M2 and C2 need everyone in a group to have the same distribution of answers, which covariates "
    "rule out; test nested models against each other with lv.compare"
)


class ConditionalML(MarginalML):
    """Maximises the likelihood of the answers given the covariates, if there are any."""

    def __init__(self, layout: Layout, responses: Responses) -> None:
        super().__init__(layout, responses)
        #: By group, the terms in SDs from their means, and those SDs.
        self.covariates: dict[int, tuple[Floats, Floats]] = {}
        for g, rows in responses.group_rows.items() if responses.covariates is not None else ():
            assert isinstance(layout, PathLayout) and responses.covariates is not None
            fixed, k = layout.unflatten(layout.placements[g].fixed), layout.n_latent
            sd = np.sqrt(fixed.factor_cov.diagonal()[k:])
            real = (responses.covariates[rows] - fixed.factor_means[k:]) / sd
            # The half answers that keep empty categories open come from people at the means.
            padding = np.zeros((len(self.patterns[g].weights) - len(real), len(sd)))
            self.covariates[g] = np.vstack([real, padding]), sd

    def part(self, layout: Layout, theta: Floats, group: int) -> ConditionalPart:
        return ConditionalPart(self, layout, theta, group)

    def widened(self, point: Point, layout: Layout) -> Point:
        return Estimator.widened(self, point, layout)

    def loglik(self, point: Point) -> float:
        assert isinstance(point, MarginalPoint)
        total = 0.0
        for g, part in point.parts.items():
            loglik = part.likelihood.loglik
            if isinstance(part.integrator, Propagation):
                loglik = loglik + propagation_error.errors(part.likelihood)
            weights = self.responses.weights[self.responses.group_rows[g]]
            total += float(weights @ loglik[part.patterns.places])
        return total

    def test(self, point: Point) -> ChiSquare:
        if not self.covariates:
            return super().test(point)
        singles = np.array([k - 1 if k else 2 for k in self.responses.items.n_categories])
        return self._untested(singles, point.layout.n_free)

    def baseline(self) -> ChiSquare:
        return self._untested(0, 0) if self.covariates else super().baseline()

    def residuals(self, point: Point) -> tuple[dict[int, Floats], float]:
        if self.responses.covariates is None:
            return super().residuals(point)
        size = self.responses.values.shape[1] + self.responses.covariates.shape[1]
        return dict.fromkeys(self.patterns, np.full((size, size), np.nan)), np.nan

    def _untested(self, singles: np.ndarray | int, n_free: int) -> ChiSquare:
        """No test, but the degrees of freedom left in the items' margins, pairs and slopes."""
        df, responses = -n_free, self.responses
        for g, rows in responses.group_rows.items():
            given = responses.observed[rows]
            df += int((given.any(axis=0) * (singles + len(self.covariates[g][1]))).sum())
            df += int(np.count_nonzero(np.triu(given.T.astype(float) @ given, 1)))
        return ChiSquare("C2", np.nan, df, len(responses), len(self.patterns)).withheld(_UNTESTED)

    def _integrator(self, layout: Layout, most_on_grid: int) -> Integrator:
        assert isinstance(layout, PathLayout)
        pattern, direct = layout.conditional_pattern, layout.has_direct_effect
        if direct.any():  # personal rows are dear on a grid, and a numeric item's site needs none
            most_on_grid = 1 if layout.items.ordinal[direct].all() else 0
        return choice.integrator(layout.items, pattern, self.responses.values, most_on_grid)


class ConditionalPart(GroupPart):
    """One group's likelihood, by way of the factor model that holds at the covariates' means."""

    def __init__(self, estimator: ConditionalML, layout: Layout, theta: Floats, group: int) -> None:
        assert isinstance(layout, PathLayout)
        self.estimator, self.integrator, self.group = estimator, estimator.integrator, group
        self.layout, self.theta, self.patterns = layout, theta, estimator.patterns[group]
        self.covariates = estimator.covariates.get(group)
        self.columns = layout.placements[group].columns
        self.form, self.moves, shifts = self._linearised(theta)
        self.value = -np.inf
        usual = estimator.grid(group, self.form)
        if usual and shifts:
            reach = max(usual.reach, shifts.reach(len(usual.counts)))
            usual = finer(usual, grid(usual.counts, reach))
        if usual:
            self.grid = usual
            self.likelihood = self._shifted(self.form, shifts)
            self.value = self.likelihood.value
        self._correct(layout, theta)

    @property
    def term_deviations(self) -> Floats:
        return np.multiply(*self.covariates) if self.covariates else super().term_deviations

    def nearby(self, parameter: int) -> tuple[SharedLikelihood, float]:
        likelihood, _, step = self._along(parameter)
        return likelihood, step

    def search_information(self) -> Floats:
        gradient = self.gradient
        return self.outer_product - gradient[:, None] * (gradient / self.patterns.weights.sum())

    renewed_information = search_information  # Louis's identity misses too many parameters

    @cached_property
    def information(self) -> Floats:
        """By Louis's identity where it holds, and elsewhere by differences of the gradient."""
        information, bending = self._linear_information.copy(), np.flatnonzero(self._bending())
        gradient = self.moves @ self.likelihood.gradient
        differences = np.empty((len(bending), len(information)))
        for row, at in zip(differences, bending.tolist(), strict=True):
            likelihood, moves, step = self._along(at)
            row[:] = (gradient - moves @ likelihood.gradient) / step
        information[bending], information[:, bending] = differences, differences.T
        return (information + information.T) / 2

    def _bending(self) -> Mask:
        """Which parameters do more than move the shared table's slopes and cuts along a line."""
        d, likelihood = self.layout.directions[self.group], self.likelihood
        parts = [d.paths, d.factor_cov, d.factor_means, d.residual_cov]
        if isinstance(self.integrator, Propagation):
            parts.append(d.loadings[:, self.integrator.of_items.any(axis=0)])
        if isinstance(likelihood, ShiftedLikelihood):
            of_items = d.loadings, d.thresholds, d.intercepts, d.extras
            parts += [part[:, likelihood.personal_items] for part in of_items]
            parts.append(np.abs(likelihood.untilted_moves(self.moves)) > 1e-9)
        return np.any([part.reshape(len(part), -1).any(axis=1) for part in parts], axis=0)

    def _along(self, parameter: int) -> tuple[SharedLikelihood, Floats, float]:
        step, theta = (
            DIFFERENCE / max(np.abs(self.moves[parameter]).max(), 1e-6),
            self.theta.copy(),
        )
        theta[self.columns[parameter]] += step
        form, moves, shifts = self._linearised(theta)
        return self._shifted(form, shifts), moves, step

    def _linearised(self, theta: Floats) -> tuple[Form, Floats, Shifts | None]:
        """The form, its flat moves followed by those of any effects, and the shifts."""
        layout, integrator = self.layout, self.integrator
        (matrices, effects), (directions, d_effects) = layout.conditional(
            layout.matrices(theta, self.group), layout.directions[self.group]
        )
        if theta is self.theta:
            self.matrices = matrices
        if self.covariates is None:
            return *integrator.linearised(matrices, directions), None
        values, sd = self.covariates
        form, moves = integrator.linearised(
            with_effects(matrices, effects * sd), with_effects(directions, d_effects * sd)
        )
        before, d_cuts, after = np.hsplit(moves, np.cumsum([form.slopes.size, form.cuts.size]))
        cuts, effects = cuts_and_effects(form.cuts, len(sd))
        d_cuts, d_effects = cuts_and_effects(d_cuts.reshape(-1, *form.cuts.shape), len(sd))
        parts = before, d_cuts, after, d_effects
        moves = np.hstack([part.reshape(len(moves), -1) for part in parts])
        form = form._replace(cuts=cuts)
        return form, moves, Shifts.of(integrator, form, values, effects, layout.has_direct_effect)

    def _shifted(self, form: Form, shifts: Shifts | None) -> SharedLikelihood:
        if shifts is None:
            return self._likelihood(form, self.grid)
        people = self.patterns.design, self.patterns.weights
        return ShiftedLikelihood(self.integrator, form, self.grid, *people, shifts)
