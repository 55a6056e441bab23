"""The likelihood of people who share their parameters, and so one table.

A table row depends on its *local* parameters alone: its item's slopes, and what its family reads.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.likelihood import mixture, sweeps
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import Grid
from lvmodels.likelihood.integrator import Integral, Integrator
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.propagation import SiteIntegral

_MOST_KEPT = 2**20  # numbers in all people's posteriors

type Block = tuple[slice, Design, Integral]


class SharedLikelihood:
    """Each person's `loglik`, and the `gradient` of their weighted sum in the flat form.

    Where the form implies no distribution, `value` is minus infinity and nothing else exists.
    Derivatives in free parameters take the form's `moves`: free parameters x the flat form.
    """

    def __init__(
        self, integrator: Integrator, form: Form, grid: Grid, design: Design, weights: Floats
    ) -> None:
        self.integrator, self.items, self.form, self.grid = integrator, integrator.items, form, grid
        self.design, self.weights = design, weights
        self.table = form.table(self.items, grid.nodes).with_derivatives()
        self.locals = self.items.row_locals(len(grid.nodes))
        self.value, self.loglik = -np.inf, np.empty(len(weights))
        self._kept: list[Block] = []
        if math.isfinite(self.table.logp.sum() + self.table.slope.sum()):
            self._evaluate()

    def _evaluate(self) -> None:
        form, sites = self.form, self.integrator.column_sites
        self.counts, by_correlations = np.zeros(self.table.shape), np.zeros(form.correlations.size)
        for people, design, integral in self.blocks():
            weights, self.loglik[people] = self.weights[people], integral.loglik
            mixture.add_expected_counts(*design, sites, integral.shares, weights, self.counts)
            if isinstance(integral, SiteIntegral):
                by_correlations += weights @ integral.by_cov.reshape(len(weights), -1)
        by_local = np.matvec(self.d_table, self.counts)
        size = form.slopes.size + form.cuts.size + form.extras.size + 2
        by_item = np.bincount(self.locals.ravel(), by_local.ravel(), size)
        self.gradient = np.concatenate([by_item, by_correlations])
        value = float(self.weights @ self.loglik)
        self.value = value if math.isfinite(value) else -np.inf

    def blocks(self) -> Iterator[Block]:
        """Runs of people with their integrals, which are kept if they take little memory."""
        if self._kept:
            yield from self._kept
            return
        n_sites = self.integrator.n_sites
        n_people, per_person = len(self.weights), n_sites * (self.table.shape[1] + 2 * n_sites)
        runs, kept = mixture.blocks(n_people, per_person), []
        for people in runs:
            design = self.design.part(people)
            integral = self.integrator.integrate(design, self.table.logp, self.form, self.grid)
            if len(runs) == 1 or n_people * per_person <= _MOST_KEPT:
                kept.append((people, design, integral))
            yield people, design, integral
        self._kept = kept

    @cached_property
    def d_table(self) -> Floats:
        """Table rows x local parameters x nodes."""
        return self._in_locals(self.table.gradient)

    def jacobian(self, moves: Floats) -> Floats:
        """Table rows x local parameters x free parameters."""
        return moves.T.take(self.locals, axis=0)

    def contributions(self, moves: Floats) -> Floats:
        """People x free parameters: each person's gradient, unweighted."""
        gradients = np.zeros((len(self.weights), len(moves)))
        sites, jacobian = self.integrator.column_sites, self.jacobian(moves)
        for people, design, integral in self.blocks():
            mixture.add_contributions(
                *design, sites, integral.shares, self.d_table, jacobian, gradients[people]
            )
            if isinstance(integral, SiteIntegral):
                by_cov = integral.by_cov.reshape(len(integral.loglik), -1)
                gradients[people] += by_cov @ moves[:, -by_cov.shape[1] :].T
        return gradients

    def in_predictors(self, people: Ints) -> list[Floats]:
        """People x items x nodes: the slope and curvature of each answer's log-probability."""
        by_column, ordinal = self._by_column(people), self.items.ordinal
        for derivative in by_column:
            derivative *= self.design.amounts[people, :, None]
        if ordinal.all():
            return by_column
        widths = np.where(ordinal, 1, 3)
        return [np.add.reduceat(each, widths.cumsum() - widths, axis=1) for each in by_column]

    def _by_column(self, people: Ints) -> list[Floats]:
        rows = self.design.rows[people]
        return [self.table.slope.take(rows, axis=0), self.table.curvature.take(rows, axis=0)]

    def louis_correction(self, moves: Floats) -> Floats:
        """What the information lacks of the contributions' outer product, by Louis's identity.

        It takes the form as linear in the parameters, and the sites' correlations as fixed.
        """
        jacobian = self.jacobian(moves)
        bent = (self._expected_hessians() @ jacobian).reshape(-1, len(moves))
        jacobian = jacobian.reshape(-1, len(moves))
        outer = sum(self._outer_product(*block) for block in self.blocks())
        return jacobian.T @ (outer @ jacobian + bent)

    def _in_locals(self, by_argument: Floats) -> Floats:
        """From derivatives in the predictor and parameters, to rows x local parameters x nodes."""
        nodes = self.grid.nodes
        by_local = np.empty((*self.locals.shape, nodes.shape[1]))
        np.multiply(by_argument[0][:, None], nodes, out=by_local[:, : len(nodes)])
        by_local[:, len(nodes) :] = by_argument[1:].swapaxes(0, 1)
        return by_local

    def _expected_hessians(self) -> Floats:
        """Rows x local x local parameters: the table's second derivatives, under the counts."""
        n_slopes, (n_rows, n_local) = len(self.grid.nodes), self.locals.shape
        hessians = np.empty((n_rows, n_local, n_local))
        weighted = self._in_locals(self.table.hessian_row(0) * self.counts)
        hessians[:, :, :n_slopes] = weighted @ self.grid.nodes.T
        for at in range(n_slopes, n_local):
            by_local = self._in_locals(self.table.hessian_row(1 + at - n_slopes))
            hessians[:, :, at] = np.matvec(by_local, self.counts)
        return hessians

    def _outer_product(self, people: slice, design: Design, integral: Integral) -> Floats:
        """The posterior mean of the complete-data gradient's outer product, in the locals."""
        weights, d_table = self.weights[people], self.d_table
        if not isinstance(integral, SiteIntegral):
            return mixture.expected_outer_product(design, integral.shares[0], weights, d_table)
        sites, size = self.integrator.column_sites, self.locals.size
        half = np.zeros(self.locals.shape * 2)
        sweeps.add_products_across_sites(
            *design, sites, integral.shares, weights, d_table, self.grid.nodes[0],
            integral.site_cov, half,
        )  # fmt: skip
        outer = half.reshape(size, size) + half.reshape(size, size).T
        for site, shares in enumerate(integral.shares):
            on_site = self.integrator.sites[self.items.row_item] == site
            renumbered = (on_site.cumsum() - 1).astype(np.uint32)
            columns = np.flatnonzero(sites == site)
            rows, amounts = design.rows.take(columns, 1), design.amounts.take(columns, 1)
            at = np.flatnonzero(np.repeat(on_site, self.locals.shape[1]))
            outer[np.ix_(at, at)] = mixture.expected_outer_product(
                Design(renumbered[rows], amounts), shares, weights, d_table[on_site]
            )
        return outer
