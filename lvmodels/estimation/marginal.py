"""Marginal maximum likelihood for ordinal and mixed items, by quadrature."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.items import Items
from lvmodels.data.responses import Responses, distinct_patterns, empty_categories
from lvmodels.estimation import margins, mixture
from lvmodels.estimation.base import RUNAWAY_SLOPE, ChiSquare, Estimator, Point, root_mean_square
from lvmodels.estimation.quadrature import Grid, cell_table, grid, node_counts
from lvmodels.graphs import compiled
from lvmodels.spec.layout import Layout

_PEOPLE_PER_PARAMETER, _COARSE_PEOPLE_PER_PARAMETER = 20, 4
_COARSE_REACH, _COARSE_NODES = 0.75, 0.58  # shares of the usual radius and nodes per dimension


@dataclass
class _Patterns:
    """One group's distinct answers. `places` says which one each of its real people gave."""

    design: mixture.Design
    weights: Floats
    places: Ints | slice
    grid: Grid | None = None
    is_coarse: bool = False

    def fit_grid(self, items: Items, slopes: Floats) -> Grid:
        """Adopt the grid that these slopes need, unless the present one is finer."""
        reach, fineness = (_COARSE_REACH, _COARSE_NODES) if self.is_coarse else (1.0, 1.0)
        counts = node_counts(items, slopes, fineness)
        self.grid = grid(
            tuple(map(max, counts, self.grid.counts, strict=True)) if self.grid else counts, reach
        )
        return self.grid


class MarginalML(Estimator):
    """Maximises the likelihood of the answers with the factors integrated out."""

    description = "marginal ML"

    def __init__(self, layout: Layout, responses: Responses) -> None:
        super().__init__(layout, responses)
        values, group, weights = responses.padded(_uninformed_categories(layout, responses))
        self.patterns: dict[int, _Patterns] = {}
        for g in responses.group_rows:
            rows = slice(None) if layout.n_groups == 1 else group == g
            distinct, places = distinct_patterns(layout.items, values[rows])
            n_real = np.count_nonzero(responses.group == g)
            self.patterns[g] = _Patterns(
                mixture.Design.of(layout.items, distinct),
                weights[rows] if places is None else np.bincount(places, weights[rows]),
                slice(n_real) if places is None else places[:n_real],
            )

    def at(self, layout: Layout, theta: Floats) -> MarginalPoint:
        return MarginalPoint(self, layout, theta)

    def coarsen(self) -> None:
        for patterns in self.patterns.values():
            patterns.is_coarse = True

    def widened(self, point: Point, layout: Layout) -> Point:
        wide = copy(point)
        assert isinstance(wide, MarginalPoint)
        wide.layout, wide.parts = layout, {g: p.widened(layout) for g, p in wide.parts.items()}
        return wide

    def refine(self, point: Point) -> bool:
        parts = _parts(point).values()
        grids = [part.patterns.fit_grid(part.items, part.slopes) for part in parts]
        return any(new.counts != part.grid.counts for new, part in zip(grids, parts, strict=True))

    def loglik(self, point: Point) -> float:
        weights, rows = self.responses.weights, self.responses.group_rows
        parts = _parts(point).items()
        return float(sum(weights[rows[g]] @ part.loglik[part.patterns.places] for g, part in parts))

    def test(self, point: Point) -> ChiSquare:
        implied = {g: part.margins for g, part in _parts(point).items()}
        return margins.test(self.responses, implied, point.layout.n_free)

    def baseline(self) -> ChiSquare:
        return margins.independence_test(self.responses)

    def residuals(self, point: Point) -> tuple[dict[int, Floats], float]:
        found = {g: part.margins.residual_correlations() for g, part in _parts(point).items()}
        pairs = np.triu_indices(len(point.layout.items.names), 1)
        return found, root_mean_square({g: r[pairs] for g, r in found.items()}, self.responses)


class MarginalPoint(Point):
    """The log-likelihood, summed over groups."""

    def __init__(self, estimator: MarginalML, layout: Layout, theta: Floats) -> None:
        self.responses, self.layout, self.theta = estimator.responses, layout, theta
        self.value, self.gradient = 0.0, np.zeros(layout.n_free)
        self.parts = {
            g: _GroupPart(self, g, patterns) for g, patterns in estimator.patterns.items()
        }
        for part in self.parts.values():
            if not part.evaluate():
                self.value = -np.inf
                return
            self.value += float(part.patterns.weights @ part.loglik)
            self.gradient[part.columns] += part.gradient

    @property
    def runaway(self) -> bool:
        items = self.layout.items
        limit = np.where(items.ordinal, (RUNAWAY_SLOPE * items.link_sd) ** 2, np.inf)
        return any((np.vecdot(p.slopes, p.slopes) > limit).any() for p in self.parts.values())

    def search_information(self) -> Floats:
        return self.total({g: part.search_information() for g, part in self.parts.items()})

    def expected_information(self) -> Floats:
        return self.total({g: part.outer_product for g, part in self.parts.items()})

    def information(self) -> Floats:
        return self.total({g: p.linear_information - p.curvature() for g, p in self.parts.items()})

    def contributions(self) -> Floats:
        by_group = {g: part.contributions[part.patterns.places] for g, part in self.parts.items()}
        found = self.stacked(by_group, self.responses)
        weighted = self.responses.sampling_weights is not None
        return found * self.responses.weights[:, None] if weighted else found


class _GroupPart:
    """One group's likelihood: parameters -> standard form -> table -> people.

    A table row depends on its *local* parameters alone: its item's slopes and its two cuts.
    """

    def __init__(self, point: MarginalPoint, group: int, patterns: _Patterns) -> None:
        layout = point.layout
        self.responses, self.group, self.patterns = point.responses, group, patterns
        self.items, self.columns = layout.items, layout.placements[group].columns
        self.graph = compiled.standard_form(layout.n_first_order)
        self.arguments = layout.matrices(point.theta, group), layout.directions[group]

    def evaluate(self) -> bool:
        """Compute the log-likelihoods and the gradient, if the parameters imply any."""
        items, weights = self.items, self.patterns.weights
        self._linearise()
        if self.patterns.grid is None and not np.isfinite(self.slopes).all():
            return False
        self.grid = self.patterns.grid or self.patterns.fit_grid(items, self.slopes)
        self.table = cell_table(items, self.slopes, self.cuts, self.grid.nodes)
        if not math.isfinite(self.table[:2].sum()):
            return False
        self.loglik, self.counts = np.empty(len(weights)), np.zeros(self.table.shape[1:])
        self._only_block: tuple[slice, mixture.Design, Floats] | None = None
        for people, design, shares in self._blocks():
            self.counts += mixture.expected_counts(
                design, shares, weights[people], len(self.counts)
            )
        by_local = ((self.table[1:3] * self.counts) @ self.grid.levers.mT).sum(axis=0)
        self.locals = items.row_locals(self.slopes.shape[1])
        self.by_standard_form = np.bincount(
            self.locals.ravel(), by_local.ravel(), self.moves.shape[1]
        )
        self.gradient = self.moves @ self.by_standard_form
        return True

    def widened(self, layout: Layout) -> _GroupPart:
        """A part for contributions to more parameters; the table and posteriors do not change."""
        wide = copy(self)
        wide.columns = layout.placements[self.group].columns
        wide.arguments = self.arguments[0], layout.directions[self.group]
        wide._linearise()
        for stale in ("jacobian", "contributions"):
            vars(wide).pop(stale, None)
        return wide

    def _linearise(self) -> None:
        self.slopes, self.cuts, d_slopes, d_cuts = self.graph.linearised(*self.arguments)
        n_free = len(self.columns)
        moves = (d_slopes.reshape(n_free, -1), d_cuts.reshape(n_free, -1), np.zeros((n_free, 2)))
        self.moves = np.concatenate(moves, axis=1)

    @cached_property
    def d_table(self) -> Floats:
        """Table rows x local parameters x nodes."""
        levers = self.grid.levers
        return self.table[1, :, None] * levers[0] + self.table[2, :, None] * levers[1]

    @cached_property
    def jacobian(self) -> Floats:
        """Table rows x local parameters x free parameters."""
        return self.moves.T.take(self.locals, axis=0)

    @cached_property
    def contributions(self) -> Floats:
        found = np.zeros((len(self.loglik), len(self.columns)))
        for people, design, shares in self._blocks():
            mixture.add_contributions(design, shares, self.d_table, self.jacobian, found[people])
        return found

    @cached_property
    def outer_product(self) -> Floats:
        weights, weighted = self.patterns.weights, self.contributions
        if (weights != 1).any():
            weighted = weighted * np.sqrt(weights)[:, None]
        return weighted.T @ weighted

    def search_information(self) -> Floats:
        """With many people per parameter, the contributions' spread will do, and is cheaper."""
        enough = _COARSE_PEOPLE_PER_PARAMETER if self.patterns.is_coarse else _PEOPLE_PER_PARAMETER
        if len(self.loglik) < enough * len(self.columns):
            return self.linear_information
        mean = self.gradient / self.patterns.weights.sum()
        return self.outer_product - self.gradient[:, None] * mean

    @cached_property
    def linear_information(self) -> Floats:
        """Louis's identity, taking the standard form as linear in the parameters."""
        n_rows, n_local, n_free = self.jacobian.shape
        outer = sum(
            mixture.expected_outer_product(
                design, shares, self.patterns.weights[people], self.d_table
            )
            for people, design, shares in self._blocks()
        )
        own = ((self.table[3:] * self.counts) @ self.grid.lever_products).sum(axis=0)
        jacobian = self.jacobian.reshape(-1, n_free)
        bent = (own.reshape(n_rows, n_local, n_local) @ self.jacobian).reshape(-1, n_free)
        return self.outer_product - jacobian.T @ (outer @ jacobian + bent)

    def curvature(self) -> Floats | float:
        """What the standard form's own bending adds to the Hessian."""
        by_slope, by_cut = np.split(self.by_standard_form[:-2], [self.slopes.size])
        # With every slope and cut at its own optimum there is nothing to add, or to compile.
        if np.abs(self.by_standard_form[:-2]).max() < 1e-5 * self.patterns.weights.sum():
            return 0.0
        weights = by_slope.reshape(self.slopes.shape), by_cut.reshape(self.cuts.shape)
        return self.graph.curvature(*self.arguments, weights)

    @cached_property
    def margins(self) -> margins.GroupMargins:
        return margins.GroupMargins.of_model(
            self.responses, self.group, self.slopes, self.cuts, self.grid,
            self.table[0], self.d_table, self.jacobian, self.columns,
        )  # fmt: skip

    def _blocks(self) -> Iterator[tuple[slice, mixture.Design, Floats]]:
        if self._only_block:
            yield self._only_block
            return
        runs = mixture.blocks(len(self.loglik), len(self.grid.log_weights))
        for people in runs:
            design = self.patterns.design.part(people)
            self.loglik[people], shares = mixture.posterior(
                design, self.table[0], self.grid.log_weights
            )
            self._only_block = (people, design, shares) if len(runs) == 1 else None
            yield people, design, shares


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
