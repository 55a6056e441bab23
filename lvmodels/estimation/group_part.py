"""One group's share of the marginal likelihood, and its derivatives in the free parameters."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses
from lvmodels.estimation import margins, propagation_error
from lvmodels.likelihood.bundles import Bundler
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import Grid
from lvmodels.likelihood.integrator import Integrator
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.propagation import Propagation
from lvmodels.likelihood.quadrature import Quadrature
from lvmodels.likelihood.shared import SharedLikelihood, summed_products
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

_PEOPLE_PER_PARAMETER, _COARSE_PEOPLE_PER_PARAMETER = 20, 4
_MOST_HELD = 2**20  # contributions that are kept, in case they are wanted too
_CROWDED, _MOST_SHRUNK = 0.2, 0.7  # parameters per person; and a share of their products
DIFFERENCE = 1e-5  # the most that a form's entry moves in a difference quotient


@dataclass
class Patterns:
    """One group's distinct answers. `places` says which one each of its real people gave."""

    design: Design
    weights: Floats
    places: Ints | slice
    bundler: Bundler | None
    grid: Grid | None = None
    correction: propagation_error.Correction | None = None


class Sample(Protocol):
    """What the groups share: the estimator's data, and how it now integrates."""

    responses: Responses
    layout: Layout
    patterns: dict[int, Patterns]
    integrator: Integrator
    is_coarse: bool

    def grid(self, group: int, form: Form) -> Grid | None:
        """The group's nodes; None if the form implies no distribution."""


class GroupPart:
    """One group's likelihood, and the chain rule from its standard form to its free parameters."""

    def __init__(self, estimator: Sample, layout: Layout, theta: Floats, group: int) -> None:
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

    @property
    def term_deviations(self) -> Floats:
        """Patterns x the covariates' terms, less their means."""
        return np.empty((len(self.patterns.weights), 0))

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
        weights = self.patterns.weights
        if self.correction or len(weights) * len(self.columns) <= _MOST_HELD:
            return summed_products(self.contributions, weights)
        return self.likelihood.outer_product(self.moves)

    def search_information(self) -> Floats:
        """With many people per parameter, the contributions' spread will do, and is cheaper."""
        is_coarse, gradient = self.estimator.is_coarse, self.gradient
        enough = _COARSE_PEOPLE_PER_PARAMETER if is_coarse else _PEOPLE_PER_PARAMETER
        # Under propagation Louis's identity covers only some parameters, and so misleads a search.
        is_few = len(self.patterns.weights) < enough * len(self.columns)
        if is_few and isinstance(self.integrator, Quadrature):
            return self._linear_information
        spread = self.outer_product - gradient[:, None] * (gradient / self.patterns.weights.sum())
        crowding = self.estimator.layout.n_free / len(self.estimator.responses)
        if crowding > _CROWDED and self.integrator.n_sites > 1:
            # Products across sites are then mostly noise, whose inverse would send steps astray.
            sites = self._first_sites()
            spread *= np.where(sites[:, None] == sites, 1.0, 1 - min(crowding, _MOST_SHRUNK))
        return spread

    def renewed_information(self) -> Floats:
        """The contributions' spread is far from the curvature where the model fits badly."""
        if isinstance(self.integrator, Quadrature) and not self.estimator.is_coarse:
            return self._linear_information
        return self.search_information()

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
        self.placement = layout.placements[self.group]
        self.columns, self.directions = self.placement.columns, layout.directions[self.group]
        self.form, self.moves = self.integrator.linearised(self.matrices, self.directions)

    def _likelihood(self, form: Form, grid: Grid) -> SharedLikelihood:
        patterns = self.patterns
        bundler = patterns.bundler if isinstance(self.integrator, Quadrature) else None
        people = patterns.design, patterns.weights, bundler
        return SharedLikelihood(self.integrator, form, grid, *people)

    def _first_sites(self) -> Ints:
        """For each parameter, the first site whose items it moves, or -1."""
        sites = self.integrator.sites.astype(np.intp)
        sites = np.append(sites, np.repeat(sites, self.form.cuts.shape[1]))
        moved = self.moves[:, : len(sites)] != 0
        return np.where(moved.any(axis=1), sites[moved.argmax(axis=1)], -1)

    def _stepped(self, parameter: int) -> tuple[Matrices, float]:
        step = DIFFERENCE / max(np.abs(self.moves[parameter]).max(), 1e-300)
        moved = zip(self.matrices, self.directions, strict=True)
        return Matrices(*(matrix + step * along[parameter] for matrix, along in moved)), step

    @cached_property
    def _linear_information(self) -> Floats:
        outer_product = self.outer_product
        if self.correction:
            uncorrected = self.contributions - self.correction.gradients
            outer_product = summed_products(uncorrected, self.patterns.weights)
        return outer_product - self.likelihood.louis_correction(self.moves)

    def _mended_by_differences(self, information: Floats) -> Floats:
        """Louis's identity holds the sites fixed, so difference the gradient where they move."""
        assert isinstance(self.integrator, Propagation)
        moving = np.flatnonzero(self.integrator.moves_sites(self.directions))
        gradient = self.moves @ self.likelihood.gradient
        differences = np.empty((len(moving), len(information)))
        for row, at in zip(differences, moving.tolist(), strict=True):
            matrices, step = self._stepped(at)
            nearby = self._likelihood(self.integrator.form(matrices), self.likelihood.grid)
            by_matrix = self.integrator.pulled(matrices, nearby.form, nearby.gradient)
            row[:] = (gradient - self.placement.pulled(by_matrix)) / step
        information[moving], information[:, moving] = differences, differences.T
        return (information + information.T) / 2
