"""Marginal maximum likelihood for ordinal and mixed items."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.responses import Responses, distinct_patterns, empty_categories
from lvmodels.estimation import margins, propagation_error
from lvmodels.estimation.base import ChiSquare, Estimator, Point, root_mean_square
from lvmodels.estimation.defects import RUNAWAY_SLOPE
from lvmodels.likelihood import choice
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import Grid, finer
from lvmodels.likelihood.integrator import Integrator
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.posterior import marginal_loglik
from lvmodels.likelihood.propagation import Propagation
from lvmodels.likelihood.quadrature import Quadrature
from lvmodels.likelihood.shared import SharedLikelihood
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

_PEOPLE_PER_PARAMETER, _COARSE_PEOPLE_PER_PARAMETER = 20, 4
_COARSE_REACH, _COARSE_NODES = 0.75, 0.58  # shares of the usual radius and nodes per dimension
_FEWEST_NODES = 0.8  # the share of the needed nodes below which propagation may not settle
_PROPAGATION_RESOLUTION = 1e-6  # of the log-likelihood, which its sweeps' tolerance blurs
_DIFFERENCE = 1e-5  # the most that a form's entry moves in a difference quotient


@dataclass
class _Patterns:
    """One group's distinct answers. `places` says which one each of its real people gave."""

    design: Design
    weights: Floats
    places: Ints | slice
    grid: Grid | None = None
    correction: propagation_error.Correction | None = None


class MarginalML(Estimator):
    """Maximises the likelihood of the answers with the factors integrated out."""

    description = "marginal ML"

    def __init__(self, layout: Layout, responses: Responses) -> None:
        super().__init__(layout, responses)
        values, group, weights = responses.padded(uninformed_categories(layout, responses))
        self.integrator = self._integrator(layout, choice.MOST_ON_SEARCHED_GRID)
        self.layout, self.is_coarse = layout, False
        self.patterns: dict[int, _Patterns] = {}
        for g in responses.group_rows:
            rows = slice(None) if layout.n_groups == 1 else group == g
            distinct, places = values[rows], None
            if responses.covariates is None:
                distinct, places = distinct_patterns(layout.items, distinct)
            n_real = np.count_nonzero(responses.group == g)
            self.patterns[g] = _Patterns(
                Design.of(layout.items, distinct),
                weights[rows] if places is None else np.bincount(places, weights[rows]),
                slice(n_real) if places is None else places[:n_real],
            )

    @property
    def resolution(self) -> float:
        return _PROPAGATION_RESOLUTION if isinstance(self.integrator, Propagation) else 0.0

    def at(self, layout: Layout, theta: Floats) -> MarginalPoint:
        return MarginalPoint(self, layout, theta)

    def part(self, layout: Layout, theta: Floats, group: int) -> GroupPart:
        """One group's share of a point."""
        return GroupPart(self, layout, theta, group)

    def coarsen(self) -> None:
        self.is_coarse = True

    def grid(self, group: int, form: Form) -> Grid | None:
        """The grid that the group's first form chose, so that the objective stays smooth."""
        patterns = self.patterns[group]
        patterns.grid = patterns.grid or self._needed_grid(form)
        if isinstance(self.integrator, Propagation):
            return finer(patterns.grid, self.integrator.grid(form, _FEWEST_NODES))
        return patterns.grid

    def widened(self, point: Point, layout: Layout) -> Point:
        wide = copy(point)
        assert isinstance(wide, MarginalPoint)
        wide.layout, wide.parts = layout, {g: p.widened(layout) for g, p in wide.parts.items()}
        return wide

    def refine(self, point: Point) -> bool:
        assert isinstance(point, MarginalPoint)
        for g, part in point.parts.items():
            self.patterns[g].grid = finer(part.likelihood.grid, self._needed_grid(part.form))
        return any(self.patterns[g].grid != p.likelihood.grid for g, p in point.parts.items())

    def polish(self, point: Point) -> bool:
        parts, n = _parts(point).values(), len(self.responses)
        if not isinstance(self.integrator, Propagation):
            return False
        sizes = (p.patterns.weights @ abs(propagation_error.errors(p.likelihood)) for p in parts)
        if not propagation_error.is_noticeable(mean_error := sum(sizes) / n, n):
            return False
        if self.become_exact(point):
            return True
        propagation_error.require_correctable(mean_error)
        for part in parts:
            theta = point.theta[part.columns]
            part.patterns.correction = propagation_error.correction(
                part.likelihood, theta, part.nearby
            )
        return True

    def become_exact(self, point: Point) -> bool:
        if not isinstance(self.integrator, Propagation):
            return False
        parts = _parts(point).values()
        exact = self._integrator(point.layout, choice.MOST_ON_GRID)
        if isinstance(exact, Quadrature) and all(exact.grid(exact.form(p.matrices)) for p in parts):
            self.integrator = exact
            for part in parts:
                part.patterns.grid = None
        return self.integrator is exact

    def loglik(self, point: Point) -> float:
        total, responses = 0.0, self.responses
        for g, part in _parts(point).items():
            rows = responses.group_rows[g]
            if isinstance(part.integrator, Propagation):  # worth making more exact, once
                loglik = marginal_loglik(responses.items, part.matrices, responses.values[rows])
            else:
                loglik = part.likelihood.loglik[part.patterns.places]
            total += float(responses.weights[rows] @ loglik)
        return total

    def test(self, point: Point) -> ChiSquare:
        implied = {g: part.margins for g, part in _parts(point).items()}
        return margins.test(self.responses, implied, point)

    def baseline(self) -> ChiSquare:
        return margins.independence_test(self.responses)

    def residuals(self, point: Point) -> tuple[dict[int, Floats], float]:
        by_group = {g: part.margins.residual_correlations() for g, part in _parts(point).items()}
        pairs = np.triu_indices(len(point.layout.items.names), 1)
        return by_group, root_mean_square(
            {g: r[pairs] for g, r in by_group.items()}, self.responses
        )

    def _integrator(self, layout: Layout, most_on_grid: int) -> Integrator:
        return choice.integrator(layout.items, layout.pattern, self.responses.values, most_on_grid)

    def _needed_grid(self, form: Form) -> Grid | None:
        if self.is_coarse and isinstance(self.integrator, Quadrature):
            return self.integrator.grid(form, _COARSE_NODES, _COARSE_REACH)
        return self.integrator.grid(form)


class MarginalPoint(Point):
    """The log-likelihood, summed over groups."""

    def __init__(self, estimator: MarginalML, layout: Layout, theta: Floats) -> None:
        self.responses, self.layout, self.theta = estimator.responses, layout, theta
        self.value, self.gradient = 0.0, np.zeros(layout.n_free)
        self.parts: dict[int, GroupPart] = {}
        for g in estimator.patterns:
            part = self.parts[g] = estimator.part(layout, theta, g)
            self.value += part.value
            if self.value == -np.inf:
                return
            self.gradient[part.columns] += part.gradient

    @property
    def runaway(self) -> bool:
        items = self.layout.items
        limit = np.where(items.ordinal, (RUNAWAY_SLOPE * items.link_sd) ** 2, np.inf)
        slopes = (part.form.slopes for part in self.parts.values())
        return any((np.vecdot(by_item, by_item) > limit).any() for by_item in slopes)

    def search_information(self) -> Floats:
        return self.total({g: part.search_information() for g, part in self.parts.items()})

    def expected_information(self) -> Floats:
        return self.total({g: part.outer_product for g, part in self.parts.items()})

    def information(self) -> Floats:
        return self.total({g: part.information for g, part in self.parts.items()})

    def contributions(self) -> Floats:
        by_group = {g: part.contributions[part.patterns.places] for g, part in self.parts.items()}
        gradients = self.stacked(by_group, self.responses)
        weighted = self.responses.sampling_weights is not None
        return gradients * self.responses.weights[:, None] if weighted else gradients


class GroupPart:
    """One group's likelihood, and the chain rule from its standard form to its free parameters."""

    def __init__(self, estimator: MarginalML, layout: Layout, theta: Floats, group: int) -> None:
        self.estimator, self.integrator, self.group = estimator, estimator.integrator, group
        self.patterns, self.matrices = estimator.patterns[group], layout.matrices(theta, group)
        self._linearise(layout)
        self.value = -np.inf
        if grid := estimator.grid(group, self.form):
            self.likelihood = self._likelihood(self.form, grid)
            self.value = self.likelihood.value
        self._correct(layout, theta)

    def _correct(self, layout: Layout, theta: Floats) -> None:
        self.correction = self.patterns.correction if layout is self.estimator.layout else None
        if self.correction:
            moved = theta[self.columns] - self.correction.theta
            self.value += float(self.patterns.weights @ self.correction.gradients @ moved)

    @property
    def gradient(self) -> Floats:
        gradient = self.moves @ self.likelihood.gradient
        if self.correction:
            return gradient + self.patterns.weights @ self.correction.gradients
        return gradient

    def nearby(self, parameter: int) -> tuple[SharedLikelihood, float]:
        """The likelihood a small step along one of the group's parameters, and that step."""
        matrices, step = self._stepped(parameter)
        return self._likelihood(self.integrator.form(matrices), self.likelihood.grid), step

    def widened(self, layout: Layout) -> GroupPart:
        """A part for contributions to more parameters; the table and posteriors do not change."""
        wide = copy(self)
        wide._linearise(layout)
        wide.correction = None
        vars(wide).pop("contributions", None)
        return wide

    @cached_property
    def contributions(self) -> Floats:
        gradients = self.likelihood.contributions(self.moves)
        return gradients + self.correction.gradients if self.correction else gradients

    @cached_property
    def outer_product(self) -> Floats:
        return self._summed_products(self.contributions)

    def search_information(self) -> Floats:
        """With many people per parameter, the contributions' spread will do, and is cheaper."""
        is_coarse, gradient = self.estimator.is_coarse, self.gradient
        enough = _COARSE_PEOPLE_PER_PARAMETER if is_coarse else _PEOPLE_PER_PARAMETER
        # Under propagation Louis's identity covers only some parameters, and so misleads a search.
        is_few = len(self.patterns.weights) < enough * len(self.columns)
        if is_few and isinstance(self.integrator, Quadrature):
            return self._linear_information
        return self.outer_product - gradient[:, None] * (gradient / self.patterns.weights.sum())

    @cached_property
    def information(self) -> Floats:
        """The observed information."""
        if not isinstance(self.integrator, Quadrature):
            return self._mended_by_differences(self._linear_information.copy())
        gradient = self.likelihood.gradient
        # With every slope and cut at its own optimum there is nothing to add, or to compile.
        bent = gradient[: self.form.slopes.size + self.form.cuts.size]
        if np.abs(bent).max() < 1e-5 * self.patterns.weights.sum():
            return self._linear_information
        arguments = self.matrices, self.directions, self.form, gradient
        return self._linear_information - self.integrator.curvature(*arguments)

    @cached_property
    def margins(self) -> margins.GroupMargins:
        responses = self.estimator.responses
        return margins.GroupMargins(
            responses, self.group, self.likelihood, self.moves, self.columns
        )

    def _linearise(self, layout: Layout) -> None:
        self.columns = layout.placements[self.group].columns
        self.directions = layout.directions[self.group]
        self.form, self.moves = self.integrator.linearised(self.matrices, self.directions)

    def _likelihood(self, form: Form, grid: Grid) -> SharedLikelihood:
        patterns = self.patterns
        return SharedLikelihood(self.integrator, form, grid, patterns.design, patterns.weights)

    def _summed_products(self, gradients: Floats) -> Floats:
        weights = self.patterns.weights
        weighted = gradients * np.sqrt(weights)[:, None] if (weights != 1).any() else gradients
        return weighted.T @ weighted

    def _stepped(self, parameter: int) -> tuple[Matrices, float]:
        step = _DIFFERENCE / max(np.abs(self.moves[parameter]).max(), 1e-300)
        moved = zip(self.matrices, self.directions, strict=True)
        return Matrices(*(matrix + step * along[parameter] for matrix, along in moved)), step

    @cached_property
    def _linear_information(self) -> Floats:
        outer_product = self.outer_product
        if self.correction:
            outer_product = self._summed_products(self.contributions - self.correction.gradients)
        return outer_product - self.likelihood.louis_correction(self.moves)

    def _mended_by_differences(self, information: Floats) -> Floats:
        """Louis's identity holds the sites fixed, so difference the gradient where they move."""
        assert isinstance(self.integrator, Propagation)
        moving = np.flatnonzero(self.integrator.moves_sites(self.directions))
        gradient = self.moves @ self.likelihood.gradient
        differences = np.empty((len(moving), len(information)))
        for row, at in zip(differences, moving, strict=True):
            matrices, step = self._stepped(at)
            form, moves = self.integrator.linearised(matrices, self.directions)
            nearby = self._likelihood(form, self.likelihood.grid)
            row[:] = (gradient - moves @ nearby.gradient) / step
        information[moving], information[:, moving] = differences, differences.T
        return (information + information.T) / 2


def _parts(point: Point) -> dict[int, GroupPart]:
    assert isinstance(point, MarginalPoint)
    return point.parts


def uninformed_categories(layout: Layout, responses: Responses) -> Mask:
    """The categories that are empty in a group, and in every group sharing its thresholds."""
    counts = responses.category_counts
    empty = empty_categories(layout.items, counts)
    if layout.n_groups > 1 and empty.any():
        # Which free parameter each threshold is, told apart by giving each its own value.
        numbered = layout.all_matrices(np.arange(0.5, layout.n_free, dtype=float))
        ties = [m.thresholds for m in numbered]
        for g, j, k in zip(*empty.nonzero(), strict=True):
            sharing = [h for h in range(layout.n_groups) if (ties[h][j] == ties[g][j]).all()]
            empty[g, j, k] = not counts[sharing, j, k].any()
    return empty
