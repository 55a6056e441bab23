"""Integration on a grid in all the factors at once: exact, but only affordable for a few."""

import math

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.graphs import compiled
from lvmodels.graphs.structure import cholesky_columns, factor_moments, standard_form
from lvmodels.likelihood import mixture
from lvmodels.likelihood.form import Form, flat_moves
from lvmodels.likelihood.grid import Grid, grid, node_counts
from lvmodels.likelihood.integrator import Integral, Integrator
from lvmodels.spec.matrices import Matrices


class Quadrature(Integrator):
    """The factors are their mean plus a Cholesky factor times x, and the grid is in x."""

    n_sites = 1

    def __init__(self, items: Items, n_dimensions: int) -> None:
        self.items, self.n_dimensions = items, n_dimensions
        self.sites = np.zeros(len(items.names), np.uint32)

    def form(self, m: Matrices) -> Form:
        mean, cov = factor_moments(m)
        return Form(*standard_form(m, mean, self._root(cov)), m.extras)

    def linearised(self, m: Matrices, directions: Matrices) -> tuple[Form, Floats]:
        graph = compiled.standard_form(self.n_dimensions)
        slopes, cuts, d_slopes, d_cuts = graph.linearised(m, directions)
        moves = Form(d_slopes, d_cuts, directions.extras, np.zeros(len(d_slopes)))
        return Form(slopes, cuts, m.extras), flat_moves(moves)

    def curvature(self, m: Matrices, directions: Matrices, form: Form, gradient: Floats) -> Floats:
        """What the form's own bending adds to a Hessian, given the flat gradient in the form."""
        by_slope, by_cut, _ = np.split(gradient, np.cumsum([form.slopes.size, form.cuts.size]))
        weights = by_slope.reshape(form.slopes.shape), by_cut.reshape(form.cuts.shape)
        return compiled.standard_form(self.n_dimensions).curvature(m, directions, weights)

    def grid(self, form: Form, share: float = 1.0, reach: float = 1.0) -> Grid | None:
        precisions = 1 + self.items.most_information @ form.slopes**2
        if not math.isfinite(precisions.sum()):
            return None
        return grid(node_counts(precisions, share), reach)

    def integrate(self, design: mixture.Design, logp: Floats, form: Form, grid: Grid) -> Integral:
        return Integral.on_one_site(*mixture.posterior(design, logp, grid.log_weights))

    def factor_posterior(
        self, m: Matrices, grid: Grid, integral: Integral
    ) -> tuple[Floats, Floats]:
        mean, cov = factor_moments(m)
        root, shares = self._root(cov), integral.shares[0]
        at_nodes = root @ grid.nodes
        moments = mixture.expectations(shares, np.concatenate([at_nodes, at_nodes**2]))
        shifts, squares = moments[: len(mean)].T, moments[len(mean) :].T
        uninformed = cov.diagonal() - np.vecdot(root, root)
        return mean + shifts, squares - shifts**2 + uninformed

    def _root(self, cov: Floats) -> Floats:
        return np.column_stack(cholesky_columns(cov, self.n_dimensions))
