"""Marginal maximum likelihood for ordinal and mixed items."""

from copy import copy

import numpy as np

from lvmodels.arrays import Floats, Mask
from lvmodels.data.responses import Responses, distinct_patterns, empty_categories
from lvmodels.estimation import margins, propagation_error
from lvmodels.estimation.base import ChiSquare, Estimator, Point, root_mean_square
from lvmodels.estimation.blocks import Blocks
from lvmodels.estimation.defects import RUNAWAY_SLOPE
from lvmodels.estimation.group_part import GroupPart, Patterns
from lvmodels.likelihood import choice
from lvmodels.likelihood.bundles import Bundler
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import Grid, finer
from lvmodels.likelihood.integrator import Integrator
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.posterior import marginal_loglik
from lvmodels.likelihood.propagation import Propagation
from lvmodels.likelihood.quadrature import Quadrature
from lvmodels.spec.layout import Layout

_COARSE_REACH, _COARSE_NODES = 0.75, 0.58  # shares of the usual radius and nodes per dimension
_FEWEST_NODES = 0.8  # the share of the needed nodes below which propagation may not settle
_PATIENCE = 4  # steps, which learn the curvature that the contributions' spread misses
_PROPAGATION_RESOLUTION = 1e-6  # of the log-likelihood, which its sweeps' tolerance blurs


class MarginalML(Estimator):
    """Maximises the likelihood of the answers with the factors integrated out."""

    description = "marginal ML"

    def __init__(self, layout: Layout, responses: Responses) -> None:
        super().__init__(layout, responses)
        values, group, weights = responses.padded(uninformed_categories(layout, responses))
        self.integrator = self._integrator(layout, choice.MOST_ON_SEARCHED_GRID)
        self.layout, self.is_coarse = layout, False
        self.patterns: dict[int, Patterns] = {}
        for g in responses.group_rows:
            rows = slice(None) if layout.n_groups == 1 else group == g
            distinct, places = values[rows], None
            if responses.covariates is None:
                distinct, places = distinct_patterns(layout.items, distinct)
            n_real = np.count_nonzero(responses.group == g)
            self.patterns[g] = Patterns(
                Design.of(layout.items, distinct),
                weights[rows] if places is None else np.bincount(places, weights[rows]),
                slice(n_real) if places is None else places[:n_real],
                Bundler.if_quicker(layout.items, distinct),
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
        if not propagation_error.is_noticeable(mean_error := float(sum(sizes)) / n, n):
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

    def renewed_information(self) -> Floats:
        return self.total({g: part.renewed_information() for g, part in self.parts.items()})

    @property
    def patience(self) -> int:
        return _PATIENCE * any(isinstance(p.integrator, Propagation) for p in self.parts.values())

    def expected_blocks(self) -> Blocks:
        return self.by_parameter({g: part.outer_product for g, part in self.parts.items()})

    def information(self) -> Floats:
        return self.total({g: part.information for g, part in self.parts.items()})

    def contribution_blocks(self) -> Blocks:
        by_group = {g: part.contributions[part.patterns.places] for g, part in self.parts.items()}
        gradients = self.by_person(by_group, self.responses)
        weighted = self.responses.sampling_weights is not None
        return gradients.scaled(self.responses.weights) if weighted else gradients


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
        ties = np.array([m.thresholds for m in numbered])
        for g, j in zip(*empty.any(axis=2).nonzero(), strict=True):
            sharing = (ties[:, j] == ties[g, j]).all(axis=1)
            empty[g, j] &= ~counts[sharing, j].any(axis=0)
    return empty
