"""The likelihood of people who share their parameters, and so one table.

A table row depends on its *local* parameters alone: its item's slopes, and what its family reads.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from operator import iadd

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.likelihood import mixture, products, sweeps
from lvmodels.likelihood.bundles import BundledTable, Bundler, Bundles
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import Grid
from lvmodels.likelihood.integrator import Integral, Integrator
from lvmodels.likelihood.lanes import aligned
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.propagation import SiteIntegral
from lvmodels.threads import in_threads

_WIDEST_IN_THREADS = 1500  # rows of a square matrix, of which each thread holds a few

type Block = tuple[slice, Design, Integral]
type Work[R] = Callable[[slice, Design, Integral], R]


def summed_products(gradients: Floats, weights: Floats) -> Floats:
    """The weighted sum of each row's outer product."""
    weighted = gradients * np.sqrt(weights)[:, None] if (weights != 1).any() else gradients
    return weighted.T @ weighted


class SharedLikelihood:
    """Each person's `loglik`, and the `gradient` of their weighted sum in the flat form.

    Where the form implies no distribution, `value` is minus infinity and nothing else exists.
    Derivatives in free parameters take the form's `moves`: free parameters x the flat form.
    A `bundler` of the design's answers makes a grid quicker.
    """

    _most_kept = 2**20  # numbers in all people's posteriors

    def __init__(
        self, integrator: Integrator, form: Form, grid: Grid, design: Design, weights: Floats,
        bundler: Bundler | None = None,
    ) -> None:  # fmt: skip
        self.integrator, self.items, self.form, self.grid = integrator, integrator.items, form, grid
        self.design, self.weights, self.bundler = design, weights, bundler
        self.table = form.table(self.items, grid.nodes).with_derivatives()
        self.locals = self.items.row_locals(len(grid.nodes))
        self.value, self.loglik = -np.inf, np.empty(len(weights))
        self._kept: dict[int, Block] = {}
        if math.isfinite(self.table.logp.sum() + self.table.slope.sum()):
            self._bundled = bundler and BundledTable(bundler, self.table.logp, grid.log_weights)
            self._evaluate()

    def _evaluate(self) -> None:
        form, value = self.form, 0.0
        self.counts, by_correlations = np.zeros(self.table.shape), np.zeros(form.correlations.size)
        for loglik, counts, by_cov in self.over_blocks(self._sums):
            value += loglik
            self.counts += counts
            by_correlations += by_cov
        by_local = np.matvec(self.d_table, self.counts)
        size = form.slopes.size + form.cuts.size + form.extras.size + 2
        by_item = np.bincount(self.locals.ravel(), by_local.ravel(), size)
        self.gradient = np.concatenate([by_item, by_correlations])
        self.value = value if math.isfinite(value) else -np.inf

    def _sums(
        self, people: slice, design: Design, integral: Integral
    ) -> tuple[float, Floats, Floats | float]:
        """Some people's log-likelihood, and its gradient in the table and the correlations."""
        weights, self.loglik[people] = self.weights[people], integral.loglik
        if self._bundled:
            bundles = self._bundled.bundles.part(people)
            counts = bundles.expected_counts(integral.shares[0], weights, self.table.shape[0])
        else:
            counts, sites = aligned(*self.table.shape), self.integrator.column_sites
            counts.fill(0.0)
            mixture.add_expected_counts(*design, sites, integral.shares, weights, counts)
        by_cov: Floats | float = 0.0
        if isinstance(integral, SiteIntegral):
            by_cov = weights @ integral.by_cov.reshape(len(weights), -1)
        return float(weights @ integral.loglik), counts, by_cov

    def blocks(self) -> Iterator[Block]:
        """Runs of people with their integrals."""
        return map(self._kept_block, self._runs)

    def over_blocks[R](
        self, work: Work[R], long: bool = False, threads: bool = True
    ) -> Iterator[R]:
        """The same, each put through some work, on all cores if it is much.

        Work that has much to set up for each run asks for `long` ones.
        """
        runs, block, n_nodes = self._runs, self._kept_block, self.table.shape[1]
        if self._bundled and not (long or self._is_small):
            runs, block = mixture.short_blocks(len(self.weights), n_nodes), self._block
        cost = self.design.rows.size * n_nodes * threads
        return in_threads(lambda people: work(*block(people)), runs, cost)

    @cached_property
    def _runs(self) -> list[slice]:
        return mixture.blocks(len(self.weights), self.integrator.size(self.grid))

    @property
    def _is_small(self) -> bool:
        return len(self.weights) * self.integrator.size(self.grid) <= self._most_kept

    def _kept_block(self, people: slice) -> Block:
        """Integrals are kept if they take little memory."""
        block = self._kept.get(people.start) or self._block(people)
        if len(self._runs) == 1 or self._is_small:
            self._kept[people.start] = block
        return block

    def _block(self, people: slice) -> Block:
        design, logp = self.design.part(people), self.table.logp
        if self._bundled:
            return people, design, Integral.on_one_site(*self._bundled.posterior(people))
        return people, design, self.integrator.integrate(design, logp, self.form, self.grid)

    @cached_property
    def d_table(self) -> Floats:
        """Table rows x local parameters x nodes."""
        return self._in_locals(self.table.gradient)

    def jacobian(self, moves: Floats) -> Floats:
        """Table rows x local parameters x free parameters."""
        return moves.T.take(self.locals, axis=0)

    def contributions(self, moves: Floats) -> Floats:
        """People x free parameters: each person's gradient, unweighted."""
        of_block = self._contributor(moves)
        if len(self._runs) == 1:
            return of_block(*self._kept_block(self._runs[0]))
        gradients = np.empty((len(self.weights), len(moves)))

        def fill(people: slice, design: Design, integral: Integral) -> None:
            gradients[people] = of_block(people, design, integral)

        list(self.over_blocks(fill))
        return gradients

    def outer_product(self, moves: Floats) -> Floats:
        """The contributions' `summed_products`, without holding everyone's at once."""
        of_block = self._contributor(moves)

        def summed(people: slice, design: Design, integral: Integral) -> Floats:
            return summed_products(of_block(people, design, integral), self.weights[people])

        return reduce(iadd, self.over_blocks(summed, threads=len(moves) <= _WIDEST_IN_THREADS))

    def _contributor(self, moves: Floats) -> Work[Floats]:
        sites = self.integrator.column_sites
        slopes = mixture.as_free_slopes(self.d_table, self.jacobian(moves))

        def of_block(_: slice, design: Design, integral: Integral) -> Floats:
            gradients = np.zeros((len(integral.loglik), len(moves)))
            mixture.add_contributions(*design, sites, integral.shares, *slopes, gradients)
            if isinstance(integral, SiteIntegral):
                by_cov = integral.by_cov.reshape(len(gradients), -1)
                gradients += by_cov @ moves[:, -by_cov.shape[1] :].T
            return gradients

        return of_block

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
        bundles = self.bundler.bundles(products.CACHED_ROWS) if self.bundler else None
        of_block = partial(self._expected_product, bundles)
        threads = self.locals.size <= _WIDEST_IN_THREADS
        outer = reduce(iadd, self.over_blocks(of_block, long=True, threads=threads))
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

    def _expected_product(
        self, bundles: Bundles | None, people: slice, design: Design, integral: Integral
    ) -> Floats:
        """The posterior mean of the complete-data gradient's outer product, in the locals."""
        weights, d_table = self.weights[people], self.d_table
        if not isinstance(integral, SiteIntegral):
            bundles = bundles and bundles.part(people)
            return products.expected_outer_product(
                design, integral.shares[0], weights, d_table, bundles
            )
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
            outer[np.ix_(at, at)] = products.expected_outer_product(
                Design(renumbered[rows], amounts), shares, weights, d_table[on_site]
            )
        return outer
