"""Marginal maximum likelihood for ordinal and mixed items."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.responses import Responses, distinct_patterns, empty_categories
from lvmodels.errors import FitError
from lvmodels.estimation import margins
from lvmodels.estimation.base import ChiSquare, Estimator, Point, root_mean_square
from lvmodels.estimation.defects import RUNAWAY_SLOPE
from lvmodels.likelihood import choice
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import Grid, finer
from lvmodels.likelihood.integrator import Integrator
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.posterior import marginal_loglik
from lvmodels.likelihood.propagation import Propagation, SiteIntegral
from lvmodels.likelihood.quadrature import Quadrature
from lvmodels.likelihood.shared import SharedLikelihood
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

_PEOPLE_PER_PARAMETER, _COARSE_PEOPLE_PER_PARAMETER = 20, 4
_COARSE_REACH, _COARSE_NODES = 0.75, 0.58  # shares of the usual radius and nodes per dimension
_FEWEST_NODES = 0.8  # the share of the needed nodes below which propagation may not settle
_PROPAGATION_RESOLUTION = 1e-6  # of the log-likelihood, which its sweeps' tolerance blurs
# Mean errors of a person's log-likelihood: where a grid is worth its time, and where propagation's
# bias reaches a fifth of a standard error.
_NOTICEABLE_ERROR, _MOST_ERROR = 0.003, 0.02
_DIFFERENCE = 1e-5  # the most that a form's entry moves in a difference quotient


@dataclass
class _Patterns:
    """One group's distinct answers. `places` says which one each of its real people gave."""

    design: Design
    weights: Floats
    places: Ints | slice
    grid: Grid | None = None


class MarginalML(Estimator):
    """Maximises the likelihood of the answers with the factors integrated out."""

    description = "marginal ML"

    def __init__(self, layout: Layout, responses: Responses) -> None:
        super().__init__(layout, responses)
        values, group, weights = responses.padded(_uninformed_categories(layout, responses))
        self.integrator = _integrator(layout, responses, choice.MOST_ON_SEARCHED_GRID)
        self.is_coarse = False
        self.patterns: dict[int, _Patterns] = {}
        for g in responses.group_rows:
            rows = slice(None) if layout.n_groups == 1 else group == g
            distinct, places = distinct_patterns(layout.items, values[rows])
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
        exact = _integrator(point.layout, self.responses, choice.MOST_ON_GRID)
        may_switch = type(exact) is not type(self.integrator) and not self.is_coarse
        if may_switch and point.error > _NOTICEABLE_ERROR and point.is_possible_for(exact):
            self.integrator = exact
            for patterns in self.patterns.values():
                patterns.grid = None
            return True
        for g, part in point.parts.items():
            self.patterns[g].grid = finer(part.likelihood.grid, self._needed_grid(part.form))
        return any(self.patterns[g].grid != p.likelihood.grid for g, p in point.parts.items())

    def verify(self, point: Point) -> None:
        assert isinstance(point, MarginalPoint)
        if not self.is_coarse and point.error > _MOST_ERROR:
            raise FitError(
                "Marginal ML cannot integrate this model's factors accurately enough (by "
                f"{point.error:.2g} a person), as when steep items with one-sided answers load on "
                "closely related factors. Use estimator='wlsmv' with graded probit items, or fit "
                f"up to {choice.MOST_ON_GRID} factors with independent residuals at a time."
            )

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

    def _needed_grid(self, form: Form) -> Grid | None:
        if self.is_coarse and isinstance(self.integrator, Quadrature):
            return self.integrator.grid(form, _COARSE_NODES, _COARSE_REACH)
        return self.integrator.grid(form)


class MarginalPoint(Point):
    """The log-likelihood, summed over groups."""

    def __init__(self, estimator: MarginalML, layout: Layout, theta: Floats) -> None:
        self.responses, self.layout, self.theta = estimator.responses, layout, theta
        self.value, self.gradient = 0.0, np.zeros(layout.n_free)
        self.parts: dict[int, _GroupPart] = {}
        for g in estimator.patterns:
            part = self.parts[g] = _GroupPart(estimator, layout, theta, g)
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

    @cached_property
    def error(self) -> float:
        """About how far a person's log-likelihood is from the exact integral, on average."""
        total = 0.0
        for likelihood in (part.likelihood for part in self.parts.values()):
            if isinstance(likelihood.integrator, Propagation):
                for people, _, integral in likelihood.blocks():
                    assert isinstance(integral, SiteIntegral)
                    errors = np.abs(integral.error(likelihood.grid))
                    total += float(likelihood.weights[people] @ errors)
        return total / len(self.responses)

    def is_possible_for(self, integrator: Integrator) -> bool:
        """Whether another integrator finds a distribution at these parameters."""
        return all(integrator.grid(integrator.form(p.matrices)) for p in self.parts.values())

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


class _GroupPart:
    """One group's likelihood, and the chain rule from its standard form to its free parameters."""

    def __init__(self, estimator: MarginalML, layout: Layout, theta: Floats, group: int) -> None:
        self.estimator, self.integrator, self.group = estimator, estimator.integrator, group
        self.patterns, self.matrices = estimator.patterns[group], layout.matrices(theta, group)
        self._linearise(layout)
        self.value = -np.inf
        if grid := estimator.grid(group, self.form):
            self.likelihood = self._likelihood(self.form, grid)
            self.value = self.likelihood.value

    @property
    def gradient(self) -> Floats:
        return self.moves @ self.likelihood.gradient

    def widened(self, layout: Layout) -> _GroupPart:
        """A part for contributions to more parameters; the table and posteriors do not change."""
        wide = copy(self)
        wide._linearise(layout)
        vars(wide).pop("contributions", None)
        return wide

    @cached_property
    def contributions(self) -> Floats:
        return self.likelihood.contributions(self.moves)

    @cached_property
    def outer_product(self) -> Floats:
        weights, weighted = self.patterns.weights, self.contributions
        if (weights != 1).any():
            weighted = weighted * np.sqrt(weights)[:, None]
        return weighted.T @ weighted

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

    @cached_property
    def _linear_information(self) -> Floats:
        return self.outer_product - self.likelihood.louis_correction(self.moves)

    def _mended_by_differences(self, information: Floats) -> Floats:
        """Louis's identity holds the sites fixed, so difference the gradient where they move."""
        assert isinstance(self.integrator, Propagation)
        moving = np.flatnonzero(self.integrator.moves_sites(self.directions))
        gradient, differences = self.gradient, np.empty((len(moving), len(information)))
        for row, at in zip(differences, moving, strict=True):
            step = _DIFFERENCE / max(np.abs(self.moves[at]).max(), 1e-300)
            moved = zip(self.matrices, self.directions, strict=True)
            matrices = Matrices(*(matrix + step * direction[at] for matrix, direction in moved))
            form, moves = self.integrator.linearised(matrices, self.directions)
            nearby = self._likelihood(form, self.likelihood.grid)
            row[:] = (gradient - moves @ nearby.gradient) / step
        information[moving], information[:, moving] = differences, differences.T
        return (information + information.T) / 2


def _integrator(layout: Layout, responses: Responses, most_on_grid: int) -> Integrator:
    return choice.integrator(layout.items, layout.pattern, responses.values, most_on_grid)


def _parts(point: Point) -> dict[int, _GroupPart]:
    assert isinstance(point, MarginalPoint)
    return point.parts


def _uninformed_categories(layout: Layout, responses: Responses) -> Mask:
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
